/**
 * A store in an SQLite file, for frequent commits with no database server. Only this export loads `node:sqlite`.
 *
 * @module
 */

import { checkOptions, invalidOption, is, type Rules } from "../../internal/options.ts";
import { absolutePath, FILE_STORE_RULES } from "./file.ts";
import type { BackingStore } from "./port.ts";
import { SqliteSession } from "./sqlite_session.ts";

/** Options of {@linkcode sqliteStore}. */
export interface SqliteStoreOptions {
  /**
   * How long a write waits for another process to finish its commit.
   *
   * @default {30000}
   */
  readonly lockTimeoutMs?: number;
  /**
   * How much of the change log this process's commits keep. A process that falls further behind reads every record
   * again.
   *
   * @default {16777216}
   */
  readonly maxLogBytes?: number;
}

const RULES: Rules<SqliteStoreOptions> = { ...FILE_STORE_RULES, maxLogBytes: is.count };

/**
 * The store in an SQLite file, where a commit costs the same however many records there are. Processes on one machine
 * may share it, and hear of each other's commits. A missing file is empty, and is created by the first write.
 *
 * @example
 * ```ts
 * import { c, defineDocument, openCache } from "@cultwire/core";
 * import { sqliteStore } from "@cultwire/core/sqlite";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache(sqliteStore("game.db"), { documents: [Score] });
 * await cache.put(Score, "ada", { points: 3 });
 * console.log(cache.get(Score, "ada")?.points); // 3
 * ```
 */
export function sqliteStore(path: string | URL, options: SqliteStoreOptions = {}): BackingStore {
  checkOptions(options, "open a store", RULES);
  if (path === ":memory:") throw invalidOption("path", "that of a file; for a store in memory use memoryStore");
  const { lockTimeoutMs = 30_000, maxLogBytes = 16 << 20 } = options;
  const name = absolutePath(path);
  return { name, open: (wake) => Promise.resolve(new SqliteSession(name, { lockTimeoutMs, maxLogBytes }, wake)) };
}
