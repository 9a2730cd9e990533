// One port: WebSockets that come through the user's own HTTP server, dialled by both clients.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Hono } from "hono";
import { dial as dialAsPage } from "../../../mesh/client/mod.ts";
import { connect, dial, memoryStore, openCache, serve, type ServeOptions, type Server } from "../../../mod.ts";
import { Note } from "../../support/notes.ts";
import { drain, openRawWebSocket, upgradeRequest } from "../../support/transports.ts";
import { until } from "../../support/until.ts";

// deno-lint-ignore no-explicit-any
const { Bun } = globalThis as any;
type Handler = (request: Request, context: unknown) => Response | Promise<Response>;

const plainly = (server: Server): Handler => (request, context) =>
  request.url.includes("/play") ? server.upgrade(request, context) : new Response("page");
const withHono = (server: Server): Handler => {
  const app = new Hono().get("/", (c) => c.text("page")).get("/play", (c) => server.upgrade(c.req.raw, c.env));
  return (request, context) => app.fetch(request, context as object);
};

async function host(options: ServeOptions, route = plainly) {
  const cache = await openCache(memoryStore(), { documents: [Note] });
  const server = await serve(cache, { listen: [], ...options }), fetch = route(server);
  const local = { hostname: "127.0.0.1", port: 0 };
  const http = Bun
    ? Bun.serve({ ...local, fetch, websocket: server.websocket })
    : Deno.serve({ ...local, onListen() {} }, fetch);
  const port = http.port ?? http.addr.port;
  return {
    server,
    page: `http://127.0.0.1:${port}/`,
    url: `ws://127.0.0.1:${port}/play`,
    async [Symbol.asyncDispose]() {
      await server.close();
      if (Bun) http.stop(true);
      else await http.shutdown();
      await cache.close();
    },
  };
}

for (const route of [plainly, withHono]) {
  test(`one port serves a page and documents of every size (${route.name})`, { timeout: 30_000 }, async () => {
    await using hosted = await host({ canWrite: true }, route);
    assert.equal(await (await fetch(hosted.page)).text(), "page");
    await using writer = await dial(hosted.url);
    await using reader = await dialAsPage(hosted.url);
    for (const size of [1, 70_000, 6_000_000]) {
      const note = { title: "x".repeat(size), marks: [] };
      for (const [from, to] of [[writer, reader], [reader, writer]]) {
        await from.put(Note, `${size}`, note);
        assert.ok((await to.get(Note, `${size}`))?.title === note.title);
      }
    }
    for (const peer of hosted.server.peers) peer.close("closing time");
    for (const client of [writer, reader]) assert.match(String(await client.closed), /closing time/);
  });
}

test("the server's own guards and limits decide who is upgraded", async () => {
  const seen: unknown[] = [];
  await using hosted = await host({
    allowedOrigins: ["https://game.example"],
    maxPeers: 1,
    canUpgrade: ({ query }) => !query.has("banned"),
    authenticate: ({ headers, address }) => seen.push([headers.get("x-team"), address]),
  });
  const statusOf = async (path: string, headers = {}) => {
    await using raw = await openRawWebSocket(hosted.url, upgradeRequest(path, headers));
    return Number(raw.answer.split(" ")[1]);
  };
  assert.deepEqual([await statusOf("/play", { Origin: "https://other.example" }), await statusOf("/play?banned")], [
    403,
    401,
  ]);
  const plain = await fetch(`${hosted.page}play`);
  assert.deepEqual([plain.status, await plain.text()], [426, "426 Upgrade Required"]);
  await using client = await dial(hosted.url, { headers: { "x-team": "red" } });
  await client.hello();
  assert.deepEqual([seen, await statusOf("/play")], [[["red", "127.0.0.1"]], 503]);
  await assert.rejects(hosted.server.upgrade(new Request(hosted.page), undefined), { option: "context" });
});

test("a server with no guard refuses another machine, and tells the host", async () => {
  const faults: unknown[] = [], elsewhere = { remoteAddr: { hostname: "203.0.113.7", port: 1 } };
  await using hosted = await host(
    { onError: (error) => faults.push(error) },
    (server) => (request) => server.upgrade(request, elsewhere),
  );
  await assert.rejects(dial(hosted.url), { code: "rejected", peerReason: /^403/ });
  assert.match(String(faults), /another machine, so set authenticate/);
});

test(
  "a frame over the limit ends the connection, and so does a flood that nobody reads",
  { timeout: 30_000 },
  async () => {
    const never = { versions: ["cultnet.hello.v0"], handle: () => new Promise<void>(() => {}) };
    await using hosted = await host({
      maxFrameBytes: 60_000,
      maxUnreadBytes: 1,
      closeTimeoutMs: 50,
      services: [never],
      maxRequestsPerSecond: 1,
    });
    await using large = await connect(hosted.url);
    await large.send("schema", new Uint8Array(60_001));
    await assert.rejects(drain(large), { code: "frame_too_large" });
    await using flood = await connect(hosted.url);
    for (let sent = 0; sent < 1000; sent++) void flood.send("schema", new Uint8Array(50_000));
    await assert.rejects(drain(flood), { name: "TransportError" });
    await until(() => hosted.server.stats.unreadBytes < 100_000);
  },
);

test("the web client says what needs a server runtime", async () => {
  await assert.rejects(dialAsPage("rudp://127.0.0.1:1"), { code: "unsupported_scheme", message: /Deno or Bun/ });
  await assert.rejects(dialAsPage("ws://127.0.0.1:1", { headers: {} }), { code: "invalid_option", option: "headers" });
  const hosted = await host({});
  await hosted[Symbol.asyncDispose]();
  await assert.rejects(dialAsPage(hosted.url), { code: "connect_failed" });
});
