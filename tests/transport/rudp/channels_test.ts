import assert from "node:assert/strict";
import { test } from "node:test";
import { type Connection, createMemoryPair, type SimulatedNetwork } from "../../../transport/mod.ts";
import { patternedBytes } from "../../support/rudp_random.ts";
import { simulate } from "../../support/rudp_simulated.ts";
import { next, take } from "../../support/rudp_sockets.ts";

const SLOW = { timeout: 60_000 };

/** Sends the time on `channel` every 20 ms until a frame of `bytes` on `bulk` has arrived. Returns each tick's age. */
async function agesBeside(network: SimulatedNetwork, ends: Connection[], channel: string, bulk: string, bytes: number) {
  const [from, to] = ends, ages: number[] = [], payload = patternedBytes(bytes);
  let isDone = false;
  for (let count = 0; count < 2; count++) void from.send(bulk, payload);
  void (async () => {
    for (; !isDone; await network.sleep(20)) {
      void from.send(channel, new Uint8Array(Float64Array.of(network.now).buffer));
    }
  })();
  for await (const frame of to) {
    if (frame.channel === channel) ages.push(network.now - new Float64Array(frame.payload.slice().buffer)[0]);
    else {
      isDone = true;
      assert.deepEqual(frame.payload, payload);
      return ages;
    }
  }
  assert.fail("The connection ended");
}

for (
  const [channel, bulk, fastMode] of [
    ["latest", "media", true],
    ["realtime", "schema", true],
    ["schema", "media", true],
    ["media", "schema", true],
    ["latest", "media", false],
  ] as const
) {
  test(
    `${fastMode ? "fast" : "plain"}: ${channel} does not wait for a large frame on ${bulk}`,
    SLOW,
    () =>
      simulate({ delayMs: 50, loss: 0.01, fastMode }, async ({ network, client, server }) => {
        const ages = await agesBeside(network, [client, server], channel, bulk, 1_500_000);
        assert.ok(
          ages.length > 20 && Math.max(...ages) < 450,
          `${ages.length} ticks, up to ${Math.max(...ages)} ms old`,
        );
      }),
  );
}

test("latest does not wait for a large unreliable frame", () =>
  simulate({}, async ({ network, client, server }) => {
    const ages = await agesBeside(network, [client, server], "latest", "realtime", 2_000_000);
    assert.ok(ages.length > 3 && Math.max(...ages) < 15, `${ages}`);
  }));

test(
  "two frames of maxFrameBytes on the two reliable channels do not overfill the receiver",
  SLOW,
  () =>
    simulate({ maxFrameBytes: 30e6, maxDatagramBytes: 60_000 }, async ({ client, server }) => {
      for (const channel of ["schema", "media"]) void client.send(channel, new Uint8Array(30e6));
      assert.deepEqual((await take(server, 2)).map(({ payload }) => payload.length), [30e6, 30e6]);
    }),
);

test("a burst on latest leaves no backlog: waiting frames give way to the newest, and their sends resolve", () =>
  simulate({}, async ({ client, server }) => {
    const sends = Array.from({ length: 2000 }, (_, n) => client.send("latest", new Uint8Array(1000).fill(n % 251)));
    await Promise.all(sends);
    await client.close();
    const firsts = (await Array.fromAsync(server)).map(({ payload }) => payload[0]);
    assert.ok(firsts.length < 40, `${firsts.length}`);
    assert.equal(firsts.at(-1), 1999 % 251);
  }));

test("a frame replaces only one with its channel and key, and takes its place in the line", async () => {
  const [left, right] = createMemoryPair({ maxQueuedBytes: 1 }), gone = new AbortController();
  const send = (channel: string, value: number, key?: string, signal?: AbortSignal) =>
    left.send(channel, Uint8Array.of(value), { key, signal });
  const sends = [send("a", 0), send("a", 1, "x", gone.signal), send("a", 2, "y"), send("b", 3, "x"), send("a", 4)];
  const flushed = left.flush().then(() => left.stats.framesSent);
  sends.push(send("a", 5, "x"));
  gone.abort();
  assert.deepEqual((await take(right, 5)).map(({ payload }) => payload[0]), [0, 5, 2, 3, 4]);
  await Promise.all(sends);
  assert.equal(await flushed, 5);
  await assert.rejects(left.send("a", Uint8Array.of(), { keys: "x" } as never), { code: "unknown_option" });
  await left.close();
});

test("flush waits for earlier frames on every channel, and not for a later one that is stuck", () =>
  simulate({ maxQueuedBytes: 1 }, async ({ network, client, server }) => {
    for (const channel of ["schema", "schema", "schema", "media", "latest"]) {
      void client.send(channel, Uint8Array.of(1));
    }
    await client.flush();
    assert.equal(server.stats.framesReceived, 5);
    void client.send("latest", Uint8Array.of(1));
    const flushed = client.flush();
    network.change({ loss: 1 });
    void client.send("schema", Uint8Array.of(1));
    await flushed;
  }));

for (const fastMode of [true, false]) {
  test(`${fastMode ? "fast" : "plain"}: a close that gives up fails at both ends`, () =>
    simulate({ bitsPerSecond: 2e5, queueBytes: 1e5, fastMode }, async ({ client, server }) => {
      for (let count = 0; count < 800; count++) void client.send("schema", new Uint8Array(1000));
      const reading = Array.fromAsync(server).catch((error) => error.code);
      await client.close("bye");
      await assert.rejects(client.flush(), { code: "closed", option: "closeTimeoutMs" });
      await assert.rejects(next(client), { code: "closed", option: "closeTimeoutMs" });
      assert.match(await reading, /^(stalled|timeout)$/);
    }));
}
