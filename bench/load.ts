/**
 * Measures a server under load, from other processes: a quiet client beside each kind of greedy one, the memory of
 * peers that read nothing, and a large replica on a long link. Arguments keep only the parts `greedy`, `deaf` or `link`.
 */

import { spawn } from "node:child_process";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { type Client, dial } from "../mod.ts";
import { Entry } from "../tests/support/crowd.ts";
import { runtimeCommand } from "../tests/support/files.ts";
import type { Commands } from "./load_process.ts";

const RECORDS = 200_000;
const GREEDY_MS = 2000;
const LINK_BITS = 50e6;

type Remote = {
  [Name in keyof Commands]: (...given: Parameters<Commands[Name]>) => Promise<Awaited<ReturnType<Commands[Name]>>>;
};

/** Starts a process whose commands can be called, one at a time. */
function start(): Remote & Disposable {
  const [command, flags] = runtimeCommand(fileURLToPath(new URL("./load_process.ts", import.meta.url)));
  const env = { ...process.env, DENO_V8_FLAGS: "--expose-gc" };
  const child = spawn(command, flags, { env, stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return new Proxy({} as Remote & Disposable, {
    get: (_, name) =>
      name === Symbol.dispose ? () => child.kill() : async (...given: unknown[]) => {
        child.stdin.write(`${JSON.stringify([name, given])}\n`);
        return JSON.parse((await lines.next()).value!);
      },
  });
}

const isWanted = (part: string): boolean => process.argv.length === 2 || process.argv.includes(part);
const round = (value: number): number => Number(value.toPrecision(3));
const megabytes = (bytes: number): number => Math.round(bytes / 1e6);

/** A get every two milliseconds, whether or not the last has been answered, so that a pause counts for all it delays. */
async function quietLatencies(client: Client): Promise<number[]> {
  const gets: Promise<number>[] = [];
  for (const end = performance.now() + GREEDY_MS; performance.now() < end; await sleep(2)) {
    const sentAt = performance.now();
    gets.push(client.get(Entry, `k${gets.length}`).then(() => performance.now() - sentAt));
  }
  return (await Promise.all(gets)).sort((a, b) => a - b);
}

/** A client that is connected before the load begins. */
async function dialQuiet(url: string): Promise<Client> {
  const client = await dial(url);
  await client.hello();
  return client;
}

console.log(navigator.userAgent);

if (isWanted("greedy")) {
  const rows: Record<string, Record<string, string>> = {};
  using host = start();
  const urls = await host.serve(RECORDS);
  for (const kind of ["nothing", "gets", "puts", "snapshots", "range selections", "large batches"] as const) {
    rows[kind] = {};
    for (const [transport, url] of Object.entries(urls)) {
      using greedy = start();
      await using quiet = await dialQuiet(url);
      await greedy.beGreedy(url, kind);
      if (kind === "large batches") await host.write(10_000, 100);
      const latencies = await quietLatencies(quiet);
      await host.write(0, 0);
      const figures = [0.5, 0.99, 1].map((share) => round(latencies[Math.ceil(share * latencies.length) - 1]));
      rows[kind][`${transport}: p50, p99, max, ms`] = figures.join(", ");
      rows[kind][`${transport}: greedy records/s`] = round(kind === "nothing" ? 0 : await greedy.rate()).toLocaleString(
        "en",
      );
      await greedy.leave();
    }
  }
  console.table(rows);
}

if (isWanted("deaf")) {
  using host = start(), crowd = start();
  const { RUDP: url } = await host.serve(RECORDS);
  await using quiet = await dialQuiet(url);
  const before = await host.memory();
  await crowd.beDeaf(url, 1000);
  await host.write(100, 10);
  let [held, p99] = [0, 0];
  for (let sample = 0; sample < 4; sample++) {
    const latencies = await quietLatencies(quiet);
    p99 = Math.max(p99, latencies[Math.floor(0.99 * latencies.length)]);
    held = Math.max(held, (await host.memory()).held);
  }
  const { peakRss, limits } = await host.memory();
  console.table({
    "1,000 peers that read nothing": {
      "budget, MB": megabytes(256 * 2 ** 20),
      "most held after a collection, MB": megabytes(held - before.held),
      "peak growth of the process, MB": megabytes(peakRss - before.rss),
      "quiet p99, ms": round(p99),
      ...limits,
    },
  });
}

if (isWanted("link")) {
  const rows: Record<string, Record<string, number>> = {};
  for (const count of [100_000, 1_000_000]) {
    using host = start(), link = start(), reader = start();
    const url = await link.relay((await host.serve(count)).RUDP, 50, LINK_BITS);
    const [hostBefore, readerBefore] = [await host.memory(), await reader.memory()];
    await host.write(20, 10);
    const { records, seconds, recordBytes } = await reader.replicate(url);
    rows[`replica of ${records.toLocaleString("en")}`] = {
      seconds: round(seconds),
      "keys, stamps and values, of the link's rate": round(8 * recordBytes / seconds / LINK_BITS),
      "server's growth, MB": megabytes((await host.memory()).peakRss - hostBefore.rss),
      "client's growth, MB": megabytes((await reader.memory()).peakRss - readerBefore.rss),
    };
  }
  console.table(rows);
}
