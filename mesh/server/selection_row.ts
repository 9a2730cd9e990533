/** A record as selections see it, and lists of them in the order of their last write. */

import { CodecError } from "../../cache/codec/error.ts";
import type { AnyDocument, RawRecord } from "../../cache/document.ts";
import { indexesOf } from "../../cache/index_values.ts";
import { type HeldReference, rolesOf } from "../../cache/member_shapes.ts";

/** What can be asked about a record. One that this build cannot decode has no values and no references. */
export interface RecordFacts {
  readonly document: AnyDocument;
  readonly key: string;
  readonly record: RawRecord;
  /** Its text in each of `indexesOf(document)`. */
  readonly texts: readonly (string | undefined)[];
  /** What it points at in each of `rolesOf(document)`. */
  readonly references: readonly (readonly HeldReference[] | undefined)[];
}

/** A record in the index. */
export interface Row extends RecordFacts {
  /** Sorts it as upstream does: by last write, then schema id, then key. Rows that predate the server are below 0. */
  readonly order: number;
  /** False once it has been replaced or removed. */
  isLive: boolean;
}

const NONE: readonly never[] = [];

/** Decodes a record, if its type has indexes or references. */
export function describeRecord(document: AnyDocument, record: RawRecord): RecordFacts {
  const [indexes, roles] = [indexesOf(document), rolesOf(document)];
  let texts: RecordFacts["texts"] = NONE;
  let references: RecordFacts["references"] = NONE;
  try {
    const value = indexes.length + roles.length > 0 ? document.codec.decode(record.payload).value : undefined;
    if (indexes.length > 0) texts = indexes.map((index) => index.textOf(value));
    if (roles.length > 0) references = roles.map((role) => role.referencesIn(value));
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
  }
  return { document, key: record.key, record, texts, references };
}

/** Orders text by code point. JavaScript's own order puts U+E000 to U+FFFF after the surrogate pairs. */
export function compareCodePoints(a: string, b: string): number {
  const length = Math.min(a.length, b.length);
  for (let index = 0; index < length; index++) {
    if (a.charCodeAt(index) !== b.charCodeAt(index)) return a.codePointAt(index)! - b.codePointAt(index)!;
  }
  return a.length - b.length;
}

/** The first position in a sorted array at which `isPast` holds, or its length. */
export function firstWhere<T>(items: readonly T[], isPast: (item: T) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Rows in rising order. A new row is always the latest, so it goes at the end; dead ones are swept out in bulk. */
export class RowList {
  rows: Row[];
  /** How many are live. */
  size: number;

  constructor(rows: Row[] = []) {
    this.rows = rows;
    this.size = rows.length;
  }

  /** Adds a row that follows all the others. */
  add(row: Row): void {
    this.rows.push(row);
    this.size++;
  }

  /** Notes that one of the rows has died. */
  noteDeath(): void {
    if (this.rows.length - --this.size > this.size / 8) this.rows = this.rows.filter(({ isLive }) => isLive);
  }
}
