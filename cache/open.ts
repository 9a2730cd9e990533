import type { BackingStore } from "./stores/port.ts";
import { badDeclaration } from "./codec/error.ts";
import { type AnyDocument, checkDocument } from "./document.ts";
import { type FileStoreOptions, toStore } from "./stores/file.ts";
import { quoted } from "../internal/printable.ts";
import { StoreCache } from "./engine.ts";
import type { Cache } from "./api.ts";

/** Options of {@linkcode openCache}. Those of a file store apply when it is given a path. */
export interface CacheOptions extends FileStoreOptions {
  /** The types that this build reads and writes. Records of other types are kept untouched. */
  readonly documents: readonly AnyDocument[];
  /** How often to look for other processes' commits. Unset, a file is looked at only by a write or by `refresh`. */
  readonly refreshEveryMs?: number;
  /**
   * Hears of failures that have no caller: a listener that throws, or a refresh in the background that fails.
   *
   * @default {console.error}
   */
  readonly onError?: (error: unknown) => void;
}

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Opens a store, or the `.cc` file at a path. A missing file is an empty store, and is created by the first write. */
export async function openCache(store: string | URL | BackingStore, options: CacheOptions): Promise<Cache> {
  const backing = toStore(store, options ?? {});
  const { documents, refreshEveryMs, onError = console.error } = options ?? {};
  if (!Array.isArray(documents)) {
    throw new TypeError("Cannot open a cache: documents must be an array of document types");
  }
  documents.forEach(checkDocument);
  const claimed = new Set<string>();
  for (const { schemaId, compatibleSchemaIds } of documents) {
    for (const id of new Set([schemaId, ...compatibleSchemaIds])) {
      if (claimed.has(id)) throw badDeclaration("documents", "distinct ids", `${quoted(id)} twice`);
      claimed.add(id);
    }
  }
  if (refreshEveryMs !== undefined && !(refreshEveryMs >= 1 && refreshEveryMs <= MAX_TIMER_MS)) {
    throw new RangeError(`Cannot open a cache: refreshEveryMs (${refreshEveryMs}) is not from 1 to ${MAX_TIMER_MS}`);
  }
  const cache = new StoreCache(backing, Object.freeze([...documents]), onError);
  await cache.open(refreshEveryMs);
  return cache;
}
