/**
 * Times the client against a server in another process, over each transport, beside JSON over the runtime's own
 * WebSocket. Arguments keep only the cases whose names contain one of them.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { fileURLToPath } from "node:url";
import {
  type Client,
  connect,
  dial,
  type DocumentType,
  encodeCultNetMessage,
  type RequestOptions,
  type SelectOptions,
} from "../mod.ts";
import { runtimeCommand } from "../tests/support/files.ts";
import { sink } from "./contenders.ts";
import { dialJson } from "./mesh_json.ts";
import { FOLLOWED, Item, Player, player, PLAYERS, RANKINGS } from "./mesh_records.ts";
import { median, ratioText } from "./timing.ts";

const IN_FLIGHT = 256;
const SUBSCRIBERS = 200;
const CHANGES = 100;
const ROUNDS = 9;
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

/** Each job's units per second in each of the rounds, which take the jobs in turn, after two to warm up. */
async function rates(jobs: Job[]): Promise<number[][]> {
  const samples = jobs.map((): number[] => []);
  for (let round = -2; round < ROUNDS; round++) {
    for (const [index, job] of jobs.entries()) {
      const start = performance.now();
      let units = 0;
      do units += await job(); while (performance.now() - start < 100);
      if (round >= 0) samples[index].push(units / (performance.now() - start) * 1000);
    }
  }
  return samples;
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
  const figure = (samples: number[]): string => Number(show(median(samples)).toPrecision(3)).toLocaleString("en");
  const cells = TRANSPORTS.map((
    transport,
    index,
  ) => [transport, `${figure(measured[index])}; ${ratioText(measured[index], theirs[index] ?? theirs[0])}`]);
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

function reportGets<T>(
  name: string,
  document: DocumentType<T>,
  keys: string[],
  width: number,
  options?: RequestOptions,
): Promise<void> {
  const count = width === 1 ? 200 : 5000;
  const ours = clients.map((client) => calls(width, count, (number) => client.get(document, keys[number], options)));
  const theirs = calls(width, count, (number) => json.ask("get", keys[number]));
  return report(name, ours, "JSON", [theirs], width === 1 ? microseconds : perSecond);
}

await reportGets("get latency, µs", Player, playerKeys, 1);
await reportGets("pipelined gets/s, 60 B", Player, playerKeys, IN_FLIGHT);
await reportGets("pipelined gets/s, 60 B, with a signal and a timeout", Player, playerKeys, IN_FLIGHT, {
  signal: new AbortController().signal,
  timeoutMs: 5000,
});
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
const [fewRanked, manyRanked] = RANKINGS.map(({ document }) =>
  clients.map((client) =>
    calls(1, 10, () => client.select(document, { orderBy: "level", descending: true, limit: 10 }))
  )
);
await report("page of the top 10 in 100,000, µs", manyRanked, "in 10,000", fewRanked, microseconds);

/** Subscribes a crowd, and gives the job of writing and waiting until all of them have heard. */
async function fanOut(
  crowd: DisposableStack,
  subscribe: (onChange: () => void) => Promise<() => unknown>,
  write: Job,
): Promise<Job> {
  let left = 0;
  let delivered = Promise.withResolvers<void>();
  for (let count = 0; count < SUBSCRIBERS; count++) {
    crowd.defer(await subscribe(() => --left === 0 && delivered.resolve()));
  }
  return async () => {
    left = SUBSCRIBERS * CHANGES;
    delivered = Promise.withResolvers();
    await Promise.all([write(), delivered.promise]);
    return SUBSCRIBERS * CHANGES;
  };
}

for (const [how, width] of [["burst of writes", CHANGES], ["one write at a time", 1]] as const) {
  const name = `fan-out to 200, changes/s, ${how}`;
  if (!isWanted(name)) continue;
  using crowd = new DisposableStack();
  const plain = await fanOut(crowd, async (onChange) => {
    const subscriber = await dialJson(urls.json, onChange);
    await subscriber.ask("subscribe", "");
    return subscriber.close;
  }, jsonPuts(width, CHANGES));
  const ours: Job[] = [];
  for (const [index, url] of urls.mesh.entries()) {
    // Each transport's crowd follows a type of its own, so that the others do not hear of its writes.
    const document = FOLLOWED[index];
    const write = calls(
      width,
      CHANGES,
      (number) => clients[index].put(document, `${index}/${number}`, players[number]),
    );
    ours.push(
      await fanOut(crowd, async (onChange) => {
        const subscriber = await dial(url);
        const changes = subscriber.subscribe(document);
        await changes.next();
        void (async () => {
          for await (const change of changes) sink.last = change, onChange();
        })();
        return () => subscriber.close();
      }, write),
    );
  }
  await report(name, ours, "JSON", [plain], perSecond);
}

console.log(navigator.userAgent);
console.table(rows);
process.exit();
