import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { c, defineService, dial, listen, openCache, readStore, serve } from "../../mod.ts";
import { cli, cliCommand, fails, jsonOf, outputOf, SLOW, startCli, startServing, writeStore } from "../support/cli.ts";
import { fromHex, temporaryFolder, toHex } from "../support/files.ts";
import { openLossyLink } from "../support/lossy_link.ts";
import { startMesh } from "../support/mesh.ts";
import { Counter, Note, note } from "../support/notes.ts";
import { Count, KEY, startService } from "../support/operations.ts";
import { TLS } from "../support/transports.ts";

/** `cultwire serve --write` on a store of `demo.raw` payloads, given in hex. */
async function servePayloads(payloads: Record<string, string>) {
  const stack = new AsyncDisposableStack();
  const folder = stack.use(temporaryFolder());
  const bytes = Object.fromEntries(Object.entries(payloads).map(([key, hex]) => [key, fromHex(hex)]));
  const path = await writeStore(folder.file(), "demo.raw", bytes);
  const { url } = stack.use(await startServing([path, "--write"]));
  return {
    folder,
    at: (key: string) => [url, "demo.raw", key],
    stored: async (key: string) => toHex((await readStore(path)).records.find((record) => record.key === key)!.payload),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

test("get, put and delete reach a typed server, whose refusals arrive with their codes", SLOW, async () => {
  await using mesh = await startMesh();
  const at = [mesh.url, "demo.note", "n1"];
  assert.equal((await jsonOf(["put", ...at, '["Hello", []]'])).kind, "added");
  assert.deepEqual(mesh.cache.get(Note, "n1"), note("Hello"));
  assert.deepEqual(JSON.parse(await outputOf(["get", ...at])), ["Hello", []]);
  await mesh.cache.put(Counter, "c", { count: 7 });
  assert.equal(await outputOf(["get", mesh.url, "demo.counter"]), 'demo.counter "c" [7]\n');
  assert.equal((await jsonOf(["get", mesh.url])).records.length, 2);
  await fails(["put", mesh.url, "demo.note", "n2", "[1]"], 5, /expected string.*\(message_invalid/);
  const { error } = JSON.parse(await fails(["put", mesh.url, "demo.axe", "a", "[]", "--json"], 5, /^\{/));
  assert.deepEqual([error.code, error.data], ["unowned_schema", { schemaId: "demo.axe" }]);
  assert.equal(await outputOf(["delete", ...at]), 'Removed demo.note "n1"\n');
  assert.equal(mesh.cache.get(Note, "n1"), undefined);
  await fails(["get", ...at], 1, /no "demo.note" under "n1"/);
  await fails(["delete", mesh.url, "demo.nose", "n1"], 1, /types are demo.note, demo.counter/);
  await fails(["get", mesh.url, "demo.nose"], 0, /Found nothing under "demo.nose"/);
});

test("get lists more records than one snapshot can hold", SLOW, async () => {
  await using mesh = await startMesh({ maxSnapshotDocuments: 300 });
  const counts = Array.from({ length: 450 }, (_, count) => count);
  await mesh.cache.batch((batch) => counts.forEach((count) => batch.put(Counter, `c${count}`, { count })));
  await mesh.cache.put(Note, "n1", note("Hello"));
  const { records } = await jsonOf(["get", mesh.url, "demo.counter"]);
  assert.deepEqual(
    records.map(({ value }: { value: number[] }) => value[0]).sort((a: number, b: number) => a - b),
    counts,
  );
  assert.equal((await jsonOf(["get", mesh.url])).records.length, 451);
});

const noNamespace = spawnSync("unshare", ["-rn", "true"]).status === 0 ? false : "cannot make a network namespace";
test("serve refuses an open address unless it is meant", { ...SLOW, skip: noNamespace }, () => {
  using folder = temporaryFolder();
  const command = cliCommand(["serve", folder.file(), "--type", "t", "--listen", "rudp://0.0.0.0:0"]).flat();
  const { status, stderr } = spawnSync("unshare", ["-rn", ...command], { encoding: "utf8", timeout: 60_000 });
  assert.deepEqual([status, /other machines can reach it, so .* --public/.test(stderr)], [2, true]);
});

test("what get prints, put stores as the same bytes, under the same key or another", SLOW, async () => {
  const payloads = {
    numbers: "94 ca40000000 cb4000000000000000 cf0020000000000001 cb8000000000000000",
    padded: "92 d200000001 a2c328",
    foreign: "c1 68 69",
  };
  await using server = await servePayloads(payloads);
  for (const [key, hex] of Object.entries(payloads)) {
    const { out: input } = await cli(["get", ...server.at(key)]);
    for (const target of [key, `${key} again`]) {
      await outputOf(["put", ...server.at(target)], { input });
      assert.equal(await server.stored(target), hex.replaceAll(" ", ""));
    }
  }
});

test("put refuses to change a number's type, drop a slot or replace what it cannot read", SLOW, async () => {
  const stats = "93 ca3fc00000 cb3ff8000000000000 92 01 81a16102";
  await using server = await servePayloads({ stats, foreign: "c1 68 69" });
  const put = (json: string, ...flags: string[]) => ["put", ...server.at("stats"), json, ...flags];
  await fails(put('[2, 1.5, [1, {"a": 2}]]'), 5, /value\[0\] is stored as a float32, not an integer/);
  await fails(put('[{"$float32": 2}, 2.0]'), 5, /value\[2\] would be dropped/);
  await fails(["put", ...server.at("foreign"), "[1]"], 5, /--force/);
  assert.deepEqual([await server.stored("stats"), await server.stored("foreign")], [toHex(fromHex(stats)), "c16869"]);

  await outputOf(put('[{"$float32": 2}, 2.0, [9007199254740993], null]', "--shrink"));
  assert.equal(await server.stored("stats"), "94ca40000000cb400000000000000091cf0020000000000001c0");
  await outputOf(["put", ...server.at("foreign"), "[1]", "--force"]);
  assert.equal(await server.stored("foreign"), "9101");
});

test("JSON with a byte-order mark, CRLF and accents reads like clean JSON, and bad JSON is named", SLOW, async () => {
  await using server = await servePayloads({ seed: "c0" });
  const file = server.folder.file("saved.json");
  writeFileSync(file, '\ufeff[\r\n  "Épée",\r\n  1.0\r\n]\r\n');
  await outputOf(["put", ...server.at("file"), `@${file}`]);
  await outputOf(["put", ...server.at("piped"), "-"], { input: readFileSync(file) });
  for (const key of ["file", "piped"]) assert.equal(await server.stored(key), "92a6c38970c3a965cb3ff0000000000000");
  const put = ["put", ...server.at("bad")];
  await fails(put, 2, /not UTF-8/, { input: fromHex("22 c9 70 22") });
  await fails([...put, "[1,]"], 2, /Cannot read the JSON/);
});

test("serve is read-only unless told, follows the file, and ends cleanly on Ctrl-C", SLOW, async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents: [Note] });
  await cache.put(Note, "n1", note("first"));
  await using serving = await startServing([folder.file()]);
  await fails(["delete", serving.url, "demo.note", "n1"], 5, /takes no writes/);
  await using client = await dial(serving.url);
  using events = client.subscribe(Note);
  await events.next();
  await cache.put(Note, "n2", note("second"));
  assert.equal((await events.next()).value?.kind, "added");
  assert.deepEqual(await client.get(Note, "n2"), note("second"));
  const { code, err } = await serving.interrupt();
  assert.deepEqual([code, err], [0, ""]);
});

test("serve starts a new store for a named type, on every transport", SLOW, async () => {
  using folder = temporaryFolder();
  await fails(["serve", folder.file()], 3, /no such file.*--type/);
  const [cert, key] = (["cert", "key"] as const).map((part) => {
    writeFileSync(folder.file(part), TLS.tls[part]);
    return folder.file(part);
  });
  const listening = ["rudp", "cultnet+tcp", "ws", "wss"].flatMap((scheme) => ["--listen", `${scheme}://127.0.0.1:0`]);
  const flags = ["--write", "--type", "demo.counter", "--tls-cert", cert, "--tls-key", key];
  await using serving = await startServing([folder.file(), ...listening, ...flags]);
  for (const [at, url] of serving.urls.entries()) {
    await outputOf(["put", url, "demo.counter", `c${at}`, `[${at}]`, "--ca", cert]);
  }
  await using cache = await openCache(folder.file(), { documents: [Counter] });
  assert.deepEqual(cache.getAll(Counter).map(({ count }) => count).sort(), [0, 1, 2, 3]);
});

test("the connection key comes from a file or the environment, and is never taken to guard TCP", SLOW, async () => {
  using folder = temporaryFolder();
  const path = await writeStore(folder.file(), "t", { k: fromHex("01") });
  const env = { CULTWIRE_KEY: "open sesame" };
  writeFileSync(folder.file("key"), "\ufeffopen sesame\r\n");
  await using serving = await startServing([path, "--connection-id", "0x10"], { env });
  const get = ["get", serving.url, "t", "k", "--connection-id", "16"];
  assert.equal(await outputOf([...get, "--key-file", folder.file("key")]), "1\n");
  assert.equal(await outputOf(get, { env }), "1\n");
  await fails(get, 5, /^cultwire: /);
  await fails(["serve", path, "--listen", "cultnet+tcp://127.0.0.1:0"], 2, /guards rudp:\/\/ alone/, { env });
});

test("a silent server is code 4, and a write that it never confirms is code 6", SLOW, async () => {
  await using silent = await listen("rudp://127.0.0.1:0");
  await fails(["get", silent.url, "--timeout", "0.5"], 4, /^cultwire: /);
  const { code, out } = await cli(["ping", silent.url, "--timeout", "1", "-c", "1", "--json"]);
  assert.deepEqual([code, JSON.parse(out).answered], [4, 0]);

  const [asked, verdict] = [Promise.withResolvers<void>(), Promise.withResolvers<boolean>()];
  await using mesh = await startMesh({ canWrite: () => (asked.resolve(), verdict.promise) });
  await using putting = startCli(["put", mesh.url, "demo.counter", "c", "[1]"]);
  await asked.promise;
  const interrupted = await putting.interrupt();
  verdict.resolve(false);
  assert.deepEqual([interrupted.code, /Cannot tell whether "c" was stored/.test(interrupted.err)], [6, true]);
});

test("watch prints a snapshot and each change, and ends on a count, Ctrl-C or a closed pipe", SLOW, async () => {
  await using mesh = await startMesh();
  await mesh.cache.put(Counter, "a", { count: 1 });
  const watch = (...args: string[]) => startCli(["watch", mesh.url, "demo.counter", ...args]);
  await using counting = watch("--count", "3");
  await using keyed = watch("b", "--json");
  await using piped = watch();
  await Promise.all([counting.printed(/"a"/), keyed.printed(/snapshot/), piped.printed(/"a"/)]);
  piped.child.stdout.destroy();
  await mesh.cache.put(Counter, "a", { count: 2 });
  await mesh.cache.put(Counter, "b", { count: 3 });
  await mesh.cache.delete(Counter, "b");
  const out = 'snapshot of 1 (subscribed)\nrecord "a" [1]\nupdated "a" [2]\nadded "b" [3]\nremoved "b"\n';
  assert.deepEqual(await counting.ended, { code: 0, out, err: "" });
  await keyed.printed(/removed/);
  const ended = await keyed.interrupt();
  const lines = ended.out.trimEnd().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual([ended.code, ended.err, lines.map(({ kind }) => kind)], [0, "", ["snapshot", "added", "removed"]]);
  assert.deepEqual(lines[1].value, [3]);
  const { code, err } = await piped.ended;
  assert.deepEqual([code, err], [0, ""]);
});

const Till = defineService("till", {
  echo: { kind: "query", input: c.keyed("Wide", { id: c.slot("id", c.int64) }), output: c.int64 },
  take: { kind: "command", input: Count, output: Count, throws: { TooMany: Count } },
  ticks: { kind: "stream", output: Count },
});

test("call gives results, declared errors and streams, over CultNet and HTTP", SLOW, async () => {
  let taken = 0;
  await using till = await startService(Till, {
    echo: ({ id }) => id,
    take({ n }, { error }) {
      if (n > 5) throw error("TooMany", { n: 5 }, "Five at most");
      return { n: taken += n };
    },
    async *ticks(_, { signal }) {
      yield* [{ n: 1 }, { n: 2 }];
      await new Promise((resolve) => signal.addEventListener("abort", resolve));
    },
  });
  for (const url of [till.server.urls[0], till.url]) {
    const input = '\ufeff{"id": "9007199254740993"}\r\n';
    assert.equal(await jsonOf(["call", url, "till", "echo", "-"], { input }), "9007199254740993");
    assert.deepEqual(await jsonOf(["call", url, "till", "take", '{"n": 2.0}', "--idempotency-key", KEY]), { n: 2 });
    await fails(["call", url, "till", "take", '{"n": 6}'], 5, /^cultwire: Five at most \(TooMany \{"n":5\}\)/);
  }
  await fails(["call", till.url, "till", "echo", '{"id": 9007199254740993}'], 2, /would be rounded/);
  await using ticks = startCli(["call", till.url, "till", "ticks", "--json"]);
  await ticks.printed(/2/);
  assert.deepEqual(await ticks.interrupt(), { code: 130, out: '{"n":1}\n{"n":2}\n', err: "" });
});

test("headers come from the command line or a file, and a bad one is not repeated", SLOW, async () => {
  using folder = temporaryFolder();
  await using mesh = await startMesh();
  const canUpgrade = ({ headers }: { headers: Headers }) => headers.get("authorization") === "Bearer a:b";
  await using server = await serve(mesh.cache, { listen: ["ws://127.0.0.1:0"], canUpgrade });
  const get = ["get", server.urls[0]];
  writeFileSync(folder.file("headers"), "X-Other: 1\r\nAuthorization: Bearer a:b\r\n");
  assert.deepEqual(await jsonOf([...get, "--header", `@${folder.file("headers")}`]), { records: [] });
  await fails([...get, "--header", "Authorization: wrong"], 5, /401/);
  assert.doesNotMatch(await fails([...get, "--header", "Bearer hunter2"], 2, /Name: value/), /hunter2/);
});

test("ping reports the round trip, the mode and the loss", SLOW, async () => {
  await using mesh = await startMesh({
    runtimeId: "pinged",
    listen: ["rudp://127.0.0.1:0", "cultnet+tcp://127.0.0.1:0"],
  });
  await using lossy = await openLossyLink(mesh.url, { loss: 0.2, reorder: 0, seed: 1 });
  const report = await jsonOf(["ping", lossy.url, "-c", "40", "--interval", "0.001", "--timeout", "60"]);
  assert.deepEqual([report.runtimeId, report.mode, report.sent, report.answered], ["pinged", "fast", 40, 40]);
  assert.ok(report.lossPercent > 0 && report.roundTripMs.min > 0 && report.roundTripMs.max > report.roundTripMs.min);
  await using standard = await serve(mesh.cache, { fastMode: false });
  assert.equal((await jsonOf(["ping", standard.urls[0], "-c", "1"])).mode, "standard");
  await using endless = startCli(["ping", mesh.server.urls[1], "-c", "100000"]);
  await endless.printed(/^1: [\d.]+ ms/);
  const { code, out } = await endless.interrupt();
  assert.deepEqual([code, /stream mode\n(\d+) of \1 answered\nround trip: min/.test(out)], [0, true]);
});
