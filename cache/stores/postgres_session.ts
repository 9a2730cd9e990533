import postgres, { PostgresError, type Sql } from "postgres";
import type { StoreNews, StoreSession, StoreWrite } from "./port.ts";
import { CacheError, type CacheErrorCode } from "../error.ts";
import { CodecError } from "../codec/error.ts";
import type { PostgresStoreOptions } from "./postgres.ts";
import { type Head, Tables } from "./postgres_tables.ts";
import { printable } from "../../internal/printable.ts";
import { backoffMs } from "../../internal/timers.ts";

/** The options of `postgresStore`, checked and with the defaults filled in. */
export type PostgresSettings = Required<PostgresStoreOptions> & { readonly url: string; readonly name: string };

/** A link that dies silently brings no notification and no error, so an idle session asks this often per stall. */
const HEARTBEATS = 4;
const FIRST_RETRY_MS = 50;
const MAX_RETRY_MS = 1000;
const LOCK_NOT_AVAILABLE = "55P03";

function codeOf(cause: unknown): CacheErrorCode {
  if (cause instanceof CacheError) return cause.code;
  if (cause instanceof CodecError) return "damaged";
  return cause instanceof PostgresError && cause.code === LOCK_NOT_AVAILABLE ? "lock_timeout" : "io";
}

function failure(action: string, path: string, cause: unknown, code = codeOf(cause)): CacheError {
  // A host name with several addresses fails with an AggregateError, which has a code and no message.
  const reason = (cause as Error).message || String((cause as { code?: string }).code);
  return new CacheError(code, `Cannot ${action} ${path}: ${printable(reason)}`, { path, cause });
}

/** One connection, which reads, writes and listens, and is made again whenever it is lost. */
export class PostgresSession implements StoreSession {
  readonly #settings: PostgresSettings;
  readonly #wake: () => void;
  readonly #heartbeatMs: number;
  readonly #pool: Sql;
  /** Undefined until the first news has been told. */
  #head: Head | undefined;
  #isListening = false;
  #isClosed = false;
  /** The last position announced during a write, when it may be that write's own. Undefined between writes. */
  #announced: number | undefined;
  /** How many calls in a row have failed. */
  #failures = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;

  private constructor(settings: PostgresSettings, wake: () => void) {
    this.#settings = settings;
    this.#wake = wake;
    this.#heartbeatMs = settings.stallTimeoutMs / HEARTBEATS;
    this.#pool = postgres(settings.url, {
      max: 1,
      idle_timeout: 0,
      max_lifetime: null,
      fetch_types: false,
      backoff: FIRST_RETRY_MS / 1000,
      connect_timeout: settings.stallTimeoutMs / 1000,
      query_timeout: (settings.lockTimeoutMs + settings.stallTimeoutMs) / 1000,
      cancel_timeout: this.#heartbeatMs / 1000,
      onnotice: () => {},
      onnotify: (_channel, position) => {
        if (this.#announced === undefined) wake();
        else this.#announced = Number(position);
      },
      onclose: () => {
        this.#isListening = false;
        this.#wakeIn(backoffMs(this.#failures + 1, FIRST_RETRY_MS, MAX_RETRY_MS));
      },
    });
  }

  /** Connects, and sees to it that the tables exist. */
  static async open(settings: PostgresSettings, wake: () => void): Promise<PostgresSession> {
    let session: PostgresSession | undefined;
    try {
      session = new PostgresSession(settings, wake);
      await session.#connected((tables) => tables.ensure(settings.create));
      return session;
    } catch (cause) {
      await session?.close();
      throw failure("open", settings.name, cause);
    }
  }

  async read(): Promise<StoreNews> {
    try {
      return await this.#connected(async (tables) => {
        const followed = this.#head && await tables.follow(this.#head, []);
        if (followed) return this.#tell(followed);
        await tables.sql`begin isolation level repeatable read read only`;
        const loaded = await tables.load();
        await tables.sql`commit`;
        return this.#tell(loaded);
      });
    } catch (cause) {
      throw failure("read", this.#settings.name, cause);
    }
  }

  async write(decide: (news: StoreNews) => StoreWrite | undefined): Promise<void> {
    let step = "preparing" as "preparing" | "deciding" | "committing";
    this.#announced = 0;
    try {
      await this.#connected(async (tables) => {
        const { sql } = tables;
        if (!this.#head) await sql.batch(tables.lock());
        const news = this.#tell(this.#head && await tables.follow(this.#head, tables.lock()) || await tables.load());
        step = "deciding";
        const write = decide(news);
        step = "preparing";
        if (!write) return void await sql`rollback`;
        const { head, finish } = await tables.stage(this.#head!, write, this.#settings.maxLogBytes);
        step = "committing";
        await sql.batch(finish).catch((error) => {
          // The database has refused a statement, and so has skipped the commit that follows it.
          if (error.severity === "ERROR" && error.index < finish.length - 1) step = "preparing";
          throw error;
        });
        this.#head = head;
      });
    } catch (cause) {
      if (step === "deciding") throw cause;
      if (step === "preparing") throw failure("write", this.#settings.name, cause);
      throw failure("confirm a write to", this.#settings.name, cause, "not_durable");
    } finally {
      if (this.#announced > (this.#head?.position ?? 0)) this.#wake();
      this.#announced = undefined;
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await this.#pool.end({ timeout: 1 });
  }

  #tell({ head, ...news }: { head: Head } & Partial<StoreNews>): StoreNews {
    this.#head = head;
    return { commits: [], ...news };
  }

  #wakeIn(delayMs: number): void {
    clearTimeout(this.#timer);
    if (!this.#isClosed) this.#timer = setTimeout(this.#wake, delayMs);
  }

  async #connected<T>(work: (tables: Tables) => Promise<T>): Promise<T> {
    try {
      using sql = await this.#pool.reserve();
      try {
        const tables = new Tables(sql, this.#settings.schema);
        if (!this.#isListening) await this.#listen(tables);
        const result = await work(tables);
        this.#failures = 0;
        this.#wakeIn(this.#isListening ? this.#heartbeatMs : FIRST_RETRY_MS);
        return result;
      } catch (error) {
        await sql`rollback`.catch(() => {});
        throw error;
      }
    } catch (error) {
      this.#wakeIn(backoffMs(++this.#failures, FIRST_RETRY_MS, MAX_RETRY_MS));
      throw error;
    }
  }

  /** Readies a new connection. Plans are made once, so they must use the indexes however small the tables are yet. */
  async #listen({ sql, schema }: Tables): Promise<void> {
    const { lockTimeoutMs, stallTimeoutMs } = this.#settings;
    // It is set first, so that a close at any later moment unsets it.
    this.#isListening = true;
    await sql.batch([
      sql`
        select set_config('lock_timeout', ${lockTimeoutMs}, false),
          set_config('idle_in_transaction_session_timeout', ${stallTimeoutMs}, false),
          set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false),
          set_config('plan_cache_mode', 'force_generic_plan', false),
          set_config('enable_seqscan', 'off', false),
          set_config('jit', 'off', false)`,
      sql`listen ${sql.identifier(schema)}`,
    ]).catch((error) => {
      this.#isListening = false;
      throw error;
    });
  }
}
