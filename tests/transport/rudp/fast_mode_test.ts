import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  type Connection,
  decodeRudpPacket,
  encodeRudpPacket,
  type NetworkConditions,
  type RudpPacket,
  RudpSession,
  SimulatedNetwork,
} from "../../../transport/mod.ts";
import { fromHex, toHex } from "../../support/files.ts";
import {
  data,
  FIRST_IN,
  FIRST_OUT,
  isPlain,
  openServer,
  packet,
  takePackets,
  takeTexts,
  utf8,
} from "../../support/rudp_packets.ts";
import { simulate } from "../../support/rudp_simulated.ts";
import { next, take } from "../../support/rudp_sockets.ts";

const FAST = { fastMode: true };
const SLOW = { timeout: 60_000 };

/** Records the Data packets that clients send from now on, with their times. */
function watch(network: SimulatedNetwork) {
  const sent: (RudpPacket & { at: number })[] = [];
  network.change({
    drop({ bytes, from }) {
      const packet = decodeRudpPacket(bytes)!;
      if (from === "client" && packet.type === "data") sent.push({ ...packet, at: network.now });
      return false;
    },
  });
  return sent;
}

/** Keeps a connection as full as it will go. The result counts the bytes that arrive. */
function flood(from: Connection, to: Connection) {
  const flow = { bytes: 0 }, payload = new Uint8Array(11_900);
  void (async () => {
    while (true) await from.send("schema", payload);
  })();
  void (async () => {
    for await (const frame of to) flow.bytes += frame.payload.length;
  })();
  return flow;
}

for (const [offers, accepts] of [[true, true], [true, false], [false, true], [false, false]]) {
  test(`with fastMode ${offers} at the client and ${accepts} at the listener, it is used only if both have it`, () => {
    const seen: RudpPacket[] = [];
    const network = new SimulatedNetwork({ loss: 0.1, drop: ({ bytes }) => !seen.push(decodeRudpPacket(bytes)!) });
    return network.run(async () => {
      await using listener = await network.listen("rudp://server:1", { fastMode: accepts });
      const ends = [await network.connect(listener.url, { fastMode: offers }), await next(listener)];
      for (const end of ends) for (let size = 0; size < 3000; size += 30) void end.send("schema", new Uint8Array(size));
      for (const end of ends) await take(end, 100);
      const isAgreed = offers && accepts;
      assert.deepEqual(ends.map(({ stats }) => stats.fastMode), [isAgreed, isAgreed]);
      assert.ok(seen.every(({ type, fastMode }) => type !== "connect" || fastMode === offers));
      assert.equal(seen.every((each) => each.type === "connect" || isPlain(each)), !isAgreed);
    });
  });
}

test("a client that did not offer the fast mode is not talked into it", () => {
  const session = RudpSession.connect(utf8(""), 0, { initialSequence: 7, fastMode: false });
  takePackets(session, 0);
  session.receive(packet("accept", { sequence: 100, ack: 7, fastMode: true }), 1);
  assert.deepEqual([session.connected, session.stats.fastMode], [true, false]);
});

test("a plain session gives the fast mode's flags no meaning", () => {
  const session = openServer();
  for (let count = 0; count < 32; count++) session.send("schema", utf8("x"));
  takePackets(session, 0);
  const flags = { bundled: true, cumulative: true, moreFollows: true };
  session.receive(data(FIRST_IN, { ...flags, payload: utf8("\0\x01a") }), 1);
  assert.deepEqual([takeTexts(session), takePackets(session, 1).length], [["\0\x01a"], 1]);
});

test("the packets of docs/fast-mode.md are what a session sends", () => {
  const session = RudpSession.connect(utf8(""), 0, { initialSequence: 0x40000000 });
  const [connect] = takePackets(session, 0);
  session.receive(packet("accept", { sequence: 0x50000000, ack: 0x40000000, fastMode: true }), 1);
  for (const text of ["hi", "", "you"]) session.send("schema", utf8(text));
  assert.deepEqual(
    [connect, ...takePackets(session, 1)].map((each) => toHex(encodeRudpPacket(each))),
    [
      "434e5230 00 01 03 2b 43554c54 40000000 00000000 00000000 0000 0000 0000 00000000 07 46 636f6e74726f6c",
      "434e5230 00 03 63 2a 43554c54 40000001 50000000 00000000 0000 0000 0000 0000000b 06 00 736368656d61" +
      "0002 6869 0000 0003 796f75",
    ].map((hex) => toHex(fromHex(hex))),
  );
});

test("any run of frames comes out of its bundles unchanged, in datagrams of at most 1232 bytes", async () => {
  const size = fc.oneof(fc.nat(40), fc.integer({ min: 1180, max: 1195 }), fc.nat(1300));
  const frames = fc.array(fc.tuple(fc.constantFrom("schema", "schema", "media"), size), { maxLength: 28, size: "max" });
  await fc.assert(
    fc.property(frames, (list) => {
      const sender = openServer(FAST), receiver = openServer(FAST);
      const sent = list.map(([channel, size], index) => ({ channel, payload: new Uint8Array(size).fill(index) }));
      for (const { channel, payload } of sent) sender.send(channel, payload);
      for (let now = 0; sender.framesSettled < sent.length; now++) {
        for (const each of takePackets(sender, now)) {
          assert.ok(encodeRudpPacket(each).length <= 1232);
          receiver.receive({ ...each, ack: 0, sequence: each.sequence - FIRST_OUT + FIRST_IN }, now);
          sender.receive(packet("ack", { ack: each.sequence }), now);
        }
      }
      assert.deepEqual(sent.map(() => receiver.takeFrame()), sent);
    }),
    { seed: 9, numRuns: 200 },
  );
});

for (
  const [what, code, fields] of [
    ["a length past its end", "protocol_violation", { payload: fromHex("0001 61 0002 62") }],
    ["half a length", "protocol_violation", { payload: fromHex("0001 61 00") }],
    ["fragments", "protocol_violation", { fragmentId: 1, fragmentCount: 2 }],
    ["a frame over maxFrameBytes", "frame_too_large", { payload: fromHex("0001 61 0003 626262") }],
  ] as const
) {
  test(`a bundle with ${what} ends the session, acknowledging nothing`, () => {
    const session = openServer({ ...FAST, maxFrameBytes: 2 });
    session.receive(data(FIRST_IN, { bundled: true, ...fields }), 1);
    assert.equal(session.ending?.error?.code, code);
    assert.ok(takePackets(session, 1).every(({ type, ack }) => type === "disconnect" && ack === 0));
  });
}

test("every frame of a bundle that there is no room for is counted as dropped", () => {
  const session = openServer({ ...FAST, maxUnreadBytes: 1 });
  const bundle = data(0, { reliable: false, ordered: false, bundled: true, payload: fromHex("0001 61 0000 0001 62") });
  for (const now of [1, 2]) session.receive(bundle, now);
  assert.deepEqual([takeTexts(session), session.stats.framesDropped], [["a", "", "b"], 3]);
});

test("an Ack waits for the packet that was said to follow, but only a millisecond, and never across a gap", () => {
  const session = openServer(FAST), acksAt = (now: number) => takePackets(session, now).map(({ ack }) => ack);
  session.receive(data(FIRST_IN, { moreFollows: true }), 5);
  assert.deepEqual([acksAt(5), session.wakeAt, acksAt(6)], [[], 6, [FIRST_IN]]);
  session.receive(data(FIRST_IN + 2, { moreFollows: true }), 7);
  assert.deepEqual(acksAt(7), [FIRST_IN + 2]);
});

test("an acknowledgement is cumulative only while nothing is missing below its mask", () => {
  const session = openServer(FAST);
  const cumulativeAfter = (sequence: number) => {
    session.receive(data(sequence), 1);
    return takePackets(session, 1)[0].cumulative;
  };
  assert.deepEqual([32, 33, 0].map((step) => cumulativeAfter(FIRST_IN + step)), [true, false, true]);
});

test("only a fast peer is told the socket's room, and on a short path only that lifts the window past 64", () => {
  const roomInAck = (fastMode: boolean) => {
    const session = Object.assign(openServer({ fastMode }), { socketRoom: 400 });
    session.receive(data(FIRST_IN), 1);
    return takePackets(session, 1)[0].fragmentIndex;
  };
  assert.deepEqual([true, false].map(roomInAck), [400, 0]);
  const mostInFlight = (fragmentIndex: number) => {
    const session = openServer(FAST);
    session.send("schema", new Uint8Array(3_000_000));
    let most = 0;
    for (let round = 0; round < 8; round++) {
      const sent = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((step) => takePackets(session, round * 0.8 + step / 10));
      session.receive(
        packet("ack", { ack: sent.at(-1)!.sequence, ackMask: 0xffffffff, cumulative: true, fragmentIndex }),
        round * 0.8 + 0.8,
      );
      most = Math.max(most, sent.length);
    }
    return most;
  };
  assert.deepEqual([0, 400].map(mostInFlight), [64, 200]);
});

test("frames sent in one turn share datagrams, and a lone frame waits for no timer", () =>
  simulate({}, async ({ network, client, server }) => {
    const sent = watch(network), start = network.now;
    for (let count = 0; count < 110; count++) await client.send("schema", new Uint8Array(100));
    for (let count = 0; count < 20; count++) void client.send("latest", new Uint8Array(10));
    await take(server, 130);
    assert.deepEqual([sent.length, network.now - start], [11, 10]);
    await client.send("schema", new Uint8Array(100));
    await server.send("schema", (await next(server)).payload);
    await next(client);
    assert.deepEqual([sent.at(-1)!.bundled, network.now - start], [false, 30]);
  }));

test(
  "fragmented frames follow one another without a round trip between them",
  SLOW,
  () =>
    simulate({ delayMs: 50 }, async ({ network, client, server }) => {
      const start = network.now;
      for (let count = 0; count < 100; count++) void client.send("schema", new Uint8Array(3000));
      await take(server, 100);
      assert.ok(network.now - start < 500);

      // Frames larger than the queue too: the next is taken while the last is still leaving.
      const sent = watch(network);
      for (let count = 0; count < 4; count++) void client.send("schema", new Uint8Array(3_000_000));
      await take(server, 4);
      const pauses = sent.flatMap(({ at, fragmentIndex }, index) =>
        index > 0 && fragmentIndex === 0 ? [at - sent[index - 1].at] : []
      );
      assert.ok(pauses.length === 3 && pauses.every((ms) => ms < 100), `${pauses}`);
    }),
);

for (const delayMs of [0.05, 25]) {
  test(
    `at ${delayMs} ms each way, no burst is more than a 208 KiB receive buffer holds`,
    SLOW,
    () =>
      simulate({ delayMs }, async ({ network, client, server }) => {
        const sent = watch(network);
        for (const pauseMs of [0, 1000]) {
          await network.sleep(pauseMs);
          await client.send("schema", new Uint8Array(4_000_000));
          await next(server);
        }
        assert.ok(sent.every(({ at }, index) => index < 66 || at > sent[index - 66].at));
        const mostPerTrip = Math.max(
          ...Object.values(Object.groupBy(sent, ({ at }) => Math.floor(at / 2 / delayMs))).map((each) => each!.length),
        );
        assert.ok(delayMs < 1 || mostPerTrip > 600, "the window grew all the same");
      }),
  );
}

for (
  const [name, conditions, laterByMs] of [
    ["that start together", { delayMs: 25 }, 0],
    ["with 50 ms each way", { delayMs: 50 }, 0],
    ["with a shallow queue, one starting late", { delayMs: 25, queueBytes: 16_000 }, 2000],
    ["with a deep queue, one starting late", { delayMs: 25, queueBytes: 250_000 }, 2000],
  ] as [string, NetworkConditions, number][]
) {
  test(
    `two flows ${name} fill 80% of a 10 Mbit/s, 50 ms bottleneck and share it within 2 to 1`,
    SLOW,
    () =>
      simulate({ ...conditions, bitsPerSecond: 1e7 }, async ({ network, listener, client, server }) => {
        const other = await network.connect(listener.url), otherServer = await next(listener);
        const first = flood(client, server);
        await network.sleep(laterByMs);
        const second = flood(other, otherServer);
        first.bytes = 0;
        await network.sleep(15_000);
        assert.ok((first.bytes + second.bytes) * 8 / 15 > 0.8e7, `${first.bytes} and ${second.bytes}`);
        assert.ok(
          first.bytes < 2 * second.bytes && second.bytes < 2 * first.bytes,
          `${first.bytes} to ${second.bytes}`,
        );
        for (const { stats } of [client, other]) assert.ok(stats.packetsResent * 1232 < stats.bytesSent / 10);
      }),
  );
}

test(
  "a flow gives way when its path narrows, and takes the room back when it widens",
  SLOW,
  () =>
    simulate({ bitsPerSecond: 1e7, queueBytes: 20_000 }, async ({ network, client, server }) => {
      flood(client, server);
      for (const bitsPerSecond of [1e7, 5e5, 1e7]) {
        network.change({ bitsPerSecond });
        await network.sleep(2000);
        const before = client.stats.bytesSent;
        await network.sleep(2000);
        const share = (client.stats.bytesSent - before) * 8 / 2 / bitsPerSecond;
        assert.ok(share > 0.8 && share < 1.15, `${share} of ${bitsPerSecond}`);
      }
    }),
);

test(
  "heavy reordering is not taken for congestion",
  SLOW,
  () =>
    simulate({ delayMs: 25, jitterMs: 40, bitsPerSecond: 1e7 }, async ({ network, client, server }) => {
      const flow = flood(client, server);
      await network.sleep(8000);
      assert.ok(flow.bytes > 0.5e7, `${flow.bytes}`);
    }),
);
