import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { dial, listen, memoryStore, openCache, serve, TransportError, UnconfirmedWriteError } from "../../../mod.ts";
import { projectPath, runtimeCommand, temporaryFolder } from "../../support/files.ts";
import { dialScripted, startChecked } from "../../support/mesh.ts";
import { Counter } from "../../support/notes.ts";
import { until } from "../../support/rudp_sockets.ts";

const reconnect = { baseDelayMs: 10, maxDelayMs: 50, maxJitterMs: 5 };

async function startProcess(path: string, url: string) {
  const [command, args] = runtimeCommand(projectPath("tests/support/mesh_server_process.ts"), path, url);
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const [line] = await Promise.race([once(child.stdout, "data"), exited.then(() => assert.fail("it did not start"))]);
  return { url: String(line).trim(), kill: () => (child.kill("SIGKILL"), exited) };
}

for (const scheme of ["rudp", "cultnet+tcp", "ws"]) {
  test(`${scheme}: killing the server loses no write that was reported stored, and all replicas converge`, {
    timeout: 60_000,
  }, async () => {
    using folder = temporaryFolder();
    await using stack = new AsyncDisposableStack();
    let server = await startProcess(folder.file(), `${scheme}://127.0.0.1:0`);
    stack.defer(async () => void await server.kill());
    const options = { reconnect, idleTimeoutMs: 400, closeTimeoutMs: 100 };
    const clients = await Promise.all([1, 2, 3].map(async () => stack.use(await dial(server.url, options))));
    const replicas = await Promise.all(clients.map((client) => client.replica(Counter)));
    const copy = stack.use(await openCache(memoryStore(), { documents: [Counter] }));
    const shard = { shardId: "primary", isPrimary: false, primaryEndpoints: [server.url], follow: true, pollMs: 10 };
    stack.use(await serve(copy, { shards: [{ ...shard, dial: options }], onError() {} }));

    const reported = new Map<string, number | undefined>();
    let isWriting = true;
    const writers = clients.map(async (client, writer) => {
      for (let count = 0; isWriting; count++) {
        const key = `${writer}/${count % 4 === 3 ? count - 1 : count}`;
        reported.delete(key);
        await (count % 4 === 3 ? client.delete(Counter, key) : client.put(Counter, key, { count })).then(
          () => reported.set(key, count % 4 === 3 ? undefined : count),
          (error) => assert.ok(error instanceof UnconfirmedWriteError || error instanceof TransportError, error),
        );
      }
    });
    for (let round = 0; round < 3; round++) {
      const goal = reported.size + 30;
      await until(() => reported.size > goal);
      if (round === 2) break;
      await server.kill();
      server = await startProcess(folder.file(), server.url);
    }
    isWriting = false;
    await Promise.all(writers);

    const stored = stack.use(await openCache(folder.file(), { documents: [Counter] }));
    for (const [key, count] of reported) assert.equal(stored.get(Counter, key)?.count, count, key);
    const text = (records: Iterable<{ key: string; value: { count: number } }>) =>
      [...records].map(({ key, value }) => `${key}=${value.count}`).sort().join();
    const copies = () => [copy.records(Counter), ...replicas.map(({ records }) => records.values())].map(text);
    await until(() => copies().every((each) => each === text(stored.records(Counter))));
  });
}

test("a client takes the first server that accepts, then the next, and its subscription starts again there", async () => {
  await using mesh = await startChecked({ listen: ["memory://first"] });
  await using second = await serve(mesh.cache, { listen: ["memory://second"], canWrite: true });
  await using client = await dial(["memory://absent", mesh.url, second.urls[0]], { reconnect });
  const changes = client.subscribe(Counter);
  await changes.next();
  assert.equal(client.url, mesh.url);
  await mesh.server.close();
  await until(() => client.url === undefined);
  await client.put(Counter, "k", { count: 1 });
  const { value } = await changes.next();
  assert.deepEqual([client.url, value?.kind === "snapshot" && [value.reason, value.records.length]], [
    second.urls[0],
    ["reconnected", 1],
  ]);
});

test("writes that a lost link never sent go out on the next, ahead of those made since", async () => {
  const keys: string[] = [];
  const limits = { maxQueuedBytes: 4096, maxUnreadBytes: 4096 };
  await using deaf = await listen("memory://deaf", limits);
  await using mesh = await startChecked({ canWrite: ({ key }) => keys.push(key) > 0 });
  await using client = await dial([deaf.url, mesh.url], { reconnect, ...limits });
  const put = (key: string) => client.put(Counter, key, { count: 1 }).then(() => key);
  const queued = Promise.allSettled(Array.from({ length: 300 }, (_, count) => put(String(count))));
  (await deaf[Symbol.asyncIterator]().next()).value.abort();
  for (let turns = 0; client.url && turns < 10_000; turns++) await null;
  const later = await put("later");
  const stored = [...(await queued).flatMap((each) => "value" in each ? [each.value] : []), later];
  assert.deepEqual([keys, keys.slice(-2)], [stored, ["299", "later"]]);
});

test("a read in flight is sent once more, and a write is not", async () => {
  let reads = 0;
  await using peer = await dialScripted(
    ({ schemaVersion, messageId, recordKeys }) => {
      // A request for a key is the write being read back.
      if (schemaVersion === "cultnet.hello.v0" || recordKeys) return [];
      const isAnswered = schemaVersion === "cultnet.snapshot_request.v0" && ++reads === 2;
      return isAnswered ? [{ schemaVersion: "cultnet.snapshot_response_raw.v0", messageId, documents: [] }] : "close";
    },
    4000,
    { reconnect },
  );
  assert.deepEqual(await peer.client.snapshot(Counter), []);
  await assert.rejects(peer.client.put(Counter, "k", { count: 1 }), UnconfirmedWriteError);
  await assert.rejects(peer.client.snapshot(Counter), { code: "closed", peerReason: "going away" });
  assert.deepEqual([reads, peer.received.filter(({ document }) => document).length], [4, 1]);
});

test("with no server, calls end in the transport's error, and subscriptions when the policy gives up", async () => {
  await using mesh = await startChecked({ listen: ["memory://leaving"] });
  await using patient = await dial(mesh.url, { reconnect });
  await using limited = await dial(mesh.url, { reconnect: { ...reconnect, maxAttempts: 2 } });
  await using never = await dial(mesh.url, { reconnect: false });
  const subscriptions = [limited, never].map((client) => client.subscribe(Counter));
  await Promise.all(subscriptions.map((changes) => changes.next()));
  await mesh.server.close();
  await assert.rejects(patient.put(Counter, "k", { count: 1 }, { timeoutMs: 80 }), TransportError);
  for (const changes of subscriptions) await assert.rejects(changes.next(), TransportError);
  const waiting = assert.rejects(patient.get(Counter, "k"), { message: "The client is closed" });
  await Promise.all([patient.close(), waiting]);
  await assert.rejects(dial([]), { code: "invalid_url" });
});

test("a server that accepts and hangs up is not dialled without end", async () => {
  await using listener = await listen("memory://rude");
  let accepted = 0;
  void (async () => {
    for await (const connection of listener) setTimeout(() => connection.abort(String(accepted++)), 1);
  })();
  await using client = await dial(listener.url, { reconnect });
  await assert.rejects(client.subscribe(Counter).next(), TransportError);
  assert.equal(accepted, 8);
});
