/** A process with a cache on SCHEMA at DATABASE_URL. It prints a line when it is ready, and writes for each line that it reads. */

import process from "node:process";
import { openCache } from "../../cache/mod.ts";
import { postgresStore } from "../../cache/stores/postgres.ts";
import { Counter } from "./notes.ts";

const store = postgresStore(process.env.DATABASE_URL!, { schema: process.argv[2], stallTimeoutMs: 3000 });
const cache = await openCache(store, { documents: [Counter] });
console.log("ready");
for await (const _line of process.stdin) await cache.put(Counter, "written", { count: 1 });
await cache.close();
