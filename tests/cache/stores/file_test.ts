import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  copyFileSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import * as fc from "fast-check";
import { type Cache, CacheError, defineDocument, openCache, readStore } from "../../../mod.ts";
import { fromHex, projectPath, runtimeCommand, temporaryFolder, toHex, upstreamFile } from "../../support/files.ts";
import { GameItem, readCorpus } from "../../support/game_item.ts";
import { mutations } from "../../support/mutations.ts";
import { Counter, Note, note, unweighted } from "../../support/notes.ts";

const V1 = "cultcache.store.v1";
const V2 = "cultcache.store.v2";
const STAMP = "2026-06-12T12:20:02Z";
const WRITER = projectPath("tests/support/store_writer.ts");
const documents = [Note, Counter];
const entry = (id: string, name = id) => [id, name, `${name}.v1`, id, "{}", [id], []];
const record = (key: string, id = "demo.counter", hex = "9105") => [key, id, STAMP, fromHex(hex)];
const variant = (...overrides: unknown[]) => [...record("v", "demo.counter", ""), ["k", overrides]];
const unpackFile = (path: string) => decode(new Uint8Array(readFileSync(path))) as [string, unknown[][], unknown[][]];

function openBytes(path: string, store: unknown) {
  writeFileSync(path, store instanceof Uint8Array ? store : encode(store));
  return openCache(path, { documents });
}

async function listAndClose(opened: Cache) {
  await using cache = opened;
  return cache.rawRecords();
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
  assert.deepEqual(unpackFile(folder.file())[2].map(([, id]) => id), ["demo.counter", "sha256:ab"]);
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
    const [header, , records] = unpackFile(folder.file());
    assert.deepEqual([header, records[0]], [format, record("k")]);
  }
});

test("a file is v2 for as long as it holds a variant, unless it is v3", async () => {
  using folder = temporaryFolder();
  const stored = variant([0, [[0, ""]], "", 7]);
  for (const [format, after] of [[V2, V1], ["cultcache.store.v3", "cultcache.store.v3"]]) {
    await using cache = await openBytes(folder.file(), [format, [entry("demo.counter")], [record("k"), stored]]);
    const overrides = [{ op: 0, path: [{ slot: 0, elementId: "" }], id: "", value: fromHex("07") }];
    assert.deepEqual((await readStore(folder.file())).records[1].delta, { baseKey: "k", overrides });
    await cache.put(Note, "a", note("x"));
    assert.deepEqual([unpackFile(folder.file())[0], unpackFile(folder.file())[2][2]], [format, stored]);
    await cache.replicate([{ document: Counter, key: "v", record: undefined }]);
    assert.equal(unpackFile(folder.file())[0], after);
  }
});

test("a file that release 0.1.0 wrote opens whole, and a write keeps its bytes", async () => {
  using folder = temporaryFolder();
  const released = readFileSync(projectPath("vectors/release-0.1.0/store.cc"));
  await using cache = await openBytes(folder.file(), released);
  assert.deepEqual(cache.rawRecords().map(({ key }) => key).sort(), ["ada", "foreign", "k".repeat(300), "é 🚫"]);
  assert.deepEqual([cache.get(Counter, "ada"), cache.get(Note, "é 🚫")], [{ count: 4 }, unweighted]);
  await cache.put(Counter, "passing", { count: 1 });
  await cache.delete(Counter, "passing");
  assert.deepEqual(readFileSync(folder.file()), released);
});

test("a key that a file repeats under two schemas keeps both records apart", async () => {
  using folder = temporaryFolder();
  const records = [record("default"), record("default", "demo.note", "92a16190")];
  await using cache = await openBytes(folder.file(), [V1, [entry("demo.counter"), entry("demo.note")], records]);
  await cache.put(Counter, "default", { count: 6 });
  await using reopened = await openCache(folder.file(), { documents });
  assert.deepEqual([reopened.get(Counter, "default"), reopened.get(Note, "default")], [{ count: 6 }, note("a")]);
  await reopened.delete(Counter, "default");
  assert.deepEqual(unpackFile(folder.file())[2], [records[1]]);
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
      [["cultcache.store.v6", catalog, []], "unsupported_format", /"cultcache.store.v6"/],
      [[V2, catalog, [[...record("k"), ["base", []]]]], "damaged", /empty payload of a variant/],
      [[V2, catalog, [[...variant(), 0]]], "unsupported_format", /6 slots/],
      [[V2, catalog, [variant([3, [[0, ""]], "", 1])]], "damaged", /an op from 0 to 2/],
      [[V2, catalog, [variant([0, [[0]], "", 1])]], "damaged", /a step/],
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
  const samples = [[V1, [entry("demo.counter")], [record("a"), record("b")]], [V2, [entry("demo.counter")], [
    record("k"),
    variant([0, [[0, ""]], "", 1]),
  ]], [["k", "t", fromHex("90"), STAMP]]];
  await fc.assert(
    fc.asyncProperty(mutations(samples.map((store) => encode(store))), async (bytes) => {
      const outcome = await openBytes(folder.file(), bytes).then(listAndClose, (error) => error);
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
    const after = (await openCache(folder.file(), { documents }).then(listAndClose)).filter(({ key }) =>
      key !== "added"
    );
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
  assert.deepEqual([statSync(folder.file("real.cc")).mode & 0o777, unpackFile(folder.file("real.cc"))[2].length], [
    0o640,
    1,
  ]);
  symlinkSync(folder.file("nowhere"), folder.file("dangling.cc"));
  await assert.rejects(openCache(folder.file("dangling.cc"), { documents }), { code: "io" });
});

const noMounts = spawnSync("unshare", ["-rm", "true"]).status === 0
  ? false
  : "unshare(1) cannot make a mount namespace";
for (
  const [trouble, arrange, message, skip] of [
    // The limit is 4 or 8 MiB, by the shell's block size.
    ["a limit on file size", 'trap "" XFSZ; ulimit -f 8192', /EFBIG|too large/i, false],
    [
      "a full disk",
      "mount -t tmpfs -o size=12m full disk && cp store.cc disk && cd disk",
      /ENOSPC|no space/i,
      noMounts,
    ],
    ["a failed rename", "mount --bind store.cc store.cc", /EBUSY.*mount its folder/, noMounts],
  ] as const
) {
  test(
    `${trouble} leaves the old file, no temporary one, and a cache that agrees`,
    { skip, timeout: 30_000 },
    async () => {
      using folder = temporaryFolder();
      await using cache = await openCache(folder.file(), { documents });
      await cache.put(Note, "big", note("x".repeat(9 << 20)));
      copyFileSync(folder.file(), folder.file("before"));
      mkdirSync(folder.file("disk"));
      const script = `${arrange} && "$@" && cmp store.cc "$0" && ls -A | grep store`;
      const shell = ["sh", "-c", script, folder.file("before"), ...runtimeCommand(WRITER, "store.cc", "k", "1").flat()];
      const [command, ...args] = arrange.startsWith("mount") ? ["unshare", "-rm", ...shell] : shell;
      const [report, ...files] = execFileSync(command, args, { cwd: folder.path, encoding: "utf8" }).trim().split("\n");
      const { code, keys, message: said } = JSON.parse(report);
      assert.match(said, /^Cannot write .*store\.cc: /);
      assert.match(said, message);
      assert.deepEqual([code, keys, files], ["io", ["big"], ["store.cc", "store.cc.lock"]]);
    },
  );
}

test("a cache writes again once the cause of a failed write has gone", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file("in/store.cc"), { documents });
  await cache.put(Counter, "a", { count: 1 });
  const doomed = cache.update(Counter, "a", () => (renameSync(folder.file("in"), folder.file("away")), { count: 2 }));
  await assert.rejects(doomed, { code: "io" });
  renameSync(folder.file("away"), folder.file("in"));
  assert.deepEqual(await cache.update(Counter, "a", (now) => ({ count: now!.count + 10 })), { count: 11 });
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
  assert.deepEqual(unpackFile(folder.file())[2].map(([key]) => key), ["patient"]);
});

test("a writer that never pauses does not starve another", { timeout: 30_000 }, async () => {
  using folder = temporaryFolder();
  await using greedy = await openCache(folder.file(), { documents });
  await using other = await openCache(folder.file(), { documents, lockTimeoutMs: 20_000 });
  let isWaiting = true;
  const looping = (async () => {
    while (isWaiting) await greedy.put(Counter, "greedy", { count: 1 });
  })();
  await other.put(Counter, "other", { count: 1 }).finally(() => (isWaiting = false, looping));
  assert.equal(unpackFile(folder.file())[2].length, 2);
});

test("a file that another writer has replaced with one of the same size and time is read again", async () => {
  using folder = temporaryFolder();
  const replace = (hex: string) => {
    writeFileSync(folder.file("next"), encode([V1, [entry("demo.counter")], [record("k", "demo.counter", hex)]]));
    utimesSync(folder.file("next"), 1e9, 1e9);
    renameSync(folder.file("next"), folder.file());
  };
  replace("9100");
  await using cache = await openCache(folder.file(), { documents });
  for (let count = 1; count < 10; count++) {
    // The second file could be given the inode of the one that was read.
    for (const hex of ["917f", `910${count}`]) replace(hex);
    await cache.refresh();
    assert.deepEqual(cache.get(Counter, "k"), { count });
  }
});

test("a write clears away the temporary files of killed writers, and no others", async () => {
  using folder = temporaryFolder();
  const kept = [`.other.cc.${crypto.randomUUID()}.tmp`, ".store.cc.mine.tmp", "store.cc.tmp"];
  for (const name of [...kept, `.store.cc.${crypto.randomUUID()}.tmp`]) writeFileSync(folder.file(name), "");
  await using cache = await openCache(folder.file(), { documents });
  await cache.put(Counter, "k", { count: 1 });
  assert.deepEqual(readdirSync(folder.path).sort(), [...kept, "store.cc", "store.cc.lock"].sort());
});

test("a scan gives what single reads give, even where payloads are cut short or run on", async () => {
  using folder = temporaryFolder();
  const corpus = readCorpus("game-items-newer");
  const payloads = [
    ...corpus,
    ...corpus.map((payload) => new Uint8Array([...payload, 1])),
    ...corpus.map((payload, index) => payload.subarray(0, -index)),
    ...await fc.sample(mutations(corpus), { seed: 5, numRuns: 500 }),
  ];
  const records = payloads.map((
    payload,
    index,
  ) => [`${index}`, "game.item", STAMP, index % 50 ? payload : [...payload]]);
  writeFileSync(folder.file(), encode([V1, [entry("game.item")], records]));
  const Item = defineDocument("game.item", GameItem);
  await using cache = await openCache(folder.file(), { documents: [Item] });
  const outcome = (record: object) => Promise.try(() => ({ ...record })).catch((error) => error.message);
  const scanned = await Promise.all(cache.scan(Item).map(outcome));
  assert.deepEqual(scanned, await Promise.all(cache.rawRecords().map(({ key }) => outcome(cache.record(Item, key)!))));
  assert.ok(scanned.some((record) => record.readOnly) && scanned.some((record) => typeof record === "string"));
});

test("records of any size, with ids that are nearly alike, survive any writes in order", async () => {
  using folder = temporaryFolder();
  const ids = ["a", "b", "a-same-end", "b-same-end", "long-1-same-end", "long-2-same-end", "abcd", "abce"];
  const key = fc.constantFrom("a", "b", "c", "d", "e", "f", "g", "h", "é", "\ue000", "🚫");
  const edit = fc.tuple(key, fc.option(fc.constantFrom(0, 10, 300, 70_000, 200_000, 300_000)));
  const model = new Map<string, unknown[]>();
  for (const edits of await fc.sample(fc.array(edit, { minLength: 1, maxLength: 10 }), { seed: 9, numRuns: 25 })) {
    await using cache = await openCache(folder.file(), { documents });
    await cache.replicate(edits.map(([key, size]) => {
      const document = ids[key.charCodeAt(0) % ids.length];
      const record = size === null ? undefined : { payload: new Uint8Array(size).fill(model.size), storedAt: "é" };
      if (record) model.set(key, [key, document, record.storedAt, record.payload]);
      else model.delete(key);
      return { document, key, record };
    }));
    const expected = [...model.keys()].sort().map((key) => model.get(key)!);
    assert.deepEqual(unpackFile(folder.file())[2], expected);
    assert.deepEqual(
      (await readStore(folder.file())).records.map(({ schemaId }) => schemaId),
      expected.map(([, id]) => id),
    );
  }
});
