import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { projectPath, runtimeCommand, temporaryFolder } from "./support/files.ts";

const read = (path: string) => readFileSync(projectPath(path), "utf8");
const samplesIn = (page: string) => [...read(page).matchAll(/^```ts\n([^]*?)^```$/gm)].map((match) => match[1]);
const { ajv } = JSON.parse(read("deno.json")).imports;

/** Runs a program outside the project, with only the permissions that the README names. */
function run(source: string) {
  using folder = temporaryFolder();
  const located = source.replace(
    /"@cultwire\/core(\/\w+)?"/g,
    (_, part = "") => JSON.stringify(pathToFileURL(projectPath(`.${part}/mod.ts`))),
  );
  writeFileSync(folder.file("sample.ts"), located);
  const [runtime, args] = runtimeCommand("sample.ts");
  const flags = ["--allow-read", "--allow-write", "--allow-net", "--no-lock", "--import-map=imports.json"];
  writeFileSync(
    folder.file("imports.json"),
    JSON.stringify({ imports: { ajv, "ajv/": ajv.replace("npm:", "npm:/") + "/" } }),
  );
  const limited = args.flatMap((arg) => arg === "-A" ? flags : [arg]);
  return execFileSync(runtime, limited, { cwd: folder.path, encoding: "utf8" });
}

test("the README's program is the example, and prints what its comments say", () => {
  assert.deepEqual(samplesIn("README.md"), [read("examples/notes.ts")]);
  assert.equal(run(read("examples/notes.ts")), "Hello\ndocument_unservable\n");
});

for (const name of readdirSync(projectPath("docs")).filter((name) => name.endsWith(".md"))) {
  for (const [index, sample] of samplesIn(`docs/${name}`).entries()) {
    test(`sample ${index + 1} of docs/${name} prints what its comments say`, () => {
      const promised = [...sample.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map((match) => `${match[1]}\n`);
      assert.equal(run(sample), promised.join(""));
    });
  }
}
