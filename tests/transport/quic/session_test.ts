import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import { sleep } from "../../../internal/timers.ts";
import { connect, type Connection, type ListenOptions } from "../../../transport/mod.ts";
import { CONTROL, GREETING } from "../../../transport/quic/link_reader.ts";
import { ALPN, type QuicRuntime } from "../../../transport/quic/runtime.ts";
import { next, until } from "../../support/rudp_sockets.ts";
import { drain, listenOn, TRUST } from "../../support/transports.ts";
import { openUdpRelay } from "../../support/udp_relay.ts";

const SLOW = { timeout: 30_000 };
const DEAD = { toClient: Infinity };
const greeting = (moves: number) => [GREETING, 32, ...new Array(16).fill(7), 0, 0, 0, moves, ...new Array(12).fill(0)];
const HELLO = greeting(0);

async function relayedPair(options: ListenOptions = {}, path = {}) {
  const stack = new AsyncDisposableStack();
  const listener = await listenOn("quic", options);
  const relay = stack.use(await openUdpRelay(listener.url, path));
  stack.use(listener);
  const client = stack.use(await connect(relay.url, { ...TRUST, maxUnreadBytes: options.maxUnreadBytes }));
  const server = await next(listener);
  await Promise.all([client.ping(), server.ping()]);
  return { listener, relay, client, server, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

const frameOf = (index: number, size: number) => Buffer.alloc(size + index, `frame ${index},`);
const channelOf = (index: number) => index % 2 ? "media" : "schema";

async function sendFrames(from: Connection, count: number, size: number) {
  for (let index = 0; index < count; index++) await from.send(channelOf(index), frameOf(index, size));
  await from.flush();
}

async function expectFrames(to: Connection, count: number, size: number, onFrame = (_taken: number) => {}) {
  const expected: Record<string, number> = { schema: 0, media: 1 };
  for (let taken = 0; taken < count; taken++) {
    const { channel, payload } = await next(to);
    assert.ok(frameOf(expected[channel], size).equals(payload), `frame ${expected[channel]} differs`);
    expected[channel] += 2;
    onFrame(taken);
  }
}

/** A link that has written `bytes` on one stream. */
async function rawLink(url: string, alpn: string, bytes?: number[]) {
  const runtime: QuicRuntime = await import(`../../../transport/quic/${"Deno" in globalThis ? "deno" : "bun"}.ts`);
  const server = { address: "127.0.0.1", port: Number(new URL(url).port), idleMs: 10_000 };
  const trust = { ...TRUST, alpn, serverName: server.address, pin: undefined };
  const link = await runtime.connect(server, trust, new AbortController().signal);
  if (bytes) await (await link.openStream()).write(Uint8Array.from(bytes));
  return link;
}

for (
  const [what, losses] of Object.entries({
    "the client's first packets": { toServer: 2 },
    "the server's challenge": { toClient: 1 },
    "the answer to the challenge": { afterAnswer: 3 },
    "all that the server sends": DEAD,
    "all that the client sends": { toServer: Infinity },
  })
) {
  test(`a session goes on when its new port loses ${what}`, SLOW, async () => {
    await using pair = await relayedPair({ maxPeers: 1 });
    pair.relay.rebind(losses);
    const ends = [pair.client, pair.server];
    await Promise.all(ends.flatMap((end) => [sendFrames(end, 20, 500), expectFrames(end, 20, 500)]));
    for (const end of ends) void end.send("realtime", Uint8Array.of(1));
    for (const end of ends) assert.equal((await next(end)).channel, "realtime");
  });
}

test("nothing is lost or doubled when ports die, again and again, in the middle of bulk and loss", SLOW, async () => {
  await using pair = await relayedPair();
  const { relay, client, server } = pair, count = 200, size = 40_000;
  relay.setLoss(0.01);
  const killPorts = (taken: number) => taken % 70 === 10 && relay.rebind(DEAD);
  await Promise.all([
    sendFrames(client, count, size),
    sendFrames(server, count, size),
    expectFrames(client, count, size, killPorts),
    expectFrames(server, count, size),
  ]);
  relay.setLoss(0);
  await client.close();
  assert.deepEqual(await drain(server), []);
});

test(
  "a session on a lossy 100 ms link goes on from another address, and then from a port that is dead",
  SLOW,
  async () => {
    await using pair = await relayedPair({}, { delayMs: 50, loss: 0.02 });
    const { relay, client, server } = pair, count = 100, size = 5000;
    function move(taken: number) {
      if (taken === 10) relay.rebind({}, "127.0.0.2");
      if (taken === 50) relay.rebind(DEAD, "127.0.0.3");
    }
    const sending = [client, server].map(async (end) => {
      for (let index = 0; index < count; index++) {
        await end.send(channelOf(index), frameOf(index, size)), await sleep(10);
      }
      await end.flush();
    });
    await Promise.all([...sending, expectFrames(client, count, size, move), expectFrames(server, count, size)]);
    assert.ok(relay.clientPorts > 1);
    assert.equal(server.remoteAddress, "127.0.0.1");
  },
);

test("a client whose handshake has yet to reach the server waits, and tries no other link", SLOW, async () => {
  await using listener = await listenOn("quic");
  using relay = await openUdpRelay(listener.url, { firstPort: { afterAnswer: Infinity } });
  setTimeout(relay.mend, 1500);
  await using client = await connect(relay.url, TRUST);
  const sending = sendFrames(client, 2, 10);
  await Promise.all([sending, next(listener).then((server) => expectFrames(server, 2, 10))]);
  assert.equal(relay.clientPorts, 1);
});

test("what is kept of the control stream stays small, however much it carries", SLOW, async () => {
  await using pair = await relayedPair();
  for (let index = 0; index < 200; index++) {
    await pair.client.send("realtime", new Uint8Array(20_000));
    await next(pair.server);
  }
  await until(() => pair.client.stats.arrivingBytes < 2000);
});

test("ends that do not read keep their link, and lose nothing if it dies meanwhile", SLOW, async () => {
  await using pair = await relayedPair({ maxUnreadBytes: 100_000 });
  const { relay, client, server } = pair, count = 200, size = 50_000;
  const sending = Promise.all([client, server].map((end) => sendFrames(end, count, size)));
  await sleep(2000);
  assert.equal(relay.clientPorts, 1);
  relay.rebind(DEAD);
  await client.ping();
  await Promise.all([sending, expectFrames(client, count, size), expectFrames(server, count, size)]);
});

test("a goodbye crosses to a new link, with what was sent before it", SLOW, async () => {
  await using pair = await relayedPair();
  const { relay, client, server } = pair;
  relay.rebind(DEAD);
  void server.send("schema", Uint8Array.of(1));
  void client.send("realtime", Uint8Array.of(2));
  await server.close("done");
  assert.equal((await drain(client)).length, 1);
  assert.equal(client.peerReason, "done");
});

test("a link that a later one has overtaken does not take the session back", SLOW, async () => {
  await using listener = await listenOn("quic", { closeTimeoutMs: 50 });
  const first = await rawLink(listener.url, ALPN.start, HELLO), server = await next(listener);
  const greeted = Promise.withResolvers<void>();
  first.read(
    (chunks) => void Array.fromAsync(chunks, ([kind]) => kind === GREETING && greeted.resolve()).catch(() => {}),
    () => {},
  );
  await greeted.promise;
  const latest = await rawLink(listener.url, ALPN.resume, greeting(2));
  assert.equal((await first.closed).code, 0);
  assert.equal((await (await rawLink(listener.url, ALPN.resume, greeting(1))).closed).code, 0);
  await (await latest.openStream()).write(Uint8Array.of(0, 1, 42));
  assert.deepEqual([...(await next(server)).payload], [42]);
  latest.abort();
});

test("a client whose answers are slow stops trying other links", { timeout: 60_000 }, async () => {
  await using pair = await relayedPair({}, { delayMs: 600 });
  // The first is crossed by other traffic, and the second is timed.
  for (let index = 0; index < 2; index++) await sendFrames(pair.client, 1, 10);
  const ports = pair.relay.clientPorts;
  for (let index = 0; index < 2; index++) await sendFrames(pair.client, 1, 10);
  assert.equal(pair.relay.clientPorts, ports);
});

test("a link that names no session is turned away, and the sessions go on", SLOW, async () => {
  await using pair = await relayedPair({ maxPeers: 1, idleTimeoutMs: 2000 });
  const { url } = pair.listener;
  const waiting = [await rawLink(url, ALPN.resume), await rawLink(url, ALPN.resume)];
  for (const link of waiting) assert.equal((await link.closed).code, 1011);
  for (const bytes of [HELLO, [GREETING, 1, 7], [GREETING, 63], [0, 1, 7], [99]]) {
    assert.equal((await (await rawLink(url, ALPN.resume, bytes)).closed).code, 1011);
  }
  await pair.client.ping();
});

test(
  "a short greeting, a second one, a short report and a count of bytes never sent are violations",
  SLOW,
  async () => {
    await using listener = await listenOn("quic", { closeTimeoutMs: 50 });
    for (
      const bytes of [[GREETING, 1, 7], [...HELLO, ...HELLO.slice(1)], [CONTROL, 2, 21, 0], [
        CONTROL,
        13,
        21,
        ...new Array(12).fill(1),
      ]]
    ) {
      const link = await rawLink(listener.url, ALPN.start, bytes);
      await assert.rejects(drain(await next(listener)), { code: "protocol_violation" });
      link.abort();
    }
  },
);

test("a client that reports, and never greets, is sent any amount", SLOW, async () => {
  await using listener = await listenOn("quic", { closeTimeoutMs: 50 });
  const link = await rawLink(listener.url, ALPN.start), server = await next(listener);
  let bytesRead = 0;
  const control = await link.openStream();
  await control.write(Uint8Array.of(CONTROL));
  async function readSchema(chunks: AsyncIterable<Uint8Array>) {
    let kind;
    for await (const chunk of chunks) {
      const count = kind === undefined ? chunk.length - 1 : chunk.length;
      if ((kind ??= chunk[0]) !== 0) continue;
      const report = Buffer.from([13, 21, ...new Array(12).fill(0)]);
      report.writeUInt32BE(bytesRead += count, 2);
      await control.write(report);
    }
  }
  link.read((chunks) => void readSchema(chunks).catch(() => {}), () => {});
  for (let index = 0; index < 8; index++) await server.send("schema", new Uint8Array(2 ** 20));
  await until(() => bytesRead > 8 * 2 ** 20);
  link.abort();
});

test("what is kept for a silent peer shows as queued until it reports", SLOW, async () => {
  await using pair = await relayedPair();
  const { relay, client, server } = pair;
  relay.setLoss(1);
  await server.send("schema", new Uint8Array(50_000));
  await sleep(50);
  assert.ok(server.stats.queuedBytes >= 50_000);
  relay.setLoss(0);
  await Promise.all([next(client), server.flush()]);
  assert.ok(server.stats.queuedBytes < 100);
});
