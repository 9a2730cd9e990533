import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { BackingStore, StoreChange, StoreContents, StoreNews, StoreSession, StoreWrite } from "./backing_store.ts";
import { CacheError } from "./cache_error.ts";
import { catalogOf } from "./catalog.ts";
import {
  type FileMark,
  prepareTarget,
  readIfPresent,
  removeLeftovers,
  replaceFile,
  syncFolderOf,
} from "./durable_file.ts";
import { StoreLock } from "./file_lock.ts";
import { compareRecords, decodeStore, EMPTY_STORE, encodeStore, writtenFormat } from "./store_format.ts";
import type { StoredRecord } from "./stored_record.ts";

/** Options of {@linkcode fileStore}. */
export interface FileStoreOptions {
  /**
   * How long a write waits for another process to release the file.
   *
   * @default {30000}
   */
  readonly lockTimeoutMs?: number;
}

/** A `.cc` file, which other processes may be writing too. A missing one is empty, and is created by the first write. */
export function fileStore(path: string | URL, { lockTimeoutMs = 30_000 }: FileStoreOptions = {}): BackingStore {
  if (!(lockTimeoutMs >= 0)) throw new RangeError(`Cannot open a store: lockTimeoutMs (${lockTimeoutMs}) is below 0`);
  const name = resolve(path instanceof URL ? fileURLToPath(path) : path);
  return { name, open: () => Promise.resolve(new FileSession(name, new StoreLock(lockTimeoutMs))) };
}

/** The store that a path names, or the store itself. */
export function toStore(given: string | URL | BackingStore, options?: FileStoreOptions): BackingStore {
  if (typeof given === "string" || given instanceof URL) return fileStore(given, options);
  if (typeof given?.open === "function") return given;
  throw new TypeError("Cannot open a store: it needs a path or a BackingStore");
}

/** Applies changes to records that are in order, comparing only a few of them for each change. */
function merge(records: readonly StoredRecord[], changes: readonly StoreChange[]): StoredRecord[] {
  const merged: StoredRecord[] = [];
  let next = 0;
  for (const change of changes.toSorted(compareRecords)) {
    let low = next;
    for (let high = records.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (compareRecords(records[middle], change) < 0) low = middle + 1;
      else high = middle;
    }
    while (next < low) merged.push(records[next++]);
    if (next < records.length && compareRecords(records[next], change) === 0) next++;
    if (change.record) merged.push(change.record);
  }
  return merged.concat(records.slice(next));
}

class FileSession implements StoreSession {
  #contents: StoreContents = EMPTY_STORE;
  /** The file that `#contents` came from or became. Without it, the next read starts afresh. */
  #mark: FileMark | undefined;
  #hasExisted = false;
  #hasSwept = false;

  constructor(readonly path: string, readonly lock: StoreLock) {}

  /** It takes no lock, since writers replace the file whole. */
  async read(): Promise<StoreNews> {
    const { path } = this;
    if (await this.#io("read", () => this.#mark?.isAt(path))) return { commits: [] };
    this.#forget();
    const file = await this.#io("read", () => readIfPresent(path));
    if (!file && this.#hasExisted) {
      // Starting again from nothing would drop every record, from memory too, and report success.
      const message = `Cannot use ${path}: it has been removed since it was read; open it again to start anew`;
      throw new CacheError("io", message, { path });
    }
    if (file) await this.#adopt(file.mark, () => decodeStore(file.bytes, path));
    return { contents: this.#contents, commits: [] };
  }

  async write(decide: (news: StoreNews) => StoreWrite | undefined): Promise<void> {
    const target = await this.#io("write", () => prepareTarget(this.path));
    using _lock = await this.#io("lock", () => this.lock.take(target));
    const write = decide(await this.read());
    if (!write) return;
    const records = merge(this.#contents.records, write.changes);
    const format = write.format ?? writtenFormat(this.#contents.format);
    const contents = { format, catalog: catalogOf(records), records };
    if (!this.#hasSwept) await this.#io("write", () => removeLeftovers(target));
    this.#hasSwept = true;
    // Now it is the rename that frees the old file's blocks, off the main thread.
    this.#forget();
    const mark = await this.#io("write", () => replaceFile(target, encodeStore(contents)));
    await this.#adopt(mark, async () => {
      await this.#io("sync the folder of", () => syncFolderOf(target), "not_durable");
      return contents;
    });
  }

  close(): Promise<void> {
    return Promise.resolve(this.#forget());
  }

  #forget(): void {
    this.#mark?.release();
    this.#mark = undefined;
  }

  /** Takes a file as the latest, unless `confirm` fails. */
  async #adopt(mark: FileMark, confirm: () => StoreContents | Promise<StoreContents>): Promise<void> {
    this.#hasExisted = true;
    this.#mark = mark;
    try {
      this.#contents = await confirm();
    } catch (error) {
      this.#forget();
      throw error;
    }
  }

  async #io<T>(action: string, work: () => T | Promise<T>, code: "io" | "not_durable" = "io"): Promise<T> {
    try {
      return await work();
    } catch (cause) {
      if (cause instanceof CacheError) throw cause;
      const { path } = this;
      throw new CacheError(code, `Cannot ${action} ${path}: ${(cause as Error).message}`, { path, cause });
    }
  }
}
