import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, listen, type UpgradeRequest } from "../../../transport/mod.ts";
import { fromHex, toHex } from "../../support/files.ts";
import { next, take, until } from "../../support/rudp_sockets.ts";
import {
  drain,
  listenOn,
  makeIdentity,
  openRawClient,
  openRawServer,
  openRawWebSocket,
  TLS,
  TRUST,
  upgradeRequest,
} from "../../support/transports.ts";

const SIZES = [0, 1, 125, 126, 1000, 65_535, 65_536, 700_001];
const PAGE = { Origin: "https://game.example" };

async function statusOf(url: string, request: string) {
  await using raw = await openRawWebSocket(url, request);
  return Number(raw.answer.split(" ")[1]);
}

/** Our client, and the bare socket of a server that has accepted it and then sent `hex`. */
async function connectToRaw(hex: string, options = {}, moreHeaders = "") {
  const server = await openRawServer("ws"), connecting = connect(server.url, options), raw = await server.accepted;
  await until(() => raw.received().includes("\r\n\r\n"));
  const key = /sec-websocket-key: (.*)/.exec(String(raw.received()))![1];
  const accept = createHash("sha1").update(`${key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest("base64");
  const head =
    `HTTP/1.1 101 OK\r\nUpgrade: WebSocket\r\nConnection: upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n${moreHeaders}\r\n`;
  raw.socket.write(Buffer.concat([Buffer.from(head), fromHex(hex)]));
  const client = await connecting.catch(async (error) => {
    await server[Symbol.asyncDispose]();
    throw error;
  });
  return { ...server, client, raw };
}

/** The runtime's own server, which echoes until it gets an empty message, and then closes with a reason. */
function openRuntimeServer(tls?: typeof TLS.tls) {
  const hostname = "127.0.0.1", { Bun } = globalThis as never as { Bun?: { serve: CallableFunction } };
  const message = (socket: WebSocket, bytes: ArrayBuffer) =>
    void (bytes.byteLength > 0 ? socket.send(bytes) : socket.close(1000, "done"));
  if (Bun) {
    const fetch = (request: Request): void => void server.upgrade(request);
    const server = Bun.serve({ hostname, port: 0, tls, fetch, websocket: { message } });
    return { port: server.port, [Symbol.asyncDispose]: () => Promise.resolve(void server.stop(true)) };
  }
  const server = Deno.serve({ hostname, port: 0, ...tls, onListen() {} }, (request) => {
    const { socket, response } = Deno.upgradeWebSocket(request);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => message(socket, data);
    return response;
  });
  return { port: server.addr.port, [Symbol.asyncDispose]: () => server.shutdown() };
}

test("the runtime's own client exchanges messages of every size with our listener, and closes with a reason", async () => {
  await using listener = await listenOn("ws");
  const socket = new WebSocket(`${listener.url}/cultmesh`);
  socket.binaryType = "arraybuffer";
  await once(socket, "open");
  const server = await next(listener);
  for (const payload of SIZES.map((size) => randomBytes(size))) {
    socket.send(payload);
    void server.send("schema", (await next(server)).payload);
    assert.equal(Buffer.compare(Buffer.from((await once(socket, "message"))[0].data), payload), 0);
  }
  socket.close(4000, "bye");
  const [[closed], rest] = await Promise.all([once(socket, "close"), drain(server)]);
  assert.deepEqual([closed.wasClean, rest, server.peerReason], [true, [], "bye"]);
});

test("a long reason is cut at a whole character", async () => {
  await using listener = await listenOn("ws");
  const closed = once(new WebSocket(listener.url), "close");
  await (await next(listener)).close("é".repeat(100));
  const [{ code, reason }] = await closed;
  assert.deepEqual([code, reason], [1000, "é".repeat(61)]);
});

for (const scheme of ["ws", "wss"]) {
  test(`our client exchanges messages of every size with the runtime's own ${scheme} server`, async () => {
    await using server = openRuntimeServer(scheme === "wss" ? TLS.tls : undefined);
    await using client = await connect(`${scheme}://localhost:${server.port}/cultmesh`, TRUST);
    for (const payload of SIZES.slice(1).map((size) => randomBytes(size))) {
      await client.send("schema", payload);
      assert.equal(Buffer.compare((await next(client)).payload, payload), 0);
    }
    await client.send("schema", new Uint8Array(0));
    assert.deepEqual([await drain(client), client.peerReason], [[], "done"]);
  });
}

test("the handshake and frames are RFC 6455's examples, and a frame may share a packet with the request", async () => {
  await using listener = await listenOn("ws");
  const hello = "85 37fa213d 7f9f4d5158",
    request = Buffer.concat([Buffer.from(upgradeRequest()), fromHex(`82${hello}`)]);
  await using raw = await openRawWebSocket(listener.url, request);
  assert.match(raw.answer, /^HTTP\/1\.1 101 [^]*\r\nsec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK\+xOo=\r\n/);
  const server = await next(listener);
  raw.socket.write(fromHex(`02${hello} 89${hello} 80${hello}`));
  assert.deepEqual((await take(server, 2)).map(({ payload }) => String(Buffer.from(payload))), ["Hello", "HelloHello"]);
  await until(() => raw.received().length === 7);
  await server.send("schema", new Uint8Array(256));
  await until(() => raw.received().length === 267);
  assert.equal(toHex(raw.received()), `8a0548656c6c6f827e0100${"00".repeat(256)}`);
});

test("a frame that breaks the rules fails the connection, with the close code that says why", async () => {
  await using listener = await listenOn("ws", { maxFrameBytes: 2 });
  for (
    const [hex, code, closeCode] of [
      ["8181 00000000 61", "protocol_violation", 1003],
      ["8201 61", "protocol_violation", 1002],
      ["c281 00000000 61", "protocol_violation", 1002],
      ["8381 00000000 61", "protocol_violation", 1002],
      ["8081 00000000 61", "protocol_violation", 1002],
      ["0280 00000000 8280 00000000", "protocol_violation", 1002],
      ["0980 00000000", "protocol_violation", 1002],
      ["89fe 007e 00000000", "protocol_violation", 1002],
      ["8881 00000000 03", "protocol_violation", 1002],
      ...[0, 999, 1004, 1005, 1006, 1015, 2999, 5000].map((code) =>
        [`8882 00000000 ${code.toString(16).padStart(4, "0")}`, "protocol_violation", 1002] as const
      ),
      ["8884 00000000 03e8 c328", "protocol_violation", 1007],
      ["8882 00000000 03f3", "connection_lost", 1011],
      ["82ff ffffffffffffffff 00000000", "frame_too_large", 1009],
      ["0282 00000000 6161 8081 00000000", "frame_too_large", 1009],
    ] as const
  ) {
    await using raw = await openRawWebSocket(listener.url);
    raw.socket.write(fromHex(hex));
    await assert.rejects(drain(await next(listener)), { code }, hex);
    await raw.closed;
    assert.deepEqual([raw.received()[0], raw.received().readUint16BE(2)], [0x88, closeCode], hex);
  }
});

test("a client fails on a masked frame, a close code of failure, or an end with no close frame", async () => {
  for (
    const [hex, code] of [["8281 00000000 61", "protocol_violation"], ["8802 03f3", "connection_lost"], [
      "",
      "connection_lost",
    ]]
  ) {
    await using link = await connectToRaw(`820107 ${hex}`);
    link.raw.socket.end();
    assert.deepEqual((await next(link.client)).payload, Uint8Array.of(7));
    await assert.rejects(drain(link.client), { code }, hex);
    await link.client.close();
  }
});

test("a server or a browser that stops answering pings times out", async () => {
  await using link = await connectToRaw("", { idleTimeoutMs: 100 });
  await assert.rejects(drain(link.client), { code: "timeout", option: "idleTimeoutMs" });
  await using listener = await listenOn("ws", { idleTimeoutMs: 300, allowedOrigins: [PAGE.Origin] });
  await using _browser = await openRawWebSocket(listener.url, upgradeRequest("/", PAGE));
  await assert.rejects(drain(await next(listener)), { code: "timeout" });
});

test("any other client is pinged, and timed out, only once it has pinged", async () => {
  await using listener = await listenOn("ws", { idleTimeoutMs: 300 });
  await using raw = await openRawWebSocket(listener.url);
  const server = await next(listener);
  await sleep(500);
  assert.equal(raw.received().length, 0);
  raw.socket.write(fromHex("8980 00000000"));
  await assert.rejects(drain(server), { code: "timeout" });
  assert.match(toHex(raw.received()), /^8a008900/);
});

test("a flood of pings queues no flood of answers, and the messages among them hold no chunk alive", async () => {
  await using listener = await listenOn("ws");
  await using raw = await openRawWebSocket(listener.url);
  const server = await next(listener), pings = `89fd00000000${"00".repeat(125)}`.repeat(5000);
  raw.socket.write(fromHex(`${pings} 8281 00000000 07 ${pings} 8280 00000000`));
  const [{ payload }] = await take(server, 2);
  assert.ok(payload[0] === 7 && payload.buffer.byteLength <= 8192);
  assert.ok(server.stats.bytesSent + server.stats.queuedBytes < server.stats.bytesReceived / 10);
});

test("browser origins are refused unless the host names them", async () => {
  await using closed = await listenOn("ws");
  await using named = await listenOn("ws", { allowedOrigins: ["https://Game.example:443/"] });
  const from = (url: string, Origin: string) => statusOf(url, upgradeRequest("/", { Origin }));
  for (const origin of [PAGE.Origin, closed.url.replace("ws", "http"), "null", ""]) {
    assert.equal(await from(closed.url, origin), 403);
  }
  for (const origin of ["http://game.example", "https://game.example:8443", "https://game.example.test", "null"]) {
    assert.equal(await from(named.url, origin), 403);
  }
  assert.equal(await from(named.url, PAGE.Origin), 101);
  for (const origin of ["*", "null", "game.example", "https://*.example", "https://game.example/play"]) {
    await assert.rejects(listenOn("ws", { allowedOrigins: [origin] }), {
      code: "invalid_option",
      option: "allowedOrigins",
    });
  }
});

test("a request that is not an upgrade to the listener's path gets an HTTP status", async () => {
  await using listener = await listen("ws://127.0.0.1:0/cultmesh");
  assert.match(listener.url, /^ws:\/\/127\.0\.0\.1:\d+\/cultmesh$/);
  for (
    const [request, status] of [
      [upgradeRequest("/cultmesh?room=1", { Connection: "keep-alive, Upgrade" }), 101],
      [upgradeRequest("/other"), 404],
      ["GET /cultmesh HTTP/1.1\r\nHost: a\r\n\r\n", 426],
      [upgradeRequest("/cultmesh", { "Sec-WebSocket-Version": "8" }), 426],
      [upgradeRequest("/cultmesh", { "Sec-WebSocket-Key": "short" }), 400],
      [upgradeRequest("/cultmesh").replace("GET", "POST"), 400],
    ] as const
  ) assert.equal(await statusOf(listener.url, request), status, request);
  await assert.rejects(connect(`${listener.url}/more`), { code: "rejected", peerReason: "404 Not Found" });
});

test("a request that never finishes is cut off", async () => {
  await using listener = await listenOn("ws", { idleTimeoutMs: 50 });
  await using raw = await openRawClient(listener.url);
  raw.socket.write("GET / HTTP/1.1\r\n");
  await raw.closed;
  assert.equal(raw.received().length, 0);
});

test("canUpgrade sees the request and decides, and a header cannot add a line", async () => {
  const seen: string[][] = [];
  function canUpgrade({ remoteAddress, path, query, headers }: UpgradeRequest) {
    seen.push([remoteAddress, path, query.get("room")!]);
    return Promise.resolve(JSON.parse(headers.get("authorization")!));
  }
  await using listener = await listenOn("ws", { canUpgrade });
  const as = (authorization: string) => connect(`${listener.url}/play?room=7`, { headers: { authorization } });
  await (await as("true")).close();
  assert.deepEqual(seen, [["127.0.0.1", "/play", "7"]]);
  await assert.rejects(as("1"), { code: "rejected", peerReason: "401 Unauthorized" });
  await assert.rejects(as("{"), { code: "rejected", peerReason: "500 Internal Server Error" });
  await assert.rejects(as("secret\r\nOrigin: x"), (error: Error & { option: string }) => {
    return error.option === "headers" && !error.message.includes("secret");
  });
  await assert.rejects(connect(listener.url.replace("//", "//me:secret@")), {
    code: "invalid_url",
    message: /^(?!.*secret)/,
  });
});

test("a server that is not a WebSocket's fails connect with a typed error", async () => {
  const wrongAccept = "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: x\r\n\r\n";
  for (
    const [answer, code] of [[wrongAccept, "protocol_violation"], ["SSH-2.0\r\n", "connect_failed"], [
      null,
      "connect_timeout",
    ]]
  ) {
    await using server = await openRawServer("ws");
    const failed = assert.rejects(connect(server.url, { connectTimeoutMs: answer ? 4000 : 200 }), { code });
    if (answer) (await server.accepted).socket.end(answer);
    await failed;
  }
});

test("wss trusts only a certificate that it was given, for the host that was dialled", async () => {
  const tls = makeIdentity("DNS:localhost"), trustedCerts = [tls.cert];
  await using listener = await listenOn("wss", { tls });
  const byName = listener.url.replace("127.0.0.1", "localhost");
  await (await connect(byName, { trustedCerts })).close();
  await assert.rejects(connect(byName), { code: "connect_failed", message: /self.signed/i });
  await assert.rejects(connect(byName, TRUST), { code: "connect_failed" });
  await assert.rejects(connect(listener.url, { trustedCerts }), { code: "connect_failed", message: /does not match/ });
  await assert.rejects(connect(byName.replace("wss", "ws")), { code: "connect_failed" });
});

test("wss refuses to listen without a certificate and its key", async () => {
  for (const tls of [undefined, { cert: "junk", key: "junk" }, { cert: TLS.tls.cert, key: makeIdentity().key }]) {
    await assert.rejects(listenOn("wss", { tls }).then((listener) => listener.close()), {
      code: "invalid_option",
      option: "tls",
    });
  }
});

test("an orderly close is answered with the peer's own code", async () => {
  await using listener = await listenOn("ws");
  for (const code of ["03e8", "03e9", "0bb8", "1387"]) {
    await using raw = await openRawWebSocket(listener.url);
    raw.socket.write(fromHex(`8882 00000000 ${code}`));
    assert.deepEqual(await drain(await next(listener)), []);
    await raw.closed;
    assert.equal(toHex(raw.received()), `8802${code}`);
  }
});

test("a subprotocol or an extension that the client did not offer is refused", async () => {
  const refusal = { code: "protocol_violation", message: /not offered/ }, chat = "Sec-WebSocket-Protocol: chat\r\n";
  await assert.rejects(connectToRaw("", {}, chat), refusal);
  await assert.rejects(connectToRaw("", {}, "Sec-WebSocket-Extensions: permessage-deflate\r\n"), refusal);
  await using offered = await connectToRaw("820107", { headers: { "Sec-WebSocket-Protocol": "game, chat" } }, chat);
  assert.deepEqual((await next(offered.client)).payload, Uint8Array.of(7));
});
