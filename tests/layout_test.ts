import assert from "node:assert/strict";
import { posix } from "node:path";
import { test } from "node:test";
import { entryPoints, importsOf, LAYERS, loadedBy, readText, sourceFiles } from "./support/source.ts";

const outside = (paths: string[]) => paths.filter((path) => !sourceFiles.includes(path));

test("a layer imports only from those before it", () => {
  const rank = (file: string) => file === "mod.ts" ? LAYERS.length : LAYERS.indexOf(file.split("/")[0]);
  for (const file of sourceFiles) {
    assert.deepEqual(importsOf(file).filter(({ path }) => rank(path) > rank(file)), [], file);
  }
});

test("no import cycle holds a value", () => {
  const waiting = new Map(sourceFiles.map((file) => [file, importsOf(file).filter(({ kind }) => kind !== "type")]));
  for (let size = Infinity; waiting.size < size;) {
    size = waiting.size;
    const wanted = new Set([...waiting.values()].flat().map(({ path }) => path));
    for (const [file, imports] of waiting) {
      if (!wanted.has(file) || !imports.some(({ path }) => waiting.has(path))) waiting.delete(file);
    }
  }
  assert.deepEqual([...waiting.keys()], []);
});

test("folders are shallow and small, and a file's name does not repeat its folder's", () => {
  for (const [folder, files] of Map.groupBy(sourceFiles, posix.dirname)) {
    assert.ok(folder.split("/").length <= 2 && files.length <= 38, `${folder} has ${files.length} files`);
    const word = posix.basename(folder).replace(/s$/, "");
    assert.deepEqual(files.filter((file) => posix.basename(file, ".ts").split("_").includes(word)), []);
  }
});

test("the cache loads no socket code and no package", () => {
  const loaded = loadedBy(entryPoints["@cultwire/core/cache"]);
  assert.ok(loaded.includes("cache/stores/file.ts"));
  assert.deepEqual(outside(loaded).filter((path) => !/^node:(?!net|dgram|tls|http|dns)/.test(path)), []);
});

test("the codecs load nothing from the runtime", () => {
  const loaded = loadedBy(entryPoints["@cultwire/core/codec"]);
  assert.ok(loaded.includes("cache/codec/reader.ts"));
  assert.deepEqual(outside(loaded), []);
});

test("the web client loads nothing from the runtime, and no other transport", () => {
  const loaded = loadedBy(entryPoints["@cultwire/core/client"]);
  assert.ok(loaded.includes("transport/stream/standard_websocket.ts"));
  assert.deepEqual([...outside(loaded), ...loaded.filter((path) => /rudp|quic|stores|mesh\/server/.test(path))], []);
});

test("the root names each of its exports, and has fewer than 200", () => {
  const code = readText("mod.ts");
  const names = [...code.matchAll(/^export (?:type )?\{([^}]*)\}/gm)].flatMap(([, list]) => list.match(/\w[^,]*/g)!);
  assert.doesNotMatch(code, /export \* from/);
  assert.ok(names.includes("serve") && names.length < 200, `${names.length} names`);
});

test("both manifests have the same exports and version, and npm's ships every layer", () => {
  const [deno, npm] = ["deno.json", "package.json"].map((name) => JSON.parse(readText(name)));
  assert.deepEqual([npm.exports, npm.version], [deno.exports, deno.version]);
  assert.deepEqual(LAYERS.filter((layer) => !npm.files.includes(layer)), []);
});
