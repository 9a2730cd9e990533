/**
 * A process that makes COUNT commits to STORE, which it creates as a KIND, if that is given. Each adds a record named PREFIX-n and counts it in `total`, and its key
 * is printed once it is stored. If one fails, it prints the error and what the cache then holds, as JSON.
 */

import process from "node:process";
import { type CacheError, openCache } from "../../cache/mod.ts";
import { type StoreKind, storeOfKind } from "../../cache/stores/kinds.ts";
import { Counter } from "./notes.ts";

const [path, prefix, count, kind] = process.argv.slice(2);
await using cache = await openCache(kind ? await storeOfKind(kind as StoreKind, path) : path, { documents: [Counter] });
try {
  for (let index = 0; index < Number(count); index++) {
    await cache.batch((batch) => {
      batch.put(Counter, `${prefix}-${index}`, { count: index });
      batch.update(Counter, "total", (total) => ({ count: (total?.count ?? 0) + 1 }));
    });
    console.log(`${prefix}-${index}`);
  }
} catch (error) {
  const { code, message } = error as CacheError;
  console.log(JSON.stringify({ code, message, keys: cache.rawRecords().map(({ key }) => key) }));
}
