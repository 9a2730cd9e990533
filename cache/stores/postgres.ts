/**
 * A store in PostgreSQL, which caches on many machines can share. Only this export loads the `postgres` package.
 *
 * @module
 */

import { Buffer } from "node:buffer";
import { checkOptions, checkValue, invalidOption, is, rule, type Rules } from "../../internal/options.ts";
import type { BackingStore } from "./port.ts";
import { PostgresSession } from "./postgres_session.ts";
import { printable, quoted } from "../../internal/printable.ts";

/** Options of {@linkcode postgresStore}. */
export interface PostgresStoreOptions {
  /**
   * The PostgreSQL schema that holds the tables, taken exactly as written. Each schema is a store of its own. The URL
   * may name it instead, as `#schema`.
   *
   * @default {"cultwire"}
   */
  readonly schema?: string;
  /**
   * Whether opening creates a store that is missing. Otherwise it fails, which catches a mistyped schema.
   *
   * @default {true}
   */
  readonly create?: boolean;
  /**
   * How long a write waits for another server to finish its commit.
   *
   * @default {30000}
   */
  readonly lockTimeoutMs?: number;
  /**
   * How long this server may stay silent in the middle of a commit before PostgreSQL drops it and frees the lock. It
   * is also how long connecting may take. Keep it above the time that your slowest batch runs for.
   *
   * @default {20000}
   */
  readonly stallTimeoutMs?: number;
  /**
   * How much of the change log this server's commits keep. A server that falls further behind reads every record again.
   *
   * @default {67108864}
   */
  readonly maxLogBytes?: number;
}

/** PostgreSQL cuts a longer name short, which would make two stores one. */
const MAX_NAME_BYTES = 63;
const MAX_TIMEOUT_MS = 1_000_000_000;
/** A further `@` is refused, since a password with a bare `/` or `?` would be taken for a host and shown as one. */
const URL_PARTS = /^postgres(?:ql)?:\/\/(?:[^/?]*@)?([^/?@]*(?:\/[^?#@]*)?)(?:[?#][^@]*)?$/;

const RULES: Rules<PostgresStoreOptions> = {
  schema: rule(
    `text of 1 to ${MAX_NAME_BYTES} bytes, without NUL`,
    (value) =>
      typeof value === "string" && value.isWellFormed() && /^[^\0]+$/.test(value) &&
      Buffer.byteLength(value) <= MAX_NAME_BYTES,
  ),
  create: is.boolean,
  lockTimeoutMs: is.whole(1, MAX_TIMEOUT_MS),
  stallTimeoutMs: is.whole(1, MAX_TIMEOUT_MS),
  maxLogBytes: is.count,
};

/** Splits a URL into what the client dials, what may be shown of it, and the schema that it names. */
function parseUrl(url: string): { address: string; place: string; named: string | undefined } {
  const [, address, fragment] = /^(.*?)(?:#([^#@]*))?$/s.exec(url)!;
  const place = URL_PARTS.exec(url)?.[1];
  try {
    if (place !== undefined) return { address, place, named: fragment ? decodeURIComponent(fragment) : undefined };
  } catch { /* A stray % is refused below. */ }
  throw invalidOption("url", 'like "postgres://host:port/database", with any / ? @ or % in its parts percent-encoded');
}

/**
 * The store in a database, such as `postgres://user:password@host/database`. Opening it creates its tables if they are
 * missing. Each cache that opens it holds one connection, and hears of the others' commits as they happen.
 *
 * @example
 * ```ts
 * import { postgresStore } from "@cultwire/core/postgres";
 *
 * // Nothing connects until the store is given to openCache, in place of a path.
 * const store = postgresStore("postgres://ada:secret@db.example/game?sslmode=verify-full", { schema: "eu" });
 * console.log(store.name); // postgres://db.example/game (schema "eu")
 * ```
 */
export function postgresStore(url: string | URL, options: PostgresStoreOptions = {}): BackingStore {
  checkOptions(options, "open a store", RULES);
  const { address, place, named } = parseUrl(String(url));
  const { create = true, lockTimeoutMs = 30_000, stallTimeoutMs = 20_000, maxLogBytes = 64 << 20 } = options;
  const schema = checkValue("schema", named ?? options.schema ?? "cultwire", RULES.schema);
  if (schema !== (options.schema ?? schema)) throw invalidOption("schema", "the one that the URL names");
  const name = `postgres://${printable(place)} (schema ${quoted(schema)})`;
  const settings = { url: address, name, schema, create, lockTimeoutMs, stallTimeoutMs, maxLogBytes };
  return { name, open: (wake) => PostgresSession.open(settings, wake) };
}
