import assert from "node:assert/strict";
import { test } from "node:test";
import { dial } from "../../../mod.ts";
import { Entry, startCrowded } from "../../support/crowd.ts";
import { openSlowLink } from "../../support/slow_link.ts";

const outcome = (get: Promise<{ n: number } | undefined>) =>
  get.then((value) => value?.n, (error) => error.code ?? error.name);

test("gets that together pass the snapshot limit do not see a later delete", async () => {
  await using mesh = await startCrowded(10, 1000, { canWrite: true, maxSnapshotBytes: 4096 });
  await using client = await dial(mesh.url);
  await client.hello();
  const gets = Array.from({ length: 10 }, (_, n) => outcome(client.get(Entry, `k${n}`)));
  await client.delete(Entry, "k3");
  assert.deepEqual(await Promise.all(gets), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test("each get of a batch has its own outcome, and a denial does not say whether the record exists", async () => {
  const canRead = ({ key }: { key: string }) => key === "fault" ? assert.fail() : !["k1", "hidden"].includes(key);
  await using mesh = await startCrowded(3, 0, { canRead, maxSnapshotBytes: 4096, onError() {} });
  await mesh.cache.put(Entry, "huge", { n: 0, text: "x".repeat(5000) });
  await using client = await dial(mesh.url);
  await client.hello();
  const keys = ["k0", "k1", "hidden", "absent", "huge", "k2", "k0", "k1"];
  const denied = "read_not_authorized";
  const wanted = [0, denied, denied, undefined, "snapshot_byte_limit_exceeded", 2, 0, denied];
  const failing = assert.rejects(client.get(Entry, "fault"), /server failed/);
  assert.deepEqual(await Promise.all(keys.map((key) => outcome(client.get(Entry, key)))), wanted);
  await failing;
  for (const [index, key] of keys.entries()) assert.equal(await outcome(client.get(Entry, key)), wanted[index]);
  assert.deepEqual(await client.snapshot(Entry, { keys: ["k1"] }), []);
});

test("gets with options share a request, and each gives up by itself", async () => {
  const held = Promise.withResolvers<void>();
  let answers = 0;
  await using mesh = await startCrowded(4, 0);
  await using link = await openSlowLink(mesh.url, ({ schemaVersion }) => {
    if (schemaVersion === "cultnet.snapshot_response_raw.v0") return answers++, held.promise;
  });
  await using client = await dial(link.url);
  await client.hello();
  const stop = new AbortController();
  const [hasty, aborted, patient, bare] = [{ timeoutMs: 5 }, { signal: stop.signal }, { timeoutMs: 60_000 }, undefined]
    .map((options, n) => client.get(Entry, `k${n}`, options));
  stop.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  await assert.rejects(hasty, { name: "RequestTimeoutError" });
  held.resolve();
  assert.deepEqual([(await patient)?.n, (await bare)?.n, answers], [2, 3, 1]);
});
