/** Installs the package outside the checkout by each route that the README gives, and uses it there. */

import assert from "node:assert/strict";
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { PARSER_PACKAGES } from "../cli/generate/grammar.ts";
import { implementService, memoryStore, openCache, serve } from "../mod.ts";
import { Bank, Chat, Purse } from "./browser/game.ts";
import { projectPath, temporaryFolder } from "./support/files.ts";

const DENO = [process.execPath];
const BUN = ["npx", "-y", "bun@1.5.0"];
const DENO_RUN = [...DENO, "run", "--no-prompt", "--allow-read", "--allow-write", "--allow-net"];
const { version } = JSON.parse(readFileSync(projectPath("deno.json"), "utf8"));

function run(cwd: string, [command, ...args]: string[]) {
  return execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe" });
}

// A repository of the files as they are now, so that uncommitted changes are tried too.
const folder = temporaryFolder();
after(() => folder[Symbol.dispose]());
const clone = folder.file("cultwire");
for (const path of run(projectPath(), ["git", "ls-files", "-co", "--exclude-standard"]).trim().split("\n")) {
  if (existsSync(projectPath(path))) cpSync(projectPath(path), join(clone, path));
}
run(clone, ["git", "init"]);
run(clone, ["git", "add", "."]);
run(clone, ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Install me"]);
const tarball = folder.file("cultwire.tgz");
run(clone, [...DENO, "pack", "--allow-dirty", "--output", tarball]);

/** Besides the README's program, what loads a package or a file of its own on first use. */
const EXTRAS = `
import { defineSchemaDocument } from "@cultwire/core/cache";
import { encodeCultNetMessage, validateCultNetMessage } from "@cultwire/core/contracts";
import { postgresStore } from "@cultwire/core/postgres";
import { main } from "@cultwire/core/cli";
const frame = encodeCultNetMessage({ schemaVersion: "cultnet.snapshot_request.v0", messageId: "1" });
const { name } = await defineSchemaDocument("demo.any", { type: "object" });
console.log(name, (await validateCultNetMessage(frame)).length, typeof postgresStore);
await main(["--version"]);
await main(["inspect", "notes.cc", "--json"]);
`;

const GENERATE = `
import process from "node:process";
import { main } from "@cultwire/core/cli";
process.exitCode = await main(["generate", ${
  JSON.stringify(projectPath("vectors/generator/src"))
}, "--out", "corpus.ts"]);
`;
const USE_GENERATED = `
import process from "node:process";
import { main } from "@cultwire/core/cli";
import { TilePos } from "./corpus.ts";
console.log(TilePos.encode({ x: 1, y: 2 }).toHex());
process.exitCode = await main(["verify", ${
  JSON.stringify(projectPath("vectors/generator/store.cc"))
}, "--codecs", "corpus.ts"]);
`;

function tryRoute(name: string, manifest: string, install: string[], runner: string[]) {
  const project = folder.file(name);
  mkdirSync(project);
  writeFileSync(join(project, manifest), manifest === "package.json" ? '{ "type": "module" }' : "{}");
  run(project, install);
  cpSync(projectPath("examples/notes/main.ts"), join(project, "notes.ts"));
  cpSync(projectPath("examples/notes/model.ts"), join(project, "model.ts"));
  writeFileSync(join(project, "extras.ts"), EXTRAS);
  assert.equal(run(project, [...runner, "notes.ts"]), "Hello\nwrite_not_authorized\n");
  const [extras, printedVersion, ...store] = run(project, [...runner, "extras.ts"]).split("\n");
  assert.deepEqual([extras, printedVersion.includes(version)], ["demo.any 0 function", true]);
  assert.deepEqual(JSON.parse(store.join("\n")).records[0].value, ["Hello", 1]);
  tryGenerator(
    project,
    manifest === "package.json" ? install.filter((word) => word !== tarball && !word.startsWith("git+")) : undefined,
    runner,
  );
  return project;
}

/** The library comes without the grammar. `add` installs that, and without `add` the runtime must fetch it itself. */
function tryGenerator(project: string, add: string[] | undefined, runner: string[]) {
  const packages = Object.entries(PARSER_PACKAGES).map((entry) => entry.join("@"));
  assert.deepEqual(readdirSync(project, { recursive: true }).filter((path) => path.includes("tree-sitter")), []);
  writeFileSync(join(project, "generate.ts"), GENERATE);
  writeFileSync(join(project, "use.ts"), USE_GENERATED);
  if (add) {
    const { status, stderr } = spawnSync(runner[0], [...runner.slice(1), "generate.ts"], {
      cwd: project,
      encoding: "utf8",
    });
    assert.ok(status === 0 || stderr.includes(packages.join(" ")), stderr);
    run(project, [...add, "-D", ...packages]);
  }
  assert.match(run(project, [...runner, "generate.ts"]), /types and 3 documents|up to date/);
  assert.equal(run(project, [...runner, "use.ts"]).split("\n")[0], "920102");
}

test("Bun installs it from a git URL, with its command", () => {
  const project = tryRoute("bun-git", "package.json", [...BUN, "add", `git+${pathToFileURL(clone)}`], BUN);
  assert.match(run(project, [...BUN, "run", "cultwire", "inspect", "notes.cc"]), /demo\.note/);
});

test("Bun installs the tarball", () => {
  tryRoute("bun-tarball", "package.json", [...BUN, "add", tarball], BUN);
});

test("Deno installs the tarball, and checks a program against its types", () => {
  const project = tryRoute("deno-tarball", "package.json", ["npm", "install", tarball], DENO_RUN);
  run(project, [...DENO, "check", "notes.ts", "corpus.ts"]);
});

test("Deno links a clone, and checks a program against its types", () => {
  const project = tryRoute("deno-link", "deno.json", [...DENO, "link", clone], DENO_RUN);
  run(project, [...DENO, "check", "notes.ts", "corpus.ts"]);
});

const PLAYER = `
import { dial } from "@cultwire/core/client";
import { Bank, Chat, Purse } from "./game.ts";
const client = await dial(process.argv[2], { token: "ada" });
await client.update(Purse, "ada", () => ({ gold: 3, owner: "ada" }));
const echo = new Promise((resolve) => client.on(Chat, resolve));
await client.emit(Chat, "hello");
console.log((await client.replica(Purse)).get("ada").gold, await client.call(Bank.earn, 5), await echo);
await client.close();
`;

test("the client in the tarball runs on Node 26", async () => {
  const project = folder.file("node");
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  run(project, ["npm", "install", tarball, "node@26"]);
  const game = readFileSync(projectPath("tests/browser/game.ts"), "utf8");
  writeFileSync(join(project, "game.ts"), game.replace("../../mesh/client/mod.ts", "@cultwire/core/client"));
  writeFileSync(join(project, "player.js"), PLAYER);
  await using cache = await openCache(memoryStore(), { documents: [Purse] });
  await using server = await serve(cache, {
    listen: ["ws://127.0.0.1:0"],
    authenticate: ({ token }) => token,
    canWrite: ({ peer, key }) => key === peer.user,
    services: [implementService(Bank, { earn: (gold) => 2 * gold })],
  });
  server.on(Chat, (text, peer) => peer.emit(Chat, `${text}, ${peer.user}`));
  const node = join(project, "node_modules/.bin/node");
  const { stdout } = await promisify(execFile)(node, ["player.js", server.urls[0]], { cwd: project, timeout: 30_000 });
  assert.equal(stdout, "3 10 hello, ada\n");
});

test("generated modules pass the type check, the linter and JSR's check for slow types", () => {
  const project = folder.file("generated");
  mkdirSync(project);
  const exports = { ".": "./generator.ts", "./rules": "./generator-rules.ts" };
  const imports = { "@cultwire/core": "jsr:@cultwire/core" };
  const manifest = { name: "@demo/model", version: "1.0.0", license: "MIT", exports, imports, links: [clone] };
  writeFileSync(join(project, "deno.json"), JSON.stringify(manifest));
  for (const name of ["generator", "generator-rules"]) {
    run(project, [
      ...DENO_RUN,
      join(clone, "cli/mod.ts"),
      "generate",
      projectPath(`vectors/${name}/src`),
      "-o",
      `${name}.ts`,
    ]);
  }
  // The linter looks for slow types in a package's exports.
  for (const check of [["check", "."], ["lint"], ["fmt", "--check", ...Object.values(exports)]]) {
    run(project, [...DENO, ...check]);
  }
});

test("the package can be published, and holds no tests, benchmarks or corpora", () => {
  const { stderr } = spawnSync(DENO[0], ["publish", "--dry-run", "--allow-dirty"], { cwd: clone, encoding: "utf8" });
  assert.match(stderr, /Dry run complete/);
  const published = [...stderr.matchAll(/\/cultwire\/([^/\s]+)\S* \(/g)].map(([, top]) => top);
  const shipped = ["cache", "cli", "contracts", "docs", "error", "internal", "mesh", "transport"];
  const files = ["CHANGELOG.md", "LICENSE", "README.md", "deno.json", "mod.ts"];
  assert.deepEqual([...new Set(published)].sort(), [...shipped, ...files].sort());
  const packed = run(clone, ["tar", "-tzf", tarball]).trim().split("\n").map((path) => path.split("/"));
  assert.deepEqual(packed.filter((path) => path.length > 2 && !shipped.includes(path[1])), []);
});
