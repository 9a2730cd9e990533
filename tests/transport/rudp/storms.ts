// The long run of the seeded simulations: `deno run tests/transport/rudp/storms.ts [COUNT] [FIRST_SEED]`, or the same with Bun.
import process from "node:process";
import { runStorm } from "../../support/rudp_storm.ts";

const [count = 5000, firstSeed = 0] = process.argv.slice(2).map(Number);
const tally: Record<string, { runs: number; frames: number; "ended in a typed error": number }> = {};
for (let seed = firstSeed; seed < firstSeed + count; seed++) {
  const { event, fastMode, frames, failures } = await runStorm(seed);
  const row = tally[`${fastMode ? "fast" : "plain"}, ${event}`] ??= { runs: 0, frames: 0, "ended in a typed error": 0 };
  row.runs++;
  row.frames += frames;
  if (failures.length > 0) row["ended in a typed error"]++;
}
console.table(Object.fromEntries(Object.entries(tally).sort(([a], [b]) => a.localeCompare(b))));
