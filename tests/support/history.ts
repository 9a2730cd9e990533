/** Drives clients through kills, restarts, redials and failovers on two servers with one store, and checks the history. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  c,
  defineDocument,
  defineService,
  dial,
  openCache,
  type OperationClient,
  operationClient,
  type Replica,
} from "../../mod.ts";
import { projectPath, runtimeCommand, temporaryFolder } from "./files.ts";
import { until } from "./until.ts";
import { Count, openBalancer } from "./operations.ts";

/** How often the call with a key's id has run. */
export const Runs = defineDocument("history.runs", Count);

const command = { kind: "command", input: c.string, output: Count } as const;
export const Ledger = defineService("ledger", {
  remembered: command,
  stored: command,
  keyless: { ...command, idempotent: false },
});

const FAULTS = ["kill", "restart", "cut", "failover"] as const;
const [HTTP, TCP, WS, RUDP] = [0, 1, 2, 3];

async function startServer(path: string, rudp = "rudp://127.0.0.1:0") {
  const child = spawn(...runtimeCommand(projectPath("tests/support/history_server.ts"), path, rudp), {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const urls: string[] = JSON.parse(
    String(await Promise.race([once(child.stdout, "data"), exited.then(() => assert.fail("a server did not start"))])),
  );
  return { urls, stop: (signal: "SIGKILL" | "SIGTERM") => (child.kill(signal), exited) };
}

/** Runs one history of `rounds` times each fault, in an order that the seed picks. It gives counts of what happened. */
export async function checkHistory(seed: number, rounds: number) {
  await using stack = new AsyncDisposableStack();
  const path = stack.use(temporaryFolder()).file();
  const servers = await Promise.all([startServer(path), startServer(path)]);
  stack.defer(async () => void await Promise.all(servers.map(({ stop }) => stop("SIGKILL"))));
  let state = seed, favoured = 0;
  const roll = (sides: number) => ((state = Math.imul(state, 1664525) + 1013904223 | 0) >>> 16) % sides;
  const schedule = Array.from({ length: rounds }, () => FAULTS).flat()
    .map((fault) => ({ fault, order: roll(1000), server: roll(2), calls: 10 + roll(30) })).sort((a, b) =>
      a.order - b.order
    );

  // HTTP and WebSocket go through a balancer. The TCP and RUDP clients know both servers, and fail over themselves.
  const balancers = await Promise.all([
    () => servers[roll(2)].urls[HTTP],
    () => servers[favoured].urls[WS],
    () => servers[0].urls[TCP],
    () => servers[1].urls[TCP],
  ].map(async (pick) => stack.use(await openBalancer(pick))));
  const options = { reconnect: { baseDelayMs: 10, maxDelayMs: 100 }, onError() {}, closeTimeoutMs: 100 };
  const meshes = [
    stack.use(await dial(balancers[1].at("ws"), options)),
    stack.use(await dial(balancers.slice(2).map(({ at }) => at("cultnet+tcp")), options)),
    stack.use(
      await dial(servers.map(({ urls }) => urls[RUDP]), { ...options, connectTimeoutMs: 1000, idleTimeoutMs: 1000 }),
    ),
  ];
  const replicas: Replica<{ n: number }>[] = [];
  for (const mesh of meshes) replicas.push(stack.use(await mesh.replica(Runs)));
  const clients = [operationClient(balancers[0].at("http")), ...meshes];

  const calls: { id: string; name: keyof typeof Ledger; end: "succeeded" | "refused" | "unknown"; why?: string }[] = [];
  let isRunning = true;
  async function work(client: Pick<OperationClient, "attempt">, name: keyof typeof Ledger) {
    while (isRunning) {
      const id = crypto.randomUUID();
      const { data, error } = await client.attempt(Ledger[name], id, { key: id, retries: 4, timeoutMs: 10_000 });
      const end = !error ? "succeeded" : error.outcomeUnknown ? "unknown" : "refused";
      calls.push({ id, name, end, why: error?.message ?? `it answered ${data?.n}` });
      if (error) await sleep(20);
    }
  }
  const working = Promise.all(
    clients.flatMap((client) => (["remembered", "stored", "keyless"] as const).map((name) => work(client, name))),
  );
  stack.defer(async () => void (isRunning = false, await working));

  for (const { fault, server, calls: wanted } of schedule) {
    const from = calls.length;
    await until(() => calls.slice(from).filter(({ end }) => end === "succeeded").length >= wanted);
    if (fault !== "cut") favoured = 1 - server;
    if (fault === "cut" || fault === "failover") balancers.forEach(({ cut }) => cut());
    else {
      await servers[server].stop(fault === "kill" ? "SIGKILL" : "SIGTERM");
      servers[server] = await startServer(path, servers[server].urls[RUDP]);
    }
  }
  isRunning = false;
  await working;

  // A stored command can always be asked after.
  const unknown = calls.filter(({ end }) => end === "unknown");
  for (const call of unknown.filter(({ name }) => name === "stored")) {
    assert.deepEqual(await clients[0].call(Ledger.stored, call.id, { key: call.id, repeat: true, retries: 10 }), {
      n: 1,
    });
    call.end = "succeeded";
  }
  const store = stack.use(await openCache(path, { documents: [Runs], refreshEveryMs: 20 }));
  const contents = (records: Iterable<{ key: string; value: { n: number } }>) =>
    Array.from(records, ({ key, value }) => `${key} ${value.n}`).sort().join();
  await until(() =>
    replicas.every(({ isLive, records }) => isLive && contents(records.values()) === contents(store.records(Runs)))
  );
  for (const { id, name, end, why } of calls) {
    const runs = store.get(Runs, id)?.n ?? 0, allowed = { succeeded: [1], refused: [0], unknown: [0, 1] }[end];
    assert.ok(allowed.includes(runs), `seed ${seed}: a ${name} call ran ${runs} times and ${end}: ${why}`);
  }
  const ranUnknown = unknown.filter(({ id }) => store.get(Runs, id)).length;
  return { faults: schedule.length, calls: calls.length, unknown: unknown.length, ranUnknown };
}
