import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { c, defineDocument, dial, memoryStore, migrate, openCache, serve } from "../../mod.ts";
import { fromHex, temporaryFolder } from "../support/files.ts";
import { Counter } from "../support/notes.ts";
import { until } from "../support/until.ts";

const int = (slot: number) => c.slot(slot, c.int32);
const OldPurse = c.slots("Purse", { gold: int(0), gems: int(1) });
const NewPurse = c.slots("Purse", { gems: int(0), gold: int(1) });
const V1 = defineDocument("demo.purse", OldPurse);
const V2 = defineDocument("demo.purse", NewPurse, {
  schemaId: "demo.purse.v2",
  indexes: { gems: { member: "gems", unique: true } },
});
const V3 = defineDocument("demo.purse", c.slots("Purse", { total: int(0) }), { schemaId: "demo.purse.v3" });
const toV2 = { from: V1, to: V2, change: (purse: { gold: number; gems: number }) => purse.gold < 0 ? null : purse };
const record = (hex: string) => ({ payload: fromHex(hex), storedAt: "2020-01-01T00:00:00Z" });

async function fill(path: string, count = 3) {
  await using cache = await openCache(path, { documents: [V1, Counter] });
  await cache.batch((batch) => {
    batch.put(Counter, "other", { count: 1 });
    for (let gems = 0; gems < count; gems++) batch.put(V1, `p${gems}`, { gold: 10 * gems - 1, gems });
  });
  return path;
}

test("a migration rewrites and removes in one commit, and a second run does nothing, even after the next", {
  timeout: 60_000,
}, async () => {
  using folder = temporaryFolder();
  const path = await fill(folder.file(), 3000);
  await using reader = await openCache(path, { documents: [V2, V1] });
  const commits: number[] = [];
  reader.watch(({ changes }) => commits.push(changes.length));
  const results = await Promise.all([migrate(path, toV2), migrate(path, toV2)]);
  assert.deepEqual(results.map(({ rewritten, removed }) => [rewritten, removed]).sort(), [[0, 0], [2999, 1]]);
  await reader.refresh();
  assert.deepEqual([commits, reader.get(V2, "p2"), reader.getAll(V1)], [[5999], { gems: 2, gold: 19 }, []]);
  assert.ok(reader.record(V2, "p9")!.storedAt < reader.record(V2, "p10")!.storedAt);

  await migrate(path, { from: V2, to: V3, change: ({ gold, gems }) => ({ total: gold + gems }) });
  const bytes = readFileSync(path);
  assert.deepEqual(await migrate(path, toV2), { rewritten: 0, removed: 0, otherIds: ["demo.purse.v3"] });
  assert.deepEqual(readFileSync(path), bytes);
  await using latest = await openCache(path, { documents: [V3, Counter] });
  assert.deepEqual([latest.get(V3, "p2"), latest.get(Counter, "other")], [{ total: 21 }, { count: 1 }]);
  for (const Older of [V1, V2]) {
    await assert.rejects(openCache(path, { documents: [Older] }), { code: "incompatible_schema", message: /migrated/ });
  }
  assert.equal((await migrate(`${path}.absent`, toV2)).rewritten, 0);
  assert.ok(!existsSync(`${path}.absent`));
});

test("a migration that fails changes nothing, and names the record", async () => {
  using folder = temporaryFolder();
  const path = await fill(folder.file());
  const bytes = readFileSync(path);
  const failing = (last: () => unknown) =>
    migrate(path, { from: V1, to: V2, change: (purse, key) => key === "p2" ? last() as never : purse });
  for (
    const last of [
      () => assert.fail("no"),
      () => undefined,
      () => ({ gems: 0.5, gold: 0 }),
      () => Promise.resolve(null),
    ]
  ) {
    await assert.rejects(failing(last), { code: "migration_failed", key: "p2" });
  }
  await assert.rejects(failing(() => ({ gems: 1, gold: 0 })), { code: "index_conflict" });
  for (
    const wrong of [{ to: defineDocument("demo.purse", NewPurse) }, { change: undefined }, { from: undefined }, {
      chnage: 1,
    }]
  ) {
    await assert.rejects(migrate(path, { ...toV2, ...wrong }), { name: "OptionError" });
  }
  assert.deepEqual(readFileSync(path), bytes);
});

test("records that cannot be read whole stop a migration, until mend rewrites or removes them", async () => {
  for (const [document, migration] of [[V1, toV2], [V2, { to: V2 }]] as const) {
    const store = memoryStore();
    await using cache = await openCache(store, { documents: [V1, V2] });
    const payloads = { fine: "920101", longer: "93020202", junk: "c1" };
    await cache.replicate(Object.entries(payloads).map(([key, hex]) => ({ document, key, record: record(hex) })));
    await assert.rejects(
      migrate(store, migration),
      document === V1 ? { code: "read_only", key: "longer" } : { option: "mend" },
    );
    const mend = ({ payload }: { payload: Uint8Array }) => payload.length > 1 ? { gems: payload[1], gold: 0 } : null;
    const { rewritten, removed } = await migrate(store, { ...migration, mend });
    assert.deepEqual([rewritten, removed], [document === V1 ? 2 : 1, 1]);
    assert.equal((await migrate(store, { ...migration, mend })).rewritten, 0);
    await cache.refresh();
    assert.deepEqual([cache.getAll(V2).map(({ gems }) => gems).sort(), cache.readOnlyRecords()], [[1, 2], []]);
  }
});

test("a C# global whose members were renumbered opens once migrated, under its new key", async () => {
  const [Old, New] = [OldPurse, NewPurse].map((codec) =>
    defineDocument("demo.purse", codec, { csharp: true, global: true })
  );
  const store = memoryStore();
  await using before = await openCache(store, { documents: [Old], onError() {} });
  await before.putGlobal(Old, { gold: 1000, gems: 1 });
  await assert.rejects(openCache(store, { documents: [New] }), { code: "incompatible_schema" });
  await migrate(store, { from: Old, to: New, change: (purse) => purse });
  await using after = await openCache(store, { documents: [New] });
  assert.deepEqual(after.get(New, `global:${New.schemaId}`), { gold: 1000, gems: 1 });
  assert.deepEqual(after.schemas().map(({ kind }) => kind), ["exact"]);
});

test("an old server whose store is migrated under it does not say that the records are gone", async () => {
  const store = memoryStore();
  await using cache = await openCache(store, { documents: [V1], onError() {} });
  await cache.put(V1, "a", { gold: 1, gems: 2 });
  await using server = await serve(cache, { onError() {} });
  await using client = await dial(server.urls[0], { onError() {} });
  using replica = await client.replica(V1);
  using one = await client.replica(V1, { keys: ["a"] });
  await migrate(store, toV2);
  await until(() => !replica.isLive && !one.isLive);
  assert.deepEqual([replica.records.size, one.records.size], [1, 1]);
  for (
    const read of [client.get(V1, "a"), client.snapshot(V1), client.select(V1)].map((read) => assert.rejects(read))
  ) await read;
  await assert.rejects(cache.put(V1, "a", { gold: 1, gems: 2 }), { code: "key_conflict" });
});
