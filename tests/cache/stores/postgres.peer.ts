import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { inspect } from "node:util";
import * as fc from "fast-check";
import { type Cache, CacheError, copyStore, openCache, readStore } from "../../../cache/mod.ts";
import { postgresStore, type PostgresStoreOptions } from "../../../cache/stores/postgres.ts";
import { temporaryFolder, toHex, upstreamFile } from "../../support/files.ts";
import { Counter, Note, note } from "../../support/notes.ts";
import { startRelay } from "../../support/postgres_relay.ts";
import { type PostgresServer, startPostgres } from "../../support/postgres_server.ts";
import { until } from "../../support/rudp_sockets.ts";
import { storeContract } from "../../support/store_contract.ts";

const timeout = 60_000;
let database: PostgresServer;
before(async () => void (database = await startPostgres()), { timeout });
after(() => database?.[Symbol.asyncDispose]());

storeContract("postgres", () => {
  const store = postgresStore(database.url, { schema: crypto.randomUUID() });
  return Promise.resolve({ store, [Symbol.dispose]() {} });
});

/** A new store, and a link to it that can be broken. */
async function createScene(stack: AsyncDisposableStack) {
  const schema = `test_${crypto.randomUUID().slice(0, 8)}`;
  const errors: CacheError[] = [];
  const onError = (error: unknown) => void errors.push(error as CacheError);
  const storeAt = (url: string, options?: PostgresStoreOptions) => postgresStore(url, { schema, ...options });
  return {
    schema,
    /** The failures that had no caller. */
    errors,
    store: storeAt(database.url),
    relay: stack.use(await startRelay(database)),
    open: async (options?: PostgresStoreOptions, url = database.url) =>
      stack.use(await openCache(storeAt(url, options), { documents: [Counter, Note], onError })),
    /** Runs statements as an administrator, with `@` for the schema. */
    run: (text: string) => database.sql.unsafe(text.replaceAll("@", schema)),
  };
}

function scenario(
  title: string,
  check: (scene: Awaited<ReturnType<typeof createScene>>) => Promise<void>,
  skip: string | boolean = false,
) {
  test(title, { timeout, skip }, async () => {
    await using stack = new AsyncDisposableStack();
    await check(await createScene(stack));
  });
}

function commitsOf(cache: Cache) {
  const commits: string[][] = [];
  cache.watch(({ changes }) => commits.push(changes.map(({ kind, key }) => `${kind} ${key}`).sort()));
  return commits;
}

const keysOf = (cache: Cache) => cache.rawRecords().map(({ key }) => key).sort();
const one = { count: 1 };

scenario("every cache hears of every commit unasked, and in one order", async ({ open }) => {
  const caches = await Promise.all([open(), open(), open(), open()]);
  const heard = caches.map(commitsOf);
  await Promise.all(
    caches.slice(1).map(async (cache, writer) => {
      for (let n = 0; n < 20; n++) await cache.put(Counter, `${writer}/${n}`, one);
    }),
  );
  await until(() => heard.every(({ length }) => length >= 60));
  assert.equal(new Set(heard[0].flat()).size, 60);
  assert.deepEqual(heard, heard.map(() => heard[0]));
});

scenario("a cache that was cut off fails its writes, then catches up commit by commit", async (scene) => {
  const { open, relay, errors } = scene;
  const [writer, follower] = [await open(), await open({}, relay.url)];
  const heard = commitsOf(follower);
  relay.cut();
  await assert.rejects(follower.put(Counter, "lost", one), { name: "CacheError", code: "io" });
  await writer.put(Counter, "a", one);
  await writer.batch((batch) => [batch.delete(Counter, "a"), batch.put(Note, "b", note("b"))]);
  await until(() => errors.length > 0);
  relay.mend();
  await until(() => heard.length === 2);
  await writer.put(Counter, "c", one);
  await until(() => heard.length === 3);
  assert.deepEqual(heard, [["added a"], ["added b", "removed a"], ["added c"]]);
  assert.deepEqual(new Set(errors.map(({ code }) => code)), new Set(["io"]));
});

scenario("a link that falls silent is given up and made again", async ({ open, relay }) => {
  const [writer, follower] = [await open(), await open({ lockTimeoutMs: 1, stallTimeoutMs: 2000 }, relay.url)];
  const heard = new Promise((resolve) => follower.watch(resolve));
  relay.silence();
  await writer.put(Counter, "a", one);
  await heard;
  assert.deepEqual(keysOf(follower), ["a"]);
});

for (const wayBack of ["refresh", "write"]) {
  scenario(
    `the log keeps to its limit, and a ${wayBack} from before its start reloads`,
    async ({ store, open, run }) => {
      const writer = await open({ maxLogBytes: 1000 });
      await writer.put(Counter, "gone", one);
      const session = await store.open(() => {});
      try {
        await session.read();
        await writer.delete(Counter, "gone");
        for (let count = 0; count < 50; count++) await writer.put(Counter, "kept", { count });
        const [{ bytes }] = await run("select sum(length(changes))::int as bytes from @.log");
        assert.ok(bytes > 300 && bytes < 1000, `${bytes} bytes`);
        let news = wayBack === "refresh" ? await session.read() : undefined;
        if (!news) await session.write((told) => void (news = told));
        assert.deepEqual(news, { contents: await readStore(store), commits: [] });
        assert.deepEqual(news!.contents!.records.map(({ key }) => key), ["kept"]);
        await writer.put(Counter, "next", one);
        assert.deepEqual((await session.read()).commits.map(([{ key }]) => key), ["next"]);
      } finally {
        await session.close();
      }
    },
  );
}

for (const [size, maxLogBytes] of [["many pieces", 64 << 20], ["more than the log keeps", 1 << 20]] as const) {
  scenario(`a batch of ${size} arrives as one commit`, async ({ open }) => {
    const [writer, follower] = [await open({ maxLogBytes }), await open()];
    const heard = commitsOf(follower);
    await writer.batch((batch) => {
      for (let n = 0; n < 4000; n++) batch.put(Note, `${n}`, note("x".repeat(n === 7 ? 2e6 : 500)));
    });
    await until(() => heard.length > 0);
    assert.deepEqual(heard.map(({ length }) => length), [4000]);
    assert.deepEqual(new Set(follower.rawRecords()), new Set(writer.rawRecords()));
  });
}

scenario("any keys, schema ids and payloads reach a follower and a newcomer alike", async ({ open }) => {
  const [writer, follower] = [await open(), await open()];
  const text = fc.oneof(
    fc.constantFrom("a", "\0", "\ufeff", "k".repeat(252), "k".repeat(253), "é".repeat(3000)),
    fc.string({ unit: "binary", minLength: 1, maxLength: 3 }),
  );
  const record = fc.record({ payload: fc.uint8Array(), storedAt: fc.constant("2026-06-12T12:20:02Z") });
  const commit = fc.array(fc.tuple(text, fc.option(record, { nil: undefined, freq: 3 })));
  for (const changes of await fc.sample(commit, { seed: 8, numRuns: 60 })) {
    await writer.replicate(
      changes.map(([key, record]) => ({ document: `${key.at(0)}`.toWellFormed().repeat(key.length), key, record })),
    );
  }
  await follower.refresh();
  assert.ok(writer.rawRecords().length > 50);
  for (const cache of [follower, await open()]) {
    assert.deepEqual(new Set(cache.rawRecords()), new Set(writer.rawRecords()));
  }
});

scenario("a cache that is ahead of a restored backup goes back to it", async ({ open, relay, run }) => {
  const ahead = await open({}, relay.url);
  await ahead.put(Counter, "a", one);
  await run("create table @.backup as table @.records");
  await ahead.put(Counter, "b", one);
  const heard = commitsOf(ahead);
  relay.cut();
  await run("delete from @.records; insert into @.records table @.backup");
  await run("delete from @.log where position = (select max(position) from @.log)");
  // It is as long as the commit that was undone, and so takes the same position.
  await (await open()).put(Counter, "c", one);
  relay.mend();
  await until(() => heard.length > 0);
  assert.deepEqual(heard, [["added c", "removed b"]]);
});

for (const [lost, landed] of [["dropsAnswers", ["k"]], ["dropsRequests", []]] as const) {
  scenario(`a commit whose link ${lost} is not_durable, and the cache learns what became of it`, async (scene) => {
    const { open, relay } = scene;
    const [cache, witness] = [await open({}, relay.url), await open()];
    // A statement's first use takes a round trip of its own.
    await cache.put(Counter, "first", one);
    await cache.delete(Counter, "first");
    await witness.refresh();
    const write = cache.batch((batch) => {
      batch.put(Counter, "k", one);
      relay[lost] = true;
    });
    await until(() => relay[lost] && keysOf(witness).length === landed.length);
    relay.cut();
    await assert.rejects(write, { code: "not_durable" });
    relay.mend();
    await witness.put(Counter, "later", one);
    await until(() => keysOf(cache).includes("later"));
    assert.deepEqual(keysOf(cache), [...landed, "later"]);
  });
}

scenario("a commit that the database refuses changes nothing, the catalog included", async ({ open, run }) => {
  const cache = await open();
  await run("alter table @.records add constraint small check (length(record) < 1000)");
  await assert.rejects(cache.put(Note, "k", note("x".repeat(1000))), { code: "io", message: /"small"/ });
  await cache.put(Note, "fits", note("x"));
  assert.deepEqual([keysOf(cache), keysOf(await open())], [["fits"], ["fits"]]);
});

scenario("a record past the limit is refused alone, and one at the limit is stored", async ({ open }) => {
  const cache = await open();
  const blob = (key: string, size: number) =>
    cache.replicate([{
      document: "blob",
      key,
      record: { payload: new Uint8Array(size), storedAt: "2026-06-12T12:20:02Z" },
    }]);
  const [large, small] = [blob("big", 128 << 20), cache.put(Counter, "k", one)];
  await assert.rejects(large, { code: "io", message: /"big" has/ });
  await small;
  await blob("fits", (128 << 20) - 100);
  assert.deepEqual(keysOf(await open()), ["fits", "k"]);
});

scenario("a write gives up on a held lock, which delays no reader", async ({ open, schema }) => {
  const cache = await open({ lockTimeoutMs: 50 });
  await database.sql.begin(async (sql) => {
    await sql`lock table ${sql(schema)}.store in exclusive mode`;
    await assert.rejects(cache.put(Counter, "k", one), { code: "lock_timeout" });
    assert.deepEqual(keysOf(await open()), []);
  });
  await cache.put(Counter, "k", one);
});

scenario("a server that stalls while it has the lock loses it", async ({ open, relay }) => {
  const [stalled, other] = [await open({ stallTimeoutMs: 2000 }, relay.url), await open()];
  const write = stalled.batch((batch) => {
    batch.put(Counter, "stalled", one);
    relay.dropsRequests = true;
  }).catch((error) => error);
  await until(() => relay.dropsRequests);
  await other.put(Counter, "other", one);
  assert.ok(await write instanceof CacheError);
  relay.mend();
  assert.deepEqual(keysOf(await open()), ["other"]);
});

scenario("a role needs no right to create, and its defaults weaken no commit", async ({ open, run, schema }) => {
  await open();
  await run(`
    create role @ login password 'p/w#?';
    alter role @ set synchronous_commit = off;
    alter role @ set default_transaction_isolation = serializable;
    grant usage on schema @ to @;
    grant select, insert, update, delete on all tables in schema @ to @;
    alter table @.log add flushing text default current_setting('synchronous_commit')`);
  const url = `postgres://${schema}:${encodeURIComponent("p/w#?")}@127.0.0.1:${database.port}/postgres`;
  const caches = [await open({}, url), await open({}, url)];
  await Promise.all(caches.map((cache) => cache.update(Counter, "n", (now) => ({ count: (now?.count ?? 0) + 1 }))));
  assert.equal((await open()).get(Counter, "n")?.count, 2);
  assert.deepEqual([...await run("select distinct flushing from @.log")], [{ flushing: "on" }]);
});

for (
  const [harm, code, message] of [
    ["update @.store set layout = 2", "unsupported_format", /layout 2/],
    ["update @.store set format = 'cultcache.store.v9'", "unsupported_format", /v9/],
    ["delete from @.store", "damaged", /store is empty/],
    ["delete from @.log", "damaged", /log is empty/],
    ["delete from @.catalog; update @.log set commit = gen_random_uuid()", "damaged", /lacks the schema/],
    ["update @.records set record = 'x'; update @.log set commit = gen_random_uuid()", "damaged", /a record/],
    ["drop table @.log", "io", /does not exist/],
  ] as const
) {
  scenario(`after "${harm}", running and new caches refuse with ${code}`, async ({ open, run, store }) => {
    const cache = await open();
    await cache.put(Counter, "k", one);
    await run(harm);
    for (const use of [() => cache.put(Counter, "other", one), () => cache.refresh(), open]) {
      await assert.rejects(use, { code, message, path: store.name });
    }
    assert.deepEqual(keysOf(cache), ["k"]);
  });
}

scenario("a schema's name is text, and each name is a store of its own", async ({ open }) => {
  const names = ["Shop", "shop", "a.b", `x"; drop schema public; --'`, "$1 \\ 🚫", "é".repeat(31)];
  for (const schema of names) {
    const [writer, follower] = [await open({ schema }), await open({ schema })];
    await writer.put(Counter, schema, one);
    await until(() => keysOf(follower).length > 0);
    assert.deepEqual(keysOf(follower), [schema]);
  }
  assert.equal((await database.sql`select from pg_namespace where nspname in ${database.sql(names)}`).length, 6);
});

scenario("without `create`, a missing store is refused and stays missing", async ({ open, schema }) => {
  await assert.rejects(open({ create: false }), { code: "io", message: /no such store/ });
  assert.equal((await database.sql`select from pg_namespace where nspname = ${schema}`).length, 0);
  await (await open()).put(Counter, "k", one);
  assert.deepEqual(keysOf(await open({ create: false })), ["k"]);
});

scenario("tables of another program are refused and left alone", async ({ open, run, schema }) => {
  await run("create schema @; create table @.records (mine text)");
  await assert.rejects(open(), { code: "io", message: /"records" already exists/ });
  assert.equal((await database.sql`select from pg_tables where schemaname = ${schema}`).length, 1);
});

scenario("a failure to connect is a typed error with no password in it", async ({ open, relay }) => {
  const at = `127.0.0.1:${database.port}`;
  relay.cut();
  for (
    const [url, message] of [
      [`postgres://cultwire:hunter2@${at}/postgres`, /password authentication failed/],
      [`postgres://${at}/postgres?user=cultwire&password=hunter2`, /password authentication failed/],
      [database.url.replace(/postgres$/, "absent"), /"absent" does not exist/],
      [`${database.url}?sslmode=verify-full`, /SSL/],
      [`${database.url}?channel_binding=maybe`, /channel_binding/],
      [relay.url, /cut/],
    ] as const
  ) {
    const error = await open({}, url).catch((error) => error);
    assert.ok(error instanceof CacheError && error.code === "io", url);
    assert.match(error.message, message);
    assert.doesNotMatch(inspect(error, { showHidden: true, depth: 9 }), new RegExp(`hunter2|${database.password}`));
  }
});

for (const name of ["rust-legacy-agents", "rust-v1-byte-array", "rust-v1-repeated-key", "rust-v1-ten-schemas"]) {
  const { path, skip } = upstreamFile(`real-stores/${name}.msgpack`);
  scenario(`the real store ${name} goes into the database and back with its bytes`, async ({ store }) => {
    using folder = temporaryFolder();
    const bytesIn = async (file: string) =>
      (await readStore(file)).records.map(({ encoded, entry }) => [encoded, entry.encoded].map(toHex));
    assert.ok(await copyStore(path, store) > 0);
    await copyStore(store, folder.file());
    assert.deepEqual(await bytesIn(folder.file()), await bytesIn(path));
  }, skip);
}
