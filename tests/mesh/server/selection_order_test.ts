import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import {
  c,
  defineDocument,
  dial,
  memoryStore,
  openCache,
  type Replica,
  serve,
  type ServeOptions,
} from "../../../mod.ts";
import { dialScripted, refusalOf, startChecked } from "../../support/mesh.ts";
import { openUdpRelay } from "../../support/udp_relay.ts";
import { until } from "../../support/until.ts";

const Player = defineDocument(
  "demo.player",
  c.slots("Player", { guild: c.slot(0, c.string), score: c.slot(1, c.nullable(c.int64)) }),
  { indexes: { guild: "guild", score: "score" } },
);
type Value = { guild: string; score: bigint | null };
const keysOf = ({ records }: { records: { key: string }[] }) => records.map(({ key }) => key);

async function start(options: ServeOptions = {}) {
  const stack = new AsyncDisposableStack();
  const cache = stack.use(await openCache(memoryStore(), { documents: [Player] }));
  const server = stack.use(await serve(cache, { listen: [`memory://${crypto.randomUUID()}`], ...options }));
  const client = stack.use(await dial(server.urls[0], { onError() {} }));
  return Object.assign(stack, { cache, server, client });
}

const shown = ({ records }: Replica<Value>) =>
  [...records].map(([key, { value }]) => `${key}:${value.guild}${value.score}`).join();

test("ordered pages and a live top agree with a plain sort, and the top shows only states that existed", {
  timeout: 60_000,
}, async () => {
  const score = fc.option(fc.constantFrom(-3n, 0n, 1n, 2n, 10n, 2n ** 53n, 2n ** 53n + 1n), { freq: 8 });
  const value = fc.option(fc.record({ guild: fc.constantFrom("a", "b", "c"), score }), { freq: 4 });
  const commit = fc.array(fc.tuple(fc.nat(15).map(String), value), { minLength: 1, maxLength: 6 });
  const query = fc.record({
    orderBy: fc.constantFrom("score", "score", "guild"),
    descending: fc.boolean(),
    limit: fc.integer({ min: 1, max: 5 }),
    where: fc.constantFrom<{ guild?: string[]; score?: { gt: number } }>({}, { guild: ["a", "b"] }, {
      score: { gt: 0 },
    }),
  });
  const rounds = fc.array(fc.array(commit, { minLength: 1, maxLength: 4 }), { minLength: 2, maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(query, rounds, fc.boolean(), async (options, rounds, hasHook) => {
      const isReadable = (key: string) => !hasHook || Number(key) % 3 > 0;
      await using mesh = await start({ canRead: !hasHook || (({ key }) => sleep(0, isReadable(key))) });
      const { orderBy, descending, limit, where } = options;
      const model = new Map<string, Value>();
      function expected() {
        const compare = (a: unknown, b: unknown) => a! < b! ? -1 : a! > b! ? 1 : 0;
        const sorted = [...model].filter(([key, value]) =>
          isReadable(key) && value[orderBy] !== null && (where.guild?.includes(value.guild) ?? true) &&
          (!where.score || (value.score ?? 0) > 0)
        ).sort(([a, x], [b, y]) => compare(x[orderBy], y[orderBy]) || compare(a, b));
        return (descending ? sorted.reverse() : sorted).map(([key, value]) => `${key}:${value.guild}${value.score}`);
      }
      const [existed, seen] = [new Set([""]), new Set<string>()];
      let top: Replica<Value> | undefined;
      for (const commits of rounds) {
        const first = await mesh.client.select(Player, options);
        const atFirst = expected().map((text) => text.split(":")[0]);
        for (const writes of commits) {
          for (const [key, value] of writes) value ? model.set(key, value) : model.delete(key);
          existed.add(expected().slice(0, limit).join());
          await mesh.cache.batch((batch) =>
            writes.forEach(([key, value]) => value ? batch.put(Player, key, value) : batch.delete(Player, key))
          );
          await sleep(0);
        }
        const paged = keysOf(first);
        for (let cursor = first.next; cursor;) {
          const page = await mesh.client.select(Player, { ...options, cursor });
          paged.push(...keysOf(page));
          cursor = page.next;
        }
        assert.deepEqual(paged, atFirst);
        if (!top) (top = await mesh.client.replica(Player, options)).watch(() => seen.add(shown(top!)));
        await until(() => shown(top!) === expected().slice(0, limit).join());
      }
      assert.deepEqual(seen.difference(existed), new Set());
    }),
    { seed: 17, numRuns: 40 },
  );
});

test("a top follows its records over a lossy link of 100 ms", { timeout: 60_000 }, async () => {
  await using mesh = await start({ listen: ["rudp://127.0.0.1:0"] });
  using relay = await openUdpRelay(mesh.server.urls[0], { loss: 0.05, delayMs: 50 });
  await using client = await dial(relay.url);
  using top = await client.replica(Player, { orderBy: "score", descending: true, limit: 3 });
  const scores = new Map<string, bigint>(), existed = new Set<string>(), seen = new Set<string>();
  top.watch(() => seen.add(shown(top)));
  let expected = "";
  for (let step = 0; step < 300; step++) {
    const [key, score] = [String(step % 20), BigInt(step * 7919 % 1009)];
    const best = [...scores.set(key, score)].sort(([, a], [, b]) => Number(b - a)).slice(0, 3);
    existed.add(expected = best.map(([key, score]) => `${key}:a${score}`).join());
    await mesh.cache.put(Player, key, { guild: "a", score });
    await sleep(2);
  }
  await until(() => shown(top) === expected);
  assert.ok(seen.size > 10);
  assert.deepEqual(seen.difference(existed), new Set());
});

test("a top asks canRead about few records, however many there are", { timeout: 60_000 }, async () => {
  let asked = 0;
  await using mesh = await start({ canRead: ({ key }) => (asked++, key !== "p4998") });
  const { cache, client } = mesh;
  const put = (key: string, score: number) => cache.put(Player, key, { guild: "g", score: BigInt(score) });
  await Promise.all(Array.from({ length: 5000 }, (_, score) => put(`p${score}`, score)));
  const options = { orderBy: "score", descending: true, limit: 3 };
  const page = await client.select(Player, options);
  assert.deepEqual([keysOf(page), "matched" in page], [["p4999", "p4997", "p4996"], false]);
  using top = await client.replica(Player, options);
  const events: string[] = [];
  top.watch((commit) => events.push(commit.map((event) => `${event.kind} ${"key" in event && event.key}`).join()));
  for (let score = 0; score < 200; score++) await put(`p${score}`, score + 1);
  await put("p7", 9000);
  await until(() => events.length === 1);
  await put("p7", 0);
  await until(() => events.length === 2);
  assert.deepEqual(events, ["removed p4996,added p7", "removed p7,added p4996"]);
  assert.ok(asked < 40, `${asked} records were judged`);

  await cache.batch((batch) => {
    for (let score = 0; score < 2000; score++) {
      batch.put(Player, `p${score}`, { guild: "g", score: BigInt(10_000 + score) });
    }
  });
  await until(() => [...top.records.keys()].join() === "p1999,p1998,p1997");
  assert.ok(asked < 50, `${asked} records were judged`);
});

test(
  "a top refills after a restart, and is not live once the server's cache is closed",
  { timeout: 60_000 },
  async () => {
    await using mesh = await start({ onError() {} });
    const { cache, client, server } = mesh;
    for (const score of [1n, 2n, 3n]) await cache.put(Player, `p${score}`, { guild: "g", score });
    using top = await client.replica(Player, { orderBy: "score", descending: true, limit: 2 });
    await server.close();
    await cache.put(Player, "p1", { guild: "g", score: 9n });
    await using _again = await serve(cache, { listen: [...server.urls], onError() {} });
    await until(() => top.isLive && shown(top) === "p1:g9,p3:g3");
    await cache.close();
    await until(() => !top.isLive);
    for (const options of [{}, { orderBy: "score" }, { where: { guild: "g" } }]) {
      await refusalOf(
        client.select(Player, options),
      );
    }
  },
);

test(
  "an order that cannot be given is refused, also by a server that would pass over it",
  { timeout: 60_000 },
  async () => {
    await using mesh = await startChecked({}, [Player]);
    assert.deepEqual((await mesh.client.select(Player, { orderBy: "score" })).records, []);
    assert.deepEqual((await refusalOf(mesh.client.select(Player, { orderBy: "nope" }))).details, {
      field: "orderBy",
      value: "nope",
    });
    for (const options of [{ orderBy: "nope" }, { limit: 3 }, { descending: true }, { orderBy: "score", limit: 201 }]) {
      await assert.rejects(mesh.client.replica(Player, options), { code: "invalid_option" });
    }
    const nothing = { next: null, headers: null, edges: null, shardId: null, shardEpoch: null, shardLogSequence: null };
    const page = { schemaVersion: "cultnet.snapshot_response_raw.v1", matched: 0, asOf: 0, documents: [], ...nothing };
    await using older = await dialScripted(({ selection, messageId }) => selection ? [{ ...page, messageId }] : []);
    await assert.rejects(older.client.select(Player, { orderBy: "score" }), { option: "orderBy" });
    await assert.rejects(older.client.replica(Player, { orderBy: "score" }), { option: "orderBy" });
  },
);

test("a top is found again when the host has a peer's rights judged again", async () => {
  const hidden = new Set(["p3"]);
  await using mesh = await start({ canRead: ({ key }) => !hidden.has(key) });
  for (const score of [1n, 2n, 3n]) await mesh.cache.put(Player, `p${score}`, { guild: "g", score });
  using top = await mesh.client.replica(Player, { orderBy: "score", descending: true, limit: 2 });
  assert.equal(shown(top), "p2:g2,p1:g1");
  hidden.add("p2").delete("p3");
  for (const peer of mesh.server.peers) await peer.recheck();
  await until(() => shown(top) === "p3:g3,p1:g1");
});
