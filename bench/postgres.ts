/**
 * Times the PostgreSQL store against a server of its own. Arguments narrow the run to the parts `size`, `concurrent`
 * and `delay`, and to some numbers of concurrent writers.
 */

import process from "node:process";
import postgres from "postgres";
import { type AnyDocument, type Cache, type DocumentType, openCache } from "../cache/mod.ts";
import { postgresStore } from "../cache/stores/postgres.ts";
import { dial } from "../mesh/mod.ts";
import { GameItem, readCorpus } from "../tests/support/game_item.ts";
import { Counter } from "../tests/support/notes.ts";
import { startPostgres, startServerProcess } from "../tests/support/postgres_server.ts";
import { elapsedMs, Player, playerOf, rate, round } from "./database_work.ts";
import { Item, keyOf } from "./store_items.ts";
import { median } from "./timing.ts";

const asked = process.argv.slice(2);
const writerCounts = asked.map(Number).filter(Boolean);

await using database = await startPostgres();

function open(schema: string, document: AnyDocument): Promise<Cache> {
  return openCache(postgresStore(database.url, { schema }), { documents: [document] });
}

/** One awaited put at a time, to a small and a large store in turn. */
async function size(): Promise<void> {
  await using stack = new AsyncDisposableStack();
  const stores = [];
  for (const count of [1000, 1_000_000]) {
    let cache = await open(`size_${count}`, Player);
    const fillMs = await elapsedMs(() =>
      cache.batch((batch) => {
        for (let index = 0; index < count; index++) batch.put(Player, keyOf(index), playerOf(index));
      })
    );
    await cache.close();
    const openMs = await elapsedMs(async () => cache = stack.use(await open(`size_${count}`, Player)));
    stores.push({ count, cache, fillMs, openMs, replacing: [] as number[], adding: [] as number[] });
  }
  await database.sql`checkpoint`;
  for (let turn = 0; turn < 2000; turn++) {
    for (const { count, cache, replacing, adding } of stores) {
      const [stored, added] = [keyOf(Math.floor(Math.random() * count)), keyOf(count + turn)];
      replacing.push(await elapsedMs(() => cache.put(Player, stored, playerOf(turn))));
      adding.push(await elapsedMs(() => cache.put(Player, added, playerOf(turn))));
      await cache.delete(Player, added);
    }
  }
  console.table(stores.map(({ count, fillMs, openMs, replacing, adding }) => ({
    records: count,
    "replacing put, ms": round(median(replacing)),
    "adding put, ms": round(median(adding)),
    "one batch of all, ms": round(fillMs),
    "open, ms": round(openMs),
  })));
}

async function concurrentRows<T>(document: DocumentType<T>, valueOf: (index: number) => T): Promise<object[]> {
  await using stack = new AsyncDisposableStack();
  const caches: Cache[] = [];
  while (caches.length < 3) caches.push(stack.use(await open(`three_${document.name}`, document)));
  const alone = stack.use(await open(`one_${document.name}`, document));
  const pools = [10, 64].map((max) => stack.adopt(postgres(database.url, { max }), (sql) => sql.end()));
  await database.sql`drop table if exists plain`;
  await database.sql`create table plain (key text primary key, payload bytea not null)`;
  const anyKey = (): string => keyOf(Math.floor(Math.random() * 10_000));
  const jobs = [
    (index: number) => alone.put(document, anyKey(), valueOf(index)),
    (index: number, writer: number) => caches[writer % 3].put(document, anyKey(), valueOf(index)),
    ...pools.map((sql) => (index: number) =>
      sql`
        insert into plain values (${anyKey()}, ${document.codec.encode(valueOf(index))})
        on conflict (key) do update set payload = excluded.payload`
    ),
  ];
  const rows = [];
  for (const writers of writerCounts.length > 0 ? writerCounts : [256, 64, 16, 1]) {
    const samples = jobs.map((): number[] => []);
    for (let turn = 0; turn < 5; turn++) {
      for (const [index, job] of jobs.entries()) samples[index].push(await rate(writers, job));
    }
    const [one, three, ...pooled] = samples.map(median);
    const upserts = Math.max(...pooled);
    rows.push({
      document: document.name,
      writers,
      "upserts/s": round(upserts),
      "puts/s": round(one),
      "÷ upserts": round(one / upserts),
      "over 3 caches": round(three),
      "these ÷ upserts": round(three / upserts),
    });
  }
  return rows;
}

/** Puts, beside one upsert per transaction through the faster of a pool of 10 and a pool of 64 connections. */
async function concurrent(): Promise<void> {
  const items = readCorpus("game-items").map((payload) => GameItem.decode(payload).value);
  console.table([
    ...await concurrentRows(Player, playerOf),
    ...await concurrentRows(Item, (index) => items[index % items.length]),
  ]);
}

/** From a client's put on one server process to a subscriber's event, on the same server and on another. */
async function delay(): Promise<void> {
  const listen = ["rudp://127.0.0.1:0", "cultnet+tcp://127.0.0.1:0"];
  await using near = await startServerProcess(database, ...listen);
  await using far = await startServerProcess(database, ...listen);
  const rows = [];
  for (const [index, url] of near.urls.entries()) {
    for (const [subscriber, server] of [["same server", near], ["another server", far]] as const) {
      await using writer = await dial(url);
      await using reader = await dial(server.urls[index]);
      using replica = await reader.replica(Counter);
      const samples: number[] = [];
      for (let count = -300; count < 700; count++) {
        const { promise: heard, resolve } = Promise.withResolvers();
        using _watching = replica.watch(resolve);
        const start = performance.now();
        const stored = writer.put(Counter, "k", { count });
        await heard;
        if (count >= 0) samples.push(performance.now() - start);
        await stored;
      }
      const p99 = samples.toSorted((a, b) => a - b)[Math.floor(samples.length * 0.99)];
      rows.push({
        transport: url.split(":")[0],
        subscriber,
        "median ms": round(median(samples)),
        "p99 ms": round(p99),
      });
    }
  }
  console.table(rows);
}

for (const part of [size, concurrent, delay]) if (asked.length === 0 || asked.includes(part.name)) await part();
