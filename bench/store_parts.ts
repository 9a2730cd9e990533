/** Times one PART on the STORE of COUNT game items, and prints the rows as JSON. `store.ts` runs it. */

import { closeSync, fsyncSync, openSync, statSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import process from "node:process";
import { Packr } from "msgpackr";
import { type Cache, openCache } from "../cache/mod.ts";
import { installPython, runPython } from "../tests/support/python_peer.ts";
import { peers, sink } from "./contenders.ts";
import { documents, Item, keyOf, PYTHON_ITEM } from "./store_items.ts";
import { median } from "./timing.ts";

/** Past this, all the decoded items together outgrow V8's default heap. */
const MAX_KEPT = 100_000;
const LOOKUPS = 10_000;
const [{ decode: unpack }] = peers({ Packr });
const rows: Record<string, Record<string, number | string>> = {};
const round = (value: number): number => Number(value.toPrecision(3));

/** The median milliseconds of each job. They take turns, so that drift reaches them alike. */
async function time(...jobs: (() => unknown)[]): Promise<number[]> {
  const samples = jobs.map((): number[] => []);
  for (const until = performance.now() + 2000; samples[0].length < 5 || performance.now() < until;) {
    for (const [index, job] of jobs.entries()) {
      const start = performance.now();
      sink.last = await job();
      samples[index].push(performance.now() - start);
      sink.last = undefined;
    }
  }
  return samples.map(median);
}

async function row(name: string, ours: () => unknown, beside?: string, theirs?: () => unknown): Promise<void> {
  const [ms, its] = await time(...theirs ? [ours, theirs] : [ours]);
  rows[name] = { ms: round(ms), ...beside && { beside, "its ms": round(its), "its ÷ ours": round(its / ms) } };
}

async function opened<T>(path: string, work: (cache: Cache) => T): Promise<T> {
  await using cache = await openCache(path, { documents });
  return await work(cache);
}

function scan(cache: Cache): void {
  for (const { value } of cache.scan(Item)) sink.last = value;
}

async function unpackRecords(path: string): Promise<Uint8Array[][]> {
  return (unpack(await readFile(path)) as Uint8Array[][][])[2];
}

function writeAndSync(path: string, bytes: Uint8Array): void {
  const descriptor = openSync(path, "w");
  writeFileSync(descriptor, bytes);
  fsyncSync(descriptor);
  closeSync(descriptor);
}

function memoryUsed(): number {
  const runtime = globalThis as { Bun?: { gc(sync: boolean): number }; gc?(): void };
  // Bun's count includes buffers.
  if (runtime.Bun) return runtime.Bun.gc(true);
  runtime.gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

const PARTS: Record<string, (path: string, count: number) => Promise<void>> = {
  async read(path, count) {
    await row(`${count}: open`, () => opened(path, () => {}), "reading the file", () => readFile(path));
    await row(`${count}: open and scan`, () => opened(path, scan), "msgpackr", async () => {
      for (const record of await unpackRecords(path)) sink.last = unpack(record[3]);
    });
  },
  async keep(path, count) {
    if (count > MAX_KEPT) return;
    const theirs = async () => (await unpackRecords(path)).map((record) => unpack(record[3]));
    await row(`${count}: open and getAll`, () => opened(path, (cache) => cache.getAll(Item)), "msgpackr", theirs);
  },
  async python(path, count) {
    if (count > MAX_KEPT) return;
    installPython();
    const [ms] = await time(() => opened(path, (cache) => cache.getAll(Item)));
    const program = `import statistics, timeit\nitem = ${PYTHON_ITEM}
print(1000 * statistics.median(timeit.repeat(lambda: open_cache(item).get_all(item), "import gc; gc.enable()", number=1, repeat=${
      count > 10_000 ? 3 : 21
    })))`;
    const its = runPython(path, program);
    const name = `${count}: open and getAll, again`;
    rows[name] = { ms: round(ms), beside: "cultcache-py", "its ms": round(its), "its ÷ ours": round(its / ms) };
  },
  async lookup(path, count) {
    const keys = Array.from({ length: LOOKUPS }, (_, index) => keyOf(index * 7919 % count));
    await row(`${count}: open and first get`, () => opened(path, (cache) => cache.get(Item, keys[0])));
    await row(
      `${count}: open and first index lookup`,
      () => opened(path, (cache) => cache.getByIndex(Item, "id", "absent")),
    );
    await opened(path, async (cache) => {
      const ids = keys.map((key) => cache.get(Item, key)!.id);
      await row(`${count}: ${LOOKUPS} gets`, () => keys.forEach((key) => sink.last = cache.get(Item, key)));
      await row(
        `${count}: ${LOOKUPS} index lookups`,
        () => ids.forEach((id) => sink.last = cache.getByIndex(Item, "id", id)),
      );
      await row(`${count}: scan`, () => scan(cache));
    });
  },
  async write(path, count) {
    await opened(path, async (cache) => {
      const file = await readFile(path);
      const plain = (): void => writeAndSync(`${path}.plain`, file);
      let turn = 0;
      const put = (): Promise<void> => {
        const key = keyOf(turn++ * 7919 % count);
        return cache.put(Item, key, cache.get(Item, key)!);
      };
      await row(`${count}: one put`, put, "write and fsync", plain);
      const items = Array.from({ length: LOOKUPS }, (_, index) => keyOf(index * 7919 % count))
        .map((key) => [key, cache.get(Item, key)!] as const);
      const putAll = () => Promise.all(items.map(([key, item]) => cache.put(Item, key, item)));
      await row(`${count}: ${LOOKUPS} puts at once`, putAll, "write and fsync", plain);
    });
  },
  async steady(path, count) {
    await using reader = await openCache(path, { documents });
    await using writer = await openCache(path, { documents });
    const item = (reader.get(Item, keyOf(0)), writer.get(Item, keyOf(0))!);
    let [longest, last, turn] = [0, 0, 0];
    const timer = setInterval(() => longest = Math.max(longest, -last + (last = performance.now())), 1);
    async function longestBlock(work: () => Promise<void>): Promise<number> {
      [longest, last] = [0, performance.now()];
      await work();
      return Math.max(longest, performance.now() - last);
    }
    const blocks = { "a put": [] as number[], "a refresh after it": [] as number[] };
    while (turn++ < 7) {
      blocks["a put"].push(await longestBlock(() => writer.put(Item, keyOf(turn * 7919 % count), item)));
      blocks["a refresh after it"].push(await longestBlock(() => reader.refresh()));
    }
    clearInterval(timer);
    for (const [name, ms] of Object.entries(blocks)) {
      rows[`${count}: longest block in ${name}`] = { ms: round(median(ms)), "worst ms": round(Math.max(...ms)) };
    }
  },
  async memory(path, count) {
    // The modules that the first open loads are no part of a store.
    await opened(`${path}.absent`, () => {});
    const before = memoryUsed();
    const bytes = await opened(path, (cache) => (cache.get(Item, keyOf(0)), memoryUsed() - before));
    rows[`${count}: memory after open and a get`] = { "× file": round(bytes / statSync(path).size) };
  },
};

const [part, path, count] = process.argv.slice(2);
await PARTS[part](path, Number(count));
console.log(JSON.stringify(rows));
