import assert from "node:assert/strict";
import { test } from "node:test";
import { c, defineDocument, dial, memoryStore, openCache, serve } from "../../mod.ts";
import { dialRaw, refusalOf, startChecked } from "../support/mesh.ts";

const Gold = c.slots("Purse", { gold: c.slot(0, c.int32) });
const Gems = c.slots("Purse", { gems: c.slot(0, c.int32) });
const V1 = defineDocument("purse", Gold);
const V2 = defineDocument("purse", Gems, { version: "purse.v2", schemaId: "purse.v2" });
const V3 = defineDocument("purse", Gems, { version: "purse.v3", csharp: true });
const keysOf = (records: { key: string }[]) => records.map(({ key }) => key);

test("versions that share a name stay apart in every remote call", { timeout: 60_000 }, async () => {
  for (const documents of [[V1, V2, V3], [V3, V2, V1]]) {
    await using mesh = await startChecked({ canWrite: true }, documents);
    const { client, cache } = mesh;
    using replica = await client.replica(V2);
    await client.put(V1, "one", { gold: 1 });
    await client.put(V2, "two", { gems: 2 });
    await client.put(V3, "three", { gems: 3 });
    for (const [document, own] of [[V1, "one"], [V2, "two"], [V3, "three"]] as unknown as [typeof V2, string][]) {
      for (const other of ["one", "two", "three"].filter((key) => key !== own)) {
        assert.equal(await client.get(document, other), undefined);
        await client.delete(document, other);
      }
      assert.deepEqual(keysOf(await client.snapshot(document)), [own]);
      assert.deepEqual(keysOf((await client.select(document)).records), [own]);
    }
    assert.deepEqual(documents.map((document) => cache.rawRecords(document).length), [1, 1, 1]);
    assert.deepEqual([...replica.records.keys()], ["two"]);
    assert.equal((await client.rawSnapshot({ schemaIds: ["purse.v2", "purse"] })).length, 2);
  }
});

test(
  "a version that the server lacks is matched by name only where that is one type",
  { timeout: 60_000 },
  async () => {
    await using one = await startChecked({ canWrite: true }, [V2]);
    await one.client.put(V3, "k", { gems: 3 });
    assert.deepEqual(await one.client.get(V3, "k"), { gems: 3 });
    for (const [served, asked] of [[[V1, V2], V3], [[V2, V3], V1]] as unknown as [typeof V2[], typeof V2][]) {
      await using mesh = await startChecked({ canWrite: true }, served);
      assert.equal((await refusalOf(mesh.client.get(asked, "k"))).code, "unowned_schema");
      assert.equal(
        (await refusalOf(mesh.client.put(asked, "k", { gems: 1, gold: 1 } as never))).code,
        "unowned_schema",
      );
    }
  },
);

test("C# is answered by its own hash where the codec or the store gives it, and else the host is told", {
  timeout: 60_000,
}, async () => {
  const Named = defineDocument("named", Gold, { csharp: { gold: { name: "_gold" } } });
  const store = memoryStore();
  await using theirs = await openCache(store, { documents: [Named] });
  await theirs.put(Named, "n", { gold: 2 });
  await using cache = await openCache(store, { documents: [V1, defineDocument("named", Gold)] });
  await cache.put(V1, "p", { gold: 1 });
  const errors: Error[] = [];
  await using server = await serve(cache, { onError: (error) => errors.push(error as Error) });
  await using csharp = await dialRaw(server.urls[0]);
  const ask = async (id: string) =>
    (await csharp.ask({ schemaVersion: "cultnet.snapshot_request.v0", messageId: "m", schemaIds: [id] })).documents
      .map(({ recordKey }: { recordKey: string }) => recordKey);
  assert.deepEqual(await ask(defineDocument("purse", Gold, { csharp: true }).schemaId), ["p"]);
  assert.deepEqual(await ask(Named.schemaId), ["n"]);
  assert.deepEqual([await ask("sha256:00"), await ask("sha256:00")], [[], []]);
  assert.equal(errors.length, 1);
  assert.match(errors[0].message, /"sha256:00".*csharp option/);
});

test("a remote put advances storedAt, whatever its sender's clock says", async () => {
  await using cache = await openCache(memoryStore(), { documents: [V1] });
  await using server = await serve(cache, { canWrite: true, listen: ["memory://stamps"] });
  await using client = await dial(server.urls[0]);
  const stamps = [];
  for (const storedAt of ["2020-01-01T00:00:00Z", "2020-01-01T00:00:00Z", "2019-01-01T00:00:00Z"]) {
    const payload = Gold.encode({ gold: 1 });
    await client.putRaw({ schemaId: "purse", recordKey: "k", storedAt, payloadEncoding: "messagepack", payload });
    stamps.push(cache.record(V1, "k")!.storedAt);
  }
  assert.deepEqual(stamps, [
    "2020-01-01T00:00:00Z",
    "2020-01-01T00:00:00.0000001+00:00",
    "2020-01-01T00:00:00.0000002+00:00",
  ]);
  for (let gold = 0; gold < 100; gold++) {
    await client.put(V1, "k", { gold }), stamps.push(cache.record(V1, "k")!.storedAt);
  }
  assert.deepEqual(stamps.slice(1), [...new Set(stamps.slice(1))].sort());
});
