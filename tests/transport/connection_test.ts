import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, type Connection, type Frame, listen, TransportError } from "../../transport/mod.ts";
import { openLossyLink } from "../support/lossy_link.ts";
import { textOf, utf8 } from "../support/rudp_packets.ts";
import { patternedBytes } from "../support/rudp_random.ts";
import { ANY_PORT, next, openPair, type Pair, take, until } from "../support/rudp_sockets.ts";

const textsOf = (frames: Frame[]): string[] => frames.map(({ payload }) => textOf(payload));
const numbers = (count: number): string[] => Array.from({ length: count }, (_, index) => `${index}`);

/** A pair in which "read" has been delivered and not read, "queued" is refused for now, and the next send must wait. */
async function openStalledPair(closeTimeoutMs?: number): Promise<Pair> {
  const pair = await openPair({ maxUnreadBytes: 1 }, { maxQueuedBytes: 1, closeTimeoutMs });
  await pair.client.send("schema", utf8("read"));
  await pair.client.send("schema", utf8("queued"));
  return pair;
}

test("a client can connect, send and flush before anyone iterates the listener", async () => {
  await using listener = await listen(ANY_PORT);
  await using connection = await connect(listener.url);
  await connection.send("schema", utf8("early"));
  await connection.flush();
  const accepted = await next(listener);
  assert.deepEqual(await next(accepted), { channel: "schema", payload: utf8("early") });
  assert.equal(accepted.remoteAddress, "127.0.0.1");
  assert.equal(`rudp://${connection.remoteAddress}:${connection.remotePort}`, listener.url);
});

test("every channel carries empty, small and fragmented frames in both directions", async () => {
  await using pair = await openPair();
  for (const [from, to] of [[pair.client, pair.server], [pair.server, pair.client]]) {
    for (const channel of ["schema", "media", "latest", "realtime", "положение"]) {
      for (const size of [0, 1, 1190, 1191, 20_000]) {
        const payload = patternedBytes(size);
        await from.send(channel, payload);
        assert.deepEqual(await next(to), { channel, payload });
      }
    }
  }
});

test("sends that nobody awaits arrive in call order, through a full queue", async () => {
  await using pair = await openPair({}, { maxQueuedBytes: 2000 });
  for (const text of numbers(3000)) void pair.client.send("schema", utf8(text));
  await pair.client.flush();
  assert.equal(pair.server.stats.framesReceived, 3000);
  assert.deepEqual(textsOf(await take(pair.server, 3000)), numbers(3000));
});

test("a burst of unreliable frames leaves in call order", async () => {
  await using pair = await openPair();
  for (const text of numbers(150)) void pair.client.send("realtime", utf8(text));
  assert.deepEqual(textsOf(await take(pair.server, 150)), numbers(150));
});

test("a payload may be reused once send resolves, and a delivered one never changes", async () => {
  await using pair = await openPair({}, { maxQueuedBytes: 4000 });
  const buffer = new Uint8Array(1500);
  for (let value = 0; value < 200; value++) await pair.client.send("schema", buffer.fill(value).subarray(value * 7));
  const frames = await take(pair.server, 200);
  frames.forEach(({ payload }, value) => assert.deepEqual(payload, new Uint8Array(1500 - value * 7).fill(value)));
});

test("a receiver that reads nothing makes send wait, with both queues within their bounds", async () => {
  await using pair = await openPair({ maxUnreadBytes: 20_000 }, { maxQueuedBytes: 20_000 });
  let queued = 0;
  const sending = (async () => {
    for (; queued < 200; queued++) await pair.client.send("schema", new Uint8Array(1000));
  })();
  await until(() => pair.client.stats.packetsResent >= 4);
  assert.ok(queued <= 50);
  assert.ok(pair.client.stats.queuedBytes < 22_000 && pair.server.stats.unreadBytes < 22_000);
  await Promise.all([take(pair.server, 200), sending]);
});

test("an aborted send or flush rejects with the signal's reason, and the frame is never sent", async () => {
  await using pair = await openStalledPair();
  const controller = new AbortController(), reason = new Error("enough");
  const waits = [pair.client.send("schema", utf8("aborted"), controller), pair.client.flush(controller)];
  const last = pair.client.send("schema", utf8("last"));
  controller.abort(reason);
  waits.push(pair.client.send("schema", utf8("too late"), controller), pair.client.flush(controller));
  assert.deepEqual(await Promise.allSettled(waits), Array(4).fill({ status: "rejected", reason }));
  assert.deepEqual(textsOf(await take(pair.server, 3)), ["read", "queued", "last"]);
  await last;
});

test("a frame over maxFrameBytes, or no frame at all, is refused before a byte is sent", async () => {
  await using pair = await openPair({}, { maxFrameBytes: 5000 });
  const { client, server } = pair;
  assert.deepEqual([client.maxFrameBytes, server.maxFrameBytes], [5000, 64 * 2 ** 20]);
  await assert.rejects(client.send("schema", new Uint8Array(5001)), {
    code: "frame_too_large",
    size: 5001,
    limit: 5000,
  });
  await assert.rejects(client.send("x".repeat(220), utf8("")), { code: "invalid_argument", option: "channel" });
  await assert.rejects(client.send("schema", "text" as never), { code: "invalid_argument" });
  await client.send("schema", new Uint8Array(5000));
  assert.equal((await next(server)).payload.length, 5000);
});

test("a peer that sends more than maxFrameBytes is disconnected and told why", async () => {
  await using pair = await openPair({ maxFrameBytes: 5000 });
  await pair.client.send("schema", new Uint8Array(5001));
  await assert.rejects(pair.client.flush(), { code: "frame_too_large", peerReason: "frame too large" });
  await assert.rejects(next(pair.client), { code: "frame_too_large" });
  await assert.rejects(next(pair.server), { code: "frame_too_large", limit: 5000 });
});

test("close delivers what was sent, then its reason, and both loops end normally", async () => {
  await using pair = await openPair();
  const { client, server } = pair;
  void server.send("schema", patternedBytes(100_000));
  void server.send("schema", utf8("please upgrade"));
  await server.close("too old");
  const frames = await Array.fromAsync(client);
  assert.deepEqual(frames.map(({ payload }) => payload), [patternedBytes(100_000), utf8("please upgrade")]);
  assert.deepEqual([client.peerReason, server.peerReason, await Array.fromAsync(server)], ["too old", undefined, []]);
  await server.flush();
  await assert.rejects(client.send("schema", utf8("")), { code: "closed", peerReason: "too old" });
  await assert.rejects(client.flush(), { code: "closed" });
});

for (
  const [name, end] of Object.entries<(connection: Connection) => unknown>({
    "abort": (connection) => connection.abort("bye"),
    "close past its deadline": (connection) => connection.close("bye"),
  })
) {
  test(`${name} fails the waiting calls, frees the queue, and leaves acknowledged frames readable`, async () => {
    await using pair = await openStalledPair(30);
    const waits = [pair.client.send("schema", utf8("waiting")), pair.client.flush()];
    const outcomes = Promise.all(waits.map((wait) => wait.catch((error) => error.code)));
    await end(pair.client);
    assert.deepEqual([await outcomes, pair.client.stats.queuedBytes], [["closed", "closed"], 0]);
    await until(() => pair.server.peerReason !== undefined);
    assert.deepEqual(textsOf(await take(pair.server, 1)), ["read"]);
    const rest = await Array.fromAsync(pair.server).catch((error) => error.code);
    assert.deepEqual([rest, pair.server.peerReason], name === "abort" ? [[], "bye"] : ["stalled", "session stalled"]);
  });
}

test("a peer's reason cannot put terminal escapes into an error message", async () => {
  await using pair = await openPair();
  const reason = "\x1b[2J\x9b31m\x7f\u202e\n";
  await pair.server.close(reason);
  await Array.fromAsync(pair.client);
  const error = await pair.client.send("schema", utf8("")).catch((error) => error);
  assert.ok(error instanceof TransportError);
  assert.equal(error.peerReason, reason);
  assert.match(error.message, /^The peer closed the connection: "[ -~]+"$/);
});

test("when the path goes away, flush rejects and the loop throws after the frames that came", async () => {
  await using listener = await listen(ANY_PORT, { idleTimeoutMs: 500 });
  await using link = await openLossyLink(listener.url, { loss: 0, reorder: 0, seed: 1 });
  await using client = await connect(link.url, { idleTimeoutMs: 500 });
  await client.send("schema", utf8("before"));
  await client.flush();
  await link[Symbol.asyncDispose]();
  await client.send("schema", utf8("after"));
  await assert.rejects(client.flush(), { code: "timeout", option: "idleTimeoutMs", limit: 500 });
  const server = await next(listener);
  assert.deepEqual(textsOf(await take(server, 1)), ["before"]);
  await assert.rejects(next(server), { code: "timeout" });
});

test("a 2 MB frame and 2,000 answered requests from two clients cross 5% loss and reordering", async () => {
  await using listener = await listen(ANY_PORT);
  await using link = await openLossyLink(listener.url, { loss: 0.05, reorder: 0.05, seed: 2 });
  await using bulk = await connect(link.url);
  const bulkServer = await next(listener);
  await using chatty = await connect(link.url);
  const chattyServer = await next(listener);

  const large = patternedBytes(2_000_000);
  await bulk.send("schema", large);
  for (const text of numbers(2000)) void chatty.send("schema", utf8(text.padEnd(900)));
  for (const _ of numbers(2000)) await chattyServer.send("schema", (await next(chattyServer)).payload.subarray(0, 4));
  assert.deepEqual(textsOf(await take(chatty, 2000)).map((text) => text.trim()), numbers(2000));
  assert.deepEqual((await next(bulkServer)).payload, large);
  await Promise.all([bulk, chatty, chattyServer].map((connection) => connection.flush()));

  assert.ok(link.dropped > 100 && link.reordered > 100 && link.forwarded > 3500);
  const { packetsResent, bytesSent, framesSent, roundTripMs } = bulk.stats;
  assert.ok(packetsResent > 0 && bytesSent > large.length && framesSent === 1 && roundTripMs! > 0);
  assert.ok(bulkServer.stats.bytesReceived > large.length);
});
