/** The store among standbys, publications, poolers, frozen servers and the tables of an earlier release. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import process from "node:process";
import { after, before, test } from "node:test";
import postgres from "postgres";
import { type Cache, defineDocument, openCache, readStore } from "../../../cache/mod.ts";
import { postgresStore, type PostgresStoreOptions } from "../../../cache/stores/postgres.ts";
import { projectPath, runtimeCommand, toHex } from "../../support/files.ts";
import { Counter, Note, note } from "../../support/notes.ts";
import { startRelay } from "../../support/postgres_relay.ts";
import { type PostgresServer, startPooler, startPostgres } from "../../support/postgres_server.ts";

const timeout = 60_000;
const one = { count: 1 };
const Later = defineDocument("demo.later", Counter.codec);
const keysOf = (cache: Cache) => cache.rawRecords().map(({ key }) => key).sort();
let database: PostgresServer;
before(async () => void (database = await startPostgres("wal_level=logical")), { timeout });
after(() => database?.[Symbol.asyncDispose]());

type Open = (options?: PostgresStoreOptions, url?: string) => Promise<Cache>;

function scenario(title: string, check: (open: Open, schema: string, stack: AsyncDisposableStack) => Promise<void>) {
  test(title, { timeout }, async () => {
    await using stack = new AsyncDisposableStack();
    const schema = `test_${crypto.randomUUID().slice(0, 8)}`;
    const open: Open = async (options, url = database.url) =>
      stack.use(
        await openCache(postgresStore(url, { schema, ...options }), {
          documents: [Counter, Note, Later],
          onError() {},
        }),
      );
    await check(open, schema, stack);
  });
}

async function untilRow(query: string) {
  while ((await database.sql.unsafe(query)).length === 0) await new Promise((resolve) => setTimeout(resolve, 10));
}

async function setStandby(name: string) {
  await database.sql.unsafe(`alter system set synchronous_standby_names = '${name}'`);
  await database.sql`select pg_reload_conf()`;
  await untilRow(`select where current_setting('synchronous_standby_names') = '${name}'`);
  // The checkpointer is what tells commits to wait, and it reads its settings before it works.
  await database.sql`checkpoint`;
}

for (const ending of ["its own time limit", "pg_cancel_backend", "pg_terminate_backend"]) {
  scenario(`a commit that no standby has confirmed is not_durable, when ended by ${ending}`, async (open, _, stack) => {
    const isOwn = !ending.startsWith("pg_");
    const limits = isOwn ? { lockTimeoutMs: 1, stallTimeoutMs: 2000 } : {};
    const cache = await open(limits, `${database.url}?client_min_messages=error`);
    await setStandby("absent");
    stack.defer(() => setStandby(""));
    const outcome = cache.put(Counter, "k", one).catch((error) => error);
    if (!isOwn) await untilRow(`select ${ending}(pid) from pg_stat_activity where wait_event = 'SyncRep'`);
    assert.equal((await outcome)?.code, "not_durable");
    await setStandby("");
    await cache.put(Counter, "later", one);
    assert.deepEqual(keysOf(cache), ["k", "later"]);
  });
}

scenario("a server that is cut off anywhere in its first commit loses the lock", async (open, _, stack) => {
  const other = await open({ lockTimeoutMs: 20_000 });
  for (const bytes of [0, 3, 300, 50_000, 2_000_000]) {
    const relay = stack.use(await startRelay(database));
    const cut = await open({ stallTimeoutMs: 1000 }, relay.url);
    const { promise: hasLock, resolve } = Promise.withResolvers<void>();
    const write = cut.batch((batch) => {
      for (const key of ["a", "b"]) batch.put(Note, key, note("x".repeat(1_100_000)));
      relay.requestBytesLeft = bytes;
      resolve();
    }).catch((error) => error);
    await hasLock;
    await other.put(Counter, "other", one);
    relay.cut();
    assert.ok(await write);
    assert.deepEqual(keysOf(other), ["other"]);
  }
});

for (const way of ["url", "localUrl"] as const) {
  scenario(
    `a server that freezes before a large catch-up loses the lock, by its ${way}`,
    async (open, schema, stack) => {
      const other = await open({ lockTimeoutMs: 20_000 });
      const child = spawn(...runtimeCommand(projectPath("tests/support/postgres_writer.ts"), schema), {
        env: { ...process.env, DATABASE_URL: database[way] },
        stdio: ["pipe", "pipe", "inherit"],
      });
      stack.defer(async () => void (process.kill(child.pid!, "SIGKILL"), await once(child, "close")));
      await once(child.stdout, "data");
      // It asks for the lock while a large commit has it, and is frozen by the time that it wins.
      const session = stack.adopt(await postgresStore(database.url, { schema }).open(() => {}), (held) => held.close());
      await other.put(Note, "large", note("x".repeat(20 << 20)));
      const { records: [record] } = await readStore(postgresStore(database.url, { schema }));
      await session.write(async () => {
        child.stdin.write("\n");
        await untilRow("select from pg_locks where not granted");
        process.kill(child.pid!, "SIGSTOP");
        return { changes: [{ key: record.key, schemaId: record.schemaId, record }] };
      });
      await other.put(Counter, "other", one);
    },
  );
}

async function withPublication(stack: AsyncDisposableStack) {
  await database.sql`create publication everything for all tables`;
  stack.defer(async () => void await database.sql`drop publication everything`);
}

scenario("every kind of write works under a publication of all tables", async (open, _, stack) => {
  await withPublication(stack);
  const cache = await open({ maxLogBytes: 100 });
  for (const key of ["a", "a", "b"]) await cache.put(Counter, key, one);
  await cache.delete(Counter, "b");
  assert.deepEqual(keysOf(await open()), ["a"]);
});

scenario(
  "the tables of release 0.1.0 open whole for any role, and their owner migrates them",
  async (open, schema, stack) => {
    const run = (text: string) => database.sql.unsafe(text.replaceAll(/\breleased\b/g, schema));
    const isMigrated = async () =>
      (await run("select from pg_attribute where attrelid = 'released.catalog'::regclass and attgenerated <> ''"))
        .length === 0;
    const bytesIn = async (store: Parameters<typeof readStore>[0]) =>
      new Set((await readStore(store)).records.map(({ encoded, entry }) => toHex(encoded) + toHex(entry.encoded)));
    await run(readFileSync(projectPath("vectors/release-0.1.0/postgres.sql"), "utf8"));
    const expected = await bytesIn(projectPath("vectors/release-0.1.0/store.cc"));
    assert.deepEqual(await bytesIn(postgresStore(database.url, { schema, create: false })), expected);

    await run(`create role released login password 'p'; grant usage on schema released to released;
    grant select, insert, update, delete on all tables in schema released to released`);
    const guest = await open({}, `postgres://${schema}:p@127.0.0.1:${database.port}/postgres`);
    await guest.replicate([{ document: "new.thing", key: "new", record: guest.rawRecords()[0] }]);
    await guest.replicate([{ document: "new.thing", key: "new", record: undefined }]);
    assert.equal(await isMigrated(), false);

    await withPublication(stack);
    const [owner] = await Promise.all([open(), open()]);
    assert.equal(await isMigrated(), true);
    assert.deepEqual(await bytesIn(postgresStore(database.url, { schema })), expected);
    await guest.put(Later, "later", one);
    assert.equal(await owner.delete(Counter, "k".repeat(300)), true);
    assert.deepEqual(keysOf(await open()), ["ada", "foreign", "later", "é 🚫"]);
  },
);

scenario(
  "behind a pooler in transaction mode, commits are heard and nothing is left behind",
  async (open, _, stack) => {
    const { url } = stack.use(await startPooler(database));
    const neighbour = stack.adopt(postgres(url, { fetch_types: false }), (sql) => sql.end());
    const state = async () =>
      (await neighbour.unsafe(`
      select name, setting from pg_settings where name not like 'plpgsql.%'
      union all select 'listens', pg_listening_channels()
      union all select 'prepared', name from pg_prepared_statements order by 1`)).map((row) => ({ ...row }));
    const before = await state();
    // With no polling, the next look would come after the test's time limit.
    const caches = await Promise.all([1, 2, 3].map(() => open({ stallTimeoutMs: 400_000 }, url)));
    const heard = new Promise((resolve) => caches[0].watch(resolve));
    await caches[1].put(Counter, "k", one);
    await heard;
    await Promise.all(caches.map((cache) => cache.update(Counter, "k", (now) => ({ count: now!.count + 1 }))));
    assert.deepEqual((await open({}, url)).get(Counter, "k"), { count: 4 });
    assert.deepEqual(await state(), before);
  },
);
