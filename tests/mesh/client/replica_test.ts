/** Replicas and followers that are large, far away, or shut out. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { dial, memoryStore, type MessageService, openCache, type Peer, serve } from "../../../mod.ts";
import { seededRandom } from "../../../transport/rudp/seeded_random.ts";
import { contents, Entry, fill, PATIENT, startCrowded } from "../../support/crowd.ts";
import { until } from "../../support/until.ts";
import { openLossyLink } from "../../support/lossy_link.ts";
import { openSlowLink } from "../../support/slow_link.ts";

const PART = "cultwire.snapshot_part.v0";
const TIGHT = { maxSnapshotBytes: 20_000, maxQueuedBytes: 1000, maxSubscriberBytes: 20_000, maxHistoryBytes: 20_000 };

/** A link on which the first `parts` parts each wait for twenty seeded writes and deletes. */
function openBusyLink({ url, cache }: Awaited<ReturnType<typeof startCrowded>>, parts: number) {
  const random = seededRandom(7), pick = () => Math.floor(random() * 2200);
  return openSlowLink(url, async ({ schemaVersion }) => {
    if (schemaVersion !== PART || parts-- <= 0) return;
    await cache.batch((batch) => {
      for (const key of new Set(Array.from({ length: 20 }, () => `k${pick()}`))) {
        if (random() < 0.3) batch.delete(Entry, key);
        else batch.put(Entry, key, { n: pick(), text: "new" });
      }
    });
  });
}

const isEven = (key: string) => Number(key.slice(1)) % 2 === 0;

for (
  const [name, where, canRead] of [
    ["a replica", undefined, true],
    ["a replica with a filter, under a hook,", { n: { ge: 500 } }, ({ key }: { key: string }) => isEven(key)],
  ] as const
) {
  test(`${name} that writes overtake is amended, in one request and one snapshot`, PATIENT, async () => {
    const refusals: unknown[] = [];
    await using mesh = await startCrowded(2000, 200, { ...TIGHT, canRead, onRefusal: (each) => refusals.push(each) });
    await using link = await openBusyLink(mesh, 8);
    await using client = await dial(link.url);
    using replica = await client.replica(Entry, { where });
    const wanted = () =>
      mesh.cache.records(Entry).filter(({ key, value }) => !where || (isEven(key) && value.n >= 500));
    await until(() => contents(replica.records.values()) === contents(wanted()));
    await mesh.cache.put(Entry, "k4000", { n: 4000, text: "" });
    await until(() => replica.records.has("k4000"));
    assert.deepEqual(refusals, []);
  });
}

test("a follower whose snapshot outlasts the primary's log needs no second one", PATIENT, async () => {
  let reads = 0;
  await using mesh = await startCrowded(2000, 200, { ...TIGHT, canRead: () => ++reads > 0 });
  await using link = await openBusyLink(mesh, 20);
  await using copy = await openCache(memoryStore(), { documents: [Entry] });
  const shards = [{ shardId: "primary", isPrimary: false, primaryEndpoints: [link.url], follow: true, pollMs: 5 }];
  await using _follower = await serve(copy, { listen: ["memory://follower"], shards });
  await until(() =>
    copy.records(Entry).length > 0 && contents(copy.records(Entry)) === contents(mesh.cache.records(Entry))
  );
  assert.ok(reads < 3000, `${reads} records were read`);
  await assert.rejects(copy.put(Entry, "mine", { n: 1, text: "" }), { code: "not_primary" });
});

test("a commit that takes several pages of the log appears on a follower at once", PATIENT, async () => {
  await using mesh = await startCrowded(1, 0, { maxSnapshotBytes: 20_000 });
  await using copy = await openCache(memoryStore(), { documents: [Entry] });
  const sizes: number[] = [];
  copy.watch(({ changes }) => sizes.push(changes.length));
  const shards = [{ shardId: "primary", isPrimary: false, primaryEndpoints: [mesh.url], follow: true, pollMs: 5 }];
  await using _follower = await serve(copy, { listen: ["memory://whole"], shards });
  await until(() => sizes.length === 1);
  await fill(mesh.cache, 200, "y");
  await until(() => sizes.length === 2);
  assert.deepEqual(sizes, [1, 200]);
});

test("timeoutMs bounds the silence in a replica's snapshot, and not its length", PATIENT, async () => {
  await using mesh = await startCrowded(1200, 1000, { maxSnapshotBytes: 30_000 });
  await using link = await openSlowLink(mesh.url, () => sleep(25));
  await using client = await dial(link.url);
  assert.equal((await client.replica(Entry, { timeoutMs: 700 })).records.size, 1200);
});

test("other calls pass a replica that is loading", PATIENT, async () => {
  await using mesh = await startCrowded(3000, 1000, { maxQueuedBytes: 1000 });
  await using client = await dial(mesh.url);
  const loading = client.replica(Entry).then(() => "replica");
  await client.hello();
  assert.equal(await Promise.race([loading, client.get(Entry, "k1").then(() => "get")]), "get");
  await loading;
});

test("a large replica loads over a link that loses and reorders", PATIENT, async () => {
  await using mesh = await startCrowded(3000, 50, { listen: ["rudp://127.0.0.1:0"] });
  await using link = await openLossyLink(mesh.url, { loss: 0.05, reorder: 0.05, seed: 2 });
  await using client = await dial(link.url, { closeTimeoutMs: 50 });
  assert.equal(contents((await client.replica(Entry)).records.values()), contents(mesh.cache.records(Entry)));
});

test("a replica whose new subscription times out says so, and tries again", PATIENT, async () => {
  let isFrozen = false;
  await using mesh = await startCrowded(3, 0);
  await using link = await openSlowLink(mesh.url, () => isFrozen ? "drop" : undefined);
  await using client = await dial(link.url, { reconnect: { baseDelayMs: 1, maxJitterMs: 0 } });
  using replica = await client.replica(Entry, { timeoutMs: 300 });
  isFrozen = true;
  link.cut();
  await until(() => (replica.error as Error)?.name === "RequestTimeoutError");
  assert.deepEqual([replica.isLive, replica.get("k1")?.n], [false, 1]);
  await mesh.cache.delete(Entry, "k1");
  isFrozen = false;
  await until(() => replica.isLive);
  assert.deepEqual([replica.error, replica.records.size], [undefined, 2]);
});

/** A server on which a login lasts as long as its link. Without one, only `publicKey` may be read. */
async function startWithLogin(publicKey?: string) {
  const known = new WeakSet<Peer>();
  const LOGIN = "cultnet.shard_catalog_request.v0";
  const login: MessageService = {
    versions: [LOGIN],
    handle(message, { peer, send }) {
      known.add(peer);
      const { messageId } = message as { messageId: string };
      void send({ schemaVersion: "cultnet.shard_catalog_response.v0", messageId, shards: [] });
    },
  };
  const stack = new AsyncDisposableStack();
  const canRead = ({ peer, key }: { peer: Peer; key: string }) => known.has(peer) || key === publicKey;
  const mesh = stack.use(await startCrowded(3, 0, { services: [login], canRead }));
  const link = stack.use(await openSlowLink(mesh.url, () => {}));
  const errors: unknown[] = [];
  const reconnect = { baseDelayMs: 1, maxJitterMs: 0 };
  const client = stack.use(await dial(link.url, { reconnect, onError: (error) => errors.push(error) }));
  await client.shards();
  return {
    ...mesh,
    link,
    client,
    errors,
    logIn: () => client.shards(),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

for (const publicKey of [undefined, "k0"]) {
  test(
    `a replica that loses ${publicKey ? "some" : "all"} access on a new link is not live until it returns`,
    PATIENT,
    async () => {
      await using mesh = await startWithLogin(publicKey);
      using replica = await mesh.client.replica(Entry);
      mesh.link.cut();
      await until(() => mesh.errors.length > 0);
      assert.deepEqual([replica.isLive, (replica.error as { code: string }).code], [false, "read_not_authorized"]);
      assert.throws(() => replica.get(publicKey ? "k1" : "new"), { code: "read_not_authorized" });
      assert.equal(replica.get("k0")?.n, 0);
      mesh.link.cut();
      await until(() => mesh.errors.length > 1);
      assert.equal(replica.isLive, false);
      await mesh.cache.put(Entry, "new", { n: 9, text: "" });
      await mesh.logIn();
      await until(() => replica.isLive);
      assert.deepEqual([contents(replica.records.values()), replica.error], ["k0=0,k1=1,k2=2,new=9", undefined]);
    },
  );
}

test(
  "a subscription is shown no empty snapshot for want of a login, but is for records that were deleted",
  PATIENT,
  async () => {
    await using mesh = await startWithLogin("k0");
    using secret = mesh.client.subscribe(Entry, { keys: ["k1", "k2"] });
    using open = mesh.client.subscribe(Entry, { keys: ["k0"] });
    await Promise.all([secret.next(), open.next()]);
    mesh.link.cut();
    await mesh.cache.delete(Entry, "k0");
    assert.deepEqual((await open.next()).value, { kind: "snapshot", reason: "reconnected", records: [] });
    const next = secret.next();
    await until(() => (secret.error as { code?: string })?.code === "read_not_authorized");
    await mesh.logIn();
    assert.equal(((await next).value as { records: unknown[] }).records.length, 2);
    assert.deepEqual([open.isLive, secret.isLive], [true, true]);
  },
);

test("a recheck during a load that writes overtake brings back no deleted record", PATIENT, async () => {
  let isOpen = false, parts = 0;
  await using mesh = await startCrowded(2000, 200, {
    ...TIGHT,
    maxSubscriberBytes: 100_000,
    canRead: ({ key }) => isOpen || isEven(key),
  });
  let rechecked: unknown;
  await using link = await openSlowLink(mesh.url, async ({ schemaVersion }) => {
    if (schemaVersion !== PART || ++parts !== 2) return;
    isOpen = true;
    rechecked = [...mesh.server.peers][0].recheck();
    await mesh.cache.batch((batch) => {
      for (let n = 0; n < 100; n++) batch.delete(Entry, `k${n}`);
    });
  });
  await using client = await dial(link.url);
  using replica = await client.replica(Entry);
  await rechecked;
  await until(() => replica.records.size >= 1900);
  assert.equal(contents(replica.records.values()), contents(mesh.cache.records(Entry)));
});
