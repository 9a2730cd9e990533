import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { postgresStore } from "../../../cache/stores/postgres.ts";
import { type Client, dial, type DocumentRecord, openCache, UnconfirmedWriteError } from "../../../mod.ts";
import { Counter } from "../../support/notes.ts";
import { startPostgres, startServerProcess } from "../../support/postgres_server.ts";

const timeout = 120_000;
const LISTEN = ["cultnet+tcp://127.0.0.1:0", "ws://127.0.0.1:0", "rudp://127.0.0.1:0"];

const countsOf = (records: Iterable<DocumentRecord<{ count: number }>>) =>
  new Map([...records].map(({ key, value }) => [key, value.count]));

async function eventually(isMet: () => boolean | Promise<boolean>) {
  for (const deadline = performance.now() + 30_000; !await isMet(); await sleep(10)) {
    assert.ok(performance.now() < deadline, `Never true: ${isMet}`);
  }
}

/** Keeps four writes in flight through a client, half of them to keys that all clients fight over. */
function startWriting(client: Client, name: number) {
  const outcomes = { stored: [] as string[], refused: [] as string[], unconfirmed: [] as string[] };
  let [isStopped, next] = [false, 0];
  const loops = Array.from({ length: 4 }, async () => {
    while (!isStopped) {
      const count = next++;
      const key = count % 2 ? `shared/${count % 5}` : `${name}/${count}`;
      try {
        await client.put(Counter, key, { count }, { timeoutMs: 1000 });
        outcomes.stored.push(key);
      } catch (error) {
        outcomes[error instanceof UnconfirmedWriteError ? "unconfirmed" : "refused"].push(key);
        await sleep(10);
      }
    }
  });
  return { outcomes, stop: () => (isStopped = true, Promise.all(loops).then(() => {})) };
}

test("a subscriber on one server sees what is put and deleted through another", { timeout }, async () => {
  await using database = await startPostgres();
  await using one = await startServerProcess(database, LISTEN[0]);
  await using other = await startServerProcess(database, LISTEN[2]);
  await using writer = await dial(one.urls[0]);
  await using reader = await dial(other.urls[0]);
  const seen = [];
  for await (const event of reader.subscribe(Counter)) {
    seen.push([event.kind, "record" in event ? event.record.value.count : undefined]);
    if (event.kind === "removed") break;
    if (event.kind !== "snapshot") continue;
    for (const count of [1, 2]) await writer.put(Counter, "k", { count });
    await writer.delete(Counter, "k");
  }
  assert.deepEqual(seen, [["snapshot", undefined], ["added", 1], ["updated", 2], ["removed", undefined]]);
});

test("three servers lose no stored write to a kill or a database crash, and converge", { timeout }, async () => {
  await using stack = new AsyncDisposableStack();
  const database = stack.use(await startPostgres());
  const startServer = async (listen: string[]) => stack.use(await startServerProcess(database, ...listen));
  const servers = await Promise.all([LISTEN, LISTEN, LISTEN].map(startServer));
  // One client for each transport and first server.
  const clients = await Promise.all(LISTEN.flatMap((_, transport) =>
    servers.map(async (_, first) => {
      const urls = [0, 1, 2].map((step) => servers[(first + step) % 3].urls[transport]);
      const options = { reconnect: { baseDelayMs: 10 }, idleTimeoutMs: 1500, closeTimeoutMs: 100 };
      return stack.use(await dial(urls, options));
    })
  ));
  const replicas = await Promise.all(clients.map((client) => client.replica(Counter)));
  const writers = clients.map((client, name) => stack.adopt(startWriting(client, name), ({ stop }) => stop()));
  async function everyWriterGoesOn() {
    const before = writers.map(({ outcomes }) => outcomes.stored.length);
    await eventually(() => writers.every(({ outcomes }, index) => outcomes.stored.length > before[index] + 20));
  }
  const count = (outcome: "refused" | "unconfirmed") => writers.flatMap(({ outcomes }) => outcomes[outcome]).length;

  await everyWriterGoesOn();
  await servers[0][Symbol.asyncDispose]();
  await everyWriterGoesOn();
  assert.ok(count("unconfirmed") > 0);
  servers[0] = await startServer(LISTEN);
  const refusedBefore = count("refused");
  await database.crash();
  await eventually(() => count("refused") > refusedBefore);
  await database.start();
  await everyWriterGoesOn();
  await Promise.all(writers.map(({ stop }) => stop()));

  const fresh = stack.use(await openCache(postgresStore(database.url), { documents: [Counter] }));
  const readers = await Promise.all(servers.map(async ({ urls }) => stack.use(await dial(urls[0]))));
  await eventually(async () => {
    const snapshots = await Promise.all(readers.map((reader) => reader.snapshot(Counter)));
    await fresh.refresh();
    const views = [...snapshots, ...replicas.map(({ records }) => records.values())].map(countsOf);
    const truth = countsOf(fresh.records(Counter));
    return views.every((view) => isDeepStrictEqual(view, truth));
  });
  for (const { outcomes: { stored, refused } } of writers) {
    const isOwn = (key: string) => !key.startsWith("shared/");
    const isKept = (key: string) => fresh.get(Counter, key)?.count === Number(key.split("/")[1]);
    assert.deepEqual(stored.filter(isOwn).filter((key) => !isKept(key)), []);
    assert.deepEqual(refused.filter(isOwn).filter(isKept), []);
  }
});
