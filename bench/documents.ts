/** Times the cache and the client on stores of game items, each beside the plainest way to do the same. */

import { closeSync, fsyncSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { Packr } from "msgpackr";
import { connect, defineDocument, dial, listen, openCache, serve } from "../mod.ts";
import { temporaryFolder } from "../tests/support/files.ts";
import { GameItem, readCorpus } from "../tests/support/game_item.ts";
import { msgpackrLibrary, sink } from "./contenders.ts";
import { median } from "./timing.ts";

const Item = defineDocument("game.item", GameItem);
const documents = [Item];
const payloads = readCorpus("game-items");
const item = GameItem.decode(payloads[0]).value;
const { decode: unpack } = msgpackrLibrary({ Packr });
const GETS = 1000;

async function time(job: () => unknown): Promise<number> {
  const samples: number[] = [];
  for (const until = performance.now() + 500; samples.length < 7 || performance.now() < until;) {
    const start = performance.now();
    sink.last = await job();
    samples.push(performance.now() - start);
  }
  return Number(median(samples).toFixed(1));
}

function writeAndSync(path: string, bytes: Uint8Array): void {
  const descriptor = openSync(path, "w");
  writeFileSync(descriptor, bytes);
  fsyncSync(descriptor);
  closeSync(descriptor);
}

function unpackStore(bytes: Uint8Array): unknown[] {
  return (unpack(bytes) as Uint8Array[][][])[2].map((record) => unpack(record[3]));
}

await using listener = await listen("rudp://127.0.0.1:0");
await using bare = await connect(listener.url);
const answers = bare[Symbol.asyncIterator]();
let bareAnswer: Uint8Array = new Uint8Array();
void (async () => {
  for await (const peer of listener) for await (const _ of peer) await peer.send("schema", bareAnswer);
})();

/** One request over a bare connection, answered with these bytes. */
async function askBare(answer: Uint8Array): Promise<Uint8Array> {
  bareAnswer = answer;
  await bare.send("schema", new Uint8Array(100));
  return (await answers.next()).value.payload;
}

const rows: Record<string, Record<string, number | string>> = {};
for (const count of [1000, 16_000]) {
  using folder = temporaryFolder();
  const path = folder.file();
  await using cache = await openCache(path, { documents });
  const keys = Array.from({ length: count }, (_, index) => `item/${index}`);
  await Promise.all(keys.map((key, index) => cache.putRaw(Item, key, payloads[index % payloads.length])));
  await using server = await serve(cache, { canWrite: true });
  await using client = await dial(server.urls[0]);
  const file = readFileSync(path);
  const plainWrite = (): void => writeAndSync(folder.file("plain"), file);
  const inTurn = (ask: (index: number) => Promise<unknown>) => async (): Promise<void> => {
    for (let index = 0; index < GETS; index++) await ask(index);
  };
  const putMany = (target: Pick<typeof client, "put">) => (): Promise<unknown> =>
    Promise.all(keys.slice(0, 1000).map((key) => target.put(Item, key, item)));

  const jobs: [string, () => unknown, string, () => unknown][] = [
    [
      "open and decode all",
      async () => (await openCache(path, { documents })).records(Item),
      "msgpackr, untyped",
      () => unpackStore(readFileSync(path)),
    ],
    [
      "client snapshot",
      () => client.snapshot(Item),
      "bare RUDP and msgpackr",
      async () => unpackStore(await askBare(file)),
    ],
    [
      "1,000 client gets in turn",
      inTurn((index) => client.get(Item, keys[index])),
      "bare RUDP and msgpackr",
      inTurn(async (index) => unpack(await askBare(payloads[index]))),
    ],
    ["one put", () => cache.put(Item, keys[0], item), "write and fsync", plainWrite],
    ["1,000 puts at once", putMany(cache), "write and fsync", plainWrite],
    ["1,000 client puts at once", putMany(client), "write and fsync", plainWrite],
  ];
  for (const [name, ours, beside, plain] of jobs) {
    rows[`${count} items: ${name}`] = { ms: await time(ours), beside, "its ms": await time(plain) };
  }
}
console.log(navigator.userAgent);
console.table(rows);
