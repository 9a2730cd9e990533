import postgres, { PostgresError, type Sql } from "postgres";
import { backoffMs } from "../../internal/timers.ts";
import type { CacheError } from "../error.ts";
import { attempt, failure } from "./failures.ts";
import type { Decide, StoreChange, StoreNews, StoreSession } from "./port.ts";
import { type Link, probe, Tables, type TableSettings } from "./postgres_tables.ts";
import { secure } from "./postgres_tls.ts";
import { checkSize, type Head, type Progress, stage } from "./tables.ts";

/** The options of `postgresStore`, checked and with the defaults filled in. */
export interface PostgresSettings extends TableSettings {
  readonly url: string;
  readonly name: string;
  readonly create: boolean;
  readonly maxLogBytes: number;
}

/** A link that dies silently brings no notification and no error, so an idle session asks this often per stall. */
const HEARTBEATS = 4;
/** A pooler may pass on no notification, so behind one an idle session asks this often. */
const POLL_MS = 25;
const FIRST_RETRY_MS = 50;
const MAX_RETRY_MS = 1000;
/** This much of the log fits in a socket's buffer, so the database can send it to a client that has stopped reading. */
const BUFFERED_LOG_BYTES = 64 * 1024;
/** How often a write gives the lock back to catch up without it, before it catches up with it. */
const UNLOCKED_CATCH_UPS = 3;
const LOCK_NOT_AVAILABLE = "55P03";
const INVALID_COLUMN_REFERENCE = "42P10";

function explained(action: string, name: string, cause: unknown): CacheError {
  const code = cause instanceof PostgresError ? cause.code : undefined;
  const error = failure(action, name, cause, code === LOCK_NOT_AVAILABLE ? "lock_timeout" : undefined);
  if (code === INVALID_COLUMN_REFERENCE) error.message += "; open it once as the tables' owner, which migrates them";
  return error;
}

/** Whether the database has refused a statement, and so has not committed. A lost link or a cancel may come after. */
function isRefusal(error: unknown): boolean {
  return error instanceof PostgresError && error.severity === "ERROR" && !/^(08|57)/.test(error.code);
}

function joined(earlier: Progress | undefined, { head, news }: Progress): Progress {
  if (!earlier || news.contents) return { head, news };
  return { head, news: { ...earlier.news, commits: [...earlier.news.commits, ...news.commits] } };
}

/** One connection, which reads, writes and listens, and is made again whenever it is lost. */
export class PostgresSession implements StoreSession {
  readonly #settings: PostgresSettings;
  readonly #wake: () => void;
  readonly #pool: Sql;
  /** Undefined until the first news has been told. */
  #head: Head | undefined;
  /** Undefined while the connection is new or lost. */
  #link: Promise<Link> | undefined;
  #isClosed = false;
  /** The last position announced during a write, when it may be that write's own. Undefined between writes. */
  #announced: number | undefined;
  /** The database's warning that the commit under way has not reached a synchronous standby. */
  #unreplicated: Error | undefined;
  /** How many calls in a row have failed. */
  #failures = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;

  private constructor(settings: PostgresSettings, wake: () => void) {
    this.#settings = settings;
    this.#wake = wake;
    this.#pool = postgres(settings.url, {
      max: 1,
      idle_timeout: 0,
      max_lifetime: null,
      fetch_types: false,
      backoff: FIRST_RETRY_MS / 1000,
      connect_timeout: settings.stallTimeoutMs / 1000,
      query_timeout: (settings.lockTimeoutMs + settings.stallTimeoutMs) / 1000,
      cancel_timeout: settings.stallTimeoutMs / HEARTBEATS / 1000,
      onnotice: ({ routine, message, detail }) => {
        // Its words depend on the server's language, and its code is that of any warning.
        if (routine === "SyncRepWaitForLSN") this.#unreplicated = new Error(`${message}. ${detail}`);
      },
      onnotify: (_channel, position) => {
        if (this.#announced === undefined) wake();
        else this.#announced = Number(position);
      },
      onclose: () => {
        this.#link = undefined;
        this.#wakeIn(backoffMs(this.#failures + 1, FIRST_RETRY_MS, MAX_RETRY_MS));
      },
    });
    secure(this.#pool, settings.url);
  }

  /** Connects, and sees to it that the tables exist. */
  static async open(settings: PostgresSettings, wake: () => void): Promise<PostgresSession> {
    const session = await attempt("open", settings.name, () => new PostgresSession(settings, wake));
    try {
      await session.#connected((tables) => tables.ensure(settings.create));
      return session;
    } catch (cause) {
      await session.close();
      throw explained("open", settings.name, cause);
    }
  }

  async read(): Promise<StoreNews> {
    try {
      return this.#tell(await this.#connected((tables) => this.#catchUp(tables, this.#head)));
    } catch (cause) {
      throw explained("read", this.#settings.name, cause);
    }
  }

  async write(decide: Decide): Promise<void> {
    const { name, maxLogBytes } = this.#settings;
    let step = "preparing" as "preparing" | "deciding" | "committing";
    this.#announced = 0;
    try {
      await this.#connected(async (tables, link) => {
        const news = this.#tell(await this.#lock(tables, link));
        step = "deciding";
        const write = await decide(news);
        step = "preparing";
        if (!write) return void await tables.run("rollback");
        for (const change of write.changes) this.check(change);
        this.#unreplicated = undefined;
        for (const piece of stage(this.#head!, write.changes, maxLogBytes)) {
          const statements = await tables.storing(piece, write.format);
          if (piece.isLast) step = "committing";
          await tables.run(statements);
          if (this.#unreplicated) throw this.#unreplicated;
          if (piece.isLast) this.#head = piece.head;
        }
      });
    } catch (cause) {
      if (step === "deciding") throw cause;
      if (step === "preparing" || isRefusal(cause)) throw explained("write", name, cause);
      throw failure("confirm a write to", name, cause, "not_durable");
    } finally {
      if (this.#announced > (this.#head?.position ?? 0)) this.#wake();
      this.#announced = undefined;
    }
  }

  check(change: StoreChange): void {
    checkSize(this.#settings.name, change);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await this.#pool.end({ timeout: 1 });
  }

  #tell({ head, news }: Progress): StoreNews {
    this.#head = head;
    return news;
  }

  async #catchUp(tables: Tables, head: Head | undefined): Promise<Progress> {
    return head && await tables.follow(head) || await tables.load();
  }

  /** Takes the lock and catches up. A reload, or a read in which a frozen server would go unnoticed, is done without. */
  async #lock(tables: Tables, { timesOutSends }: Link): Promise<Progress> {
    let progress = this.#head ? undefined : await tables.load();
    for (let tries = 0;; tries++) {
      const head = progress?.head ?? this.#head!;
      const isLast = tries === UNLOCKED_CATCH_UPS;
      const rest = await tables.follow(head, true, timesOutSends || isLast ? Infinity : BUFFERED_LOG_BYTES);
      if (rest || isLast) return joined(progress, rest ?? await tables.load(true));
      await tables.run("rollback");
      progress = joined(progress, await this.#catchUp(tables, head));
    }
  }

  #wakeIn(delayMs: number): void {
    clearTimeout(this.#timer);
    if (!this.#isClosed) this.#timer = setTimeout(this.#wake, delayMs);
  }

  async #connected<T>(work: (tables: Tables, link: Link) => Promise<T>): Promise<T> {
    try {
      using sql = await this.#pool.reserve();
      const link = await (this.#link ??= probe(sql).then(async (link) => {
        if (!link.isPooled) await new Tables(sql, this.#settings, link).listen();
        return link;
      })).catch((error) => {
        this.#link = undefined;
        throw error;
      });
      try {
        const result = await work(new Tables(sql, this.#settings, link), link);
        this.#failures = 0;
        this.#wakeIn(link.isPooled || !this.#link ? POLL_MS : this.#settings.stallTimeoutMs / HEARTBEATS);
        return result;
      } catch (error) {
        await sql.unsafe("rollback").catch(() => {});
        throw error;
      }
    } catch (error) {
      this.#wakeIn(backoffMs(++this.#failures, FIRST_RETRY_MS, MAX_RETRY_MS));
      throw error;
    }
  }
}
