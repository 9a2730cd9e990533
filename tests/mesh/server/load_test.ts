/** Peers that ask too much, or read too little. Work is counted, never timed. */

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createConnection } from "node:net";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { encode } from "@msgpack/msgpack";
import { connect, dial, memoryStore, openCache, serve, type ServiceSession } from "../../../mod.ts";
import { Entry, fill, PATIENT, startCrowded } from "../../support/crowd.ts";
import { until } from "../../support/until.ts";
import { dialRaw, refusalOf } from "../../support/mesh.ts";

const SNAPSHOT = { schemaVersion: "cultnet.snapshot_request.v0", messageId: "s" } as const;
const MIB = 2 ** 20;

/** Sends some messages, and reads nothing. */
async function dialDeaf(url: string, ...messages: object[]) {
  const connection = await connect(url, { maxUnreadBytes: 1, closeTimeoutMs: 0 });
  for (const message of messages) await connection.send("schema", encode(message));
  return connection;
}

test("a snapshot over the limit is refused without a look at the records, with its exact size", PATIENT, async () => {
  await using cache = await openCache(memoryStore(), { documents: [Entry] });
  await fill(cache, 2000, "x");
  const stored = cache.stored(), list = stored.list.bind(stored);
  let listings = 0;
  stored.list = (document) => (listings++, list(document));
  await using small = await serve(cache, { listen: ["memory://refusing"], maxSnapshotBytes: 1000 });
  await using peer = await dialRaw(small.urls[0]);
  for (let count = 0; count < 20; count++) {
    await cache.put(Entry, `é${count}`.repeat(count + 1), { n: count, text: "y".repeat(count * 4000) });
    await cache.delete(Entry, `k${count}`);
    assert.equal((await peer.ask(SNAPSHOT)).code, "snapshot_byte_limit_exceeded");
  }
  assert.equal(listings, 1);
  await using large = await serve(cache, { listen: ["memory://answering"] });
  await using other = await dialRaw(large.urls[0]);
  const whole = await other.ask(SNAPSHOT);
  assert.deepEqual([whole.documents.length, whole.frameBytes], [
    2000,
    (await peer.ask(SNAPSHOT)).details.responseBytes,
  ]);
});

test("a quiet peer is answered while greedy ones have most of their work still to come", PATIENT, async () => {
  let asked = 0;
  const canRead = () => {
    for (const end = performance.now() + 0.02; performance.now() < end;);
    return ++asked > 0;
  };
  await using mesh = await startCrowded(5000, 0, { canRead });
  await using quiet = await dial(mesh.url);
  await using stack = new AsyncDisposableStack();
  for (let count = 0; count < 10; count++) stack.use(await dialDeaf(mesh.url, ...Array(20).fill(SNAPSHOT)));
  await until(() => asked > 0);
  const before = asked;
  assert.equal((await quiet.get(Entry, "k7"))?.n, 7);
  assert.ok(asked - before < 5000, `${asked - before} records went first`);
});

test("a peer past its rate is slowed and reported once, and loses nothing", PATIENT, async () => {
  await using mesh = await startCrowded(1, 0, { maxRequestsPerSecond: 200, canWrite: true });
  await using client = await dial(mesh.url);
  await using polite = await dial(mesh.url);
  const request = () => client.request((messageId) => ({ ...SNAPSHOT, messageId }));
  const startedAt = performance.now();
  const answers = Promise.all(Array.from({ length: 260 }, request));
  assert.ok(await polite.get(Entry, "k0"));
  assert.equal((await answers).length, 260);
  assert.ok(performance.now() - startedAt > 250);
  assert.ok(mesh.limits.length <= 1);
  await using strict = await startCrowded(1, 0, { maxRequestsPerSecond: 1 });
  await using _hasty = await dialDeaf(strict.url, SNAPSHOT, SNAPSHOT, SNAPSHOT, SNAPSHOT);
  await until(() => strict.limits.length > 0);
  assert.deepEqual(strict.limits, ["slowed maxRequestsPerSecond"]);
});

test("peers that read nothing are given no more than the budget, and then make way", PATIENT, async () => {
  await using mesh = await startCrowded(100, 10_000, { maxBufferedBytes: 8 * MIB });
  await using stack = new AsyncDisposableStack();
  for (let count = 0; count < 20; count++) stack.use(await dialDeaf(mesh.url, SNAPSHOT, SNAPSHOT, SNAPSHOT));
  await using client = await dial(mesh.url);
  assert.equal((await client.snapshot(Entry)).length, 100);
  await until(() => mesh.limits.length > 0);
  assert.deepEqual(new Set(mesh.limits), new Set(["disconnected maxBufferedBytes"]));
  assert.ok(mesh.limits.length <= 8, `${mesh.limits.length} peers held a megabyte`);
});

test("peers that read are only slowed by a small budget", PATIENT, async () => {
  await using mesh = await startCrowded(300, 5000, { maxBufferedBytes: 4 * MIB });
  await using stack = new AsyncDisposableStack();
  const clients = await Promise.all(Array.from({ length: 12 }, async () => stack.use(await dial(mesh.url))));
  const replicas = await Promise.all(clients.map((client) => client.replica(Entry)));
  await fill(mesh.cache, 100, "y".repeat(5000));
  await until(() => replicas.every((replica) => replica.get("k99")?.text[0] === "y"));
  assert.deepEqual([replicas.map(({ records }) => records.size), mesh.limits], [Array(12).fill(300), []]);
});

test("a large commit is kept once for all its subscribers, and each gets it whole", PATIENT, async () => {
  // Kept for each of them, it would pass the budget three times over.
  await using mesh = await startCrowded(0, 0, { maxBufferedBytes: 16 * MIB, maxQueuedBytes: 1000 });
  await using stack = new AsyncDisposableStack();
  const sizes: number[] = [];
  for (let count = 0; count < 20; count++) {
    (await stack.use(await dial(mesh.url)).replica(Entry)).watch((events) => sizes.push(events.length));
  }
  await fill(mesh.cache, 2000, "x".repeat(700));
  await until(() => sizes.length === 20);
  assert.deepEqual([sizes, mesh.limits], [Array(20).fill(2000), []]);
});

test(
  "a service that awaits its sends goes at the peer's pace, and one that does not loses the peer",
  PATIENT,
  async () => {
    const sessions: ServiceSession[] = [];
    const services = [{
      versions: [SNAPSHOT.schemaVersion],
      handle: (_: unknown, each: ServiceSession) => void sessions.push(each),
    }];
    await using mesh = await startCrowded(0, 0, { services, maxSubscriberBytes: 2 * MIB });
    const message = { ...SNAPSHOT, messageId: "x".repeat(100_000) };
    await using first = await dialDeaf(mesh.url, SNAPSHOT);
    await until(() => sessions.length === 1);
    let sent = 0;
    const streaming = (async () => {
      while (await sessions[0].send(message)) sent++;
    })();
    for (let turn = 0; turn < 50; turn++) await setImmediate();
    assert.ok(sent > 5 && sent < 15, `${sent} were queued`);
    first.abort();
    await streaming;

    await using _second = await dialDeaf(mesh.url, SNAPSHOT);
    await until(() => sessions.length === 2);
    const outcomes = await Promise.all(Array.from({ length: 100 }, () => sessions[1].send(message)));
    assert.ok(outcomes.filter(Boolean).length < 15);
    await until(() => sessions[1].signal.aborted);
    assert.deepEqual(mesh.limits, ["disconnected maxSubscriberBytes"]);
  },
);

test("an inline put that would take many times its size is refused undecoded", PATIENT, async () => {
  await using mesh = await startCrowded(0, 0);
  await using peer = await dialRaw(mesh.url);
  const document = {
    schemaId: "demo.entry",
    recordKey: "k",
    storedAt: "2026-01-01T00:00:00Z",
    payload: Array(700_000).fill({}),
  };
  const refusal = await peer.ask({ schemaVersion: "cultnet.document_put.v0", messageId: "p", document });
  assert.deepEqual([refusal.code, refusal.messageId], ["message_invalid", "p"]);
  assert.match(refusal.error, /bytes of memory/);
});

test("closing the cache ends the subscriptions, and its log is no longer served", PATIENT, async () => {
  await using mesh = await startCrowded(1, 0, { onError() {} });
  await using client = await dial(mesh.url);
  using replica = await client.replica(Entry);
  await mesh.cache.close();
  await until(() => !replica.isLive);
  const log = { schemaVersion: "cultnet.shard_log_request.v0", shardId: "primary", afterSequence: 0 } as const;
  await refusalOf(client.request((messageId) => ({ ...log, messageId })));
  await refusalOf(client.snapshot(Entry));
});

test("frames that never arrive whole count against the budget", PATIENT, async () => {
  await using mesh = await startCrowded(1, 0, { listen: ["cultnet+tcp://127.0.0.1:0"], maxBufferedBytes: 4 * MIB });
  const start = Buffer.alloc(2 * MIB);
  start.writeUInt32BE(3 * MIB);
  using sockets = new DisposableStack();
  for (let count = 0; count < 4; count++) {
    const socket = createConnection(Number(new URL(mesh.url).port), "127.0.0.1").on("error", () => {});
    sockets.adopt(socket, () => socket.destroy()).write(start);
  }
  await until(() => mesh.limits.length >= 2);
  await using client = await dial(mesh.url);
  assert.ok(await client.get(Entry, "k0"));
});
