import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { type Cache, copyStore, openCache, readStore } from "../../../cache/mod.ts";
import { sqliteStore } from "../../../cache/stores/sqlite.ts";
import { projectPath, runtimeCommand, temporaryFolder } from "../../support/files.ts";
import { Counter, Note, note } from "../../support/notes.ts";
import { until } from "../../support/until.ts";

const documents = [Counter, Note];
const one = { count: 1 };
const timeout = 30_000;
const keysOf = (cache: Cache) => cache.rawRecords().map(({ key }) => key).sort();
const writeElsewhere = (path: string, prefix: string, count: number) =>
  execFileSync(...runtimeCommand(projectPath("tests/support/store_writer.ts"), path, prefix, `${count}`));

function query(path: string, text: string) {
  using database = new DatabaseSync(path);
  return database.prepare(text).all();
}

test("reading creates nothing, and closing leaves one file that its path opens", async () => {
  using folder = temporaryFolder();
  const path = folder.file("in/game.db");
  const cache = await openCache(sqliteStore(path), { documents });
  assert.deepEqual(readdirSync(folder.path), []);
  await cache.put(Counter, "k", one);
  await cache.close();
  assert.deepEqual(readdirSync(folder.file("in")), ["game.db"]);
  assert.equal(await copyStore(path, folder.file()), 1);
  await using byPath = await openCache(path, { documents });
  assert.deepEqual(byPath.get(Counter, "k"), one);
});

test("a cache hears unasked of another's first commit, and of another process's", { timeout }, async () => {
  using folder = temporaryFolder();
  const path = folder.file("game.db");
  await using follower = await openCache(sqliteStore(path), { documents });
  await using writer = await openCache(sqliteStore(path), { documents });
  await writer.put(Counter, "a", one);
  await until(() => keysOf(follower).length > 0);
  const heard: number[] = [];
  follower.watch(({ changes }) => heard.push(changes.length));
  writeElsewhere(path, "b", 3);
  await until(() => heard.length === 3);
  assert.deepEqual([heard, keysOf(follower)], [[2, 2, 2], ["a", "b-0", "b-1", "b-2", "total"]]);
});

test("opening a store by its path does not cost this process its locks on it", { timeout }, async () => {
  using folder = temporaryFolder();
  const path = folder.file("game.db");
  await using cache = await openCache(sqliteStore(path), { documents });
  await cache.put(Counter, "a", one);
  await readStore(path);
  // A process that took itself for the last user would remove the write-ahead log as it closed.
  writeElsewhere(path, "b", 1);
  assert.ok(existsSync(`${path}-wal`));
});

test("the log keeps to its limit, and a session from before its start reads everything", { timeout }, async () => {
  using folder = temporaryFolder();
  const store = sqliteStore(folder.file(), { maxLogBytes: 1000 });
  await using writer = await openCache(store, { documents });
  await writer.put(Counter, "gone", one);
  await using stack = new AsyncDisposableStack();
  const session = stack.adopt(await store.open(() => {}), (session) => session.close());
  await session.read();
  await writer.delete(Counter, "gone");
  for (let count = 0; count < 50; count++) await writer.put(Counter, "kept", { count });
  const [{ bytes }] = query(folder.file(), "select sum(length(changes)) as bytes from log");
  assert.ok(Number(bytes) > 300 && Number(bytes) < 1000, `${bytes} bytes`);
  assert.deepEqual((await session.read()).contents?.records.map(({ key }) => key), ["kept"]);
});

test("a batch of many pieces is one commit, and no record keeps much of it in memory", { timeout }, async () => {
  using folder = temporaryFolder();
  const store = sqliteStore(folder.file());
  await using writer = await openCache(store, { documents });
  await writer.put(Counter, "first", one);
  await using follower = await openCache(store, { documents });
  const heard: number[] = [];
  follower.watch(({ changes }) => heard.push(changes.length));
  await writer.batch((batch) => {
    for (let n = 0; n < 4100; n++) batch.put(Note, `${n}`, note("x".repeat(n === 7 ? 2e6 : 500)));
  });
  await follower.refresh();
  assert.deepEqual(heard, [4100]);
  const { records } = await readStore(store);
  assert.equal(records.length, 4101);
  assert.deepEqual(records.filter(({ source }) => source.buffer.byteLength > 65_536).map(({ key }) => key), ["7"]);
});

test("a write gives up on a held lock, which delays no reader", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(sqliteStore(folder.file(), { lockTimeoutMs: 30 }), { documents });
  await cache.put(Counter, "a", one);
  using holder = new DatabaseSync(folder.file());
  holder.exec("begin immediate");
  await assert.rejects(cache.put(Counter, "b", one), { code: "lock_timeout" });
  assert.equal((await readStore(folder.file())).records.length, 1);
  holder.exec("rollback");
  await cache.put(Counter, "b", one);
});

test("a writer that never pauses starves neither timers nor another writer", { timeout }, async () => {
  using folder = temporaryFolder();
  await using greedy = await openCache(sqliteStore(folder.file()), { documents });
  await using other = await openCache(sqliteStore(folder.file()), { documents });
  let isWaiting = true;
  setTimeout(() => other.put(Counter, "other", one).finally(() => isWaiting = false), 20);
  while (isWaiting) await greedy.put(Counter, "greedy", one);
  await greedy.refresh();
  assert.deepEqual(keysOf(greedy), ["greedy", "other"]);
});

test("a record past the limit fails alone, and a refused commit changes nothing", { timeout }, async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(sqliteStore(folder.file()), { documents });
  const record = { payload: new Uint8Array(128 << 20), storedAt: "2026-06-12T12:20:02Z" };
  const [large, small] = [cache.replicate([{ document: "blob", key: "big", record }]), cache.put(Counter, "a", one)];
  await assert.rejects(large, { code: "io", key: "big" });
  await small;
  query(folder.file(), "create trigger refuse before insert on log begin select raise(abort, 'refused'); end");
  await assert.rejects(cache.put(Note, "b", note("b")), { code: "io", message: /refused/ });
  query(folder.file(), "drop trigger refuse");
  await cache.put(Note, "c", note("c"));
  assert.deepEqual((await readStore(folder.file())).records.map(({ key }) => key), ["a", "c"]);
});

test("a store that has been removed refuses writes, which would be lost", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(sqliteStore(folder.file()), { documents, onError() {} });
  await cache.put(Counter, "a", one);
  rmSync(folder.file());
  await assert.rejects(cache.put(Counter, "b", one), { code: "io", message: /has been removed/ });
});

test("what is not a store of this build is refused, and left as it is", async () => {
  for (
    const [make, code, message] of [
      [(path) => query(path, "create table mine (a)"), "unsupported_format", /another program/],
      [
        (path) => writeFileSync(path, readFileSync(projectPath("vectors/release-0.1.0/store.cc"))),
        "damaged",
        /not a data/,
      ],
      ["update store set layout = 2", "unsupported_format", /layout 2/],
      ["delete from catalog", "damaged", /lacks the schema/],
      ["update records set record = x'00'", "damaged", /a record/],
      ["drop table log", "damaged", /no such table/],
    ] as [string | ((path: string) => void), string, RegExp][]
  ) {
    using folder = temporaryFolder();
    const store = sqliteStore(folder.file());
    if (typeof make === "string") {
      await copyStore(projectPath("vectors/release-0.1.0/store.cc"), store);
      query(folder.file(), make);
    } else make(folder.file());
    const before = readFileSync(folder.file());
    await assert.rejects(openCache(store, { documents }), { code, message, path: folder.file() });
    await assert.rejects(copyStore(projectPath("vectors/csharp-stores/single.cc"), store), { code, message });
    assert.deepEqual(readFileSync(folder.file()), before);
  }
  assert.throws(() => sqliteStore(":memory:"), /use memoryStore/);
});
