import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import {
  type CultNetMessage,
  defineDocument,
  dial,
  openCache,
  type RefusalReport,
  Refused,
  serve,
} from "../../../mod.ts";
import { fromHex, projectPath, runtimeCommand, temporaryFolder } from "../../support/files.ts";
import { openLossyLink } from "../../support/lossy_link.ts";
import { dialRaw, refusalOf, startChecked, startMesh } from "../../support/mesh.ts";
import { Counter, NewerNote, Note, note, starred, unweighted, weighted } from "../../support/notes.ts";
import { TLS, TRUST } from "../../support/transports.ts";

const STAMP = "2026-01-01T00:00:00Z";
const snapshot = (fields = {}) => ({ schemaVersion: "cultnet.snapshot_request.v0", messageId: "0", ...fields });
const put = (fields = {}) => ({
  schemaVersion: "cultnet.document_put_raw.v0",
  messageId: "p",
  document: {
    schemaId: "demo.counter",
    recordKey: "k",
    storedAt: STAMP,
    payloadEncoding: "messagepack",
    payload: fromHex("9105"),
    ...fields,
  },
});

test("a put is in the file when it resolves, and a snapshot returns it typed", async () => {
  await using mesh = await startMesh({ runtimeId: "host" });
  await mesh.client.put(Note, "n", note("hi"));
  assert.deepEqual((await openCache(mesh.path, { documents: [Note] })).get(Note, "n"), note("hi"));
  await mesh.cache.put(Counter, "c", { count: 1 });
  const { storedAt } = mesh.cache.record(Note, "n")!;
  assert.deepEqual(await mesh.client.snapshot(Note), [{ key: "n", storedAt, value: note("hi"), readOnly: undefined }]);
  assert.deepEqual([await mesh.client.get(Counter, "c"), await mesh.client.get(Counter, "n")], [
    { count: 1 },
    undefined,
  ]);
  const { runtimeId, supportedDocumentTypes, supportedMessageVersions } = await mesh.client.hello();
  assert.deepEqual([runtimeId, supportedDocumentTypes], ["host", ["demo.note", "demo.counter"]]);
  assert.ok(supportedMessageVersions!.includes("cultnet.write_admitted.v0"));
  assert.ok(!supportedMessageVersions!.includes("cultnet.error.v1"));
});

test("hundreds of puts in flight over a bad link each get their own outcome", async () => {
  await using mesh = await startMesh({ canWrite: ({ key }) => Promise.resolve(!key.endsWith("7")) });
  await using link = await openLossyLink(mesh.url, { loss: 0.05, reorder: 0.05, seed: 1 });
  await using client = await dial(link.url);
  const keys = Array.from({ length: 300 }, (_, index) => `k${index}`);
  const outcomes = await Promise.allSettled(keys.map((key, count) => client.put(Counter, key, { count })));
  assert.deepEqual(
    outcomes.map(({ status }) => status),
    keys.map((key) => key.endsWith("7") ? "rejected" : "fulfilled"),
  );
  assert.equal((await client.snapshot(Counter)).length, 270);
});

test("writes are refused until the host grants them, and the host hears of it", async () => {
  const reports: RefusalReport[] = [];
  await using mesh = await startMesh({ canWrite: undefined, onRefusal: (report) => reports.push(report) });
  const response = await refusalOf(mesh.client.put(Note, "n", note("x")));
  assert.equal(response.code, "write_not_authorized");
  assert.deepEqual(reports.map(({ peer, response }) => [peer.runtimeId, response]), [["tester", response]]);
  assert.deepEqual(await mesh.client.snapshot(Note), []);
});

test("canRead leaves records out, and only a plain true lets a hook allow", async () => {
  await using mesh = await startMesh({ canRead: ({ key }) => key === "open", canWrite: () => "yes" as never });
  await Promise.all(["open", "secret"].map((key) => mesh.cache.put(Note, key, note(key))));
  assert.deepEqual((await mesh.client.snapshot(Note)).map(({ key }) => key), ["open"]);
  assert.match((await refusalOf(mesh.client.put(Note, "open", note("x")))).error, /Not authorised/);
});

for (const bound of [1000, 70_000]) {
  test(`at ${bound} bytes, a put that could never be served and a snapshot that is too large get their own codes`, async () => {
    await using mesh = await startMesh({ maxSnapshotBytes: bound });
    await using unbounded = await serve(mesh.cache);
    await using raw = await dialRaw(unbounded.urls[0]);
    const sized = (length: number) => note("x".repeat(length));
    await mesh.client.put(Note, "a", sized(bound - 300));
    const fitting = bound - 300 + bound - (await raw.ask(snapshot())).frameBytes;

    await mesh.client.put(Note, "a", sized(fitting));
    const unservable = await refusalOf(mesh.client.put(Note, "a", sized(fitting + 1)));
    assert.equal(unservable.code, "document_unservable");
    assert.deepEqual(unservable.details, { responseBytes: bound + 1, maxSnapshotBytes: bound });
    assert.deepEqual(await mesh.client.get(Note, "a"), sized(fitting));

    await using bounded = await dialRaw(mesh.url);
    for (const added of [1, 20]) {
      await Promise.all(Array.from({ length: added }, (_, index) => mesh.cache.put(Note, `b${index}`, sized(50))));
      const { code, details } = await bounded.ask(snapshot());
      assert.equal(code, "snapshot_byte_limit_exceeded");
      assert.deepEqual(details, { responseBytes: (await raw.ask(snapshot())).frameBytes, maxSnapshotBytes: bound });
    }
    assert.equal((await refusalOf(mesh.client.snapshot(Note))).code, "snapshot_byte_limit_exceeded");
  });
}

test("a snapshot of too many documents is refused, never cut short", async () => {
  await using mesh = await startMesh({ maxSnapshotDocuments: 2 });
  await Promise.all(["a", "b", "c"].map((key) => mesh.client.put(Note, key, note(key))));
  const { code, details } = await refusalOf(mesh.client.snapshot(Note));
  assert.deepEqual([code, details], ["snapshot_document_limit_exceeded", {
    documentCount: 3,
    maxSnapshotDocuments: 2,
  }]);
  assert.equal((await mesh.client.snapshot(Note, { keys: ["a", "c", "a"] })).length, 2);
});

test("an older client reads a newer server's record and cannot overwrite it, whether or not it read it", async () => {
  await using mesh = await startMesh({}, [NewerNote]);
  await Promise.all([mesh.cache.put(NewerNote, "slot", weighted), mesh.cache.put(NewerNote, "arm", starred)]);
  const blind = await refusalOf(mesh.client.put(Note, "slot", unweighted));
  assert.equal(blind.code, "would_drop_slots");
  const [raw] = await mesh.client.rawSnapshot({ keys: ["slot"] });
  const unoutlined = await refusalOf(mesh.client.putRaw({ ...raw, payload: Note.codec.encode(unweighted) }));
  assert.deepEqual([unoutlined.code, /carries weight/.test(unoutlined.error)], ["would_drop_slots", true]);

  const [slot, arm] = await mesh.client.snapshot(Note, { keys: ["slot", "arm"] });
  assert.deepEqual([slot.value, slot.readOnly?.type], [unweighted, "Mark"]);
  assert.throws(() => arm.value, { code: "unreadable", message: /union Marks, found key 7/ });
  for (const key of ["slot", "arm"]) await assert.rejects(mesh.client.put(Note, key, note("x")), { code: "read_only" });
  assert.deepEqual([mesh.cache.get(NewerNote, "slot"), mesh.cache.get(NewerNote, "arm")], [weighted, starred]);

  await mesh.cache.delete(NewerNote, "slot");
  assert.equal(await mesh.client.get(Note, "slot"), undefined);
  await mesh.client.put(Note, "slot", note("free again"));
});

test(
  "a client still refuses read-only keys after reading more of them than it remembers",
  { timeout: 20_000 },
  async () => {
    await using mesh = await startMesh({}, [NewerNote]);
    const keys = Array.from({ length: 4000 }, (_, index) => String(index).padStart(4000, "0"));
    await Promise.all(keys.map((key) => mesh.cache.put(NewerNote, key, weighted)));
    await mesh.client.snapshot(Note);
    await assert.rejects(mesh.client.put(Note, keys.at(-1)!, note("x")), { code: "read_only" });
    await mesh.client.put(Note, "new", note("x"));
  },
);

test("an older server keeps a newer client's slots, and refuses an arm that it cannot read", async () => {
  await using mesh = await startMesh();
  await mesh.client.put(NewerNote, "slot", weighted);
  assert.deepEqual(await mesh.client.get(NewerNote, "slot"), weighted);
  const { code, details, error } = await refusalOf(mesh.client.put(NewerNote, "arm", starred));
  assert.deepEqual([code, details, /key 7/.test(error)], ["message_invalid", { field: "document.payload" }, true]);
});

test("each bad request is refused under its own id, and the connection stays open", async () => {
  await using mesh = await startMesh();
  await using raw = await dialRaw(mesh.url);
  const receipt = { schemaVersion: "cultnet.write_admitted.v0", operation: "put", schemaId: "s", recordKey: "k" };
  for (
    const [request, code, details] of [
      [put({ schemaId: "demo.other" }), "unowned_schema", { schemaId: "demo.other" }],
      [put({ recordKey: "" }), "message_invalid", { field: "document.recordKey" }],
      [put({ storedAt: "today" }), "message_invalid", { field: "document.storedAt" }],
      [put({ payload: fromHex("91a0") }), "message_invalid", { field: "document.payload" }],
      [snapshot({ messageId: "p", recordKeys: 5 }), "message_invalid", { field: "recordKeys" }],
      [{ schemaVersion: "x.v1", messageId: "p" }, "unsupported_schema_version", { schemaVersion: "x.v1" }],
      [{ ...receipt, messageId: "p" }, "unsupported_schema_version", { schemaVersion: receipt.schemaVersion }],
    ] as const
  ) {
    const answer = await raw.ask(request);
    assert.deepEqual([answer.messageId, answer.code, answer.details], ["p", code, details]);
  }
  assert.deepEqual((await raw.ask(fromHex("c1"))).details, { field: "message" });
  for (const error of ["well formed", 5]) await raw.send({ schemaVersion: "cultnet.error.v0", error });
  assert.deepEqual((await raw.ask(snapshot())).documents, []);
});

test("a receipt goes only to a client that listed it, and a read sees the put before it", async () => {
  await using mesh = await startMesh();
  await using raw = await dialRaw(mesh.url);
  await raw.send(put());
  assert.deepEqual((await raw.ask(snapshot())).documents, [put().document]);
  const supportedMessageVersions = ["cultnet.write_admitted.v0"];
  await raw.ask({ schemaVersion: "cultnet.hello.v0", runtimeId: "r", runtimeKind: "k", supportedMessageVersions });
  const { schemaVersion, messageId, recordKey } = await raw.ask(put());
  assert.deepEqual([schemaVersion, messageId, recordKey], [supportedMessageVersions[0], "p", "k"]);
});

test("filters follow C#: ids match by alias, none means all, and an empty list means nothing", async () => {
  const Hashed = defineDocument("demo.counter", Counter.codec, { schemaId: "sha256:ab" });
  await using mesh = await startMesh({}, [Note, Hashed]);
  await using raw = await dialRaw(mesh.url);
  await mesh.cache.put(Note, "n", note("x"));
  await raw.send(put({ schemaId: "sha256:other", schemaName: "demo.counter" }));
  const keysFor = async (filters: object) =>
    (await raw.ask(snapshot(filters))).documents.map(({ recordKey }: { recordKey: string }) => recordKey);
  assert.deepEqual(await keysFor({ schemaIds: null }), ["n", "k"]);
  for (const id of ["sha256:ab", "demo.counter", "demo.counter.v1", "demo.counter.v7"]) {
    assert.deepEqual(await keysFor({ schemaIds: [id, "unknown"] }), ["k"]);
  }
  for (const filters of [{ schemaIds: [] }, { recordKeys: [] }]) assert.deepEqual(await keysFor(filters), []);
});

test("the server's own fault reaches the host, and the peer learns nothing of it", async () => {
  const faults: unknown[] = [];
  await using mesh = await startMesh({ onError: (error) => faults.push(error) });
  writeFileSync(mesh.path, "damaged");
  const { code, error } = await refusalOf(mesh.client.put(Note, "n", note("x")));
  assert.deepEqual([code, error], [null, "The server failed to handle the request"]);
  assert.match(String(faults), /store\.cc: it is damaged/);
});

test("closing the server answers the writes that it had taken", async () => {
  const admitted = Promise.withResolvers<void>();
  await using mesh = await startMesh({ canWrite: () => (admitted.resolve(), true) });
  const write = mesh.client.put(Note, "n", note("x"));
  await admitted.promise;
  await Promise.all([mesh.server.close(), write]);
  assert.deepEqual(mesh.cache.get(Note, "n"), note("x"));
  await assert.rejects(mesh.client.get(Note, "n", { timeoutMs: 50 }), { name: "TransportError", code: "closed" });
});

test("a hook that hangs does not hold up close, and its write is never made afterwards", async () => {
  const [asked, verdict] = [Promise.withResolvers<void>(), Promise.withResolvers<boolean>()];
  await using mesh = await startMesh({ canWrite: () => (asked.resolve(), verdict.promise), closeTimeoutMs: 20 });
  const write = assert.rejects(mesh.client.put(Note, "n", note("x")), { name: "UnconfirmedWriteError" });
  await asked.promise;
  await Promise.all([mesh.server.close(), write]);
  verdict.resolve(true);
  await new Promise((resolve) => setTimeout(resolve));
  await mesh.cache.put(Counter, "later", { count: 1 });
  assert.equal(mesh.cache.get(Note, "n"), undefined);
});

test("canRead may be false, a hook's rejection goes to onError, and other kinds of option are refused", async () => {
  const faults: unknown[] = [];
  const onRefusal = () => Promise.reject("from the hook");
  await using mesh = await startMesh({ canRead: false, canWrite: false, onRefusal, onError: (e) => faults.push(e) });
  await mesh.cache.put(Note, "n", note("x"));
  assert.deepEqual(await mesh.client.snapshot(Note), []);
  await refusalOf(mesh.client.put(Note, "n", note("y")));
  assert.deepEqual(faults, ["from the hook"]);
  await assert.rejects(serve(mesh.cache, { canWrite: "true" as never }), {
    code: "invalid_option",
    option: "canWrite",
  });
  await assert.rejects(mesh.client.snapshot(Note, { keys: "n" as never }), { option: "keys" });
  await assert.rejects(mesh.client.get(Note.codec as never, "n"), /defineDocument/);
});

test("a client that has renamed a document still reads it from a server that has not", async () => {
  await using mesh = await startMesh();
  await mesh.cache.put(Counter, "k", { count: 3 });
  const Tally = defineDocument("demo.tally", Counter.codec, { compatibleSchemaIds: ["demo.counter"] });
  assert.deepEqual(await mesh.client.get(Tally, "k"), { count: 3 });
  assert.equal((await refusalOf(mesh.client.put(Tally, "k", { count: 4 }))).code, "unowned_schema");
});

test("a connection key keeps out a client that lacks it", async () => {
  await using mesh = await startMesh({ connectionKey: "sesame" });
  await mesh.client.put(Note, "n", note("x"));
  await assert.rejects(dial(mesh.url), { code: "rejected" });
});

test("a delete is stored, needs its own right, and never removes a record that is read-only", async () => {
  await using mesh = await startChecked({ canWrite: ({ action, key }) => action === "put" || key !== "kept" });
  for (const key of ["gone", "kept"]) await mesh.client.put(Note, key, note(key));
  await mesh.client.put(NewerNote, "newer", weighted);
  await mesh.client.delete(Note, "gone");
  await mesh.client.delete("demo.note", "never there");
  assert.match((await refusalOf(mesh.client.delete(Note, "kept"))).error, /Not authorised to delete/);
  assert.match((await refusalOf(mesh.client.delete(Note, "newer"))).error, /read-only/);
  assert.equal((await refusalOf(mesh.client.delete("demo.other", "k"))).code, "unowned_schema");
  await mesh.client.get(Note, "newer");
  await assert.rejects(mesh.client.delete(Note, "newer"), { code: "read_only" });
  assert.deepEqual((await mesh.client.rawSnapshot()).map(({ recordKey }) => recordKey).sort(), ["kept", "newer"]);
});

test("one server takes every transport at once, and its hello shows them and its services", async () => {
  const listen = ["rudp", "cultnet+tcp", "ws", "wss"].map((scheme) => `${scheme}://127.0.0.1:0`);
  const services = [{ versions: ["cultmesh.verse_catalog_request.v0"], handle() {} }];
  await using mesh = await startChecked({ listen, ...TLS, services, hello: { displayName: "Hall" } });
  for (const [count, url] of mesh.server.urls.entries()) {
    await using client = await dial(url, TRUST);
    assert.deepEqual(await client.get(Counter, "k"), count > 0 ? { count: count - 1 } : undefined);
    await client.put(Counter, "k", { count });
  }
  const hello = await mesh.client.hello();
  assert.deepEqual(
    hello.transportProfiles![0].transports.map(({ protocol, port }) => [protocol, port]),
    ["rudp", "tcp_framed", "websocket", "websocket"].map((name, at) => [name, +new URL(mesh.server.urls[at]).port]),
  );
  assert.deepEqual([hello.displayName, hello.supportedMessageVersions!.at(-1)], ["Hall", services[0].versions[0]]);
  assert.deepEqual(hello.supportedMutationContracts![0].operations, ["snapshot", "documentPut", "documentDelete"]);
});

test("the schema catalog lists messages and documents, through both filters", async () => {
  await using mesh = await startChecked();
  const all = await mesh.client.schemas();
  const error = all.find(({ schemaVersion }) => schemaVersion === "cultnet.error.v0")!;
  assert.ok(JSON.parse(error.schemaJson!).oneOf.length > 11);
  await using raw = await dialRaw(mesh.url);
  const ask = async (filters: object) =>
    (await raw.ask({ schemaVersion: "cultnet.schema_catalog_request.v0", messageId: "c", ...filters })).schemas
      .map(({ schemaId, schemaJson }: typeof error) => schemaJson ?? schemaId);
  assert.deepEqual(await ask({ kinds: ["document_payload"] }), ["demo.note", "demo.counter"]);
  assert.deepEqual(await ask({ schemaIds: ["demo.note.v1", error.schemaId] }), [error.schemaId, "demo.note"]);
  assert.deepEqual(await ask({ schemaIds: ["demo.note"], kinds: ["wire_message"] }), []);
});

test("a put whose payload is inline is stored like a raw one", async () => {
  await using mesh = await startChecked();
  await using raw = await dialRaw(mesh.url);
  const document = { schemaId: "demo.counter", recordKey: "k", storedAt: STAMP, payload: [5] };
  await raw.send({ schemaVersion: "cultnet.document_put.v0", messageId: "p", document });
  assert.deepEqual((await raw.ask(snapshot())).documents, [put().document]);
});

test("gets made together share requests, keep their place among writes, and fail alone", async () => {
  await using mesh = await startChecked({ maxSnapshotBytes: 2000 });
  await mesh.client.hello();
  const keys = Array.from({ length: 150 }, (_, index) => `k${index}`);
  await Promise.all(keys.map((key) => mesh.cache.put(Note, key, note(key === "k70" ? "x".repeat(3000) : key))));
  const outcomes = await Promise.allSettled([...keys, "none"].map((key) => mesh.client.get(Note, key)));
  assert.deepEqual(
    outcomes.map((outcome) => "reason" in outcome ? outcome.reason.response.code : outcome.value?.title),
    [...keys.with(70, "snapshot_byte_limit_exceeded"), undefined],
  );
  const { client } = mesh;
  const [before, twin, , after] = await Promise.all(
    [client.get(Note, "k0"), client.get(Note, "k0"), client.put(Note, "k0", note("new")), client.get(Note, "k0")],
  );
  assert.deepEqual([before, twin, after], [note("k0"), note("k0"), note("new")]);
  assert.notEqual(before, twin);
});

test("a refusal for a unique index does not name the other record", async () => {
  const Unique = defineDocument("demo.unique", Counter.codec, {
    indexes: { count: { member: "count", unique: true } },
  });
  await using mesh = await startChecked({ canRead: false }, [Unique]);
  await mesh.cache.put(Unique, "secret", { count: 1 });
  const { error } = await refusalOf(mesh.client.put(Unique, "mine", { count: 1 }));
  assert.equal(error, 'Cannot store "mine": another record has its unique value');
});

test("a service's refusal is sent as it is, and its fault is not", async () => {
  const faults: unknown[] = [];
  const fail = (message: CultNetMessage) => {
    throw "verseIds" in message && message.verseIds ? new Refused("not today") : new Error("password is 1234");
  };
  const schemaVersion = "cultmesh.verse_catalog_request.v0";
  const services = [{ versions: [schemaVersion], handle: fail }];
  await using mesh = await startChecked({ services, onError: (error) => faults.push(error) });
  const ask = (verseIds?: string[]) =>
    refusalOf(mesh.client.request((messageId) => ({ schemaVersion, messageId, verseIds })));
  assert.deepEqual([(await ask(["v"])).error, (await ask()).error], [
    "not today",
    "The server failed to handle the request",
  ]);
  assert.match(String(faults), /^Error: password/);
});

test("a refusal that cannot be written still gets the peer an answer", async () => {
  const faults: unknown[] = [];
  const handle = () => Promise.reject(new Refused("no", undefined, { shard: null, reason: 5 as never }));
  const services = [{ versions: ["cultnet.snapshot_request.v0"], handle }];
  await using mesh = await startChecked({ services, onError: (error) => faults.push(error) });
  assert.equal((await refusalOf(mesh.client.snapshot(Note))).error, "The server failed to handle the request");
  assert.match(String(faults), /^CodecError: .*reason/);
});

const noNamespace = spawnSync("unshare", ["-rn", "true"]).status === 0 ? false : "cannot make a network namespace";
test("an address beyond loopback is served only by the host's explicit choice", { skip: noNamespace }, () => {
  using folder = temporaryFolder();
  const command = runtimeCommand(projectPath("tests/support/serve_everywhere.ts"), folder.file()).flat();
  const { stdout, stderr } = spawnSync("unshare", ["-rn", ...command], { encoding: "utf8" });
  assert.deepEqual(JSON.parse(stdout || JSON.stringify(stderr)), {
    "key over TCP": "invalid_option",
    "open service": "invalid_option",
    "guarded service": "served",
    canUpgrade: "served",
    nothing: "invalid_option",
    canWrite: "invalid_option",
    canRead: "served",
    connectionKey: "served",
    public: "served",
  });
});
