import type { StoreChange, StoreContents, StoreNews, StoreSession, StoreWrite } from "./port.ts";
import { CacheError } from "../error.ts";
import { catalogOf } from "../catalog.ts";
import {
  type FileMark,
  prepareTarget,
  readIfPresent,
  removeLeftovers,
  replaceFile,
  syncFolderOf,
} from "./durable_file.ts";
import { StoreLock } from "./file_lock.ts";
import { compareRecords, decodeStore, EMPTY_STORE, encodeStore, writtenFormat } from "./file_format.ts";
import type { StoredRecord } from "../stored_record.ts";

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

/** A hold on one store file. */
export class FileSession implements StoreSession {
  #contents: StoreContents = EMPTY_STORE;
  /** The file that `#contents` came from or became. Without it, the next read starts afresh. */
  #mark: FileMark | undefined;
  #hasExisted = false;
  #hasSwept = false;
  readonly #lock: StoreLock;

  constructor(readonly path: string, lockTimeoutMs: number) {
    this.#lock = new StoreLock(lockTimeoutMs);
  }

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
    using _lock = await this.#io("lock", () => this.#lock.take(target));
    const write = decide(await this.read());
    if (!write) return;
    const records = merge(this.#contents.records, write.changes);
    const format = write.format ?? writtenFormat(this.#contents.format);
    const contents = { format, catalog: catalogOf(records), records };
    if (!this.#hasSwept) await this.#io("write", () => removeLeftovers(target));
    this.#hasSwept = true;
    // Closing the old file first leaves the slow freeing of its blocks to the rename, which runs off the main thread.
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
