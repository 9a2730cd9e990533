import { declareGameItem } from "../tests/support/game_item.ts";
import type { Workload } from "./workloads.ts";

/** Each part of a codec compiles when it is first reached. These items reach every arm. */
const ITEMS = 15;

/** Prints how long the game item takes from its declaration until all of it has been compiled and used. */
export function printCompileTime({ payloads }: Workload): void {
  const start = performance.now();
  const codec = declareGameItem();
  for (const payload of payloads.slice(0, ITEMS)) codec.encode(codec.decode(payload).value);
  const elapsed = (performance.now() - start).toFixed(1);
  console.log(`Declaring and compiling the game item, with its first ${ITEMS} round trips: ${elapsed} ms`);
}
