import assert from "node:assert/strict";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import { c, defineDocument, dial, opaqueDocuments, openCache, readStore, serve } from "../../mod.ts";
import { projectPath, temporaryFolder, toHex } from "../support/files.ts";
import { dialRaw, refusalOf } from "../support/mesh.ts";

const Item = defineDocument(
  "demo.item",
  c.slots("Item", {
    title: c.slot(0, c.string),
    sku: c.slot(1, c.string),
    tier: c.slot(2, c.int32, { default: 7 }),
    mass: c.slot(3, c.int32, { default: 9 }),
  }),
  { nameMember: "title", indexes: { sku: { member: "sku", unique: true }, mass: "mass" } },
);
const documents = [Item];
const STAMP = "2026-01-01T00:00:00Z";
const set = (slot: number, value: unknown) => [0, [[slot, ""]], "", value];
const plain = (key: string, slots: unknown[], id = "demo.item") => [key, id, STAMP, encode(slots)];
const variant = (key: string, base: string, overrides: unknown[], id = "demo.item") => [
  key,
  id,
  STAMP,
  new Uint8Array(),
  [base, overrides],
];
/** A variant comes before its base, and the base was written before it had its last two slots. */
const AXES = [
  variant("a", "b", [set(0, "Greater"), set(1, "A-3"), set(2, 3)]),
  variant("b", "c", [set(0, "Great"), set(1, "A-2")]),
  plain("c", ["Axe", "A-1"]),
];
const axe = { title: "Axe", sku: "A-1", tier: 7, mass: 9 };

function writeStore(path: string, records: unknown[]) {
  const catalog = ["demo.item", "demo.other"].map((id) => [id, id, `${id}.v1`, id, "{}", [id], []]);
  writeFileSync(path, encode(["cultcache.store.v2", catalog, records]));
  return path;
}

test("C#'s chained variants resolve to the payloads that C# gives them", async () => {
  using folder = temporaryFolder();
  copyFileSync(projectPath("vectors/csharp-stores/later/variants.cc"), folder.file());
  await using cache = await openCache(folder.file(), {
    documents: opaqueDocuments((await readStore(folder.file())).catalog),
  });
  const lines = readFileSync(projectPath("vectors/csharp-stores/later/variants.expected.txt"), "utf8").split("\n");
  for (const key of ["v1", "v2"]) {
    assert.equal(
      toHex(cache.rawRecords(undefined, [key])[0].payload),
      lines.find((line) => line.includes(` ${key} `))!.split(" ")[2],
    );
  }
});

test("a variant follows its base in every cache, and keeps its own bytes and version", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(writeStore(folder.file(), AXES), { documents });
  await using other = await openCache(folder.file(), { documents });
  assert.deepEqual(cache.get(Item, "a"), { title: "Greater", sku: "A-3", tier: 3, mass: 9 });
  assert.equal(other.findByIndex(Item, "mass", 9).length, 3);
  const version = cache.version(Item, "a");
  const heard: string[][] = [];
  for (const each of [cache, other]) {
    each.watch(({ changes }) => heard.push(changes.map(({ kind, key }) => `${kind} ${key}`).sort()));
  }

  await cache.put(Item, "c", { ...axe, tier: 1, mass: 2 });
  await other.refresh();
  await using reopened = await openCache(folder.file(), { documents });
  for (const each of [cache, other, reopened]) {
    assert.deepEqual(each.getByName(Item, "Greater"), { title: "Greater", sku: "A-3", tier: 3, mass: 2 });
    assert.deepEqual([each.findByIndex(Item, "mass", 2).length, each.version(Item, "a")], [3, version]);
  }
  assert.deepEqual(heard, Array(2).fill(["updated a", "updated b", "updated c"]));
  const [header, , records] = decode(new Uint8Array(readFileSync(folder.file()))) as [string, unknown, unknown[]];
  assert.deepEqual([header, records.slice(0, 2)], ["cultcache.store.v2", AXES.slice(0, 2)]);
});

test("a write that would break a variant is refused, and one that nothing is based on can be removed", async () => {
  using folder = temporaryFolder();
  const foreign = [plain("x", [1], "demo.other"), variant("y", "x", [], "demo.other")];
  await using cache = await openCache(writeStore(folder.file(), [...AXES, ...foreign]), { documents });
  const before = readFileSync(folder.file());
  for (
    const write of [
      () => cache.put(Item, "a", axe),
      () => cache.update(Item, "b", (item) => item!),
      () => cache.delete(Item, "b"),
      () => cache.delete(Item, "c"),
      () => cache.put(Item, "c", { ...axe, title: "Greater" }),
      () => cache.replicate([{ document: "demo.other", key: "x", record: undefined }]),
    ]
  ) await assert.rejects(write(), { code: "variant_conflict" });
  await assert.rejects(cache.put(Item, "new", { ...axe, sku: "A-3" }), { code: "index_conflict" });
  assert.deepEqual(readFileSync(folder.file()), before);
  await cache.delete(Item, "a");
  await cache.batch((batch) => ["c", "b"].forEach((key) => batch.delete(Item, key)));
  assert.deepEqual(cache.rawRecords().map(({ key }) => key), ["x", "y"]);
});

test("a variant that cannot be resolved is unreadable and says why, and one with an unknown slot is read-only", {
  timeout: 60_000,
}, async () => {
  using folder = temporaryFolder();
  const broken: [unknown[], RegExp][] = [
    [variant("orphan", "gone", []), /no demo.item has the key "gone"/],
    [variant("heir", "orphan", []), /no demo.item has the key "gone"/],
    [variant("loop", "loop", []), /cycle/],
    [variant("mixed", "x", []), /no demo.item has the key "x"/],
    [variant("twice", "c", [set(2, 1), set(2, 2)]), /slot 2 twice/],
    [variant("misfit", "c", [set(2, "text")]), /tier/],
    [variant("reserved", "c", [[1, [[2, ""]], "", 1]]), /reserved/],
  ];
  const chain = Array.from({ length: 12_000 }, (_, n) => variant(`d${n}`, n < 11_999 ? `d${n + 1}` : "c", []));
  const newer = variant("newer", "c", [set(2, 1), set(2 ** 30, 1)]);
  const records = [AXES[2], plain("x", [], "demo.other"), newer, ...broken.map(([record]) => record), ...chain];
  await using cache = await openCache(writeStore(folder.file(), records), { documents });
  for (const [[key], message] of broken) {
    assert.throws(() => cache.get(Item, key as string), { code: "unreadable", message });
  }
  assert.deepEqual([cache.get(Item, "newer")?.tier, cache.record(Item, "newer")?.readOnly?.count], [1, 1]);
  assert.deepEqual(cache.get(Item, "d0"), axe);
});

test("a server refuses to send a variant, and names the subscription that this ends", { timeout: 60_000 }, async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(writeStore(folder.file(), AXES), { documents });
  await using server = await serve(cache);
  await using client = await dial(server.urls[0]);
  await client.hello();
  const [got, ...refused] = [
    client.get(Item, "c"),
    client.get(Item, "a"),
    client.snapshot(Item),
    client.select(Item),
    client.replica(Item, { orderBy: "mass" }),
  ];
  for (const { code } of await Promise.all(refused.map(refusalOf))) assert.equal(code, "variant_unsupported");
  assert.deepEqual(await got, axe);

  await using raw = await dialRaw(server.urls[0]);
  const subscribe = { schemaVersion: "cultnet.database_subscribe.v0", messageId: "m", subscriptionId: "mine" };
  const { code, details } = await raw.ask(subscribe);
  assert.deepEqual([code, details], ["variant_unsupported", { subscriptionId: "mine" }]);
  const light = client.subscribe(Item, { where: { mass: 1 } });
  await light.next();
  await cache.put(Item, "c", { ...axe, mass: 1 });
  assert.deepEqual((await refusalOf(light.next())).details, { subscriptionId: "s2" });
});
