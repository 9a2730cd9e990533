import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { c, defineDocument, openCache } from "../mod.ts";
import { fromHex, temporaryFolder } from "./support/files.ts";
import { Counter, NewerNote, Note, note, starred, unweighted, weighted } from "./support/notes.ts";

const documents = [Note, Counter];

test("what was put is there after reopening, and what was deleted is not", async () => {
  using folder = temporaryFolder();
  const path = folder.file("saves/slot 1/store.cc");
  const keys = ["foo", "Foo", "foo/bar", "a:b", "__proto__", "../é 🚫", "\ufeffbom"];
  {
    await using cache = await openCache(path, { documents });
    await Promise.all([...keys, "gone"].map((key) => cache.put(Note, key, note(key))));
    await cache.put(Counter, "n", { count: 1 });
    assert.deepEqual([await cache.delete(Note, "gone"), await cache.delete(Note, "gone")], [true, false]);
  }
  await using cache = await openCache(pathToFileURL(path), { documents });
  assert.deepEqual(
    cache.records(Note).map(({ key, value }) => [key, value]),
    keys.toSorted().map((key) => [key, note(key)]),
  );
  assert.deepEqual([cache.get(Counter, "n"), cache.get(Note, "n"), cache.get(Note, "gone")], [
    { count: 1 },
    undefined,
    undefined,
  ]);
});

test("opening and reading create no file", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  assert.deepEqual(cache.records(Note), []);
  assert.deepEqual(readdirSync(folder.path), []);
});

test("values and payloads that went in or came out can be changed without changing the store", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  const value = note("kept");
  const payload = Note.codec.encode(value);
  const writes = [cache.put(Note, "a", value), cache.putRaw(Note, "b", payload)];
  value.title = "changed";
  payload.fill(0);
  await Promise.all(writes);
  cache.get(Note, "a")!.title = "changed";
  for (const record of cache.rawRecords()) record.payload.fill(0);
  assert.deepEqual(cache.records(Note).map((record) => record.value), [note("kept"), note("kept")]);
});

test("writes apply in call order, and a refused one does not fail those that share its commit", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  const [first, conflict, second] = await Promise.allSettled([
    cache.put(Note, "k", note("first")),
    cache.put(Counter, "k", { count: 1 }),
    cache.put(Note, "k", note("second")),
  ]);
  assert.deepEqual([first.status, second.status], ["fulfilled", "fulfilled"]);
  assert.equal(conflict.status === "rejected" && conflict.reason.code, "key_conflict");
  assert.deepEqual(cache.get(Note, "k"), note("second"));
});

test("a newer build's record reads, is never changed, and keeps its bytes through other writes", async () => {
  using folder = temporaryFolder();
  await using newer = await openCache(folder.file(), { documents: [NewerNote] });
  await Promise.all([newer.put(NewerNote, "slot", weighted), newer.put(NewerNote, "arm", starred)]);
  await using older = await openCache(folder.file(), { documents });
  const before = older.rawRecords();

  const readOnly = { type: "Mark", carried: 2, declared: 1, count: 1 };
  assert.deepEqual([older.get(Note, "slot"), older.record(Note, "slot")!.readOnly], [unweighted, readOnly]);
  assert.throws(() => older.get(Note, "arm"), { code: "unreadable", key: "arm", message: /union Marks, found key 7/ });
  assert.deepEqual(older.records(Note).map(({ key }) => key), ["arm", "slot"]);
  await assert.rejects(older.put(Note, "slot", unweighted), { name: "CacheError", code: "read_only", readOnly });
  for (const key of ["slot", "arm"]) {
    await assert.rejects(older.put(Note, key, note("x")), { code: "read_only", key });
    await assert.rejects(older.putRaw(Note, key, NewerNote.codec.encode(weighted)), { code: "read_only", key });
    await assert.rejects(older.delete(Note, key), { code: "read_only", key });
  }

  await older.put(Note, "z", note("mine"));
  await using reopened = await openCache(folder.file(), { documents: [NewerNote] });
  assert.deepEqual(reopened.rawRecords().slice(0, 2), before);
  assert.deepEqual(reopened.get(NewerNote, "slot"), weighted);
});

test("a record that a newer build wrote after we opened the store is protected too", async () => {
  using folder = temporaryFolder();
  await using older = await openCache(folder.file(), { documents });
  await using newer = await openCache(folder.file(), { documents: [NewerNote] });
  await older.put(Note, "k", note("old"));
  await newer.put(NewerNote, "k", weighted);
  await assert.rejects(older.put(Note, "k", note("edit")), { code: "read_only" });
  assert.deepEqual(older.get(Note, "k"), unweighted);
});

test("a raw put is refused only if it lacks a slot that the stored record carries", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents: [NewerNote] });
  const short = Note.codec.encode(unweighted);
  await cache.putRaw(NewerNote, "k", short);
  await cache.putRaw(NewerNote, "k", short);
  await cache.put(NewerNote, "k", weighted);
  await assert.rejects(cache.putRaw(NewerNote, "k", short), { code: "would_drop_slots", message: /weight \(key 1\)/ });
  assert.deepEqual(cache.get(NewerNote, "k"), weighted);
  await cache.putRaw(NewerNote, "k", Note.codec.encode(note("no marks")));
});

test("a replacing stamp is in C#'s form and later than the one that it replaces", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  await cache.putRaw(Counter, "k", fromHex("9101"), { storedAt: "2999-01-01T01:00:00.5+01:00" });
  await cache.put(Counter, "k", { count: 2 });
  assert.equal(cache.record(Counter, "k")!.storedAt, "2999-01-01T00:00:00.5000001+00:00");
  for (
    const storedAt of [
      "",
      "2026-02-30T00:00:00Z",
      "2026-01-01t00:00:00Z",
      "2026-01-01T00:00:60Z",
      "2026-01-01T00:00:00",
    ]
  ) {
    await assert.rejects(cache.putRaw(Counter, "k", fromHex("9101"), { storedAt }), { code: "invalid_stamp" });
  }
});

test("a renamed document finds its records through compatibleSchemaIds", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  await cache.put(Counter, "k", { count: 3 });
  const Tally = defineDocument("demo.tally", Counter.codec, { compatibleSchemaIds: ["demo.counter"] });
  await using renamed = await openCache(folder.file(), { documents: [Tally] });
  assert.deepEqual(renamed.get(Tally, "k"), { count: 3 });
});

test("misuse is refused with a typed error and stores nothing", async () => {
  using folder = temporaryFolder();
  const cache = await openCache(folder.file(), { documents: [Counter] });
  await assert.rejects(cache.put(Counter, "k", { count: 1.5 }), { name: "CodecError", path: ["count"] });
  await assert.rejects(cache.putRaw(Counter, "k", fromHex("91c0")), { name: "CodecError" });
  for (const key of ["", "\ud800"]) {
    await assert.rejects(cache.put(Counter, key, { count: 1 }), { code: "invalid_key" });
  }
  await assert.rejects(cache.put(Note, "k", note("x")), { code: "unknown_document" });
  assert.throws(() => cache.records(Counter, "k" as never), { code: "invalid_key" });
  await assert.rejects(openCache(folder.file(), { documents: [Counter.codec as never] }), /defineDocument/);
  const stop = new AbortController();
  const withdrawn = cache.put(Counter, "k", { count: 1 }, { signal: stop.signal });
  stop.abort();
  await assert.rejects(withdrawn, { name: "AbortError" });
  await cache.close();
  await assert.rejects(cache.put(Counter, "k", { count: 1 }), { code: "closed" });
  assert.throws(() => readFileSync(folder.file()), { code: "ENOENT" });
  await assert.rejects(openCache(folder.file(), { documents: [Note, NewerNote] }), /"demo.note" twice/);
  assert.throws(() => defineDocument("demo.nil", c.nullable(Counter.codec)), { code: "bad_declaration" });
});

test("a store that is removed under an open cache is not started again from nothing", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  await cache.put(Counter, "kept", { count: 1 });
  rmSync(folder.file());
  await assert.rejects(cache.put(Counter, "new", { count: 2 }), { code: "io", message: /has been removed/ });
  assert.deepEqual(cache.records(Counter).map(({ key }) => key), ["kept"]);
});

test("close waits for writes that nobody awaited", async () => {
  using folder = temporaryFolder();
  const cache = await openCache(folder.file(), { documents });
  void cache.put(Counter, "k", { count: 1 });
  await cache.close();
  assert.deepEqual((await openCache(folder.file(), { documents })).get(Counter, "k"), { count: 1 });
});
