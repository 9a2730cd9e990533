import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import * as fc from "fast-check";
import { isStamp, nextStamp } from "../../cache/stamp.ts";
import { c, DateTime, defineDocument, memoryStore, openCache } from "../../mod.ts";
import { fromHex, temporaryFolder } from "../support/files.ts";
import { Counter, NewerNote, Note, note, starred, unweighted, weighted } from "../support/notes.ts";

const documents = [Note, Counter];

test("a path may be a URL, and its missing folders are made by the first write", async () => {
  using folder = temporaryFolder();
  const path = folder.file("saves/slot 1/store.cc");
  await using cache = await openCache(path, { documents });
  await cache.put(Counter, "n", { count: 1 });
  await using reopened = await openCache(pathToFileURL(path), { documents });
  assert.deepEqual([reopened.getAll(Counter), reopened.get(Note, "n")], [[{ count: 1 }], undefined]);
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
  assert.throws(() => older.getAll(Note), { code: "unreadable", key: "arm" });
  const [arm, slot] = older.readOnlyRecords();
  assert.deepEqual([arm.key, slot.key, slot.document, slot.reason.readOnly], ["arm", "slot", Note, readOnly]);
  assert.match(arm.reason.message, /union Marks, found key 7/);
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

test("a batch's function must finish at once, and its batch cannot be used later", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  const waiting = cache.batch(async (batch) => {
    batch.put(Counter, "early", { count: 1 });
    await undefined;
    batch.put(Counter, "late", { count: 1 });
  });
  await assert.rejects(waiting, /must not be async/);
  await assert.rejects(cache.update(Counter, "k", () => Promise.resolve({ count: 1 }) as never), /must not be async/);
  const kept = await cache.batch((batch) => batch);
  assert.throws(() => kept.put(Counter, "k", { count: 1 }), { code: "closed" });
  await assert.rejects(cache.batch((batch) => batch.get(NewerNote, "k")), { code: "unknown_document" });
  assert.deepEqual(cache.rawRecords(), []);
});

test("writes that are made together share one commit", async () => {
  const store = memoryStore();
  const session = await store.open(() => {});
  await session.read();
  await using cache = await openCache(store, { documents });
  await Promise.all(Array.from({ length: 100 }, (_, count) => cache.put(Counter, `${count % 40}`, { count })));
  assert.deepEqual((await session.read()).commits.map((changes) => changes.length), [40]);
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

test("stamps are judged and ordered as Temporal does it", async () => {
  const two = (max: number) => fc.noBias(fc.nat(max)).map((value) => String(value).padStart(2, "0"));
  const year = fc.constantFrom("0001", "1900", "2000", "2999", "3004", "9999");
  const fraction = fc.constantFrom("", ".5", ".9999999", ".123456789", ".0009999");
  const offset = fc.constantFrom("Z", "+00:00", "-23:59", "+23:59", "+24:00", "+01:60");
  const month = fc.oneof(two(13), fc.constantFrom("01", "02", "12"));
  const day = fc.oneof(two(32), fc.constantFrom("01", "29", "30", "31"));
  const stamps = fc.tuple(year, month, day, two(24), two(60), fraction, offset)
    .map(([year, month, day, hour, minute, ...rest]) => `${year}-${month}-${day}T${hour}:${minute}:59${rest.join("")}`);
  await fc.assert(
    fc.asyncProperty(stamps, async (text) => {
      const time = await Promise.try(() => DateTime.from(text)).catch(() => undefined);
      assert.equal(isStamp(text), time !== undefined);
      if (!time || text < "2999" || time.toString() > "9999-12-31T23:59:59.9") return;
      assert.deepEqual(DateTime.from(nextStamp(text)), DateTime.from(time.toInstant().add({ nanoseconds: 100 })));
    }),
    { seed: 2, numRuns: 3000 },
  );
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
  assert.throws(() => cache.getAll(undefined as never), { code: "unknown_document" });
  await assert.rejects(openCache(folder.path, { documents }), { code: "io", message: /not a file/ });
  await assert.rejects(openCache(folder.file(), { documents, refreshEveryMs: 0 }), { code: "invalid_option" });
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

test("a condition that is misplaced or misspelt is refused, and nothing is written", async () => {
  await using cache = await openCache(memoryStore(), { documents: [Counter] });
  await assert.rejects(cache.put(Counter, "k", { count: 1 }, "abc" as never), /options must be an object/);
  await assert.rejects(
    cache.update(Counter, "k", () => ({ count: 1 }), { ifversion: "abc" } as never),
    /mean ifVersion/,
  );
  const write = cache.batch((batch) => batch.put(Counter, "k", { count: 1 }), { ifVersion: "abc" } as never);
  await assert.rejects(write, { code: "unknown_option", option: "ifVersion" });
  const inner = cache.batch((batch) => batch.delete(Counter, "k", { ifVersion: 3 } as never));
  await assert.rejects(inner, { code: "invalid_option", option: "ifVersion" });
  await assert.rejects(openCache(memoryStore(), { documents, refreshEvery: 5 } as never), /mean refreshEveryMs/);
  assert.throws(() => defineDocument("demo.typo", Counter.codec, { index: {} } as never), /mean indexes/);
  assert.deepEqual(cache.rawRecords(), []);
  const indexes = { count: { member: "count", uniqe: true } } as const;
  assert.throws(() => defineDocument("demo.typo", Counter.codec, { indexes }), /"uniqe"/);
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
  await using reopened = await openCache(folder.file(), { documents });
  assert.deepEqual(reopened.get(Counter, "k"), { count: 1 });
});

test("writes past maxWaitingBytes are refused, and there is room again after a commit or a withdrawal", async () => {
  await using cache = await openCache(memoryStore(), { documents, maxWaitingBytes: 3000 });
  const put = (key: string, length: number, signal?: AbortSignal) =>
    cache.put(Note, key, note("x".repeat(length)), { signal }).then(() => "stored", (error) => error.code);
  const outcomes = await Promise.all([put("a", 1500), put("b", 1500), put("c", 1), put("d", 1)]);
  assert.deepEqual(outcomes, ["stored", "overloaded", "stored", "overloaded"]);
  const stop = new AbortController();
  void put("e", 2000, stop.signal);
  stop.abort();
  assert.equal(await put("f", 9000), "stored");
  assert.deepEqual(cache.records(Note).map(({ key }) => key), ["a", "c", "f"]);
});

test("a write through the cache inside a batch fails the batch, and neither is stored", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  const nested = cache.batch((batch) => {
    batch.put(Counter, "a", { count: 1 });
    void cache.put(Counter, "b", { count: 1 });
  });
  await assert.rejects(nested, { code: "nested_write" });
  await cache.put(Counter, "c", { count: 1 });
  assert.deepEqual(cache.rawRecords().map(({ key }) => key), ["c"]);
});
