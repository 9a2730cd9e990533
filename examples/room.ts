/** A realtime room. Who is in it goes reliably and in order; positions go sequenced, where only the newest matters. */

import { c, connect, type Connection, type Infer, listen, TransportError } from "@cultwire/core";

const Member = c.slots("Member", { name: c.slot(0, c.string) });
const RoomEvent = c.union("RoomEvent", { joined: c.arm(0, Member), left: c.arm(1, Member) });
const Position = c.slots("Position", { x: c.slot(0, c.float32), y: c.slot(1, c.float32) });
// Every frame holds every position, so a lost one is made good by the next.
const Positions = c.map(c.string, Position);

const members = new Map<Connection, string>();
const positions: Infer<typeof Positions> = new Map();

function broadcast(channel: string, payload: Uint8Array): void {
  // A member that cannot keep up is dropped, rather than holding up the room or filling its memory.
  for (const member of members.keys()) {
    if (member.stats.queuedBytes > 100_000) member.abort("too slow");
    else void member.send(channel, payload);
  }
}

async function host(member: Connection, name: string): Promise<void> {
  for (const name of members.values()) void member.send("schema", RoomEvent.encode({ kind: "joined", name }));
  members.set(member, name);
  broadcast("schema", RoomEvent.encode({ kind: "joined", name }));
  try {
    for await (const { channel, payload } of member) {
      if (channel === "latest") positions.set(name, Position.decode(payload).value);
    }
  } catch (error) {
    if (!(error instanceof TransportError)) member.abort("bad position");
  }
  members.delete(member);
  positions.delete(name);
  broadcast("schema", RoomEvent.encode({ kind: "left", name }));
}

await using room = await listen("rudp://127.0.0.1:0");
const ticking = setInterval(() => broadcast("latest", Positions.encode(positions)), 16);
void (async () => {
  let count = 0;
  for await (const member of room) void host(member, `player ${++count}`);
})();

// The first player watches. The second walks to x = 10, and leaves once it has been seen there.
await using watcher = await connect(room.url);
await using walker = await connect(room.url);
let x = 0;
const walking = setInterval(
  () => void walker.send("latest", Position.encode({ x: x = Math.min(x + 1, 10), y: 0 })),
  16,
);

let hasArrived = false;
for await (const { channel, payload } of watcher) {
  if (channel === "schema") {
    const { name, kind } = RoomEvent.decode(payload).value;
    console.log(name, kind);
    if (kind === "left") break;
  } else if (!hasArrived && Positions.decode(payload).value.get("player 2")?.x === 10) {
    hasArrived = true;
    console.log("player 2 reached x = 10");
    clearInterval(walking);
    await walker.close();
  }
}
clearInterval(ticking);
