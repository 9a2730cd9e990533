/** What noticing undeclared slots costs: decoding as shipped, beside readers compiled without that code. */

import { createReaderCompiler } from "../cache/codec/compile_reader.ts";
import { readWhole } from "../cache/codec/reader.ts";
import { sink } from "./contenders.ts";
import { interleave, median } from "./timing.ts";
import type { Workload } from "./workloads.ts";

/** The optimiser treats equal functions differently by chance, so each variant is compiled several times. */
const COMPILATIONS = 7;
const ROUNDS = 7;

function percent(ratio: number): string {
  return `${ratio >= 1 ? "+" : ""}${((ratio - 1) * 100).toFixed(1)}%`;
}

function pass({ codec: { shape }, payloads }: Workload, unguarded: boolean): () => void {
  const read = createReaderCompiler({ unguarded })(shape);
  return () => {
    for (const payload of payloads) sink.last = readWhole(shape.name, read, payload);
  };
}

/** Prints the guard's cost beside the spread of two identical unguarded runs, both as ratios within each round. */
export function printSlotGuard(workloads: Workload[]): void {
  for (const workload of workloads) {
    const costs: number[] = [];
    const twins: number[] = [];
    for (let compilation = 0; compilation < COMPILATIONS; compilation++) {
      const passes = [false, true, true].map((unguarded) => pass(workload, unguarded));
      const [guarded, first, second] = interleave(passes, ROUNDS, 20);
      costs.push(...guarded.map((time, round) => time / ((first[round] + second[round]) / 2)));
      twins.push(...first.map((time, round) => Math.max(time / second[round], second[round] / time)));
    }
    const spread = percent(median(twins)).replace("+", "±");
    console.log(`Slot guard, ${workload.name}: ${percent(median(costs))} against unguarded; A/A spread ${spread}`);
  }
}
