import type { ReadOnlyMark } from "./codec/create.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";

/** Why the cache refused. */
export type CacheErrorCode =
  | "read_only"
  | "would_drop_slots"
  | "key_conflict"
  | "version_conflict"
  | "index_conflict"
  | "variant_conflict"
  | "not_primary"
  | "unreadable"
  | "invalid_key"
  | "invalid_stamp"
  | "unknown_document"
  | "unknown_index"
  | "incompatible_schema"
  | "migration_failed"
  | "not_empty"
  | "damaged"
  | "unsupported_format"
  | "io"
  | "lock_timeout"
  | "overloaded"
  | "nested_write"
  | "not_durable"
  | "closed";

/** What a {@linkcode CacheError} is about. */
export interface CacheErrorFacts extends ErrorOptions {
  /** The record's key, for an error about one record. */
  readonly key?: string;
  /** The store's path or name, for an error about the whole store. */
  readonly path?: string;
  /** For `read_only`: what this build leaves unread. Unset when it cannot decode the record at all. */
  readonly readOnly?: ReadOnlyMark;
  /** For `version_conflict`: the version that the write asked for, or null for no record. */
  readonly expected?: string | null;
  /** For `version_conflict`: the version that is stored, or null for no record. */
  readonly actual?: string | null;
}

/** A refused read or write. Nothing was changed, except after `not_durable`, when the write may have landed. */
export class CacheError extends CultwireError<CacheErrorCode> implements CacheErrorFacts {
  static {
    nameErrorClass(this, "CacheError");
  }

  /** Always `"CacheError"`. */
  declare readonly name: "CacheError";
  declare readonly key?: string;
  declare readonly path?: string;
  declare readonly readOnly?: ReadOnlyMark;
  declare readonly expected?: string | null;
  declare readonly actual?: string | null;

  /** Makes an error whose facts become its fields. */
  constructor(code: CacheErrorCode, message: string, facts: CacheErrorFacts = {}) {
    super(code, message, facts);
  }
}
