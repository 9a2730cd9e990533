/** One end of the items' exchange: `serve STORE`, `fetch URL` or `reopen STORE`. Each line that it prints is JSON. */

import assert from "node:assert/strict";
import process from "node:process";
import { text } from "node:stream/consumers";
import { CacheError, CultNetPeerError, defineDocument, dial, openCache, serve } from "../../../mod.ts";
import { GameItem, NEWER_INDEXES, readCorpus } from "../../support/game_item.ts";
import { outcomeOf } from "./report.ts";

const Item = defineDocument("game.item", GameItem);
const MAX_SNAPSHOT_BYTES = 2 * 1024 * 1024;
const EDITED_KEY = "item/7";
const NEWER_KEY = "newer";

const items = new Map(readCorpus("game-items").map((payload, index) => [`item/${index}`, payload]));
const newerPayload = readCorpus("game-items-newer")[NEWER_INDEXES[0]];
const edited = { ...GameItem.decode(items.get(EDITED_KEY)!).value, name: "Édition spéciale", price: 70_000 };

async function check(name: string, run: () => Promise<string>) {
  console.log(JSON.stringify(await outcomeOf(name, run)));
}

async function refusalOf(write: Promise<void>) {
  return await write.then(() => assert.fail("the write was accepted"), (error) => error);
}

async function serveStore(path: string) {
  await check("store the C# items", async () => {
    await using cache = await openCache(path, { documents: [Item] });
    const writes = [...items].map(([key, payload]) => cache.put(Item, key, GameItem.decode(payload).value));
    await Promise.all([...writes, cache.putRaw(Item, NEWER_KEY, newerPayload)]);
    return `${writes.length} + 1 newer`;
  });
  await using cache = await openCache(path, { documents: [Item] });
  await using server = await serve(cache, { canWrite: true, maxSnapshotBytes: MAX_SNAPSHOT_BYTES });
  console.log(JSON.stringify({ urls: server.urls }));
  await text(process.stdin);
}

async function fetchFrom(url: string) {
  await using client = await dial(url);
  await check("fetch, re-encode to C#'s bytes", async () => {
    const start = performance.now();
    const records = (await client.snapshot(Item)).filter(({ key }) => key !== NEWER_KEY);
    const elapsed = Math.round(performance.now() - start);
    assert.deepEqual(records.map(({ key }) => key).sort(), [...items.keys()].sort());
    for (const { key, value, readOnly } of records) {
      assert.equal(readOnly, undefined, `${key} is read-only`);
      assert.deepEqual(GameItem.encode(value), items.get(key), `${key} differs`);
    }
    return `${records.length} identical, ${elapsed} ms`;
  });
  await check("put an edit", async () => {
    await client.put(Item, EDITED_KEY, edited);
    assert.deepEqual(await client.get(Item, EDITED_KEY), edited);
    return "stored";
  });
  await check("read a newer build's record", async () => {
    const [{ value, readOnly }] = await client.snapshot(Item, { keys: [NEWER_KEY] });
    assert.deepEqual(GameItem.encode(value), items.get(`item/${NEWER_INDEXES[0]}`));
    assert.equal(readOnly?.type, "RangedAttack");
    return `read-only: ${readOnly.carried} slots of ${readOnly.declared}`;
  });
  await check("overwrite it", async () => {
    const local = await refusalOf(client.put(Item, NEWER_KEY, edited));
    assert.ok(local instanceof CacheError && local.code === "read_only", local);
    await using unaware = await dial(url);
    const remote = await refusalOf(unaware.put(Item, NEWER_KEY, edited));
    assert.ok(remote instanceof CultNetPeerError && /read-only/.test(remote.message), remote);
    return "refused at both ends";
  });
  await check("put an oversized item", async () => {
    const error = await refusalOf(client.put(Item, "huge", { ...edited, description: "x".repeat(MAX_SNAPSHOT_BYTES) }));
    assert.ok(error instanceof CultNetPeerError, error);
    const { response } = error;
    assert.ok(response.known && response.code === "document_unservable", error);
    assert.equal(response.details.maxSnapshotBytes, MAX_SNAPSHOT_BYTES);
    assert.ok(response.details.responseBytes > MAX_SNAPSHOT_BYTES);
    return response.code;
  });
}

async function reopen(path: string) {
  await check("reopen the store", async () => {
    await using cache = await openCache(path, { documents: [Item] });
    const expected = new Map([...items, [EDITED_KEY, GameItem.encode(edited)], [NEWER_KEY, newerPayload]]);
    const stored = cache.rawRecords();
    assert.equal(stored.length, expected.size);
    for (const { key, payload } of stored) assert.deepEqual(payload, expected.get(key), `${key} differs`);
    return "edit kept, rest intact";
  });
}

const [mode, argument] = process.argv.slice(2);
const run = { serve: serveStore, fetch: fetchFrom, reopen }[mode]!;
await run(argument);
