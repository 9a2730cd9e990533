/** Serves the counters in DATABASE_URL at the addresses given, prints them, and lasts until its input ends. */

import process from "node:process";
import { postgresStore } from "../../cache/stores/postgres.ts";
import { openCache, serve } from "../../mod.ts";
import { Counter } from "./notes.ts";

// Its users stop the database on purpose.
const onError = () => {};
const cache = await openCache(postgresStore(process.env.DATABASE_URL!), { documents: [Counter], onError });
const server = await serve(cache, { listen: process.argv.slice(2), canWrite: true, onError });
console.log(server.urls.join(" "));
process.stdin.on("end", () => process.exit()).resume();
