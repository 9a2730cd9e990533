import assert from "node:assert/strict";
import { test } from "node:test";
import { dial, serve } from "../../mod.ts";
import { startChecked } from "../support/mesh.ts";
import { Counter } from "../support/notes.ts";

const unknown = (option: string) => ({ name: "OptionError", code: "unknown_option", option });
const invalid = (option: string) => ({ name: "OptionError", code: "invalid_option", option });

test("every call of a client refuses an option that it does not have, and sends nothing", async () => {
  await using mesh = await startChecked();
  const { client, cache } = mesh;
  const typo = { timeout: 5 } as never;
  const request = { schemaVersion: "cultnet.snapshot_request.v0", messageId: "1" } as const;
  const calls = [
    () => client.hello(typo),
    () => client.get(Counter, "k", typo),
    () => client.snapshot(Counter, typo),
    () => client.rawSnapshot(typo),
    () => client.select(Counter, typo),
    () => client.subscribe(Counter, typo),
    () => client.replica(Counter, typo),
    () => client.put(Counter, "k", { count: 1 }, typo),
    () => client.delete(Counter, "k", typo),
    () => client.schemas(typo),
    () => client.shards(typo),
    () => client.request(() => request, typo),
    () => client.send(request, typo),
  ];
  for (const call of calls) await assert.rejects(Promise.try<unknown, []>(call), /did you mean timeoutMs/);
  await assert.rejects(client.snapshot(Counter, { where: {} } as never), unknown("where"));
  await assert.rejects(client.replica(Counter, { cursor: "c" } as never), unknown("cursor"));
  await assert.rejects(client.call(undefined as never, {} as never), /not an operation/);
  assert.deepEqual(cache.rawRecords(), []);
});

test("a condition that would match everything by mistake is refused", async () => {
  await using mesh = await startChecked();
  const select = (options: object) => mesh.client.select(Counter, options);
  for (const limit of [0, -1, NaN]) await assert.rejects(select({ limit }), invalid("limit"));
  for (const where of [new Map([["count", 1]]), { count: new Set([1]) }, { count: new Date() }]) {
    await assert.rejects(select({ where }), invalid("where"));
  }
  await assert.rejects(select({ where: { count: { gte: 1 } } }), unknown("gte"));
  await assert.rejects(select({ cited: { role: "owner", exist: false } }), unknown("exist"));
  await assert.rejects(select({ keys: "k" }), invalid("keys"));
});

test("serve and dial refuse a bad option at any depth", async () => {
  await using mesh = await startChecked();
  const serving = (options: object) => serve(mesh.cache, options);
  await assert.rejects(serving({ can_read: false }), /mean canRead/);
  await assert.rejects(serving({ public: "yes" }), invalid("public"));
  await assert.rejects(serving({ listen: "ws://127.0.0.1:0" }), invalid("listen"));
  await assert.rejects(serving({ services: [{}] }), invalid("services"));
  await assert.rejects(serving({ shards: [{ shardId: "a", primary: false }] }), /mean isPrimary/);
  await assert.rejects(serving({ shards: [{ shardId: "a", dial: { key: "k" } }] }), unknown("key"));
  await assert.rejects(serve(Promise.resolve(mesh.cache) as never), /await openCache/);
  await assert.rejects(dial(mesh.url, { headers: () => ({}) } as never), invalid("headers"));
  await assert.rejects(dial(mesh.url, { reconnect: { attempts: 1 } } as never), /mean maxAttempts/);
  await assert.rejects(dial(mesh.url, { timeoutMs: 0 }), invalid("timeoutMs"));
});
