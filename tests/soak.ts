/**
 * For ten minutes, or the number of seconds given, 200 clients come and go over RUDP and QUIC links that lose 5% of their
 * datagrams, while the server restarts ten times. They log in, write, subscribe, call and emit. It fails on a lost write,
 * a gap, a repeated command, a message out of order, growing memory or any fault.
 */

import assert from "node:assert/strict";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { sqliteStore } from "../cache/stores/sqlite.ts";
import {
  c,
  type Client,
  CommandAnswer,
  defineMessage,
  defineService,
  dial,
  durable,
  implementService,
  openCache,
  redial,
  serve,
  UnconfirmedWriteError,
} from "../mod.ts";
import { seededRandom } from "../transport/rudp/seeded_random.ts";
import { temporaryFolder } from "./support/files.ts";
import { openLossyLink } from "./support/lossy_link.ts";
import { Counter } from "./support/notes.ts";
import { TLS, TRUST } from "./support/transports.ts";
import { until } from "./support/until.ts";

const CLIENTS = 200;
const SAMPLES = 20;
const seconds = Number(process.argv[2] ?? 600);
const random = seededRandom(9);
const collectGarbage = (globalThis as { gc?: () => void }).gc!;

const faults: unknown[] = [];
const onError = (error: unknown) => void faults.push(error);
// On Deno this also takes a failure of this module itself, such as a restart's or an assertion's.
process.on("unhandledRejection", (error) => (console.error(error), process.exit(1)));

const Till = defineService("till", { ring: { kind: "command", output: Counter.codec }, knock: { kind: "command" } });
const Step = defineMessage("soak.step", c.int32, { delivery: "latest" });
const totals = {
  visits: 0,
  aborted: 0,
  writes: 0,
  unconfirmed: 0,
  rings: 0,
  knocks: 0,
  unknown: 0,
  changes: 0,
  steps: 0,
};
const written = Array<number>(CLIENTS).fill(0), knocks = Array<number>(CLIENTS).fill(0);
using folder = temporaryFolder();
const open = () => openCache(sqliteStore(folder.file()), { documents: [Counter, CommandAnswer], onError });

async function start(listen: readonly string[]) {
  const cache = await open();
  // The two histories are made small enough to fill early, so that any later growth is a leak.
  const till = implementService(Till, {
    ring: durable(cache, (_, batch) => batch.update(Counter, "till", (total) => ({ count: (total?.count ?? 0) + 1 }))),
    knock: (_, { viewer }) => (knocks[Number(viewer)]++, {}),
  }, { onError, maxReplayBytes: 2 ** 20 });
  const server = await serve(cache, {
    listen,
    ...TLS,
    authenticate: ({ token }) => ({ id: token! }),
    canWrite: ({ peer, key }) => key === peer.user.id,
    services: [till],
    maxHistoryBytes: 2 ** 20,
    closeTimeoutMs: 1000,
    onError,
  });
  server.on(Step, (step, peer) => peer.emit(Step, step));
  return { urls: server.urls, stop: () => server.close().then(() => cache.close()) };
}

let host = await start(["rudp://127.0.0.1:0", "quic://127.0.0.1:0"]);
const { urls } = host;
const observer = await dial(urls[0], { token: "observer", onError });
const replica = await observer.replica(Counter);
let isRunning = true;

async function follow(client: Client, keys: string[]) {
  const seen = new Map<string, number>();
  for await (const event of client.subscribe(Counter, { keys })) {
    if (event.kind === "snapshot") { for (const { key, value } of event.records) seen.set(key, value.count); }
    else {
      assert.equal("record" in event && event.record.value.count, (seen.get(event.key) ?? 0) + 1);
      seen.set(event.key, (seen.get(event.key) ?? 0) + 1);
      totals.changes++;
    }
  }
}

async function write(client: Client, seat: number) {
  const key = `${seat}`, count = written[seat] + 1;
  for (let isStored = false; !isStored;) {
    try {
      await client.put(Counter, key, { count });
      isStored = true;
      assert.equal((await client.get(Counter, key))?.count, count);
    } catch (error) {
      if (!(error instanceof UnconfirmedWriteError)) throw error;
      totals.unconfirmed++;
      isStored = (await client.get(Counter, key))?.count === count;
    }
  }
  written[seat] = count;
  totals.writes++;
}

async function knock(client: Client, seat: number) {
  const before = knocks[seat], { error } = await client.attempt(Till.knock, {});
  if (error && !error.outcomeUnknown) throw error;
  assert.ok(knocks[seat] - before === 1 || (error && knocks[seat] === before), "a command did not run just once");
  totals[error ? "unknown" : "knocks"]++;
}

/** One client's stay. It writes its own counter, and follows its own and its neighbour's. */
async function visit(seat: number) {
  const url = urls[seat % 2];
  await using link = await openLossyLink(url, { loss: 0.05, reorder: 0.02, seed: ++totals.visits });
  const options = { ...TRUST, token: `${seat}`, onError, closeTimeoutMs: 100, timeoutMs: 90_000 };
  await using client = await redial(() => dial(link.url.replace("rudp:", new URL(url).protocol), options));
  const following = follow(client, [`${seat}`, `${(seat + 1) % CLIENTS}`]).catch(onError);
  let [step, echoed] = [0, 0];
  // A new link is sent the newest step again.
  client.on(Step, (echo) => (assert.ok(echo >= echoed, "a step went back"), echoed = echo, totals.steps++));
  for (let actions = 1 + Math.floor(random() * 20); actions > 0 && isRunning; actions--) {
    await sleep(random() * 1000);
    for (let burst = 0; burst < 3; burst++) await client.emit(Step, ++step);
    const choice = random();
    // A durable answer is kept for longer than the soak lasts, so these are few.
    if (choice < 0.01) await client.call(Till.ring, {}), totals.rings++;
    else await (choice < 0.3 ? knock : write)(client, seat);
  }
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
  if (memory.length % 2 === 1) host = await host.stop().then(() => start(urls));
}
isRunning = false;
await Promise.all(seats);

const series = (kind: "heap" | "rss") => memory.map((sample) => sample[kind]);
console.log(navigator.userAgent, JSON.stringify(totals));
for (const kind of ["heap", "rss"] as const) console.log(`${kind}, MiB: ${series(kind).map(Math.round).join(" ")}`);
assert.deepEqual(faults, []);

const expected = [...written.entries(), ["till", totals.rings] as const].map(([key, count]) =>
  [`${key}`, count] as const
);
await until(() => replica.isLive && expected.every(([key, count]) => (replica.get(key)?.count ?? 0) === count));
await observer.close();
await host.stop();
await using reopened = await open();
assert.deepEqual(expected.map(([key]) => [key, reopened.get(Counter, key)?.count ?? 0]), expected);
const mean = (samples: number[]) => samples.reduce((sum, sample) => sum + sample) / samples.length;
for (const kind of ["heap", "rss"] as const) {
  const growth = mean(series(kind).slice(-6)) / mean(series(kind).slice(4, 10));
  assert.ok(growth < 1.15, `The ${kind} grew ${growth.toFixed(2)} times from the second quarter to the last`);
}
console.log("Nothing was lost, and memory is flat");
