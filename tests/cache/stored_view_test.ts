import assert from "node:assert/strict";
import { test } from "node:test";
import { c, type Cache, defineDocument, dial, memoryStore, openCache, serve } from "../../mod.ts";
import { temporaryFolder } from "../support/files.ts";

const Shape = c.slots("Unit", { id: c.slot(0, c.string), team: c.slot(1, c.string), hp: c.slot(2, c.int32) });
const indexes = { id: { member: "id", unique: true }, team: "team", hp: "hp" } as const;
const Unit = defineDocument("demo.unit", Shape, { indexes });

test("a wrapper of a cache is served as the cache is, and sees the peers' writes", async () => {
  await using cache = await openCache(memoryStore(), { documents: [Unit] });
  const called: string[] = [];
  const wrapper = new Proxy({} as Cache, {
    get(_, name: keyof Cache) {
      const member = cache[name];
      if (typeof member !== "function") return member;
      return (...given: unknown[]) => (called.push(String(name)), Reflect.apply(member, cache, given));
    },
  });
  await using server = await serve(wrapper, { canWrite: true });
  await using client = await dial(server.urls[0]);
  using replica = await client.replica(Unit, { where: { team: "red" } });
  const unit = { id: "1", team: "red", hp: 5 };
  await client.put(Unit, "u", unit);
  assert.deepEqual(await client.get(Unit, "u"), unit);
  assert.equal((await client.select(Unit, { where: { hp: { gt: 1 } } })).matched, 1);
  assert.deepEqual(replica.get("u"), unit);
  assert.ok(called.includes("putRaw"));
});

test("a server decodes a put at most once, and the record that it replaces at most once", async () => {
  const decoded: number[] = [];
  function decode(payload: Uint8Array) {
    const result = Shape.decode(payload);
    decoded.push(result.value.hp);
    return result;
  }
  const Counted = { ...Unit, codec: { ...Shape, decode } };
  for (const isIndexed of [false, true]) {
    await using cache = await openCache(memoryStore(), { documents: [Counted] });
    const record = { payload: Shape.encode({ id: "1", team: "red", hp: 1 }), storedAt: "2020-01-01T00:00:00Z" };
    await cache.replicate([{ document: Counted, key: "u", record }]);
    await using server = await serve(cache, { canWrite: true });
    await using client = await dial(server.urls[0]);
    const select = () => client.select(Unit, { where: { team: "blue", hp: { ge: 0 } } });
    const changes = isIndexed ? client.subscribe(Unit, { where: { team: "red" } }) : undefined;
    if (changes) await Promise.all([changes.next(), select()]), cache.findByIndex(Counted, "hp", 1);

    decoded.length = 0;
    await client.put(Unit, "u", { id: "2", team: "blue", hp: 2 });
    if (changes) assert.equal((await changes.next()).value?.kind, "removed");
    assert.equal((await select()).matched, 1);
    assert.deepEqual(decoded, [2, 1]);
  }
});

/** Counts decodes, each of which takes long enough that a slice holds few. */
function slowly() {
  const counts = { sinceTurn: 0, most: 0, total: 0 };
  function decode(payload: Uint8Array) {
    counts.total++;
    counts.most = Math.max(counts.most, ++counts.sinceTurn);
    for (const end = performance.now() + 0.05; performance.now() < end;);
    return Shape.decode(payload);
  }
  return { counts, Slow: { ...Unit, codec: { ...Shape, decode } } };
}

test(
  "a first index build and a large commit give way, while each commit appears whole",
  { timeout: 60_000 },
  async () => {
    const { counts, Slow } = slowly();
    const COUNT = 2000;
    const generation = (hp: number) =>
      Array.from({ length: COUNT }, (_, n) => ({
        document: Slow,
        key: `u${n}`,
        record: { payload: Shape.encode({ id: `${n}`, team: "red", hp }), storedAt: "2020-01-01T00:00:00Z" },
      }));
    await using cache = await openCache(memoryStore(), { documents: [Slow] });
    await cache.replicate(generation(1));
    await using server = await serve(cache);
    await using client = await dial(server.urls[0]);
    let [isRunning, torn] = [true, 0];
    (function turn() {
      if (!isRunning) return;
      counts.sinceTurn = 0;
      const [first, last] = cache.rawRecords(Slow, ["u1", `u${COUNT - 1}`]).map(({ payload }) =>
        Shape.decode(payload).value.hp
      );
      if (first !== last) torn++;
      setImmediate(turn);
    })();
    try {
      const building = client.select(Unit, { where: { hp: { ge: 1 } } });
      while (counts.total === 0) await new Promise(setImmediate);
      await cache.delete(Slow, "u0");
      assert.equal((await building).matched, COUNT - 1);
      await cache.replicate(generation(2));
      assert.equal((await client.select(Unit, { where: { hp: { ge: 2 } } })).matched, COUNT);
      await cache.batch((batch) => {
        for (let n = 0; n < COUNT; n++) batch.put(Slow, `new${n}`, { id: `new${n}`, team: "blue", hp: 0 });
      });
    } finally {
      isRunning = false;
    }
    assert.deepEqual([torn, counts.most < COUNT / 4], [0, true], `${counts.most} records were decoded in one turn`);
    assert.equal(cache.findByIndex(Slow, "team", "blue").length, COUNT);
  },
);

test("what a server keeps of records holds none of the files that they came from", { timeout: 60_000 }, async () => {
  using folder = temporaryFolder();
  await using writer = await openCache(folder.file(), { documents: [Unit] });
  const unit = (n: number, hp: number) => ({ id: `${n}`, team: "x".repeat(1000), hp });
  await writer.batch((batch) => {
    for (let n = 0; n < 200; n++) batch.put(Unit, `u${n}`, unit(n, 0));
  });
  await using cache = await openCache(folder.file(), { documents: [Unit] });
  await using server = await serve(cache);
  await using client = await dial(server.urls[0]);
  await client.select(Unit, { where: { hp: 0 } });
  const kept: { payload: Uint8Array }[] = [];
  using _watch = cache.stored().watch((changes) =>
    kept.push(...changes.flatMap(({ record, previous }) => [record!, previous!]))
  );
  for (let n = 0; n < 10; n++) await writer.put(Unit, `u${n}`, unit(n, 1)).then(() => cache.refresh());
  const large = (records: readonly { payload: Uint8Array }[]) =>
    new Set(records.map(({ payload }) => payload.buffer).filter(({ byteLength }) => byteLength > 2000));
  assert.deepEqual([kept.length, large(kept).size], [20, 0]);
  assert.ok(large([...cache.stored().index(Unit).sorted().slice(), ...cache.stored().list(Unit)]).size <= 1);
});
