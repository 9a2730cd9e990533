import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { lockFile } from "../../cache/stores/durable_file.ts";
import { OPTIONS } from "../../cli/options.ts";
import { c, defineDocument, openCache, readStore } from "../../mod.ts";
import { cli, cliCommand, fails, jsonOf, outputOf, SLOW, STAMP, startCli, writeStore } from "../support/cli.ts";
import { fromHex, projectPath, runtimeCommand, temporaryFolder, toHex, upstreamFile } from "../support/files.ts";

const Sword = defineDocument(
  "game.sword",
  c.slots("Sword", { title: c.slot(0, c.string), weight: c.slot(2, c.float32), serial: c.slot(3, c.int64) }),
  { csharp: true },
);
const sword = { title: "Épée", weight: 2, serial: 2n ** 53n + 1n };

async function writeSwords(path: string, swords: Record<string, typeof sword>) {
  await using cache = await openCache(path, { documents: [Sword] });
  await cache.batch((batch) => Object.entries(swords).forEach(([key, value]) => batch.put(Sword, key, value)));
  return path;
}

function writeMany(path: string, count: number, text = "x") {
  const entries = Array.from({ length: count }, (_, at) => [`key ${at}`, c.any.encode([text, at])]);
  return writeStore(path, "demo.many", Object.fromEntries(entries));
}

test("the help names every command, and the manual every command and option", SLOW, async () => {
  const manual = readFileSync(projectPath("docs/cli.md"), "utf8");
  const commands = [...(await outputOf(["--help"])).matchAll(/^ {2}([a-z]+) /gm)].map(([, name]) => name);
  assert.equal(
    commands.join(" "),
    "inspect verify diff copy export import serve get put delete watch call ping generate keygen certify decode interop",
  );
  for (const name of commands) assert.ok(manual.includes(`\`${name} `), name);
  for (const name of Object.keys(OPTIONS)) assert.ok(manual.includes(`\`--${name}`), name);
  assert.match(await outputOf(["help", "put"]), /^Usage: cultwire put URL[^]*--shrink/);
  assert.match(await outputOf(["interop", "--help"]), /probe/);
});

test("the bin prints the version of the manifests", SLOW, () => {
  const { version } = JSON.parse(readFileSync(projectPath("deno.json"), "utf8"));
  const { stdout } = spawnSync(...runtimeCommand(projectPath("cli/cultwire.ts"), "--version"), { encoding: "utf8" });
  assert.equal(stdout, `${version}\n`);
});

test("a wrong command line gets one line and code 2", SLOW, async () => {
  await fails(["constructor"], 2, /no command "constructor"/);
  await fails(["inspect"], 2, /Too few operands; usage: cultwire inspect STORE/);
  await fails(["verify", "a", "b"], 2, /Too many/);
  await fails(["get", "rudp://127.0.0.1:1", "demo.note", ""], 2, /empty/);
  await fails(["verify", "a", "--write"], 2, /Unknown option '--write'; see cultwire verify --help/);
  await fails(["inspect", "a", "--limit", "ten"], 2, /--limit "ten"/);
  await fails(["diff", "-", "-"], 2, /both stores/);
  await fails(["copy", projectPath("LICENSE"), "folder/"], 2, /give a file's name/);
  await fails(["put", "rudp://127.0.0.1:1", "demo.note", "k", "k.json"], 2, /write @k\.json/);
  await fails(["serve", "a", "--listen", "wss://127.0.0.1:0"], 2, /--tls-cert/);
  const { error } = JSON.parse(await fails(["--json", "verify"], 2, /^\{/));
  assert.equal(error.code, "usage");
});

test("inspect shows the catalog, sizes and member names, and loses nothing in JSON", SLOW, async () => {
  using folder = temporaryFolder();
  const path = await writeSwords(folder.file(), { a: sword, b: sword });
  const text = await outputOf(["inspect", path, "--limit", "1"]);
  assert.match(text, /^cultcache.store.v1: 1 schema, 2 records, \d+ B\n/);
  assert.match(text, /2 {2}Weight {2}System.Single/);
  assert.match(text, /"a" {2}game.sword {2}23 B .*\n {2}Title: "Épée", \[1\]: null, Weight: .*\n… and 1 more/);
  assert.match(await outputOf(["inspect", path, "game.sword", "b"]), /^"b" .*\n {2}Title: "Épée"\n/);
  await fails(["inspect", path, "game.sword", "c"], 1, /no "game.sword" under "c"/);
  await fails(["inspect", path, "game.axe"], 1, /no type "game.axe"/);

  const value = ["Épée", null, { $float32: 2 }, { $int: "9007199254740993" }];
  const records = (await readStore(path)).records.map(({ key, schemaId, storedAt }) => ({
    key,
    schemaId,
    storedAt,
    value,
  }));
  const expected = { format: "cultcache.store.v1", catalog: [Sword.description], records };
  assert.deepEqual(await jsonOf(["inspect", path]), expected);
  assert.deepEqual(await jsonOf(["inspect", "-"], { input: readFileSync(path) }), expected);
  assert.deepEqual((await jsonOf(["inspect", path, "--limit", "0"])).records, []);
});

test("inspect reads a bare payload, and takes neither a damaged store nor a missing file for one", SLOW, async () => {
  using folder = temporaryFolder();
  const { format, records } = await jsonOf(["inspect", "-"], { input: Sword.codec.encode(sword) });
  assert.deepEqual([format, records[0].value[0]], ["messagepack", "Épée"]);
  assert.match(await outputOf(["inspect", "-"], { input: fromHex("91 81 a8746f537472696e67 01") }), /"toString": 1/);
  const store = readFileSync(await writeSwords(folder.file(), { a: sword }));
  await fails(["inspect", "-"], 3, /damaged/, { input: store.subarray(0, -1) });
  await fails(["inspect", "-"], 3, /its format is/, { input: c.any.encode(["cultcache.store.v9", [], []]) });
  await fails(["inspect", folder.file("absent.cc")], 3, /no such file/);
  await fails(["inspect", folder.path], 3, /Cannot read/);
});

test("stored text cannot drive a terminal or forge a line", SLOW, async () => {
  using folder = temporaryFolder();
  const text = "a\x1b]0;title\x07\x9b2J\x7f\u202e\r\nforged";
  const path = await writeStore(folder.file(), text, { [text]: c.any.encode({ [text]: text }) }, text);
  const other = await writeSwords(folder.file("other.cc"), { a: sword });
  for (
    const args of [["inspect", path], ["inspect", path, "--json"], ["verify", path], ["diff", path, other], [text]]
  ) {
    const { out, err } = await cli(args);
    assert.match(out + err, /\\u001b/);
    assert.doesNotMatch(out + err, /[^\P{Cc}\n]|\u202e|^forged/mu);
  }
  const { records } = await jsonOf(["inspect", path]);
  assert.deepEqual(records, [{ key: text, schemaId: text, storedAt: text, value: { [text]: text } }]);
});

test("verify passes a sound store, and names each damaged record", SLOW, async () => {
  using folder = temporaryFolder();
  const path = await writeSwords(folder.file(), { a: sword });
  assert.equal(await outputOf(["verify", path]), "OK: 1 record, 0 errors, 0 warnings\n");
  await writeStore(path, "demo.raw", { late: fromHex("c0") }, "yesterday");
  assert.match(await outputOf(["verify", path]), /^warning: demo.raw "late": storedAt .*\nOK/);
  await writeStore(path, "demo.raw", { cut: fromHex("92 01") });
  const { code, out } = await cli(["verify", path, "--json"]);
  const { ok, records, problems: [{ severity, key }] } = JSON.parse(out);
  assert.deepEqual([code, ok, records, severity, key], [1, false, 3, "error", "cut"]);
  writeFileSync(path, readFileSync(path).subarray(0, -1));
  const cut = await cli(["verify", path]);
  assert.deepEqual([cut.code, /^error: .*damaged/.test(cut.out)], [1, true]);
});

test("diff lists what was added, removed and changed, by member", SLOW, async () => {
  using folder = temporaryFolder();
  const first = await writeSwords(folder.file("1.cc"), { b: sword, c: sword, d: sword, f: sword });
  const second = await writeSwords(folder.file("2.cc"), { a: sword, c: { ...sword, weight: 3 }, d: sword, e: sword });
  const lines = [
    '+ game.sword "a"',
    '- game.sword "b"',
    '~ game.sword "c"',
    '    Weight: {"$float32":2} -> {"$float32":3}',
    '+ game.sword "e"',
    '- game.sword "f"',
  ];
  assert.deepEqual(await cli(["diff", first, second]), { code: 1, out: `${lines.join("\n")}\n`, err: "" });
  const { same, records } = JSON.parse((await cli(["diff", second, first, "--json"])).out);
  const kinds = records.map(({ kind }: { kind: string }) => kind);
  assert.deepEqual([same, kinds], [false, ["removed", "added", "changed", "removed", "added"]]);
  assert.deepEqual([records[2].before.value[2], records[2].after.value[2]], [{ $float32: 3 }, { $float32: 2 }]);
});

test("diff compares bytes, and stamps only when asked", SLOW, async () => {
  using folder = temporaryFolder();
  const first = await writeStore(folder.file("1.cc"), "t", { k: fromHex("a0") });
  const later = await writeStore(folder.file("2.cc"), "t", { k: fromHex("a0") }, STAMP.replace("2030", "2031"));
  const padded = await writeStore(folder.file("3.cc"), "t", { k: fromHex("d9 00") });
  assert.equal(await outputOf(["diff", first, later]), "");
  assert.match((await cli(["diff", first, later, "--stamps"])).out, /storedAt: 2030.* -> 2031/);
  assert.match((await cli(["diff", first, padded])).out, /byte 0 differs, in a way that JSON does not show/);
});

test("diff shows the changed part of a map with integer keys, and of a long string", SLOW, async () => {
  using folder = temporaryFolder();
  const write = (last: number) => {
    const counts = new Map(Array.from({ length: 20 }, (_, key) => [key, key === 19 ? last : 0]));
    return writeStore(folder.file(`${last}.cc`), "t", { k: c.any.encode([counts, "x".repeat(200) + last]) });
  };
  const { out } = await cli(["diff", await write(1), await write(2)]);
  assert.match(out, /value\[0\]\[19\]: 1 -> 2\n +value\[1\]: …x+1" -> …x+2"\n$/);
});

test("a listing gives the bytes of a record whose value would not give them back", SLOW, async () => {
  using folder = temporaryFolder();
  const path = await writeStore(folder.file(), "t", { exact: fromHex("a1 61"), latin1: fromHex("a1 e9") });
  const { records } = await jsonOf(["inspect", path]);
  const shown = records.map(({ value, payload }: Record<string, unknown>) => [value, payload]);
  assert.deepEqual(shown, [["a", undefined], ["\ufffd", "oek="]]);
});

test("Ctrl-C ends a copy that waits for the target's lock, and nothing is written", SLOW, async () => {
  using folder = temporaryFolder();
  const [from, to] = [await writeMany(folder.file(), 1), folder.file("copy.cc")];
  using _held = lockFile(`${to}.lock`, to)!;
  await using copying = startCli(["copy", from, to]);
  await sleep(1000);
  const { code, err } = await copying.interrupt();
  assert.deepEqual([code ?? 130, err, existsSync(to)], [130, "", false]);
});

test("copy repeats a store byte for byte, and only into an empty one", SLOW, async () => {
  using folder = temporaryFolder();
  const [from, to] = [await writeSwords(folder.file(), { a: sword }), folder.file("copy.cc")];
  await writeStore(from, "demo.raw", { text: fromHex("c1 c1") });
  assert.equal((await jsonOf(["copy", from, to])).records, 2);
  assert.equal(toHex(readFileSync(to)), toHex(readFileSync(from)));
  await fails(["copy", from, to], 3, /already holds records/);
  await fails(["copy", folder.file("absent.cc"), folder.file("new.cc")], 3, /no such file/);
  assert.equal(existsSync(folder.file("new.cc")), false);
});

const realStores = upstreamFile("real-stores");
test("upstream's real stores verify, and equal their copies", { ...SLOW, skip: realStores.skip }, async () => {
  using folder = temporaryFolder();
  for (const name of readdirSync(realStores.path).filter((name) => name !== "README.md")) {
    const path = `${realStores.path}/${name}`;
    const { records } = await jsonOf(["verify", path]);
    assert.ok(records > 0);
    await outputOf(["copy", path, folder.file(name)]);
    assert.equal(await outputOf(["diff", path, folder.file(name), "--stamps"]), "");
  }
});

test("a password in a misplaced or mistyped URL is not printed", SLOW, async () => {
  const url = "postgres://user:hunter 2@127.0.0.1:1/db?password=hunter3";
  for (const args of [[url], ["ping", url], ["verify", url.replace("//", "/")], ["verify", url.replace(" ", "/")]]) {
    assert.doesNotMatch(await fails(args, 2, /^cultwire: /), /hunter/);
  }
  assert.doesNotMatch(await fails(["get", url], 3, /^cultwire: /, { env: {} }), /hunter/);
});

test("a reader that leaves ends the command in silence, and diff keeps its verdict", SLOW, async () => {
  using folder = temporaryFolder();
  const [first, second] = [await writeMany(folder.file("1.cc"), 20_000), await writeMany(folder.file("2.cc"), 1)];
  for (const [args, expected] of [[["inspect", first, "--json"], 0], [["diff", first, second, "--json"], 1]] as const) {
    const [runtime, all] = cliCommand([...args]);
    const script = '"$@" | head -n 1 > /dev/null; exit "${PIPESTATUS[0]}"';
    const { status, stderr } = spawnSync("bash", ["-c", script, "bash", runtime, ...all], { encoding: "utf8" });
    assert.deepEqual([status, stderr], [expected, ""]);
  }
  await using listing = startCli(["inspect", first, "--all"]);
  await listing.printed(/key/);
  listing.child.stdout.destroy();
  const { code, err } = await listing.ended;
  assert.deepEqual([code, err], [0, ""]);
});

test("a command that is busy until its end exits cleanly, with all of its output", SLOW, async () => {
  using folder = temporaryFolder();
  const path = await writeMany(folder.file(), 20_000);
  const listings = await Promise.all(Array.from({ length: 12 }, () => jsonOf(["inspect", path])));
  for (const { records } of listings) assert.equal(records.length, 20_000);
});

test(
  "long work shows progress in a terminal, and erases it",
  { ...SLOW, skip: !existsSync("/usr/bin/script") },
  async () => {
    using folder = temporaryFolder();
    const command = cliCommand(["inspect", await writeMany(folder.file(), 20_000), "--json"]).flat();
    // A reader that pauses makes the work long on any machine.
    const line = `${command.map((arg) => `'${arg}'`).join(" ")} | (head -c 1; sleep 0.5; cat) > /dev/null`;
    const { stdout } = spawnSync("script", ["-qec", line, "/dev/null"], { encoding: "utf8" });
    assert.match(stdout, /Listing: \d+% of 20000 records/);
    assert.ok(stdout.endsWith("\r\x1b[K"), JSON.stringify(stdout));
  },
);
