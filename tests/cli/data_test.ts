import assert from "node:assert/strict";
import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { createEntry, describeByName } from "../../cache/catalog.ts";
import { misfitIn } from "../../cli/catalogued.ts";
import { c, opaqueDocuments, openCache, readStore, serve } from "../../mod.ts";
import { cli, fails, jsonOf, outputOf, SLOW, startServing } from "../support/cli.ts";
import { fromHex, projectPath, temporaryFolder } from "../support/files.ts";
import { fromFolder, linked } from "./generate/support.ts";

const MODEL = linked(fromFolder(projectPath("vectors/generator/src")).text);
const PLANT = "turnipvale.plant";

/** A copy of the store that C# wrote, and the codecs that are generated for it. */
async function farm() {
  const folder = temporaryFolder();
  const [store, model] = [folder.file("farm.cc"), folder.file("model.ts")];
  copyFileSync(projectPath("vectors/generator/store.cc"), store);
  writeFileSync(model, MODEL);
  const { key } = (await readStore(store)).records.find(({ entry }) => entry.schemaName === PLANT)!;
  return { folder, store, model, key, codecs: ["--codecs", model], [Symbol.dispose]: () => folder[Symbol.dispose]() };
}

test("get, put and delete work on a store, by name with --codecs", SLOW, async () => {
  using at = await farm();
  const { store, key, codecs } = at;
  copyFileSync(store, at.folder.file("before.cc"));
  const plant = await jsonOf(["get", store, PLANT, key, ...codecs]);
  await outputOf(["put", store, PLANT, key, JSON.stringify({ ...plant, blurb: "Edited" }), ...codecs]);
  assert.match(
    (await cli(["diff", at.folder.file("before.cc"), store, ...codecs])).out,
    /\["blurb"\]: .* -> "Edited"\n$/,
  );
  await fails(["put", store, PLANT, key, JSON.stringify({ ...plant, sown: 300 }), ...codecs], 2, /PlantEntry\.sown/);
  await fails(["put", store, "turnipvale.rules", "second", "[]"], 5, /is a global/);
  await fails(["put", store, "turnipvale.plnt", "k", "[]"], 5, /did you mean turnipvale.plant/);
  await outputOf(["delete", store, PLANT, key]);
  const { records } = await jsonOf(["get", store, PLANT]);
  assert.deepEqual(records.map((record: { key: string }) => record.key === key), [false]);
});

test("no put stores what the catalogued type cannot hold, and verify finds what is there", SLOW, async () => {
  using at = await farm();
  const wide = '["Kale", null, "k", 0, [3000000000]]';
  await fails(["put", at.store, PLANT, "new", wide, "--force"], 5, /StageDays.*System\.Int32\[\]/);
  await using serving = await startServing([at.store, "--write"]);
  await fails(["put", serving.url, PLANT, "new", wide], 5, /StageDays/);
  await outputOf(["put", serving.url, PLANT, "new", wide.replace("3000000000", "3")]);
  const documents = opaqueDocuments((await readStore(at.store)).catalog);
  await using cache = await openCache(at.store, { documents });
  await cache.putRaw(documents.find(({ name }) => name === PLANT)!, "bad", c.any.encode(JSON.parse(wide)));
  const { code, out } = await cli(["verify", at.store]);
  assert.match(`${code} ${out}`, /^1 error: .* "bad": .*StageDays.*\nDamaged: 7 records, 1 error/);
});

test("a catalogued type holds what C# would read as it, in any form that C# writes it in", () => {
  const list = "System.Collections.Generic.List";
  const cases: [string, string[], string[]][] = [
    ["System.Byte", ["ccff", "d200000001"], ["cd0100", "ff", "c0", "a161", "cb3ff8000000000000"]],
    ["System.UInt64", ["cfffffffffffffffff"], ["ff"]],
    ["System.Nullable<System.Single>", ["c0", "01", "ca3f800000"], ["a0"]],
    ["System.Guid", [`c410${"00".repeat(16)}`], ["a161", "c0"]],
    ["System.DateTime", ["d6ff00000000", "01"], ["a161"]],
    ["System.Int16[]", ["c0", "9101", "93010191ff"], ["91ce00010000", "c400"]],
    [`System.Collections.Generic.Dictionary<System.String, ${list}<System.Boolean>>`, ["81a16191c3"], [
      "81a1619101",
      "8101c0",
    ]],
    ["System.ValueTuple<System.Int32, Game.Thing>", ["9201c3"], ["9101", "c0"]],
  ];
  for (const [typeName, good, bad] of cases) {
    const flags = { isReference: false, isMany: false, isName: false, targetSchemaName: null, indexAlias: null };
    const entry = createEntry({ ...describeByName("t"), members: [{ slot: 0, memberName: "M", typeName, ...flags }] });
    for (const hex of [...good, ...bad]) {
      assert.equal(misfitIn(entry, fromHex(`91${hex}`)) === undefined, good.includes(hex), `${typeName} ${hex}`);
    }
  }
});

test("a store exports to JSON and imports back as the same bytes, with or without codecs", SLOW, async () => {
  using at = await farm();
  const variants = projectPath("vectors/csharp-stores/later/variants.cc");
  for (const [index, [store, ...flags]] of [[at.store, ...at.codecs], [variants]].entries()) {
    const input = await outputOf(["export", store, ...flags]);
    assert.equal(input.includes('"named":{"title"'), flags.length > 0);
    await outputOf(["import", "-", at.folder.file(`${index}.cc`), ...flags], { input });
    assert.deepEqual(readFileSync(at.folder.file(`${index}.cc`)), readFileSync(store));
    if (flags.length > 0) {
      await fails(["import", "-", at.folder.file("no.cc")], 2, /records\[0\].*needs them/, { input });
    }
  }
  assert.equal(existsSync(at.folder.file("no.cc")), false);
});

test("a backup replaces a store only on request, and a damaged store is kept beside it", SLOW, async () => {
  using at = await farm();
  const backup = projectPath("vectors/generator/store.cc");
  await outputOf(["put", at.store, "extra", "k", "[1]", "--force"]);
  await fails(["copy", backup, at.store], 3, /already holds records.*--replace/);
  await outputOf(["copy", backup, at.store, "--replace"]);
  assert.deepEqual(readFileSync(at.store), readFileSync(backup));
  writeFileSync(at.store, readFileSync(backup).subarray(0, 100));
  assert.match((await cli(["copy", backup, at.store, "--replace"])).err, /was damaged, and is kept as/);
  assert.deepEqual(readFileSync(at.store), readFileSync(backup));
  assert.equal(readdirSync(at.folder.file(".")).filter((name) => name.includes("damaged")).length, 1);
});

test("inspect and decode show any MessagePack: several values, odd keys, extensions and LZ4", SLOW, async () => {
  using at = await farm();
  const file = at.folder.file("values.bin");
  const { Crop } = await import(pathToFileURL(at.model).href);
  const crop = { ...Crop.decode(fromHex("90")).value, species: "turnip".repeat(20), health: 0.1 };
  writeFileSync(file, new Uint8Array([...fromHex("81c001 d40507"), ...c.lz4(c.string).encode("a".repeat(99))]));
  const values = [{ $map: [[null, 1]] }, { $extension: [5, "Bw=="] }, "a".repeat(99)];
  assert.deepEqual((await jsonOf(["inspect", file])).records.map(({ value }: { value: unknown }) => value), values);
  assert.deepEqual(await jsonOf(["decode", readFileSync(file).toHex()]), { kind: "sequence", value: values });
  writeFileSync(file, c.lz4(Crop).encode(crop));
  assert.match(await outputOf(["inspect", file, "Crop", ...at.codecs]), /^One MessagePack value[^]*"health": 0\.1,/);
});

test("--token-file logs in to a server that asks", SLOW, async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents: [] });
  await using server = await serve(cache, { authenticate: ({ token }) => token === "open" ? "ada" : undefined });
  writeFileSync(folder.file("token"), "open\r\n");
  assert.deepEqual(await jsonOf(["get", server.urls[0], "--token-file", folder.file("token")]), { records: [] });
  await fails(["get", server.urls[0]], 5, /token|authenticat/);
});
