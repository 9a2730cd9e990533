import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { c, openCache } from "../../../mod.ts";
import { SLOW } from "../../support/cli.ts";
import { fromHex, projectPath, temporaryFolder } from "../../support/files.ts";
import { fromFolder, load } from "./support.ts";

const read = (path: string) => JSON.parse(readFileSync(projectPath(`vectors/${path}`), "utf8"));
const farm = await load(fromFolder(projectPath("vectors/generator/src")));
const harbour = await load(fromFolder(projectPath("vectors/generator-rules/src")));

test("generated codecs read what C# wrote, and write what it writes", SLOW, () => {
  const cases = read("generator/cases.json");
  assert.equal(cases.length, 61);
  for (const { type, name, hex, expect, rewritten = hex } of cases) {
    const { value, readOnly } = farm[type].decode(fromHex(hex));
    assert.deepEqual([farm[type].encode(value).toHex(), readOnly], [rewritten, undefined], name);
    for (const [path, expected] of Object.entries(expect)) {
      assert.equal(path.split(".").reduce((held, step) => held[step], value), expected, `${name}: ${path}`);
    }
  }
});

test("generated documents open C#'s store under its exact ids, with its names, indexes and globals", SLOW, async () => {
  using folder = temporaryFolder();
  copyFileSync(projectPath("vectors/generator/store.cc"), folder.file());
  const { PlantEntryDocument: Plant, RecipeEntryDocument: Recipe, ValleyRulesDocument: Rules } = farm;
  await using cache = await openCache(folder.file(), { documents: [Plant, Recipe, Rules] });
  for (const { type, schemaId, records } of read("generator/documents.json")) {
    assert.equal(farm[`${type}Document`].schemaId, schemaId);
    const found = cache.schemas().find((schema) => schema.schemaId === schemaId);
    assert.deepEqual([found?.kind, found?.recordCount], ["exact", records]);
  }
  assert.deepEqual([Plant.nameMember, Plant.indexes.map(({ alias }: { alias: string }) => alias)], ["title", [
    "code",
    "Sown",
  ]]);
  assert.equal(Rules.globalKey, `global:${Rules.schemaId}`);
});

test("names, members, constructors and initialisers follow C#'s rules", SLOW, () => {
  const renamed: Record<string, string> = { "Harbour.Buoy": "HarbourBuoy", "Harbour.Charts.Buoy": "ChartsBuoy" };
  for (const { type, hex, rewritten } of read("generator-rules/cases.json").cases) {
    const codec = harbour[renamed[type] ?? type.split(".").at(-1)];
    assert.equal(codec.encode(codec.decode(fromHex(hex)).value).toHex(), rewritten, type);
  }
});

test("a document has C#'s id and hash, whatever its members", () => {
  for (const { type, schemaId, contentHash } of read("generator-rules/cases.json").documents) {
    const { description } = harbour[`${type}Document`];
    assert.deepEqual([description.schemaId, description.contentHash], [schemaId, contentHash], type);
  }
});

test("a generic type is a function of its arguments' codecs, which refuses to guess a byte array", () => {
  assert.equal(farm.Tracked(farm.Season).encode({ current: 1, history: [2], keep: 3 }).toHex(), "9301910203");
  const inner = { many: null, next: null, top: { label: { x: 1, y: 2 } } };
  assert.equal(harbour.Box(farm.TilePos).encode({ many: [], next: inner, top: null }).toHex(), "939093c0c091920102c0");
  assert.throws(() => harbour.Box(c.uint8), /as a bin/);
});
