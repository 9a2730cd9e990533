import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import {
  c,
  type Call,
  defineDocument,
  defineService,
  memoryStore,
  openCache,
  OperationError,
  type ServiceOptions,
} from "../../../mod.ts";
import { aborted, BINDINGS, Count, framesOf, KEY, startService } from "../../support/operations.ts";

const Counter = defineDocument("test.counter", Count);
const Api = defineService("api", {
  read: { kind: "query", input: Count, output: Count },
  write: { kind: "command", input: Count, output: Count },
  fire: { kind: "command", input: Count, output: Count, idempotent: false },
  set: { kind: "command", input: Count, output: Count, conditional: true },
  echo: { kind: "query", input: c.any, output: c.any },
});

/** Every operation but `echo` runs `work` and then gives back its input. `ran` lists the inputs. */
async function start(work: (n: number, call: Call) => unknown = () => {}, options?: ServiceOptions) {
  const ran: number[] = [];
  const run = async ({ n }: { n: number }, call: unknown) => {
    ran.push(n);
    await work(n, call as Call);
    return { n };
  };
  const api = await startService(Api, { read: run, write: run, fire: run, set: run, echo: (value) => value }, options);
  return { ...api, ran };
}

const refuse = (code: OperationError["code"]) => Promise.reject(new OperationError(code, "No"));

for (const binding of BINDINGS) {
  const framesFor = async (
    api: Awaited<ReturnType<typeof start>>,
    batch: unknown,
  ): Promise<{ id?: number; data?: unknown; error?: { code: string; message: string } }[]> => {
    if (binding === "cultnet") return await api.sendBatch("api", batch);
    const response = await api.post("/api", batch);
    if (response.ok) return (await framesOf(response)).sort((a, b) => a.id - b.id);
    const { code, detail } = await response.json();
    return [{ error: { code, message: detail } }];
  };

  test(`${binding}: values cross without loss, with codecs or by name`, async () => {
    await using api = await start();
    const value = { big: 2n ** 63n, bytes: new Uint8Array([1]), zero: -0, text: "é\n😀", nested: { $ref: "1" } };
    assert.deepEqual(await api[binding].call(Api.echo, value), value);
    assert.equal(await api[binding].call(Api.echo, null), null);
    const [written] = await Array.fromAsync(api[binding].callByName("api", "write", { n: 1 }));
    assert.deepEqual(written.data, { n: 1 });
    const [unknown] = await Array.fromAsync(api[binding].callByName("api", "nope", {}));
    assert.equal(unknown.error?.message, 'ops[0].op: unknown operation "nope"');
    const [absent] = await Array.fromAsync(api[binding].callByName("other", "read", {}));
    assert.equal(absent.error?.code, "unimplemented");
    await assert.rejects(api[binding].call(Api.read, { n: 0.5 }), { code: "invalid_argument" });
  });

  test(`${binding}: a batch follows references, runs commands singly in order, and goes on after a failure`, async () => {
    const events: string[] = [];
    await using api = await start(async (n, { operation }) => {
      if (operation.kind === "query") return;
      events.push(`start ${n}`);
      await sleep(5);
      events.push(`end ${n}`);
      if (n === 2) await refuse("not_found");
    });
    const outcomes = await api[binding].batch((add) => {
      const [first, second] = [add(Api.write, { n: 1 }), add(Api.write, { n: 2 })];
      const skipped = add(Api.write, { n: second.result.n });
      const rest = [add(Api.read, skipped.result), add(Api.read, { n: first.result.n }), add(Api.write, { n: 3 })];
      return [first, second, skipped, ...rest];
    });
    assert.deepEqual(outcomes.map(({ data, error }) => error ? [error.code, error.type, error.data] : data.n), [
      1,
      ["not_found", undefined, undefined],
      ["failed_precondition", "DependencyFailed", { op: 2 }],
      ["failed_precondition", "DependencyFailed", { op: 3 }],
      1,
      3,
    ]);
    assert.deepEqual(events, ["start 1", "end 1", "start 2", "end 2", "start 3", "end 3"]);
    await assert.rejects(api[binding].batch((add) => (add(Api.write, { n: 1 }), [])), /not returned/);
  });

  test(`${binding}: queries of a batch overlap, and its deadline ends only what is unfinished`, async () => {
    await using api = await start((n, { signal }) => n === 1 && aborted(signal));
    const ops = [["read", 1], ["read", 2], ["fire", 1], ["fire", 3]].map(([op, n], index) => ({
      id: index + 1,
      op,
      args: { n },
    }));
    const frames = await framesFor(api, { ops, meta: { deadline: 200 } });
    const late = "deadline_exceeded";
    assert.deepEqual(frames.map(({ data, error }) => error?.code ?? data), [late, { n: 2 }, late, late]);
    assert.deepEqual(api.ran, [1, 2, 1]);
  });

  test(`${binding}: a conditional command is the cache's compare-and-set`, async () => {
    await using cache = await openCache(memoryStore(), { documents: [Counter] });
    await using api = await start((n, { ifVersion, onConflict }) => {
      onConflict(() => cache.get(Counter, "c"));
      return cache.put(Counter, "c", { n }, { ifVersion: n === 9 ? "the handler's own" : ifVersion });
    });
    await api[binding].call(Api.set, { n: 1 }, { ifVersion: null });
    const seen = cache.version(Counter, "c")!;
    const race = await Promise.all([2, 3].map((n) => api[binding].attempt(Api.set, { n }, { ifVersion: seen })));
    const [winner, loser] = race[0].error ? race.toReversed() : race;
    assert.deepEqual(cache.get(Counter, "c"), winner.data);
    assert.deepEqual([loser.error?.code, loser.error?.type, loser.error?.data], [
      "failed_precondition",
      "VersionConflict",
      { key: "c", expected: seen, actual: cache.version(Counter, "c"), current: winner.data },
    ]);
    await api[binding].call(Api.set, { n: 4 });
    await assert.rejects(api[binding].call(Api.set, { n: 9 }, { ifVersion: seen }), { code: "internal" });
    await assert.rejects(api[binding].call(Api.write, { n: 5 }, { ifVersion: seen as never }), /not a conditional/);
    assert.deepEqual(cache.get(Counter, "c"), { n: 4 });
  });

  test(`${binding}: a command runs once for its key, however its repeats arrive`, async () => {
    await using api = await start(() => sleep(10));
    const repeat = (client = api[binding]) => client.attempt(Api.write, { n: 1 }, { key: KEY });
    const outcomes = [...await Promise.all([repeat(), repeat(), repeat()]), await repeat(api.http)];
    assert.deepEqual(outcomes.map(({ data }) => data?.n), [1, 1, 1, 1]);
    assert.equal(outcomes.filter((outcome) => !outcome.error && outcome.replayed).length, 3);
    await assert.rejects(api[binding].call(Api.write, { n: 2 }, { key: KEY }), { code: "already_exists" });
    await assert.rejects(api[binding].call(Api.set, { n: 1 }, { key: KEY }), { code: "already_exists" });
    await assert.rejects(api[binding].call(Api.write, { n: 1 }, { key: "short" }), { code: "invalid_argument" });
    for (const _ of [1, 2]) await api[binding].call(Api.fire, { n: 7 }, { key: KEY });
    assert.deepEqual(api.ran, [1, 7, 7]);
  });

  test(`${binding}: a chosen error frees the key, and one that may follow an effect is replayed`, async () => {
    await using api = await start((n, { committed }) => {
      if (n === 2) committed();
      return n === 3 ? Promise.reject(new Error("Unexpected")) : refuse("unavailable");
    });
    for (const [n, code] of [[1, "unavailable"], [2, "unavailable"], [3, "internal"]] as const) {
      const options = { key: KEY + n, retries: 0 };
      for (const _ of [1, 2]) {
        await assert.rejects(api[binding].call(Api.write, { n }, options), { code, retryable: n === 1 });
      }
    }
    assert.deepEqual(api.ran, [1, 1, 2, 3]);
  });

  test(`${binding}: the repeat of a command that was cut short learns how it really ended`, async () => {
    const callers = [0, 1, 2, 3].map(() => new AbortController());
    await using api = await start(async (n, { signal, committed }) => {
      if (n === 2) committed();
      callers[n].abort();
      await aborted(signal);
      if (n > 1) signal.throwIfAborted();
    });
    const repeats = await Promise.all([1, 2, 3].map(async (n) => {
      const key = KEY + n;
      await assert.rejects(api[binding].call(Api.write, { n }, { key, signal: callers[n].signal }), {
        code: "canceled",
      });
      const { data, error } = await api[binding].attempt(Api.write, { n }, { key });
      return data ?? `${error.code}: ${error.message}`;
    }));
    assert.deepEqual(repeats, [
      { n: 1 },
      "canceled: The command was cut short after it had committed",
      "canceled: The command was cut short, and may have had its effect",
    ]);
    assert.deepEqual([api.ran.length, api.logged], [3, []]);
  });

  test(`${binding}: the client retries only what is retryable and safe to repeat`, async () => {
    await using api = await start((n) => n === 0 ? refuse("not_found") : api.ran.length < n && refuse("unavailable"));
    const tries = async (operation: typeof Api.read | typeof Api.write, n: number, options = {}) => {
      api.ran.length = 0;
      const { error } = await api[binding].attempt(operation, { n }, options);
      return [api.ran.length, error?.code];
    };
    assert.deepEqual(await tries(Api.read, 3), [3, undefined]);
    assert.deepEqual(await tries(Api.write, 2), [2, undefined]);
    assert.deepEqual(await tries(Api.read, 9), [3, "unavailable"]);
    assert.deepEqual(await tries(Api.read, 9, { retries: 0 }), [1, "unavailable"]);
    assert.deepEqual(await tries(Api.read, 0), [1, "not_found"]);
    assert.deepEqual(await tries(Api.fire, 2), [1, "unavailable"]);
  });

  test(`${binding}: authorize sees each call's origin, replays too, and keys belong to the viewer`, async () => {
    let verdict: () => string | boolean | undefined | Promise<never> = () => "ada";
    const seen: unknown[] = [];
    await using api = await start((_, { viewer }) => seen.push(viewer), {
      authorize({ operation, peer, request }) {
        assert.equal(binding === "http" ? request?.method : peer?.address, binding === "http" ? "POST" : "127.0.0.1");
        assert.equal(operation.service, "api");
        return verdict();
      },
    });
    const write = async () => (await api[binding].attempt(Api.write, { n: 1 }, { key: KEY })).error?.code;
    const codes = [];
    const broken = () => Promise.reject(new Error("Broken"));
    for (verdict of [verdict, () => "bo", () => false, () => "", () => true, () => refuse("unauthenticated"), broken]) {
      codes.push(await write());
    }
    const [denied, nameless] = ["permission_denied", "unauthenticated"];
    assert.deepEqual(codes, [undefined, undefined, denied, denied, nameless, nameless, "internal"]);
    verdict = () => true;
    await api[binding].call(Api.read, { n: 1 });
    assert.deepEqual([seen, api.service.guarded], [["ada", "bo", undefined], true]);
  });

  test(`${binding}: past maxConcurrent a call is refused, until a handler really returns`, async () => {
    const release = Promise.withResolvers<void>();
    const callers = [0, 1, 2].map(() => new AbortController());
    await using api = await start((n) => (callers[n]?.abort(), release.promise), { maxConcurrent: 2 });
    for (const n of [1, 2]) {
      await assert.rejects(api[binding].call(Api.read, { n }, { signal: callers[n].signal }), { code: "canceled" });
    }
    const full = { code: "resource_exhausted", retryable: true };
    await assert.rejects(api[binding].call(Api.read, { n: 3 }, { retries: 0 }), full);
    release.resolve();
    await api[binding].call(Api.read, { n: 4 });
    assert.deepEqual(api.ran, [1, 2, 4]);
  });

  test(`${binding}: a closing service finishes what it has and refuses the rest`, async () => {
    const [started, release] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    await using api = await start(() => (started.resolve(), release.promise));
    const pending = api[binding].call(Api.write, { n: 1 });
    await started.promise;
    const closed = api.service.close();
    await assert.rejects(api[binding].call(Api.read, { n: 2 }, { retries: 0 }), { code: "unavailable" });
    release.resolve();
    assert.deepEqual(await Promise.all([pending, closed]), [{ n: 1 }, undefined]);
  });

  test(`${binding}: a request that is wrong anywhere fails whole, and no handler runs`, async () => {
    await using api = await start();
    const good = { id: 1, op: "fire", args: { n: 1 } };
    const second = (op: object) => ({ ops: [good, { id: 2, op: "read", args: { n: 1 }, ...op }] });
    const deep = (depth: number) =>
      `{"ops":[${JSON.stringify(good)},{"id":2,"op":"echo","args":${"[".repeat(depth)}${"]".repeat(depth)}}]}`;
    const cases: [unknown, RegExp, string?][] = [
      ['{"ops":[', /^body: expected JSON/],
      [[], /^body: expected an object/],
      [{ ops: [] }, /^ops: expected an array that is not empty/],
      [{ ops: [good], meta: { deadline: 600_001 } }, /^meta\.deadline: /],
      [second({ id: 1 }), /^ops\[1\]\.id: duplicate id 1/],
      [second({ id: 0 }), /^ops\[1\]\.id: /],
      [second({ op: "constructor" }), /^ops\[1\]\.op: unknown operation/],
      [second({ op: "write" }), /^ops\[1\]\.key: /],
      [second({ simulate: true }), /^ops\[1\]: unknown member "simulate"/],
      [second({ deadline: 0.5 }), /^ops\[1\]\.deadline: /],
      [second({ args: { n: "1" } }), /^ops\[1\]\.args\.n: expected int32, found string/],
      [second({ args: {} }), /^ops\[1\]\.args\.n: expected int32, found nothing/],
      [second({ args: { n: 1, nope: 1 } }), /^ops\[1\]\.args\.nope: /],
      [second({ args: { $ref: "2" } }), /earlier/],
      [second({ id: 5, args: { $ref: "3.n" } }), /earlier/],
      [deep(65), /^ops\[1\]\.args: nested deeper than 64 levels/],
      [deep(400_000), /nested deeper|expected JSON/],
      [{ ops: Array(51).fill(good) }, /maxBatchOperations/, "resource_exhausted"],
      [second({ op: "echo", args: "x".repeat(2 ** 20) }), /maxRequestBytes/, "resource_exhausted"],
    ];
    for (const [batch, message, code = "invalid_argument"] of cases) {
      const [{ id, error }, ...rest] = await framesFor(api, batch);
      assert.deepEqual([id, error?.code, rest], [undefined, code, []], String(message));
      assert.match(error!.message, message);
    }
    assert.deepEqual(api.ran, []);
    assert.ok((await framesFor(api, deep(64)))[1].data);
  });

  test(`${binding}: a reference reads own members only, and cannot multiply a result`, async () => {
    await using api = await start(undefined, { maxRequestBytes: 4000 });
    const args = [{ $ref: "1.a.0.b" }, { $ref: "1.a.length" }, { $ref: "1.constructor" }, Array(9).fill({ $ref: "1" })];
    const frames = await framesFor(api, {
      rayfold: "9.9",
      ops: [
        ...args.map((args, index) => ({ id: index + 2, op: "echo", args })),
        { id: 1, op: "echo", args: { a: [{ b: 7 }], pad: "x".repeat(500) } },
        { id: 9, op: "read", args: { n: 1 }, deadline: 0 },
      ],
    });
    assert.deepEqual(
      frames.slice(1).map(({ data, error }) => error?.code ?? data),
      [7, "invalid_argument", "invalid_argument", "resource_exhausted", "deadline_exceeded"],
    );
    assert.deepEqual(api.ran, []);
  });
}

test("the oldest answers make room within maxReplayBytes, but a running command keeps its key", async () => {
  const release = Promise.withResolvers<void>();
  await using api = await start((n) => n === 0 && release.promise, { maxReplayBytes: 1000 });
  const write = (n: number) => api.cultnet.call(Api.write, { n }, { key: KEY + n });
  const slow = [write(0)];
  for (const n of [1, 2, 3, 4, 4, 1]) await write(n);
  slow.push(write(0));
  await write(1);
  release.resolve();
  await Promise.all(slow);
  assert.deepEqual(api.ran, [0, 1, 2, 3, 4, 1]);
});

test("an answer is replayed for 24 hours", async () => {
  await using api = await start();
  const { now } = Date;
  try {
    for (const [hours, runs] of [[0, 1], [23.9, 1], [24.1, 2]]) {
      Date.now = () => now() + hours * 3_600_000;
      await api.http.call(Api.write, { n: 1 }, { key: KEY });
      assert.equal(api.ran.length, runs);
    }
  } finally {
    Date.now = now;
  }
});

test("any batch is refused whole, or gives each operation exactly one last frame", { timeout: 60_000 }, async () => {
  await using api = await start((n) => n < 0 && refuse("not_found"));
  const handler = api.service.httpHandler({ public: true });
  const mostly = <T>(usual: fc.Arbitrary<T>) => fc.oneof({ arbitrary: usual, weight: 30 }, fc.jsonValue());
  const reference = fc.record({ $ref: fc.constantFrom("1", "1.n", "2.n", "1.x") });
  const op = fc.record({
    op: mostly(fc.constantFrom("read", "write", "fire")),
    args: mostly(fc.record({ n: fc.oneof({ arbitrary: fc.integer({ min: -1, max: 2 }), weight: 3 }, reference) })),
    key: mostly(fc.constantFrom(KEY + 1, KEY + 2, KEY + 3)),
    deadline: mostly(fc.constantFrom(undefined, 0, 1000)),
  });
  let accepted = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(op, { maxLength: 5 }), async (given) => {
      const ops = given.map((op, index) => ({ ...op, id: index + 1 }));
      const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ ops }) };
      const response = await handler(new Request("http://127.0.0.1/api", init));
      if (!response.ok) return assert.equal((await response.json()).code, "invalid_argument");
      accepted++;
      assert.deepEqual((await framesOf(response)).map(({ id, fin }) => fin && id).sort(), ops.map(({ id }) => id));
    }),
    { seed: 7, numRuns: 300 },
  );
  assert.ok(accepted > 50);
  assert.deepEqual(api.logged, []);
});
