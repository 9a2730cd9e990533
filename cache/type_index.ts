/** The one index of a type's records, which serves lookups, unique checks and a server's selections. */

import type { Column, ValueColumn } from "./columns.ts";
import type { AnyDocument } from "./document.ts";
import type { IndexKey } from "./index_values.ts";
import type { RecordTable } from "./record_table.ts";
import { byValue, byWrite, Row } from "./row.ts";
import { SortedList } from "./sorted_list.ts";
import type { StoredRecord } from "./stored_record.ts";
import { Fifo } from "../internal/fifo.ts";
import { atOnce, eachInSteps, inSlices, STEP_ITEMS, type Steps } from "../internal/slices.ts";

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

  /** Whether a key has rows. */
  has(key: IndexKey): boolean {
    return this.#rows.has(key);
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
    super(byValue(column));
  }

  override add(row: Row): this {
    return row.keyIn(this.column) === undefined ? this : super.add(row);
  }

  override delete(row: Row): void {
    if (row.keyIn(this.column) !== undefined) super.delete(row);
  }
}

/** One row in the place of another. Either may be missing. */
export interface Replacement {
  readonly previous: Row | undefined;
  readonly record: Row | undefined;
}

/**
 * Each arrangement is built when it is first asked for, and kept up to date from then on. Long work waits in a queue
 * and is done in slices; a reader that cannot wait for `ready` does what is left of it at once.
 */
export class TypeIndex {
  /** The committed records that have been given a row. */
  readonly #rows = new Map<StoredRecord, Row>();
  readonly #postings = new Map<Column, Postings>();
  readonly #sorted = new Map<ValueColumn | undefined, SortedList<Row>>();
  readonly #jobs = new Fifo<Steps>();
  #working: Promise<void> | undefined;

  constructor(readonly document: AnyDocument, readonly table: RecordTable) {}

  /** The row of a record that is committed, or is about to be. `made` is one that has been made for it already. */
  rowOf(record: StoredRecord, made?: Row): Row {
    let row = this.#rows.get(record);
    if (!row) this.#rows.set(record, row = made ?? new Row(this.document, record));
    return row;
  }

  /** The row under a key. */
  find(key: string): Row | undefined {
    const record = this.table.find(this.document, key);
    return record && this.rowOf(record);
  }

  /** The rows by what they have in a column. */
  postings(column: Column, isOrdered = false): Postings {
    const postings = this.planPostings(column, isOrdered);
    this.#finish();
    return postings;
  }

  /** The rows in write order, or in the order of an index. */
  sorted(column?: ValueColumn): SortedList<Row> {
    const list = this.planSorted(column);
    this.#finish();
    return list;
  }

  /** The same as `postings`, but it may be filled only once the work is done. */
  planPostings(column: Column, isOrdered: boolean): Postings {
    const existing = this.#postings.get(column);
    if (existing && (existing.isOrdered || !isOrdered)) return existing;
    const postings = new Postings(column, isOrdered);
    const inOrder = isOrdered && this.planSorted();
    this.#jobs.push(inOrder ? this.#copy(inOrder, postings) : this.#fill(postings));
    this.#postings.set(column, postings);
    return postings;
  }

  /** The same as `sorted`, but it may be filled only once the work is done. */
  planSorted(column?: ValueColumn): SortedList<Row> {
    let list = this.#sorted.get(column);
    if (list) return list;
    this.#sorted.set(column, list = column ? new ValueOrder(column) : new SortedList<Row>(byWrite));
    this.#jobs.push(this.#fill(list));
    return list;
  }

  /** The work that waits. Several callers may take its steps. */
  *work(): Steps {
    for (let job = this.#jobs.first; job; job = this.#jobs.first) {
      if (job.next().done) this.#jobs.shift();
      else yield;
    }
  }

  /** Does the work that waits. It gives a promise only if that takes more than a slice. */
  ready(): Promise<void> | undefined {
    if (this.#jobs.length === 0) return undefined;
    return this.#working ??= (inSlices(this.work()) as Promise<void> | undefined)?.then(() => {
      this.#working = undefined;
      return this.ready();
    });
  }

  /** Takes in changes that the table already shows. */
  replace(changes: readonly Replacement[]): void {
    const filings = this.#postings.size + this.#sorted.size > 0
      ? [...this.#postings.values(), ...this.#sorted.values()]
      : [];
    const refile = ({ previous, record }: Replacement): void => {
      if (previous) this.#rows.delete(previous.stored);
      for (const filing of filings) {
        if (previous) filing.delete(previous);
        if (record) filing.add(record);
      }
    };
    if (this.#jobs.length === 0 && changes.length <= STEP_ITEMS) changes.forEach(refile);
    else this.#jobs.push(eachInSteps(changes, refile));
  }

  /** Notes that a record has been read again, unchanged, so that its row lets go of the file that it came from. */
  rebind(previous: StoredRecord, record: StoredRecord): void {
    this.#finish();
    const row = this.#rows.get(previous);
    if (row && this.#rows.delete(previous)) this.#rows.set(row.stored = record, row);
  }

  #finish(): void {
    if (this.#jobs.length > 0) atOnce(this.work());
  }

  /** It files the records of this moment. Later changes queue behind it. */
  #fill(filing: Filing): Steps {
    return eachInSteps(this.table.list(this.document), (record) => filing.add(this.rowOf(record)));
  }

  *#copy(from: SortedList<Row>, to: Filing): Steps {
    yield* eachInSteps(from.slice(), (row) => to.add(row));
  }
}
