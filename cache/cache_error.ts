import type { ReadOnlyMark } from "./codec.ts";

/** Why the cache refused. */
export type CacheErrorCode =
  | "read_only"
  | "would_drop_slots"
  | "key_conflict"
  | "unreadable"
  | "invalid_key"
  | "invalid_stamp"
  | "unknown_document"
  | "damaged"
  | "unsupported_format"
  | "io"
  | "lock_timeout"
  | "not_durable"
  | "closed";

/** What a {@linkcode CacheError} is about. */
export interface CacheErrorFacts extends ErrorOptions {
  /** The record's key, for an error about one record. */
  readonly key?: string;
  /** The store's path, for an error about the file. */
  readonly path?: string;
  /** For `read_only`: what this build leaves unread. Unset when it cannot decode the record at all. */
  readonly readOnly?: ReadOnlyMark;
}

/** A refused read or write. Nothing was changed, except after `not_durable`, when the write may have landed. */
export class CacheError extends Error implements CacheErrorFacts {
  override readonly name = "CacheError";
  readonly code: CacheErrorCode;
  declare readonly key?: string;
  declare readonly path?: string;
  declare readonly readOnly?: ReadOnlyMark;

  /** Makes an error whose facts become its fields. */
  constructor(code: CacheErrorCode, message: string, { cause, ...facts }: CacheErrorFacts = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    Object.assign(this, facts);
  }
}
