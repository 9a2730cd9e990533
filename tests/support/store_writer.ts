/** A process that puts COUNT records named PREFIX-n in STORE, one commit each, and prints each key once it is stored. */

import process from "node:process";
import { openCache } from "../../cache/mod.ts";
import { Counter } from "./notes.ts";

const [path, prefix, count] = process.argv.slice(2);
await using cache = await openCache(path, { documents: [Counter] });
for (let index = 0; index < Number(count); index++) {
  await cache.put(Counter, `${prefix}-${index}`, { count: index });
  console.log(`${prefix}-${index}`);
}
