import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { decode } from "@msgpack/msgpack";
import * as fc from "fast-check";
import {
  c,
  type Client,
  defineDocument,
  dial,
  memoryStore,
  openCache,
  type SelectOptions,
  serve,
} from "../../../mod.ts";
import { upstreamFile } from "../../support/files.ts";
import { dialRaw, dialScripted, refusalOf, startChecked } from "../../support/mesh.ts";

const Thing = c.slots("Thing", { sort: c.slot(0, c.nullable(c.string)), mass: c.slot(1, c.float32) });
const indexes = { sort: "sort", mass: "mass" } as const;
const Item = defineDocument("demo.item", Thing, { indexes });
const Other = defineDocument("demo.other", Thing, { indexes: { mass: "sort" } });
const Kit = defineDocument(
  "demo.kit",
  c.slots("Kit", { main: c.slot(0, c.ref("demo.item")), parts: c.slot(1, c.map(c.ref("demo.item"), c.int32)) }),
);
const documents = [Item, Other, Kit];
const kit = (main: string | null, parts: [string, number][] = []) => ({ main, parts: new Map(parts) });
const keysOf = (page: { records: { key: string }[] }) => page.records.map(({ key }) => key);
const select = (selection: unknown) => ({ schemaVersion: "cultnet.snapshot_request.v1", messageId: "q", selection });

async function allPages(client: Client, options: SelectOptions, between = async () => {}) {
  const pages = [await client.select(Item, options)];
  while (pages.at(-1)!.next) {
    await between();
    pages.push(await client.select(Item, { ...options, cursor: pages.at(-1)!.next }));
  }
  return pages;
}

const vectors = upstreamFile("vectors/selection.json");
test("upstream's selections give upstream's pages", { skip: vectors.skip }, async () => {
  const { schemas, rows, vectors: cases } = JSON.parse(readFileSync(vectors.path, "utf8"));
  const leaf = (name: string) =>
    defineDocument(name, Thing, { schemaId: schemas[name].schemaId, indexes: { kind: "sort", mass: "mass" } });
  const Citer = c.slots("Citer", { Design: c.slot(0, c.ref("leaf_a", "leaf_b")) });
  const leaves = { leaf_a: leaf("leaf_a"), leaf_b: leaf("leaf_b") };
  const citer = defineDocument("citer", Citer, { schemaId: schemas.citer.schemaId });
  await using mesh = await startChecked({ onError() {} }, [...Object.values(leaves), citer]);
  for (const { schema, key, fields, references } of rows) {
    if (references) await mesh.cache.put(citer, key, { Design: references[0].targetKey });
    else await mesh.cache.put(leaves[schema as "leaf_a"], key, { sort: fields.kind, mass: Number(fields.mass) });
  }
  await using raw = await dialRaw(mesh.url);
  const idOf = ({ schemaId, recordKey }: Record<string, string>) => `${schemaId}/${recordKey}`;
  assert.ok(cases.length >= 15);
  for (const { name, selectionMessagePackBase64, ...expected } of cases) {
    const page = await raw.ask(select(decode(Buffer.from(selectionMessagePackBase64, "base64"))));
    if (expected.expectedRefusalField) {
      assert.deepEqual([page.code, page.details.field], ["selection_invalid", expected.expectedRefusalField], name);
      continue;
    }
    assert.equal(page.headers === null, expected.selection.projection === "document", name);
    const edges = (page.edges ?? []).map(({ from, role, to, payload }: Record<string, never>) => (
      { fromId: idOf(from), role, toId: idOf(to), payloadBase64: payload }
    ));
    assert.deepEqual(
      [(page.headers ?? page.documents).map(idOf), page.matched, page.next !== null, edges],
      [expected.expectedIds, expected.matched, expected.hasNext, expected.expectedEdges],
      name,
    );
  }
  assert.equal((await raw.ask(select({ schemas: [schemas.leaf_a.hashAlias] }))).matched, 0);
});

test("records from before the server come first, by their stamps, then schema id, then key in code points", async () => {
  await using cache = await openCache(memoryStore(), { documents: [Other, Item] });
  const payload = Thing.encode({ sort: "s", mass: 1 });
  const storedAt = "2020-01-01T12:00:00Z";
  for (const key of ["😂", "\ue000", "b", "a"]) await cache.putRaw(Item, key, payload, { storedAt });
  await cache.putRaw(Other, "0", payload, { storedAt });
  await cache.putRaw(Other, "early", payload, { storedAt: "2020-01-01T13:00:00+02:00" });
  await cache.batch((batch) => ["9", "10", "1"].forEach((key) => batch.putRaw(Item, key, payload)));
  assert.equal(cache.findByIndex(Item, "sort", "s").length, 7);
  await using server = await serve(cache);
  await cache.putRaw(Item, "a", payload, { storedAt });
  await using raw = await dialRaw(server.urls[0]);
  const keys = async (selection: object) =>
    (await raw.ask(select(selection))).headers.map(({ recordKey }: { recordKey: string }) => recordKey);
  const expected = ["early", "b", "\ue000", "😂", "0", "9", "10", "1", "a"];
  assert.deepEqual(await keys({}), expected);
  assert.deepEqual(await keys({ fields: [{ index: "mass", op: "any_of", values: ["1", "s"] }] }), expected);
});

test("pages agree with a plain filter of the records at the first page, whatever is written meanwhile", {
  timeout: 30_000,
}, async () => {
  const key = fc.integer({ min: 0, max: 24 }).map(String);
  const sort = fc.constantFrom("a", "b", "c");
  const mass = fc.constantFrom(-10, -2.5, -0.25, 0, 0.1, 0.5, 1, 9, 10, 1e20).map(Math.fround);
  const write = fc.tuple(key, fc.option(fc.record({ sort: fc.option(sort), mass }), { freq: 4 }));
  const range = fc.record({ lt: mass, le: mass, ge: mass, gt: mass }, { requiredKeys: [] });
  const query = fc.record({
    keys: fc.array(key, { minLength: 1, maxLength: 20 }),
    where: fc.record({ sort: fc.array(sort, { minLength: 1 }), mass: range }, { requiredKeys: [] }),
    descending: fc.boolean(),
    limit: fc.integer({ min: 1, max: 5 }),
  }, { requiredKeys: ["limit", "where"] });
  const round = fc.tuple(fc.array(write, { maxLength: 40, size: "max" }), query, fc.array(write, { maxLength: 20 }));
  await fc.assert(
    fc.asyncProperty(fc.array(round, { minLength: 1, maxLength: 4 }), fc.boolean(), async (rounds, hasHook) => {
      await using cache = await openCache(memoryStore(), { documents });
      const canRead = hasHook ? ({ key }: { key: string }) => key !== "3" : true;
      await using server = await serve(cache, { listen: ["memory://selection-property"], canRead });
      await using client = await dial(server.urls[0]);
      const model = new Map<string, { sort: string | null; mass: number }>();
      async function apply(writes: (typeof rounds)[0][0]) {
        for (const [key, value] of writes) {
          model.delete(key);
          if (value) model.set(key, { ...value });
          await (value ? cache.put(Item, key, value) : cache.delete(Item, key));
        }
      }
      for (const [before, options, meanwhile] of rounds) {
        await apply(before);
        const { sort, mass: { lt = Infinity, le = Infinity, ge = -Infinity, gt = -Infinity } = {} } = options.where;
        const expected = [...model].filter(([key, value]) =>
          !(hasHook && key === "3") && (options.keys?.includes(key) ?? true) &&
          (sort?.includes(value.sort as "a") ?? true) &&
          value.mass < lt && value.mass <= le && value.mass >= ge && value.mass > gt
        );
        const pages = await allPages(client, options, () => apply(meanwhile.splice(0, 4)));
        assert.deepEqual(
          pages.flatMap(({ records }) => records.map(({ key, value }) => [key, value])),
          options.descending ? expected.reverse() : expected,
        );
        assert.ok(pages.every(({ matched, asOf }) => matched === expected.length && asOf === pages[0].asOf));
      }
    }),
    { seed: 6, numRuns: 150 },
  );
});

test("numbers are compared exactly, and a bound is rounded to its member's type", async () => {
  const Big = defineDocument("demo.big", c.slots("Big", { id: c.slot(0, c.int64), sum: c.slot(1, c.decimal) }), {
    indexes: { id: "id", sum: "sum" },
  });
  await using mesh = await startChecked({}, [Item, Big]);
  await mesh.cache.put(Item, "tenth", { sort: null, mass: 0.1 });
  await mesh.cache.put(Big, "even", { id: 2n ** 53n, sum: "0.10" });
  await mesh.cache.put(Big, "odd", { id: 2n ** 53n + 1n, sum: "0.1000000000000000000001" });
  assert.deepEqual(keysOf(await mesh.client.select(Item, { where: { mass: { le: 0.1 } } })), ["tenth"]);
  assert.deepEqual(keysOf(await mesh.client.select(Big, { where: { id: { gt: 2n ** 53n } } })), ["odd"]);
  assert.deepEqual(keysOf(await mesh.client.select(Big, { where: { sum: { le: "0.100" } } })), ["even"]);
  await using raw = await dialRaw(mesh.url);
  assert.equal((await raw.ask(select({ fields: [{ index: "mass", op: "le", number: "0.1" }] }))).matched, 0);
  await assert.rejects(mesh.client.select(Item, { where: { mass: NaN } }), /never indexed/);
  assert.equal((await mesh.client.select(Item, { where: { sort: [] } })).matched, 0);
});

test("a condition that is not understood is refused, and never matches everything", async () => {
  await using mesh = await startChecked({}, documents);
  class Hidden {
    get gt() {
      return 1;
    }
  }
  const kin = [
    new Set([1]),
    new Map([["gt", 1]]),
    new Date(),
    new Hidden(),
    Promise.resolve(1),
    [[1]],
    { gte: 1 },
    null,
  ];
  for (const where of [...kin.map((mass) => ({ mass })), new Map([["mass", 1]]), { sort: {} }, { nope: {} }]) {
    await assert.rejects(mesh.client.select(Item, { where } as never), { name: "OptionError" });
    await assert.rejects(mesh.client.replica(Item, { where } as never), { name: "OptionError" });
  }
  assert.throws(() => mesh.cache.findByIndex(Item, "mass", [1] as never), { name: "OptionError" });
});

test("a wrong selection is refused by its first wrong field", async () => {
  await using mesh = await startChecked({}, documents);
  await using raw = await dialRaw(mesh.url);
  const field = (predicate: object) => ({ fields: [{ index: "sort", op: "any_of", values: ["a"] }, predicate] });
  const target = { schemaId: "demo.item", recordKey: "k" };
  for (
    const [selection, expected] of [
      [{ schemas: [" "], projection: "all" }, "schemas"],
      [{ keys: [] }, "keys"],
      [{ projection: "all", ...field({}) }, "projection"],
      [field({ index: "", op: "eq" }), "fields[1].index"],
      [field({ index: "nope", op: "eq" }), "fields[1].op"],
      [field({ index: "sort", op: "any_of" }), "fields[1].values"],
      [field({ index: "sort", op: "any_of", values: ["a"], number: "1" }), "fields[1].number"],
      [field({ index: "mass", op: "lt", values: ["1"], number: "1" }), "fields[1].values"],
      ...["-0", "1.0", "01", "1e3", null].map((
        number,
      ) => [field({ index: "mass", op: "lt", number }), "fields[1].number"]),
      [field({ index: "nope", op: "lt", number: "1" }), "fields[1].index"],
      [field({ index: "mass", op: "lt", number: "1" }), "fields[1].index"],
      [{ fields: Array(65).fill(field({}).fields[0]) }, "fields"],
      [{ cites: { target: { schemaId: "demo.item" } } }, "cites.target"],
      [{ cites: { target: { ...target, schemaId: "nope" } } }, "cites.target.schemaId"],
      [{ cites: { target, role: "nope" } }, "cites.role"],
      [{ cited: { role: "nope" } }, "cited.role"],
    ]
  ) {
    const { messageId, code, details } = await raw.ask(select(selection));
    assert.deepEqual([messageId, code, details?.field], ["q", "selection_invalid", expected]);
  }
});

test("references are followed both ways, with their edges, and a dangling key is ignored", async () => {
  await using mesh = await startChecked({}, documents);
  for (const key of ["axe", "bow", "cup"]) await mesh.cache.put(Item, key, { sort: key, mass: 1 });
  await mesh.cache.put(Kit, "z", kit("axe", [["axe", 2], ["gone", 1]]));
  await mesh.cache.put(Kit, "y", kit("bow", [["axe", 7]]));
  const citing = await mesh.client.select(Kit, { cites: { document: Item, key: "axe" } });
  assert.deepEqual(
    citing.edges.map(({ from, role, to, payload }) => [from.recordKey, role, to.recordKey, payload && decode(payload)]),
    [["z", "main", "axe", null], ["z", "parts", "axe", 2], ["y", "parts", "axe", 7]],
  );
  assert.deepEqual(keysOf(await mesh.client.select(Kit, { cites: { document: Item, key: "axe", role: "main" } })), [
    "z",
  ]);
  assert.equal((await mesh.client.select(Kit, { cites: { document: Item, key: "gone" } })).matched, 0);
  const cited = await mesh.client.select(Item, { cited: { role: "parts" } });
  assert.deepEqual([keysOf(cited), cited.edges.map(({ from }) => from.recordKey)], [["axe"], ["y", "z"]]);
  await mesh.cache.delete(Kit, "y");
  assert.deepEqual(keysOf(await mesh.client.select(Item, { cited: { role: "main", exists: false } })), ["bow", "cup"]);

  await mesh.cache.put(Other, "gone", { sort: null, mass: 0 });
  assert.equal(
    (await refusalOf(mesh.client.select(Item, { cited: { role: "parts" } }))).code,
    "reference_outside_target",
  );
  assert.equal((await mesh.client.select(Item, { cited: { role: "main" } })).matched, 1);
  await mesh.cache.put(Kit, "z", kit("axe"));
  assert.equal((await mesh.client.select(Item, { cited: { role: "parts" } })).matched, 0);
});

test("a record that a peer may not read neither shows, counts nor cites", async () => {
  await using mesh = await startChecked({ canRead: ({ key }) => !key.startsWith("secret") }, documents);
  for (const key of ["axe", "secret axe"]) await mesh.cache.put(Item, key, { sort: "s", mass: 1 });
  await mesh.cache.put(Kit, "secret kit", kit("axe"));
  await mesh.cache.put(Kit, "kit", kit("secret axe"));
  assert.equal((await mesh.client.select(Item, { where: { sort: "s" } })).matched, 1);
  assert.equal((await mesh.client.select(Item, { cited: { role: "main" } })).matched, 0);
  assert.equal((await mesh.client.select(Kit, { cites: { document: Item, key: "secret axe" } })).matched, 0);
});

test("a cursor serves only its own selection and server, and only while its history is kept", async () => {
  await using mesh = await startChecked({ maxHistoryBytes: 2000 }, documents);
  const write = (key: string) => mesh.cache.put(Item, key, { sort: "s", mass: Math.random() });
  for (const key of "abc") await write(key);
  const { next: cursor, asOf } = await mesh.client.select(Item, { limit: 1 });
  const uncited = { cited: { role: "main", exists: false }, limit: 1 };
  const hop = (await mesh.client.select(Item, uncited)).next;
  assert.deepEqual(keysOf(await mesh.client.select(Item, { ...uncited, cursor: hop })), ["b"]);
  await using second = await serve(mesh.cache);
  await using elsewhere = await dial(second.urls[0]);
  for (
    const request of [
      () => mesh.client.select(Item, { cursor, descending: true }),
      () => mesh.client.select(Item, { cursor: `1${cursor}` }),
      () => mesh.client.select(Item, { cursor: "junk" }),
      () => elsewhere.select(Item, { cursor }),
    ]
  ) assert.equal((await refusalOf(request())).code, "cursor_invalid");
  await write("b");
  assert.deepEqual(keysOf(await mesh.client.select(Item, { cursor })), ["b", "c"]);
  assert.equal((await refusalOf(mesh.client.select(Item, { ...uncited, cursor: hop }))).code, "cursor_stale");
  for (const key of "abcd") await write(key);
  const { code, details } = await refusalOf(mesh.client.select(Item, { cursor }));
  assert.deepEqual([code, Object.values(details!)], ["cursor_stale", [BigInt(asOf), BigInt(asOf + 5)]]);
});

test("a wide range pages to its end in either direction", async () => {
  await using mesh = await startChecked({}, documents);
  const masses = Array.from({ length: 1500 }, (_, index) => index * 7 % 1500);
  await mesh.cache.batch((batch) => masses.forEach((mass) => batch.put(Item, `k${mass}`, { sort: null, mass })));
  for (const descending of [false, true]) {
    const pages = await allPages(mesh.client, { where: { mass: { ge: 300 } }, descending });
    const expected = masses.filter((mass) => mass >= 300).map((mass) => `k${mass}`);
    assert.deepEqual(pages.flatMap(keysOf), descending ? expected.reverse() : expected);
  }
});

test("a page holds at most 200 records, and fewer if they would pass the byte bound", async () => {
  await using mesh = await startChecked({ maxSnapshotBytes: 400_000 }, documents);
  await mesh.cache.batch((batch) => {
    for (let mass = 0; mass < 230; mass++) {
      batch.put(Item, `k${mass}`, { sort: "x".repeat(mass < 225 ? 1 : 150_000), mass });
    }
  });
  const sizes = (await allPages(mesh.client, { limit: 5000 })).map(({ records }) => records.length);
  assert.deepEqual(sizes, [200, 27, 2, 1]);
});

test("an enum is selected by its number or by the name that C# files it under, from either end", async () => {
  const Rights = c.flags("Rights", c.uint32, { none: 0, read: 1, write: 2, own: 8 });
  const Grant = defineDocument("demo.grant", c.slots("Grant", { rights: c.slot(0, c.nullable(Rights)) }), {
    indexes: { rights: "rights" },
  });
  await using mesh = await startChecked({}, [Grant]);
  for (const rights of [0, 1, 3, 4, 9]) await mesh.cache.put(Grant, String(rights), { rights });
  await using csharp = await dialRaw(mesh.url);
  const fields = [{ index: "rights", op: "any_of", values: ["None", "Read, Own", "4", "Unheard"] }];
  const { headers } = await csharp.ask(select({ fields, projection: "header" }));
  assert.deepEqual(headers.map(({ recordKey }: { recordKey: string }) => recordKey), ["0", "4", "9"]);
  assert.deepEqual(keysOf(await mesh.client.select(Grant, { where: { rights: [3, "read"] } })), ["1", "3"]);
  assert.deepEqual(mesh.cache.getByIndex(Grant, "rights", "Read"), { rights: 1 });

  await using peer = await dialScripted(({ selection }) => selection ? "close" : []);
  await assert.rejects(peer.client.select(Grant, { where: { rights: [1, 11, 4] } }), { code: "closed" });
  assert.deepEqual(peer.received[1].selection.fields[0].values, ["1", "read", "Read", "11", "Read, Write, Own", "4"]);
});

test("references are followed among thousands of records, and a long list of keys or values is honoured", {
  timeout: 60_000,
}, async () => {
  await using cache = await openCache(memoryStore(), { documents });
  const numbers = Array.from({ length: 3000 }, (_, number) => number);
  await cache.batch((batch) => {
    for (const mass of numbers) batch.put(Item, `i${mass}`, { sort: null, mass });
    for (const n of numbers) batch.put(Kit, `k${n}`, kit(`i${n - n % 3}`));
  });
  await using server = await serve(cache, { canRead: ({ key }) => key !== "k3" && key !== "i0" });
  await using client = await dial(server.urls[0]);
  const cited = await client.select(Item, { cited: { role: "main" }, limit: 1 });
  assert.deepEqual([cited.matched, keysOf(cited), cited.edges.map(({ from }) => from.recordKey)], [999, ["i3"], [
    "k4",
    "k5",
  ]]);
  await using open = await serve(cache);
  await using other = await dial(open.urls[0]);
  const listed = numbers.map((n) => n + 500);
  for (const options of [{ keys: listed.map((n) => `i${n}`) }, { where: { mass: listed } }]) {
    const { matched, records } = await other.select(Item, options);
    assert.deepEqual([matched, records[0].key], [2500, "i500"]);
  }
});
