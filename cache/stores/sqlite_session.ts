import { existsSync, statSync } from "node:fs";
import type { CacheError } from "../error.ts";
import { prepareTarget, syncFolderOf } from "./durable_file.ts";
import { failure, removed } from "./failures.ts";
import { EMPTY_STORE } from "./formats.ts";
import type { Decide, StoreChange, StoreNews, StoreSession } from "./port.ts";
import { SqliteTables } from "./sqlite_tables.ts";
import { PolledLock } from "./polled_lock.ts";
import { checkSize, type Head, stage } from "./tables.ts";
import { inSlices, nextSlice } from "../../internal/slices.ts";

/** SQLite announces nothing, so a session looks this often for others' commits. A look takes microseconds. */
const WATCH_MS = 20;
/** Commits are short, so a waiter tries often. */
const LOCK_POLL_MS = 2;

// Deno's errors carry SQLite's words, but not its codes.
const says = (error: unknown, words: RegExp): boolean => words.test((error as Error).message);
const BUSY = /^database is locked/;
const DAMAGED = /^(file is not a database|database disk image is malformed|no such (table|column))/;
const FULL = /^database or disk is full/;

function explained(action: string, path: string, cause: unknown): CacheError {
  return failure(action, path, cause, says(cause, DAMAGED) ? "damaged" : undefined);
}

/** A try at beginning a transaction, which gives undefined if another connection is in the way. */
function unlessBusy<T>(tables: SqliteTables, begin: () => T): () => T | undefined {
  return () => {
    try {
      return begin();
    } catch (error) {
      tables.rollBack();
      if (!says(error, BUSY)) throw error;
    }
  };
}

function identityOf(path: string): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats && `${stats.dev},${stats.ino}`;
}

/** One connection to an SQLite file, which is made once there is such a file. */
export class SqliteSession implements StoreSession {
  #tables: SqliteTables | undefined;
  /** The file that the connection has open. */
  #identity: string | undefined;
  /** Undefined until the tables have been read. */
  #head: Head | undefined;
  readonly #maxLogBytes: number;
  readonly #lock: PolledLock;
  readonly #timer: ReturnType<typeof setInterval>;

  constructor(readonly path: string, settings: { lockTimeoutMs: number; maxLogBytes: number }, wake: () => void) {
    this.#maxLogBytes = settings.maxLogBytes;
    this.#lock = new PolledLock(path, settings.lockTimeoutMs, LOCK_POLL_MS);
    let seen: number | boolean = false;
    this.#timer = setInterval(() => {
      const before = seen;
      try {
        seen = this.#tables?.version ?? existsSync(path);
      } catch { /* It is busy, or has a fault that the next call will report. */ }
      if (seen !== before) wake();
    }, WATCH_MS);
    this.#timer.unref();
  }

  async read(): Promise<StoreNews> {
    try {
      if (!this.#tables && !existsSync(this.path)) return { contents: EMPTY_STORE, commits: [] };
      const tables = this.#connect();
      const begin = unlessBusy(tables, () => tables.beginReading());
      const exist = begin() ?? await this.#lock.poll(begin);
      using _transaction = { [Symbol.dispose]: () => tables.rollBack() };
      return exist || this.#head ? await this.#catchUp(tables) : { contents: EMPTY_STORE, commits: [] };
    } catch (cause) {
      throw explained("read", this.path, cause);
    }
  }

  async write(decide: Decide): Promise<void> {
    const { path } = this;
    let step = "preparing" as "preparing" | "deciding" | "committing";
    // SQLite works on this thread. The pause lets sockets be served, and the writes that they bring share the commit.
    await nextSlice();
    try {
      if (!this.#tables) await prepareTarget(path);
      const tables = this.#connect();
      const begin = unlessBusy(tables, () => (tables.beginWriting(), { [Symbol.dispose]: () => tables.rollBack() }));
      if (!this.#head) await this.#create(tables, begin);
      using _transaction = await this.#lock.take(begin);
      const news = await this.#catchUp(tables);
      step = "deciding";
      const write = await decide(news);
      step = "preparing";
      if (!write) return;
      for (const change of write.changes) this.check(change);
      if (write.format) tables.setFormat(write.format);
      let head = this.#head!;
      for (const piece of stage(head, write.changes, this.#maxLogBytes)) {
        tables.store(piece);
        head = piece.head;
        if (!piece.isLast) await nextSlice();
      }
      step = "committing";
      tables.commit();
      this.#head = head;
    } catch (cause) {
      if (step === "deciding") throw cause;
      if (step === "preparing" || says(cause, FULL)) throw explained("write", path, cause);
      throw failure("confirm a write to", path, cause, "not_durable");
    }
  }

  check(change: StoreChange): void {
    checkSize(this.path, change);
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    this.#tables?.close();
    this.#tables = undefined;
    return Promise.resolve();
  }

  /** SQLite would go on committing to a file that has been removed or replaced, where nobody could find it. */
  #connect(): SqliteTables {
    if (this.#tables && identityOf(this.path) !== this.#identity) throw removed(this.path);
    if (this.#tables) return this.#tables;
    this.#tables = new SqliteTables(this.path);
    this.#identity = identityOf(this.path);
    return this.#tables;
  }

  async #create(tables: SqliteTables, begin: () => Disposable | undefined): Promise<void> {
    using _transaction = await this.#lock.take(begin);
    if (tables.exist()) return;
    tables.create();
    tables.commit();
    await syncFolderOf(this.path);
  }

  async #catchUp(tables: SqliteTables): Promise<StoreNews> {
    const { head, news } = await inSlices(tables.catchUp(this.#head));
    this.#head = head;
    return news;
  }
}
