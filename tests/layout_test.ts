import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { projectPath } from "./support/files.ts";

const FOLDERS = ["cache", "contracts", "error", "transport", "mesh", "cli"];
const read = (path: string) => readFileSync(projectPath(path), "utf8");

function importsOf(folder: string) {
  return readdirSync(projectPath(folder)).filter((name) => name.endsWith(".ts")).flatMap((name) => {
    const code = read(`${folder}/${name}`).replace(/\/\*[^]*?\*\//g, "");
    return [...code.matchAll(/(?:\bfrom |\bimport\(?\s*)"([^"]+)"/g)].map((match) => match[1]);
  });
}

test("each source folder is flat and imports only from those before it", () => {
  for (const [index, folder] of FOLDERS.entries()) {
    assert.ok(readdirSync(projectPath(folder), { withFileTypes: true }).every((entry) => entry.isFile()));
    const others = importsOf(folder).filter((path) => path.startsWith("../")).map((path) => path.split("/")[1]);
    assert.deepEqual(others.filter((other) => !FOLDERS.slice(0, index).includes(other)), [], folder);
  }
});

test("the cache loads no socket code and no package", () => {
  const loaded = new Set(["./mod.ts"]);
  for (const path of loaded) {
    if (!path.startsWith("./")) continue;
    for (const [, next] of read(`cache/${path}`).matchAll(/^(?:import|export)(?! type)[^;(=]* from "([^"]+)"/gm)) {
      loaded.add(next);
    }
  }
  assert.ok(loaded.has("./cache.ts") && loaded.has("node:buffer"));
  assert.deepEqual([...loaded].filter((path) => !/^(\.\/|node:(?!net|dgram|tls|http|dns))/.test(path)), []);
});

test("both manifests export the root and every source folder, at one version", () => {
  const [deno, npm] = ["deno.json", "package.json"].map((name) => JSON.parse(read(name)));
  const expected = {
    ".": "./mod.ts",
    ...Object.fromEntries(FOLDERS.map((folder) => [`./${folder}`, `./${folder}/mod.ts`])),
    "./postgres": "./cache/postgres.ts",
  };
  assert.deepEqual([deno.exports, npm.exports, npm.version], [expected, expected, deno.version]);
});
