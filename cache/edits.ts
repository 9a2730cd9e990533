/** The writes. Each checks and copies its input at once, and gives an edit that is judged under the store's lock. */

import { CacheError } from "./error.ts";
import { describeByName, type SchemaDescription } from "./catalog.ts";
import { is, type Rules } from "../internal/options.ts";
import {
  type AnyDocument,
  checkKey,
  decodeRecord,
  type DocumentType,
  encodeWhole,
  type RawRecord,
  readOnlyError,
  type Unlisted,
} from "./document.ts";
import type { Draft } from "./draft.ts";
import { decodeReplacement } from "./codec/dropped_member.ts";
import { copyPayload } from "./codec/opaque.ts";
import { quoted } from "../internal/printable.ts";
import { sha256 } from "../internal/sha256.ts";
import { isStamp, nextStamp, stampAfter } from "./stamp.ts";
import { createRecord, type StoredRecord } from "./stored_record.ts";
import type { Decoder } from "./codec/create.ts";
import { cellsOf } from "./columns.ts";
import type { HeldRecord } from "./variants.ts";

/** Changes a draft. To refuse, it throws. */
export interface Edit<Result = void> {
  (draft: Draft): Result;
  /** The size of the payload that it holds meanwhile. */
  bytes?: number;
}

function holding(payload: Uint8Array | undefined, edit: Edit): Edit {
  edit.bytes = payload?.length;
  return edit;
}

/** What a write expects to find. */
export interface WriteCondition {
  /** Refuses the write with `version_conflict` unless the record has this version. `"*"` is any, and null is no record. */
  readonly ifVersion?: string | null;
  /**
   * Sees the stored record under the store's lock. What it throws refuses the write.
   *
   * @internal
   */
  readonly guard?: (stored: RawRecord | undefined) => void;
}

/** What a raw write may say besides. */
export interface RawWriteCondition extends WriteCondition {
  /** The RFC 3339 stamp to store, instead of the time now. One that is not past the stored stamp is moved past it. */
  readonly storedAt?: string;
}

/** What a condition may hold. */
export const CONDITION_RULES: Rules<WriteCondition> = {
  ifVersion: is.either(is.string, is.oneOf(null)),
  guard: is.function,
};

/** What the condition of a raw write may hold. */
export const RAW_CONDITION_RULES: Rules<RawWriteCondition> = { ...CONDITION_RULES, storedAt: is.string };

/** A change that has been committed elsewhere. */
export interface ReplicatedChange {
  /** The record's type, or the schema id of a type that this build lacks. */
  readonly document: AnyDocument | string;
  /** The record's key. */
  readonly key: string;
  /** What was stored, or undefined if the record was removed. */
  readonly record: { readonly payload: Uint8Array; readonly storedAt: string } | undefined;
}

/** A record's content version. With no record it is null, which as a condition demands that there still be none. */
export function versionOf(record: HeldRecord | undefined): string | null {
  return record ? sha256((record.variant ?? record).encoded) : null;
}

/** Refuses the result of a function that should have finished while the lock is held. */
export function checkSynchronous<T>(result: T, caller: string): T {
  if (!(result instanceof Promise)) return result;
  // It will fail when it next uses the batch, and the caller is told why below.
  result.catch(() => {});
  throw new TypeError(`Cannot ${caller}: its function runs under the store's lock, and must not be async`);
}

const NO_CONDITION: WriteCondition = {};

/** The caller may change its options while the write waits. */
function copyOf(condition: WriteCondition | undefined): WriteCondition {
  return condition ? { ifVersion: condition.ifVersion, guard: condition.guard } : NO_CONDITION;
}

/** It is judged on the draft, so a record that a newer build wrote a moment ago is protected too. */
function findWritable(
  draft: Draft,
  document: AnyDocument,
  key: string,
  { ifVersion: expected, guard }: WriteCondition,
  codec: Decoder = document.codec,
) {
  if (draft.view.isReserved(document, key)) {
    const reason = "this node follows the primary of its shard, so write there";
    throw new CacheError("not_primary", `Cannot change ${document.name} ${quoted(key)}: ${reason}`, { key });
  }
  const stored = draft.find(document, key);
  guard?.(stored);
  const actual = expected === undefined ? undefined : versionOf(stored);
  if (actual !== expected && !(expected === "*" && stored)) {
    const reason = !stored ? "there is no such record" : expected ? "its version has changed" : "it exists already";
    const facts = { key, expected, actual };
    throw new CacheError("version_conflict", `Cannot change ${document.name} ${quoted(key)}: ${reason}`, facts);
  }
  if (!stored) return { stored, value: undefined, unlisted: undefined };
  const decoded = decodeRecord({ name: document.name, codec }, stored);
  const refusal = readOnlyError(document, decoded);
  if (refusal) throw refusal;
  draft.learn(document, stored, cellsOf(document, decoded.value));
  return { stored, value: decoded.value, unlisted: document.unlistedIn?.(decoded.value) };
}

function wouldDrop({ name }: AnyDocument, key: string, dropped: string): CacheError {
  const reason = `the stored record carries ${dropped}, which this write lacks`;
  return new CacheError("would_drop_slots", `Cannot change ${name} ${quoted(key)}: ${reason}`, { key });
}

/** Refuses a write that keeps an object, but not a property in it that this build's JSON Schema does not list. */
function checkKept(
  document: AnyDocument,
  key: string,
  before: Unlisted | undefined,
  after: Unlisted | undefined,
): void {
  for (const [path, names] of before ?? []) {
    const kept = after!.has(path) && new Set(after!.get(path));
    const lost = kept ? names.find((name) => !kept.has(name)) : undefined;
    if (lost !== undefined) throw wouldDrop(document, key, `the unlisted property ${quoted(path + lost)}`);
  }
}

function store(
  draft: Draft,
  description: SchemaDescription,
  key: string,
  stored: StoredRecord | undefined,
  payload: Uint8Array,
  stamp?: string,
): StoredRecord {
  if (stored?.delta) {
    const reason = `it is a variant of ${quoted(stored.delta.baseKey)}; change that, or delete this first`;
    throw new CacheError("variant_conflict", `Cannot change ${description.schemaName} ${quoted(key)}: ${reason}`, {
      key,
    });
  }
  const storedAt = stamp === undefined ? nextStamp(stored?.storedAt) : stampAfter(stored?.storedAt, stamp);
  const record = createRecord({ key, schemaId: description.schemaId, storedAt, payload }, draft.entryFor(description));
  draft.replace(key, stored, record);
  return record;
}

function invalidStamp(key: string): CacheError {
  return new CacheError("invalid_stamp", `Cannot store ${quoted(key)}: storedAt is not an RFC 3339 time`, { key });
}

/** Stores a value. If it `followsGlobal`, it goes under the key that the type's one record has by then, if any. */
export function put<T>(
  document: DocumentType<T>,
  given: string,
  value: T,
  condition?: WriteCondition,
  followsGlobal = false,
): Edit {
  checkKey(given);
  const expected = copyOf(condition);
  const payload = encodeWhole(document, given, value);
  const after = document.unlistedIn?.(value);
  return holding(payload, (draft) => {
    const key = followsGlobal && draft.table.list(document)[0]?.key || given;
    const { stored, unlisted } = findWritable(draft, document, key, expected);
    if (unlisted) checkKept(document, key, unlisted, after);
    store(draft, document.description, key, stored, payload);
  });
}

/** Stores a payload. */
export function putRaw(document: AnyDocument, key: string, given: Uint8Array, options: RawWriteCondition = {}): Edit {
  const [expected, { storedAt }] = [copyOf(options), options];
  checkKey(key);
  if (storedAt !== undefined && !isStamp(storedAt)) throw invalidStamp(key);
  const payload = copyPayload(given);
  const { value, against } = decodeReplacement(document.codec, payload);
  const [cells, after] = [cellsOf(document, value), document.unlistedIn?.(value)];
  return holding(payload, (draft) => {
    let dropped: string | undefined;
    const decode = (old: Uint8Array) => ({ dropped } = against(old));
    const { stored, unlisted } = findWritable(draft, document, key, expected, { shape: document.codec.shape, decode });
    if (dropped) throw wouldDrop(document, key, dropped);
    if (unlisted) checkKept(document, key, unlisted, after);
    draft.learn(document, store(draft, document.description, key, stored, payload, storedAt), cells);
  });
}

/** Stores what a function makes of the latest value. */
export function update<T>(
  document: DocumentType<T>,
  key: string,
  change: (current: T | undefined) => T,
  condition?: WriteCondition,
): Edit<T> {
  const expected = copyOf(condition);
  checkKey(key);
  return (draft) => {
    const { value, unlisted } = findWritable(draft, document, key, expected);
    const next = checkSynchronous(change(value as T), "update");
    if (unlisted) checkKept(document, key, unlisted, document.unlistedIn!(next));
    // In a batch, `change` may have written this key itself.
    store(draft, document.description, key, draft.find(document, key), encodeWhole(document, key, next));
    return next;
  };
}

/** Removes a record, and says whether there was one. */
export function remove(document: AnyDocument, key: string, condition?: WriteCondition): Edit<boolean> {
  const expected = copyOf(condition);
  return (draft) => {
    const { stored } = findWritable(draft, document, key, expected);
    if (stored) draft.replace(key, stored, undefined);
    return stored !== undefined;
  };
}

/** Repeats a change, whatever the record that it replaces holds. */
export function replicate({ document, key, record }: ReplicatedChange): Edit {
  checkKey(key);
  if (document === "") throw new CacheError("unknown_document", `Cannot store ${quoted(key)}: its schema id is empty`);
  if (record && !(typeof record.storedAt === "string" && record.storedAt)) throw invalidStamp(key);
  const copy = record && { payload: copyPayload(record.payload), storedAt: record.storedAt };
  const description = typeof document === "string" ? describeByName(document) : document.description;
  return holding(copy?.payload, (draft) => {
    const { schemaId } = description;
    const type = draft.table.documentOf({ schemaId, entry: draft.entryFor(description) });
    for (const held of draft.holders(key)) {
      if (type ? draft.table.documentOf(held) === type : held.schemaId === schemaId) {
        draft.replace(key, held, undefined);
      }
    }
    if (copy) store(draft, description, key, undefined, copy.payload, copy.storedAt);
  });
}
