// TCP and WebSocket on the wire, against bare sockets: the bytes, the refusals, and peers that misbehave.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import process from "node:process";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type Connection, listen, redial } from "../../../transport/mod.ts";
import { fromHex, toHex } from "../../support/files.ts";
import { next, take, until } from "../../support/rudp_sockets.ts";
import {
  drain,
  listenOn,
  openRawClient,
  openRawServer,
  openRawWebSocket,
  pairOn,
  TRUST,
} from "../../support/transports.ts";

const SLOW = { timeout: 30_000 };

/** Each scheme's bare client, and headers that promise 4 GB and 60 MiB. */
const STREAMS = [
  { scheme: "cultnet+tcp", open: openRawClient, promise4Gb: "ffffffff", promise60Mib: "03c00000" },
  {
    scheme: "ws",
    open: openRawWebSocket,
    promise4Gb: "82ff 00000000ffffffff 00000000",
    promise60Mib: "82ff 0000000003c00000 00000000",
  },
];

/** A listener that echoes, and records the code of each failure. */
async function openEcho(scheme: string, options = {}) {
  const listener = await listenOn(scheme, options), failures: string[] = [];
  async function echo(connection: Connection) {
    for await (const { payload } of connection) await connection.send("schema", payload);
  }
  void (async () => {
    for await (const connection of listener) echo(connection).catch(({ code }) => failures.push(code));
  })();
  return Object.assign(listener, { failures });
}

async function assertEchoes(client: Connection) {
  await client.send("schema", Uint8Array.of(42));
  assert.deepEqual((await next(client)).payload, Uint8Array.of(42));
}

test("a TCP frame is its big-endian length and its payload, and nothing else is sent", async () => {
  await using server = await openRawServer("cultnet+tcp");
  const client = await connect(server.url), raw = await server.accepted;
  for (const hex of ["68656c6c6f", "", "ab".repeat(258)]) void client.send("schema", fromHex(hex));
  raw.socket.write(fromHex("00000002 0102 00000000"));
  assert.deepEqual((await take(client, 2)).map(({ payload }) => toHex(payload)), ["0102", ""]);
  await Promise.all([client.close("unsaid"), raw.closed]);
  assert.equal(toHex(raw.received()), `0000000568656c6c6f0000000000000102${"ab".repeat(258)}`);
});

test("a URL without a port is refused", async () => {
  for (const open of [listen, connect]) await assert.rejects(open("cultnet+tcp://127.0.0.1"), { code: "invalid_url" });
});

test("without Deno's permission, opening fails with a typed error", { skip: !("Deno" in globalThis) }, () => {
  const program = `
    import { connect, listen } from ${JSON.stringify(import.meta.resolve("../../../transport/mod.ts"))};
    for (const open of [listen, connect]) {
      await open("cultnet+tcp://127.0.0.1:4000").catch(({ code, message }) => console.log(code, /--allow-net/.test(message)));
    }`;
  const output = execFileSync(process.execPath, ["run", "--allow-read", "--no-prompt", "-"], { input: program });
  assert.equal(String(output), "bind_failed true\nconnect_failed true\n");
});

for (const { scheme, open, promise4Gb, promise60Mib } of STREAMS) {
  test(`${scheme}: a channel other than schema is refused, not renamed`, async () => {
    await using pair = await pairOn(scheme);
    await assert.rejects(pair.client.send("latest", Uint8Array.of(1)), {
      code: "unsupported_channel",
      message: /rudp/,
    });
    await pair.client.close();
    assert.deepEqual(await drain(pair.server), []);
  });

  test(`${scheme}: the frames of one turn leave together`, async () => {
    await using listener = await listenOn(scheme);
    await using raw = await open(listener.url);
    const server = await next(listener);
    let reads = 0;
    raw.socket.on("data", () => reads++);
    for (let sent = 0; sent < 100; sent++) await server.send("schema", new Uint8Array(10));
    assert.equal(server.stats.bytesSent, 0);
    await server.flush();
    await until(() => raw.received().length === server.stats.bytesSent);
    assert.equal(reads, 1);
  });

  test(`${scheme}: a stream that ends in the middle of a frame is a failure`, async () => {
    await using listener = await listenOn(scheme);
    for (const start of [fromHex(promise60Mib), fromHex(promise60Mib).subarray(0, 1)]) {
      await using raw = await open(listener.url);
      raw.socket.end(start);
      await assert.rejects(drain(await next(listener)), { code: "connection_lost", message: /middle of a frame/ });
    }
  });

  test(`${scheme}: the memory of a frame that is half here is counted`, async () => {
    await using listener = await listenOn(scheme);
    await using raw = await open(listener.url);
    const server = await next(listener);
    raw.socket.write(Buffer.concat([fromHex(promise60Mib), Buffer.alloc(100_000)]));
    await until(() => server.stats.bytesReceived > 100_000);
    assert.ok(server.stats.arrivingBytes! >= 100_000 && server.stats.arrivingBytes! < 2 ** 21);
  });

  test(`${scheme}: a 4 GB length ends that connection at once, and the rest are served`, async () => {
    await using listener = await openEcho(scheme);
    await using client = await connect(listener.url);
    await using raw = await open(listener.url);
    raw.socket.write(fromHex(promise4Gb));
    await raw.closed;
    assert.deepEqual(listener.failures, ["frame_too_large"]);
    await assertEchoes(client);
  });

  test(`${scheme}: frames that never complete claim no memory for what they promise, and time out`, SLOW, async () => {
    await using listener = await openEcho(scheme, { stallTimeoutMs: 600 });
    await using client = await connect(listener.url);
    const claimed = () => process.memoryUsage().external, before = claimed();
    const raws = await Promise.all(Array.from({ length: 20 }, () => open(listener.url)));
    for (const { socket } of raws) socket.write(Buffer.concat([fromHex(promise60Mib), Buffer.alloc(1000)]));
    await sleep(50);
    await assertEchoes(client);
    assert.ok(claimed() - before < 50 * 2 ** 20, `${claimed() - before} bytes were claimed`);
    await Promise.all(raws.map(({ closed }) => closed));
    assert.deepEqual(listener.failures, raws.map(() => "stalled"));
    await assertEchoes(client);
  });
}

for (const scheme of ["cultnet+tcp", "ws", "wss"]) {
  test(`${scheme}: garbage and resets end only the connections that they come on`, SLOW, async () => {
    await using listener = await openEcho(scheme);
    await using client = await connect(listener.url, TRUST);
    for (let seed = 1; seed <= 30; seed++) {
      await using raw = await openRawClient(listener.url);
      raw.socket.write(
        Uint8Array.from({ length: 20_000 }, (_, index) => Math.imul(seed, 0x9e3779b1 + index) >>> 24 | 8),
      );
      if (seed % 3 === 0) raw.socket.resetAndDestroy();
      await raw.closed;
    }
    await assertEchoes(client);
  });

  test(`${scheme}: a flood of idle sockets holds at most maxPeers, and shuts nobody out`, SLOW, async () => {
    await using listener = await openEcho(scheme, { maxPeers: 16 });
    await using early = await connect(listener.url, TRUST);
    await assertEchoes(early);
    await using sockets = new AsyncDisposableStack();
    const flood: { destroyed: boolean }[] = [];
    for (let count = 0; count < 200; count++) {
      const open = scheme === "ws" && count % 2 === 0 ? openRawWebSocket : openRawClient;
      flood.push(sockets.use(await open(listener.url)).socket);
    }
    await until(() => flood.filter(({ destroyed }) => !destroyed).length === 15);
    await using late = await connect(listener.url, TRUST);
    await assertEchoes(late);
    await assertEchoes(early);
  });

  test(`${scheme}: a listener full of real peers refuses the next, until one leaves`, async () => {
    await using listener = await openEcho(scheme, { maxPeers: 1 });
    const join = async () => {
      const client = await connect(listener.url, TRUST);
      await assertEchoes(client);
      return client;
    };
    const first = await join();
    await assert.rejects(join(), { code: /^(connect_failed|connection_lost)$/ });
    await assertEchoes(first);
    await first.close();
    await (await redial(join, { policy: { baseDelayMs: 5, maxJitterMs: 0, maxAttempts: 8 } })).close();
  });
}
