import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import * as fc from "fast-check";
import { CacheError, openCache } from "../mod.ts";
import { fromHex, projectPath, runtimeCommand, temporaryFolder, toHex, upstreamFile } from "./support/files.ts";
import { mutations } from "./support/mutations.ts";
import { Counter, Note, note } from "./support/notes.ts";

const V1 = "cultcache.store.v1";
const STAMP = "2026-06-12T12:20:02Z";
const WRITER = projectPath("tests/support/store_writer.ts");
const documents = [Note, Counter];
const entry = (id: string, name = id) => [id, name, `${name}.v1`, id, "{}", [id], []];
const record = (key: string, id = "demo.counter", hex = "9105") => [key, id, STAMP, fromHex(hex)];
const readStore = (path: string) => decode(new Uint8Array(readFileSync(path))) as [string, unknown[][], unknown[][]];

function openBytes(path: string, store: unknown) {
  writeFileSync(path, store instanceof Uint8Array ? store : encode(store));
  return openCache(path, { documents });
}

test("a new store is cultcache.store.v1 in C#'s order, with only the catalog entries that it needs", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  await cache.put(Note, "gone", note("x"));
  for (const key of ["b", "a", "B"]) await cache.putRaw(Counter, key, fromHex("9105"), { storedAt: STAMP });
  await cache.delete(Note, "gone");
  const id = "demo.counter";
  const schema = `{"schemaName":"${id}","schemaVersion":"${id}.v1","members":[]}`;
  const expected = [V1, [[id, id, `${id}.v1`, id, schema, [id], []]], [record("B"), record("a"), record("b")]];
  assert.equal(toHex(readFileSync(folder.file())), toHex(encode(expected)));
  assert.deepEqual(readdirSync(folder.path).sort(), ["store.cc", "store.cc.lock"]);
});

test("records and entries that we did not change are written back as their own bytes", async () => {
  using folder = temporaryFolder();
  const wideEntry = `dc0008 d90178 a178 a0 a0 a0 91a178 90 ca3f800000`;
  const wideRecord = `dc0004 d90166 a178 a174 c600000005ca3f800000`;
  await using cache = await openBytes(
    folder.file(),
    fromHex(`93 ${toHex(encode(V1))} 91 ${wideEntry} 91 ${wideRecord}`),
  );
  await assert.rejects(cache.put(Counter, "f", { count: 1 }), { code: "key_conflict" });
  assert.equal(await cache.delete(Counter, "f"), false);
  await cache.put(Counter, "mine", { count: 1 });
  for (const part of [wideEntry, wideRecord]) {
    assert.ok(readFileSync(folder.file()).includes(Buffer.from(fromHex(part))));
  }
});

test("a record under C#'s hashed id is found by its schema's name", async () => {
  using folder = temporaryFolder();
  const records = [record("a", "sha256:ab"), record("b", "sha256:ab")];
  await using cache = await openBytes(folder.file(), [V1, [entry("sha256:ab", "demo.counter")], records]);
  assert.deepEqual(cache.get(Counter, "a"), { count: 5 });
  await cache.put(Counter, "a", { count: 6 });
  assert.deepEqual(readStore(folder.file())[2].map(([, id]) => id), ["demo.counter", "sha256:ab"]);
});

test("v3 stays v3, and both legacy layouts are written back as v1, whole", async () => {
  using folder = temporaryFolder();
  const legacy = { key: "k", type: "demo.counter", payload: fromHex("9105"), storedAt: STAMP };
  for (
    const [store, format] of [
      [["cultcache.store.v3", [entry("demo.counter")], [record("k")]], "cultcache.store.v3"],
      [[legacy], V1],
      [[Object.values(legacy)], V1],
      [[Object.values({ ...legacy, payload: [0x91, 5] })], V1],
    ]
  ) {
    await using cache = await openBytes(folder.file(), store);
    assert.deepEqual(cache.get(Counter, "k"), { count: 5 });
    await cache.put(Note, "new", note("x"));
    const [header, , records] = readStore(folder.file());
    assert.deepEqual([header, records[0]], [format, record("k")]);
  }
});

test("a key that a file repeats under two schemas keeps both records apart", async () => {
  using folder = temporaryFolder();
  const records = [record("default"), record("default", "demo.note", "92a16190")];
  await using cache = await openBytes(folder.file(), [V1, [entry("demo.counter"), entry("demo.note")], records]);
  await cache.put(Counter, "default", { count: 6 });
  await using reopened = await openCache(folder.file(), { documents });
  assert.deepEqual([reopened.get(Counter, "default"), reopened.get(Note, "default")], [{ count: 6 }, note("a")]);
  await reopened.delete(Counter, "default");
  assert.deepEqual(readStore(folder.file())[2], [records[1]]);
});

test("a damaged or unsupported file is refused by name and cause, and never rewritten", async () => {
  using folder = temporaryFolder();
  const catalog = [entry("demo.counter")];
  const good = encode([V1, catalog, [record("k")]]);
  await using openedEarlier = await openBytes(folder.file(), good);
  for (
    const [store, code, cause] of [
      [new Uint8Array(), "damaged", /is empty/],
      [good.subarray(0, -1), "damaged", /records\[0\].*more bytes/],
      [new Uint8Array([...good, 0]), "damaged", /1 more bytes/],
      [new TextEncoder().encode('{"a":1}'), "damaged", /not a CultCache store/],
      [[V1, catalog], "damaged", /2 parts/],
      [[V1, [], [record("k")]], "damaged", /lacks the schema "demo.counter"/],
      [[V1, catalog, [record("k"), record("k")]], "damaged", /"k" twice/],
      [[V1, catalog, [[...record("k"), ["base", []]]]], "unsupported_format", /5 slots/],
      [["cultcache.store.v2", catalog, []], "unsupported_format", /"cultcache.store.v2"/],
      [[["k", "t", fromHex("90"), STAMP, "more"]], "unsupported_format", /v1 cannot hold/],
    ] as const
  ) {
    const expected = { name: "CacheError", code, path: folder.file(), message: cause };
    await assert.rejects(openBytes(folder.file(), store), expected);
    const before = readFileSync(folder.file());
    await assert.rejects(openedEarlier.put(Counter, "new", { count: 1 }), expected);
    assert.deepEqual(readFileSync(folder.file()), before);
  }
});

test("a store with damaged bytes opens or gives a CacheError, nothing else", async () => {
  using folder = temporaryFolder();
  const samples = [[V1, [entry("demo.counter")], [record("a"), record("b")]], [["k", "t", fromHex("90"), STAMP]]];
  await fc.assert(
    fc.asyncProperty(mutations(samples.map((store) => encode(store))), async (bytes) => {
      const outcome = await openBytes(folder.file(), bytes).then((cache) => cache.rawRecords(), (error) => error);
      assert.ok(Array.isArray(outcome) || outcome instanceof CacheError, outcome);
    }),
    { seed: 12, numRuns: 400 },
  );
});

for (
  const [name, count] of Object.entries({
    "ts-v1-persona.cc": 1,
    "rust-v1-ten-schemas.msgpack": 20,
    "rust-v1-repeated-key.msgpack": 2,
    "rust-v1-byte-array.msgpack": 1,
    "rust-legacy-agents.msgpack": 8,
  })
) {
  const { path, skip } = upstreamFile(`real-stores/${name}`);
  test(`the real store ${name} opens whole, and a put changes no other record`, { skip }, async () => {
    using folder = temporaryFolder();
    await using cache = await openBytes(folder.file(), readFileSync(path));
    const before = cache.rawRecords();
    assert.equal(before.length, count);
    await cache.put(Note, "added", note("x"));
    const after = (await openCache(folder.file(), { documents })).rawRecords().filter(({ key }) => key !== "added");
    assert.deepEqual(new Set(after), new Set(before));
  });
}

test("a write keeps the file's permissions, and a link stays a link", async () => {
  using folder = temporaryFolder();
  writeFileSync(folder.file("real.cc"), fromHex("90"));
  chmodSync(folder.file("real.cc"), 0o640);
  symlinkSync(folder.file("real.cc"), folder.file());
  await using cache = await openCache(folder.file(), { documents });
  await cache.put(Counter, "k", { count: 1 });
  assert.ok(lstatSync(folder.file()).isSymbolicLink());
  assert.deepEqual([statSync(folder.file("real.cc")).mode & 0o777, readStore(folder.file("real.cc"))[2].length], [
    0o640,
    1,
  ]);
  symlinkSync(folder.file("nowhere"), folder.file("dangling.cc"));
  await assert.rejects(openCache(folder.file("dangling.cc"), { documents }), { code: "io" });
});

test("a write that fails part-way leaves the old file and no temporary one", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  await cache.put(Note, "big", note("x".repeat(9 << 20)));
  const before = readFileSync(folder.file());
  const command = runtimeCommand(WRITER, folder.file(), "k", "1").flat();
  // The limit is 4 or 8 MiB, by the shell's block size.
  const { stderr, stdout } = spawnSync("sh", ["-c", 'trap "" XFSZ; ulimit -f 8192; exec "$@"', "sh", ...command]);
  assert.match(String(stderr), /Cannot write .*store\.cc: .*(EFBIG|too large)/i);
  assert.equal(String(stdout), "");
  assert.ok(readFileSync(folder.file()).equals(before));
  assert.deepEqual(readdirSync(folder.path).sort(), ["store.cc", "store.cc.lock"]);
});

const noFlock = spawnSync("flock", ["--version"]).status === 0 ? false : "flock(1) is not installed";
test("a write waits for another program's flock, and says so if it waits too long", { skip: noFlock }, async () => {
  using folder = temporaryFolder();
  const holder = spawn("flock", [folder.file("store.cc.lock"), "sh", "-c", "echo held; cat"]);
  await once(holder.stdout, "data");
  await using patient = await openCache(folder.file(), { documents });
  await using hasty = await openCache(folder.file(), { documents, lockTimeoutMs: 30 });
  const waiting = patient.put(Counter, "patient", { count: 1 });
  const refusal = await hasty.put(Counter, "hasty", { count: 1 }).catch((error) => error);
  holder.stdin.end();
  await Promise.all([waiting, once(holder, "close")]);
  assert.equal(refusal?.code, "lock_timeout");
  assert.deepEqual(readStore(folder.file())[2].map(([key]) => key), ["patient"]);
});

test("processes that write at once and are killed lose no acknowledged put", async () => {
  using folder = temporaryFolder();
  const acknowledged: string[] = [];
  await Promise.all([5, 12, 20].map(async (killAfter) => {
    const child = spawn(...runtimeCommand(WRITER, folder.file(), `w${killAfter}`, "1000"));
    const closed = once(child, "close");
    let seen = 0;
    for await (const key of createInterface({ input: child.stdout })) {
      acknowledged.push(key);
      if (++seen === killAfter) child.kill("SIGKILL");
    }
    await closed;
  }));
  await using cache = await openCache(folder.file(), { documents });
  assert.ok(acknowledged.length >= 37);
  assert.deepEqual(acknowledged.filter((key) => !cache.get(Counter, key)), []);
});
