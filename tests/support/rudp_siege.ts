// Run as a process of its own, so that its memory can be measured. It gives its own listener bad input of each kind
// while a real peer is served, and prints how many MiB more are held after each.
import assert from "node:assert/strict";
import { connect, encodeRudpPacket } from "../../transport/mod.ts";
import { heldBytes } from "./held_bytes.ts";
import { data, packet } from "./rudp_packets.ts";
import { patternedBytes } from "./rudp_random.ts";
import { next, openPair, openRawPeer } from "./rudp_sockets.ts";

await using pair = await openPair({ maxFrameBytes: 1_000_000 });
const { listener, listener: { url } } = pair;
const noise = patternedBytes(9000), piece = noise.subarray(0, 8000), grown: Record<string, number> = {};

/** Sends `count` bad datagrams. The real peer's exchanges also keep them from just overflowing the socket. */
async function besiege(name: string, count: number, sendOne: (index: number) => Promise<void>) {
  const before = heldBytes();
  for (let index = 0; index < count; index++) {
    await sendOne(index);
    if (index % 8 < 7) continue;
    await pair.client.send("schema", Uint8Array.of(index));
    assert.deepEqual((await next(pair.server)).payload, Uint8Array.of(index));
  }
  grown[name] = (heldBytes() - before) / 2 ** 20;
}

await using intruder = await openRawPeer();
const ack = await intruder.connect(url, 1000);
const intruded = await next(listener);

await besiege("garbage", 2000, (index) => intruder.send(url, noise.subarray(index % 97, 100 + index * 4)));

const fourGigabytes = encodeRudpPacket(data(1001, { ack })).slice().fill(0xff, 30, 34);
await besiege("lengths", 500, () => intruder.send(url, fourGigabytes));

// Each claims to begin a frame of half a gigabyte: 24 MB arrive, of 1.5 TB.
const firstOfMany = (index: number) => ({ ack, payload: piece, fragmentId: index + 1, fragmentCount: 65535 });
await besiege(
  "unreliableFragments",
  3000,
  (index) => intruder.send(url, data(0, { ...firstOfMany(index), reliable: false, ordered: false })),
);
await besiege("reliableFragments", 3600, (index) => intruder.send(url, data(1001 + index, firstOfMany(index))));
await assert.rejects(next(intruded), { code: "protocol_violation" });

await besiege("connects", 4000, async (index) => {
  await using stranger = await openRawPeer();
  await stranger.send(url, packet("connect", { sequence: 1 + index, fastMode: index % 2 === 0 }));
});

await using newcomer = await connect(url);
await newcomer.send("schema", piece);
assert.deepEqual((await next(await next(listener))).payload, piece);
console.log(JSON.stringify(grown));
