/** One of the servers of `history.ts`. Its arguments are the store and a RUDP URL; SIGTERM closes it in good order. */

import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { CommandAnswer, durable, implementService, openCache, serve } from "../../mod.ts";
import { Ledger, Runs } from "./history.ts";
import { serveHttp } from "./operations.ts";

const [path, rudp] = process.argv.slice(2);
const cache = await openCache(path, { documents: [Runs, CommandAnswer], refreshEveryMs: 20 });
const counted = (runs?: { n: number }) => ({ n: (runs?.n ?? 0) + 1 });
// The pause widens the time in which an effect has happened and its answer has not left.
const run = async (id: string) => await sleep(5, await cache.update(Runs, id, counted));
const service = implementService(Ledger, {
  remembered: run,
  keyless: run,
  stored: durable(cache, (id, batch) => batch.update(Runs, id, counted)),
});
const http = serveHttp(service.httpHandler({ public: true }));
const server = await serve(cache, {
  listen: ["cultnet+tcp://127.0.0.1:0", "ws://127.0.0.1:0", rudp],
  services: [service],
  closeTimeoutMs: 300,
});
process.on(
  "SIGTERM",
  () => Promise.all([server.close(), service.close(300)]).then(() => cache.close()).then(() => process.exit()),
);
process.stdin.on("end", () => process.exit()).resume();
console.log(JSON.stringify([http.url, ...server.urls]));
