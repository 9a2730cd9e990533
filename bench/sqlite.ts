/**
 * Times the SQLite store: one put in a small and a large store, and many writers beside Deno KV and beside one
 * `node:sqlite` transaction for each put. Arguments narrow the run to the parts `size` and `concurrent`.
 */

import process from "node:process";
import { DatabaseSync } from "node:sqlite";
import { type DocumentType, openCache } from "../cache/mod.ts";
import { sqliteStore } from "../cache/stores/sqlite.ts";
import { temporaryFolder } from "../tests/support/files.ts";
import { GameItem, readCorpus } from "../tests/support/game_item.ts";
import { elapsedMs, Player, playerOf, rate, round } from "./database_work.ts";
import { Item, keyOf } from "./store_items.ts";
import { median, ratioText } from "./timing.ts";

const ROUNDS = 7;
const anyKey = (count: number): string => keyOf(Math.floor(Math.random() * count));

/** One awaited put at a time, to a small and a large store in turn. */
async function size(): Promise<void> {
  using folder = temporaryFolder();
  await using stack = new AsyncDisposableStack();
  const stores = [];
  for (const count of [1000, 1_000_000]) {
    const open = () => openCache(sqliteStore(folder.file(`${count}.db`)), { documents: [Player] });
    let cache = await open();
    for (let first = 0; first < count; first += 50_000) {
      await cache.batch((batch) => {
        for (let at = first; at < Math.min(count, first + 50_000); at++) batch.put(Player, keyOf(at), playerOf(at));
      });
    }
    await cache.close();
    const openMs = await elapsedMs(async () => cache = stack.use(await open()));
    await cache.put(Player, keyOf(0), playerOf(0));
    stores.push({ count, cache, openMs, replacing: [] as number[], adding: [] as number[] });
  }
  // Each sample is the mean of many puts, so that it includes the checkpoints which only some of them pay for.
  const puts = 400;
  for (let turn = 0; turn < ROUNDS; turn++) {
    for (const { count, cache, replacing, adding } of stores) {
      const added = Array.from({ length: puts }, (_, at) => keyOf(count + at));
      for (const [samples, keys] of [[replacing, added.map(() => anyKey(count))], [adding, added]] as const) {
        const putAll = async (): Promise<void> => {
          for (const key of keys) await cache.put(Player, key, playerOf(turn));
        };
        samples.push(await elapsedMs(putAll) / puts);
      }
      await Promise.all(added.map((key) => cache.delete(Player, key)));
    }
  }
  const [small] = stores;
  console.table(stores.map(({ count, openMs, replacing, adding }) => ({
    records: count,
    "open, ms": round(openMs),
    "replacing put, ms": round(median(replacing)),
    "÷ small": ratioText(replacing, small.replacing),
    "adding put, ms": round(median(adding)),
    "that ÷ small": ratioText(adding, small.adding),
  })));
}

async function concurrentRows<T>(document: DocumentType<T>, valueOf: (index: number) => T): Promise<object[]> {
  using folder = temporaryFolder();
  await using cache = await openCache(sqliteStore(folder.file("store.db")), { documents: [document] });
  using plain = new DatabaseSync(folder.file("plain.db"));
  plain.exec(
    "pragma journal_mode = wal; pragma synchronous = full; create table plain (key text primary key, payload)",
  );
  const upsert = plain.prepare("insert into plain values (?, ?) on conflict do update set payload = excluded.payload");
  using kv = "Deno" in globalThis ? await Deno.openKv(folder.file("kv.db")) : undefined;
  const bytesOf = (index: number): Uint8Array => document.codec.encode(valueOf(index)).slice();
  const jobs: Record<string, (index: number) => Promise<unknown>> = {
    ours: (index) => cache.put(document, anyKey(10_000), valueOf(index)),
    transactions: (index) => Promise.resolve(upsert.run(anyKey(10_000), bytesOf(index))),
    ...kv && { "Deno KV": (index) => kv.set([anyKey(10_000)], bytesOf(index)) },
  };
  const rows = [];
  for (const writers of [64, 1]) {
    const samples = Object.values(jobs).map((): number[] => []);
    for (let turn = 0; turn < ROUNDS; turn++) {
      for (const [index, job] of Object.values(jobs).entries()) samples[index].push(await rate(writers, job));
    }
    const ratios = Object.keys(jobs).map((name, index) => [`÷ ${name}`, ratioText(samples[0], samples[index])]);
    rows.push({
      document: document.name,
      writers,
      "puts/s": round(median(samples[0])),
      ...Object.fromEntries(ratios.slice(1)),
    });
  }
  return rows;
}

async function concurrent(): Promise<void> {
  const items = readCorpus("game-items").map((payload) => GameItem.decode(payload).value);
  console.table([
    ...await concurrentRows(Player, playerOf),
    ...await concurrentRows(Item, (index) => items[index % items.length]),
  ]);
}

const asked = process.argv.slice(2);
console.log(navigator.userAgent);
for (const part of [size, concurrent]) if (asked.length === 0 || asked.includes(part.name)) await part();
