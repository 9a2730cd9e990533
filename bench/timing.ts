/** The middle of some samples. */
export function median(samples: number[]): number {
  return samples.toSorted((a, b) => a - b)[samples.length >> 1];
}

/**
 * Times jobs in turn, so that drift in the machine's speed reaches them all alike, starting each round with a
 * different one. Returns each job's milliseconds per run, in each round after a warm-up round.
 */
export function interleave(jobs: (() => void)[], rounds: number, turnMs: number): number[][] {
  const samples = jobs.map((): number[] => []);
  for (let round = -1; round < rounds; round++) {
    for (let turn = 0; turn < jobs.length; turn++) {
      const index = (turn + round + 1) % jobs.length;
      const start = performance.now();
      let runs = 0;
      do {
        jobs[index]();
        runs++;
      } while (performance.now() - start < (round < 0 ? turnMs * 5 : turnMs));
      if (round >= 0) samples[index].push((performance.now() - start) / runs);
    }
  }
  return samples;
}

/** The median of two jobs' ratios within each round, with the quartiles around it: "2.10 (1.95–2.31)". */
export function ratioText(above: number[], below: number[]): string {
  const ratios = above.map((time, round) => time / below[round]).sort((a, b) => a - b);
  const at = (quarters: number): string => ratios[Math.round((ratios.length - 1) * quarters / 4)].toFixed(2);
  return `${at(2)} (${at(1)}–${at(3)})`;
}
