/** What a commit or a refresh of a large file costs the rest of the program. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { copyStore, fileStore, memoryStore, openCache, readStore, type StoredRecord } from "../../../cache/mod.ts";
import { decodeStore, encodeStore, parseStore } from "../../../cache/stores/file_format.ts";
import { differences, merge, storing } from "../../../cache/stores/sorted_records.ts";
import { temporaryFolder, toHex } from "../../support/files.ts";
import { Counter } from "../../support/notes.ts";

async function filled(count: number, size: number) {
  const store = memoryStore();
  await using cache = await openCache(store, { documents: [] });
  const record = { payload: new Uint8Array(size).fill(7), storedAt: "2026-06-12T12:20:02Z" };
  await cache.replicate(Array.from({ length: count }, (_, n) => ({ document: "blob", key: `${1e6 + n}`, record })));
  return store;
}

test("no step of a commit or a refresh handles more than a few hundred records", { timeout: 30_000 }, async () => {
  const contents = await readStore(await filled(20_000, 1));
  let [touched, most] = [0, 0];
  const records = new Proxy(contents.records, { get: (target, name) => (touched++, Reflect.get(target, name)) });
  const watched = { ...contents, records };
  for (const steps of [merge(records, [storing(records[9000])], contents.format), differences(watched, contents)]) {
    for (let isDone: boolean | undefined = false; !isDone; touched = 0) {
      isDone = steps.next().done;
      most = Math.max(most, touched);
    }
  }
  assert.ok(most > 0 && most < 1000, `${most}`);
  const [file] = encodeStore(contents);
  assert.equal(decodeStore(file, "file").records.length, 20_000);
  assert.ok([...parseStore(file, "file", "file")].length >= 20_000 / 500);
});

test("another writer's commit is told as its changes, which keep nothing of the file alive", async () => {
  using folder = temporaryFolder();
  await copyStore(await filled(100, 1000), folder.file());
  await using stack = new AsyncDisposableStack();
  const session = stack.adopt(await fileStore(folder.file()).open(() => {}), (session) => session.close());
  await session.read();
  await using writer = await openCache(folder.file(), { documents: [Counter] });
  await writer.put(Counter, "k", { count: 1 });
  await writer.replicate([{ document: "blob", key: "1000005", record: undefined }]);
  const { contents, commits } = await session.read();
  const told = commits.map((changes) => changes.map(({ key, record }) => [key, record?.source.buffer.byteLength]));
  const { length } = (await readStore(folder.file())).records.at(-1)!.encoded;
  assert.deepEqual([contents, told], [undefined, [[["1000005", undefined], ["k", length]]]]);
});

test("the few records that outlive the rest of a file let go of it", async () => {
  using folder = temporaryFolder();
  await copyStore(await filled(100, 1000), folder.file());
  await using stack = new AsyncDisposableStack();
  const session = stack.adopt(await fileStore(folder.file()).open(() => {}), (session) => session.close());
  const { records } = (await session.read()).contents!;
  const survivor = records[99];
  const partsOf = ({ encoded, storedAt, payload }: StoredRecord) => [toHex(encoded), storedAt, toHex(payload)];
  const before = partsOf(survivor);
  const changes = records.slice(0, 99).map(({ key, schemaId }) => ({ key, schemaId, record: undefined }));
  await session.write(() => ({ changes }));
  assert.deepEqual([survivor.source.buffer.byteLength, partsOf(survivor)], [survivor.encoded.length, before]);
});
