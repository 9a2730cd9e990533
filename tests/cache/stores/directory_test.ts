import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import * as fc from "fast-check";
import { CacheError, copyStore, directoryStore, fileStore, openCache, readStore } from "../../../cache/mod.ts";
import { fromHex, projectPath, temporaryFolder, toHex } from "../../support/files.ts";
import { mutations } from "../../support/mutations.ts";
import { Counter } from "../../support/notes.ts";

const HEADERS = {
  1: "cultcache.store.v1.directory",
  2: "cultcache.store.v2.directory-indexed",
  3: "cultcache.store.v3.directory-immutable-pages",
  4: "cultcache.store.v4.directory-content-addressed-pages",
  5: "cultcache.store.v5.directory-content-addressed-pages",
};
const ID = "demo.counter";
const STAMP = "2026-06-12T12:20:02Z";
const ENTRY = [ID, ID, `${ID}.v1`, ID, "{}", [ID], []];
const documents = [Counter];
const hash = (data: string | Uint8Array) => createHash("sha256").update(data).digest("hex");
const page = (key: string, count = 5) => [key, ID, STAMP, fromHex(`910${count}`)];
const unpack = (path: string) => decode(new Uint8Array(readFileSync(path))) as [string, unknown[], unknown[][]];
const pagesOf = (path: string) => readdirSync(`${path}.records`).filter((name) => name !== ".commit.lock").sort();
const vector = (name: string) => projectPath(`vectors/csharp-stores/${name}`);

async function bytesIn(store: Parameters<typeof readStore>[0]) {
  return (await readStore(store)).records.map(({ encoded, entry }) => [encoded, entry.encoded].map(toHex));
}

/** Writes a store as C# of some version does. */
function writeStore(path: string, version: keyof typeof HEADERS, pages: unknown[][], catalog = [ENTRY]) {
  mkdirSync(`${path}.records`, { recursive: true });
  const rows = pages.map((page) => {
    const name = hash(version > 3 ? encode(page) : page.slice(0, version === 3 ? 3 : 1).join("\0"));
    writeFileSync(`${path}.records/${name}.msgpack`, encode(page));
    return [...page.slice(0, 3), fromHex(version > 3 ? name : "")];
  });
  writeFileSync(path, encode([HEADERS[version], catalog, version === 1 ? [] : rows]));
}

for (const name of ["single", "directory", "later/directory"]) {
  test(`C#'s ${name} store gives its expected payloads`, async () => {
    const expected = readFileSync(vector(`${name}.expected.txt`), "utf8").trim().split("\n");
    const { records } = await readStore(vector(`${name}.cc`));
    // C# rewrites an unset reference, which is stored as nil, as an empty string.
    const found = records.map(({ entry, key, payload }) =>
      `${entry.schemaName} ${key} ${toHex(payload).replace("556e736574c0", "556e736574a0")}`
    );
    assert.deepEqual(found.sort(), expected.map((line) => line.split(" ", 3).join(" ")).sort());
    assert.ok(!existsSync(vector("directory.cc.records/.commit.lock")));
  });
}

test("a copy of C#'s v4 store has the same manifest and pages, byte for byte", async () => {
  using folder = temporaryFolder();
  const original = vector("later/directory.cc");
  await copyStore(original, folder.file("single.cc"));
  await copyStore(folder.file("single.cc"), directoryStore(folder.file()));
  assert.equal(toHex(readFileSync(folder.file())), toHex(readFileSync(original)));
  assert.deepEqual(pagesOf(folder.file()), pagesOf(original));
  assert.equal(unpack(folder.file("single.cc"))[0], "cultcache.store.v1");
});

for (const version of [1, 2, 3] as const) {
  test(`a v${version} store is read, and is written only once it has been converted`, async () => {
    using folder = temporaryFolder();
    const path = folder.file();
    writeStore(path, version, [page("a"), page("é")]);
    const [before, pages] = [await bytesIn(path), pagesOf(path)];
    await using reader = await openCache(path, { documents });
    assert.deepEqual(reader.get(Counter, "é"), { count: 5 });
    await assert.rejects(reader.put(Counter, "b", { count: 1 }), {
      code: "unsupported_format",
      message: /convert: true/,
    });
    assert.deepEqual(pagesOf(path), pages);

    await using converted = await openCache(directoryStore(path, { convert: true }), { documents });
    assert.deepEqual([unpack(path)[0], await bytesIn(path)], [HEADERS[4], before]);
    assert.deepEqual(pagesOf(path), before.map(([hex]) => `${hash(fromHex(hex))}.msgpack`).sort());
    await reader.put(Counter, "b", { count: 1 });
    await converted.refresh();
    assert.equal(converted.getAll(Counter).length, 3);
  });
}

test("a v1 store follows pages that change alone, and keeps those that its catalog lacks", async () => {
  using folder = temporaryFolder();
  const path = folder.file();
  const orphans = [["named", "sha256:ab", STAMP, encode(["demo.hero.v2"])], ["bare", "sha256:cd", STAMP, encode(7)]];
  writeStore(path, 1, [page("a"), ...orphans]);
  writeFileSync(path, encode([HEADERS[1], [ENTRY], [page("a", 1), page("inline", 2)]]));
  await using cache = await openCache(path, { documents });
  assert.deepEqual([cache.get(Counter, "a"), cache.get(Counter, "inline")], [{ count: 5 }, { count: 2 }]);
  assert.deepEqual(cache.schemas().map(({ schemaName }) => schemaName).sort(), [ID, "demo.hero", "sha256:cd"]);
  writeFileSync(`${path}.records/${hash("a")}.msgpack`, encode(page("a", 6)));
  await cache.refresh();
  assert.deepEqual(cache.get(Counter, "a"), { count: 6 });
});

test("v5 stays v5, and a commit touches only its own pages and collects only garbage", async () => {
  using folder = temporaryFolder();
  const path = folder.file();
  writeStore(path, 5, [page("kept"), page("replaced"), page("removed")]);
  const [kept, spare] = [`${hash(encode(page("kept")))}.msgpack`, `${hash("spare")}.msgpack`];
  for (const name of [spare, `.${spare}.${"0".repeat(32)}.tmp`, "notes.txt"]) {
    writeFileSync(`${path}.records/${name}`, "");
  }
  const { ino } = statSync(`${path}.records/${kept}`);
  await using cache = await openCache(path, { documents });
  await cache.delete(Counter, "removed");
  // The last of these writes the page that it replaces.
  for (const count of [6, 7, 7]) {
    await cache.replicate([{
      document: Counter,
      key: "replaced",
      record: { payload: fromHex(`910${count}`), storedAt: STAMP },
    }]);
  }
  const written = hash(encode(page("replaced", 7)));
  assert.deepEqual(pagesOf(path), [kept, `${written}.msgpack`, "notes.txt"].sort());
  assert.equal(statSync(`${path}.records/${kept}`).ino, ino);
  assert.deepEqual([unpack(path)[0], unpack(path)[2][1]], [HEADERS[5], ["replaced", ID, STAMP, fromHex(written)]]);
  assert.ok(!existsSync(`${path}.lock`));
});

test("a refresh reads only the pages that have changed", async () => {
  using folder = temporaryFolder();
  const path = folder.file();
  writeStore(path, 4, [page("a"), page("b")]);
  await using one = await openCache(path, { documents });
  await using other = await openCache(path, { documents });
  rmSync(`${path}.records/${hash(encode(page("a")))}.msgpack`);
  await other.put(Counter, "b", { count: 6 });
  await one.refresh();
  assert.deepEqual([one.get(Counter, "a"), one.get(Counter, "b")], [{ count: 5 }, { count: 6 }]);
});

test("pages without a manifest are reported, and never collected", async () => {
  using folder = temporaryFolder();
  const path = folder.file();
  await using early = await openCache(directoryStore(path), { documents });
  cpSync(vector("later/directory.cc.records"), `${path}.records`, { recursive: true });
  const expected = { code: "damaged", message: /is missing, but .* holds pages \(7\)/ };
  await assert.rejects(openCache(path, { documents }), expected);
  await assert.rejects(early.put(Counter, "k", { count: 1 }), expected);
  await assert.rejects(copyStore(vector("single.cc"), path), expected);
  assert.deepEqual([pagesOf(path).length, existsSync(path)], [7, false]);
});

test("a page that is missing, altered or not as the manifest says refuses the whole store", async () => {
  const name = `${hash(encode(page("a")))}.msgpack`;
  const withRow = (path: string, row: unknown[]) => writeFileSync(path, encode([HEADERS[4], [ENTRY], [row]]));
  const digest = fromHex(name.slice(0, 64));
  for (
    const [harm, message] of [
      [(path) => rmSync(join(`${path}.records`, name)), /of "a" .* is missing/],
      [(path) => writeFileSync(join(`${path}.records`, name), encode(page("a", 6))), /has been altered/],
      [(path) => withRow(path, ["b", ID, STAMP, digest]), /another record/],
      [(path) => withRow(path, ["a", ID, "2020-01-01T00:00:00Z", digest]), /another record/],
      [(path) => withRow(path, ["a", ID, STAMP, digest.subarray(1)]), /no hash for "a"/],
      [(path) => writeStore(path, 4, [["a", ID, STAMP, fromHex(""), ["b", []]]]), /is a variant/],
      [(path) => writeStore(path, 4, [["a", ID, STAMP]]), /is damaged/],
    ] as [(path: string) => void, RegExp][]
  ) {
    using folder = temporaryFolder();
    writeStore(folder.file(), 4, [page("a")]);
    harm(folder.file());
    await assert.rejects(readStore(folder.file()), { code: "damaged", path: folder.file(), message });
  }
});

test("a manifest with damaged bytes opens or gives a CacheError, nothing else", async () => {
  using folder = temporaryFolder();
  const samples = ([1, 3, 4] as const).map((version) => {
    writeStore(folder.file(), version, [page("a")]);
    return new Uint8Array(readFileSync(folder.file()));
  });
  for (const bytes of await fc.sample(mutations(samples), { seed: 3, numRuns: 200 })) {
    writeFileSync(folder.file(), bytes);
    const outcome = await readStore(directoryStore(folder.file())).catch((error) => error);
    assert.ok(outcome.records || outcome instanceof CacheError && outcome.code !== "io", outcome);
  }
});

test("each kind of store refuses the other, and a directory refuses what it cannot hold", async () => {
  using folder = temporaryFolder();
  await assert.rejects(readStore(fileStore(vector("directory.cc"))), {
    code: "unsupported_format",
    message: /manifest/,
  });
  await assert.rejects(readStore(directoryStore(vector("single.cc"))), {
    code: "unsupported_format",
    message: /single/,
  });
  const target = directoryStore(folder.file());
  await assert.rejects(copyStore(vector("later/variants.cc"), target), { code: "unsupported_format", key: "v1" });
  const repeated = [page("k"), ["k", "other", STAMP, fromHex("90")]];
  writeFileSync(folder.file("repeated.cc"), encode(["cultcache.store.v1", [ENTRY, ENTRY.with(0, "other")], repeated]));
  await assert.rejects(copyStore(folder.file("repeated.cc"), target), { code: "key_conflict", key: "k" });
  assert.ok(!existsSync(folder.file()));
});

test("the pages may be in a folder of the caller's choice", async () => {
  using folder = temporaryFolder();
  const store = directoryStore(folder.file("in/store.cc"), { folder: folder.file("pages") });
  assert.equal(await copyStore(vector("single.cc"), store), 7);
  assert.deepEqual([readdirSync(folder.file("in")), readdirSync(folder.file("pages")).length], [["store.cc"], 8]);
  assert.deepEqual(await bytesIn(store), await bytesIn(vector("single.cc")));
});

test("a reader that commits overtake starts over, and sees one state", { timeout: 30_000 }, async () => {
  using folder = temporaryFolder();
  writeStore(folder.file(), 4, Array.from({ length: 1500 }, (_, n) => page(`${n}`)));
  await using writer = await openCache(folder.file(), { documents });
  let isReading = true;
  const writing = (async () => {
    for (let count = 10; isReading; count++) {
      await writer.batch((batch) => ["0", "999"].forEach((key) => batch.put(Counter, key, { count })));
    }
  })();
  try {
    for (let round = 0; round < 4; round++) {
      await using reader = await openCache(folder.file(), { documents });
      assert.deepEqual(reader.get(Counter, "0"), reader.get(Counter, "999"));
    }
  } finally {
    isReading = false;
    await writing;
  }
});

const noFlock = spawnSync("flock", ["--version"]).status === 0 ? false : "flock(1) is not installed";
test("a commit waits for the lock that C# takes", { skip: noFlock }, async () => {
  using folder = temporaryFolder();
  writeStore(folder.file(), 4, [page("a")]);
  const holder = spawn("flock", [`${folder.file()}.records/.commit.lock`, "sh", "-c", "echo held; cat"]);
  await once(holder.stdout, "data");
  await using cache = await openCache(folder.file(), { documents, lockTimeoutMs: 30 });
  const refusal = await cache.put(Counter, "b", { count: 1 }).catch((error) => error);
  holder.stdin.end();
  await once(holder, "close");
  assert.equal(refusal?.code, "lock_timeout");
  await cache.put(Counter, "b", { count: 1 });
});
