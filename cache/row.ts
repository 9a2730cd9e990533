import { type Cell, cellsOf, type Role, type ValueColumn } from "./columns.ts";
import type { AnyDocument, RawRecord } from "./document.ts";
import { compareCodePoints, compareNumeric, type IndexKey } from "./index_values.ts";
import { stampOrder } from "./stamp.ts";
import type { StoredRecord } from "./stored_record.ts";

const NONE: readonly never[] = [];

/**
 * One version of a record, with what it is filed under worked out once. It copies nothing, so its payload must not be
 * changed. Its parts are getters, so it cannot be spread.
 */
export class Row implements RawRecord {
  readonly key: string;
  #order: number | undefined;
  #cells: readonly Cell[] | undefined;

  /** `stored` is exchanged for an equal record when the memory that it lies in is to be freed. */
  constructor(readonly document: AnyDocument, public stored: StoredRecord) {
    this.key = stored.key;
  }

  get schemaId(): string {
    return this.stored.schemaId;
  }

  get storedAt(): string {
    return this.stored.storedAt;
  }

  get payload(): Uint8Array {
    return this.stored.payload;
  }

  /** The length of its payload, without making a view of that. */
  get payloadLength(): number {
    const { payloadStart, end } = this.stored;
    return payloadStart < 0 ? this.payload.length : end - payloadStart;
  }

  /** Set for a variant. */
  get delta(): StoredRecord["delta"] {
    return this.stored.delta;
  }

  /** Its place among the changes since the cache was first served, from 1. Older rows are below 0, by their stamps. */
  get order(): number {
    return this.#order ??= stampOrder(this.storedAt);
  }

  set order(order: number) {
    this.#order = order;
  }

  /** What it has in each column. A record that cannot be decoded has nothing. */
  get cells(): readonly Cell[] {
    try {
      return this.#cells ??= cellsOf(this.document, this.document.codec.decode(this.payload).value);
    } catch {
      return this.#cells = NONE;
    }
  }

  set cells(cells: readonly Cell[]) {
    this.#cells ??= cells;
  }

  /** Its key in a name or an index. */
  keyIn({ position }: ValueColumn): IndexKey | undefined {
    return this.cells[position] as IndexKey | undefined;
  }

  /** The keys that it points at in a role. */
  targetsIn({ position }: Role): readonly string[] {
    return this.cells[position] as readonly string[] | undefined ?? NONE;
  }
}

/** As much of a row as its place in any order depends on. */
export type Place = Pick<Row, "order" | "schemaId" | "key" | "cells">;

/** Orders rows as upstream does: by last write, then schema id, then key. */
export function byWrite(a: Place, b: Place): number {
  return a.order - b.order || compareCodePoints(a.schemaId, b.schemaId) || compareCodePoints(a.key, b.key);
}

const valueOrders = new WeakMap<ValueColumn, typeof byWrite>();

/** Orders rows that have a value in an index: by that, then by key. An index always gets the same function. */
export function byValue(column: ValueColumn): typeof byWrite {
  const { position } = column;
  const compare = (column.numeric ? compareNumeric : compareCodePoints) as (a: Cell, b: Cell) => number;
  return valueOrders.getOrInsert(
    column,
    (a, b) =>
      compare(a.cells[position], b.cells[position]) || compareCodePoints(a.key, b.key) ||
      compareCodePoints(a.schemaId, b.schemaId),
  );
}
