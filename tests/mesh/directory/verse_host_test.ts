import assert from "node:assert/strict";
import { createPublicKey, verify } from "node:crypto";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import {
  c,
  certifyRoute,
  defineDocument,
  defineService,
  generateRouteKey,
  implementService,
  memoryStore,
  openCache,
  serve,
  type ServeOptions,
  VerseCatalog,
} from "../../../mod.ts";
import { verse } from "../../support/directory.ts";
import { dialRaw } from "../../support/mesh.ts";
import { TLS, TRUST } from "../../support/transports.ts";

const Ship = defineDocument("game.ship", c.slots("Ship", { hull: c.slot(0, c.int32) }), { version: "game.ship.v1" });
/** What C# calls it, which the server has not been told. */
const CSHARP_ID = defineDocument("game.ship", Ship.codec, { csharp: {} }).schemaId;
const Game = defineService("game", { fire: { kind: "command", input: Ship.codec, output: Ship.codec } });
const [root, key] = await Promise.all(["root", "provider"].map(generateRouteKey));
const hex = () => crypto.randomUUID().replaceAll("-", "");
const certify = (endpoint: string, more = {}) =>
  certifyRoute(root, {
    verseId: "harbour",
    authorityRuntimeId: "h1",
    endpoint,
    providerKey: key,
    expiresAt: new Date(Date.now() + 3_600_000),
    ...more,
  });

async function start(options: ServeOptions = {}) {
  const cache = await openCache(memoryStore(), { documents: [Ship] }), fired: number[] = [];
  const services = [implementService(Game, { fire: ({ hull }) => ({ hull: fired.push(hull) }) })];
  const server = await serve(cache, {
    runtimeId: "h1",
    verse: { verseId: "harbour" },
    canWrite: true,
    services,
    ...options,
  });
  return { cache, fired, urls: server.urls, [Symbol.asyncDispose]: server.close };
}

async function lookUp(url: string, more = {}) {
  await using rendezvous = await dialRaw(url, TRUST);
  const request = {
    schemaVersion: "cultmesh.verse_catalog_request.v0",
    messageId: hex(),
    verseIds: ["harbour"],
    transportVersion: "cultmesh.v0",
  };
  return (await rendezvous.ask({ ...request, ...more })).verses;
}

function opening(routeGeneration: string, more = {}) {
  return {
    schemaVersion: "cultmesh.session_open.v2",
    messageId: hex(),
    sourceRuntimeId: "cultmesh-client",
    verseId: "harbour",
    authorityRuntimeId: "h1",
    protocolId: "cultmesh.documents.v1",
    routeGeneration,
    clientNonce: crypto.getRandomValues(new Uint8Array(32)).toBase64(),
    ...more,
  };
}

/** Checks a session proof with none of the package's code. */
function isProof(open: ReturnType<typeof opening>, endpoint: string, signature: string) {
  const { clientNonce, messageId, sourceRuntimeId, routeGeneration } = open;
  const fields = [
    "gamecult.cultmesh.session-proof.v1",
    clientNonce,
    messageId,
    sourceRuntimeId,
    "harbour",
    "h1",
    "cultmesh.documents.v1",
    endpoint,
    routeGeneration,
  ];
  const transcript = Buffer.concat(fields.flatMap((field) => [Buffer.of(0, 0, 0, field.length), Buffer.from(field)]));
  const [x, y] = [key.x, key.y].map((part) => Buffer.from(part, "base64").toString("base64url"));
  const publicKey = createPublicKey({ key: { kty: "EC", crv: "P-256", x, y }, format: "jwk" });
  return verify("sha256", transcript, { key: publicKey, dsaEncoding: "ieee-p1363" }, Buffer.from(signature, "base64"));
}

for (const scheme of ["cultnet+tcp", "ws", "wss"]) {
  test(`a client that sends C#'s frames finds the server, and reads, leases, submits and invokes over ${scheme}`, async () => {
    const signed = scheme === "wss"
      ? { key, routes: async () => [await certify(host.urls[0], { generation: "g1" })] }
      : {};
    await using host: Awaited<ReturnType<typeof start>> = await start({
      listen: [`${scheme}://127.0.0.1:0`],
      ...scheme === "wss" && TLS,
      verse: { verseId: "harbour", ...signed },
    });
    await host.cache.put(Ship, "ada", { hull: 1 });
    const [{ authorityRoutes: [route], ...listed }, ...others] = await lookUp(host.urls[0]);
    assert.deepEqual([
      others,
      listed.compatibility.transportVersion,
      listed.authorityRuntimeIds,
      listed.discoveryEndpoints,
      route.protocolIds,
    ], [[], "cultmesh.v0", ["h1"], host.urls, ["cultmesh.documents.v1"]]);

    await using peer = await dialRaw(route.endpoint, TRUST);
    const open = opening(route.generation), { sourceRuntimeId, ...echoed } = open;
    const { frameBytes: _, providerSignature, ...accepted } = await peer.ask(open);
    assert.deepEqual(accepted, {
      ...echoed,
      schemaVersion: "cultmesh.session_accepted.v2",
      accepted: true,
      providerKeyId: route.certificate ? "provider" : "",
    });
    assert.ok(scheme === "wss" ? isProof(open, route.endpoint, providerSignature) : providerSignature === "");

    const filter = { schemaIds: [CSHARP_ID], recordKeys: ["ada"] }, shard = { shardId: null, shardEpoch: null };
    const read = await peer.ask({
      schemaVersion: "cultnet.snapshot_request.v0",
      messageId: `cultmesh-client-read:${hex()}`,
      ...filter,
      ...shard,
    });
    assert.deepEqual([read.documents[0].schemaId, decode(read.documents[0].payload)], [CSHARP_ID, [1]]);

    const subscriptionId = "cultmesh-document:harbour\x1fh1:ada";
    const lease = () =>
      peer.ask({
        schemaVersion: "cultnet.database_subscribe.v0",
        messageId: hex(),
        subscriptionId,
        ...filter,
        includeSnapshot: true,
        consumerRuntimeId: null,
        bodyIds: null,
        supportedBodyTransports: null,
      });
    // C# asks again under the same id if the answer is slow.
    for (const { documents } of [await lease(), await lease()]) assert.equal(documents.length, 1);
    const document = {
      schemaId: CSHARP_ID,
      schemaName: null,
      schemaVersion: null,
      schemaContentHash: null,
      recordKey: "ada",
      storedAt: "2027-01-01T00:00:00.0000000+00:00",
      payloadEncoding: "messagepack",
      payload: encode([2]),
      sourceRuntimeId,
      sourceAgentId: null,
      sourceRole: "client",
      tags: null,
    };
    const change = await peer.ask({
      schemaVersion: "cultnet.document_put_raw.v0",
      messageId: `cultmesh-client-submit-${hex()}`,
      document,
      ...shard,
    });
    assert.deepEqual([change.subscriptionId, change.document.schemaId, decode(change.document.payload)], [
      subscriptionId,
      CSHARP_ID,
      [2],
    ]);

    const messageId = hex();
    const invoke = async (more = {}) => {
      const { status, sourceRuntimeId: source, payload } = await peer.ask({
        schemaVersion: "cultnet.operation_request.v0",
        messageId,
        serviceId: "game",
        operation: "fire",
        payloadSchema: "game.fire_request.v1",
        payloadEncoding: "messagepack-base64",
        payload: encode([7]).toBase64(),
        sourceRuntimeId,
        targetRuntimeId: "h1",
        ...more,
      });
      const value = decode(Uint8Array.fromBase64(payload)) as { code?: string };
      return [status, source, value.code ?? value];
    };
    assert.deepEqual(await invoke({ targetRuntimeId: "h2" }), ["denied", "h1", "target-runtime-mismatch"]);
    assert.deepEqual([await invoke({ serviceId: "other" }), host.fired], [[
      "unsupported",
      "h1",
      "operation-not-registered",
    ], []]);
    assert.deepEqual([await invoke(), await invoke(), host.fired], [["accepted", "h1", [1]], ["accepted", "h1", [1]], [
      7,
    ]]);
  });
}

test("a handshake is refused with upstream's code, and the connection stays open", async () => {
  await using host = await start({ listen: ["ws://localhost:0/mesh"] });
  const [{ authorityRoutes: [{ endpoint, generation }] }] = await lookUp(host.urls[0]);
  assert.match(endpoint, /^ws:\/\/localhost:\d+\/mesh$/);
  await using peer = await dialRaw(endpoint);
  const cases = [
    [{ messageId: " " }, "session-message-id-required"],
    [{ sourceRuntimeId: null }, "source-runtime-id-required"],
    [{ clientNonce: "AAAA", verseId: "other" }, "client-nonce-invalid"],
    [{ authorityRuntimeId: "h2" }, "target-runtime-mismatch"],
    [{ verseId: "other" }, "verse-not-served"],
    [{ protocolId: "cultmesh.bodies.v1" }, "protocol-not-served"],
    [{ routeGeneration: "old" }, "route-generation-not-served"],
    [{}, undefined],
    [{}, undefined],
    [{ sourceRuntimeId: "another" }, "session-source-runtime-rebind-forbidden"],
  ] as const;
  for (const [change, code] of cases) {
    const { accepted, error, authorityRuntimeId } = await peer.ask(opening(generation, change));
    assert.deepEqual([accepted, error, authorityRuntimeId], [!code, code, "h1"]);
  }
});

test("the catalog keeps to its filters, and leaves other Verses to the host's own catalog", async () => {
  const catalog = new VerseCatalog();
  catalog.put(verse("other"));
  await using host = await start({ services: [catalog.service()] });
  const ids = async (more: object) =>
    (await lookUp(host.urls[0], more)).map(({ verseId }: { verseId: string }) => verseId);
  assert.deepEqual([
    await ids({}),
    await ids({ transportVersion: "v9" }),
    await ids({ verseIds: ["other"], transportVersion: null }),
  ], [["harbour"], [], ["other"]]);
});

test("a route that has been renewed is still served for five minutes", async () => {
  let routes = [await certify("wss://harbour.example/mesh")];
  const [{ generation }] = routes, { now } = Date;
  await using host = await start({ verse: { verseId: "harbour", key, routes: () => routes } });
  await lookUp(host.urls[0]);
  routes = [await certify("wss://new.example/mesh")];
  await using peer = await dialRaw(host.urls[0]);
  const open = opening(generation);
  assert.ok(isProof(open, "wss://harbour.example/mesh", (await peer.ask(open)).providerSignature));
  try {
    Date.now = () => now() + 301_000;
    assert.deepEqual([(await peer.ask(open)).accepted, (await peer.ask(opening(routes[0].generation))).accepted], [
      false,
      true,
    ]);
  } finally {
    Date.now = now;
  }
});

test("a server refuses to start with routes that no client could use", async () => {
  const route = await certify("wss://harbour.example");
  const expired = await certify("wss://harbour.example", { issuedAt: new Date(0), expiresAt: new Date(1) });
  const cases: [object, string][] = [
    [{ routes: [route] }, "key"],
    [{ routes: [route], key: root }, "key"],
    [{ routes: [route], key: { ...key, d: root.d } }, "key"],
    [{ routes: [route, route], key }, "routes"],
    [{ routes: [expired], key }, "routes"],
    [{ routes: [{ ...route, authorityRuntimeId: "h2" }], key }, "runtimeId"],
    [{ route }, "route"],
  ];
  for (const [more, option] of cases) {
    await assert.rejects(start({ verse: { verseId: "harbour", ...more } }), { option });
  }
  for (
    const endpoint of [
      "ws://harbour.example",
      "wss://harbour.example ",
      "wss://harbour.example.",
      "wss:harbour.example",
    ]
  ) {
    await assert.rejects(certify(endpoint), { option: "endpoint" });
  }
});

test("a browser's lease gets its record, and its removal, under the version that it asked for", async () => {
  await using host = await start({ listen: ["ws://127.0.0.1:0"] });
  await host.cache.put(Ship, "ada", { hull: 1 });
  await using peer = await dialRaw(host.urls[0]);
  await peer.ask({ schemaVersion: "cultnet.hello.v0", runtimeId: "page", runtimeKind: "browser" });
  const lease = { subscriptionId: "lease:1", schemaIds: ["game.ship.v1"], recordKeys: ["ada"], includeSnapshot: true };
  const { documents: [record] } = await peer.ask({
    schemaVersion: "cultnet.database_subscribe.v0",
    messageId: "1",
    ...lease,
  });
  assert.deepEqual([record.schemaId, record.schemaName, record.schemaVersion], [
    "game.ship.v1",
    "game.ship",
    "game.ship.v1",
  ]);
  await host.cache.delete(Ship, "ada");
  assert.equal((await peer.receive()).schemaId, "game.ship.v1");
});
