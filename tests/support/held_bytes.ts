import process from "node:process";

/** The bytes that the heap and its buffers hold after a collection. Deno needs `--v8-flags=--expose-gc`. */
export function heldBytes(): number {
  const { Bun, gc } = globalThis as { Bun?: { gc(now: boolean): void }; gc?(): void };
  for (let pass = 0; pass < 3; pass++) Bun ? Bun.gc(true) : gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}
