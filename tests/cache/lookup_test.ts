import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { memberText } from "../../cache/index_values.ts";
import { c, type Cache, type Codec, defineDocument, memoryStore, openCache } from "../../mod.ts";
import { fromHex, temporaryFolder } from "../support/files.ts";
import { Counter } from "../support/notes.ts";

const Item = defineDocument(
  "demo.item",
  c.slots("Item", {
    name: c.slot(0, c.string),
    sku: c.slot(1, c.nullable(c.string)),
    mass: c.slot(2, c.float32),
  }),
  { nameMember: "name", indexes: { sku: { member: "sku", unique: true }, mass: "mass" } },
);
const Recipe = defineDocument(
  "demo.recipe",
  c.slots("Recipe", {
    makes: c.slot(0, c.ref("demo.item", "demo.counter")),
    tools: c.slot(1, c.nullable(c.list(c.ref("demo.item")))),
    parts: c.slot(2, c.map(c.ref("demo.item"), c.float32)),
  }),
  { indexes: { Tools: "tools", product: "makes" } },
);
const Settings = defineDocument("demo.settings", Counter.codec, { global: true });
const documents = [Item, Recipe, Counter, Settings];
const item = (name: string, sku: string | null = null, mass = 0) => ({ name, sku, mass });
const keysOf = (records: { key: string }[]) => records.map(({ key }) => key).sort();
const copied = (document: typeof Item | typeof Settings, key: string, payload: Uint8Array) => (
  { document, key, record: { payload, storedAt: "2026-01-01T00:00:00Z" } }
);

test("names and indexes match exactly, and a shared value is listed but never picked from", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  await Promise.all([
    cache.put(Item, "a", item("Axe", "S-1", 0.1)),
    cache.put(Item, "b", item("Bow", " ", 0.1)),
    cache.put(Item, "c", item("Bow", " ", 2)),
  ]);
  assert.deepEqual([cache.getByName(Item, "Axe")?.sku, cache.getByIndex(Item, "sku", "S-1")?.name], ["S-1", "Axe"]);
  assert.deepEqual([cache.getByName(Item, "axe"), cache.getByIndex(Item, "sku", " ")], [undefined, undefined]);
  assert.deepEqual(keysOf(cache.findByName(Item, "Bow")), ["b", "c"]);
  assert.deepEqual(keysOf(cache.findByIndex(Item, "mass", 0.1)), ["a", "b"]);
  assert.throws(() => cache.getByName(Item, "Bow"), { code: "index_conflict", message: /2 records/ });
  assert.throws(() => cache.getByIndex(Item, "size", 1), { code: "unknown_index", message: /"size"/ });
  assert.throws(() => cache.getByName(Counter, "x"), { code: "unknown_index" });
});

test("a unique value is judged when the write ends, so a batch can swap two", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  await Promise.all([cache.put(Item, "a", item("", "1")), cache.put(Item, "b", item("", "2"))]);
  await assert.rejects(cache.put(Item, "c", item("", "1")), { code: "index_conflict", key: "c", message: /"a"/ });
  await cache.batch((batch) => [batch.put(Item, "a", item("A", "2")), batch.put(Item, "b", item("B", "1"))]);
  assert.deepEqual(["1", "2"].map((sku) => cache.getByIndex(Item, "sku", sku)?.name), ["B", "A"]);
});

test("lookups agree with a scan after any writes, here or in another cache", { timeout: 30_000 }, async () => {
  using folder = temporaryFolder();
  const skus = ["1", "2", "3"];
  const edit = fc.tuple(fc.constantFrom("a", "b", "c", "d"), fc.constantFrom(...skus, null, undefined));
  const round = fc.tuple(fc.nat(1), fc.array(fc.array(edit, { maxLength: 3 }), { maxLength: 5 }));
  await using one = await openCache(folder.file(), { documents });
  await using other = await openCache(folder.file(), { documents });
  let model = new Map<string, string | null>();
  for (const [writer, batches] of await fc.sample(round, { seed: 7, numRuns: 60 })) {
    const expected = batches.map((edits) => {
      const next = new Map(model);
      for (const [key, sku] of edits) sku === undefined ? next.delete(key) : next.set(key, sku);
      const held = [...next.values()].filter(Boolean);
      if (new Set(held).size < held.length) return "rejected";
      model = next;
      return "fulfilled";
    });
    const cache: Cache = [one, other][writer];
    const outcomes = await Promise.allSettled(batches.map((edits) =>
      cache.batch((batch) => {
        for (const [key, sku] of edits) {
          sku === undefined ? batch.delete(Item, key) : batch.put(Item, key, item("", sku));
        }
      })
    ));
    assert.deepEqual(outcomes.map(({ status }) => status), expected);
    await cache.refresh();
    for (const sku of skus) {
      assert.deepEqual(
        keysOf(cache.findByIndex(Item, "sku", sku)),
        [...model.keys()].filter((key) => model.get(key) === sku),
      );
    }
  }
});

test("a store that already shares a unique value or has two globals opens, and can be mended", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  const [same, one] = [Item.codec.encode(item("", "1")), fromHex("9101")];
  await cache.replicate([copied(Item, "a", same), copied(Item, "b", same), copied(Item, "junk", fromHex("c1"))]);
  await cache.replicate([copied(Settings, "s", one), copied(Settings, "t", one)]);
  assert.throws(() => cache.getByIndex(Item, "sku", "1"), { code: "index_conflict" });
  assert.throws(() => cache.getGlobal(Settings), { code: "key_conflict", message: /"s" and "t"/ });
  await Promise.all([cache.put(Item, "b", item("", "2")), cache.delete(Settings, "t")]);
  assert.deepEqual([keysOf(cache.findByIndex(Item, "sku", "1")), cache.getGlobal(Settings)], [["a"], { count: 1 }]);
});

test("a global goes under the key that another build gave it a moment ago", async () => {
  using folder = temporaryFolder();
  const Elsewhere = defineDocument(Settings.name, Settings.codec, { global: { key: "__global__" } });
  await using ours = await openCache(folder.file(), { documents });
  await using theirs = await openCache(folder.file(), { documents: [Elsewhere] });
  await theirs.putGlobal(Elsewhere, { count: 1 });
  await ours.putGlobal(Settings, { count: 2 });
  assert.deepEqual([keysOf(ours.rawRecords()), ours.getGlobal(Settings)], [["__global__"], { count: 2 }]);
});

test("a global is never made up, is created under C#'s key, and is found under any", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  assert.equal(cache.getGlobal(Settings), undefined);
  await cache.putGlobal(Settings, { count: 1 });
  assert.deepEqual(keysOf(cache.rawRecords()), ["global:demo.settings"]);
  await assert.rejects(cache.put(Settings, "__global__", { count: 2 }), { code: "key_conflict" });
  await cache.batch((batch) => {
    batch.put(Settings, "__global__", { count: 2 });
    batch.delete(Settings, "global:demo.settings");
  });
  await cache.putGlobal(Settings, { count: 3 });
  assert.deepEqual([keysOf(cache.rawRecords()), cache.getGlobal(Settings)], [["__global__"], { count: 3 }]);
  await assert.rejects(cache.putGlobal(Counter, { count: 1 }), { code: "unknown_index" });
});

test("references are followed both ways, and an unset or dangling one leads nowhere", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  const recipe = { makes: "n", tools: ["axe", null, "lost"], parts: new Map([["axe", 2]]) };
  await Promise.all([
    cache.put(Item, "axe", item("Axe")),
    cache.put(Counter, "n", { count: 1 }),
    cache.put(Recipe, "r", recipe),
    cache.put(Recipe, "empty", { makes: null, tools: null, parts: new Map() }),
  ]);
  assert.deepEqual(cache.get(Recipe, "r")!.tools!.map((key) => cache.get(Item, key)?.name), [
    "Axe",
    undefined,
    undefined,
  ]);
  assert.deepEqual(cache.referencesFrom(Recipe, "r"), [
    { role: "product", key: "n", document: Counter },
    { role: "Tools", key: "axe", document: Item },
    { role: "Tools", key: "lost", document: undefined },
    { role: "parts", key: "axe", document: Item },
  ]);
  assert.deepEqual(cache.referencesFrom(Recipe, "empty"), []);
  const roles = () => cache.referencesTo(Item, "axe").map(({ role, key }) => `${key}.${role}`);
  assert.deepEqual([roles(), cache.referencesTo(Counter, "axe")], [["r.Tools", "r.parts"], []]);
  await cache.put(Recipe, "r", { ...recipe, tools: [] });
  assert.deepEqual(roles(), ["r.parts"]);
  assert.throws(() => cache.findByIndex(Recipe, "Tools", "axe"), { code: "unknown_index" });
});

function indexOver<T>(codec: Codec<T>) {
  return memberText(defineDocument("x", c.slots("X", { x: c.slot(0, codec) }), { indexes: { x: "x" } }), "x");
}

test("index text is C#'s", () => {
  const none = undefined;
  assert.deepEqual([" a ", "", " \u0085\u3000", "\ufeff", "\u001f"].map(indexOver(c.string)), [
    " a ",
    none,
    none,
    "\ufeff",
    "\u001f",
  ]);
  assert.deepEqual([true, false, null].map(indexOver(c.nullable(c.bool))), ["True", "False", none]);
  assert.equal(indexOver(c.uint64)(2n ** 64n - 1n), "18446744073709551615");
  assert.deepEqual(["1.500", "10.00", "100", "-0.0"].map(indexOver(c.decimal)), ["1.5", "10", "100", "0"]);
  assert.equal(indexOver(c.float32)(0.1), "0.100000001490116119384765625");
  assert.deepEqual([-0, -2233759.25, 1e23, NaN, Infinity].map(indexOver(c.float64)), [
    "0",
    "-2233759.25",
    "99999999999999991611392",
    none,
    none,
  ]);
});

test("a float's index text is canonical and exact", async () => {
  const textOf = indexOver(c.float64);
  await fc.assert(
    fc.property(fc.double({ noNaN: true, noDefaultInfinity: true }), (value) => {
      const text = textOf(value)!;
      assert.match(text, /^-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?$/);
      assert.ok(Number(text) === value);
      if (Math.abs(value) > 1e-10 && Math.abs(value) < 1e21) {
        assert.equal(text, value.toFixed(100).replace(/\.?0*$/, ""));
      }
    }),
    { seed: 3, numRuns: 300 },
  );
});

test("an index on a member that is absent or cannot be looked up is refused by the declaration", () => {
  for (
    const options of [
      { indexes: { a: "absent" } },
      { indexes: { " ": "makes" } },
      { indexes: { a: { member: "tools", unique: true } } },
      { nameMember: "parts" },
      { csharp: { absent: {} } },
    ]
  ) assert.throws(() => defineDocument("x", Recipe.codec, options as never), { code: "bad_declaration" });
});
