import assert from "node:assert/strict";
import { test } from "node:test";
import {
  type BackingStore,
  c,
  CommandAnswer,
  defineDocument,
  defineService,
  dial,
  durable,
  implementService,
  memoryStore,
  openCache,
  operationClient,
  OperationError,
  serve,
} from "../../../mod.ts";
import { openLossyLink } from "../../support/lossy_link.ts";
import { until } from "../../support/until.ts";
import { dialRaw } from "../../support/mesh.ts";
import { aborted, BINDINGS, Count, KEY, openBalancer, serveHttp, startService } from "../../support/operations.ts";

const Gold = defineDocument("test.gold", Count);
const Bank = defineService("bank", {
  pay: { kind: "command", input: Count, output: Count },
  keep: { kind: "command", input: Count, output: Count, throws: { Poor: Count }, conditional: true },
  read: { kind: "query", output: Count },
});

/** A process on a store, with both bindings. `pay` remembers its keys in memory, and `keep` in the store. */
async function startNode(
  store: BackingStore,
  onPaid: (signal: AbortSignal) => unknown = () => {},
  closeTimeoutMs = 5000,
) {
  const stack = new AsyncDisposableStack();
  const cache = stack.use(await openCache(store, { documents: [Gold, CommandAnswer] }));
  const logged: unknown[] = [];
  const service = implementService(Bank, {
    async pay({ n }, { signal }) {
      const total = await cache.update(Gold, "g", (had) => ({ n: (had?.n ?? 0) + n }));
      await onPaid(signal);
      return total;
    },
    keep: durable(cache, ({ n }, batch, { error, ifVersion, signal }) => {
      const total = batch.update(Gold, "g", (had) => ({ n: (had?.n ?? 0) + n }), { ifVersion });
      if (total.n < 0) throw error("Poor", total);
      onPaid(signal);
      return total;
    }),
    read: () => ({ n: 0 }),
  }, { onError: (error) => logged.push(error) });
  const http = stack.use(serveHttp(service.httpHandler({ public: true })));
  const listen = ["cultnet+tcp://127.0.0.1:0", "rudp://127.0.0.1:0"];
  const server = stack.use(await serve(cache, { listen, services: [service], canWrite: true, closeTimeoutMs }));
  const gold = async () => (await cache.refresh(), cache.get(Gold, "g")?.n);
  const urls = { http: http.url, cultnet: server.urls[0] };
  return { cache, server, urls, gold, logged, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

/** Two nodes behind a balancer. The first answer is lost, and the client's next connection reaches the other node. */
async function startFailover(binding: (typeof BINDINGS)[number]) {
  const stack = new AsyncDisposableStack(), store = memoryStore();
  const first = stack.use(await startNode(store, (): void => (target = second, balancer.cut())));
  const second = stack.use(await startNode(store));
  let target = first;
  const balancer = stack.use(await openBalancer(() => target.urls[binding]));
  const client = operationClient(
    binding === "http" ? balancer.at("http") : stack.use(await dial(balancer.at("cultnet+tcp"))),
  );
  // An HTTP stack may send a request again by itself if the connection that fails is one that it has used before.
  await client.call(Bank.read, {});
  return { first, second, client, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

for (const binding of BINDINGS) {
  test(`${binding}: a command whose answer is lost does not run again on another server, and its outcome is unknown`, async () => {
    await using nodes = await startFailover(binding);
    const { error } = await nodes.client.attempt(Bank.pay, { n: 5 }, { key: KEY });
    assert.deepEqual([error?.code, error?.outcomeUnknown, error?.retryable], ["unavailable", true, false]);
    assert.match(error!.message, /outcome is unknown/);
    const ask = (url: string) =>
      operationClient(url).attempt(Bank.pay, { n: 5 }, { key: KEY, repeat: true, retries: 0 });
    assert.equal((await ask(nodes.second.urls.http)).error?.outcomeUnknown, true);
    assert.deepEqual([(await ask(nodes.first.urls.http)).data, await nodes.second.gold()], [{ n: 5 }, 5]);
  });

  test(`${binding}: a durable command whose answer is lost gets it from another server`, async () => {
    await using nodes = await startFailover(binding);
    const outcome = await nodes.client.attempt(Bank.keep, { n: 5 }, { key: KEY });
    assert.deepEqual([outcome.data, !outcome.error && outcome.replayed, await nodes.second.gold()], [
      { n: 5 },
      true,
      5,
    ]);
    await assert.rejects(nodes.client.call(Bank.keep, { n: 6 }, { key: KEY }), {
      code: "already_exists",
      outcomeUnknown: false,
    });
  });

  test(`${binding}: a failure says whether the command may have run`, async () => {
    await using api = await startService({ pay: Bank.pay }, {
      async pay({ n }, { signal }) {
        if (n === 1) throw new OperationError("unavailable", "Not now");
        if (n === 2) throw new Error("Unexpected");
        return await aborted(signal).then(() => ({ n }));
      },
    });
    const unknown = async (n: number, options = {}) =>
      (await api[binding].attempt(Bank.pay, { n }, { retries: 0, ...options })).error?.outcomeUnknown;
    assert.deepEqual([await unknown(1), await unknown(0.5), await unknown(3, { signal: AbortSignal.abort() })], [
      false,
      false,
      false,
    ]);
    assert.deepEqual([await unknown(2), await unknown(3, { timeoutMs: 200 })], [true, true]);
    await api.service.close(0);
    assert.equal(await unknown(3), false);
  });
}

test("a command that could not connect has not run, and is tried again", async () => {
  const gone = await openBalancer(() => "");
  gone.close();
  const { error } = await operationClient(gone.at("http"), { retries: 1 }).attempt(Bank.pay, { n: 1 });
  assert.deepEqual([error?.code, error?.outcomeUnknown, error?.retryable], ["unavailable", false, true]);
});

test("a gateway's 502 or 503 after it has passed a command on does not make it run twice", async () => {
  const store = memoryStore();
  await using first = await startNode(store);
  await using second = await startNode(store);
  const failures = [
    new Response("", { status: 502 }),
    Response.json({ code: "unavailable", detail: "Reset" }, { status: 503 }),
  ];
  let failure: Response | undefined;
  await using gateway = serveHttp(async (request) => {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: await request.text() };
    const answer = await (await fetch(`${(failure ? first : second).urls.http}/bank`, init)).text();
    const response = failure ??
      new Response(answer, { headers: { "content-type": "application/rayfold-frames+json" } });
    failure = undefined;
    return response;
  });
  for (failure of failures) {
    await assert.rejects(operationClient(gateway.url).call(Bank.pay, { n: 1 }), { outcomeUnknown: true });
  }
  assert.equal(await first.gold(), 2);
});

test("closing a server answers the calls under way, and tells later ones that they did not run", async () => {
  const [paid, release] = [Promise.withResolvers<AbortSignal>(), Promise.withResolvers<void>()];
  await using node = await startNode(memoryStore(), (signal) => (paid.resolve(signal), release.promise));
  await using client = await dial(node.urls.cultnet);
  const pending = client.call(Bank.pay, { n: 1 });
  const signal = await paid.promise, closed = node.server.close();
  const refusal = { code: "unavailable", retryable: true, outcomeUnknown: false };
  await assert.rejects(client.call(Bank.pay, { n: 10 }, { retries: 0 }), refusal);
  assert.equal(signal.aborted, false);
  release.resolve();
  assert.deepEqual([await pending, await closed, await node.gold()], [{ n: 1 }, undefined, 1]);
});

test("a call that outlasts closeTimeoutMs is cut short, and no client is invited to repeat it", async () => {
  const paid = Promise.withResolvers<void>();
  await using node = await startNode(memoryStore(), (signal) => (paid.resolve(), aborted(signal)), 200);
  await using older = await dialRaw(node.urls.cultnet);
  const answer = older.ask({
    schemaVersion: "cultnet.operation_request.v0",
    messageId: "1",
    serviceId: "bank",
    operation: "pay",
    payloadSchema: "cultwire.operation_batch.v1",
    payload: c.string.encode(JSON.stringify({ ops: [{ id: 1, op: "pay", args: { n: 1 }, key: KEY }] })).toBase64(),
  });
  await paid.promise;
  const closed = node.server.close();
  const [{ error }] = JSON.parse(c.string.decode(Uint8Array.fromBase64((await answer).payload)).value);
  assert.deepEqual([error.code, error.retryable, await closed], ["unavailable", false, undefined]);
});

test("a durable command's refusal writes nothing, and is kept only for a repeat, whose first try may still come", async () => {
  await using node = await startNode(memoryStore());
  const client = operationClient(node.urls.http);
  const spend = (key: string, repeat: boolean) => client.attempt(Bank.keep, { n: -1 }, { key: KEY + key, repeat });
  for (const { error } of [await spend("first", false), await spend("repeat", true)]) {
    assert.deepEqual([error?.type, error?.data, error?.outcomeUnknown], ["Poor", { n: -1 }, false]);
  }
  assert.equal(await node.gold(), undefined);
  await client.call(Bank.keep, { n: 9 });
  assert.deepEqual([(await spend("first", false)).data, (await spend("repeat", false)).error?.type], [
    { n: 8 },
    "Poor",
  ]);
  await assert.rejects(client.call(Bank.keep, { n: 1 }, { ifVersion: null }), { type: "VersionConflict" });
  assert.deepEqual([await node.gold(), node.logged], [8, []]);
});

test(
  "600 durable commands, each sent to two servers and one over a lossy link, run once each",
  { timeout: 60_000 },
  async () => {
    const store = memoryStore();
    await using first = await startNode(store);
    await using second = await startNode(store);
    await using link = await openLossyLink(second.server.urls[1], { loss: 0.05, reorder: 0.05, seed: 3 });
    await using near = await dial(first.urls.cultnet);
    await using far = await dial(link.url);
    const pairs = await Promise.all(
      Array.from(
        { length: 600 },
        (_, index) => Promise.all([near, far].map((client) => client.call(Bank.keep, { n: 1 }, { key: KEY + index }))),
      ),
    );
    for (const [one, other] of pairs) {
      assert.deepEqual(one, other);
    }
    assert.deepEqual([new Set(pairs.map(([{ n }]) => n)).size, await first.gold()], [600, 600]);
  },
);

test("stored answers are never served, and go once they have expired", async () => {
  await using node = await startNode(memoryStore());
  await using client = await dial(node.urls.cultnet);
  await client.call(Bank.keep, { n: 1 });
  const [{ key }] = node.cache.rawRecords(CommandAnswer);
  assert.deepEqual((await client.rawSnapshot()).map(({ recordKey }) => recordKey), ["g"]);
  await assert.rejects(client.delete(CommandAnswer, key));
  const { now } = Date;
  try {
    Date.now = () => now() + 25 * 3_600_000;
    await operationClient(node.urls.http).call(Bank.keep, { n: 1 });
    await until(() => !node.cache.version(CommandAnswer, key));
  } finally {
    Date.now = now;
  }
  assert.equal(node.cache.rawRecords(CommandAnswer).length, 1);
});

test("durable refuses what it could not run once", async () => {
  await using bare = await openCache(memoryStore(), { documents: [] });
  await using cache = await openCache(memoryStore(), { documents: [Gold, CommandAnswer] });
  assert.throws(() => durable(bare, () => {}), /CommandAnswer/);
  assert.throws(
    () => implementService({ read: Bank.read }, { read: durable(cache, () => ({ n: 1 })) }),
    /must be a command/,
  );
  await using api = await startService({ pay: Bank.pay }, {
    pay: durable(cache, (input, batch) => (batch.put(Gold, "g", input), Promise.resolve(input) as never)),
  });
  await assert.rejects(api.http.call(Bank.pay, { n: 1 }), { code: "internal" });
  assert.deepEqual([cache.rawRecords(), /must not be async/.test(String(api.logged))], [[], true]);
});

test("a viewer's answers make room for its own, and a large input takes none", async () => {
  const Notes = defineService("notes", { add: { kind: "command", input: c.string, output: c.string } });
  const ran: string[] = [];
  await using api = await startService(Notes, { add: (text, { viewer }) => (ran.push(viewer!), text.slice(0, 500)) }, {
    authorize: ({ request }) => request?.headers.get("authorization") ?? false,
    maxReplayBytes: 32_000,
  });
  const add = (authorization: string, text: string, key?: string) =>
    operationClient(api.url, { headers: { authorization } }).call(Notes.add, text, { key });
  for (let round = 0; round < 2; round++) {
    for (const index of [1, 2, 3]) await add("ada", "x".repeat(100_000), KEY + index);
    for (let count = 0; count < 40; count++) await add("bo", "y".repeat(500));
  }
  assert.equal(ran.filter((viewer) => viewer === "ada").length, 3);
  await assert.rejects(add("ada", `${"x".repeat(99_999)}z`, KEY + 1), { code: "already_exists" });
});

test("If-Match: * asks for any version of a record that exists", async () => {
  await using node = await startNode(memoryStore());
  const status = async () => {
    const headers = { "content-type": "application/json", "idempotency-key": crypto.randomUUID(), "if-match": "*" };
    const response = await fetch(`${node.urls.http}/bank/keep`, { method: "POST", headers, body: '{"n":1}' });
    return (await response.text(), response.status);
  };
  assert.equal(await status(), 412);
  await node.cache.put(Gold, "g", { n: 1 });
  assert.deepEqual([await status(), await node.gold()], [200, 2]);
});

test("each user that authenticate names has keys of its own", async () => {
  const users = new Map<unknown, unknown>([["a", "ada"], ["b", { id: 7 }], ["c", { userId: "cy" }], ["d", {}], [
    "e",
    {},
  ]]);
  const viewers: unknown[] = [];
  await using cache = await openCache(memoryStore(), { documents: [CommandAnswer] });
  const service = implementService({ pay: Bank.pay, keep: Bank.keep }, {
    pay: (_, { viewer }) => ({ n: viewers.push(viewer) }),
    keep: durable(cache, (input) => input),
  });
  await using server = await serve(cache, { services: [service], authenticate: ({ token }) => users.get(token) });
  const seen = [];
  for (const token of "abcdeabcde") {
    await using client = await dial(server.urls[0], { token });
    seen.push([
      (await client.call(Bank.pay, { n: 1 }, { key: KEY })).n,
      (await client.attempt(Bank.keep, { n: 1 })).error?.code,
    ]);
  }
  const once = [[1, undefined], [2, undefined], [3, undefined], [4, "unauthenticated"], [5, "unauthenticated"]];
  assert.deepEqual([seen, viewers], [[...once, ...once], ["ada", "7", "cy", undefined, undefined]]);
});
