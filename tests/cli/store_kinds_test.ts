import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import { cli, fails, jsonOf, outputOf, SLOW, startServing } from "../support/cli.ts";
import { projectPath, temporaryFolder } from "../support/files.ts";

const vector = (name: string) => projectPath(`vectors/csharp-stores/${name}`);

test("a store goes through every kind unchanged, and each is told from its header", SLOW, async () => {
  using folder = temporaryFolder();
  const [database, directory] = [folder.file("game.db"), folder.file("world.cc")];
  await outputOf(["copy", vector("directory.cc"), database]);
  assert.equal(readFileSync(database, "latin1").slice(0, 6), "SQLite");
  await outputOf(["copy", database, `directory:${directory}`]);
  const [listing, verdict, same] = await Promise.all([
    jsonOf(["inspect", directory]),
    jsonOf(["verify", database]),
    jsonOf(["diff", "--stamps", vector("directory.cc"), directory]),
    fails(["copy", `sqlite:${folder.file("absent")}`, folder.file()], 3, /no such file/),
  ]);
  assert.deepEqual([listing.format, listing.records.length], [
    "cultcache.store.v4.directory-content-addressed-pages",
    7,
  ]);
  assert.deepEqual([verdict.ok, verdict.records, same.same], [true, 7, true]);
  await using server = await startServing([database, "--write"]);
  await outputOf(["delete", server.url, "game.hero", "h2"]);
  assert.equal((await cli(["diff", directory, database])).out, '- game.hero "h2"\n');
});

test("pages that have lost their manifest are damage", SLOW, async () => {
  using folder = temporaryFolder();
  cpSync(vector("directory.cc.records"), `${folder.file()}.records`, { recursive: true });
  const { code, out } = await cli(["verify", folder.file()]);
  assert.deepEqual([code, /holds pages \(7\)/.test(out)], [1, true]);
});

test("a variant is shown, compared and checked as it is stored", SLOW, async () => {
  using folder = temporaryFolder();
  const original = vector("later/variants.cc");
  const store = decode(readFileSync(original)) as [string, unknown, [string, ...unknown[]][]];
  store[2].find(([key]) => key === "v2")![4] = ["lost", []];
  writeFileSync(folder.file(), encode(store));
  const [shown, sound, broken, changed] = await Promise.all([
    outputOf(["inspect", original, "game.item", "v2"]),
    cli(["verify", original]),
    cli(["verify", folder.file()]),
    cli(["diff", original, folder.file()]),
  ]);
  assert.match(shown, /variant of "v1".*\n {2}Name: "Greater Axe"\n {2}Sku: "A-3"\n {2}Tier: 7\n/);
  assert.deepEqual([sound.code, broken.code], [0, 1]);
  assert.match(broken.out, /"v2": .*"lost" is missing/);
  assert.match(changed.out, /"v2"\n +variant \["v1",.* -> variant \["lost",\[\]\]/);
});
