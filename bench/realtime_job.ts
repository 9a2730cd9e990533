/** The job that both servers do, and the protocol between a benchmark's processes. It imports no package. */

import process from "node:process";
import { createInterface } from "node:readline";

export const PLAYERS = 200;
export const TICK_MS = 1000 / 30;

/** Where a player is at a tick. */
export function positionAt(id: number, tick: number): { x: number; y: number } {
  return { x: 100 * Math.cos(id + tick / 30), y: 100 * Math.sin(id + tick / 30) };
}

/** Prints `first`, then answers each line of input with the CPU time so far and `count()`. It exits with its input. */
export async function report(first: unknown, count: () => number): Promise<void> {
  console.log(`= ${JSON.stringify(first)}`);
  for await (const _ of createInterface({ input: process.stdin })) {
    const { user, system } = process.cpuUsage();
    console.log(`= ${JSON.stringify({ cpuMs: (user + system) / 1000, count: count(), atMs: performance.now() })}`);
  }
  process.exit();
}
