// A TCP server that freezes is noticed, and one that is only terse or slow is left alone.
import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, connect as connectSocket, createServer, type Socket } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type CultNetMessage,
  dial,
  encodeCultNetMessage,
  listen,
  memoryStore,
  openCache,
  parseCultNetMessage,
  serve,
} from "../../../mod.ts";
import { Note } from "../../support/notes.ts";
import { until } from "../../support/until.ts";

const BRISK = { idleTimeoutMs: 400, closeTimeoutMs: 50 }, SLOW = { timeout: 30_000 };

/** A server of another runtime: it has no channels, answers one request at a time, and can be frozen. */
async function openPlainServer(answersCatalog: boolean, snapshotMs = 0) {
  const listener = await listen("cultnet+tcp://127.0.0.1:0", { closeTimeoutMs: 50 });
  const state = { isFrozen: false, probes: 0, links: 0 };
  void (async () => {
    for await (const connection of listener) {
      const reply = (message: CultNetMessage) =>
        state.isFrozen || connection.send("schema", encodeCultNetMessage(message));
      state.links++;
      for await (const { payload } of connection) {
        const message = parseCultNetMessage(payload);
        if (message.schemaVersion === "cultnet.schema_catalog_request.v0") {
          state.probes++;
          if (answersCatalog) {
            await reply({
              schemaVersion: "cultnet.schema_catalog_response.v0",
              messageId: message.messageId,
              schemas: [],
            });
          }
        } else if (message.schemaVersion === "cultnet.snapshot_request.v0") {
          await sleep(snapshotMs);
          await reply({
            schemaVersion: "cultnet.snapshot_response_raw.v0",
            messageId: message.messageId,
            documents: [],
          });
        }
      }
    }
  })().catch(() => {});
  return Object.assign(listener, { state });
}

test("a Cultwire server that freezes is left for the next, and the replica follows", SLOW, async () => {
  await using cache = await openCache(memoryStore(), { documents: [Note] });
  await using server = await serve(cache, { listen: ["cultnet+tcp://127.0.0.1:0"], closeTimeoutMs: 50 });
  const sockets: Socket[] = [];
  const relay = createServer((near) => {
    const far = connectSocket(Number(new URL(server.urls[0]).port), "127.0.0.1");
    near.pipe(far).pipe(near);
    sockets.push(near.on("error", () => {}), far.on("error", () => {}));
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  using _closing = { [Symbol.dispose]: () => void (sockets.forEach((socket) => socket.destroy()), relay.close()) };
  await using client = await dial(
    [`cultnet+tcp://127.0.0.1:${(relay.address() as AddressInfo).port}`, server.urls[0]],
    BRISK,
  );
  const replica = await client.replica(Note);
  for (const socket of sockets) socket.unpipe().pause();
  await cache.put(Note, "a", { title: "a", marks: [] });
  await until(() => replica.get("a"));
  assert.deepEqual([client.url, replica.isLive], [server.urls[0], true]);
});

test("another runtime's server is probed, unseen by listeners, and its freezing ends the link", SLOW, async () => {
  await using server = await openPlainServer(true);
  await using client = await dial(server.url, { ...BRISK, reconnect: false });
  const heard: unknown[] = [];
  client.onMessage((message) => heard.push(message));
  await until(() => server.state.probes >= 2);
  server.state.isFrozen = true;
  assert.deepEqual([(await client.closed as { code?: string }).code, heard], ["timeout", []]);
});

test("a server that was frozen from the start is left once a request has timed out", SLOW, async () => {
  await using frozen = await openPlainServer(true), working = await openPlainServer(true);
  frozen.state.isFrozen = true;
  await using client = await dial([frozen.url, working.url], BRISK);
  while (await client.get(Note, "a", { timeoutMs: 200 }).catch(() => "failed"));
  assert.equal(client.url, working.url);
});

test("a server that answers no probe, or is slow with a request, keeps its link", SLOW, async () => {
  await using terse = await openPlainServer(false), slow = await openPlainServer(true, 900);
  await using idle = await dial(terse.url, BRISK), waiting = await dial(slow.url, BRISK);
  await until(() => slow.state.probes >= 1);
  assert.equal(await waiting.get(Note, "a"), undefined);
  assert.equal(await idle.get(Note, "a"), undefined);
  assert.deepEqual([terse.state, slow.state.links], [{ isFrozen: false, probes: 1, links: 1 }, 1]);
});
