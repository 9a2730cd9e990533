/**
 * A store in PostgreSQL, which caches on many machines can share. Only this export loads the `postgres` package.
 *
 * @module
 */

import { Buffer } from "node:buffer";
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

function checkRange(option: string, value: number, max: number): void {
  if (Number.isInteger(value) && value >= 1 && value <= max) return;
  throw new RangeError(`Cannot open a store: ${option} (${value}) is not a whole number from 1 to ${max}`);
}

function checkSchema(schema: string): void {
  const isText = typeof schema === "string" && schema.isWellFormed() && /^[^\0]+$/.test(schema);
  if (isText && Buffer.byteLength(schema) <= MAX_NAME_BYTES) return;
  throw new RangeError(`Cannot open a store: its schema must be text of 1 to ${MAX_NAME_BYTES} bytes, without NUL`);
}

/**
 * The store in a database, such as `postgres://user:password@host/database`. Opening it creates its tables if they are
 * missing. Each cache that opens it holds one connection, and hears of the others' commits as they happen.
 */
export function postgresStore(url: string | URL, options: PostgresStoreOptions = {}): BackingStore {
  const [, address, fragment] = /^(.*?)(?:#([^#@]*))?$/s.exec(String(url))!;
  const named = fragment ? decodeURIComponent(fragment) : undefined;
  const { schema = named ?? "cultwire", lockTimeoutMs = 30_000, stallTimeoutMs = 20_000, maxLogBytes = 64 << 20 } =
    options;
  const place = URL_PARTS.exec(String(url))?.[1];
  if (place === undefined) {
    const form = '"postgres://host:port/database", with any / ? or @ in a user name or password percent-encoded';
    throw new TypeError(`Cannot open a store: its URL must have the form ${form}`);
  }
  checkSchema(schema);
  if (schema !== (named ?? schema)) {
    throw new RangeError("Cannot open a store: its URL and its options name different schemas");
  }
  checkRange("lockTimeoutMs", lockTimeoutMs, MAX_TIMEOUT_MS);
  checkRange("stallTimeoutMs", stallTimeoutMs, MAX_TIMEOUT_MS);
  checkRange("maxLogBytes", maxLogBytes, Number.MAX_SAFE_INTEGER);
  const name = `postgres://${printable(place)} (schema ${quoted(schema)})`;
  const settings = {
    url: address,
    name,
    schema,
    create: options.create ?? true,
    lockTimeoutMs,
    stallTimeoutMs,
    maxLogBytes,
  };
  return { name, open: (wake) => PostgresSession.open(settings, wake) };
}
