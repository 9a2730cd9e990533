/** What a cache promises on every kind of store. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { encode } from "@msgpack/msgpack";
import * as fc from "fast-check";
import {
  type AnyDocument,
  type BackingStore,
  c,
  type Cache,
  copyStore,
  defineDocument,
  openCache,
  readStore,
} from "../../cache/mod.ts";
import { fromHex, projectPath, temporaryFolder, toHex } from "./files.ts";
import { Counter, NewerNote, Note, note, starred, unweighted, weighted } from "./notes.ts";

/** Makes an empty store, which is removed when the result is disposed. */
export type StoreFactory = () => Promise<{ store: BackingStore } & (Disposable | AsyncDisposable)>;

const STAMP = "2026-06-12T12:20:02Z";
const User = defineDocument("demo.user", c.slots("User", { email: c.slot(0, c.string) }), {
  indexes: { email: { member: "email", unique: true } },
});
const Settings = defineDocument("demo.settings", Counter.codec, { global: true });
const documents = [Note, Counter, User, Settings];
const counts = (cache: Cache) => Object.fromEntries(cache.records(Counter).map(({ key, value }) => [key, value.count]));
const outcomes = async (writes: Promise<unknown>[]) =>
  (await Promise.allSettled(writes)).map((result) => result.status === "rejected" ? result.reason.code : "stored");

/** Keeps a copy of the counters from the cache's commits alone, and checks it against the cache at each one. */
function mirror(cache: Cache) {
  const state = { counts: counts(cache), faults: [] as unknown[] };
  cache.watch(({ changes }) => {
    try {
      for (const { key, record, previous } of changes) {
        assert.equal(previous && Counter.codec.decode(previous.payload).value.count, state.counts[key]);
        if (record) state.counts[key] = Counter.codec.decode(record.payload).value.count;
        else delete state.counts[key];
      }
      assert.deepEqual(state.counts, counts(cache));
    } catch (fault) {
      state.faults.push(fault);
    }
  });
  return state;
}

/** Registers the tests, each with a store of its own. `label` starts their titles. */
export function storeContract(label: string, createStore: StoreFactory) {
  type Open = (types?: AnyDocument[]) => Promise<Cache>;
  function promises(title: string, check: (open: Open, store: BackingStore) => Promise<void>) {
    test(`${label}: ${title}`, { timeout: 60_000 }, async () => {
      await using stack = new AsyncDisposableStack();
      const { store } = stack.use(await createStore());
      await check(async (types = documents) => stack.use(await openCache(store, { documents: types })), store);
    });
  }

  promises("what was put is there after reopening, and what was deleted is not", async (open) => {
    const keys = ["foo", "Foo", "foo/bar", "a:b", "__proto__", "../é 🚫", "\ue000", "\ufeffbom", "nul\0", "'; --"];
    keys.push(Array.from({ length: 200 }, (_, n) => createHash("sha256").update(`${n}`).digest("hex")).join());
    const cache = await open();
    assert.deepEqual(cache.rawRecords(), []);
    await Promise.all([...keys, "gone"].map((key) => cache.put(Note, key, note(key))));
    assert.deepEqual([await cache.delete(Note, "gone"), await cache.delete(Note, "gone")], [true, false]);
    const written = new Set(cache.rawRecords());
    await cache.close();
    const reopened = await open();
    assert.deepEqual(new Set(reopened.rawRecords()), written);
    assert.deepEqual(keys.map((key) => reopened.get(Note, key)), keys.map(note));
  });

  promises("a write keeps what others wrote, and a refresh picks it up", async (open) => {
    const [one, other] = [await open(), await open()];
    await one.put(Counter, "a", { count: 1 });
    await other.put(Counter, "b", { count: 2 });
    assert.deepEqual(counts(other), { a: 1, b: 2 });
    await other.delete(Counter, "a");
    await one.refresh();
    assert.deepEqual(counts(one), { b: 2 });
  });

  promises("updates from several caches at once lose no edit", async (open) => {
    const caches = [await open(), await open(), await open()];
    await Promise.all(
      caches.flatMap((cache) => [cache, cache]).map(async (cache) => {
        for (let n = 0; n < 5; n++) await cache.update(Counter, "n", (now) => ({ count: (now?.count ?? 0) + 1 }));
      }),
    );
    assert.deepEqual(counts(await open()), { n: 30 });
  });

  promises("of writes that expect one version, exactly one is stored", async (open, store) => {
    const caches = [await open(), await open()];
    const race = async (ifVersion: string | null) =>
      (await outcomes(caches.map((cache, count) => cache.put(Counter, "k", { count }, { ifVersion })))).sort();
    assert.deepEqual(await race(caches[0].version(Counter, "k")), ["stored", "version_conflict"]);
    const expected = createHash("sha256").update((await readStore(store)).records[0].encoded).digest("hex");
    assert.deepEqual(caches.map((cache) => cache.version(Counter, "k")), [expected, expected]);
    assert.deepEqual(await race(expected), ["stored", "version_conflict"]);
    const actual = (await open()).version(Counter, "k");
    const conflict = { code: "version_conflict", key: "k", expected, actual };
    await assert.rejects(caches[0].delete(Counter, "k", { ifVersion: expected }), conflict);
    assert.equal(await caches[1].delete(Counter, "k", { ifVersion: actual }), true);
    await assert.rejects(caches[0].putRaw(Counter, "k", fromHex("9101"), { ifVersion: expected }), { actual: null });
  });

  promises("keys, unique values and globals stay single across caches", async (open) => {
    const [one, other] = [await open(), await open()];
    for (
      const [race, refusal] of [
        [() => [one.put(Counter, "k", { count: 1 }), other.put(Note, "k", note("x"))], "key_conflict"],
        [() => [one.put(User, "u", { email: "a@b" }), other.put(User, "v", { email: "a@b" })], "index_conflict"],
        [() => [one.put(Settings, "s", { count: 1 }), other.put(Settings, "t", { count: 2 })], "key_conflict"],
      ] as const
    ) assert.deepEqual((await outcomes(race())).sort(), [refusal, "stored"]);
    assert.equal((await open()).rawRecords().length, 3);
  });

  promises("a batch is stored whole or not at all, beside the writes that share its commit", async (open) => {
    const cache = await open();
    const move = (amount: number) =>
      cache.batch((batch) => {
        batch.update(Counter, "to", (now) => ({ count: (now?.count ?? 0) + amount }));
        const left = batch.get(Counter, "from")!.count - amount;
        if (left < 0) throw Object.assign(new Error(), { code: "overdrawn" });
        batch.put(Counter, "from", { count: left });
      });
    const writes = [cache.put(Counter, "from", { count: 5 }), move(3), move(3), move(1)];
    assert.deepEqual(await outcomes(writes), ["stored", "stored", "overdrawn", "stored"]);
    assert.deepEqual(counts(await open()), { from: 1, to: 4 });
  });

  promises("an older build cannot change what a newer one wrote a moment ago", async (open) => {
    const [older, newer] = [await open(), await open([NewerNote])];
    await older.put(Note, "slot", note("old"));
    await Promise.all([newer.put(NewerNote, "slot", weighted), newer.put(NewerNote, "arm", starred)]);
    const before = new Set(newer.rawRecords());
    for (const key of ["slot", "arm"]) {
      const writes = [
        older.put(Note, key, note("x")),
        older.putRaw(Note, key, NewerNote.codec.encode(weighted)),
        older.update(Note, key, () => note("x")),
        older.delete(Note, key),
        older.batch((batch) => [batch.put(Counter, "first", { count: 1 }), batch.delete(Note, key)]),
      ];
      assert.deepEqual(await outcomes(writes), writes.map(() => "read_only"));
    }
    assert.deepEqual([older.get(Note, "slot"), counts(older)], [unweighted, {}]);
    await older.put(Counter, "mine", { count: 1 });
    assert.deepEqual(new Set((await open()).rawRecords(Note)), before);
  });

  promises("replicated changes keep their bytes, and replace read-only records", async (open) => {
    const cache = await open();
    const raw = (payload: Uint8Array) => ({ payload, storedAt: STAMP });
    const [slot, arm] = [weighted, starred].map((value) => raw(NewerNote.codec.encode(value)));
    await cache.replicate([{ document: Note, key: "a", record: slot }, { document: Note, key: "b", record: arm }]);
    await cache.replicate([
      { document: Note, key: "a", record: arm },
      { document: "other.thing", key: "b", record: raw(fromHex("c1")) },
      { document: Note, key: "b", record: undefined },
    ]);
    const clashing = [{ document: Note, key: "c", record: slot }, { document: Note, key: "b", record: slot }];
    await assert.rejects(cache.replicate(clashing), { code: "key_conflict", key: "b" });
    assert.deepEqual(
      new Set((await open()).rawRecords()),
      new Set([{ key: "a", schemaId: "demo.note", ...arm }, {
        key: "b",
        schemaId: "other.thing",
        ...raw(fromHex("c1")),
      }]),
    );
  });

  promises("every listener can follow random writes from two caches with no gap or repeat", async (open) => {
    const caches = [await open(), await open()];
    const mirrors = caches.map(mirror);
    const edit = fc.tuple(fc.constantFrom("a", "b", "c", "d"), fc.option(fc.nat(99), { freq: 3 }));
    const round = fc.array(fc.tuple(fc.nat(1), fc.array(edit, { maxLength: 3 })), { maxLength: 5 });
    for (const writes of await fc.sample(round, { seed: 4, numRuns: 20 })) {
      await Promise.all(writes.map(([writer, edits]) =>
        caches[writer].batch((batch) => {
          for (const [key, count] of edits) {
            count === null ? batch.delete(Counter, key) : batch.put(Counter, key, { count });
          }
        })
      ));
    }
    await Promise.all(caches.map((cache) => cache.refresh()));
    const expected = { counts: counts(await open()), faults: [] };
    assert.deepEqual(mirrors, [expected, expected]);
  });

  promises("a copy in, a write and a copy out change no other byte, and v3 stays v3", async (open, store) => {
    using folder = temporaryFolder();
    const hex = (value: unknown) => toHex(encode(value));
    const counterEntry = hex(["sha256:ab", "demo.counter", "v", "h", "{}", ["sha256:ab", "listed"], []]);
    const records = [
      hex(["a", "listed", STAMP, [0x91, 5]]),
      hex(["f", "sha256:ab", STAMP, fromHex("9106")]),
      // A directory store holds no key twice.
      `dc0004 d901${label === "directory" ? "67" : "66"} a178 a174 c600000005ca3f800000`,
    ];
    const wideEntry = "dc0008 d90178 a178 a0 a0 a0 91a178 90 ca3f800000";
    const file = fromHex(`93 ${hex("cultcache.store.v3")} 92 ${counterEntry} ${wideEntry} 93 ${records.join("")}`);
    writeFileSync(folder.file(), file);
    await assert.rejects(copyStore(folder.file("mistyped.cc"), store), { code: "io" });
    assert.equal(await copyStore(folder.file(), store), 3);
    await assert.rejects(copyStore(folder.file(), store), { code: "not_empty" });
    const cache = await open();
    assert.deepEqual(counts(cache), { a: 5, f: 6 });
    await cache.put(Note, "passing", note("x"));
    await cache.delete(Note, "passing");
    await copyStore(store, folder.file("copy.cc"));
    assert.equal(toHex(readFileSync(folder.file("copy.cc"))), toHex(file));
  });

  promises("a write keeps the lock until its decision has settled", async (open, store) => {
    const cache = await open();
    await using stack = new AsyncDisposableStack();
    const session = stack.adopt(await store.open(() => {}), (session) => session.close());
    let put: Promise<void> | undefined;
    await session.write(async () => {
      put = cache.put(Counter, "k", { count: 1 });
      await new Promise((resolve) => setTimeout(resolve, 30));
      assert.deepEqual(counts(cache), {});
      return undefined;
    });
    await put;
    assert.deepEqual(counts(cache), { k: 1 });
  });

  if (label === "directory") return;
  promises("variants go in and come out as their own bytes, under the header that they need", async (_, store) => {
    using folder = temporaryFolder();
    const original = projectPath("vectors/csharp-stores/later/variants.cc");
    await copyStore(original, store);
    await copyStore(store, folder.file());
    assert.equal(toHex(readFileSync(folder.file())), toHex(readFileSync(original)));
  });
}
