import assert from "node:assert/strict";
import { connect } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  c,
  defineService,
  dial,
  implementService,
  memoryStore,
  openCache,
  operationClient,
  serve,
} from "../../../mod.ts";
import { aborted, BINDINGS, Count, openBalancer, startService } from "../../support/operations.ts";

const Api = defineService("api", {
  wait: { kind: "query" },
  add: { kind: "command", output: Count },
  tick: { kind: "stream", output: Count },
  flood: { kind: "stream", output: c.string },
});

/** `wait` and `tick` run until their signal aborts, and `heard` is then its reason. */
async function start(onAdd = () => {}) {
  const [started, heard] = [Promise.withResolvers<void>(), Promise.withResolvers<{ code: string }>()];
  const state = { added: 0, flooded: 0 };
  const api = await startService(
    Api,
    {
      async wait(_, { signal }) {
        started.resolve();
        await sleep(60_000, undefined, { signal }).finally(() => heard.resolve(signal.reason));
      },
      add: () => (onAdd(), { n: ++state.added }),
      async *tick(_, { signal }) {
        yield { n: 1 };
        heard.resolve(await aborted(signal));
        yield { n: 2 };
      },
      *flood(_, { signal }) {
        try {
          for (;; state.flooded++) yield "x".repeat(10_000);
        } finally {
          heard.resolve(signal.reason);
        }
      },
    },
    {},
    100,
  );
  return { ...api, state, started: started.promise, heard: heard.promise };
}

async function relayTo(url: string) {
  const relay = await openBalancer(() => url);
  return { ...relay, url: relay.at("http") };
}

for (const binding of BINDINGS) {
  test(`${binding}: a deadline is deadline_exceeded, beside a signal too, and reaches the handler`, async () => {
    await using api = await start();
    const options = { timeoutMs: 300, signal: new AbortController().signal };
    await assert.rejects(api[binding].call(Api.wait, {}, options), { code: "deadline_exceeded" });
    // A server that is slow to keep the deadline hears first that the caller has left.
    assert.match((await api.heard).code, /deadline_exceeded|canceled/);
    const signal = AbortSignal.timeout(20);
    await assert.rejects(api[binding].call(Api.wait, {}, { signal }), { code: "deadline_exceeded" });
    assert.deepEqual(api.logged, []);
  });

  test(`${binding}: an abort is canceled, keeps its cause, and reaches the handler`, async () => {
    await using api = await start();
    const controller = new AbortController(), cause = new Error("Bored");
    const options = { timeoutMs: 20_000, signal: controller.signal };
    const pending = api[binding].call(Api.wait, {}, options);
    await api.started;
    controller.abort(cause);
    await assert.rejects(pending, { code: "canceled", cause });
    assert.equal((await api.heard).code, "canceled");
    await assert.rejects(api[binding].call(Api.add, {}, options), { code: "canceled", cause });
    assert.deepEqual([api.state.added, api.logged], [0, []]);
  });

  test(`${binding}: a lost link is unavailable, keeps its cause, and reaches the handler`, async () => {
    await using api = await start();
    using relay = await relayTo(api.url);
    const client = binding === "http" ? operationClient(relay.url) : api.cultnet;
    const pending = client.attempt(Api.wait, {}, { timeoutMs: 1500, signal: new AbortController().signal });
    await api.started;
    await (binding === "http" ? relay.close() : api.server.close());
    for (const { error } of await Promise.all([pending, client.attempt(Api.add, {}, { timeoutMs: 500 })])) {
      assert.deepEqual([error?.code, error?.retryable], ["unavailable", !error?.outcomeUnknown]);
      assert.ok(error?.cause instanceof Error);
    }
    assert.equal((await api.heard).code, binding === "http" ? "canceled" : "unavailable");
  });
}

test("http: a command whose answer is lost is retried, and has run once", async () => {
  await using api = await start(() => relay.cut());
  using relay = await relayTo(api.url);
  const outcome = await operationClient(relay.url).attempt(Api.add, {});
  assert.deepEqual([outcome.data, !outcome.error && outcome.replayed, api.state.added], [{ n: 1 }, true, 1]);
});

test(
  "cultnet: a command whose answer is lost is retried on the new link, and has run once",
  { timeout: 20_000 },
  async () => {
    let runs = 0;
    const service = implementService({ add: Api.add }, { add: () => (relay.cut(), { n: ++runs }) });
    await using cache = await openCache(memoryStore(), { documents: [] });
    await using server = await serve(cache, { listen: ["cultnet+tcp://127.0.0.1:0"], services: [service] });
    using relay = await relayTo(server.urls[0]);
    await using client = await dial(relay.url.replace("http", "cultnet+tcp"));
    const outcome = await client.attempt(Api.add, {});
    assert.deepEqual([outcome.data, !outcome.error && outcome.replayed, runs], [{ n: 1 }, true, 1]);
  },
);

test("the server keeps a deadline that comes in a header", async () => {
  await using api = await start();
  const response = await api.post("/api/wait", {}, { "rayfold-deadline": "100" });
  assert.deepEqual([response.status, (await response.json()).error.code], [504, "deadline_exceeded"]);
  assert.equal((await api.heard).code, "deadline_exceeded");
});

test("a caller that leaves a batch before its first frame cancels it", async () => {
  await using api = await start();
  const controller = new AbortController();
  const pending = api.http.batch((add) => [add(Api.wait, {}), add(Api.wait, {})], { signal: controller.signal });
  await api.started;
  controller.abort();
  assert.deepEqual((await pending).map(({ error }) => error?.code), ["canceled", "canceled"]);
  assert.equal((await api.heard).code, "canceled");
});

for (
  const [ending, code] of Object.entries({
    leave: undefined,
    abort: "canceled",
    close: "unavailable",
    cut: "unavailable",
  })
) {
  test(`a stream's handler hears of it when it is ended by: ${ending}`, async () => {
    await using api = await start();
    using relay = await relayTo(api.url);
    const controller = new AbortController();
    const seen = [];
    for await (
      const { data, error } of operationClient(relay.url).stream(Api.tick, {}, { signal: controller.signal })
    ) {
      seen.push(error?.code ?? data?.n);
      if (ending === "leave") break;
      if (ending === "abort") controller.abort();
      if (ending === "close") await api.service.close();
      if (ending === "cut") relay.cut();
    }
    assert.deepEqual(seen, code ? [1, code] : [1]);
    assert.equal((await api.heard).code, ending === "close" ? "unavailable" : "canceled");
  });
}

test("a stream waits for a caller that does not read, and still keeps its deadline", async () => {
  await using api = await start();
  const socket = connect(Number(new URL(api.url).port), "127.0.0.1").pause();
  const headers = "Host: x\r\nContent-Type: application/json\r\nRayfold-Deadline: 1000\r\nContent-Length: 0";
  socket.write(`POST /api/flood HTTP/1.1\r\n${headers}\r\n\r\n`);
  assert.equal((await api.heard).code, "deadline_exceeded");
  socket.destroy();
  assert.ok(api.state.flooded > 0 && api.state.flooded < 3000, `${api.state.flooded} items`);
});

test("a stream over CultNet is unimplemented", async () => {
  await using api = await start();
  const outcomes = await Array.fromAsync(api.cultnet.stream(Api.tick, {}));
  assert.deepEqual(outcomes.map(({ error }) => error?.code), ["unimplemented"]);
});
