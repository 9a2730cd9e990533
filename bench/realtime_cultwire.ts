/** Cultwire's server or its crowd of players. Only the first player decodes, so that the crowd leaves the server a core. */

import process from "node:process";
import { c, defineMessage, dial, memoryStore, openCache, serve } from "../mod.ts";
import { PLAYERS, positionAt, report, TICK_MS } from "./realtime_job.ts";

const point = { x: c.slot(0, c.float32), y: c.slot(1, c.float32) };
const Move = defineMessage("move", c.slots("Move", point), { delivery: "latest" });
const Moved = defineMessage("moved", c.slots("Moved", { ...point, id: c.slot(2, c.int32) }), {
  delivery: "latest",
  key: ({ id }) => id,
});

const [role, url] = process.argv.slice(2);
let count = 0;
if (role === "server") {
  const cache = await openCache(memoryStore(), { documents: [] });
  const server = await serve(cache, {
    listen: [url],
    authenticate: ({ token }) => ({ id: Number(token), x: 0, y: 0 }),
  });
  server.on(Move, (point, { user }) => (Object.assign(user, point), count++));
  setInterval(() => server.peers.forEach(({ user }) => server.broadcast(Moved, user)), TICK_MS);
  await report(server.urls[0], () => count);
} else {
  for (let id = 0; id < PLAYERS; id++) {
    const client = await dial(url, { token: String(id) });
    let tick = 0;
    if (id === 0) client.on(Moved, () => count++);
    setInterval(() => client.emit(Move, positionAt(id, tick++)), TICK_MS);
  }
  await report("ready", () => count);
}
