/** Longer histories than the suite has time for: `deno task histories`. The arguments are the first seed and how many. */

import process from "node:process";
import { checkHistory } from "../../support/history.ts";

const [first = 2, seeds = 10] = process.argv.slice(2).map(Number);
for (let seed = first; seed < first + seeds; seed++) {
  console.log(`seed ${seed}:`, JSON.stringify(await checkHistory(seed, 4)));
}
