/** Tries to serve STORE on every interface with each kind of protection. Run it in an empty network namespace. */

import process from "node:process";
import { openCache, serve } from "../../mod.ts";

await using cache = await openCache(process.argv[2], { documents: [] });
const choices = { nothing: true, canWrite: () => true, canRead: () => true, connectionKey: "key", public: true };
const outcomes: Record<string, string> = {};
for (const [option, value] of Object.entries(choices)) {
  outcomes[option] = await serve(cache, { listen: ["rudp://0.0.0.0:0"], [option]: value })
    .then((server) => server.close()).then(() => "served", (error) => error.code);
}
console.log(JSON.stringify(outcomes));
