/** Serves STORE at URL until it is killed. It prints the address once it listens. */

import process from "node:process";
import { openCache, serve } from "../../mod.ts";
import { Counter } from "./notes.ts";

const [path, url] = process.argv.slice(2);
const server = await serve(await openCache(path, { documents: [Counter] }), { listen: [url], canWrite: true });
console.log(server.urls[0]);
