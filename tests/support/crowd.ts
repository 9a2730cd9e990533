/** A server on a memory store that holds many records, for tests of load. */

import { c, type Cache, defineDocument, memoryStore, openCache, serve, type ServeOptions } from "../../mod.ts";

/** A record whose size a test can choose. */
export const Entry = defineDocument(
  "demo.entry",
  c.slots("Entry", { n: c.slot(0, c.int32), text: c.slot(1, c.string) }),
  { indexes: { n: "n" } },
);

/** Writes the records `k0`, `k1` and so on, in one commit. */
export function fill(cache: Cache, count: number, text = "") {
  return cache.batch((batch) => {
    for (let n = 0; n < count; n++) batch.put(Entry, `k${n}`, { n, text });
  });
}

/** Serves `count` records of about `bytes` each. `limits` gathers what the host is told. */
export async function startCrowded(count: number, bytes: number, options: ServeOptions = {}) {
  const cache = await openCache(memoryStore(), { documents: [Entry] });
  await fill(cache, count, "x".repeat(bytes));
  const limits: string[] = [];
  const server = await serve(cache, {
    listen: [`memory://crowded-${crypto.randomUUID()}`],
    closeTimeoutMs: 20,
    onLimit: ({ action, limit }) => limits.push(`${action} ${limit}`),
    ...options,
  });
  return {
    cache,
    server,
    limits,
    url: server.urls[0],
    [Symbol.asyncDispose]: () => server.close().then(() => cache.close()),
  };
}

/** The test option that goes with `until`. */
export const PATIENT = { timeout: 30_000 };

/** The records of a cache or a replica, in a form that can be compared. */
export function contents(records: Iterable<{ key: string; value: { n: number } }>) {
  return [...records].map(({ key, value }) => `${key}=${value.n}`).sort().join();
}
