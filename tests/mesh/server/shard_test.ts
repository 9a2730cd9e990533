import assert from "node:assert/strict";
import { test } from "node:test";
import { type AnyDocument, type Cache, dial, memoryStore, openCache, serve, type ShardOptions } from "../../../mod.ts";
import { fromHex } from "../../support/files.ts";
import { dialRaw, dialScripted, openChecker, refusalOf, startChecked } from "../../support/mesh.ts";
import { Counter, NewerNote, Note, note, starred, weighted } from "../../support/notes.ts";
import { until } from "../../support/rudp_sockets.ts";
import { TLS, TRUST } from "../../support/transports.ts";

const shardId = "main";
const logRequest = (fields = {}) => ({
  schemaVersion: "cultnet.shard_log_request.v0",
  messageId: "l",
  shardId,
  ...fields,
});
const snapshot = { schemaVersion: "cultnet.snapshot_request.v0", messageId: "s", shardId };
const contents = (cache: Cache) =>
  JSON.stringify(cache.rawRecords().map(({ key, storedAt, payload }) => [key, storedAt, [...payload]]).sort());

/** A node that is not the primary. */
function startSecondary(
  url: string,
  shard: Partial<ShardOptions>,
  onError?: (error: unknown) => void,
  documents?: AnyDocument[],
) {
  const shards = [{ shardId, isPrimary: false, primaryEndpoints: [url], pollMs: 5, ...shard }];
  return startChecked({ shards, onError }, documents);
}

test("a record belongs to the first shard that matches, and the catalog and snapshots say so", async () => {
  const shards = [
    { shardId: "eu", schemaIds: ["demo.note.v3"], keyPrefix: "eu/", epoch: 4, region: "west" },
    { shardId: "notes", schemaIds: ["demo.note"] },
  ];
  await using mesh = await startChecked({ shards, runtimeId: "host" });
  for (const key of ["eu/1", "us/1"]) await mesh.client.put(Note, key, note(key));
  assert.equal((await refusalOf(mesh.client.put(Counter, "c", { count: 1 }))).code, "unowned_schema");
  const [eu] = await mesh.client.shards();
  assert.deepEqual([eu.epoch, eu.ownerRuntimeId, eu.isPrimary, eu.region], [4n, "host", true, "west"]);

  await using raw = await dialRaw(mesh.url);
  const listed = async (filters: object) =>
    (await raw.ask({ schemaVersion: "cultnet.shard_catalog_request.v0", messageId: "c", ...filters })).shards.length;
  assert.deepEqual(
    [
      await listed({ schemaIds: [] }),
      await listed({ recordKeys: ["us/2"] }),
      await listed({ schemaIds: ["demo.counter"] }),
    ],
    [2, 1, 0],
  );
  const { documents, shardEpoch } = await raw.ask({ ...snapshot, shardId: "eu" });
  assert.deepEqual([documents.length, documents[0].recordKey, shardEpoch], [1, "eu/1", 4]);
  assert.equal((await raw.ask({ ...snapshot, shardId: "eu", shardEpoch: 3 })).routingHint.reason, "stale_epoch");
  assert.deepEqual((await raw.ask(snapshot)).details, { field: "shardId" });
  assert.deepEqual((await refusalOf(mesh.client.select(Note))).details, { field: "asOf", value: null });
  assert.equal((await mesh.client.select(Note, { keys: ["us/1"] })).matched, 1);
  await assert.rejects(serve(mesh.cache, { shards: [{ shardId, follow: true }] }), /with isPrimary: false/);
  await assert.rejects(serve(mesh.cache, { shards: [{ shardId }, { shardId }] }), /its own shardId/);
});

test("the log has no gaps, and names the first reason to resynchronise", async () => {
  await using mesh = await startChecked({ shards: [{ shardId, epoch: 2 }], maxHistoryBytes: 2000 });
  await using raw = await dialRaw(mesh.url);
  const start = (await raw.ask(snapshot)).shardLogSequence;
  await mesh.cache.put(Counter, "k", { count: 1 });
  await mesh.cache.put(Counter, "k", { count: 2 });
  await mesh.cache.delete(Counter, "k");
  const { entries } = await raw.ask(logRequest({ afterSequence: start }));
  assert.deepEqual(
    entries.map((
      entry: typeof entries,
    ) => [entry.sequence - start, entry.changeKind, (entry.put ?? entry.delete).shardEpoch]),
    [[1, "added", 2], [2, "updated", 2], [3, "removed", 2]],
  );
  assert.deepEqual((await raw.ask(logRequest({ afterSequence: start + 1, limit: 1 }))).entries, [entries[1]]);
  await mesh.cache.put(Counter, "k", { count: 3 });
  const reason = async (fields: object) => (await raw.ask(logRequest(fields))).reason;
  assert.equal(await reason({ shardId: "other", shardEpoch: 1 }), "unknown_shard");
  assert.equal(await reason({ shardEpoch: 1 }), "stale_epoch");
  for (const afterSequence of [0, start, start + 5]) assert.equal(await reason({ afterSequence }), "compacted_history");

  await using restarted = await serve(mesh.cache, { shards: [{ shardId, epoch: 2 }] });
  await using again = await dialRaw(restarted.urls[0]);
  const answer = await again.ask(logRequest({ afterSequence: start + 4 }));
  assert.deepEqual([answer.reason, answer.compactedThrough > start + 4], ["compacted_history", true]);
});

test("the client follows a hint to the primary, past a newer epoch but never to a deposed node", async () => {
  await using primary = await startChecked({ shards: [{ shardId, epoch: 2 }] });
  for (const epoch of [2, 1]) {
    await using secondary = await startSecondary(primary.checker!.url, { epoch });
    await secondary.client.put(Counter, "k", { count: epoch });
    assert.deepEqual([primary.cache.get(Counter, "k"), secondary.cache.get(Counter, "k")], [
      { count: epoch },
      undefined,
    ]);
  }
  await using ahead = await startSecondary(primary.url, { epoch: 3 });
  assert.equal((await refusalOf(ahead.client.delete(Counter, "k"))).routingHint?.reason, "stale_epoch");
  await using stubborn = await dial(ahead.url, { followHints: false });
  const { code, routingHint } = await refusalOf(stubborn.delete(Counter, "k"));
  assert.deepEqual([code, routingHint?.reason, routingHint?.shard?.primaryEndpoints], [null, "not_primary", [
    primary.url,
  ]]);
});

test("a hint is not followed out of wss://", async () => {
  await using primary = await startChecked();
  const shards = [{ shardId, isPrimary: false, primaryEndpoints: [primary.url, "cultnet://127.0.0.1:1"] }];
  await using secure = await serve(primary.cache, { ...TLS, listen: ["wss://127.0.0.1:0"], canWrite: true, shards });
  await using client = await dial(secure.urls[0], TRUST);
  assert.equal((await refusalOf(client.put(Counter, "k", { count: 1 }))).routingHint?.reason, "not_primary");
  await using willing = await dial(secure.urls[0], { ...TRUST, followHints: true });
  await willing.put(Counter, "k", { count: 1 });
});

test("a forwarding node gives the primary's answer, and two that name each other do not loop", async () => {
  await using primary = await startChecked({ shards: [{ shardId }] }, [Counter]);
  await using forwarder = await startSecondary(primary.checker!.url, { forward: true });
  await using client = await dial(forwarder.url, { followHints: false });
  await client.put(Counter, "k", { count: 1 });
  assert.deepEqual(primary.cache.get(Counter, "k"), { count: 1 });
  await client.delete(Counter, "k");
  assert.equal(primary.cache.get(Counter, "k"), undefined);
  assert.deepEqual((await refusalOf(client.put(Note, "n", note("x")))).details, { schemaId: "demo.note" });

  const node = (own: string, other: string) =>
    startChecked({ listen: [own], shards: [{ shardId, isPrimary: false, primaryEndpoints: [other], forward: true }] });
  await using left = await node("memory://left", "memory://right");
  await using _right = await node("memory://right", "memory://left");
  assert.equal((await refusalOf(left.client.put(Counter, "k", { count: 1 }))).routingHint?.reason, "not_primary");
});

test("writes keep their order while the link to the primary is made, by a hint or by forwarding", async () => {
  for (const listen of ["memory://ordered", "rudp://127.0.0.1:0", "cultnet+tcp://127.0.0.1:0"]) {
    for (const forward of [false, true]) {
      const keys: string[] = [];
      const canWrite = ({ key }: { key: string }) => keys.push(key) > 0;
      await using primary = await startChecked({ listen: [listen], shards: [{ shardId }], canWrite });
      const shards = [{ shardId, isPrimary: false, primaryEndpoints: [primary.url], forward }];
      await using secondary = await startChecked({ listen: [listen.replace("ordered", "other")], shards });
      await using client = await dial(secondary.url);
      const sent = Array.from({ length: 300 }, (_, count) => String(count));
      await Promise.all(sent.map((key) => client.put(Counter, key, { count: 1 })));
      assert.deepEqual(keys, sent);
    }
  }
});

test("a write that cannot be forwarded is refused, and does not land when the primary is back", async () => {
  const faults: unknown[] = [];
  await using forwarder = await startSecondary("memory://away", { forward: true }, (e) => faults.push(e));
  const { error } = await refusalOf(forwarder.client.put(Counter, "stale", { count: 1 }, { timeoutMs: 3000 }));
  assert.match(`${error} ${faults}`, /cannot reach the primary.* TransportError/);
  await using primary = await startChecked({ listen: ["memory://away"], shards: [{ shardId }] });
  await forwarder.client.put(Counter, "fresh", { count: 1 });
  assert.deepEqual(primary.cache.rawRecords().map(({ key }) => key), ["fresh"]);
});

test("a write that is forwarded and not answered stays unconfirmed", async () => {
  const [asked, faults] = [Promise.withResolvers<void>(), [] as unknown[]];
  await using primary = await startChecked({
    canWrite: () => (asked.resolve(), new Promise(() => {})),
    closeTimeoutMs: 1,
  });
  await using forwarder = await startSecondary(
    primary.url,
    { shardId: "primary", forward: true },
    (e) => faults.push(e),
  );
  const write = assert.rejects(forwarder.client.put(Counter, "k", { count: 1 }, { timeoutMs: 1000 }), {
    name: "UnconfirmedWriteError",
  });
  await asked.promise;
  await Promise.all([primary.server.close(), write]);
  assert.match(String(faults), /^UnconfirmedWriteError/);
});

test("a follower keeps the primary's bytes: newer slots, unknown arms and types that it lacks", async () => {
  await using primary = await startChecked({ shards: [{ shardId }] }, [NewerNote, Counter]);
  await primary.cache.put(NewerNote, "before", weighted);
  await using follower = await startSecondary(primary.checker!.url, { follow: true }, undefined, [Note]);
  using replica = await follower.client.replica(Note);
  await until(() => replica.records.has("before"));
  await primary.cache.put(NewerNote, "before", starred);
  await primary.cache.put(Counter, "foreign", { count: 1 });
  await until(() => contents(follower.cache) === contents(primary.cache));
  await Promise.all([primary.cache.delete(NewerNote, "before"), primary.cache.delete(Counter, "foreign")]);
  await until(() => follower.cache.rawRecords().length + replica.records.size === 0);
  assert.ok(primary.checker!.versions.has("cultnet.shard_log_response.v0"));
});

test("a follower that missed a delete drops its copy instead of bringing it back", async () => {
  const options = { listen: ["memory://restarting"], shards: [{ shardId }] };
  await using cache = await openCache(memoryStore(), { documents: [Note, Counter] });
  for (const key of ["deleted", "kept", "changed"]) await cache.put(Note, key, note(key));
  await cache.put(Counter, "foreign", { count: 1 });
  const first = await serve(cache, options);
  await using checker = await openChecker(first.urls[0]);
  const shard = { follow: true, dial: { reconnect: { baseDelayMs: 5 } } };
  await using follower = await startSecondary(checker.url, shard, () => {}, [Note]);
  await until(() => contents(follower.cache) === contents(cache));
  await first.close();
  await Promise.all([
    cache.delete(Note, "deleted"),
    cache.delete(Counter, "foreign"),
    cache.put(Note, "changed", note("x")),
  ]);
  const touched: string[] = [];
  follower.cache.watch(({ changes }) => touched.push(...changes.map(({ kind, key }) => `${kind} ${key}`)));
  await using _second = await serve(cache, options);
  await until(() => contents(follower.cache) === contents(cache));
  assert.deepEqual(touched.sort(), ["removed deleted", "removed foreign", "updated changed"]);
});

test("a follower gets no record that it may not read, and says once that its epoch is wrong", async () => {
  await using primary = await startChecked({ shards: [{ shardId }], canRead: ({ key }) => key !== "secret" });
  await using follower = await startSecondary(primary.url, { follow: true });
  const faults: unknown[] = [];
  await using stale = await startSecondary(primary.url, { follow: true, epoch: 7 }, (error) => faults.push(error));
  for (const key of ["first", "secret", "last"]) {
    await primary.cache.put(Note, key, note(key));
    if (key !== "secret") await until(() => follower.cache.get(Note, key) !== undefined);
  }
  await until(() => faults.length > 0);
  assert.deepEqual([follower.cache.get(Note, "secret"), stale.cache.rawRecords(), faults.length], [undefined, [], 1]);
  assert.match(String(faults), /Cannot follow shard "main": .* at epoch 1, not 7/);
});

test("a follower of an upstream log skips what it has applied, and resynchronises at a gap", async () => {
  const document = (count: number) => (
    {
      schemaId: "demo.counter",
      recordKey: `k${count}`,
      storedAt: "2026-01-01T00:00:00Z",
      payloadEncoding: "messagepack",
      payload: fromHex(`910${count}`),
    }
  );
  const entry = (sequence: number) => ({
    sequence,
    committedAt: "2026-01-01T00:00:00Z",
    changeKind: "added",
    put: { schemaVersion: "cultnet.document_put_raw.v0", messageId: "", document: document(sequence) },
  });
  let snapshots = 0;
  await using peer = await dialScripted(({ schemaVersion, messageId, afterSequence }) => {
    if (schemaVersion === snapshot.schemaVersion) {
      const held = ++snapshots === 1 ? [1] : [1, 2, 3, 4];
      return [{
        schemaVersion: "cultnet.snapshot_response_raw.v0",
        messageId,
        documents: held.map(document),
        shardLogSequence: held.length,
      }];
    }
    const entries = ({ 1: [1, 2], 2: [4] }[afterSequence as 1] ?? []).map(entry);
    return messageId
      ? [{ schemaVersion: "cultnet.shard_log_response.v0", messageId, shardId, shardEpoch: 1, entries }]
      : [];
  });
  await using follower = await startSecondary(peer.client.url!, { follow: true });
  await until(() => follower.cache.rawRecords().length === 4);
  const asked = peer.received.flatMap(({ afterSequence }) => afterSequence ?? []);
  assert.deepEqual([asked.slice(0, 2), snapshots], [[1, 2], 2]);
});
