import assert from "node:assert/strict";
import { test } from "node:test";
import { decodeRudpPacket, type SimulatedDatagram, type SimulatedNetworkOptions } from "../../../transport/mod.ts";
import { RudpDriver } from "../../../transport/rudp/driver.ts";
import { SYSTEM_HOST } from "../../../transport/rudp/host.ts";
import { data, openServer, packet } from "../../support/rudp_packets.ts";
import { patternedBytes } from "../../support/rudp_random.ts";
import { simulate } from "../../support/rudp_simulated.ts";
import { next, take } from "../../support/rudp_sockets.ts";

const SLOW = { timeout: 60_000 };
const over = (size: number) => ({ bytes }: SimulatedDatagram) => bytes.length > size;

function timeToSend(options: SimulatedNetworkOptions, fastMode: boolean) {
  return simulate({ delayMs: 50, ...options, fastMode }, async ({ network, client }) => {
    const start = network.now;
    await client.send("schema", new Uint8Array(500_000));
    await client.flush();
    return network.now - start;
  });
}

test("at 10-20% random loss and 100 ms, with or without jitter, the fast mode beats plain", SLOW, async () => {
  for (const [seed, conditions] of [{ loss: 0.1 }, { loss: 0.2 }, { loss: 0.15, jitterMs: 20 }].entries()) {
    const [fast, plain] = [
      await timeToSend({ seed, ...conditions }, true),
      await timeToSend({ seed, ...conditions }, false),
    ];
    assert.ok(fast < plain, `${JSON.stringify(conditions)}: ${fast} against ${plain} ms`);
  }
});

for (const [maxDatagramBytes, passes, loss] of [[1232, 1000, 0], [1232, 512, 0.1], [9000, 1472, 0.02]]) {
  test(
    `when only ${passes} of ${maxDatagramBytes} bytes pass, with ${loss} lost, both ends fall back`,
    SLOW,
    () =>
      simulate({ maxDatagramBytes, loss, delayMs: 25, drop: over(passes) }, async ({ network, client, server }) => {
        const payloads = [50_000, 10, 1100, 30_000].map((size) => patternedBytes(size));
        for (const [from, to] of [[client, server], [server, client], [client, server]]) {
          const start = network.now;
          for (const payload of payloads) void from.send("schema", payload);
          assert.deepEqual((await take(to, 4)).map(({ payload }) => payload), payloads);
          assert.ok(network.now - start < (loss ? 15_000 : 3000), `${network.now - start} ms`);
        }
      }),
  );
}

test(
  "a path that narrows in the middle of a frame, while small frames keep passing, loses nothing",
  SLOW,
  () =>
    simulate({}, async ({ network, client, server }) => {
      const payload = patternedBytes(300_000);
      await client.send("media", payload);
      await network.sleep(30);
      network.change({ drop: over(600) });
      for (let count = 0; count < 100; count++, await network.sleep(10)) {
        await client.send("schema", Uint8Array.of(count));
      }
      const frames = await take(server, 101);
      assert.deepEqual(
        frames.find(({ channel }) => channel === "media")?.payload,
        payload,
      );
      assert.ok(network.now < 6000, `${network.now} ms`);
    }),
);

test("large unreliable frames, whose loss nothing reports, find a narrow path too", () =>
  simulate({ drop: over(600) }, async ({ network, client, server }) => {
    for (let count = 0; count < 30; count++, await network.sleep(100)) {
      await client.send("latest", new Uint8Array(1000));
    }
    assert.ok(server.stats.framesReceived > 15);
  }));

test("toward a peer that joins no slices, a narrow path ends the connection promptly and names the cause", () =>
  simulate({ fastMode: false, drop: over(1000) }, async ({ network, client, server }) => {
    await client.send("schema", new Uint8Array(5000));
    await assert.rejects(client.flush(), { code: "stalled", option: "maxDatagramBytes", size: 1232 });
    await assert.rejects(next(server), { code: "stalled" });
    assert.ok(network.now < 3000);
  }));

test("a reader that is behind, on a lossy path, is not taken for a narrow path", SLOW, async () => {
  for (let seed = 0; seed < 6; seed++) {
    await simulate({ seed, loss: 0.3, maxUnreadBytes: 1, fastMode: seed < 3 }, async ({ network, client, server }) => {
      let slices = 0;
      network.change({ drop: ({ bytes }) => (slices += Number(decodeRudpPacket(bytes)!.fragmentCount > 0)) < 0 });
      for (let count = 0; count < 5; count++) void client.send("schema", new Uint8Array(1100));
      await network.sleep(40_000);
      await take(server, 5);
      assert.equal(slices, 0);
    });
  }
});

test("slices of more than a datagram end the session", () => {
  const slice = (fields: object) => data(0, { reliable: false, fragmentId: 1, fragmentCount: 200, ...fields });
  const session = openServer({ fastMode: true });
  for (let index = 0; index < 200; index++) {
    session.receive(slice({ fragmentIndex: index, payload: new Uint8Array(400) }), 1);
  }
  assert.equal(session.ending?.error?.code, "frame_too_large");
});

/** A driven session on a clock that the test moves, with a timer that fires only when the test calls `transmit`. */
function driven(idleTimeoutMs: number) {
  const clock = { now: 0 }, peer = { address: "127.0.0.1", port: 9 };
  const host = { ...SYSTEM_HOST, now: () => clock.now, after: () => () => {}, soon() {} };
  const socket = { local: peer, send() {}, close: () => Promise.resolve() };
  const driver = new RudpDriver(openServer({ idleTimeoutMs }, 2 ** 30), host, socket, peer, () => {});
  driver.transmit();
  return { clock, driver, session: driver.session };
}

test("a process that was blocked past its idle limit reads before it calls its peer silent", () => {
  const { clock, driver, session } = driven(1000);
  clock.now = 60_000;
  driver.transmit();
  clock.now += 5;
  driver.transmit();
  driver.receive(packet("ping"), 43);
  clock.now += 900;
  driver.transmit();
  assert.equal(session.ending, undefined);
});

test("a peer that is gone is noticed within a second of a pause, and by a process that is always late", () => {
  for (const [pauseMs, lateMs, byMs] of [[60_000, 0, 61_001], [0, 100, 30_000]]) {
    const { clock, driver, session } = driven(5000);
    for (clock.now = pauseMs; driver.transmit(), !session.ending; clock.now = session.wakeAt! + lateMs) {
      assert.ok(clock.now < byMs);
    }
    assert.equal(session.ending.error?.code, "timeout");
  }
});
