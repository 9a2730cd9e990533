import { fileURLToPath } from "node:url";
import { copyOut } from "./buffers.ts";
import { CacheError } from "./cache_error.ts";
import { createEntry, resolveDocument } from "./catalog.ts";
import { badDeclaration } from "./codec_error.ts";
import { CommitQueue, type Edit } from "./commit_queue.ts";
import {
  type AnyDocument,
  checkDocument,
  checkKey,
  checkKeyList,
  decodeRecord,
  type DocumentRecord,
  type DocumentType,
  type RawRecord,
  readOnlyError,
} from "./document.ts";
import { findDroppedMember } from "./dropped_member.ts";
import { FileStore } from "./file_store.ts";
import { quoted } from "./printable.ts";
import { isStamp, nextStamp } from "./stamp.ts";
import type { StoredRecord, StoreImage } from "./store_format.ts";

/** Options of {@linkcode openCache}. */
export interface CacheOptions {
  /** The types that this build reads and writes. Records of other types are kept untouched. */
  readonly documents: readonly AnyDocument[];
  /**
   * How long a write waits for another process to release the store.
   *
   * @default {30000}
   */
  readonly lockTimeoutMs?: number;
}

/** Options of a write. */
export interface WriteOptions {
  /** Withdraws the write, unless its commit has begun. */
  readonly signal?: AbortSignal;
}

/** Options of {@linkcode Cache.putRaw}. */
export interface RawWriteOptions extends WriteOptions {
  /** The RFC 3339 stamp to store, instead of the time now. */
  readonly storedAt?: string;
}

/**
 * Typed documents in a store. Reads come from memory and give values that are the caller's own. Writes resolve once
 * they are durable, and those that are made together share one commit.
 */
export interface Cache extends AsyncDisposable {
  /** The types that it was opened with. */
  readonly documents: readonly AnyDocument[];
  /** The value under a key, or undefined. */
  get<T>(document: DocumentType<T>, key: string): T | undefined;
  /** The value under a key with its stamp and read-only mark, or undefined. */
  record<T>(document: DocumentType<T>, key: string): DocumentRecord<T> | undefined;
  /** The records of a type: all of them, or those under `keys`. */
  records<T>(document: DocumentType<T>, keys?: readonly string[]): DocumentRecord<T>[];
  /** The same records undecoded. Without a type it gives every record, foreign ones included. */
  rawRecords(document?: AnyDocument, keys?: readonly string[]): RawRecord[];
  /** Stores a value. A record that this build cannot read whole is never replaced. */
  put<T>(document: DocumentType<T>, key: string, value: NoInfer<T>, options?: WriteOptions): Promise<void>;
  /** Stores a payload byte for byte. It must decode, and must not lack a slot that the stored record carries. */
  putRaw(document: AnyDocument, key: string, payload: Uint8Array, options?: RawWriteOptions): Promise<void>;
  /** Removes a record, unless it is read-only, and says whether there was one. */
  delete(document: AnyDocument, key: string, options?: WriteOptions): Promise<boolean>;
  /** Waits for the writes under way, and refuses any further use. */
  close(): Promise<void>;
}

/** Opens a `.cc` store. A missing file is an empty store, and is created by the first write. */
export async function openCache(path: string | URL, options: CacheOptions): Promise<Cache> {
  const { documents, lockTimeoutMs = 30_000 } = options ?? {};
  if (typeof path !== "string" && !(path instanceof URL)) throw new TypeError("Cannot open a cache: it needs a path");
  if (!Array.isArray(documents)) {
    throw new TypeError("Cannot open a cache: documents must be an array of document types");
  }
  documents.forEach(checkDocument);
  if (!(lockTimeoutMs >= 0)) throw new RangeError(`Cannot open a cache: lockTimeoutMs (${lockTimeoutMs}) is below 0`);
  const claimed = new Set<string>();
  for (const { name, schemaId, compatibleSchemaIds } of documents) {
    for (const id of new Set([name, schemaId, ...compatibleSchemaIds])) {
      if (claimed.has(id)) throw badDeclaration("documents", "distinct names and ids", `${quoted(id)} twice`);
      claimed.add(id);
    }
  }
  const store = new FileStore(path instanceof URL ? fileURLToPath(path) : path, lockTimeoutMs);
  await store.load();
  return new StoreCache([...documents], new CommitQueue(store));
}

/** A copy with a buffer of its own. A record lives long, and a shared buffer would stay in memory with it. */
function owned(payload: Uint8Array): Uint8Array {
  return new Uint8Array(payload);
}

class StoreCache implements Cache {
  readonly #commits: CommitQueue;
  #closed = false;

  constructor(readonly documents: readonly AnyDocument[], commits: CommitQueue) {
    this.#commits = commits;
  }

  get<T>(document: DocumentType<T>, key: string): T | undefined {
    return this.record(document, key)?.value;
  }

  record<T>(document: DocumentType<T>, key: string): DocumentRecord<T> | undefined {
    this.#admit(document);
    const stored = this.#find(this.#commits.store.image, document, key);
    return stored && decodeRecord(document, stored);
  }

  records<T>(document: DocumentType<T>, keys?: readonly string[]): DocumentRecord<T>[] {
    return this.#select(document, keys).map((stored) => decodeRecord(document, stored));
  }

  rawRecords(document?: AnyDocument, keys?: readonly string[]): RawRecord[] {
    return this.#select(document, keys).map(({ key, schemaId, storedAt, payload }) => (
      { key, schemaId, storedAt, payload: copyOut(payload, 0, payload.length) }
    ));
  }

  async put<T>(document: DocumentType<T>, key: string, value: T, options: WriteOptions = {}): Promise<void> {
    this.#admit(document);
    const payload = owned(document.codec.encode(value));
    await this.#commits.add(this.#replacing(document, key, payload), options.signal);
  }

  async putRaw(document: AnyDocument, key: string, given: Uint8Array, options: RawWriteOptions = {}): Promise<void> {
    this.#admit(document);
    const { storedAt, signal } = options;
    if (storedAt !== undefined && !isStamp(storedAt)) {
      throw new CacheError("invalid_stamp", `Cannot store ${quoted(key)}: storedAt is not an RFC 3339 time`, { key });
    }
    document.codec.decode(given);
    const payload = owned(given);
    const edit = this.#replacing(document, key, payload, storedAt, (stored) => {
      const dropped = findDroppedMember(document.codec.shape, stored.payload, payload);
      if (!dropped) return;
      const reason = `the stored record carries ${dropped.name} (key ${
        JSON.stringify(dropped.key)
      }), which this write lacks`;
      throw new CacheError("would_drop_slots", `Cannot change ${document.name} ${quoted(key)}: ${reason}`, { key });
    });
    await this.#commits.add(edit, signal);
  }

  async delete(document: AnyDocument, key: string, options: WriteOptions = {}): Promise<boolean> {
    this.#admit(document);
    return await this.#commits.add((draft) => {
      const stored = this.#findWritable(draft, document, key);
      if (!stored) return false;
      const rest = draft.records.get(key)!.filter((other) => other !== stored);
      if (rest.length > 0) draft.records.set(key, rest);
      else draft.records.delete(key);
      return true;
    }, options.signal);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#commits.settled();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #admit(document: AnyDocument | undefined): void {
    if (this.#closed) throw new CacheError("closed", "Cannot use the cache: it is closed");
    if (document && !this.documents.includes(document)) {
      checkDocument(document);
      throw new CacheError("unknown_document", `Cannot use ${document.name}: it is not among the cache's documents`);
    }
  }

  #find(image: StoreImage, document: AnyDocument, key: string): StoredRecord | undefined {
    let found: StoredRecord | undefined;
    for (const stored of image.records.get(key) ?? []) {
      if (resolveDocument(this.documents, stored.schemaId, stored.entry) !== document) continue;
      if (found) {
        const reason = `it is stored under both ${quoted(found.schemaId)} and ${quoted(stored.schemaId)}`;
        throw new CacheError("key_conflict", `Cannot use ${document.name} ${quoted(key)}: ${reason}`, { key });
      }
      found = stored;
    }
    return found;
  }

  #select(document: AnyDocument | undefined, keys: readonly string[] | undefined): StoredRecord[] {
    this.#admit(document);
    checkKeyList(keys);
    const { image } = this.#commits.store;
    const wanted = keys ? [...new Set(keys)] : [...image.records.keys()];
    return wanted.flatMap((key) => (document ? this.#find(image, document, key) : image.records.get(key)) ?? []);
  }

  /** It is judged on the draft, so a record that a newer build wrote a moment ago is protected too. */
  #findWritable(draft: StoreImage, document: AnyDocument, key: string): StoredRecord | undefined {
    const stored = this.#find(draft, document, key);
    const refusal = stored && readOnlyError(document, decodeRecord(document, stored));
    if (refusal) throw refusal;
    return stored;
  }

  #replacing(
    document: AnyDocument,
    key: string,
    payload: Uint8Array,
    storedAt?: string,
    checkStored?: (stored: StoredRecord) => void,
  ): Edit {
    checkKey(key);
    const { name, schemaId } = document;
    return (draft) => {
      const sharing = draft.records.get(key);
      const stored = this.#findWritable(draft, document, key);
      if (stored) checkStored?.(stored);
      else if (sharing) {
        const reason = `the key belongs to a record of ${quoted(sharing[0].entry.schemaName)}`;
        throw new CacheError("key_conflict", `Cannot store ${name} ${quoted(key)}: ${reason}`, { key });
      }
      const entry = draft.catalog.get(schemaId) ?? createEntry(document);
      const record = { key, schemaId, storedAt: storedAt ?? nextStamp(stored?.storedAt), payload, entry };
      draft.catalog.set(schemaId, entry);
      draft.records.set(key, sharing?.map((other) => other === stored ? record : other) ?? [record]);
      return true;
    };
  }
}
