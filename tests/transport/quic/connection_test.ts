import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { X509Certificate } from "node:crypto";
import process from "node:process";
import { test } from "node:test";
import { connect, listen } from "../../../transport/mod.ts";
import { next, take, until } from "../../support/rudp_sockets.ts";
import { channelPairOn, drain, listenOn, makeIdentity, TLS, TRUST } from "../../support/transports.ts";
import { openUdpRelay } from "../../support/udp_relay.ts";

const SLOW = { timeout: 30_000 };
const pinOf = (cert: string) => new X509Certificate(cert).fingerprint256.replaceAll(":", "");

test("a session crosses loss and a change of port, and the relay sees no plaintext", SLOW, async () => {
  const seen: Uint8Array[] = [], secret = Buffer.from("the password is swordfish ".repeat(30));
  await using listener = await listenOn("quic");
  using relay = await openUdpRelay(listener.url, { loss: 0.05, onDatagram: (bytes) => void seen.push(bytes) });
  await using client = await connect(relay.url, TRUST);
  const server = await next(listener);
  for (const round of [1, 2, 3]) {
    for (const [from, to] of [[client, server], [server, client]]) {
      void from.send("latest", secret);
      for (let index = 0; index < 50; index++) void from.send("schema", Uint8Array.of(index, ...secret));
      const order: number[] = [];
      for await (const { channel, payload } of to) if (channel === "schema" && order.push(payload[0]) === 50) break;
      assert.deepEqual(order, [...order.keys()]);
    }
    if (round < 3) relay.rebind();
  }
  assert.ok(seen.length > 100 && !Buffer.concat(seen).includes("swordfish"));
});

test("a pin alone decides, whatever the certificate's name, and a wrong one is sent nothing", async () => {
  const tls = makeIdentity("DNS:elsewhere.test");
  await using listener = await listenOn("quic", { tls });
  for (const pin of [pinOf(tls.cert), pinOf(tls.cert).toLowerCase()]) {
    await (await connect(`${listener.url}?cert-sha256=${pin}`)).close();
  }
  await assert.rejects(connect(listener.url), { code: "connect_failed" });
  await using trusted = await listenOn("quic");
  await assert.rejects(connect(`${trusted.url}?cert-sha256=${pinOf(tls.cert)}`, TRUST), { code: "connect_failed" });
  for (const query of ["cert-sha256=abc", `cert_sha256=${pinOf(tls.cert)}`]) {
    await assert.rejects(connect(`${listener.url}?${query}`), { code: "invalid_url" });
  }
  await trusted.close();
  for (const accepted of await drain(trusted)) assert.equal(accepted.stats.bytesReceived, 0);
});

test("a listener needs a certificate, and a full one drops an idle peer or else says so", async () => {
  await assert.rejects(listen("quic://127.0.0.1:0"), { code: "invalid_option", option: "tls" });
  await using listener = await listen("quic://127.0.0.1:0", { ...TLS, maxPeers: 1 });
  await using idle = await connect(listener.url, TRUST);
  await next(listener);
  await using active = await connect(listener.url, TRUST);
  await active.send("schema", new Uint8Array(1));
  await next(await next(listener));
  await assert.rejects(drain(idle), { code: "rejected" });
  await assert.rejects(connect(listener.url, TRUST).then(drain), { code: /^(rejected|connect_failed)$/ });
});

test("small unreliable frames share datagrams, and are dropped while nothing is read", async () => {
  await using pair = await channelPairOn("quic", { maxUnreadBytes: 200_000 });
  const before = pair.client.stats.bytesSent;
  for (let index = 0; index < 500; index++) void pair.client.send("realtime", new Uint8Array(11));
  await take(pair.server, 500);
  assert.ok(pair.client.stats.bytesSent - before < 500 * 13);
  for (let index = 0; index < 1500; index++) void pair.client.send("realtime", new Uint8Array(11));
  await until(() => pair.server.stats.framesDropped > 0);
  assert.ok(pair.server.stats.unreadBytes < 250_000);
});

test("closing frees the port for any socket, even while a handshake is under way", {
  ...SLOW,
  skip: process.platform !== "linux",
}, async () => {
  const listener = await listenOn("quic");
  let datagrams = 0;
  using relay = await openUdpRelay(listener.url, { firstPort: { toClient: Infinity }, onDatagram: () => datagrams++ });
  const dialling = assert.rejects(connect(relay.url, { ...TRUST, connectTimeoutMs: 500 }), { code: "connect_timeout" });
  await until(() => datagrams > 0);
  await (await connect(listener.url, TRUST)).close();
  await listener.close();
  const socket = createSocket("udp4").bind(Number(new URL(listener.url).port), "127.0.0.1");
  await once(socket, "listening");
  socket.close();
  await dialling;
});

test("without FFI, a listener waits for the port that its process has closed", {
  ...SLOW,
  skip: !("Deno" in globalThis),
}, () => {
  const program = `
    import { connect, listen } from ${JSON.stringify(import.meta.resolve("../../../transport/mod.ts"))};
    let url = "quic://127.0.0.1:0";
    for (const round of [1, 2]) {
      await using listener = await listen(url, ${JSON.stringify(TLS)});
      await (await connect(url = listener.url, ${JSON.stringify(TRUST)})).close();
      console.log(round);
    }`;
  const output = execFileSync(process.execPath, ["run", "-A", "--deny-ffi", "--unstable-net", "-"], { input: program });
  assert.equal(String(output), "1\n2\n");
});

test("a path that goes away is noticed", SLOW, async () => {
  await using listener = await listenOn("quic", { closeTimeoutMs: 50 });
  const relay = await openUdpRelay(listener.url);
  await using client = await connect(relay.url, { ...TRUST, idleTimeoutMs: 400, closeTimeoutMs: 50 });
  relay[Symbol.dispose]();
  await assert.rejects(drain(client), { code: "timeout", option: "idleTimeoutMs" });
});

test("a process ends by itself, after a connection and after an attempt that nobody answered", SLOW, () => {
  const program = `
    import { connect, listen } from ${JSON.stringify(import.meta.resolve("../../../transport/mod.ts"))};
    const listener = await listen("quic://127.0.0.1:0", ${JSON.stringify(TLS)});
    await (await connect(listener.url, ${JSON.stringify(TRUST)})).close();
    await using mute = await listen("rudp://127.0.0.1:0");
    await listener.close();
    await connect(mute.url.replace("rudp", "quic"), { connectTimeoutMs: 50 }).catch(({ code }) => console.log(code));`;
  const flags = "Deno" in globalThis ? ["-A", "--unstable-net"] : [];
  const output = execFileSync(process.execPath, ["run", ...flags, "-"], {
    input: program,
    timeout: 9000,
    stdio: "pipe",
  });
  assert.equal(String(output), "connect_timeout\n");
});

test("without Deno's flag, the error names it", { skip: !("Deno" in globalThis) }, () => {
  const program = `
    import { connect } from ${JSON.stringify(import.meta.resolve("../../../transport/mod.ts"))};
    await connect("quic://127.0.0.1:1").catch(({ code, message }) => console.log(code, message));`;
  const output = execFileSync(process.execPath, ["run", "-A", "--no-config", "-"], { input: program });
  assert.match(String(output), /^unsupported_scheme .*--unstable-net/);
});
