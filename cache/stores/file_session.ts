import {
  type FileMark,
  lockFile,
  prepareTarget,
  readIfPresent,
  removeLeftovers,
  replaceFile,
  syncFolderOf,
} from "./durable_file.ts";
import { attempt, removed } from "./failures.ts";
import { encodeStore, parseStore } from "./file_format.ts";
import { EMPTY_STORE, writtenFormat } from "./formats.ts";
import type { Decide, StoreContents, StoreNews, StoreSession } from "./port.ts";
import { differences, merge } from "./sorted_records.ts";
import { PolledLock } from "./polled_lock.ts";
import { eachInSteps, inSlices, type Steps } from "../../internal/slices.ts";

/** How often a waiter tries a file's lock, as upstream does. */
export const FILE_POLL_MS = 10;
/** Records lie in the bytes of the file that was read, until they use less than this share of them. */
const MIN_LIVE_SHARE = 1 / 4;

/** A hold on one store file. */
export class FileSession implements StoreSession {
  /** What has been told or written. Undefined until there has been a file. */
  #contents: StoreContents | undefined;
  /** The bytes of a file that was read, while records lie in them. */
  #source: Uint8Array | undefined;
  /** The file that `#contents` came from or became. Without it, the next read parses whatever is there. */
  #mark: FileMark | undefined;
  #hasSwept = false;
  readonly #lock: PolledLock;

  constructor(readonly path: string, lockTimeoutMs: number) {
    this.#lock = new PolledLock(path, lockTimeoutMs, FILE_POLL_MS);
  }

  /** It takes no lock, since writers replace the file whole. */
  read(): Promise<StoreNews> {
    const { path } = this;
    return attempt("read", path, async () => {
      if (this.#mark?.isAt(path)) return { commits: [] };
      this.#forget();
      const file = await readIfPresent(path);
      if (!file && this.#contents) throw removed(path);
      if (!file) return { contents: EMPTY_STORE, commits: [] };
      try {
        const news = await inSlices(this.#adopt(file.bytes));
        this.#mark = file.mark;
        return news;
      } catch (error) {
        file.mark.release();
        throw error;
      }
    });
  }

  async write(decide: Decide): Promise<void> {
    const { path } = this;
    const target = await attempt("write", path, () => prepareTarget(path));
    using _lock = await attempt("lock", path, () => this.#lock.take(() => lockFile(`${target}.lock`, target)));
    const write = await decide(await this.read());
    if (!write) return;
    const { records, format } = this.#contents ?? EMPTY_STORE;
    const contents = await inSlices(merge(records, write.changes, write.format ?? writtenFormat(format)));
    const mark = await attempt("write", path, async () => {
      if (!this.#hasSwept) await removeLeftovers(target);
      this.#hasSwept = true;
      // Closing the old file first leaves the slow freeing of its blocks to the rename, which runs off the main thread.
      this.#forget();
      return await replaceFile(target, encodeStore(contents));
    });
    try {
      await attempt("sync the folder of", path, () => syncFolderOf(target), "not_durable");
    } catch (error) {
      this.#contents ??= EMPTY_STORE;
      mark.release();
      throw error;
    }
    this.#mark = mark;
    await inSlices(this.#keep(contents));
  }

  close(): Promise<void> {
    return Promise.resolve(this.#forget());
  }

  #forget(): void {
    this.#mark?.release();
    this.#mark = undefined;
  }

  /** Tells only what another writer changed, unless that is most of the file, so that its bytes need not be kept. */
  *#adopt(bytes: Uint8Array): Steps<StoreNews> {
    const contents = yield* parseStore(bytes, this.path, "file");
    const changes = this.#contents && (yield* differences(this.#contents, contents));
    if (!changes || changes.length > contents.records.length / 2) {
      [this.#contents, this.#source] = [contents, bytes];
      return { contents, commits: [] };
    }
    yield* eachInSteps(changes, ({ record }) => record?.detach());
    yield* this.#keep(yield* merge(this.#contents!.records, changes, contents.format));
    return { commits: changes.length > 0 ? [changes] : [] };
  }

  *#keep(contents: StoreContents): Steps {
    this.#contents = contents;
    const source = this.#source;
    if (!source) return;
    let live = 0;
    yield* eachInSteps(contents.records, (record) => record.source === source && (live += record.end - record.start));
    if (live >= source.length * MIN_LIVE_SHARE) return;
    yield* eachInSteps(contents.records, (record) => record.detach());
    this.#source = undefined;
  }
}
