/** Tries to serve STORE on every interface with each kind of protection. Run it in an empty network namespace. */

import process from "node:process";
import { openCache, serve } from "../../mod.ts";

await using cache = await openCache(process.argv[2], { documents: [] });
const canRead = () => true;
const service = { versions: [], handle() {} };
const choices = {
  nothing: {},
  canWrite: { canWrite: () => true },
  canRead: { canRead },
  connectionKey: { connectionKey: "key" },
  public: { public: true },
  "key over TCP": { connectionKey: "key", listen: ["rudp://0.0.0.0:0", "cultnet+tcp://0.0.0.0:0"] },
  "open service": { canRead, services: [service] },
  "guarded service": { canRead, services: [{ ...service, guarded: true }] },
  canUpgrade: { canUpgrade: () => true, listen: ["ws://0.0.0.0:0"] },
};
const outcomes: Record<string, string> = {};
for (const [choice, options] of Object.entries(choices)) {
  outcomes[choice] = await serve(cache, { listen: ["rudp://0.0.0.0:0"], ...options })
    .then((server) => server.close()).then(() => "served", (error) => error.code);
}
console.log(JSON.stringify(outcomes));
