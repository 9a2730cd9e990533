import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { c, CodecError, defineMessage, dial, memoryStore, openCache, serve, type ServeOptions } from "../../mod.ts";
import { packFrames, unpackFrame } from "../../mesh/realtime.ts";
import { openLossyLink } from "../support/lossy_link.ts";
import { dialScripted } from "../support/mesh.ts";
import { openStallingProxy } from "../support/stalling_proxy.ts";
import { TLS, TRUST } from "../support/transports.ts";
import { until } from "../support/until.ts";
import { setTimeout as sleep } from "node:timers/promises";

const SLOW = { timeout: 60_000 };
const Position = c.slots("Position", { id: c.slot(0, c.int32), tick: c.slot(1, c.int32) });
const Move = defineMessage("demo.move", Position, { delivery: "latest", key: ({ id }) => id });
const Spark = defineMessage("demo.spark", c.int32, { delivery: "unreliable" });
const Chat = defineMessage("demo.chat", c.string);

async function start(options: ServeOptions = {}) {
  const cache = await openCache(memoryStore(), { documents: [] }), server = await serve(cache, options);
  return { server, url: server.urls[0], [Symbol.asyncDispose]: () => server.close().then(() => cache.close()) };
}

/** Keeps each entity's tick, and counts the values that were no newer than the one before. */
function track() {
  const world = { ticks: new Map<number, number>(), heard: 0, stale: 0, hear };
  function hear({ id, tick }: { id: number; tick: number }) {
    world.heard++;
    if (tick <= (world.ticks.get(id) ?? 0)) world.stale++;
    world.ticks.set(id, tick);
  }
  const allAt = (count: number, last: number) => () =>
    world.ticks.size === count && world.ticks.values().every((tick) => tick === last);
  return Object.assign(world, { allAt });
}

for (const scheme of ["rudp", "cultnet+tcp", "ws", "wss", "quic", "memory"]) {
  test(
    `over ${scheme}, each kind of message goes both ways, and only to the peers that were chosen`,
    SLOW,
    async () => {
      await using host = await start({ listen: [`${scheme}://127.0.0.1:0`], ...TLS });
      await using ada = await dial(host.url, { ...TRUST, runtimeId: "ada" });
      await using bob = await dial(host.url, TRUST);
      await Promise.all([ada.hello(), bob.hello()]);
      const heard = { ada: new Set(), bob: new Set() };
      for (const type of [Chat, Spark, Move] as typeof Chat[]) {
        host.server.on(
          type,
          (value, from) =>
            host.server.broadcast(type, value, host.server.peers.values().filter((peer) => peer !== from)),
        );
        ada.on(type, (value) => heard.ada.add(value));
        bob.on(type, (value) => heard.bob.add(value));
      }
      const lines = Array.from({ length: 500 }, (_, line) => `line ${line}`);
      await Promise.all([...lines.map((line) => ada.emit(Chat, line)), bob.emit(Move, { id: 1, tick: 2 })]);
      await until(() => heard.bob.size === 500 && heard.ada.size === 1);
      await until(() => (void ada.emit(Spark, 7), heard.bob.has(7)));
      assert.deepEqual([[...heard.bob], [...heard.ada]], [[...lines, 7], [{ id: 1, tick: 2 }]]);
    },
  );
}

test("over a lossy 100 ms link, 2,000 entities never go back and all end at their last value", SLOW, async () => {
  await using host = await start();
  await using link = await openLossyLink(host.url, { loss: 0.1, reorder: 0.2, seed: 3, delayMs: 50 });
  await using client = await dial(link.url);
  const [down, up] = [track(), track()];
  client.on(Move, down.hear);
  host.server.on(Move, up.hear);
  await client.hello();
  for (let tick = 1; tick <= 15; tick++, await sleep(10)) {
    for (let id = 0; id < 2000; id++) host.server.broadcast(Move, { id, tick });
    for (let id = 0; id < 20; id++) await client.emit(Move, { id, tick });
  }
  await until(down.allAt(2000, 15));
  await until(up.allAt(20, 15));
  assert.deepEqual([down.stale, up.stale, link.dropped > 0], [0, 0, true]);
});

test("a peer that has stalled gets the newest values, and no backlog", SLOW, async () => {
  await using host = await start({ listen: ["ws://127.0.0.1:0"] });
  using proxy = await openStallingProxy(host.url);
  await using client = await dial(proxy.url);
  const world = track();
  host.server.on(Move, world.hear);
  await client.emit(Move, { id: 0, tick: 1 });
  await until(() => world.heard === 1);
  proxy.stall();
  for (let tick = 2; tick <= 2000; tick++) {
    for (let id = 0; id < 100; id++) void client.emit(Move, { id, tick });
    // The first ticks take real time, since a link counts as behind by how long it has been silent.
    await (tick < 20 ? sleep(30) : undefined);
  }
  proxy.resume();
  await until(world.allAt(100, 2000));
  assert.ok(world.heard < 20_000 && world.stale === 0, `${world.heard} of 200,000`);
});

test("a client that only listens follows a restart, and its newest value reaches the new server", SLOW, async () => {
  const first = await start({ listen: ["ws://127.0.0.1:0"] });
  await using client = await dial(first.url);
  const heard: string[] = [], world = track();
  client.on(Chat, (text) => heard.push(text));
  await client.hello();
  await first[Symbol.asyncDispose]();
  await until(() => client.url === undefined);
  for (const tick of [1, 2, 3]) await client.emit(Move, { id: 0, tick });
  await using second = await start({ listen: [first.url], onConnect: (peer) => peer.emit(Chat, "again") });
  second.server.on(Move, world.hear);
  await until(() => heard.length === 1 && world.allAt(1, 3)());
  assert.equal(world.heard, 1);
});

test("a message that the other end cannot take is reported, and the link goes on", async () => {
  await using host = await start();
  const errors: { code: string; message: string }[] = [];
  await using client = await dial(host.url, { onError: (error) => errors.push(error as never) });
  host.server.on(Chat, (text, peer) => peer.emit(Chat, text));
  await client.emit(defineMessage("demo.unknown", c.int32), 1);
  const Wrong = defineMessage("demo.chat", c.int32);
  client.on(Wrong, () => {});
  await client.emit(Wrong, 1);
  await client.emit(Chat, "text");
  await until(() => errors.length === 3);
  assert.deepEqual(errors.map(({ code }) => code), ["refused", "message_invalid", "type_mismatch"]);
  assert.throws(() => client.on(Chat, () => {}), { name: "OptionError" });
  const Blank = defineMessage("test.blank", { ...c.bool, encode: () => new Uint8Array() });
  await assert.rejects(client.emit(Blank, true), { code: "invalid_option", option: "codec" });
  await assert.rejects(client.emit(Chat, "x".repeat(300_000)), { code: "frame_too_large" });
  assert.throws(() => defineMessage("a", c.int32, { key: (n) => n }), { option: "key" });
  assert.throws(() => host.server.broadcast(c.string as never, "x"), { option: "message" });
});

test("an upstream server is never sent one", async () => {
  const hello = { schemaVersion: "cultnet.hello.v0", runtimeId: "upstream", runtimeKind: "dotnet" };
  await using peer = await dialScripted(() => [hello], 20_000, { onError() {} });
  await assert.rejects(peer.client.emit(Chat, "hi"), { code: "unsupported_schema_version" });
  await assert.rejects(peer.client.emit(Spark, 1), { code: "unsupported_schema_version" });
  assert.equal(peer.received.length, 1);
});

test("frames carry any values whole at a few bytes each, and damage is a CodecError", () => {
  const round = fc.oneof(fc.nat(2), fc.maxSafeNat()), id = fc.constantFrom(0, 2 ** 32 - 1);
  const emitted = fc.record({
    id,
    round,
    subject: fc.constant(undefined),
    bytes: fc.oneof(...[20, 1500].map((maxLength) => fc.uint8Array({ minLength: 1, maxLength, size: "max" }))),
  }, { noNullPrototype: true });
  fc.assert(
    fc.property(fc.array(emitted), fc.uint8Array(), (values, noise) => {
      const read = packFrames(values).map(unpackFrame)
        .flatMap(({ id, round, values }) => values.map((bytes) => ({ id, round, subject: undefined, bytes })));
      assert.deepEqual(read, values);
      try {
        assert.ok(unpackFrame(noise).values.every(({ length }) => length < noise.length));
      } catch (error) {
        assert.ok(error instanceof CodecError);
      }
    }),
    { seed: 1, numRuns: 200 },
  );
  const small = { id: 1, round: 0, subject: undefined, bytes: new Uint8Array(11) };
  assert.deepEqual([1, 50].map((count) => packFrames(Array(count).fill(small))[0].length), [18, 606]);
  const crowd = Array.from({ length: 200 }, (_, index) => ({ ...small, bytes: new Uint8Array(11 + (index >> 6)) }));
  const [first, second, last] = packFrames(crowd);
  assert.equal(first.length, second.length, "full frames leave in one system call only if they are of one size");
  assert.equal([first, second, last].flatMap((frame) => unpackFrame(frame).values).length, 200);
});

test("just after dialling, a message keeps its place before an answer, and a late listener hears the greeting", async () => {
  await using host = await start({
    listen: ["ws://127.0.0.1:0"],
    onConnect: (peer) => (peer.emit(Chat, "first"), peer.emit(Spark, 7)),
  });
  await using client = await dial(host.url);
  const heard: unknown[] = [];
  client.on(Chat, (text) => heard.push(text));
  await client.shards();
  assert.equal(heard.join(), "first");
  await client.shards();
  client.on(Spark, (spark) => heard.push(spark));
  await until(() => heard.includes(7));
});
