import { existsSync } from "node:fs";
import { quoted } from "../../internal/printable.ts";
import { catalogOf } from "../catalog.ts";
import { CacheError } from "../error.ts";
import type { StoredRecord } from "../stored_record.ts";
import { pageName, Pages, rowOf } from "./directory_pages.ts";
import {
  type FileMark,
  lockFile,
  prepareTarget,
  readIfPresent,
  removeLeftovers,
  replaceFile,
  syncFolderOf,
} from "./durable_file.ts";
import { attempt, cannotOpen, removed } from "./failures.ts";
import { encodeStore, parseStore } from "./file_format.ts";
import { FILE_POLL_MS } from "./file_session.ts";
import { DIRECTORY_V1, DIRECTORY_V4, DIRECTORY_V5, V3, writtenFormat } from "./formats.ts";
import type { Decide, StoreChange, StoreContents, StoreNews, StoreSession, StoreWrite } from "./port.ts";
import { differences, merge, storing } from "./sorted_records.ts";
import { PolledLock } from "./polled_lock.ts";
import { inSlices, type Steps } from "../../internal/slices.ts";

/** The options of `directoryStore`, checked and with the defaults filled in. */
export interface DirectorySettings {
  readonly path: string;
  readonly folder: string;
  readonly lockTimeoutMs: number;
  readonly convert: boolean;
}

const NEW_MANIFEST: StoreContents = { format: DIRECTORY_V4, catalog: [], records: [] };
/** How often a read starts over because a commit overtook it, as in C#. */
const READ_TRIES = 5;

function isWritable({ format }: StoreContents): boolean {
  return format === DIRECTORY_V4 || format === DIRECTORY_V5;
}

function* mapInSteps<T, U>(items: readonly T[], map: (item: T) => U): Steps<U[]> {
  const mapped: U[] = [];
  for (const item of items) yield void mapped.push(map(item));
  return mapped;
}

/** A hold on one directory store. It keeps the manifest, and leaves the records to its user. */
export class DirectorySession implements StoreSession {
  /** The manifest that has been told or written. Undefined until there has been one. */
  #manifest: StoreContents | undefined;
  /** The file that it came from or became. An older store has none, since its pages change on their own. */
  #mark: FileMark | undefined;
  /** Whether the folder is known to hold no garbage of killed writers, or of failed commits. */
  #isSwept = false;
  readonly #pages: Pages;
  readonly #lock: PolledLock;

  private constructor(readonly path: string, { folder, lockTimeoutMs }: DirectorySettings) {
    this.#pages = new Pages(path, folder);
    this.#lock = new PolledLock(path, lockTimeoutMs, FILE_POLL_MS);
  }

  /** Starts a session, after converting an older store if that was asked for. */
  static async open(settings: DirectorySettings): Promise<DirectorySession> {
    if (settings.convert && existsSync(settings.path)) {
      const converter = new DirectorySession(settings.path, settings);
      await converter.#convert().finally(() => converter.close());
    }
    return new DirectorySession(settings.path, settings);
  }

  /** Pages never change, so only a read that a commit has overtaken needs the lock. */
  read(): Promise<StoreNews> {
    const { path } = this;
    return attempt("read", path, async () => {
      for (let tries = 1;; tries++) {
        using _lock = tries > 1 && existsSync(this.#pages.lockPath) ? await this.#take() : undefined;
        const news = await this.#catchUp(tries > 1, tries < READ_TRIES);
        if (news) return news;
      }
    });
  }

  async write(decide: Decide): Promise<void> {
    const { path } = this;
    using _lock = await this.#takeForWriting();
    const write = await decide((await attempt("read", path, () => this.#catchUp(true, false)))!);
    this.#checkWritable();
    if (!write) return;
    const keys = new Set<string>();
    for (const change of write.changes) {
      this.check(change);
      const { key } = change;
      if (!change.record || keys.size < keys.add(key).size) continue;
      const message = `Cannot write ${path}: a directory store cannot hold ${quoted(key)} under two schemas`;
      throw new CacheError("key_conflict", message, { path, key });
    }
    // Were this killed among its first pages, they could not be told from a store that has lost its manifest.
    if (!this.#manifest) await this.#commit(NEW_MANIFEST, { changes: [] });
    await this.#commit(this.#manifest!, write);
  }

  check({ key, record }: StoreChange): void {
    if (!record?.delta) return;
    const { path } = this;
    const message = `Cannot write ${path}: ${quoted(key)} is a variant, which a directory store cannot hold`;
    throw new CacheError("unsupported_format", message, { path, key });
  }

  close(): Promise<void> {
    return Promise.resolve(this.#forget());
  }

  #forget(): void {
    this.#mark?.release();
    this.#mark = undefined;
  }

  #checkWritable(): void {
    if (!this.#manifest || isWritable(this.#manifest)) return;
    const { path } = this;
    const remedy = "stop the programs that wrote it, and open it once with directoryStore(path, { convert: true })";
    const message = `Cannot write ${path}: its format, ${this.#manifest.format}, can only be read; ${remedy}`;
    throw new CacheError("unsupported_format", message, { path });
  }

  #take(): Promise<Disposable> {
    return this.#lock.take(() => lockFile(this.#pages.lockPath, this.path));
  }

  #takeForWriting(): Promise<Disposable> {
    return attempt("lock", this.path, async () => {
      await prepareTarget(this.#pages.lockPath, this.path);
      return await this.#take();
    });
  }

  /**
   * Undefined if it must start over. `isSettled` says that no writer can be between its first pages and its first
   * manifest, and `mayRetry` that a manifest which has changed meanwhile excuses a bad page.
   */
  async #catchUp(isSettled: boolean, mayRetry: boolean): Promise<StoreNews | undefined> {
    const { path } = this;
    if (this.#mark?.isAt(path)) return { commits: [] };
    this.#forget();
    const file = await readIfPresent(path);
    if (!file) {
      if (this.#manifest) throw removed(path);
      const { length } = await this.#pages.list();
      if (length === 0) return { contents: NEW_MANIFEST, commits: [] };
      if (!isSettled || mayRetry && existsSync(path)) return undefined;
      const remedy = "restore the manifest, or move the folder away to start anew";
      throw cannotOpen("damaged", path, `it is missing, but ${this.#pages.folder} holds pages (${length}); ${remedy}`);
    }
    try {
      const manifest = await inSlices(parseStore(file.bytes, path, "directory"));
      const names = manifest.format === DIRECTORY_V1 ? await this.#pages.list() : [];
      const news = await inSlices(this.#newsIn(manifest, names));
      this.#manifest = manifest;
      if (isWritable(manifest)) this.#mark = file.mark;
      return news;
    } catch (error) {
      if (mayRetry && !file.mark.isAt(path)) return undefined;
      throw error;
    } finally {
      if (!this.#mark) file.mark.release();
    }
  }

  /** Reads only the pages whose hashes have changed. */
  *#newsIn(manifest: StoreContents, names: readonly string[]): Steps<StoreNews> {
    const { format } = manifest;
    const read = (row: StoredRecord): StoredRecord => this.#pages.read(row, format);
    const before = this.#manifest;
    const rows = before && isWritable(before) && isWritable(manifest) && (yield* differences(before, manifest));
    if (rows) {
      const changes = yield* mapInSteps(rows, (row) => row.record ? storing(read(row.record)) : row);
      return { commits: changes.length > 0 ? [changes] : [] };
    }
    if (format !== DIRECTORY_V1) {
      return { contents: { ...manifest, records: yield* mapInSteps(manifest.records, read) }, commits: [] };
    }
    const records = yield* this.#pages.readUnlisted(manifest, names);
    return { contents: { format, catalog: catalogOf(records), records }, commits: [] };
  }

  async #convert(): Promise<void> {
    using _lock = await this.#takeForWriting();
    const { contents } = (await attempt("read", this.path, () => this.#catchUp(true, false)))!;
    if (!isWritable(contents!)) await this.#commit(NEW_MANIFEST, { changes: contents!.records.map(storing) });
  }

  /** C#'s order: the pages, then the manifest, whose rename is the commit, and then the garbage. */
  async #commit(before: StoreContents, { changes, format = writtenFormat(before.format) }: StoreWrite): Promise<void> {
    const { path } = this;
    const rows = await inSlices(
      mapInSteps(changes, (change) => change.record ? storing(rowOf(change.record)) : change),
    );
    const replaced: StoredRecord[] = [];
    const manifest = await inSlices(merge(before.records, rows, format === V3 ? DIRECTORY_V5 : DIRECTORY_V4, replaced));
    const pages = changes.flatMap(({ record }, at) => record ? { record, row: rows[at].record! } : []);
    const wasSwept = this.#isSwept;
    this.#isSwept = false;
    const target = await attempt("write", path, () => prepareTarget(path));
    const mark = await attempt("write", path, async () => {
      if (!wasSwept) await removeLeftovers(target);
      await this.#pages.write(pages);
      this.#forget();
      return await replaceFile(target, encodeStore(manifest));
    });
    try {
      await attempt("sync the folder of", path, () => syncFolderOf(target), "not_durable");
    } catch (error) {
      mark.release();
      throw error;
    }
    [this.#manifest, this.#mark, this.#isSwept] = [manifest, mark, true];
    if (!wasSwept) return await this.#pages.sweep(manifest.records);
    const written = new Set(pages.map(({ row }) => pageName(row)));
    await this.#pages.remove(replaced.map(pageName).filter((name) => !written.has(name)));
  }
}
