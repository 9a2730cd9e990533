/** The one index of a type's records, which serves lookups, unique checks and a server's selections. */

import type { Column, ValueColumn } from "./columns.ts";
import type { AnyDocument } from "./document.ts";
import { compareCodePoints, compareNumeric, type IndexKey } from "./index_values.ts";
import type { RecordTable } from "./record_table.ts";
import { byWrite, Row } from "./row.ts";
import { SortedList } from "./sorted_list.ts";
import type { StoredRecord } from "./stored_record.ts";

/** One arrangement of a type's rows. */
interface Filing {
  add(row: Row): unknown;
  delete(row: Row): unknown;
}

/** The rows under each key of one column. */
export class Postings implements Filing {
  /** Most keys have one row, and a collection for each would outweigh the records. */
  readonly #rows = new Map<IndexKey, Row | Set<Row> | SortedList<Row>>();

  /** Only selections need a key's rows in write order, which takes a look at every stamp. */
  constructor(readonly column: Column, readonly isOrdered: boolean) {}

  /** The keys that have rows. */
  keys(): Iterable<IndexKey> {
    return this.#rows.keys();
  }

  /** The rows under a key. */
  get(key: IndexKey | undefined): Row[] {
    const rows = this.#rows.get(key!);
    return rows instanceof Row ? [rows] : rows instanceof SortedList ? rows.slice() : [...rows ?? []];
  }

  /** The same in write order, without a copy. It must be ordered. */
  list(key: IndexKey): SortedList<Row> | undefined {
    const rows = this.#rows.get(key);
    return rows instanceof Row ? new SortedList<Row>(byWrite).add(rows) : rows as SortedList<Row> | undefined;
  }

  add(row: Row): void {
    for (const key of this.#keysOf(row)) {
      const rows = this.#rows.get(key);
      if (!rows) this.#rows.set(key, row);
      else if (!(rows instanceof Row)) rows.add(row);
      else this.#rows.set(key, (this.isOrdered ? new SortedList<Row>(byWrite) : new Set<Row>()).add(rows).add(row));
    }
  }

  delete(row: Row): void {
    for (const key of this.#keysOf(row)) {
      const rows = this.#rows.get(key);
      if (!(rows instanceof Row)) rows?.delete(row);
      if (rows instanceof Row ? rows === row : rows?.size === 0) this.#rows.delete(key);
    }
  }

  #keysOf(row: Row): readonly IndexKey[] {
    const cell = row.cells[this.column.position];
    return typeof cell === "object" ? cell : cell === undefined ? [] : [cell];
  }
}

/** The rows that have a value in one index, in the order of those values and then of their keys. */
class ValueOrder extends SortedList<Row> {
  constructor(readonly column: ValueColumn) {
    const compare = (column.numeric ? compareNumeric : compareCodePoints) as typeof compareNumeric;
    super((a, b) =>
      compare(a.keyIn(column)!, b.keyIn(column)!) || compareCodePoints(a.key, b.key) ||
      compareCodePoints(a.schemaId, b.schemaId)
    );
  }

  override add(row: Row): this {
    return row.keyIn(this.column) === undefined ? this : super.add(row);
  }

  override delete(row: Row): void {
    if (row.keyIn(this.column) !== undefined) super.delete(row);
  }
}

/** Each arrangement is built when it is first asked for, and kept up to date from then on. */
export class TypeIndex {
  /** The committed records that have been given a row. */
  readonly #rows = new Map<StoredRecord, Row>();
  readonly #postings = new Map<Column, Postings>();
  readonly #sorted = new Map<ValueColumn | undefined, SortedList<Row>>();

  constructor(readonly document: AnyDocument, readonly table: RecordTable) {}

  /** The row of a committed record. */
  rowOf(record: StoredRecord): Row {
    let row = this.#rows.get(record);
    if (!row) this.#rows.set(record, row = new Row(this.document, record));
    return row;
  }

  /** The row under a key. */
  find(key: string): Row | undefined {
    const record = this.table.find(this.document, key);
    return record && this.rowOf(record);
  }

  /** The rows by what they have in a column. */
  postings(column: Column, isOrdered = false): Postings {
    let postings = this.#postings.get(column);
    if (postings && (postings.isOrdered || !isOrdered)) return postings;
    postings = this.#fill(new Postings(column, isOrdered), isOrdered ? this.sorted().slice() : undefined);
    this.#postings.set(column, postings);
    return postings;
  }

  /** The rows in write order, or in the order of an index. */
  sorted(column?: ValueColumn): SortedList<Row> {
    return this.#sorted.get(column) ??
      this.#sorted.getOrInsert(column, this.#fill(column ? new ValueOrder(column) : new SortedList<Row>(byWrite)));
  }

  /** Puts a row, or nothing, in the place of a committed one, or of nothing. */
  replace(previous: Row | undefined, row: Row | undefined): void {
    if (previous) this.#rows.delete(previous.stored);
    if (row) this.#rows.set(row.stored, row);
    for (const filings of [this.#postings, this.#sorted]) {
      for (const filing of filings.values()) {
        if (previous) filing.delete(previous);
        if (row) filing.add(row);
      }
    }
  }

  /** Notes that a record has been read again, unchanged, so that its row lets go of the file that it came from. */
  rebind(previous: StoredRecord, record: StoredRecord): void {
    const row = this.#rows.get(previous);
    if (row && this.#rows.delete(previous)) this.#rows.set(row.stored = record, row);
  }

  #fill<F extends Filing>(filing: F, rows = this.table.list(this.document).map((record) => this.rowOf(record))): F {
    for (const row of rows) filing.add(row);
    return filing;
  }
}
