/**
 * Times the client against a server in another process, over each transport, beside JSON over the runtime's own
 * WebSocket. Arguments keep only the cases whose names contain one of them.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { fileURLToPath } from "node:url";
import { type Client, connect, dial, type DocumentType, encodeCultNetMessage, type SelectOptions } from "../mod.ts";
import { runtimeCommand } from "../tests/support/files.ts";
import { sink } from "./contenders.ts";
import { dialJson } from "./mesh_json.ts";
import { Item, Player, player, PLAYERS, RANKINGS } from "./mesh_records.ts";
import { median } from "./timing.ts";

const IN_FLIGHT = 256;
const SUBSCRIBERS = 200;
const CHANGES = 100;
const TRANSPORTS = ["RUDP", "TCP", "WebSocket"];

/** Does some work, and says how many units it was. */
type Job = () => Promise<number>;

const host = spawn(...runtimeCommand(fileURLToPath(new URL("./mesh_host.ts", import.meta.url))), {
  stdio: ["ignore", "pipe", "inherit"],
});
process.on("exit", () => host.kill());
const urls: { mesh: string[]; bare: string[]; json: string } = JSON.parse(String((await once(host.stdout, "data"))[0]));
const clients = await Promise.all(urls.mesh.map((url) => dial(url)));
const json = await dialJson(urls.json);
const players = Array.from({ length: PLAYERS }, (_, number) => player(number));
const keysOf = (type: string): string[] => players.map((_, number) => `${type}/${number}`);
const playerKeys = keysOf("player");
const rows: Record<string, Record<string, string>> = {};

/** Each job's median rate in units per second, from rounds that take the jobs in turn, after two to warm up. */
async function rates(jobs: Job[]): Promise<number[]> {
  const samples = jobs.map((): number[] => []);
  for (let round = -2; round < 5; round++) {
    for (const [index, job] of jobs.entries()) {
      const start = performance.now();
      let units = 0;
      do units += await job(); while (performance.now() - start < 100);
      if (round >= 0) samples[index].push(units / (performance.now() - start) * 1000);
    }
  }
  return samples.map(median);
}

function isWanted(name: string): boolean {
  const filters = process.argv.slice(2);
  return filters.length === 0 || filters.some((filter) => name.includes(filter));
}

/** Adds a row. Each transport is compared with its own one of `beside`, or with the only one. */
async function report(name: string, ours: Job[], besideName: string, beside: Job[], show: (rate: number) => number) {
  if (!isWanted(name)) return;
  const measured = await rates([...ours, ...beside]);
  const theirs = measured.slice(ours.length);
  const figure = (rate: number): string => Number(show(rate).toPrecision(3)).toLocaleString("en");
  const cells = TRANSPORTS.map((transport, index) => {
    const ratio = measured[index] / (theirs[index] ?? theirs[0]);
    return [transport, `${figure(measured[index])} (${ratio.toFixed(2)}x)`];
  });
  rows[name] = { ...Object.fromEntries(cells), beside: `${besideName}: ${theirs.map(figure).join(" / ")}` };
}

/** Makes `count` calls, with `width` of them in flight. */
function calls(width: number, count: number, call: (number: number) => Promise<unknown>): Job {
  return async () => {
    let made = 0;
    await Promise.all(Array.from({ length: width }, async () => {
      while (made < count) sink.last = await call(made++ % PLAYERS);
    }));
    return count;
  };
}

const perSecond = (rate: number): number => rate;
const microseconds = (rate: number): number => 1e6 / rate;
const milliseconds = (rate: number): number => 1e3 / rate;

function reportGets<T>(name: string, document: DocumentType<T>, keys: string[], width: number): Promise<void> {
  const count = width === 1 ? 200 : 5000;
  const ours = clients.map((client) => calls(width, count, (number) => client.get(document, keys[number])));
  const theirs = calls(width, count, (number) => json.ask("get", keys[number]));
  return report(name, ours, "JSON", [theirs], width === 1 ? microseconds : perSecond);
}

await reportGets("get latency, µs", Player, playerKeys, 1);
await reportGets("pipelined gets/s, 60 B", Player, playerKeys, IN_FLIGHT);
await reportGets("pipelined gets/s, 700 B", Item, keysOf("item"), IN_FLIGHT);

const putsBy = (client: Client, width: number, count: number): Job =>
  calls(width, count, (number) => client.put(Player, playerKeys[number], players[number]));
const jsonPuts = (width: number, count: number): Job =>
  calls(width, count, (number) => json.ask("put", playerKeys[number], players[number]));
const pipelinedPuts = clients.map((client) => putsBy(client, IN_FLIGHT, 2000));
await report("pipelined puts/s", pipelinedPuts, "JSON", [jsonPuts(IN_FLIGHT, 2000)], perSecond);

if (isWanted("12 MB snapshot, undecoded, ms; typed, ms")) {
  const rawSnapshot = (client: Client) => client.rawSnapshot({ schemaIds: [Item.schemaId] });
  const documents = await rawSnapshot(clients[0]);
  const size = encodeCultNetMessage({ schemaVersion: "cultnet.snapshot_response_raw.v0", messageId: "1", documents });
  const bare = await Promise.all(urls.bare.map(async (url): Promise<Job> => {
    const connection = await connect(url);
    const frames = connection[Symbol.asyncIterator]();
    const request = new TextEncoder().encode(String(size.length));
    return calls(1, 1, () => connection.send("schema", request).then(() => frames.next()));
  }));
  const raw = clients.map((client) => calls(1, 1, () => rawSnapshot(client)));
  await report("12 MB snapshot, undecoded, ms", raw, `${(size.length / 1e6).toFixed(1)} MB frame`, bare, milliseconds);
  const typed = clients.map((client) => calls(1, 1, () => client.snapshot(Item)));
  await report(
    "12 MB snapshot, typed, ms",
    typed,
    "JSON",
    [calls(1, 1, () => json.ask("snapshot", "item/"))],
    milliseconds,
  );
}

const SELECTIONS: Record<string, SelectOptions["where"]> = {
  "one value": { guild: "guild 3" },
  "a range": { level: { ge: 40 } },
  "two indexes": { guild: "guild 3", level: { ge: 40, lt: 60 } },
};
for (const [name, where] of Object.entries(SELECTIONS)) {
  const [few, many] = RANKINGS.map(({ document }) =>
    clients.map((client) => calls(1, 10, () => client.select(document, { where })))
  );
  await report(`page of 200 in 100,000 by ${name}, µs`, many, "in 10,000", few, microseconds);
}

/** Each fan-out has subscribers only while it runs, since they all hear of every write. */
async function fanOut(subscribe: (onChange: () => void) => Promise<() => unknown>, write: Job): Promise<number> {
  let left = 0;
  let delivered = Promise.withResolvers<void>();
  const onChange = (): unknown => --left === 0 && delivered.resolve();
  const closers: (() => unknown)[] = [];
  while (closers.length < SUBSCRIBERS) closers.push(await subscribe(onChange));
  const [rate] = await rates([async () => {
    left = SUBSCRIBERS * CHANGES;
    delivered = Promise.withResolvers();
    await Promise.all([write(), delivered.promise]);
    return SUBSCRIBERS * CHANGES;
  }]);
  await Promise.all(closers.map((close) => close()));
  return rate;
}

for (
  const [name, width] of [["fan-out to 200, changes/s, burst of writes", CHANGES], [
    "fan-out to 200, changes/s, one write at a time",
    1,
  ]] as const
) {
  if (!isWanted(name)) continue;
  const plain = await fanOut(async (onChange) => {
    const subscriber = await dialJson(urls.json, onChange);
    await subscriber.ask("subscribe", "");
    return subscriber.close;
  }, jsonPuts(width, CHANGES));
  rows[name] = {};
  for (const [index, url] of urls.mesh.entries()) {
    const rate = await fanOut(async (onChange) => {
      const subscriber = await dial(url);
      const changes = subscriber.subscribe(Player);
      await changes.next();
      void (async () => {
        for await (const change of changes) sink.last = change, onChange();
      })();
      return () => subscriber.close();
    }, putsBy(clients[index], width, CHANGES));
    rows[name][TRANSPORTS[index]] = `${Number(rate.toPrecision(3)).toLocaleString("en")} (${
      (rate / plain).toFixed(2)
    }x)`;
  }
  rows[name].beside = `JSON: ${Number(plain.toPrecision(3)).toLocaleString("en")}`;
}

console.log(navigator.userAgent);
console.table(rows);
process.exit();
