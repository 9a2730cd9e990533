/** Prints how many bytes of heap and buffers it takes to hold the store at a path open, with its keys hashed. */

import process from "node:process";
import { memoryStore, openCache } from "../cache/mod.ts";
import { documents, Item } from "./store_items.ts";

const runtime = globalThis as { Bun?: { gc(sync: boolean): number }; gc?(): void };

function used(): number {
  // Bun's count includes buffers.
  if (runtime.Bun) return runtime.Bun.gc(true);
  runtime.gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

await (await openCache(memoryStore(), { documents })).close();
const before = used();
await using cache = await openCache(process.argv[2], { documents });
cache.get(Item, "any");
console.log(String(used() - before));
