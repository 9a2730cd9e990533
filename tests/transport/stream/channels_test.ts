// What two Cultwire ends gain on TCP and WebSocket once they have channels, and have from the start on QUIC.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as fc from "fast-check";
import { connect, TransportError } from "../../../transport/mod.ts";
import { SendWindow } from "../../../transport/stream/send_window.ts";
import { fromHex, toHex } from "../../support/files.ts";
import { patternedBytes } from "../../support/rudp_random.ts";
import { next, take } from "../../support/rudp_sockets.ts";
import { channelPairOn, drain, listenOn, openRawClient, openRawServer, pairOn } from "../../support/transports.ts";

const SLOW = { timeout: 30_000 };
const MARKER = "c1435701";

for (const scheme of ["cultnet+tcp", "ws", "quic"]) {
  test(`${scheme}: every channel carries frames of every size, both ways`, SLOW, async () => {
    await using pair = await channelPairOn(scheme);
    for (const [from, to] of [[pair.client, pair.server], [pair.server, pair.client]]) {
      for (const channel of ["schema", "media", "latest", "realtime", "положение", ""]) {
        for (const size of [0, 63, 64, 1100, 16_384, 200_000, 5]) {
          const payload = patternedBytes(size);
          void from.send(channel, payload);
          const frame = await next(to);
          assert.deepEqual([frame.channel, Buffer.compare(frame.payload, payload)], [channel, 0]);
        }
      }
    }
    await assert.rejects(pair.client.send("x".repeat(220), fromHex("")), { code: "invalid_argument" });
  });

  test(`${scheme}: a large frame holds up no other channel`, SLOW, async () => {
    for (const [large, other] of [["media", "schema"], ["schema", "media"]]) {
      await using pair = await channelPairOn(scheme);
      await pair.client.send(large, new Uint8Array(6e6));
      // A timer could wait until the whole frame has gone.
      while (pair.client.stats.bytesSent <= 1000) await nextTurn();
      for (const channel of [other, "latest"]) await pair.client.send(channel, Uint8Array.of(1));
      assert.equal((await take(pair.server, 3))[2].channel, large);
    }
  });

  test(`${scheme}: a peer that falls behind gets each key's newest value, and no backlog`, SLOW, async () => {
    await using pair = await channelPairOn(scheme);
    for (let tick = 1; tick <= 2000; tick++) {
      for (const key of [0, 1, 2]) {
        void pair.server.send("latest", new Uint8Array(Uint16Array.of(key, tick, ...Array(200)).buffer), {
          key: `${key}`,
        });
      }
      await nextTurn();
    }
    const newest = [0, 0, 0];
    let frames = 0;
    for await (const { payload } of pair.client) {
      const [key, tick] = new Uint16Array(payload.slice().buffer);
      assert.ok(tick > newest[key]);
      newest[key] = tick;
      frames++;
      if (newest.every((last) => last === 2000)) break;
    }
    assert.ok(frames < 400, `${frames} frames came`);
  });

  test(`${scheme}: a long reason arrives whole, even if channels were opened in the same turn`, async () => {
    for (const end of ["close", "abort"] as const) {
      await using pair = await pairOn(scheme);
      pair.server.openChannels();
      await pair.server[end]("é".repeat(400));
      assert.deepEqual([await drain(pair.client), pair.client.peerReason], [[], "é".repeat(400)]);
    }
  });
}

test("frames from before the channels keep their place", async () => {
  await using pair = await pairOn("ws");
  for (let index = 0; index < 6; index++) {
    if (index === 3) pair.client.openChannels();
    void pair.client.send("schema", new Uint8Array(700_000).fill(index));
  }
  const [frames] = await Promise.all([take(pair.server, 6), pair.client.flush()]);
  assert.deepEqual(frames.map(({ payload }) => payload.at(-1)), [0, 1, 2, 3, 4, 5]);
  assert.ok(pair.server.hasChannels);
});

test("the bytes on TCP are the documented ones, and a peer that falls silent times out", async () => {
  await using server = await openRawServer("cultnet+tcp");
  const client = await connect(server.url, { idleTimeoutMs: 400 }), raw = await server.accepted;
  raw.socket.write(fromHex(`${MARKER} 00000003 00 0261 00000003 02 0107 00000002 00 62 00000001 10`));
  const frames = await take(client, 2);
  assert.deepEqual(frames.map(({ channel, payload }) => [channel, toHex(payload)]), [["latest", "07"], [
    "schema",
    "6162",
  ]]);
  await assert.rejects(drain(client), { code: "timeout" });
  assert.match(toHex(raw.received()), new RegExp(`^${MARKER}0000000110000000061100000001`));
});

test("with channels, a TCP stream that just ends is a failure", async () => {
  await using listener = await listenOn("cultnet+tcp");
  await using raw = await openRawClient(listener.url);
  raw.socket.end(fromHex(MARKER));
  await assert.rejects(drain(await next(listener)), { code: "connection_lost" });
});

test("any messages give frames or a typed error", SLOW, async () => {
  await using listener = await listenOn("cultnet+tcp", { maxFrameBytes: 1000 });
  const byte = fc.oneof(fc.constantFrom(0, 1, 2, 3, 4, 16, 17, 18, 19, 20, 64, 128, 192), fc.nat(255));
  await fc.assert(
    fc.asyncProperty(fc.array(fc.array(byte, { maxLength: 7 }), { maxLength: 6 }), async (messages) => {
      await using raw = await openRawClient(listener.url);
      raw.socket.end(
        Uint8Array.from([...fromHex(MARKER), ...messages.flatMap((bytes) => [0, 0, 0, bytes.length, ...bytes])]),
      );
      await drain(await next(listener)).catch((error) => assert.ok(error instanceof TransportError, error));
    }),
    { seed: 1, numRuns: 60 },
  );
});

/** Sends all that the window allows over a simulated link. It gives the share used and the worst wait, once settled. */
function saturate(bytesPerMs: number, tripMsAt: (now: number) => number) {
  const window = new SendWindow(), acks: number[] = [];
  let busyUntil = 0, sent = 0, worstWaitMs = 0;
  window.followDelay();
  for (let now = 0; now < 30_000; now++) {
    for (; acks[0] <= now; acks.shift()) window.acknowledge(1, false, now);
    if (window.takeMark(now, now === 0)) acks.push(now + tripMsAt(now));
    while (window.hasRoom("reliable")) {
      window.add("reliable", 4096);
      busyUntil = Math.max(busyUntil, now) + 4096 / bytesPerMs;
      if (window.takeMark(now)) acks.push(busyUntil + tripMsAt(now));
      if (now < 15_000) continue;
      sent += 4096;
      worstWaitMs = Math.max(worstWaitMs, busyUntil - now);
    }
  }
  return { share: sent / 15_000 / bytesPerMs, worstWaitMs };
}

test("the window fills a link without queueing much on it, even after the path grows longer", () => {
  for (const bytesPerMs of [125, 1250, 6250]) {
    for (const tripMsAt of [() => 20, () => 100, (now: number) => now < 2000 ? 20 : 250]) {
      const { share, worstWaitMs } = saturate(bytesPerMs, tripMsAt);
      assert.ok(
        share > 0.75 && worstWaitMs < 300 + tripMsAt(Infinity),
        `${bytesPerMs} ${tripMsAt}: ${share}, ${worstWaitMs} ms`,
      );
    }
  }
});

test("fresh values are held back while a mark is overdue, however few bytes are on their way", () => {
  const window = new SendWindow();
  window.takeMark(0, true);
  window.acknowledge(1, false, 50);
  window.add("lossy", 10);
  assert.ok(window.takeMark(1000));
  assert.deepEqual([window.keepsUp(1100), window.keepsUp(1400)], [true, false]);
  window.acknowledge(1, false, 9000);
  assert.ok(window.keepsUp(9000));
});
