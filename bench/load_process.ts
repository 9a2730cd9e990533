/** One process of the load benchmark. It takes a command on each line of its input, and answers on a line. */

import { createSocket } from "node:dgram";
import { once } from "node:events";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { encodeCultNetMessage } from "../contracts/mod.ts";
import { Fifo } from "../internal/fifo.ts";
import { type Cache, type Client, connect, dial, memoryStore, openCache, serve } from "../mod.ts";
import { Entry, fill } from "../tests/support/crowd.ts";
import { heldBytes } from "../tests/support/held_bytes.ts";

const TEXT = "x".repeat(20);
const GREEDY_CLIENTS = 8;

const pick = (): number => Math.floor(Math.random() * 100_000);

/** For each kind of greed, how many calls a client keeps in flight, and the call, which gives a count of records. */
const GREED = {
  "nothing": [0, () => Promise.resolve(0)],
  "gets": [1000, (client) => client.get(Entry, `k${pick()}`).then(() => 1)],
  "puts": [1000, (client) => client.put(Entry, `k${pick()}`, { n: pick(), text: TEXT }).then(() => 1)],
  "snapshots": [12, (client) => client.rawSnapshot().then(({ length }) => length)],
  "range selections": [
    50,
    (client) => client.select(Entry, { where: { n: { ge: pick() } } }).then(({ records }) => records.length),
  ],
  "large batches": [0, () => Promise.resolve(0)],
} satisfies Record<string, [number, (client: Client) => Promise<number>]>;

const limits: Record<string, number> = {};
const clients: Client[] = [];
let cache: Cache;
let [done, startedAt, peakRss, writer] = [0, 0, 0, 0];
setInterval(() => peakRss = Math.max(peakRss, process.memoryUsage.rss()), 20);

const commands = {
  async serve(count: number): Promise<{ RUDP: string; TCP: string }> {
    cache = await openCache(memoryStore(), { documents: [Entry] });
    await fill(cache, count, TEXT);
    const { urls: [RUDP, TCP] } = await serve(cache, {
      listen: ["rudp://127.0.0.1:0", "cultnet+tcp://127.0.0.1:0"],
      canWrite: true,
      onLimit: ({ action }) => limits[action] = (limits[action] ?? 0) + 1,
    });
    return { RUDP, TCP };
  },

  /** Commits batches of this size, with a pause between them, until it is next called. */
  write(size: number, pauseMs: number): void {
    void (async (self) => {
      for (; size > 0 && self === writer; await sleep(pauseMs)) {
        const first = pick() % (100_000 - size);
        await cache.batch((batch) => {
          for (let n = first; n < first + size; n++) batch.put(Entry, `k${n}`, { n: pick(), text: TEXT });
        });
      }
    })(++writer);
  },

  /** The peak is counted from the first call. */
  memory(): { rss: number; peakRss: number; held: number; limits: Record<string, number> } {
    // Bun counts buffers as part of its heap too.
    const held = heldBytes() - ("Bun" in globalThis ? process.memoryUsage().external : 0);
    const rss = process.memoryUsage.rss();
    if (startedAt === 0) [startedAt, peakRss] = [performance.now(), rss];
    return { rss, peakRss, held, limits };
  },

  async beGreedy(url: string, kind: keyof typeof GREED): Promise<void> {
    const [width, call] = GREED[kind];
    while (clients.length < GREEDY_CLIENTS) clients.push(await dial(url, { closeTimeoutMs: 0, timeoutMs: Infinity }));
    for (const client of clients) {
      await client.hello();
      if (kind === "large batches") (await client.replica(Entry)).watch(({ length }) => done += length);
    }
    for (const client of clients) {
      for (let count = 0; count < width; count++) {
        (async () => {
          for (;;) await call(client).then((records) => done += records);
        })().catch((error) => clients.length > 0 && console.error(error));
      }
    }
    startedAt = performance.now();
  },

  /** The records a second that the greedy clients have had. A large snapshot may take a while to count. */
  async rate(): Promise<number> {
    while (done === 0) await sleep(20);
    // The clients' snapshots all end at about the same time.
    await sleep(500);
    return done / (performance.now() - startedAt) * 1000;
  },

  async leave(): Promise<void> {
    await Promise.all(clients.splice(0).map((client) => client.close()));
  },

  /** Each peer asks for a whole snapshot, a replica in parts, every change, or many pages. */
  async beDeaf(url: string, count: number): Promise<void> {
    const subscribe = { schemaVersion: "cultnet.database_subscribe.v0", messageId: "1", subscriptionId: "1" } as const;
    const snapshot = { schemaVersion: "cultnet.snapshot_request.v0", messageId: "1" } as const;
    const hello = {
      schemaVersion: "cultnet.hello.v0" as const,
      runtimeId: "deaf",
      runtimeKind: "bench",
      supportedMessageVersions: ["cultwire.snapshot_part.v0"],
      supportsSchemaCatalog: false,
    };
    const keyed = { ...snapshot, recordKeys: Array.from({ length: 200 }, (_, n) => `k${n}`) };
    const requests = [
      [snapshot, snapshot],
      [hello, { ...subscribe, includeSnapshot: true }],
      [{ ...subscribe, includeSnapshot: false }],
      Array(60).fill(keyed),
    ].map((messages) => messages.map(encodeCultNetMessage));
    const connections = [];
    while (connections.length < count) connections.push(await connect(url, { maxUnreadBytes: 1 }));
    for (const [index, connection] of connections.entries()) {
      for (const frame of requests[index % requests.length]) void connection.send("schema", frame);
    }
  },

  /** Passes one client's datagrams over a link with this delay each way, this rate, and a round trip's worth of queue. */
  async relay(url: string, delayMs: number, bitsPerSecond: number): Promise<string> {
    const [front, back] = [createSocket("udp4"), createSocket("udp4")];
    const ports = new Map([[back, Number(new URL(url).port)]]);
    for (const [from, to] of [[front, back], [back, front]]) {
      const underWay = new Fifo<{ bytes: Uint8Array; dueAt: number }>();
      let freeAt = 0;
      from.on("message", (bytes, { port }) => {
        const now = performance.now();
        if (from === front) ports.set(front, port);
        if (freeAt > now + 2 * delayMs) return;
        freeAt = Math.max(freeAt, now) + 8000 * (bytes.length + 28) / bitsPerSecond;
        underWay.push({ bytes, dueAt: freeAt + delayMs });
      });
      setInterval(() => {
        while (underWay.first && underWay.first.dueAt <= performance.now()) {
          to.send(underWay.shift()!.bytes, ports.get(to), "127.0.0.1");
        }
      }, 1);
      await once(from.bind(0, "127.0.0.1"), "listening");
    }
    return `rudp://127.0.0.1:${front.address().port}`;
  },

  async replicate(url: string): Promise<{ records: number; seconds: number; recordBytes: number }> {
    const client = await dial(url);
    const start = performance.now();
    const { records } = await client.replica(Entry);
    const seconds = (performance.now() - start) / 1000;
    let recordBytes = 0;
    for (const { key, storedAt, value } of records.values()) {
      recordBytes += key.length + storedAt.length + Entry.codec.encode(value).length;
    }
    return { records: records.size, seconds, recordBytes };
  },
};

/** What the process can be told to do. */
export type Commands = typeof commands;

for await (const line of createInterface({ input: process.stdin })) {
  const [name, given] = JSON.parse(line) as [keyof Commands, never[]];
  console.log(JSON.stringify(await (commands[name] as (...given: never[]) => unknown)(...given) ?? null));
}
process.exit();
