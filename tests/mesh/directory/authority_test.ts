import assert from "node:assert/strict";
import { test } from "node:test";
import {
  createTransportProfile,
  dialAuthorised,
  type DirectoryError,
  LeaseCatalog,
  listen,
  type MessageService,
  type PeerCard,
  PeerCatalog,
} from "../../../mod.ts";
import { card, lease } from "../../support/directory.ts";
import { startMesh } from "../../support/mesh.ts";

const host = { verseId: "v", role: "host" };

/** Catalogs in which every one of these cards has its lease. */
function leased(...cards: PeerCard[]) {
  const [peers, leases] = [new PeerCatalog(), new LeaseCatalog()];
  for (const entry of cards) leases.put(lease(peers.put(entry).peerId));
  return [peers, leases] as const;
}

/** A server that says hello as another runtime would: with a profile of these URLs, or not at all. */
function greeting(urls: string[] | undefined, onHello = () => {}) {
  const service: MessageService = {
    versions: ["cultnet.hello.v0"],
    handle(_, session) {
      onHello();
      if (!urls) return;
      const who = { runtimeId: "peer", runtimeKind: "test", supportsSchemaCatalog: false };
      session.send({
        schemaVersion: "cultnet.hello.v0",
        ...who,
        transportProfiles: [createTransportProfile("peer", urls)],
      });
    },
  };
  return startMesh({ services: [service] });
}

test("a peer is authorised only when its card and its lease agree", () => {
  const authorises = (leaseChange: object, cardChange: object = {}, shardId?: string) => {
    const leases = new LeaseCatalog();
    leases.put(lease("a", leaseChange));
    return leases.authorises({ ...card("a"), ...cardChange }, { role: "host", shardId });
  };
  assert.ok(authorises({}) && authorises({}, {}, "s") && authorises({ shardIds: [] }, {}, "s"));
  assert.ok(authorises({ shardIds: ["s"] }) && authorises({ shardIds: ["s"] }, {}, "s"));
  assert.ok(!authorises({ shardIds: ["t"] }, {}, "s"));
  for (const change of [{ leaseId: "b" }, { peerId: "b" }, { verseId: "w" }, { roles: ["relay"] }]) {
    assert.equal(authorises(change), false, JSON.stringify(change));
  }
  for (const change of [{ authorityLeaseId: undefined }, { roles: [] }, { expiresAt: "2001-01-01T00:00:00Z" }]) {
    assert.equal(authorises({}, change), false, JSON.stringify(change));
  }
});

test("a lease holds from validFrom up to but not at expiresAt, and until it is deleted", () => {
  const leases = new LeaseCatalog();
  leases.put(lease("a", { validFrom: new Date(1000), expiresAt: new Date(2000) }));
  const at = (ms: number) => leases.authorises(card("a"), host, new Date(ms));
  assert.deepEqual([999, 1000, 1999, 2000].map(at), [false, true, true, false]);
  leases.delete("a");
  assert.equal(at(1500), false);
  for (
    const [field, value] of Object.entries({ leaseId: "", roles: "host", validFrom: "today", expiresAt: new Date(0) })
  ) {
    assert.throws(() => leases.put(lease("a", { [field]: value })), { code: "invalid_entry", field });
  }
});

test("dialling passes over peers without a lease and endpoints that do not work", async () => {
  await using unleased = await greeting([]);
  await using silent = await greeting(undefined);
  const [peers, leases] = leased(
    card("b", "cultnet://127.0.0.1:3075", "memory://nobody"),
    card("c", "nonsense", silent.url),
  );
  peers.put(card("a", unleased.url));
  await using found = await dialAuthorised(peers, leases, host);
  assert.deepEqual([found.card.peerId, found.url, found.transport], ["c", silent.url, undefined]);
  await assert.rejects(dialAuthorised(peers, leases, { ...host, role: "relay" }), { code: "no_authorised_peer" });
  await assert.rejects(dialAuthorised(peers, leases, { ...host, connectTimeoutMs: -1 }), /connectTimeoutMs/);
});

test("a peer is usable for realtime work only once its profile shows the channel", { timeout: 20_000 }, async () => {
  await using silent = await greeting(undefined);
  await using tcp = await greeting(["cultnet+tcp://127.0.0.1:1"]);
  await using rudp = await greeting(["cultnet+tcp://127.0.0.1:1", "rudp://127.0.0.1:2"]);
  const [peers, leases] = leased(card("b", tcp.url), card("c", rudp.url));
  await using found = await dialAuthorised(peers, leases, { ...host, channel: "realtime" });
  assert.deepEqual([found.card.peerId, found.transport?.protocol, found.transport?.port], ["c", "rudp", 2]);

  const reasons = async (...args: Parameters<typeof dialAuthorised>) => {
    const error: DirectoryError = await dialAuthorised(...args).then(() => assert.fail(), (error) => error);
    return [error.code, ...(error.cause as AggregateError).errors.map((cause) => cause.code ?? cause.name)];
  };
  assert.deepEqual(
    await reasons(peers, leases, { ...host, channel: { channelId: "realtime", delivery: "reliable" } }),
    [
      "no_usable_peer",
      "channel_missing",
      "channel_missing",
    ],
  );
  assert.deepEqual(
    await reasons(...leased(card("a", silent.url)), { ...host, channel: "realtime", helloTimeoutMs: 50 }),
    [
      "no_usable_peer",
      "timeout",
    ],
  );
  assert.equal((await reasons(...leased(card("a", ...Array(20).fill("nonsense"))), host)).length, 1 + 8);
});

test("dialling ends when the lease is revoked or the signal aborts on the way", async () => {
  let onHello = () => {};
  await using server = await greeting(["rudp://127.0.0.1:2"], () => onHello());
  await server.client.hello();
  const [peers, leases] = leased(card("a", server.url), card("b", server.url));
  onHello = () => leases.delete("a");
  await using found = await dialAuthorised(peers, leases, { ...host, channel: "realtime" });
  assert.equal(found.card.peerId, "b");
  const stop = new AbortController();
  onHello = () => stop.abort(new Error("enough"));
  await assert.rejects(
    dialAuthorised(peers, leases, { ...host, channel: "realtime", signal: stop.signal }),
    /^Error: enough/,
  );
});

test("an endpoint that accepts and never answers is not usable", { timeout: 20_000 }, async () => {
  await using mute = await listen("cultnet+tcp://127.0.0.1:0");
  await using server = await startMesh();
  await using found = await dialAuthorised(...leased(card("a", mute.url, server.url)), {
    ...host,
    helloTimeoutMs: 1000,
  });
  assert.equal(found.url, server.url);
});

test("a link ends with its lease, and the client moves to a peer that still has one", { timeout: 20_000 }, async () => {
  await using one = await startMesh({ runtimeId: "a" });
  await using other = await startMesh({ runtimeId: "b" });
  const [peers, leases] = leased(card("a", one.url), card("b", other.url));
  await using found = await dialAuthorised(peers, leases, host);
  assert.equal((await found.client.hello()).runtimeId, "a");
  const seen: string[] = [], expired = Promise.withResolvers<void>();
  using _watching = leases.watch((
    { kind, entry },
  ) => (seen.push(`${kind} ${entry.leaseId}`), kind === "expired" && expired.resolve()));
  leases.put(lease("a", { expiresAt: new Date(Date.now() + 200) }));
  await expired.promise;
  await found.client.shards();
  assert.deepEqual([(await found.client.hello()).runtimeId, found.card.peerId], ["b", "b"]);
  leases.delete("b");
  await assert.rejects(found.client.shards({ timeoutMs: 1000 }), { code: "no_authorised_peer" });
  assert.deepEqual(seen, ["updated a", "expired a", "removed b"]);
});

test("a secret is not sent where a pulled card says, until the host puts that card itself", async () => {
  await using target = await startMesh({ connectionKey: "secret" });
  const [served, leases] = leased(card("a", target.url));
  await using gossip = await startMesh({ services: [served.service()] });
  const peers = new PeerCatalog(), options = { ...host, connectionKey: "secret" };
  const { entries: [pulled] } = await peers.pull(gossip.client, { verseId: "v" });
  await assert.rejects(dialAuthorised(peers, leases, options), { code: "no_authorised_peer", message: /pulled card/ });
  peers.put(pulled);
  await using found = await dialAuthorised(peers, leases, options);
  assert.equal(found.url, target.url);
});
