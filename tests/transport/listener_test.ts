import assert from "node:assert/strict";
import { networkInterfaces } from "node:os";
import { test } from "node:test";
import { connect, encodeRudpPacket, listen, type Listener } from "../../transport/mod.ts";
import { data, packet, textOf, utf8 } from "../support/rudp_packets.ts";
import { patternedBytes } from "../support/rudp_random.ts";
import { ANY_PORT, next, openPair, openRawPeer, type Pair, take, until } from "../support/rudp_sockets.ts";

const hasIPv6 = Object.values(networkInterfaces()).flat().some((each) => each?.address === "::1");
const BRIEFLY = { connectTimeoutMs: 100 };

async function assertAlive({ client, server }: Pick<Pair, "client" | "server">): Promise<void> {
  await client.send("schema", utf8("ping"));
  await server.send("schema", (await next(server)).payload);
  assert.equal(textOf((await next(client)).payload), "ping");
}

async function assertServes(listener: Listener, url: string = listener.url): Promise<void> {
  await using client = await connect(url);
  await assertAlive({ client, server: await next(listener) });
}

test("a URL that cannot be used is refused with a code that says why", async () => {
  for (const open of [listen, connect]) {
    for (const url of ["", "127.0.0.1:4000", "rudp://", "rudp://:4000", "rudp://127.0.0.1", "rudp://127.0.0.1:65536"]) {
      await assert.rejects(open(url), { name: "TransportError", code: "invalid_url", url });
    }
    await assert.rejects(open("cultnet://127.0.0.1:3075"), {
      code: "unsupported_scheme",
      message: /LiteNetLib.*rudp:/,
    });
    await assert.rejects(open("http://127.0.0.1"), { code: "unsupported_scheme" });
  }
  await assert.rejects(connect(ANY_PORT), { code: "invalid_url" });
});

test("an option out of range is refused by name", async () => {
  const wrong = {
    connectionId: -1,
    maxFrameBytes: 0.5,
    maxDatagramBytes: 65508,
    idleTimeoutMs: NaN,
    connectionKey: "",
    fastMode: "no",
    maxPendingReliablePackets: 0,
  };
  for (const [option, value] of Object.entries(wrong)) {
    await assert.rejects(listen(ANY_PORT, { [option]: value }), { code: "invalid_option", option });
  }
});

test("a host name works for both ends, and the listener reports the address that it bound", async () => {
  await using listener = await listen("rudp://localhost:0");
  assert.match(listener.url, /^rudp:\/\/127\.0\.0\.1:[1-9]\d*$/);
  assert.equal(listener.isLoopback, true);
  await assertServes(listener, listener.url.replace("127.0.0.1", "localhost"));
});

test("IPv6 works, however the address is spelt", { skip: !hasIPv6 }, async () => {
  await using listener = await listen("rudp://[0:0::1]:0");
  assert.match(listener.url, /^rudp:\/\/\[::1\]:\d+$/);
  assert.equal(listener.isLoopback, true);
  await assertServes(listener);
});

test("connect times out where nobody answers, and obeys its signal", async () => {
  await using silent = await openRawPeer();
  await assert.rejects(connect(silent.url, BRIEFLY), { code: "connect_timeout", url: silent.url, limit: 100 });
  const controller = new AbortController(), reason = new Error("enough");
  const connecting = connect(silent.url, { signal: controller.signal });
  await until(() => new Set(silent.received.map(({ sequence }) => sequence)).size === 2);
  controller.abort(reason);
  await assert.rejects(connecting, (error) => error === reason);
  await assert.rejects(listen(ANY_PORT, { signal: controller.signal }), (error) => error === reason);
});

test("a listener with a key rejects every other, and one without accepts any", async () => {
  await using keyed = await openPair({ connectionKey: "sesame" }, { connectionKey: "sesame" });
  for (const connectionKey of [undefined, "sesam", "sesame!"]) {
    const refusal = { code: "rejected", peerReason: "wrong connection key" };
    await assert.rejects(connect(keyed.listener.url, { connectionKey }), refusal);
  }
  await assertAlive(keyed);
  await using open = await openPair({}, { connectionKey: "cultnet-schema-rudp" });
  await assertAlive(open);
});

test("only clients with the listener's connection id are answered", async () => {
  await using pair = await openPair({ connectionId: 0xfd1d0002 }, { connectionId: 0xfd1d0002 });
  await assert.rejects(connect(pair.listener.url, BRIEFLY), { code: "connect_timeout" });
  await assertAlive(pair);
});

test("a client over maxPeers goes unanswered until another leaves", async () => {
  await using pair = await openPair({ maxPeers: 1 });
  await assert.rejects(connect(pair.listener.url, BRIEFLY), { code: "connect_timeout" });
  await pair.client.close();
  await assertServes(pair.listener);
});

test("of two handshakes that race for the last place, the later is told that the listener is full", async () => {
  await using listener = await listen(ANY_PORT, { maxPeers: 1 });
  await using late = await openRawPeer();
  await late.send(listener.url, packet("connect", { sequence: 1 }));
  await until(() => late.received.length > 0);
  await using client = await connect(listener.url);
  const server = await next(listener);
  await late.send(listener.url, data(2, { ack: late.received[0].sequence }));
  await until(() => late.received.at(-1)!.type === "disconnect");
  assert.equal(textOf(late.received.at(-1)!.payload), "listener is full");
  assert.ok(late.received.every(({ ack }) => ack !== 2));
  await assertAlive({ client, server });
});

test("many clients are kept apart, and closing the listener closes them all", async () => {
  await using listener = await listen(ANY_PORT);
  const clients = await Promise.all(Array.from({ length: 20 }, () => connect(listener.url)));
  clients.forEach((client, index) => void client.send("schema", Uint8Array.of(index)));
  for (const server of await take(listener, 20)) await server.send("schema", (await next(server)).payload);
  const remaining = Array.fromAsync(listener);
  await listener.close();
  assert.deepEqual(await remaining, []);
  for (const [index, client] of clients.entries()) {
    assert.deepEqual(await Array.fromAsync(client), [{ channel: "schema", payload: Uint8Array.of(index) }]);
    await client.close();
  }
});

test("a connection that came and went before the listener was iterated still yields its frames", async () => {
  await using listener = await listen(ANY_PORT);
  const client = await connect(listener.url);
  void client.send("schema", utf8("parting"));
  await client.close();
  await listener.close();
  const [server] = await Array.fromAsync(listener);
  assert.equal(textOf((await next(server)).payload), "parting");
});

test("garbage, and packets from strangers, draw no answer and disturb nobody", async () => {
  await using pair = await openPair();
  await using stranger = await openRawPeer();
  const truncated = encodeRudpPacket(packet("connect", { sequence: 1 })).subarray(0, 40);
  const noise = [1, 35, 36, 1500, 9000].map((size) => patternedBytes(size));
  for (const url of [pair.listener.url, `rudp://127.0.0.1:${pair.server.remotePort}`]) {
    for (const what of [...noise, truncated, data(1), packet("ping"), packet("disconnect")]) {
      await stranger.send(url, what);
    }
  }
  await assertAlive(pair);
  assert.deepEqual(stranger.received, []);
});

test("a datagram of the UDP maximum arrives whole", async () => {
  await using pair = await openPair({}, { maxDatagramBytes: 65507 });
  const payload = patternedBytes(65507 - 42);
  await pair.client.send("schema", payload);
  assert.deepEqual((await next(pair.server)).payload, payload);
});

test("Connects that are never followed up get only Accepts, and take no real client's place", async () => {
  await using listener = await listen(ANY_PORT, { maxPeers: 1 });
  await using stack = new AsyncDisposableStack();
  const strangers = await Promise.all(Array.from({ length: 50 }, async () => stack.use(await openRawPeer())));
  for (const stranger of strangers) {
    for (const each of [packet("connect", { sequence: 1 }), packet("ping"), data(2)]) {
      await stranger.send(listener.url, each);
    }
    await until(() => stranger.received.length > 0);
  }
  await assertServes(listener);
  await listener.close();
  assert.deepEqual(new Set(strangers.flatMap(({ received }) => received.map(({ type }) => type))), new Set(["accept"]));
});

test("the oldest unfinished handshake is forgotten after 1,024 newer ones", async () => {
  await using listener = await listen(ANY_PORT);
  await using oldest = await openRawPeer();
  await oldest.send(listener.url, packet("connect", { sequence: 1 }));
  for (const urls = new Set<string>(); urls.size < 1024;) {
    await using stranger = await openRawPeer();
    await stranger.send(listener.url, packet("connect", { sequence: 1 }));
    if (urls.add(stranger.url).size % 64 === 0) await until(() => stranger.received.length > 0);
  }
  await oldest.send(listener.url, data(2, { ack: oldest.received[0].sequence, payload: utf8("too late") }));
  await assertServes(listener);
});

test("a client that restarts on its port replaces its session, but only by finishing the handshake", async () => {
  await using listener = await listen(ANY_PORT);
  await using peer = await openRawPeer();
  const oldAccept = await peer.connect(listener.url, 1000);
  const old = await next(listener);
  await peer.send(listener.url, packet("connect", { sequence: 900_000 }));
  await peer.send(listener.url, data(1001, { ack: oldAccept, payload: utf8("still here") }));
  assert.equal(textOf((await next(old)).payload), "still here");

  const newAccept = await peer.connect(listener.url, 1001);
  await assert.rejects(next(old), { code: "replaced" });
  await peer.send(listener.url, data(1002, { ack: oldAccept, payload: utf8("straggler") }));
  await peer.send(listener.url, data(1002, { ack: newAccept, payload: utf8("fresh") }));
  assert.equal(textOf((await next(await next(listener))).payload), "fresh");
});

test("a port in use is refused, and is free again as soon as close resolves", async () => {
  await using first = await listen(ANY_PORT);
  await assert.rejects(listen(first.url), { code: "bind_failed", url: first.url });
  await assertServes(first);
  await first.close();
  await using second = await listen(first.url);
  await assertServes(second);
});

test("the ICMP errors from a client that vanished cost a healthy one nothing", async () => {
  await using pair = await openPair();
  {
    await using vanishing = await openRawPeer();
    await vanishing.connect(pair.listener.url, 1);
  }
  const orphan = await next(pair.listener);
  for (let round = 0; round < 50; round++) {
    void orphan.send("realtime", new Uint8Array(3000));
    // Unreliable, so that no resend can hide a datagram lost to the other peer's error.
    await pair.server.send("realtime", Uint8Array.of(round));
    assert.deepEqual((await next(pair.client)).payload, Uint8Array.of(round));
  }
});

test("an unknown option is refused with the likely one, and so are headers that would not be sent", async () => {
  const unknown = (meant: string) => ({ code: "unknown_option", message: new RegExp(`did you mean ${meant}\\?`) });
  await assert.rejects(listen(ANY_PORT, { connectionkey: "x" } as never), unknown("connectionKey"));
  await assert.rejects(connect("ws://127.0.0.1:1", { trustedCert: [] } as never), unknown("trustedCerts"));
  for (const headers of [() => ({ a: "b" }), new Headers({ a: "b" }), { a: undefined }, { a: "b\r\nc: d" }]) {
    await assert.rejects(connect("ws://127.0.0.1:1", { headers } as never), { name: "OptionError", option: "headers" });
  }
});
