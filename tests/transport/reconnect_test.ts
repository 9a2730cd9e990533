import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  connect,
  createReconnectPolicy,
  listen,
  ReconnectController,
  reconnectDelayMs,
  redial,
  stayConnected,
  type TransportError,
} from "../../transport/mod.ts";
import { next } from "../support/rudp_sockets.ts";
import { drain, listenOn, TLS, TRUST } from "../support/transports.ts";

const policy = { baseDelayMs: 2, maxDelayMs: 8, maxJitterMs: 0 };

test("the default policy doubles from 1 s to 30 s, and clamps jitter to 250 ms", () => {
  const standard = createReconnectPolicy();
  assert.deepEqual(standard, {
    schemaVersion: "cultnet.reconnect_policy.v0",
    policyId: "default",
    baseDelayMs: 1000,
    maxDelayMs: 30_000,
    maxJitterMs: 250,
  });
  assert.deepEqual([0, 1, 2, 5, 6, 5000].map((attempt) => reconnectDelayMs(standard, attempt)), [
    1000,
    1000,
    2000,
    16_000,
    30_000,
    30_000,
  ]);
  assert.deepEqual([-5, 17.9, 999].map((jitter) => reconnectDelayMs(standard, 9, jitter)), [30_000, 30_017, 30_250]);
  assert.equal(reconnectDelayMs(createReconnectPolicy({ baseDelayMs: 0 }), 5000), 0);
  for (const [option, value] of [["baseDelayMs", -1], ["maxDelayMs", NaN], ["maxJitterMs", 0.5], ["maxAttempts", 0]]) {
    assert.throws(() => createReconnectPolicy({ [option]: value }), { code: "invalid_option", option });
  }
});

test("the controller schedules each retry, is exhausted after maxAttempts, and starts afresh on reset", () => {
  const controller = new ReconnectController({ maxAttempts: 2 });
  assert.ok(controller.canAttempt(0));
  assert.deepEqual(controller.recordFailure(10_000), {
    attempt: 1,
    shouldRetry: true,
    delayMs: 1000,
    nextAttemptAtMs: 11_000,
  });
  assert.deepEqual([controller.canAttempt(10_999), controller.canAttempt(11_000)], [false, true]);
  assert.deepEqual(controller.recordFailure(11_000, 17), {
    attempt: 2,
    shouldRetry: true,
    delayMs: 2017,
    nextAttemptAtMs: 13_017,
  });
  assert.deepEqual(controller.recordFailure(14_000), {
    attempt: 2,
    shouldRetry: false,
    delayMs: 0,
    nextAttemptAtMs: undefined,
  });
  assert.deepEqual([controller.isExhausted, controller.canAttempt(1e9)], [true, false]);
  controller.reset();
  assert.deepEqual([controller.attempt, controller.nextAttemptAtMs, controller.canAttempt(0)], [0, undefined, true]);
});

test("any run of failures and resets keeps the controller within its policy", async () => {
  const policies = fc.record({
    baseDelayMs: fc.nat(5000),
    maxDelayMs: fc.nat(60_000),
    maxJitterMs: fc.nat(500),
    maxAttempts: fc.integer({ min: 1, max: 40 }),
  });
  const steps = fc.array(fc.option(fc.integer({ min: -100, max: 1000 }), { freq: 20 }), { maxLength: 60, size: "max" });
  await fc.assert(
    fc.property(policies, steps, (policy, jitters) => {
      const controller = new ReconnectController(policy);
      let failures = 0;
      for (const [now, jitter] of jitters.entries()) {
        if (jitter === null) {
          controller.reset();
          failures = 0;
          continue;
        }
        const { attempt, shouldRetry, delayMs } = controller.recordFailure(now, jitter);
        assert.deepEqual([attempt, shouldRetry], [
          Math.min(++failures, policy.maxAttempts),
          failures <= policy.maxAttempts,
        ]);
        assert.ok(delayMs >= 0 && delayMs <= policy.maxDelayMs + policy.maxJitterMs);
        assert.deepEqual([controller.canAttempt(now + delayMs - 1), controller.canAttempt(now + delayMs)], [
          false,
          shouldRetry,
        ]);
      }
    }),
    { seed: 1 },
  );
});

test("redial waits longer after each failure, and can take addresses in turn", async () => {
  await using listener = await listenOn("memory");
  const urls = ["memory://a", "memory://b", "memory://c", "memory://d", listener.url], delays: number[] = [];
  const start = performance.now();
  await redial((signal, earlier) => connect(urls[earlier], { signal }), {
    policy,
    onRetry: (_, { delayMs }) => delays.push(delayMs),
  });
  assert.deepEqual(delays, [2, 4, 8, 8]);
  assert.ok(performance.now() - start >= 15);
  await next(listener);
});

test("redial throws the last error once exhausted, and at once for one that cannot pass", async () => {
  const fail = (_: AbortSignal, earlier: number) => Promise.reject(new Error(`attempt ${earlier}`));
  const twice = { ...policy, maxAttempts: 2 };
  await assert.rejects(redial(fail, { policy: twice }), { message: "attempt 2" });
  await assert.rejects(redial(fail, { policy: twice, after: new Error("lost") }), { message: "attempt 1" });
  await assert.rejects(redial(fail, { shouldRetry: () => false }), { message: "attempt 0" });
  await assert.rejects(redial(() => connect("nonsense")), { code: "invalid_url" });
});

test("a signal stops redial in a wait or in an attempt", async () => {
  const waiting = redial(() => Promise.reject(new Error()), {
    policy: { baseDelayMs: 30_000 },
    signal: AbortSignal.timeout(10),
  });
  await assert.rejects(waiting, { name: "TimeoutError" });
  const attempt = (signal: AbortSignal) =>
    new Promise((_, reject) => signal.onabort = () => reject(new Error("cut short")));
  const stop = new AbortController(), attempting = redial(attempt, { signal: stop.signal });
  stop.abort();
  await assert.rejects(attempting, { name: "AbortError" });
});

for (const scheme of ["rudp", "cultnet+tcp", "ws", "wss", "memory"]) {
  test(`${scheme}: stayConnected outlasts a restart of the listener, and its signal closes the connection`, async () => {
    const first = await listenOn(scheme), stop = new AbortController(), refused = Promise.withResolvers<void>();
    const retries: number[] = [];
    let sessions = 0;
    const stopped = assert.rejects(
      stayConnected(first.url, async (connection) => {
        await connection.send("schema", Uint8Array.of(++sessions));
        await drain(connection);
      }, {
        ...TRUST,
        policy,
        connectTimeoutMs: scheme === "rudp" ? 300 : 4000,
        signal: stop.signal,
        onRetry: (_, { attempt }) => retries.push(attempt) === 2 && refused.resolve(),
      }),
      { name: "AbortError" },
    );
    assert.equal((await next(await next(first))).payload[0], 1);
    await first.close();
    await refused.promise;
    await using second = await listen(first.url, TLS);
    const server = await next(second);
    assert.equal((await next(server)).payload[0], 2);
    stop.abort();
    assert.deepEqual(await drain(server), []);
    await stopped;
    assert.deepEqual(retries.slice(0, 2), [1, 2]);
  });
}

test("when a link dies with frames undelivered, flush rejects and stayConnected opens a new one", async () => {
  await using listener = await listenOn("rudp", { maxUnreadBytes: 1 });
  const mine = new Error("not the transport's"), codes: string[] = [];
  let sessions = 0;
  const staying = stayConnected(listener.url, async (connection) => {
    if (++sessions === 2) throw mine;
    for (let sent = 0; sent < 3; sent++) await connection.send("schema", new Uint8Array(100_000));
    await connection.flush();
  }, { policy, stallTimeoutMs: 200, onRetry: (error) => codes.push((error as TransportError).code) });
  await assert.rejects(staying, mine);
  assert.deepEqual(codes, ["stalled"]);
});
