import type { BackingStore } from "./stores/port.ts";
import { badDeclaration } from "./codec/error.ts";
import { type AnyDocument, checkDocument } from "./document.ts";
import { FILE_STORE_RULES, type FileStoreOptions } from "./stores/file.ts";
import { toStore } from "./stores/by_path.ts";
import { quoted } from "../internal/printable.ts";
import { StoreCache } from "./engine.ts";
import type { Cache } from "./api.ts";
import { checkOptions, checkValue, is, type Rules } from "../internal/options.ts";
import { MAX_TIMER_MS } from "../internal/timers.ts";

/** Options of {@linkcode openCache}. Those of a file store apply when it is given a path. */
export interface CacheOptions extends FileStoreOptions {
  /** The types that this build reads and writes. Records of other types are kept untouched. */
  readonly documents: readonly AnyDocument[];
  /** How often to look for other processes' commits. Unset, a file is looked at only by a write or by `refresh`. */
  readonly refreshEveryMs?: number;
  /**
   * How much may wait for a commit: each write's payloads, and 512 bytes more. Past it, a write is refused as
   * `overloaded`. One write alone may be larger.
   *
   * @default {536870912}
   */
  readonly maxWaitingBytes?: number;
  /**
   * Hears of failures that have no caller: a listener that throws, or a refresh in the background that fails.
   *
   * @default {console.error}
   */
  readonly onError?: (error: unknown) => void;
}

const DOCUMENTS = { ...is.list(is.anything), must: "an array of document types" };
const CACHE_RULES: Rules<CacheOptions> = {
  ...FILE_STORE_RULES,
  documents: DOCUMENTS,
  refreshEveryMs: is.whole(1, MAX_TIMER_MS),
  maxWaitingBytes: is.count,
  onError: is.function,
};

/**
 * Opens a store, or the `.cc` file at a path. A missing file is an empty store, and is created by the first write.
 *
 * @example
 * ```ts
 * import { c, defineDocument, openCache } from "@cultwire/core";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache("scores.cc", { documents: [Score] });
 * await cache.put(Score, "ada", { points: 1 });
 * await cache.update(Score, "ada", (score) => ({ points: score!.points + 2 }));
 * console.log(cache.get(Score, "ada")?.points); // 3
 * ```
 */
export async function openCache(store: string | URL | BackingStore, options: CacheOptions): Promise<Cache> {
  checkOptions(options, "open a cache", CACHE_RULES);
  checkValue("documents", options?.documents, DOCUMENTS).forEach(checkDocument);
  const { documents, refreshEveryMs, maxWaitingBytes = 512 * 2 ** 20, onError = console.error } = options;
  const claimed = new Set<string>();
  for (const { schemaId, compatibleSchemaIds } of documents) {
    for (const id of new Set([schemaId, ...compatibleSchemaIds])) {
      if (claimed.has(id)) throw badDeclaration("documents", "distinct ids", `${quoted(id)} twice`);
      claimed.add(id);
    }
  }
  const cache = new StoreCache(toStore(store, options), Object.freeze([...documents]), onError);
  await cache.open(refreshEveryMs, maxWaitingBytes);
  return cache;
}
