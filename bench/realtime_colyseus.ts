/** The same job in Colyseus, with its state patches at 30 Hz. It is run from the folder that Colyseus is installed in. */

import process from "node:process";
import { PLAYERS, positionAt, report, TICK_MS } from "./realtime_job.ts";

const load = (name: string) => import(`@colyseus/${name}`);
const [role, url] = process.argv.slice(2);
let count = 0;
if (role === "server") {
  const [{ Room, Server }, { schema, t }, { WebSocketTransport }] = await Promise.all(
    ["core", "schema", "ws-transport"].map(load),
  );
  const Player = schema({ x: t.float32(), y: t.float32() }, "Player");
  const World = schema({ players: t.map(Player) }, "World");
  class Arena extends Room {
    onCreate(): void {
      this.state = new World();
      this.patchRate = TICK_MS;
      this.onMessage("move", ({ sessionId }: { sessionId: string }, [x, y]: number[]) => {
        const player = this.state.players.get(sessionId);
        player.x = x;
        player.y = y;
        count++;
      });
    }
    onJoin({ sessionId }: { sessionId: string }): void {
      this.state.players.set(sessionId, new Player({ x: 0, y: 0 }));
    }
  }
  (await load("schema")).Encoder.BUFFER_SIZE = 64 * 1024;
  const transport = new WebSocketTransport(), server = new Server({ transport, greet: false });
  server.define("arena", Arena);
  await server.listen(0, "127.0.0.1");
  await report(`ws://127.0.0.1:${transport.server.address().port}`, () => count);
} else {
  const { Client } = await load("sdk");
  for (let id = 0; id < PLAYERS; id++) {
    const room = await new Client(url).joinOrCreate("arena");
    let tick = 0;
    if (id === 0) room.onStateChange(({ players }: { players: Map<string, unknown> }) => count += players.size);
    else room.serializer.patch = () => {};
    setInterval(() => room.send("move", Object.values(positionAt(id, tick++))), TICK_MS);
  }
  await report("ready", () => count);
}
