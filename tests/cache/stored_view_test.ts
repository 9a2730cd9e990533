import assert from "node:assert/strict";
import { test } from "node:test";
import { c, type Cache, defineDocument, dial, memoryStore, openCache, serve } from "../../mod.ts";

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
