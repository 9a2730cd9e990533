// What the port promises, held against every transport alike.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type Connection, createMemoryPair, listen } from "../../transport/mod.ts";
import { next, take, until } from "../support/rudp_sockets.ts";
import { channelPairOn, drain, listenOn, pairOn as plainPairOn, TLS, TRUST } from "../support/transports.ts";

const SMALL = { maxQueuedBytes: 65_536, maxUnreadBytes: 65_536 };
const BLOCK = new Uint8Array(32_768);
const numbered = (index: number, size = 4) => {
  const payload = new Uint8Array(size);
  new DataView(payload.buffer).setUint32(0, index);
  return payload;
};
const numberOf = ({ payload }: { payload: Uint8Array }) =>
  new DataView(payload.buffer, payload.byteOffset).getUint32(0);
const upTo = (count: number) => Array.from({ length: count }, (_, index) => index);

/** Sends numbered blocks until one has to wait, and goes on waiting. It returns how many were taken before that. */
async function sendUntilBlocked(connection: Connection) {
  for (let sent = 0; sent < 2000; sent++) {
    const stuck = new AbortController(), timer = setTimeout(() => stuck.abort(), 150);
    try {
      await connection.send("schema", numbered(sent, BLOCK.length), { signal: stuck.signal });
    } catch (error) {
      assert.equal(error, stuck.signal.reason);
      return sent;
    } finally {
      clearTimeout(timer);
    }
  }
  assert.fail("send never waited");
}

for (const name of ["rudp", "cultnet+tcp", "ws", "wss", "quic", "memory", "cultnet+tcp with channels"]) {
  const [scheme] = name.split(" "), isPlainTcp = name === "cultnet+tcp";
  const promise = (title: string, body: () => Promise<void>) => test(`${name}: ${title}`, { timeout: 30_000 }, body);
  const pairOn = name === scheme ? plainPairOn : channelPairOn;

  promise("frames of every size, empty ones too, arrive whole and in order both ways", async () => {
    await using pair = await pairOn(scheme);
    const payloads = [0, 1, 0, 125, 126, 255, 256, 1200, 65_535, 65_536, 0, 1_500_001, 3].map((size) =>
      randomBytes(size)
    );
    for (const [from, to] of [[pair.client, pair.server], [pair.server, pair.client]]) {
      for (const payload of payloads) void from.send("schema", payload);
      for (const [index, { channel, payload }] of (await take(to, payloads.length)).entries()) {
        assert.deepEqual([channel, payload.constructor, Buffer.compare(payload, payloads[index])], [
          "schema",
          Uint8Array,
          0,
        ]);
      }
    }
  });

  promise("a payload may be reused once send resolves, and a delivered one never changes", async () => {
    await using pair = await pairOn(scheme);
    for (const [count, size] of [[3000, 100], [6, 700_000]]) {
      const received = take(pair.server, count), payload = new Uint8Array(size);
      for (const index of upTo(count)) await pair.client.send("schema", payload.fill(index));
      payload.fill(0);
      for (const [index, frame] of (await received).entries()) {
        assert.equal(Buffer.compare(frame.payload, payload.fill(index)), 0);
      }
    }
  });

  promise("the listener's end may speak first, and knows the peer's address", async () => {
    await using pair = await pairOn(scheme);
    await pair.server.send("schema", numbered(7));
    assert.equal(numberOf(await next(pair.client)), 7);
    assert.deepEqual([pair.server.remoteAddress, pair.client.remoteAddress], ["127.0.0.1", "127.0.0.1"]);
    assert.ok(pair.listener.isLoopback && pair.listener.url.startsWith(`${scheme}://127.0.0.1:`));
  });

  promise("a connection says whether it is encrypted, and pings with a payload where the wire can", async () => {
    await using pair = await pairOn(scheme);
    for (const end of [pair.client, pair.server]) {
      assert.deepEqual([end.isEncrypted, end.isLoopback], [scheme === "wss" || scheme === "quic", true]);
    }
    assert.equal(pair.server.request?.path, scheme.startsWith("ws") ? "/" : undefined);
    await assert.rejects(pair.client.ping(new Uint8Array(126)), { code: "invalid_option", option: "payload" });
    if (isPlainTcp) return await assert.rejects(pair.client.ping(), { code: "unsupported_channel" });
    for (const end of [pair.client, pair.server]) {
      for (const ms of await Promise.all([end.ping(), end.ping(numbered(1, 125))])) assert.ok(ms >= 0 && ms < 30_000);
    }
    const unanswered = pair.client.ping();
    pair.client.abort();
    await assert.rejects(unanswered, { code: "closed" });
  });

  promise("flush empties the queue, and stats count what happened", async () => {
    await using pair = await pairOn(scheme);
    for (const index of upTo(10)) void pair.client.send("schema", numbered(index, 100));
    assert.ok(pair.client.stats.queuedBytes >= 1000);
    await pair.client.flush();
    await until(() => pair.server.stats.framesReceived === 10);
    const [sender, receiver] = [pair.client.stats, pair.server.stats];
    assert.deepEqual([sender.framesSent, sender.queuedBytes, receiver.framesDropped], [10, 0, 0]);
    assert.ok(Math.min(sender.bytesSent, receiver.bytesReceived, receiver.unreadBytes) >= 1000);
    await take(pair.server, 10);
    assert.equal(pair.server.stats.unreadBytes, 0);
  });

  for (const [from, to] of [["client", "server"], ["server", "client"]] as const) {
    promise(`a ${to} that reads nothing stalls its sender, grows no queue, and loses nothing`, async () => {
      await using pair = await pairOn(scheme, SMALL, SMALL);
      const sent = await sendUntilBlocked(pair[from]);
      assert.ok(pair[from].stats.queuedBytes < 2 * SMALL.maxQueuedBytes);
      assert.ok(pair[to].stats.unreadBytes < 2 ** 20);
      void pair[from].send("schema", numbered(sent));
      const frames = await take(pair[to], sent + 1);
      assert.deepEqual(frames.map(numberOf), upTo(sent + 1));
      assert.equal(frames[sent].payload.length, 4, "the send that was given up sent nothing");
    });
  }

  promise("both ends can send a large frame before either reads", async () => {
    await using pair = await pairOn(scheme, SMALL, SMALL);
    const ends = [pair.client, pair.server];
    await Promise.all(ends.map((end) => end.send("schema", numbered(5, 6_000_000))));
    assert.deepEqual((await Promise.all(ends.map(next))).map(numberOf), [5, 5]);
  });

  promise("a peer that never reads again ends in stalled, and the queue is freed", async () => {
    await using pair = await pairOn(scheme, { ...SMALL, stallTimeoutMs: 300 }, SMALL);
    await assert.rejects(async () => {
      while (true) await pair.server.send("schema", BLOCK);
    }, { code: "stalled", option: "stallTimeoutMs" });
    await assert.rejects(pair.server.flush(), { code: "stalled" });
    assert.equal(pair.server.stats.queuedBytes, 0);
  });

  promise("a quiet connection outlives idleTimeoutMs", async () => {
    await using pair = await pairOn(scheme, { idleTimeoutMs: 600 }, { idleTimeoutMs: 600 });
    await sleep(900);
    await pair.client.send("schema", numbered(1));
    assert.equal(numberOf(await next(pair.server)), 1);
  });

  promise("close delivers what was sent, then its reason where the wire has a place for one", async () => {
    await using pair = await pairOn(scheme, SMALL, SMALL);
    for (const index of upTo(300)) void pair.client.send("schema", numbered(index, 5000));
    const [frames] = await Promise.all([drain(pair.server), pair.client.close("please upgrade")]);
    assert.deepEqual(frames.map(numberOf), upTo(300));
    assert.equal(pair.server.peerReason, isPlainTcp ? "" : "please upgrade");
    assert.equal(pair.client.peerReason, undefined);
    assert.deepEqual(await drain(pair.client), []);
    for (const end of [pair.client, pair.server]) {
      await assert.rejects(end.send("schema", BLOCK), { name: "TransportError", code: "closed" });
    }
  });

  promise("close gives up on a peer that does not read, and flush tells of the loss", async () => {
    await using pair = await pairOn(scheme, SMALL, { ...SMALL, closeTimeoutMs: 50 });
    for (let sent = 0; sent < 2000; sent++) void pair.client.send("schema", BLOCK);
    const flushed = assert.rejects(pair.client.flush(), { code: "closed" });
    await pair.client.close();
    await flushed;
    await assert.rejects(drain(pair.client), { code: "closed", option: "closeTimeoutMs" });
    await assert.rejects(drain(pair.server), { name: "TransportError" });
    assert.equal(pair.client.stats.queuedBytes, 0);
  });

  promise("abort discards what has not left, and ends the peer's loop", async () => {
    await using pair = await pairOn(scheme);
    void pair.client.send("schema", numbered(0, 3_000_000));
    pair.client.abort("changed my mind");
    await assert.rejects(pair.client.flush(), { code: "closed" });
    assert.deepEqual(await drain(pair.server), []);
    assert.equal(pair.server.peerReason, isPlainTcp ? "" : "changed my mind");
  });

  promise("a send that cannot be made is refused, and the connection stays open", async () => {
    await using pair = await pairOn(scheme, {}, { maxFrameBytes: 1000 });
    const { client } = pair, reason = new Error("never mind");
    await assert.rejects(client.send("schema", BLOCK), { code: "frame_too_large", size: BLOCK.length, limit: 1000 });
    await assert.rejects(client.send("schema", "text" as never), { code: "invalid_argument" });
    await assert.rejects(client.send("schema", numbered(1), { signal: AbortSignal.abort(reason) }), reason);
    await client.send("schema", numbered(2, client.maxFrameBytes));
    assert.equal(numberOf(await next(pair.server)), 2);
  });

  promise("a frame over the receiver's limit fails both ends, after the frames before it", async () => {
    await using pair = await pairOn(scheme, { maxFrameBytes: 1000 });
    await pair.client.send("schema", numbered(1));
    await pair.client.send("schema", BLOCK);
    assert.equal(numberOf(await next(pair.server)), 1);
    await assert.rejects(drain(pair.server), { code: "frame_too_large", option: "maxFrameBytes", limit: 1000 });
    await assert.rejects(drain(pair.client), {
      code: isPlainTcp ? "connection_lost" : "frame_too_large",
    });
  });

  promise("a listener keeps its peers apart, and closing it delivers to each and frees the address", async () => {
    await using listener = await listenOn(scheme);
    const clients = await Promise.all(upTo(12).map(() => connect(listener.url, TRUST)));
    for (const [index, client] of clients.entries()) void client.send("schema", numbered(index));
    for (const server of await take(listener, 12)) void server.send("schema", (await next(server)).payload);
    const rest = drain(listener);
    await listener.close();
    assert.deepEqual(await rest, []);
    for (const [index, client] of clients.entries()) {
      assert.deepEqual((await drain(client)).map(numberOf), [index]);
      await client.close();
    }
    await (await listen(listener.url, TLS)).close();
  });

  promise("a connection that came and went before it was taken still gives its frames", async () => {
    await using listener = await listenOn(scheme);
    const client = await connect(listener.url, TRUST);
    await client.send("schema", numbered(9));
    await client.close();
    await listener.close();
    assert.deepEqual((await drain(await next(listener))).map(numberOf), [9]);
  });

  promise("opening fails with a typed error, or with the signal's reason", async () => {
    await using listener = await listenOn(scheme);
    const { url } = listener, reason = new Error("never mind"), signal = AbortSignal.abort(reason);
    await assert.rejects(listen(url, TLS), { code: "bind_failed", url });
    await assert.rejects(listenOn(scheme, { maxPeers: 0 }), { code: "invalid_option", option: "maxPeers" });
    await assert.rejects(listenOn(scheme, { signal }), reason);
    await assert.rejects(connect(url, { signal }), reason);
    await listener.close();
    // Deno's closed QUIC socket refuses until it is collected.
    const isUdp = scheme === "rudp" || scheme === "quic";
    const code = { rudp: "connect_timeout", quic: /^connect_(timeout|failed)$/ }[scheme] ?? "connect_failed";
    await assert.rejects(connect(url, isUdp ? { connectTimeoutMs: 50 } : {}), { code, url });
  });
}

test("a memory pair carries any channel, reliably and in order", async () => {
  const [left, right] = createMemoryPair({ maxUnreadBytes: 1 });
  const channels = ["realtime", "schema", "latest", "media", "anything"];
  for (const channel of channels) void left.send(channel, numbered(0));
  const [frames] = await Promise.all([drain(right), left.close()]);
  assert.deepEqual(frames.map(({ channel }) => channel), channels);
});

test("a memory listener goes by any name, and refuses peers past maxPeers until one leaves", async () => {
  await using listener = await listen("memory://game", { maxPeers: 1 });
  assert.equal(listener.url, "memory://game");
  const first = await connect("memory://game");
  await next(listener);
  await assert.rejects(connect("memory://game"), { code: "rejected" });
  await first.close();
  await connect("memory://game");
});
