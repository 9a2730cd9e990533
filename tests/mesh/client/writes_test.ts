import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { c, defineDocument, dial, memoryStore, openCache, serve } from "../../../mod.ts";
import { openLossyLink } from "../../support/lossy_link.ts";
import { dialRaw, dialScripted, startChecked, startMesh } from "../../support/mesh.ts";
import { Counter, NewerNote, Note, note, starred, weighted } from "../../support/notes.ts";
import { openStallingProxy } from "../../support/stalling_proxy.ts";
import { until } from "../../support/until.ts";

const SLOW = { timeout: 60_000 };
const add = (amount: number) => (old?: { count: number }) => ({ count: (old?.count ?? 0) + amount });

test("clients that update one record together lose nothing, over a lossy 100 ms link too", SLOW, async () => {
  await using mesh = await startMesh();
  await using link = await openLossyLink(mesh.url, { loss: 0.05, reorder: 0.05, seed: 1, delayMs: 50 });
  await using near = await dial(mesh.url);
  await using far = await dial(link.url);
  const times = (count: number, client: typeof far) =>
    Array.from({ length: count }, () => client.update(Counter, "k", add(1)));
  const results = await Promise.all([...times(50, mesh.client), ...times(50, near), ...times(3, far)]);
  assert.deepEqual(mesh.cache.get(Counter, "k"), { count: 103 });
  assert.equal(new Set(results.map(({ count }) => count)).size, 103);
});

test("ifVersion holds for puts and deletes, and a version outlasts the server", async () => {
  await using mesh = await startChecked();
  const { client, cache } = mesh, conflict = { name: "CultNetPeerError", code: "version_conflict" };
  assert.equal(await client.version(Counter, "k"), null);
  await client.put(Counter, "k", { count: 1 }, { ifVersion: null });
  await assert.rejects(client.put(Counter, "k", { count: 2 }, { ifVersion: null }), conflict);
  const first = await client.version(Counter, "k");
  assert.equal(first, cache.version(Counter, "k"));
  await using other = await serve(cache, { canWrite: true });
  await using second = await dial(other.urls[0]);
  await second.put(Counter, "k", { count: 3 }, { ifVersion: first });
  await assert.rejects(client.delete(Counter, "k", { ifVersion: first }), conflict);
  await client.delete(Counter, "k", { ifVersion: await client.version(Counter, "k") });
  assert.equal(cache.get(Counter, "k"), undefined);
});

test("a server that would ignore a condition is never sent the write", async () => {
  const hello = { schemaVersion: "cultnet.hello.v0", runtimeId: "upstream", runtimeKind: "dotnet" };
  await using peer = await dialScripted(() => [hello], 20_000);
  const refusal = { code: "unsupported_schema_version", message: /compare versions/ };
  await assert.rejects(peer.client.put(Counter, "k", { count: 1 }, { ifVersion: null }), refusal);
  await assert.rejects(peer.client.update(Counter, "k", add(1)), refusal);
  assert.deepEqual(peer.received.map(({ schemaVersion }) => schemaVersion), ["cultnet.hello.v0"]);
});

test("each kind of refusal has a code for our client and none for others, and names no other record", async () => {
  const canRead = ({ key }: { key: string }) => key !== "secret";
  await using mesh = await startChecked({ canRead, canWrite: ({ key }) => key !== "locked" });
  const { client, cache } = mesh;
  await cache.put(Note, "secret", note("hidden"));
  await assert.rejects(client.put(Counter, "locked", { count: 1 }), { code: "write_not_authorized" });
  await assert.rejects(client.put(Counter, "secret", { count: 1 }), { code: "key_conflict", message: /^(?!.*note)/ });
  await assert.rejects(client.version(Note, "secret"), { code: "read_not_authorized" });
  await assert.rejects(client.delete(Note, "secret", { ifVersion: null }), { code: "read_not_authorized" });
  await using raw = await dialRaw(mesh.url);
  const removal = { schemaVersion: "cultnet.document_delete.v0", messageId: "1", schemaId: Counter.schemaId };
  assert.equal((await raw.ask({ ...removal, recordKey: "locked" })).code, null);
});

test("an older client that has read nothing can neither overwrite nor delete what it does not know", async () => {
  const name = c.slot("name", c.string), [low, high] = [c.slot(0, c.int32), c.slot(2, c.int32)];
  const Card = defineDocument("card", c.keyed("Card", { name }));
  const NewerCard = defineDocument(
    "card",
    c.keyed("Card", { name, skin: c.slot("skin", c.string, { optional: true }) }),
  );
  const Ship = defineDocument("ship", c.slots("Ship", { low, high }));
  const NewerShip = defineDocument("ship", c.slots("Ship", { low, mid: c.slot(1, c.nullable(c.int32)), high }));
  await using mesh = await startChecked({}, [NewerNote, NewerCard, NewerShip]);
  const { client, cache } = mesh, dropped = { name: "CultNetPeerError", code: "would_drop_slots" };
  await cache.put(NewerNote, "slot", weighted);
  await cache.put(NewerNote, "arm", starred);
  await cache.put(NewerCard, "key", { name: "a", skin: "gold" });
  await cache.put(NewerShip, "gap", { low: 1, mid: 2, high: 3 });
  const before = cache.rawRecords();
  for (const key of ["slot", "arm"]) {
    await assert.rejects(client.put(Note, key, note("older")), dropped);
    await assert.rejects(client.delete(Note, key), dropped);
  }
  await assert.rejects(client.put(Card, "key", { name: "b" }), dropped);
  await assert.rejects(client.put(Ship, "gap", { low: 0, high: 0 }), dropped);
  const copied = (await client.get(Ship, "gap"))!;
  await assert.rejects(client.put(Ship, "copy", copied), { name: "CacheError", code: "read_only" });
  assert.deepEqual(cache.rawRecords(), before);

  await client.put(NewerCard, "key", { name: "unset" });
  await client.put(Card, "key", { name: "older" });
  await client.delete(Card, "key");
  assert.equal(cache.get(NewerCard, "key"), undefined);
});

test("a forwarded write keeps its condition and its outline", async () => {
  await using primary = await startMesh({}, [NewerNote, Counter]);
  const shards = [{
    shardId: "primary",
    isPrimary: false,
    primaryEndpoints: [primary.url],
    follow: true,
    forward: true,
  }];
  await using follower = await startMesh({ shards }, [NewerNote, Counter]);
  await primary.cache.put(NewerNote, "arm", starred);
  await assert.rejects(follower.client.delete(Note, "arm"), { code: "would_drop_slots" });
  await Promise.all([primary, follower, primary, follower].map(({ client }) => client.update(Counter, "k", add(5))));
  assert.deepEqual(primary.cache.get(Counter, "k"), { count: 20 });
});

test("canWrite sees the new value and the old, and its verdict holds only for the record that it saw", async () => {
  const count = (value: unknown) => (value as { count: number } | undefined)?.count ?? 0;
  await using mesh = await startMesh({
    async canWrite({ value, previous }) {
      await sleep(1);
      return count(value) === count(previous) + 1;
    },
  });
  await Promise.all([1, 2, 3, 4].map((count) => mesh.client.put(Counter, "k", { count })));
  await using rival = await dial(mesh.url);
  const outcomes = await Promise.allSettled(
    [mesh.client, rival].map((client) => client.put(Counter, "k", { count: 5 })),
  );
  assert.deepEqual(outcomes.map(({ status }) => status).sort(), ["fulfilled", "rejected"]);
  await assert.rejects(rival.delete(Counter, "k"), { code: "write_not_authorized" });
  assert.deepEqual(mesh.cache.get(Counter, "k"), { count: 5 });
});

test("writes that were held up on a lost link undo neither a later put nor a later delete", SLOW, async () => {
  const store = memoryStore(), listen = ["ws://127.0.0.1:0"];
  await using first = await openCache(store, { documents: [Counter] });
  await using second = await openCache(store, { documents: [Counter] });
  await using frozen = await serve(first, { canWrite: true, listen });
  await using standby = await serve(second, { canWrite: true, listen });
  using proxy = await openStallingProxy(frozen.urls[0]);
  await using client = await dial([proxy.url, standby.urls[0]]);
  await client.put(Counter, "put", { count: 0 });
  proxy.stall();
  const held = ["put", "deleted"].map((key) =>
    assert.rejects(client.put(Counter, key, { count: 1 }), { code: "unconfirmed" })
  );
  await until(() => proxy.keptBytes > 300);
  proxy.cut();
  await Promise.all(held);
  await Promise.all([client.put(Counter, "put", { count: 2 }), client.delete(Counter, "deleted")]);
  proxy.resume();
  await until(() => frozen.stats.refusals.write_expired === 2);
  assert.deepEqual(second.records(Counter).map(({ key, value }) => [key, value.count]), [["put", 2]]);
});

test("writes that expire on a link that recovers are sent again, in order", SLOW, async () => {
  await using mesh = await startMesh({ listen: ["ws://127.0.0.1:0"] });
  using proxy = await openStallingProxy(mesh.url);
  await using client = await dial(proxy.url);
  await client.hello();
  const seen: number[] = [];
  using _ = mesh.cache.watch(() => seen.push(mesh.cache.get(Counter, "k")!.count));
  proxy.stall();
  const puts = [1, 2, 3].map((count) => client.put(Counter, "k", { count }));
  await sleep(3300);
  proxy.resume();
  await Promise.all(puts);
  assert.deepEqual([seen, mesh.server.stats.refusals], [[1, 2, 3], { write_expired: 3 }]);
});

test("a write that left before a slow server's hello is sent again with its terms", SLOW, async () => {
  await using mesh = await startMesh({ listen: ["cultnet+tcp://127.0.0.1:0"] }, [NewerNote]);
  await mesh.cache.put(NewerNote, "arm", starred);
  using proxy = await openStallingProxy(mesh.url);
  proxy.stall();
  await using client = await dial(proxy.url);
  await until(() => proxy.keptBytes > 0);
  const helloBytes = proxy.keptBytes;
  const refused = assert.rejects(client.delete(Note, "arm"), { code: "would_drop_slots" });
  await until(() => proxy.keptBytes > helloBytes);
  proxy.resume();
  await refused;
});

test("a write that meets a closing server is stored by the next", SLOW, async () => {
  const [entered, release] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const slow = { versions: ["cultnet.shard_catalog_request.v0"], handle: () => (entered.resolve(), release.promise) };
  await using mesh = await startMesh({ listen: ["ws://127.0.0.1:0"], services: [slow] });
  await mesh.client.send({ schemaVersion: "cultnet.shard_catalog_request.v0", messageId: "slow" });
  await entered.promise;
  const closing = mesh.server.close(), puts = [1, 2].map((count) => mesh.client.put(Counter, "k", { count }));
  await until(() => mesh.server.stats.refusals.shutting_down === 2);
  release.resolve();
  await closing;
  await using _next = await serve(mesh.cache, { listen: [mesh.url], canWrite: true });
  await Promise.all(puts);
  assert.deepEqual(mesh.cache.get(Counter, "k"), { count: 2 });
});
