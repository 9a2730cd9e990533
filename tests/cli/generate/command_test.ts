import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { changesBetween } from "../../../cli/generate/changes.ts";
import { PARSER_PACKAGES } from "../../../cli/generate/grammar.ts";
import { cli, cliCommand, fails, outputOf, SLOW } from "../../support/cli.ts";
import { fromHex, projectPath, runtimeCommand, temporaryFolder } from "../../support/files.ts";
import { fromText, linked, writeFiles } from "./support.ts";

const record = (members: string, name = "A") => `[MessagePackObject] public class ${name} { ${members} }`;
const slots = (...members: string[]) =>
  record(members.map((member, key) => member && `[Key(${key})] public ${member};`).join(" "));

test("--check passes a current file, and fails a stale one with its unsafe changes", SLOW, async () => {
  using folder = temporaryFolder();
  const out = folder.file("out/model.ts");
  const args = ["generate", folder.file("src"), "--out", out];
  writeFiles(folder, { "src/A.cs": slots("int Gold", "int Gems") });
  assert.match(await outputOf(args), /^Wrote 1 type and 0 documents/);
  const text = readFileSync(out, "utf8").replaceAll("\n", "\r\n");
  writeFileSync(out, text);
  assert.match(await outputOf([...args, "--check"]), /is up to date/);
  writeFiles(folder, { "src/A.cs": slots("int Gems", "int Gold") });
  const stale = await cli([...args, "--check"]);
  assert.match(stale.out, /is stale\nunsafe: A.gold moved from slot 0 to 1\nunsafe: A.gems moved from slot 1 to 0\n$/);
  assert.deepEqual([stale.code, readFileSync(out, "utf8")], [1, text]);
  await fails([...args.slice(0, 3), folder.file("src/A.cs")], 2, /the generator did not write it/);
});

test("an error writes nothing, and the config supplies the user's own codecs", SLOW, async () => {
  using folder = temporaryFolder();
  const out = folder.file("out/model.ts");
  const args = ["generate", folder.file("src"), "--out", out];
  writeFiles(folder, {
    "src/A.cs": `using Rx;\n${
      record("[Key(0)] public Cell<int> N;\n[Key(1), MessagePackFormatter(typeof(Shout))] public string S;")
    }`,
    "src/B.cs": record("", "B"),
    "codecs.ts": linked(`import { c } from "@cultwire/core/codec";
      export const cell = (item) => c.tuple(c.uint8, item);
      export const shout = c.literal("HEY");`),
    "config.json": '\ufeff{ "types": { "Rx.Cell": "./codecs.ts#cell", "Shout": "./codecs.ts#shout" } }',
    "typo.json": '{ "symbol": [] }',
  });
  const failed = await cli(args);
  assert.match(failed.err, /A\.cs:2: error: A\.N: Cannot find the type Cell<int>.*\n.*A\.cs:3: error: .*\n.*2 errors/);
  assert.deepEqual([failed.code, existsSync(out)], [2, false]);
  assert.equal(JSON.parse((await cli([...args, "--partial", "--json"])).out).types, 1);
  await fails([...args, "--config", folder.file("typo.json")], 2, /did you mean symbols/);
  await outputOf([...args, "--config", folder.file("config.json")]);
  writeFileSync(out, linked(readFileSync(out, "utf8")));
  const { A } = await import(pathToFileURL(out).href);
  assert.equal(A.encode({ n: [1, 2], s: "HEY" }).toHex(), "92920102a3484559");
});

test("the manual's walk-through edits a save file", SLOW, () => {
  using folder = temporaryFolder();
  const manual = readFileSync(projectPath("docs/generate.md"), "utf8");
  const block = (language: string) => new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``).exec(manual)![1];
  const save = fromHex("93 a3416461 14 91 9201 91ca3e99999a");
  writeFiles(folder, { "Scripts/Save.cs": block("csharp"), "edit.ts": block("js"), "save.bin": save });
  const cwd = folder.file(".");
  for (const [, command, output] of block("console").matchAll(/^\$ cultwire (.*)\n([^$]*)/gm)) {
    assert.equal(execFileSync(...cliCommand(command.split(" ")), { cwd, encoding: "utf8" }), output);
    writeFileSync(folder.file("model.ts"), linked(readFileSync(folder.file("model.ts"), "utf8")));
  }
  execFileSync(...runtimeCommand(folder.file("edit.ts")), { cwd });
  assert.equal(readFileSync(folder.file("save.bin")).toHex(), "93a34164617892920191ca3e99999a9200910a");
});

test("the manifest offers the grammar at the versions that the generator reads", () => {
  const { dependencies, peerDependencies, devDependencies } = JSON.parse(
    readFileSync(projectPath("package.json"), "utf8"),
  );
  assert.deepEqual(peerDependencies, PARSER_PACKAGES);
  for (const [name, version] of Object.entries(PARSER_PACKAGES)) {
    assert.deepEqual([dependencies[name], devDependencies[name]], [undefined, version]);
  }
});

test("each kind of change is judged by what it does to stored data", () => {
  const union = (...arms: string[]) =>
    `${record("", "X")} ${record("", "Y")} [${arms.map((arm, key) => `Union(${key}, typeof(${arm}))`)}] interface I {}`;
  const withEnum = (values: string) => `enum E { ${values} } ${slots("E Mode")}`;
  const document = (name: string, type: string) => `[CultDocument("${name}", "v1")] ${slots(`${type} N`)}`;
  const cases: [string, string, RegExp][] = [
    [slots("int N"), slots("int N = 5", "string Added"), /^$/],
    [slots("int N", "float F", "HashSet<int> S"), slots("long? N", "double F", "List<int> S"), /^$/],
    [slots("B M") + record("", "B"), slots("C M") + record("", "C"), /^$/],
    [
      slots("B M") + record("[Key(0)] public int N;", "B"),
      slots("C M") + record("[Key(1)] public int N;", "C"),
      /^unsafe: C.n moved/,
    ],
    [slots("int? N"), slots("int N"), /^unsafe: A.n changed from c.nullable\(c.int32\) to c.int32$/],
    [slots("int N"), slots("string Other"), /^unsafe: A reuses slot 0, which was n, for other/],
    [slots("int N"), slots("int Other"), /^caution: A has other in slot 0, which was n/],
    [slots("int N", "int M"), slots("int N"), /^caution: A.m is gone.*"retired"$/],
    [slots("", "int M"), slots("int N", "int M"), /^unsafe: A.n takes slot 0, a gap/],
    [slots("int N"), record('[Key("n")] public int N;'), /^unsafe: A had integer keys, and now has string keys$/],
    [record('[Key("a")] public int N;'), record('[Key("b")] public int N;'), /^unsafe: A.n moved from key "a" to "b"$/],
    [union("X"), union("X", "Y"), /^$/],
    [union("X", "Y"), union("X"), /^unsafe: I.Y is gone/],
    [union("X"), union("Y"), /^unsafe: I reuses arm 0, which was X, for Y/],
    [withEnum("P, Q"), withEnum("P, Q, R"), /^$/],
    [withEnum("P, Q"), withEnum("P, R, Q"), /^unsafe: E.q moved from value 1 to 2$/],
    [document("a", "int"), document("b", "int"), /^unsafe: The schema "a" is gone/],
    [document("a", "int"), document("a", "long"), /^unsafe: A.n changed from "System.Int32" to "System.Int64"/],
  ];
  for (const [before, after, expected] of cases) {
    const changes = changesBetween(fromText(before).text, fromText(after).text);
    assert.match(changes.map(({ severity, message }) => `${severity}: ${message}`).join("\n"), expected, after);
  }
  const retired = fromText(slots("int N"), { retired: { A: [1] } }).text;
  assert.deepEqual(changesBetween(fromText(slots("int N", "int M")).text, retired), []);
  assert.match(changesBetween(retired, fromText(slots("int N", "int Again")).text)[0].message, /which was retired/);
});
