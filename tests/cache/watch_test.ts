import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { type BackingStore, type Cache, CacheError, memoryStore, openCache } from "../../mod.ts";
import { temporaryFolder } from "../support/files.ts";
import { Counter, Note, note } from "../support/notes.ts";

const documents = [Counter];

/** A line for each commit. */
function log(cache: Cache) {
  const lines: string[] = [];
  cache.watch(({ changes }) => lines.push(changes.map(({ kind, key }) => `${kind} ${key}`).join()));
  return lines;
}

test("a listener hears of each atomic write in order, as it becomes visible and before its writer does", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  const lines = log(cache);
  cache.watch(() => lines.push(`sees ${cache.get(Counter, "a")?.count}`));
  const first = cache.put(Counter, "a", { count: 1 }).then(() => lines.push("resolved"));
  assert.equal(cache.get(Counter, "a"), undefined);
  await Promise.allSettled([
    first,
    cache.put(Counter, "a", { count: 9 }, { ifVersion: null }),
    cache.delete(Counter, "absent"),
    cache.batch((batch) => {
      for (const count of [2, 3]) batch.put(Counter, "a", { count });
      batch.put(Counter, "b", { count: 1 });
      batch.put(Counter, "passing", { count: 1 });
      batch.delete(Counter, "passing");
    }),
    cache.delete(Counter, "a"),
  ]);
  assert.deepEqual(lines, [
    "added a",
    "sees 1",
    "updated a,added b",
    "sees 3",
    "removed a",
    "sees undefined",
    "resolved",
  ]);
});

test("a listener that throws or edits payloads harms neither the store nor the next listener", async () => {
  const errors: unknown[] = [];
  await using cache = await openCache(memoryStore(), { documents, onError: (error) => errors.push(error) });
  const seen: number[] = [];
  cache.watch(({ changes }) => {
    changes[0].record!.payload.fill(0);
    throw "thrown";
  });
  cache.watch(() => Promise.reject("rejected"));
  cache.watch(({ changes }) => seen.push(Counter.codec.decode(changes[0].record!.payload).value.count));
  await cache.put(Counter, "a", { count: 1 });
  assert.deepEqual([cache.get(Counter, "a"), seen, errors], [{ count: 1 }, [1], ["thrown", "rejected"]]);
});

test("a listener that is added or disposed during a commit hears nothing of that commit", async () => {
  await using cache = await openCache(memoryStore(), { documents });
  let late: string[] = [];
  const first = cache.watch(() => {
    late = log(cache);
    for (const watch of [first, second]) watch[Symbol.dispose]();
  });
  const second = cache.watch(() => late.push("disposed"));
  await Promise.all(["a", "b"].map((key) => cache.put(Counter, key, { count: 1 })));
  assert.deepEqual(late, ["added b"]);
});

test("another process's changes to a file arrive as one commit, with foreign records and no unchanged ones", async () => {
  using folder = temporaryFolder();
  await using writer = await openCache(folder.file(), { documents: [Counter, Note] });
  await Promise.all(["same", "changed", "gone"].map((key) => writer.put(Counter, key, { count: 1 })));
  await using cache = await openCache(folder.file(), { documents, refreshEveryMs: 5 });
  const heard = Promise.withResolvers<unknown>();
  cache.watch(({ changes }) => heard.resolve(changes.map(({ kind, key, document }) => [kind, key, document])));
  await Promise.all([
    writer.put(Counter, "changed", { count: 2 }),
    writer.delete(Counter, "gone"),
    writer.put(Note, "foreign", note("x")),
  ]);
  assert.deepEqual(await heard.promise, [["removed", "gone", Counter], ["updated", "changed", Counter], [
    "added",
    "foreign",
    undefined,
  ]]);
});

test("a refresh that fails in the background is reported, and the cache keeps its records", async () => {
  using folder = temporaryFolder();
  const failed = Promise.withResolvers<unknown>();
  await using cache = await openCache(folder.file(), { documents, refreshEveryMs: 5, onError: failed.resolve });
  await cache.put(Counter, "a", { count: 1 });
  writeFileSync(folder.file(), "damage");
  assert.deepEqual([(await failed.promise as CacheError).code, cache.getAll(Counter)], ["damaged", [{ count: 1 }]]);
});

test("a write whose outcome is unknown rejects, and is then heard of once if it landed", async () => {
  const shared = memoryStore();
  const forgetful: BackingStore = {
    name: "a store that loses its answers",
    async open(wake) {
      const [session, unseen] = [await shared.open(wake), await shared.open(() => {})];
      return {
        ...session,
        async write(decide) {
          const write = decide(await session.read());
          await unseen.write(() => write);
          throw new CacheError("not_durable", "The answer was lost");
        },
      };
    },
  };
  await using cache = await openCache(forgetful, { documents });
  const lines = log(cache);
  await assert.rejects(cache.put(Counter, "a", { count: 1 }), { code: "not_durable" });
  assert.deepEqual(cache.get(Counter, "a"), { count: 1 });
  await cache.refresh();
  assert.deepEqual(lines, ["added a"]);
});

test("a session of a memory store that falls far behind is given everything afresh", async () => {
  const store = memoryStore();
  const session = await store.open(() => {});
  await session.read();
  await using cache = await openCache(store, { documents });
  for (let count = 0; count < 1100; count++) await cache.put(Counter, "a", { count });
  const { contents, commits } = await session.read();
  assert.deepEqual([contents!.records.map(({ payload }) => payload), commits], [[cache.rawRecords()[0].payload], []]);
});
