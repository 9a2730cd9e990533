/** Runs each sample of the manual and of the doc comments, and compares what it prints with its comments. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { commandWithFlags, projectPath, temporaryFolder } from "./support/files.ts";
import { entryPoints, readText, sourceFiles } from "./support/source.ts";

/** A block marked `ts continued` is more of the sample before it. */
function samplesIn(text: string) {
  const samples: string[] = [];
  for (const [, continued, code] of text.matchAll(/^```ts( continued)?\n([^]*?)^```$/gm)) {
    samples.push(continued ? samples.pop() + code : code);
  }
  return samples;
}

const { ajv, postgres } = JSON.parse(readText("deno.json")).imports;

/** Runs a program outside the project, with only the permissions that the README names. */
async function run(source: string) {
  using folder = temporaryFolder();
  const locate = (code: string) =>
    code.replace(
      /"(@cultwire\/core[^"]*)"/g,
      (_, name) => JSON.stringify(pathToFileURL(projectPath(entryPoints[name]))),
    );
  writeFileSync(folder.file("sample.ts"), locate(source));
  writeFileSync(folder.file("model.ts"), locate(readText("examples/notes/model.ts")));
  const flags = ["--allow-read", "--allow-write", "--allow-net", "--no-lock", "--import-map=imports.json"];
  writeFileSync(
    folder.file("imports.json"),
    JSON.stringify({ imports: { postgres, ajv, "ajv/": ajv.replace("npm:", "npm:/") + "/" } }),
  );
  const [runtime, args] = commandWithFlags(flags, "sample.ts");
  return (await promisify(execFile)(runtime, args, { cwd: folder.path, timeout: 25_000 })).stdout;
}

test("the README's program is the example", () => {
  assert.deepEqual(samplesIn(readText("README.md")), [readText("examples/notes/main.ts")]);
});

const pages = readdirSync(projectPath("docs")).filter((name) => name.endsWith(".md")).map((name) => `docs/${name}`);
for (const file of ["README.md", ...pages, ...sourceFiles]) {
  const text = file.endsWith(".ts") ? readText(file).replace(/^ +\* ?/gm, "") : readText(file);
  for (const [index, sample] of samplesIn(text).entries()) {
    test(`sample ${index + 1} of ${file} prints what its comments say`, { timeout: 30_000 }, async () => {
      const promised = [...sample.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map((match) => `${match[1]}\n`);
      assert.equal(await run(sample), promised.join(""));
    });
  }
}
