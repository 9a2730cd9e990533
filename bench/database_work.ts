/** What the benchmarks of the database stores share. */

import { c, defineDocument } from "../cache/mod.ts";

export const Player = defineDocument(
  "bench.player",
  c.slots("Player", { name: c.slot(0, c.string), level: c.slot(1, c.int32), position: c.slot(2, c.list(c.float32)) }),
);
export const playerOf = (index: number) => ({
  name: `player ${index}`,
  level: index % 99,
  position: [index, 0.5, -index],
});
export const round = (value: number): number => Number(value.toPrecision(3));

export async function elapsedMs(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Writes per second of some writers that each wait for one write before they start the next. */
export async function rate(
  writers: number,
  write: (index: number, writer: number) => Promise<unknown>,
): Promise<number> {
  let count = 0;
  const start = performance.now();
  await Promise.all(Array.from({ length: writers }, async (_, writer) => {
    while (performance.now() - start < 250) await write(count++, writer);
  }));
  return count / (performance.now() - start) * 1000;
}
