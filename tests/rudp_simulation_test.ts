import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import type { Frame, RudpSession } from "../transport/mod.ts";
import { type End, type Path, Simulation } from "./support/rudp_network.ts";
import { data, openServer, packet, takePackets } from "./support/rudp_packets.ts";
import { patternedBytes, seededRandom } from "./support/rudp_random.ts";

const CLEAN: Path = () => [10];
const MINUTE = 60_000;

const isSettled = ({ framesSent, framesSettled }: RudpSession): boolean => framesSettled === framesSent;
const hexOn = (name: string, frames: Frame[]): string[] =>
  frames.filter(({ channel }) => channel === name).map(({ payload }) => payload.toHex());

/** Sends one ordered frame of each size from the client, and checks that exactly those arrive. */
function assertCarries(simulation: Simulation, sizes: number[], withinMs: number): void {
  const payloads = sizes.map((size, index) => patternedBytes(size, index));
  for (const payload of payloads) simulation.client.session.send("schema", payload);
  assert.ok(simulation.run(withinMs, () => isSettled(simulation.client.session)));
  assert.deepEqual(simulation.server.frames.map(({ payload }) => payload), payloads);
}

const weather = fc.record({
  seed: fc.nat(),
  lossPercent: fc.nat(30),
  repeatPercent: fc.nat(20),
  delayMs: fc.integer({ min: 1, max: 150 }),
  jitterMs: fc.nat(100),
  outage: fc.record({ startMs: fc.nat(3000), lengthMs: fc.nat(4000) }),
});

/** A frame's first two bytes are its place in the list, so that no two are alike. */
const traffic = fc.array(
  fc.tuple(
    fc.constantFrom("schema", "schema", "schema", "media", "latest", "realtime"),
    fc.oneof({ arbitrary: fc.nat(100), weight: 4 }, { arbitrary: fc.nat(6000), weight: 1 }),
  ),
  { maxLength: 60, size: "max" },
).map((frames) =>
  frames.map(([channel, size], index) => ({
    channel,
    payload: Uint8Array.of(0, index, ...patternedBytes(size, index)),
  }))
);

function pathIn(conditions: typeof weather extends fc.Arbitrary<infer T> ? T : never): Path {
  const { seed, lossPercent, repeatPercent, delayMs, jitterMs, outage } = conditions;
  const random = seededRandom(seed);
  return (_packet, _from, now) => {
    if (random() * 100 < lossPercent || (now >= outage.startMs && now < outage.startMs + outage.lengthMs)) return [];
    return Array.from({ length: random() * 100 < repeatPercent ? 2 : 1 }, () => delayMs + random() * jitterMs);
  };
}

function assertModesHeld(sent: Frame[], { frames }: End): void {
  assert.deepEqual(hexOn("schema", frames), hexOn("schema", sent));
  assert.deepEqual(hexOn("media", frames).sort(), hexOn("media", sent));
  const latest = hexOn("latest", frames);
  assert.deepEqual(latest, hexOn("latest", sent).filter((hex) => latest.includes(hex)));
  assert.ok(hexOn("realtime", frames).every((hex) => hexOn("realtime", sent).includes(hex)));
}

test("every channel keeps its promise, both ways, through loss, repeats, reordering and an outage", async () => {
  const options = fc.record({ assumeCurrentPeer: fc.boolean(), maxUnreadBytes: fc.constantFrom(1, 2000, 2 ** 22) });
  await fc.assert(
    fc.property(weather, traffic, traffic, options, (conditions, up, down, chosen) => {
      const simulation = new Simulation(CLEAN, { ...chosen, maxFragmentBytes: 100, idleTimeoutMs: 30_000 }).open();
      const { client, server } = simulation;
      simulation.path = pathIn(conditions);
      for (const { channel, payload } of up) client.session.send(channel, payload);
      for (const { channel, payload } of down) server.session.send(channel, payload);
      assert.ok(simulation.run(60 * MINUTE, () => isSettled(client.session) && isSettled(server.session)));
      assertModesHeld(up, server);
      assertModesHeld(down, client);
    }),
    { seed: 4, numRuns: 60 },
  );
});

test("whenever the link is cut for good, both ends time out and every settled frame has arrived", async () => {
  await fc.assert(
    fc.property(weather, traffic, (conditions, frames) => {
      const simulation = new Simulation(CLEAN, { maxFragmentBytes: 500 }).open();
      const { client, server } = simulation;
      simulation.path = pathIn({ ...conditions, outage: { ...conditions.outage, lengthMs: Infinity } });
      for (const { payload } of frames) client.session.send("schema", payload);
      simulation.run(MINUTE);
      for (const { session } of [client, server]) assert.equal(session.ending?.error?.code, "timeout");
      assert.ok(server.frames.length >= client.session.framesSettled);
      server.frames.forEach(({ payload }, index) => assert.deepEqual(payload, frames[index].payload));
    }),
    { seed: 5, numRuns: 40 },
  );
});

test("no run of well-formed packets makes a session throw or outgrow its bounds", async () => {
  const near = (base: number) => fc.oneof(fc.constant(0), fc.integer({ min: base - 2, max: base + 40 }));
  const anyPacket = fc.record({
    type: fc.constantFrom("data", "data", "data", "data", "connect", "accept", "ack", "ping", "pong"),
    reliable: fc.boolean(),
    ordered: fc.boolean(),
    sequenced: fc.boolean(),
    sequence: fc.oneof(near(100), fc.constant(0xffffffff)),
    ack: near(5000),
    ackMask: fc.nat(),
    fragmentId: fc.integer({ min: 1, max: 20 }),
    fragmentCount: fc.constantFrom(0, 0, 2),
    fragmentIndex: fc.nat(1),
    payload: fc.uint8Array(),
  }).map((fields) => data(0, fields));
  await fc.assert(
    fc.property(fc.array(anyPacket, { maxLength: 60, size: "max" }), (packets) => {
      const session = openServer({ maxFragmentBytes: 10, maxUnreadBytes: 1000 });
      session.send("schema", new Uint8Array(400));
      packets.forEach((each, index) => {
        session.receive(each, index * 7);
        assert.ok(takePackets(session, index * 7).length <= 40);
        assert.ok((session.wakeAt ?? Infinity) > index * 7);
      });
      session.receive(packet("disconnect"), 1000);
      while (session.takeFrame());
      assert.deepEqual([session.stats.queuedBytes, session.stats.unreadBytes], [0, 0]);
    }),
    { seed: 6, numRuns: 100 },
  );
});

test("the handshake survives losing the Accept and then its Ack", () => {
  const losses = ["accept", "accept", "ack"];
  const simulation = new Simulation(({ type }) => type === losses[0] && losses.shift() ? [] : [10]).open();
  assert.deepEqual(losses, []);
  assertCarries(simulation, [10], 100);
});

test("a clean link sees no resends, and the timer follows when its round trip grows twentyfold", () => {
  const simulation = new Simulation(CLEAN).open();
  const { session } = simulation.client;
  assertCarries(simulation, [200_000], MINUTE);
  assert.equal(session.stats.packetsResent, 0);
  simulation.path = () => [200];
  for (let request = 0; request < 50; request++) {
    session.send("schema", new Uint8Array(10));
    simulation.run(MINUTE, () => isSettled(session));
  }
  assert.ok(session.stats.packetsResent < 10);
  assert.ok(session.stats.roundTripMs! > 390);
});

test("delivery resumes by itself after a two-second outage", () => {
  const simulation = new Simulation(CLEAN).open();
  simulation.path = (_packet, _from, now) => now > 50 && now < 2050 ? [] : [10];
  assertCarries(simulation, [100_000, 5], 3500);
});

test("a path that drops only full-size packets ends as stalled at both ends, though Pings pass", () => {
  const simulation = new Simulation(({ payload }) => payload.length > 1000 ? [] : [10]).open();
  simulation.client.session.send("schema", new Uint8Array(5000));
  simulation.run(2 * MINUTE);
  assert.equal(simulation.client.session.ending?.error?.code, "stalled");
  assert.equal(simulation.server.session.ending?.error?.code, "stalled");
});

test("an idle session stays open for an hour at 30% loss each way", () => {
  const random = seededRandom(7);
  const simulation = new Simulation(CLEAN).open();
  simulation.path = () => random() < 0.3 ? [] : [10];
  simulation.run(60 * MINUTE);
  assertCarries(simulation, [10], MINUTE);
});

test("a receiver that reads nothing stalls its sender, which resumes as soon as it reads", () => {
  const simulation = new Simulation(CLEAN, { maxUnreadBytes: 10_000 }).open();
  const { client, server } = simulation;
  server.isReading = false;
  for (let count = 0; count < 15; count++) client.session.send("schema", new Uint8Array(1000));
  simulation.run(30_000);
  assert.deepEqual([server.session.stats.framesReceived, client.session.framesSettled], [8, 8]);
  server.isReading = true;
  assert.ok(simulation.run(100, () => server.frames.length === 15));
});

test("a large frame reaches a peer that acknowledges only whole frames and Pings, as revision A does", () => {
  const simulation = new Simulation(CLEAN).open();
  const random = seededRandom(8);
  simulation.path = ({ type }, from) => {
    const isWithheld = from === "server" && type === "ack" && simulation.server.frames.length === 0;
    return isWithheld || random() < 0.05 ? [] : [10];
  };
  assertCarries(simulation, [500_000], 30_000);
});
