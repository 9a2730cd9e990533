/** The one way from a cache to a server. */

import { Listeners } from "../internal/listeners.ts";
import type { AnyDocument } from "./document.ts";
import type { RecordTable, Transition } from "./record_table.ts";
import type { Row } from "./row.ts";
import type { StoredRecord } from "./stored_record.ts";
import { TypeIndex } from "./type_index.ts";
import { type Change, kindOf } from "./watchers.ts";
import { inSlices } from "../internal/slices.ts";

/** What became of one record of a type that the cache has. Its rows can be kept, and hold no file in memory. */
export interface RowChange extends Change {
  readonly document: AnyDocument;
  readonly record: Row | undefined;
  readonly previous: Row | undefined;
}

/**
 * A cache's records as they are stored, with their indexes. Nothing is copied, so no payload may be changed.
 *
 * @internal
 */
export class StoredView {
  /** A type has an index once it is looked up, or once the cache is served. */
  readonly byType: Map<AnyDocument, TypeIndex> = new Map();
  readonly #listeners: Listeners<readonly RowChange[]>;
  readonly #reservations = new Set<(document: AnyDocument, key: string) => boolean>();
  /** Hears how many milliseconds each of this cache's commits took, with the wait for the lock. */
  readonly commitTimes: Listeners<number>;
  #isServed = false;
  /** The `order` of the latest change. */
  sequence = 0;

  /** `closed` aborts when the cache closes, after which its records go stale. */
  constructor(
    readonly table: RecordTable,
    readonly closed: AbortSignal,
    onError: (error: unknown) => void,
  ) {
    this.#listeners = new Listeners(onError);
    this.commitTimes = new Listeners(onError);
  }

  /** The record of a type under a key. It holds the whole file that it came from, so do not keep it. */
  find(document: AnyDocument, key: string): StoredRecord | undefined {
    this.closed.throwIfAborted();
    return this.table.find(document, key);
  }

  /** The same for all the records that a type has now. Later commits leave the list as it is. */
  list(document: AnyDocument): readonly StoredRecord[] {
    this.checkCurrent(document);
    return this.table.list(document);
  }

  /** Refuses to answer about all the records of a type, if those that it holds may not be all that the store has. */
  checkCurrent(document: AnyDocument): void {
    this.closed.throwIfAborted();
    this.table.checkReadable(document);
  }

  /** The index of a type. */
  index(document: AnyDocument): TypeIndex {
    return this.byType.get(document) ?? this.byType.getOrInsert(document, new TypeIndex(document, this.table));
  }

  /** Tells a listener of each commit, at the moment when reads begin to see it. */
  watch(listener: (changes: readonly RowChange[]) => void): Disposable {
    if (!this.#isServed) void inSlices(this.table.hashKeys());
    this.#isServed = true;
    for (const document of this.table.documents) this.index(document);
    return this.#listeners.add(listener);
  }

  /** Until the result is disposed, only `replicate` may change these records, since they are copies of a primary's. */
  reserve(isReserved: (document: AnyDocument, key: string) => boolean): Disposable {
    this.#reservations.add(isReserved);
    return { [Symbol.dispose]: () => void this.#reservations.delete(isReserved) };
  }

  /** Whether a reservation covers this record. */
  isReserved(document: AnyDocument, key: string): boolean {
    for (const isReserved of this.#reservations) if (isReserved(document, key)) return true;
    return false;
  }

  /** Goes up when the rows that were made for a commit, by `changeOf`, may no longer be all that it needs. */
  get revision(): number {
    return this.byType.size + Number(this.#isServed);
  }

  /** Makes the rows for a change that is about to be applied. `drafted` has those that were made while it was judged. */
  changeOf(transition: Transition, drafted?: ReadonlyMap<StoredRecord, Row>): RowChange | undefined {
    const index = this.byType.get(transition.document!);
    if (!index) return undefined;
    const previous = transition.previous && index.rowOf(transition.previous);
    const record = transition.record && index.rowOf(transition.record, drafted?.get(transition.record));
    // A server keeps replaced rows for a while.
    if (this.#isServed) previous?.stored.detach();
    return { kind: kindOf(transition), document: index.document, key: transition.key, record, previous };
  }

  /** Waits until the indexes have taken in every commit. It gives a promise only if that takes more than a slice. */
  ready(): Promise<unknown> | undefined {
    let working: Promise<unknown> | undefined;
    for (const index of this.byType.values()) {
      const own = index.ready();
      if (own) working = Promise.all([working, own]);
    }
    return working;
  }

  /** Takes in a commit that the table has just begun to show. */
  publish(changes: readonly RowChange[]): void {
    if (changes.length === 0) return;
    for (const { record } of this.#isServed ? changes : []) {
      this.sequence++;
      if (record) record.order = this.sequence;
    }
    if (changes.length === 1) this.index(changes[0].document).replace(changes);
    else for (const [type, own] of Map.groupBy(changes, ({ document }) => document)) this.index(type).replace(own);
    this.#listeners.emit(changes);
  }
}
