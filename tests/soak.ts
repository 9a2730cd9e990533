/**
 * For ten minutes, or the number of seconds given, 200 clients come and go over links that lose 5% of their datagrams.
 * They write, subscribe and call. It fails on a lost write, a gap, a repeated command, growing memory or any fault.
 */

import assert from "node:assert/strict";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { defineService, dial, implementService, openCache, serve } from "../mod.ts";
import { seededRandom } from "../transport/rudp/seeded_random.ts";
import { temporaryFolder } from "./support/files.ts";
import { openLossyLink } from "./support/lossy_link.ts";
import { Counter } from "./support/notes.ts";

const CLIENTS = 200;
const SAMPLES = 20;
const seconds = Number(process.argv[2] ?? 600);
const random = seededRandom(9);
const collectGarbage = (globalThis as { gc?: () => void }).gc!;

const faults: unknown[] = [];
const onError = (error: unknown) => void faults.push(error);
process.on("unhandledRejection", onError);

const Till = defineService("till", { ring: { kind: "command", output: Counter.codec } });
using folder = temporaryFolder();
const cache = await openCache(folder.file(), { documents: [Counter], onError });
// The two histories are made small enough to fill early, so that any later growth is a leak.
const till = implementService(Till, {
  ring: () => cache.update(Counter, "till", (total) => ({ count: (total?.count ?? 0) + 1 })),
}, { onError, maxReplayBytes: 2 ** 20 });
const server = await serve(cache, { canWrite: true, services: [till], onError, maxHistoryBytes: 2 ** 20 });
const observer = await dial(server.urls[0], { onError });
const replica = await observer.replica(Counter);

const totals = { visits: 0, aborted: 0, writes: 0, calls: 0, changes: 0, lost: 0 };
const written = Array<number>(CLIENTS).fill(0);
let isRunning = true;

/** One client's stay. It writes its own counter, and follows its own and its neighbour's. */
async function visit(seat: number) {
  await using link = await openLossyLink(server.urls[0], { loss: 0.05, reorder: 0.02, seed: ++totals.visits });
  await using client = await dial(link.url, { onError, closeTimeoutMs: 100 });
  const seen = new Map<string, number>();
  const following = (async () => {
    for await (const event of client.subscribe(Counter, { keys: [`${seat}`, `${(seat + 1) % CLIENTS}`] })) {
      if (event.kind === "snapshot") { for (const { key, value } of event.records) seen.set(key, value.count); }
      else {
        assert.equal("record" in event && event.record.value.count, (seen.get(event.key) ?? 0) + 1);
        seen.set(event.key, (seen.get(event.key) ?? 0) + 1);
        totals.changes++;
      }
    }
  })().catch(onError);
  for (let steps = 1 + Math.floor(random() * 20); steps > 0 && isRunning; steps--) {
    await sleep(random() * 1000);
    if (random() < 0.3) {
      await client.call(Till.ring, {});
      totals.calls++;
      continue;
    }
    await client.put(Counter, `${seat}`, { count: written[seat] + 1 });
    assert.equal((await client.get(Counter, `${seat}`))?.count, ++written[seat]);
    totals.writes++;
  }
  totals.lost += link.dropped;
  // Some vanish without a goodbye, and the server has to time them out.
  if (random() < 0.2) await link[Symbol.asyncDispose](), totals.aborted++;
  await client.close();
  await following;
}

const seats = written.map(async (_, seat) => {
  await sleep(random() * 2000);
  while (isRunning) await visit(seat).catch(onError);
});

const memory: { heap: number; rss: number }[] = [];
while (memory.length < SAMPLES && faults.length === 0) {
  await sleep(seconds * 1000 / SAMPLES);
  collectGarbage();
  const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
  memory.push({ heap: (heapUsed + arrayBuffers) / 2 ** 20, rss: rss / 2 ** 20 });
}
isRunning = false;
await Promise.all(seats);

const expected = new Map(
  [...written.entries(), ["till", totals.calls] as const].map(([key, count]) => [`${key}`, count]),
);
await sleep(500);
const followed = new Map([...expected.keys()].map((key) => [key, replica.get(key)?.count ?? 0]));
await observer.close();
await server.close();
await till[Symbol.asyncDispose]();
await cache.close();
await using reopened = await openCache(folder.file(), { documents: [Counter] });

const series = (kind: "heap" | "rss") => memory.map((sample) => sample[kind]);
console.log(navigator.userAgent, JSON.stringify(totals));
for (const kind of ["heap", "rss"] as const) console.log(`${kind}, MiB: ${series(kind).map(Math.round).join(" ")}`);
assert.deepEqual(faults, []);
assert.deepEqual(new Map([...expected.keys()].map((key) => [key, reopened.get(Counter, key)?.count ?? 0])), expected);
assert.deepEqual(followed, expected);
const mean = (samples: number[]) => samples.reduce((sum, sample) => sum + sample) / samples.length;
for (const kind of ["heap", "rss"] as const) {
  const growth = mean(series(kind).slice(-5)) / mean(series(kind).slice(5, 10));
  assert.ok(growth < 1.15, `The ${kind} grew ${growth.toFixed(2)} times from the second quarter to the last`);
}
console.log("Nothing was lost, and memory is flat");
