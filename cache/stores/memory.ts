import type { BackingStore, StoreChange, StoreFormat, StoreNews, StoreSession } from "./port.ts";
import { catalogOf } from "../catalog.ts";
import { V1 } from "./formats.ts";
import type { StoredRecord } from "../stored_record.ts";

/** A session that falls further behind is given everything afresh. */
const MAX_UNTOLD_COMMITS = 1024;

interface Follower {
  readonly wake: () => void;
  /** Undefined when it must be given everything. */
  untold: (readonly StoreChange[])[] | undefined;
}

/**
 * A store that lasts as long as the value does. Caches that share it see each other's writes.
 *
 * @example
 * ```ts
 * import { c, defineDocument, memoryStore, openCache } from "@cultwire/core";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * const store = memoryStore();
 * await using first = await openCache(store, { documents: [Score] });
 * await first.put(Score, "ada", { points: 3 });
 * await using second = await openCache(store, { documents: [Score] });
 * console.log(second.get(Score, "ada")?.points); // 3
 * ```
 */
export function memoryStore(): BackingStore {
  const schemas = new Map<string, Map<string, StoredRecord>>();
  const followers = new Set<Follower>();
  let format: StoreFormat = V1;
  /** Settles when the last write so far has ended. */
  let lock: Promise<unknown> = Promise.resolve();

  function tell(follower: Follower): StoreNews {
    const commits = follower.untold;
    follower.untold = [];
    if (commits) return { commits };
    const records = [...schemas.values()].flatMap((records) => [...records.values()]);
    return { contents: { format, catalog: catalogOf(records), records }, commits: [] };
  }

  function commit(changes: readonly StoreChange[], writer: Follower): void {
    for (const { key, schemaId, record } of changes) {
      if (record) schemas.getOrInsertComputed(schemaId, () => new Map()).set(key, record);
      else schemas.get(schemaId)?.delete(key);
    }
    for (const follower of followers) {
      if (follower === writer) continue;
      if (follower.untold && follower.untold.push(changes) > MAX_UNTOLD_COMMITS) follower.untold = undefined;
      follower.wake();
    }
  }

  function open(wake: () => void): StoreSession {
    const follower: Follower = { wake, untold: undefined };
    followers.add(follower);
    return {
      read: () => Promise.resolve(tell(follower)),
      write(decide) {
        const written = lock.then(async () => {
          const write = await decide(tell(follower));
          format = write?.format ?? format;
          if (write) commit(write.changes, follower);
        });
        lock = written.catch(() => {});
        return written;
      },
      close: () => Promise.resolve(void followers.delete(follower)),
    };
  }

  return { name: "the memory store", open: (wake) => Promise.resolve(open(wake)) };
}
