/** The port between a cache and the place where its records last. */

import type { CatalogEntry } from "../catalog.ts";
import type { StoredRecord } from "../stored_record.ts";

/** The formats that are written. In v3 list elements carry ids, so it must never be relabelled as v1. */
export type StoreFormat = "cultcache.store.v1" | "cultcache.store.v3";

/** The formats of a directory store's manifest. Only v4 and v5 are written, for {@linkcode StoreFormat} v1 and v3. */
export type DirectoryFormat =
  | "cultcache.store.v1.directory"
  | "cultcache.store.v2.directory-indexed"
  | "cultcache.store.v3.directory-immutable-pages"
  | "cultcache.store.v4.directory-content-addressed-pages"
  | "cultcache.store.v5.directory-content-addressed-pages";

/** Everything in a store. */
export interface StoreContents {
  /** The format. A `legacy` file becomes v1 when it is written, and a v1 file is v2 while it holds a variant. */
  readonly format: StoreFormat | DirectoryFormat | "cultcache.store.v2" | "legacy";
  /** The catalog. A write may drop the entries that no record uses. */
  readonly catalog: readonly CatalogEntry[];
  /** The records. No two have both the same key and the same schema id. */
  readonly records: readonly StoredRecord[];
}

/** A change to the one record that has this key and this schema id. */
export interface StoreChange {
  /** The record's key. */
  readonly key: string;
  /** The record's schema id. */
  readonly schemaId: string;
  /** What is stored there from now on, with its catalog entry; undefined to remove it. */
  readonly record: StoredRecord | undefined;
}

/** What a session has not been told yet. It never includes a write of its own that succeeded. */
export interface StoreNews {
  /** Replaces all that was told before. A session's first news is this alone; any later news may have it too. */
  readonly contents?: StoreContents;
  /** The commits that follow, oldest first. Their records share no memory with others. */
  readonly commits: readonly (readonly StoreChange[])[];
}

/** What to commit, as one transaction. */
export interface StoreWrite {
  /** At most one change for each pair of key and schema id. */
  readonly changes: readonly StoreChange[];
  /** The format from now on. Unset, it stays as it is. */
  readonly format?: StoreFormat;
}

/** Says what to commit, given the latest news. The store keeps its lock until a promise has settled. */
export type Decide = (news: StoreNews) => StoreWrite | undefined | Promise<StoreWrite | undefined>;

/** One user's hold on a store. Its calls never overlap, and fail with a `CacheError`. */
export interface StoreSession {
  /** Catches up without the lock. A call that fails has told nothing. */
  read(): Promise<StoreNews>;
  /**
   * Takes the store's exclusive lock, catches up, calls `decide` once, and makes what it returns durable. The news
   * counts as told even if the write then fails. A failure changes nothing, except `not_durable`, which says that the
   * outcome is unknown: if that write did land, later news reports it like anyone else's.
   */
  write(decide: Decide): Promise<void>;
  /** Throws if the store could not hold a change. `decide` calls it, so that such a write fails alone. */
  check?(change: StoreChange): void;
  /** Releases everything that the session holds, such as files and connections. */
  close(): Promise<void>;
}

/** A place for records. It holds nothing open by itself, and any number of caches may share it. */
export interface BackingStore {
  /** What messages call it. It must hold no secret. */
  readonly name: string;
  /** Starts a session. The store may call `wake` at any time, to say that `read` may have news. */
  open(wake: () => void): Promise<StoreSession>;
}
