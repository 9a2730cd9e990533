/**
 * Calls per second against a server in another process: the HTTP handler beside a bare one that returns the same JSON,
 * and the typed client over RUDP beside Connect's unary calls. An argument keeps the rows whose names contain it.
 */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import process from "node:process";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { dial, operationClient } from "../mod.ts";
import { projectPath, runtimeCommand } from "../tests/support/files.ts";
import { ConnectShop, find, Shop } from "./operations_service.ts";
import { median, ratioText } from "./timing.ts";

const IN_FLIGHT = 64;
const ROUNDS = 9;
const TURN_MS = 200;

/** Keeps `IN_FLIGHT` calls going until a time, and gives how many were answered. */
type Load = (until: number) => Promise<number>;

function callLoad(call: () => Promise<unknown>): Load {
  return async (until) => {
    let count = 0;
    await Promise.all(Array.from({ length: IN_FLIGHT }, async () => {
      for (; performance.now() < until; count++) await call();
    }));
    return count;
  };
}

/** `fetch` costs more than either server does, so this writes requests to kept-alive sockets itself. */
function socketLoad(url: string, path: string, body: string, key = false): Load {
  const head = `POST ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n` +
    `Content-Length: ${body.length}\r\n`;
  const request = (): string => `${head}${key ? `Idempotency-Key: ${crypto.randomUUID()}\r\n` : ""}\r\n${body}`;
  return async (until) => {
    let count = 0;
    await Promise.all(Array.from({ length: IN_FLIGHT }, async () => {
      const socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true });
      let fresh = true;
      socket.on("data", (chunk: Uint8Array) => {
        // The first digit of the status, and then the end of `"fin":true}`.
        assert.ok(!fresh || chunk[9] === 0x32);
        fresh = chunk.at(-1) === 0x7d && chunk.at(-2) === 0x65;
        if (!fresh) return;
        count++;
        if (performance.now() < until) socket.write(request());
        else socket.destroy();
      }).write(request());
      await once(socket, "close");
    }));
    return count;
  };
}

/** Times ours, which is first, in turn with its peers, and compares it with the fastest of them in each round. */
async function compare(name: string, target: number | undefined, loads: Record<string, Load>): Promise<void> {
  if (!name.includes(process.argv[2] ?? "")) return;
  const entries = Object.entries(loads);
  const rates = entries.map((): number[] => []);
  for (let round = -1; round < ROUNDS; round++) {
    for (let turn = 0; turn < entries.length; turn++) {
      const index = (turn + round + 1) % entries.length, [, load] = entries[index];
      const start = performance.now();
      const count = await load(start + (round < 0 ? 4 : 1) * TURN_MS);
      if (round >= 0) rates[index].push(count * 1000 / (performance.now() - start));
    }
  }
  const fastest = rates[0].map((_, round) => Math.max(...rates.slice(1).map((peer) => peer[round])));
  const ratio = median(rates[0].map((rate, round) => rate / fastest[round]));
  const figures = entries.map(([label], index) => `${label} ${Math.round(median(rates[index]))}/s`).join(", ");
  const verdict = target ? ` (target ${target}: ${ratio >= target ? "met" : "missed"})` : "";
  console.log(`${name}: ${figures}; ratio ${ratioText(rates[0], fastest)}${verdict}`);
}

const server = spawn(...runtimeCommand(projectPath("bench/operations_server.ts")), {
  stdio: ["pipe", "pipe", "inherit"],
});
const urls = JSON.parse(String(await once(server.stdout, "data")));
const mesh = await dial(urls.rudp), overHttp = operationClient(urls.http);
const [connect1, connect2] = (["1.1", "2"] as const).map((httpVersion, index) => {
  const transport = createConnectTransport({ baseUrl: urls[`connect${index + 1}`], httpVersion });
  return createClient(ConnectShop, transport) as unknown as { find(input: object): Promise<{ books: unknown[] }> };
});

for (const [size, count] of [["1 book", 1], ["100 books", 100]] as const) {
  const input = { count }, body = JSON.stringify(input);
  const post = { method: "POST", headers: { "content-type": "application/json" }, body };
  const [ours, bare] = await Promise.all(
    [urls.http, urls.bare].map(async (url) => (await fetch(`${url}/shop/find`, post)).text()),
  );
  assert.equal(ours, bare);
  assert.deepEqual(await mesh.call(Shop.find, input), find(input));
  assert.equal((await connect2.find(input)).books.length, count);

  await compare(`http query, ${size}`, 0.8, {
    cultwire: socketLoad(urls.http, "/shop/find", body),
    bare: socketLoad(urls.bare, "/shop/find", body),
  });
  await compare(`http command with a key, ${size}`, undefined, {
    cultwire: socketLoad(urls.http, "/shop/buy", body, true),
    bare: socketLoad(urls.bare, "/shop/buy", body, true),
  });
  await compare(`typed client on fetch, ${size}`, undefined, {
    cultwire: callLoad(() => overHttp.call(Shop.find, input)),
    bare: callLoad(async () => (await fetch(`${urls.bare}/shop/find`, post)).json()),
  });
  const peers = {
    "Connect on HTTP/1.1": callLoad(() => connect1.find(input)),
    "Connect on HTTP/2": callLoad(() => connect2.find(input)),
  };
  await compare(`rudp query, ${size}`, 3, { cultwire: callLoad(() => mesh.call(Shop.find, input)), ...peers });
  await compare(`rudp command with a key, ${size}`, 3, {
    cultwire: callLoad(() => mesh.call(Shop.buy, input)),
    ...peers,
  });
}
server.kill();
process.exit();
