import assert from "node:assert/strict";
import { test } from "node:test";
import { acceptsTransfer, type CatalogChange, type Pulled, type StreamDeclaration } from "../../../mesh/mod.ts";
import {
  type CultNetPeerError,
  hashParts,
  type PeerCard,
  PeerCatalog,
  StreamCatalog,
  VerseCatalog,
} from "../../../mod.ts";
import { card, verse } from "../../support/directory.ts";
import { dialRaw, dialScripted, startMesh } from "../../support/mesh.ts";

const verseIds = (verses: { verseId: string }[]) => verses.map(({ verseId }) => verseId);
const peerIds = (cards: PeerCard[]) => cards.map(({ peerId }) => peerId);
const outcome = ({ entries, skipped }: Pulled<PeerCard>) => [peerIds(entries), skipped.map(({ code }) => code)];

/** A server that answers each peer exchange with whatever `peers` holds at the time. */
const gossip = (peers: object[]) =>
  dialScripted(({ schemaVersion, messageId }) =>
    schemaVersion === "cultnet.hello.v0"
      ? []
      : [{ schemaVersion: "cultmesh.peer_exchange_response.v0", messageId, peers }]
  );

test("a catalog lists frozen copies by id, and refuses an entry that it could not send", () => {
  const peers = new PeerCatalog();
  const given = card("b", "rudp://127.0.0.1:1");
  for (const entry of [given, card("a"), card("B")]) peers.put(entry);
  given.endpoints.pop();
  assert.deepEqual(peerIds(peers.list()), ["B", "a", "b"]);
  assert.deepEqual(peers.get("b")!.endpoints, ["rudp://127.0.0.1:1"]);
  assert.throws(() => peers.get("b")!.roles.push("admin"), TypeError);
  assert.throws(() => peers.put({ ...given, verseId: " " }), { code: "invalid_entry", field: "verseId" });
  assert.throws(() => peers.put({ ...given, expiresAt: "soon" }), { code: "invalid_entry", field: "expiresAt" });
  assert.throws(() => new VerseCatalog().put(verse("v", { requiredPluginIds: ["p", "p"] })), {
    field: "compatibility.requiredPluginIds",
  });
  assert.throws(() => new PeerCatalog({ maxLearnedBytes: NaN }), { code: "invalid_option" });
});

test("watchers hear each real change in one order, whatever the others do", async () => {
  const errors: unknown[] = [];
  const peers = new PeerCatalog({ onError: (error) => errors.push(error) });
  const heard: string[] = [];
  peers.watch(({ kind }) => {
    if (kind !== "updated") return;
    peers.delete("a");
    throw new Error("mine");
  });
  const watching = peers.watch(({ kind, entry }: CatalogChange<PeerCard>) => heard.push(`${kind} ${entry.peerId}`));
  peers.put(card("a"));
  peers.put(card("a"));
  peers.put({ ...card("a"), region: "eu" });
  assert.equal(peers.delete("a"), false);
  watching[Symbol.dispose]();
  peers.put(card("b"));
  await new Promise((resolve) => setTimeout(resolve));
  assert.deepEqual([heard, errors], [["added a", "updated a", "removed a"], [new Error("mine")]]);
});

test("a Verse accepts transfers on its transport version, with equal rules or by naming the source", () => {
  const verses = new VerseCatalog();
  const source = verses.put(verse("source"));
  verses.put(verse("same"));
  verses.put(verse("stranger", { rulesHash: "other" }));
  verses.put(verse("newer", { transportVersion: "v2", compatibleVerseIds: ["source"] }));
  const modded = verses.put(verse("modded", { rulesHash: "other", compatibleVerseIds: ["source"] }));
  assert.deepEqual(verseIds(verses.transferTargets(source)), ["modded", "same"]);
  assert.equal(acceptsTransfer(source, modded), false);
  // printf 'a\x1fé' | sha256sum
  assert.equal(hashParts("a", "é"), "5711158285b96649c592f39348b67f93f70f1faf018847f488b93337cceefe12");
});

test("Verses are pulled from a server by id and by transport version", async () => {
  const served = new VerseCatalog();
  const route = { authorityRuntimeId: "r", endpoint: "wss://a.example", protocolIds: [], priority: 1, generation: "g" };
  served.put({ ...verse("a"), authorityRoutes: [route], description: "first" });
  served.put(verse("b", { transportVersion: "v2" }));
  await using mesh = await startMesh({ services: [served.service()] });
  const pull = async (filter: object) => verseIds((await new VerseCatalog().pull(mesh.client, filter)).entries);
  assert.deepEqual(await pull({ verseIds: ["b", "c"] }), ["b"]);
  assert.deepEqual(await pull({ verseIds: [], transportVersion: "v1" }), ["a"]);
  const local = new VerseCatalog();
  const heard: string[] = [];
  local.watch(({ entry }) => heard.push(entry.verseId));
  await local.pull(mesh.client);
  await local.pull(mesh.client);
  assert.deepEqual([local.list(), heard], [served.list(), ["a", "b"]]);
});

test("peer exchange gives a Verse's live cards, less the known ones, with any role asked for, up to the limit", async () => {
  const served = new PeerCatalog();
  for (const id of ["a", "b", "c"]) served.put(card(id));
  served.put({ ...card("relay"), roles: ["relay"], expiresAt: "2999-01-01T00:00:00.0000000+00:00" });
  served.put({ ...card("elsewhere"), verseId: "w" });
  served.put({ ...card("gone"), expiresAt: "2001-01-01T00:00:00Z" });
  await using mesh = await startMesh({ services: [served.service()] });
  await using raw = await dialRaw(mesh.url);
  const ask = (filter: object) =>
    raw.ask({ schemaVersion: "cultmesh.peer_exchange_request.v0", messageId: "m", verseId: "v", ...filter });
  assert.deepEqual(peerIds((await ask({ roles: null, knownPeerIds: null, limit: null })).peers), [
    "a",
    "b",
    "c",
    "relay",
  ]);
  assert.deepEqual(peerIds((await ask({ roles: ["relay", "none"] })).peers), ["relay"]);
  assert.deepEqual(peerIds((await ask({ roles: [], knownPeerIds: ["a"], limit: 2 })).peers), ["b", "c"]);
  assert.deepEqual((await ask({ limit: -1 })).peers, []);
  const { code, details, messageId } = await ask({ verseId: "" });
  assert.deepEqual([code, details, messageId], ["message_invalid", { field: "verseId" }, "m"]);
  const pulled = await new PeerCatalog().pull(mesh.client, { verseId: "v", knownPeerIds: ["b"], roles: ["host"] });
  assert.deepEqual(pulled, { entries: [served.get("a"), served.get("c")], skipped: [] });
});

test("a catalog's hook decides who is answered, and makes the service guarded", async () => {
  const verses = new VerseCatalog();
  const peers = new PeerCatalog();
  const services = [
    verses.service({ canAsk: () => "yes" as never }),
    peers.service({
      canAsk: ({ peer, request }) => Promise.resolve(peer.runtimeId === "tester" && request.verseId === "v"),
    }),
  ];
  assert.deepEqual([...services, peers.service()].map((service) => "guarded" in service && !!service.guarded), [
    true,
    true,
    false,
  ]);
  await using mesh = await startMesh({ services });
  const denied = ({ response }: CultNetPeerError) => response.code === null && /not allowed/.test(response.error);
  await assert.rejects(verses.pull(mesh.client), denied);
  await assert.rejects(peers.pull(mesh.client, { verseId: "w" }), denied);
  assert.deepEqual(await peers.pull(mesh.client, { verseId: "v" }), { entries: [], skipped: [] });
});

test("a pull never replaces the host's card, and says why it left each entry out", async () => {
  const peers = new PeerCatalog();
  const own = peers.put(card("own", "rudp://127.0.0.1:1"));
  const sent: object[] = [
    card("own", "rudp://127.0.0.1:2"),
    card("blank", ""),
    { ...card("elsewhere"), verseId: "w" },
    { ...card("gone"), expiresAt: "2001-01-01T00:00:00Z" },
    { ...card("fine"), region: "", signature: null, later: 1 },
  ];
  await using server = await gossip(sent);
  assert.deepEqual(outcome(await peers.pull(server.client, { verseId: "v" })), [
    ["fine"],
    ["unwanted_entry", "invalid_entry", "unwanted_entry", "unwanted_entry"],
  ]);
  assert.deepEqual([peers.list(), peers.isLearned("fine"), peers.isLearned("own")], [[card("fine"), own], true, false]);
  peers.put(card("fine"));
  sent.splice(0, sent.length, card("fine", "rudp://127.0.0.1:3"));
  assert.deepEqual(outcome(await peers.pull(server.client, { verseId: "v" })), [[], ["unwanted_entry"]]);
});

test("what peers can add is bounded, and deleted or expired cards make room", async () => {
  const peers = new PeerCatalog({ maxLearnedBytes: 800 });
  const expiresAt = new Date(Date.now() + 60_000).toISOString();
  const sent: object[] = [{ ...card("a"), expiresAt }, card("b"), card("c"), card("d")];
  await using server = await gossip(sent);
  const pull = async () => outcome(await peers.pull(server.client, { verseId: "v" }));
  assert.deepEqual(await pull(), [["a", "b"], ["full", "full"]]);
  peers.put(card("own"));
  peers.delete("b");
  sent.splice(0, 2);
  assert.deepEqual(await pull(), [["c"], ["full"]]);
  const { now } = Date;
  using _clock = { [Symbol.dispose]: () => void (Date.now = now) };
  Date.now = () => now() + 120_000;
  assert.deepEqual([await pull(), peerIds(peers.list())], [[["c", "d"], []], ["c", "d", "own"]]);
  sent.push(...Array.from({ length: 1500 }, () => card("")));
  assert.equal((await pull())[1].length, 1000);
});

test("a pull fails typed when the server has no catalog or answers with something else", async () => {
  await using mesh = await startMesh();
  await assert.rejects(
    new VerseCatalog().pull(mesh.client),
    ({ response }: CultNetPeerError) => response.code === "unsupported_schema_version",
  );
  await using server = await gossip([]);
  await assert.rejects(new VerseCatalog().pull(server.client), { name: "CultNetMessageError" });
});

const camera: StreamDeclaration = {
  streamId: "camera",
  verseId: "v",
  ownerPeerId: "rig",
  kind: "video",
  clock: { clockDomainId: "rig-clock" },
  preferredTransports: ["dma-buf", "cultcache-page", "inline-bytes"],
};
const viewer = { peerId: "viewer", verseId: "v", supportedTransports: ["inline-bytes", "cultcache-page"] } as const;

test("negotiation takes the producer's first shared transport and the smaller bound", () => {
  const streams = new StreamCatalog();
  streams.put(camera);
  assert.deepEqual(streams.negotiate("camera", viewer), {
    streamId: "camera",
    producerPeerId: "rig",
    consumerPeerId: "viewer",
    transport: "cultcache-page",
    access: "read",
    maxInFlightFrames: 2 ** 53 - 1,
    copyBudget: "one-copy-fallback",
  });
  streams.put({ ...camera, requiredAccess: "read-write", maxInFlightFrames: 3 });
  const terms = (more: object) => {
    const { access, maxInFlightFrames, copyBudget } = streams.negotiate("camera", { ...viewer, ...more });
    return [access, maxInFlightFrames, copyBudget];
  };
  assert.deepEqual(terms({ supportedTransports: ["dma-buf"], maxInFlightFrames: 2 }), [
    "read-write",
    2,
    "zero-copy-target",
  ]);
  assert.deepEqual(terms({ supportedTransports: ["inline-bytes"], acceptedKinds: [] }), [
    "read-write",
    3,
    "opaque-runtime",
  ]);
  for (
    const [field, value] of Object.entries({
      verseId: "w",
      acceptedKinds: ["audio"],
      supportedTransports: ["iosurface"],
    })
  ) {
    assert.throws(() => terms({ [field]: value }), { code: "incompatible_stream", field });
  }
  assert.throws(() => streams.negotiate("radar", viewer), { code: "unknown_stream" });
});

test("a stream that is not fully declared is refused by field", () => {
  for (
    const [field, change] of [
      ["ownerPeerId", { ownerPeerId: "" }],
      ["clock.clockDomainId", { clock: undefined }],
      ["kind", { kind: "smell" }],
      ["requiredAccess", { requiredAccess: "all" }],
      ["preferredTransports", { preferredTransports: [] }],
      ["preferredTransports", { preferredTransports: ["toString"] }],
      ["maxInFlightFrames", { maxInFlightFrames: 0 }],
    ] as const
  ) assert.throws(() => new StreamCatalog().put({ ...camera, ...change } as never), { code: "invalid_entry", field });
});

test("a declared stream keeps its latest frame until it is deleted", () => {
  const streams = new StreamCatalog();
  streams.put(camera);
  streams.put({ ...camera, streamId: "mic", kind: "audio" });
  const found = (filter: Parameters<StreamCatalog["find"]>[0]) => streams.find(filter).map(({ streamId }) => streamId);
  assert.deepEqual([found({ verseId: "v" }), found({ verseId: "v", kind: "audio" }), found({ verseId: "w" })], [
    ["camera", "mic"],
    ["mic"],
    [],
  ]);
  const heard: bigint[] = [];
  streams.watchFrames(({ sequence }) => heard.push(sequence));
  const frame = (
    sequence: bigint,
  ) => ({ streamId: "camera", sequence, timestampNs: 0n, transport: "dma-buf" } as const);
  streams.publishFrame(frame(1n));
  streams.publishFrame(frame(2n));
  assert.deepEqual([streams.latestFrame("camera"), streams.latestFrame("mic"), heard], [frame(2n), undefined, [
    1n,
    2n,
  ]]);
  streams.delete("camera");
  assert.equal(streams.latestFrame("camera"), undefined);
  assert.throws(() => streams.publishFrame(frame(3n)), { code: "unknown_stream" });
});

test("a misspelt hook or filter is refused", () => {
  const unknown = { code: "unknown_option" };
  assert.throws(() => new VerseCatalog().service({ canask: () => false } as never), unknown);
  assert.throws(() => new PeerCatalog().find({ verseId: "v", role: "host" } as never), unknown);
});

test("a client filters the schema and shard catalogs", async () => {
  const shards = [{ shardId: "notes", schemaIds: ["demo.note"] }, { shardId: "a", keyPrefix: "a/" }, {
    shardId: "b",
    keyPrefix: "b/",
  }];
  await using mesh = await startMesh({ shards });
  const { client } = mesh;
  const documents = await client.schemas({ kinds: ["document_payload"], includeSchemaJson: false });
  assert.deepEqual(documents.map(({ schemaId, schemaJson }) => [schemaId, schemaJson]), [["demo.note", undefined], [
    "demo.counter",
    undefined,
  ]]);
  assert.deepEqual((await client.schemas({ schemaIds: ["demo.note"] })).map(({ schemaJson }) => typeof schemaJson), [
    "string",
  ]);
  assert.deepEqual(
    (await client.shards({ schemaIds: ["demo.counter"], keys: ["b/1"] })).map(({ shardId }) => shardId),
    ["b"],
  );
  assert.deepEqual([await client.schemas({ kinds: [] }), await client.shards({ keys: [] })], [[], []]);
});
