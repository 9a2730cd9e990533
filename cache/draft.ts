import type { StoreChange } from "./stores/port.ts";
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
import { eachInSteps, type Steps } from "../internal/slices.ts";
import { baseOf, type HeldRecord, type Records, resolveVariants, variantsFrom } from "./variants.ts";

type Holders = readonly HeldRecord[];
/** Where a value must be unique: in an index, or for a global in its type. */
type Scope = ValueColumn | AnyDocument;

function addChanges(changes: StoreChange[], key: string, before: Holders, after: Holders): void {
  for (const { schemaId } of before) {
    if (!after.some((record) => record.schemaId === schemaId)) changes.push({ key, schemaId, record: undefined });
  }
  for (const record of after) if (!before.includes(record)) changes.push({ key, schemaId: record.schemaId, record });
}

/** The table as it will be after the writes that share a commit. Readers do not see it. */
export class Draft implements Records {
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

  /** The type of a record. */
  documentOf(record: StoredRecord): AnyDocument | undefined {
    return this.table.documentOf(record);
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

  /**
   * Runs some edits as one, and gives their changes. If they throw, or leave a rule broken, none of it stays. Changes
   * that were committed elsewhere are not `isOwn`, and may share a unique value.
   */
  *atomically(edits: Steps, isOwn: boolean, check?: (change: StoreChange) => void): Steps<StoreChange[]> {
    try {
      yield* edits;
      if (this.table.variantKeys.size > 0) this.#followBases();
      const changes: StoreChange[] = [];
      for (const [key, before] of this.#undo) {
        this.#refuseRepeat(key, before);
        addChanges(changes, key, before, this.holders(key));
        if (this.#undo.size > 1) yield;
      }
      for (const change of changes) {
        const { record } = change;
        if (!record?.delta) check?.(change);
        const document = isOwn && record && this.documentOf(record);
        if (document && document.globalKey !== undefined) this.#checkGlobal(document, record.key);
        for (const column of document ? columnsOf(document).unique : []) yield* this.#checkUnique(column, record!);
        if (changes.length > 1) yield;
      }
      return changes;
    } catch (refusal) {
      for (const [key, before] of this.#undo) this.#written.set(key, before);
      throw refusal;
    } finally {
      this.#undo.clear();
    }
  }

  /** What all the atomic writes come to, in the store. A variant's bytes stay as they are when its base changes. */
  *netChanges(): Steps<StoreChange[]> {
    const changes: StoreChange[] = [];
    yield* eachInSteps(this.#written, ([key, after]) => addChanges(changes, key, this.table.holders(key), after));
    return this.table.variantKeys.size > 0 ? changes.filter(({ record }) => !record?.delta) : changes;
  }

  /** Resolves again the variants of the records that have changed, and refuses what would stop C# loading the store. */
  #followBases(): void {
    const refuse = ({ key, delta }: StoredRecord, reason: string): never => {
      const base = delta!.baseKey;
      const message = `Cannot change ${quoted(base)}: ${quoted(key)} is a variant of it, and ${reason}`;
      throw new CacheError("variant_conflict", message, { key: base });
    };
    const stale = variantsFrom(this, this.table.variantKeys, this.#undo.keys());
    for (const variant of stale) {
      const hadBase = this.#undo.get(variant.delta!.baseKey)?.length;
      if (hadBase && !variant.problem && !baseOf(this, variant)) refuse(variant, "would be left without its base");
    }
    const resolved = resolveVariants(this, stale);
    for (const [held, record] of resolved) {
      if (record.problem && !held.problem) refuse(held, `could not be resolved (${record.problem})`);
      this.replace(held.key, held, record);
    }
    for (const record of resolved.values()) {
      const document = this.documentOf(record)!;
      const { name } = columnsOf(document);
      const own = name && this.#rowOf(document, record).keyIn(name);
      for (
        let base: HeldRecord | undefined = record;
        own !== undefined && base?.delta && (base = baseOf(this, base));
      ) {
        if (this.#rowOf(document, base).keyIn(name!) === own) {
          refuse(record, `would have the name of ${quoted(base.key)}`);
        }
      }
    }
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

  *#checkUnique(column: ValueColumn, record: StoredRecord): Steps {
    const { document, alias } = column;
    const { key } = record;
    const value = this.#rowOf(document, record).keyIn(column);
    if (value === undefined) return;
    const index = this.view.index(document);
    const postings = index.planPostings(column, false);
    yield* index.work();
    const rival = this.#rival(column, value, key, postings.get(value), (other) => {
      const held = this.find(document, other);
      return held && this.#rowOf(document, held).keyIn(column) === value;
    });
    if (rival === undefined) return;
    const reason = `${quoted(rival)} has the same ${alias}, which is unique`;
    throw new CacheError("index_conflict", `Cannot store ${document.name} ${quoted(key)}: ${reason}`, { key });
  }
}
