/** What a cache offers. */

import type { Batch } from "./batch.ts";
import type { AnyDocument, DocumentRecord, DocumentType, RawRecord } from "./document.ts";
import type { RawWriteCondition, ReplicatedChange, WriteCondition } from "./edits.ts";
import type { CacheError } from "./error.ts";
import type { SchemaResolution } from "./resolution.ts";
import type { Commit } from "./watchers.ts";
import type { StoredView } from "./stored_view.ts";

/** Options of a batch. */
export interface BatchOptions {
  /** Withdraws the write, unless its commit has begun. */
  readonly signal?: AbortSignal;
}

/** Options of a write. */
export interface WriteOptions extends BatchOptions, WriteCondition {}

/** Options of {@linkcode Cache.putRaw}. */
export interface RawWriteOptions extends BatchOptions, RawWriteCondition {}

/** A value that can be looked up. */
export type IndexValue = string | number | bigint | boolean;

/** The other end of a reference. */
export interface Reference {
  /** The index alias of the member that holds the reference, or else its name. */
  readonly role: string;
  /** The key of the record at the other end. */
  readonly key: string;
  /** That record's type. It is undefined if no record of a declared target has the key. */
  readonly document: AnyDocument | undefined;
}

/** A record that this build must not change. */
export interface ReadOnlyRecord {
  /** Its type. */
  readonly document: AnyDocument;
  /** Its key. */
  readonly key: string;
  /** The refusal that a write to it gets, which says why. */
  readonly reason: CacheError;
}

/** What this build makes of one schema in the store. */
export interface SchemaReport extends SchemaResolution {
  /** How many records have its id. */
  readonly recordCount: number;
}

/**
 * Typed documents in a store. Reads come from memory and give values that are the caller's own. Writes resolve once
 * they are durable, and those that are made together share one commit.
 */
export interface Cache extends AsyncDisposable {
  /** The types that it was opened with. */
  readonly documents: readonly AnyDocument[];
  /** The value under a key, or undefined. An unset reference, which is null, gives undefined too. */
  get<T>(document: DocumentType<T>, key: string | null): T | undefined;
  /** The values of a type. It throws if one cannot be decoded; `records` lets the others be read. */
  getAll<T>(document: DocumentType<T>): T[];
  /** The one value of a global type, or undefined. */
  getGlobal<T>(document: DocumentType<T>): T | undefined;
  /** The value with this name, or undefined. It throws if several have it. */
  getByName<T>(document: DocumentType<T>, name: string): T | undefined;
  /** The value that an index has under `value`, or undefined. It throws if there are several. */
  getByIndex<T>(document: DocumentType<T>, alias: string, value: IndexValue): T | undefined;
  /** The records with this name. */
  findByName<T>(document: DocumentType<T>, name: string): DocumentRecord<T>[];
  /** The records that an index has under `value`. */
  findByIndex<T>(document: DocumentType<T>, alias: string, value: IndexValue): DocumentRecord<T>[];
  /** The value under a key with its stamp and read-only mark, or undefined. */
  record<T>(document: DocumentType<T>, key: string): DocumentRecord<T> | undefined;
  /** The records of a type: all of them, or those under `keys`. */
  records<T>(document: DocumentType<T>, keys?: readonly string[]): DocumentRecord<T>[];
  /** The records that a type has now, each decoded when it is reached, so that they need not all be in memory. */
  scan<T>(document: DocumentType<T>): IteratorObject<DocumentRecord<T>, undefined>;
  /** The same records undecoded. Without a type it gives every record, foreign ones included. */
  rawRecords(document?: AnyDocument, keys?: readonly string[]): RawRecord[];
  /** The SHA-256 of a record as it is stored, or null if there is none. Pass it as `ifVersion` to compare and set. */
  version(document: AnyDocument, key: string): string | null;
  /** The key that the record of a global type has, or would be given. */
  globalKey(document: AnyDocument): string;
  /** What a record points at. */
  referencesFrom(document: AnyDocument, key: string): Reference[];
  /** What points at a key of this type. */
  referencesTo(document: AnyDocument, key: string): Reference[];
  /** The records that this build cannot read whole, of one type or of all. */
  readOnlyRecords(document?: AnyDocument): ReadOnlyRecord[];
  /** How each schema in the store was matched to a type, and how the two differ. */
  schemas(): SchemaReport[];
  /** Stores a value. A record that this build cannot read whole is never replaced. */
  put<T>(document: DocumentType<T>, key: string, value: NoInfer<T>, options?: WriteOptions): Promise<void>;
  /** Stores the one value of a global type. */
  putGlobal<T>(document: DocumentType<T>, value: NoInfer<T>, options?: WriteOptions): Promise<void>;
  /** Stores a payload byte for byte. It must decode, and must not lack a slot that the stored record carries. */
  putRaw(document: AnyDocument, key: string, payload: Uint8Array, options?: RawWriteOptions): Promise<void>;
  /** Stores what `change` makes of the latest value, and gives it. `change` runs once, under the store's lock. */
  update<T>(
    document: DocumentType<T>,
    key: string,
    change: (current: T | undefined) => NoInfer<T>,
    options?: WriteOptions,
  ): Promise<T>;
  /** Removes a record, unless it is read-only, and says whether there was one. */
  delete(document: AnyDocument, key: string, options?: WriteOptions): Promise<boolean>;
  /** Runs `work` once, under the store's lock, and commits all of its writes, or none if it throws. */
  batch<Result>(work: (batch: Batch) => Result, options?: BatchOptions): Promise<Result>;
  /** Repeats changes that were committed elsewhere, all or none. They replace read-only records too. */
  replicate(changes: readonly ReplicatedChange[], options?: BatchOptions): Promise<void>;
  /** Tells a listener of each commit at the moment when reads begin to see it, until the result is disposed. */
  watch(listener: (commit: Commit) => void): Disposable;
  /** What `serve` reads the records through. A wrapper of a cache passes the call on; nothing else has a use for it. */
  stored(): StoredView;
  /** Picks up what others have committed. */
  refresh(): Promise<void>;
  /** Waits for the writes under way, closes the store, and refuses any further use. */
  close(): Promise<void>;
}
