import type { StoreChange, StoreSession } from "./stores/port.ts";
import { CacheError } from "./error.ts";
import { type CatalogEntry, createEntry, type SchemaDescription } from "./catalog.ts";
import type { AnyDocument } from "./document.ts";
import { quoted } from "../internal/printable.ts";
import { type RecordTable, storedTwice } from "./record_table.ts";
import type { StoredRecord } from "./stored_record.ts";
import { type Cell, columnsOf, type ValueColumn } from "./columns.ts";
import type { IndexKey } from "./index_values.ts";
import { Row } from "./row.ts";
import type { StoredView } from "./stored_view.ts";

type Holders = readonly StoredRecord[];
/** Where a value must be unique: in an index, or for a global in its type. */
type Scope = ValueColumn | AnyDocument;

function addChanges(changes: StoreChange[], key: string, before: Holders, after: Holders): void {
  for (const { schemaId } of before) {
    if (!after.some((record) => record.schemaId === schemaId)) changes.push({ key, schemaId, record: undefined });
  }
  for (const record of after) if (!before.includes(record)) changes.push({ key, schemaId: record.schemaId, record });
}

/** The table as it will be after the writes that share a commit. Readers do not see it. */
export class Draft {
  /** The records under each key that has been written. */
  readonly #written = new Map<string, Holders>();
  /** What those keys held before the atomic write under way. */
  readonly #undo = new Map<string, Holders>();
  /** Keys that may hold a unique value or a global by now. Some no longer do. */
  readonly #claims = new Map<Scope, Map<IndexKey, string[]>>();
  readonly #entries = new Map<string, CatalogEntry>();
  /** The rows of the records that are not committed yet. The indexes take them over, and so decode nothing again. */
  readonly rows = new Map<StoredRecord, Row>();
  readonly table: RecordTable;

  constructor(readonly view: StoredView) {
    this.table = view.table;
  }

  /** Notes the cells of a record that a write has had to decode, if an index could ask for them. */
  learn(document: AnyDocument, record: StoredRecord, cells: readonly Cell[]): void {
    const isWanted = cells.length > 0 && (this.view.byType.has(document) || columnsOf(document).unique.length > 0);
    if (isWanted) this.#rowOf(document, record).cells = cells;
  }

  /** The records of every type under a key. */
  holders(key: string): Holders {
    return this.#written.get(key) ?? this.table.holders(key);
  }

  /** The record of a type under a key. */
  find(document: AnyDocument, key: string): StoredRecord | undefined {
    const [found, other] = this.holders(key).filter((record) => this.table.documentOf(record) === document);
    if (other) throw storedTwice(document, found, other);
    return found;
  }

  /** The entry for a new record. One that is stored stays, since it describes records that are not being written. */
  entryFor(description: SchemaDescription): CatalogEntry {
    const { schemaId } = description;
    return this.#entries.getOrInsertComputed(schemaId, () => this.table.entryFor(schemaId) ?? createEntry(description));
  }

  /** Puts a record, or nothing, in the place of `previous`, or of nothing. */
  replace(key: string, previous: StoredRecord | undefined, record: StoredRecord | undefined): void {
    const before = this.holders(key);
    if (!this.#undo.has(key)) this.#undo.set(key, before);
    const after = before.filter((other) => other !== previous);
    if (record) after.push(record);
    this.#written.set(key, after);
  }

  /** Runs an edit and gives its changes. If it throws, or leaves a rule broken, none of it stays. */
  atomically(edit: (draft: Draft) => void, store: Pick<StoreSession, "check">): StoreChange[] {
    try {
      edit(this);
      const changes: StoreChange[] = [];
      for (const [key, before] of this.#undo) {
        this.#refuseRepeat(key, before);
        addChanges(changes, key, before, this.holders(key));
      }
      for (const change of changes) store.check?.(change);
      return changes;
    } catch (refusal) {
      for (const [key, before] of this.#undo) this.#written.set(key, before);
      throw refusal;
    } finally {
      this.#undo.clear();
    }
  }

  /** Refuses the atomic write under way if it has made a second global, or shared the value of a unique index. */
  checkUniqueness(): void {
    for (const [key, before] of this.#undo) {
      for (const record of this.holders(key)) {
        const document = before.includes(record) ? undefined : this.table.documentOf(record);
        if (!document) continue;
        if (document.globalKey !== undefined) this.#checkGlobal(document, key);
        for (const column of columnsOf(document).unique) this.#checkUnique(column, record);
      }
    }
  }

  /** What all the atomic writes come to. */
  netChanges(): StoreChange[] {
    const changes: StoreChange[] = [];
    for (const [key, after] of this.#written) addChanges(changes, key, this.table.holders(key), after);
    return changes;
  }

  #refuseRepeat(key: string, before: Holders): void {
    const after = this.holders(key);
    if (after.length <= Math.max(1, before.length)) return;
    const [owner, added] = [after[0], after.at(-1)!].map(({ entry }) => quoted(entry.schemaName));
    const message = `Cannot store ${added} under ${quoted(key)}: the key belongs to a record of ${owner}`;
    throw new CacheError("key_conflict", message, { key });
  }

  #rowOf(document: AnyDocument, record: StoredRecord): Row {
    const index = this.view.index(document);
    const isCommitted = this.table.holders(record.key).includes(record);
    return isCommitted ? index.rowOf(record) : this.rows.getOrInsertComputed(record, () => new Row(document, record));
  }

  /** Notes a claim, and finds another key, committed or written, that still `holds` the same. */
  #rival(
    scope: Scope,
    value: IndexKey,
    key: string,
    committed: readonly { key: string }[],
    holds: (key: string) => unknown,
  ): string | undefined {
    const claims = this.#claims.getOrInsertComputed(scope, () => new Map()).getOrInsert(value, []);
    const rival = [...committed.map(({ key }) => key), ...claims].find((other) => other !== key && holds(other));
    if (rival === undefined && !claims.includes(key)) claims.push(key);
    return rival;
  }

  #checkGlobal(document: AnyDocument, key: string): void {
    const rival = this.#rival(document, "", key, this.table.list(document), (other) => this.find(document, other));
    if (rival === undefined) return;
    const reason = `it is a global, and its one record is under ${quoted(rival)}`;
    throw new CacheError("key_conflict", `Cannot store ${document.name} ${quoted(key)}: ${reason}`, { key });
  }

  #checkUnique(column: ValueColumn, record: StoredRecord): void {
    const { document, alias } = column;
    const { key } = record;
    const value = this.#rowOf(document, record).keyIn(column);
    if (value === undefined) return;
    const rival = this.#rival(column, value, key, this.view.index(document).postings(column).get(value), (other) => {
      const held = this.find(document, other);
      return held && this.#rowOf(document, held).keyIn(column) === value;
    });
    if (rival === undefined) return;
    const reason = `${quoted(rival)} has the same ${alias}, which is unique`;
    throw new CacheError("index_conflict", `Cannot store ${document.name} ${quoted(key)}: ${reason}`, { key });
  }
}
