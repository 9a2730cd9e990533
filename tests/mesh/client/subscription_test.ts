import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { defineDocument, dial, memoryStore, openCache, serve, type Subscription } from "../../../mod.ts";
import { fromHex } from "../../support/files.ts";
import { dialRaw, dialScripted, startChecked } from "../../support/mesh.ts";
import { Counter, NewerNote, Note, note, weighted } from "../../support/notes.ts";
import { until } from "../../support/rudp_sockets.ts";

const Tally = defineDocument("demo.tally", Counter.codec, { indexes: { count: "count" } });
const subscribe = (fields = {}) => ({ schemaVersion: "cultnet.database_subscribe.v0", messageId: "m", ...fields });

/** The next events, each as a short text. */
async function take<T>(subscription: Subscription<T>, count = 1) {
  const texts: string[] = [];
  while (texts.length < count) {
    const event = (await subscription.next()).value!;
    const about = event.kind === "snapshot"
      ? [event.reason, ...event.records.map(({ key }) => key).sort()]
      : [event.key];
    texts.push([event.kind, ...about].join(" "));
  }
  return texts;
}

test("a subscription gives a snapshot and then each change to its type and keys, whoever wrote it", async () => {
  await using mesh = await startChecked();
  await mesh.cache.put(Note, "a", note("1"));
  using all = mesh.client.subscribe(Note);
  using one = mesh.client.subscribe(Note, { keys: ["b"] });
  await mesh.client.put(Counter, "other", { count: 1 });
  await mesh.client.put(Note, "b", note("2"));
  await mesh.cache.put(Note, "a", note("3"));
  await mesh.client.delete(Note, "b");
  assert.deepEqual(await take(all, 4), ["snapshot subscribed a", "added b", "updated a", "removed b"]);
  assert.deepEqual(await take(one, 3), ["snapshot subscribed", "added b", "removed b"]);
});

test("under where, a record comes and goes as it matches, and the snapshot may take many pages", async () => {
  await using mesh = await startChecked({}, [Tally]);
  await mesh.cache.batch((batch) => {
    for (let count = 0; count < 460; count++) batch.put(Tally, `k${count}`, { count });
  });
  using changes = mesh.client.subscribe(Tally, { where: { count: { ge: 10 } } });
  assert.equal((await take(changes))[0].split(" ").length, 2 + 450);
  for (const count of [5, 10, 11, 9]) await mesh.cache.put(Tally, "k0", { count });
  assert.deepEqual(await take(changes, 3), ["added k0", "updated k0", "removed k0"]);
});

test("a replica and a follower start from records too many for one answer, at a cost in step with their number", async () => {
  let asked = 0;
  const canRead = ({ key }: { key: string }) => (asked++, !key.endsWith("7"));
  await using mesh = await startChecked({ maxSnapshotDocuments: 300, canRead }, [Tally]);
  await mesh.cache.batch((batch) => {
    for (let count = 0; count < 3000; count++) batch.put(Tally, `k${count}`, { count });
  });
  using replica = await mesh.client.replica(Tally);
  await mesh.cache.put(Tally, "later", { count: -1 });
  await until(() => replica.records.size === 2701);
  assert.ok(asked < 6 * 3000, `The hook was asked ${asked} times`);

  await using copy = await openCache(memoryStore(), { documents: [Tally] });
  const shards = [{ shardId: "primary", isPrimary: false, primaryEndpoints: [mesh.url], follow: true, pollMs: 5 }];
  await using _follower = await serve(copy, { shards });
  await until(() => copy.rawRecords().length === 2701);
  await mesh.cache.delete(Tally, "later");
  await until(() => copy.rawRecords().length === 2700);
});

test("whenever a client joins, with or without a slow hook, it sees each later write once and in order", {
  timeout: 30_000,
}, async () => {
  const pauses = fc.array(fc.nat(2), { minLength: 30, maxLength: 30 });
  await fc.assert(
    fc.asyncProperty(pauses, fc.nat(29), fc.boolean(), fc.boolean(), async (pauses, joinAt, hasHook, isFiltered) => {
      await using cache = await openCache(memoryStore(), { documents: [Tally] });
      let asked = 0;
      const canRead = () => pauses[asked++ % 30] === 0 ? sleep(1, true) : true;
      await using server = await serve(cache, { listen: ["memory://joining"], canRead: hasHook ? canRead : true });
      await using client = await dial(server.urls[0]);
      let changes!: Subscription<{ count: number }>;
      for (const [count, pause] of pauses.entries()) {
        if (count === joinAt) changes = client.subscribe(Tally, isFiltered ? { where: { count: { ge: 0 } } } : {});
        await cache.put(Tally, `k${count % 3}`, { count });
        if (pause === 2 && count % 4 === 0) await sleep(0);
      }
      let last: number | undefined;
      for await (const event of changes) {
        if (event.kind === "snapshot") {
          assert.equal(last, undefined);
          last = Math.max(-1, ...event.records.map(({ value }) => value.count));
          assert.equal(event.records.length, Math.min(3, last + 1));
        } else assert.deepEqual("record" in event && event.record.value, { count: ++last! });
        if (last === 29) break;
      }
    }),
    { seed: 26, numRuns: 40 },
  );
});

test("a crowd of subscribers, joining between writes, each get every later change once", async () => {
  await using cache = await openCache(memoryStore(), { documents: [Counter] });
  await using server = await serve(cache, { listen: ["memory://crowd"] });
  await using client = await dial(server.urls[0]);
  const readers = [];
  for (let count = 0; count < 140; count++) {
    await cache.put(Counter, "k", { count });
    const changes = client.subscribe(Counter);
    await changes.next();
    readers.push(Array.fromAsync(changes, (event) => "record" in event && event.record.value.count));
  }
  for (const count of [140, 141, 142]) await cache.put(Counter, "k", { count });
  await server.close();
  await until(() => client.url === undefined);
  await client.close();
  for (const [joined, seen] of (await Promise.all(readers)).entries()) {
    assert.deepEqual(seen, Array.from({ length: 142 - joined }, (_, index) => joined + 1 + index));
  }
});

test("a peer hears nothing of a record that it may not read, and loses one that it no longer may", async () => {
  const allowed = new Set(["open", "later"]);
  const actions = new Set();
  await using mesh = await startChecked({ canRead: ({ key, action }) => (actions.add(action), allowed.has(key)) });
  for (const key of ["open", "secret"]) await mesh.cache.put(Note, key, note(key));
  using changes = mesh.client.subscribe(Note);
  assert.deepEqual(await take(changes), ["snapshot subscribed open"]);
  await mesh.cache.put(Note, "secret", note("changed"));
  await mesh.cache.delete(Note, "secret");
  allowed.delete("open");
  for (const key of ["open", "open", "later"]) await mesh.cache.put(Note, key, note(crypto.randomUUID()));
  assert.deepEqual([await take(changes, 2), [...actions]], [["removed open", "added later"], ["subscribe"]]);
});

test("on the wire: no snapshot if none is wanted, an id is replaced by reuse, and unsubscribing ends it", async () => {
  await using mesh = await startChecked({ maxSubscriptions: 1 });
  await mesh.cache.put(Note, "n", note("x"));
  await using raw = await dialRaw(mesh.url);
  assert.deepEqual((await raw.ask(subscribe({ includeSnapshot: false }))).documents, []);
  const selection = { schemas: ["demo.counter"] };
  const v1 = { schemaVersion: "cultnet.database_subscribe.v1", subscriptionId: "m", messageId: "m2", selection };
  assert.deepEqual((await raw.ask(subscribe({ ...v1, includeSnapshot: false }))).headers, []);
  assert.match((await raw.ask(subscribe({ messageId: "second" }))).error, /maxSubscriptions \(1\)/);
  assert.equal((await raw.ask(subscribe({ messageId: "" }))).details.field, "subscriptionId");
  const resumed = subscribe({ ...v1, subscriptionId: "other", selection: { cursor: "c" } });
  assert.equal((await raw.ask(resumed)).details.field, "cursor");
  await mesh.cache.put(Note, "n", note("y"));
  await mesh.cache.batch((batch) => ["a", "b"].forEach((key) => batch.put(Counter, key, { count: 1 })));
  const [first, second] = [await raw.receive(), await raw.receive()];
  assert.deepEqual([first.subscriptionId, first.document.recordKey, first.commitCount], ["m", "a", 2]);
  assert.equal(second.commitId, first.commitId);
  await raw.send({ schemaVersion: "cultnet.database_unsubscribe.v0", messageId: "u", subscriptionId: "m" });
  const probe = { schemaVersion: "cultnet.snapshot_request.v0", messageId: "probe" };
  await raw.ask(probe);
  await mesh.cache.delete(Counter, "a");
  assert.equal((await raw.ask(probe)).messageId, "probe");
});

test("a subscriber that reads nothing is cut off and told so, and the others go on", async () => {
  const options = { listen: ["memory://slow-subscriber"], maxSubscriberBytes: 100_000, maxQueuedBytes: 10_000 };
  await using mesh = await startChecked(options);
  await using slow = await dialRaw(mesh.url, { maxUnreadBytes: 10_000 });
  await slow.ask(subscribe());
  using replica = await mesh.client.replica(Note);
  for (let count = 0; count < 60; count++) {
    await mesh.cache.put(Note, "n", note(String(count).padEnd(10_000)));
    await until(() => parseInt(replica.get("n")?.title ?? "") === count);
  }
  let received = 0;
  let message;
  while ((message = await slow.receive()).changeKind) received++;
  assert.ok(received > 5 && received < 20, String(received));
  assert.deepEqual([message.messageId, message.code], ["m", null]);
  assert.match(message.error, /has been ended: more than maxSubscriberBytes/);
});

test("a reader that falls behind gets a new snapshot, and holds up no other call", async () => {
  await using mesh = await startChecked();
  using changes = mesh.client.subscribe(Note, { maxUnreadBytes: 5000 });
  await take(changes);
  for (let count = 0; count < 50; count++) await mesh.client.put(Note, `k${count % 2}`, note(String(count)));
  assert.deepEqual(await take(changes), ["snapshot fell_behind k0 k1"]);
  await mesh.client.delete(Note, "k0");
  assert.deepEqual(await take(changes), ["removed k0"]);
});

test("a client that the server cuts off subscribes again, and a change that it cannot read fails the loop", async () => {
  await using peer = await dialScripted(({ schemaVersion, messageId, subscriptionId }) => {
    if (schemaVersion !== "cultnet.database_subscribe.v0") return [];
    const snapshot = { schemaVersion: "cultnet.snapshot_response_raw.v0", messageId, documents: [] };
    const change = { schemaVersion: "cultnet.database_change_raw.v0", messageId: "c", subscriptionId };
    const cutOff = { schemaVersion: "cultnet.error.v0", messageId, error: "too slow" };
    return [snapshot, subscriptionId === "s1" ? cutOff : { ...change, changeKind: "merged" }];
  });
  const changes = peer.client.subscribe(Note);
  assert.deepEqual(await take(changes, 2), ["snapshot subscribed", "snapshot fell_behind"]);
  await assert.rejects(changes.next(), { name: "CultNetMessageError", message: /changeKind/ });
  assert.equal((await changes.next()).done, true);
});

test("a change that overtakes its snapshot is held back until after it", async () => {
  const document = {
    schemaId: "demo.counter",
    recordKey: "k",
    storedAt: "x",
    payloadEncoding: "messagepack",
    payload: fromHex("9101"),
  };
  await using peer = await dialScripted(({ messageId, subscriptionId, includeSnapshot }) =>
    includeSnapshot
      ? [
        {
          schemaVersion: "cultnet.database_change_raw.v0",
          messageId: "c",
          subscriptionId,
          changeKind: "added",
          document,
        },
        { schemaVersion: "cultnet.snapshot_response_raw.v0", messageId, documents: [] },
      ]
      : []
  );
  assert.deepEqual(await take(peer.client.subscribe(Counter), 2), ["snapshot subscribed", "added k"]);
});

test("a refusal or an abort is thrown from the loop, and closing the client ends it", async () => {
  await using mesh = await startChecked({ maxSnapshotBytes: 1000 });
  await mesh.cache.put(Note, "huge", note("x".repeat(1000)));
  await assert.rejects(mesh.client.replica(Note), { name: "CultNetPeerError", message: /maxSnapshotBytes/ });
  await assert.rejects(mesh.client.subscribe(Note, { where: { nope: 1 } }).next(), /No selected schema has this index/);
  const stop = new AbortController();
  const [aborted, ended] = [mesh.client.subscribe(Counter, { signal: stop.signal }), mesh.client.subscribe(Counter)];
  await Promise.all([take(aborted), take(ended)]);
  const waits = [assert.rejects(aborted.next(), { name: "AbortError" }), ended.next()];
  stop.abort();
  await mesh.client.close();
  assert.deepEqual((await Promise.all(waits))[1], { done: true, value: undefined });
});

test("a replica shows a batch all at once, and what it read as read-only cannot be written back", async () => {
  await using mesh = await startChecked({}, [NewerNote]);
  using replica = await mesh.client.replica(Note);
  const sizes: number[][] = [];
  replica.watch((events) => sizes.push([events.length, replica.records.size]));
  await mesh.cache.batch((batch) => ["a", "b", "c"].forEach((key) => batch.put(NewerNote, key, weighted)));
  await until(() => sizes.length > 0);
  assert.deepEqual([sizes, replica.isLive, replica.records.get("a")!.readOnly?.type], [[[3, 3]], true, "Mark"]);
  await assert.rejects(mesh.client.put(Note, "a", replica.get("a")!), { code: "read_only" });
  await mesh.cache.delete(NewerNote, "a");
  await until(() => !replica.records.has("a"));
  await mesh.client.put(Note, "a", note("free"));
});

test("every page of a subscription's snapshot is authorised as a subscription, and of a selection as a read", async () => {
  await using mesh = await startChecked({
    canRead: ({ action, key }) => Number(key) % 2 === (action === "subscribe" ? 0 : 1),
  }, [Tally]);
  await mesh.cache.batch((batch) => {
    for (let count = 0; count < 900; count++) batch.put(Tally, String(count), { count });
  });
  const where = { count: { ge: 0 } };
  using replica = await mesh.client.replica(Tally, { where });
  assert.deepEqual([...replica.records.keys()].map((key) => Number(key) % 2), Array(450).fill(0));
  const { next: cursor } = await mesh.client.select(Tally, { where });
  const { records } = await mesh.client.select(Tally, { where, cursor });
  assert.deepEqual(records.map(({ key }) => Number(key) % 2), Array(200).fill(1));
});
