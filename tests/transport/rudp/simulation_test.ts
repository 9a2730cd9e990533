import assert from "node:assert/strict";
import { test } from "node:test";
import {
  type Connection,
  decodeRudpPacket,
  type NetworkConditions,
  SimulatedNetwork,
  TransportError,
} from "../../../transport/mod.ts";
import { patternedBytes } from "../../support/rudp_random.ts";
import { simulate } from "../../support/rudp_simulated.ts";
import { next, take } from "../../support/rudp_sockets.ts";
import { runStorm } from "../../support/rudp_storm.ts";

const MINUTE = 60_000;
const SLOW = { timeout: 60_000 };

/** Sends one ordered frame of each size, and checks that exactly those arrive. */
async function assertCarries(from: Connection, to: Connection, sizes: number[]) {
  const payloads = sizes.map((size, index) => patternedBytes(size, index));
  for (const payload of payloads) void from.send("schema", payload);
  const [frames] = await Promise.all([take(to, sizes.length), from.flush()]);
  assert.deepEqual(frames.map(({ payload }) => payload), payloads);
}

test("every channel keeps its promise, or fails with a typed error, through 100 seeded storms", SLOW, async () => {
  const kinds = new Set<string>();
  for (let seed = 0; seed < 100; seed++) {
    const { event, fastMode, frames } = await runStorm(seed);
    if (frames > 0) kinds.add(`${event} ${fastMode}`);
  }
  assert.equal(kinds.size, 10, "each of the five events was met in both modes");
});

for (const fastMode of [true, false]) {
  const inMode = (title: string, ...[options, program]: Parameters<typeof simulate<void>>) =>
    test(`${fastMode ? "fast" : "plain"}: ${title}`, SLOW, () => simulate({ ...options, fastMode }, program));

  const losses = ["accept", "accept", "ack"];
  inMode("the handshake survives losing the Accept and then its Ack", {
    drop: ({ bytes }) => decodeRudpPacket(bytes)!.type === losses[0] && Boolean(losses.shift()),
  }, async ({ client, server }) => {
    assert.deepEqual(losses, []);
    await assertCarries(client, server, [10]);
  });

  inMode("a clean link sees no resends, and the timer follows a round trip that grows twentyfold", {}, async (pair) => {
    const { network, client, server } = pair;
    await assertCarries(client, server, [200_000]);
    assert.equal(client.stats.packetsResent, 0);
    network.change({ delayMs: 200 });
    for (let request = 0; request < 50; request++) await assertCarries(client, server, [10]);
    assert.ok(client.stats.packetsResent < 10 && client.stats.roundTripMs! > 390);
  });

  inMode("delivery resumes by itself after a two-second outage", {}, async ({ network, client, server }) => {
    network.change({ drop: () => network.now > 50 && network.now < 2050 });
    await assertCarries(client, server, [100_000, 5]);
    assert.ok(network.now > 2050 && network.now < 3500);
  });

  inMode("when the path goes for good, both ends time out and flush rejects", {}, async (pair) => {
    pair.network.change({ loss: 1 });
    for (let count = 0; count < 3; count++) await pair.client.send("schema", new Uint8Array(10));
    await assert.rejects(pair.client.flush(), { code: "timeout" });
    await assert.rejects(next(pair.server), { code: "timeout" });
  });

  inMode("an idle session stays open for most of an hour at 30% loss", { loss: 0.3 }, async (pair) => {
    await pair.network.sleep(55 * MINUTE);
    await assertCarries(pair.client, pair.server, [10]);
  });

  inMode("a receiver that reads nothing stalls its sender, which resumes as soon as it reads", {
    maxUnreadBytes: 10_000,
  }, async ({ network, client, server }) => {
    for (let count = 0; count < 15; count++) await client.send("schema", new Uint8Array(1000));
    await network.sleep(30_000);
    assert.equal(server.stats.framesReceived, 8);
    const readAt = network.now;
    await take(server, 15);
    assert.ok(network.now - readAt < 100);
  });

  inMode("send waits until a whole frame fits within maxPendingReliablePackets", {
    maxPendingReliablePackets: 5,
  }, async ({ network, client, server }) => {
    assert.equal(client.maxFrameBytes, 5 * 1190);
    await assert.rejects(client.send("schema", new Uint8Array(5 * 1190 + 1)), {
      code: "frame_too_large",
      option: "maxPendingReliablePackets",
      limit: 5,
    });
    const start = network.now, waits = [];
    for (const [channel, packets] of [["schema", 3], ["realtime", 9], ["schema", 2], ["schema", 3]] as const) {
      await client.send(channel, new Uint8Array(packets * 1100));
      waits.push(network.now - start);
    }
    assert.deepEqual(waits, [0, 0, 0, 20]);
    assert.equal((await take(server, 4)).length, 4);
  });

  inMode("a burst of unreliable frames is paced, and arrives in order", {}, async ({ network, client, server }) => {
    const sentAt: number[] = [];
    network.change({ drop: ({ from }) => from === "client" && sentAt.push(network.now) < 0 });
    for (let index = 0; index < 500; index++) void client.send("realtime", new Uint8Array(1100).fill(index));
    const frames = await take(server, 500);
    assert.ok(frames.every(({ payload }, index) => payload[0] === index % 256));
    assert.ok(sentAt.every((at, index) => index < 36 || at > sentAt[index - 36]));
    assert.ok(sentAt.at(-1)! - sentAt[0] < 40);
  });
}

test("a large frame reaches a peer that acknowledges only whole frames and Pings, as the oldest do", () =>
  simulate({ fastMode: false, loss: 0.05 }, async ({ network, client, server }) => {
    network.change({
      drop: ({ bytes, from }) =>
        from === "listener" && decodeRudpPacket(bytes)!.type === "ack" && server.stats.framesReceived === 0,
    });
    await assertCarries(client, server, [500_000]);
    assert.ok(network.now < 30_000);
  }));

test("a seed fixes the whole run", async () => {
  assert.deepEqual(await runStorm(7), await runStorm(7));
  assert.notEqual((await runStorm(7)).endedAt, (await runStorm(9)).endedAt);
});

/** The order and the times in which 1,000 numbered datagrams arrive, when one is sent each millisecond. */
function arrivalsUnder(conditions: NetworkConditions) {
  return simulate({}, async ({ network, client, server }) => {
    const arrivals: { index: number; tookMs: number }[] = [], start = network.now;
    void (async () => {
      for await (const { payload: [high, low] } of server) {
        arrivals.push({ index: high * 256 + low, tookMs: network.now - start - high * 256 - low });
      }
    })();
    network.change(conditions);
    for (let index = 0; index < 1000; index++, await network.sleep(1)) {
      await client.send("realtime", Uint8Array.of(index >> 8, index, ...new Uint8Array(176)));
    }
    await network.sleep(1000);
    const times = arrivals.map(({ tookMs }) => tookMs);
    const swaps = arrivals.filter(({ index }, place) => index < arrivals[place - 1]?.index).length;
    return { count: arrivals.length, swaps, leastMs: Math.min(...times), mostMs: Math.max(...times) };
  });
}

test("the network loses, delays, repeats, reorders and throttles as it is told", SLOW, async () => {
  const assertNear = (actual: number, expected: number) =>
    assert.ok(Math.abs(actual - expected) < expected / 10, `${actual} is not near ${expected}`);
  assert.deepEqual(await arrivalsUnder({ delayMs: 35 }), { count: 1000, swaps: 0, leastMs: 35, mostMs: 35 });
  assertNear((await arrivalsUnder({ loss: 0.25 })).count, 750);
  assertNear((await arrivalsUnder({ repeat: 0.5 })).count, 1500);
  const jittered = await arrivalsUnder({ jitterMs: 30 });
  assertNear(jittered.leastMs, 10);
  assertNear(jittered.mostMs, 40);
  assertNear((await arrivalsUnder({ reorder: 0.1, delayMs: 100 })).swaps, 100);
  // 250 bytes on the wire each millisecond is twice the rate, and the queue holds 20 ms.
  const throttled = await arrivalsUnder({ bitsPerSecond: 1e6, queueBytes: 2500 });
  assertNear(throttled.count, 500);
  assertNear(throttled.mostMs, 32);
});

test("a restarted client replaces its session, and a restarted listener is noticed by timeout", () =>
  simulate({}, async ({ network, listener, client, server }) => {
    network.crash(client);
    const restarted = await network.connect(listener.url);
    await assert.rejects(next(server), { code: "replaced" });
    await assertCarries(restarted, await next(listener), [10]);
    network.crash(listener);
    await using again = await network.listen(listener.url);
    await assert.rejects(next(restarted), { code: "timeout" });
    await assertCarries(await network.connect(again.url), await next(again), [10]);
  }));

test("misusing the network is a typed error", async () => {
  assert.throws(() => new SimulatedNetwork({ loss: 30 }), { code: "invalid_option", option: "loss" });
  const network = new SimulatedNetwork();
  assert.throws(() => network.change({ delayMs: NaN }), { code: "invalid_option", option: "delayMs" });
  assert.throws(() => network.change({ delay: 5 } as never), { code: "unknown_option", message: /mean delayMs/ });
  await assert.rejects(network.listen("rudp://game:1", { key: "k" } as never), { code: "unknown_option" });
  await assert.rejects(network.listen("rudp://game:1"), { code: "invalid_argument", message: /outside/ });
  const forever = network.run(async () => {
    await assert.rejects(network.run(() => Promise.resolve()), { code: "invalid_argument" });
    await assert.rejects(network.listen("ws://game:1"), { code: "invalid_url" });
    await assert.rejects(network.connect("rudp://nobody:1"), { code: "connect_timeout" });
    const listener = await network.listen("rudp://0.0.0.0:0");
    await assert.rejects(network.listen(listener.url), { code: "bind_failed" });
    const client = await network.connect(listener.url), server = await next(listener);
    assert.throws(() => network.crash(server), TransportError);
    await next(client);
  }, { limitMs: MINUTE });
  await assert.rejects(forever, { code: "timeout", option: "limitMs" });
});
