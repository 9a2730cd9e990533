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
import { STEP_ITEMS, type Steps } from "../internal/slices.ts";
import { baseOf, type HeldRecord, type Records, resolveVariants, variantsFrom } from "./variants.ts";

type Holders = readonly HeldRecord[];
/** Where a value must be unique: in an index, or for a global in its type. */
type Scope = ValueColumn | AnyDocument;

/** The records under one key. */
interface KeyState {
  readonly key: string;
  readonly committed: Holders;
  now: Holders;
  /** What it held before the atomic write under way, if that has changed it. */
  before: Holders | undefined;
}

function addChanges(changes: StoreChange[], key: string, before: Holders, after: Holders): void {
  for (const { schemaId } of before) {
    if (!after.some((record) => record.schemaId === schemaId)) changes.push({ key, schemaId, record: undefined });
  }
  for (const record of after) if (!before.includes(record)) changes.push({ key, schemaId: record.schemaId, record });
}

function refuseRepeat({ key, before, now }: KeyState): void {
  if (now.length <= Math.max(1, before!.length)) return;
  const [owner, added] = [now[0], now.at(-1)!].map(({ entry }) => quoted(entry.schemaName));
  const message = `Cannot store ${added} under ${quoted(key)}: the key belongs to a record of ${owner}`;
  throw new CacheError("key_conflict", message, { key });
}

/** The table as it will be after the writes that share a commit. Readers do not see it. */
export class Draft implements Records {
  /** Each key that has been looked at. */
  readonly #keys = new Map<string, KeyState>();
  /** A write asks about its key several times in a row. */
  #latest: KeyState | undefined;
  /** The keys that the atomic write under way has changed. */
  #touched: KeyState[] = [];
  /** Keys that may hold a unique value or a global by now. Some no longer do. */
  readonly #claims = new Map<Scope, Map<IndexKey, string[]>>();
  readonly #entries = new Map<string, CatalogEntry>();
  /** The rows of the records that are not committed yet. The indexes take them over, and so decode nothing again. */
  readonly rows = new Map<StoredRecord, Row>();
  readonly table: RecordTable;
  /** Whether an edit, and so perhaps a function of the user's, is running. */
  isEditing = false;
  #worked = 0;

  constructor(readonly view: StoredView, readonly store: Pick<StoreSession, "check">) {
    this.table = view.table;
  }

  /** Notes the cells of a record that a write has had to decode, if an index could ask for them. */
  learn(document: AnyDocument, record: StoredRecord, cells: readonly Cell[]): void {
    const isWanted = cells.length > 0 && (this.view.byType.has(document) || columnsOf(document).unique.length > 0);
    if (isWanted) this.#rowOf(document, record).cells = cells;
  }

  /** The records of every type under a key. */
  holders(key: string): Holders {
    return this.#stateOf(key).now;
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
    const state = this.#stateOf(key);
    if (!state.before) this.#touched.push(state);
    state.before ??= state.now;
    const others = state.now.filter((other) => other !== previous);
    state.now = !record ? others : others.length === 0 ? [record] : [...others, record];
  }

  /** Counts one record's work, and says whether that ends a step. A small commit so has no pause. */
  endsStep(): boolean {
    return ++this.#worked % STEP_ITEMS === 0;
  }

  /**
   * Runs some edits as one, and gives their changes and the last one's result. If they throw, or leave a rule broken,
   * none of it stays. Changes that were committed elsewhere are not `isOwn`, and may share a unique value.
   */
  *atomically(
    edits: readonly ((draft: Draft) => unknown)[],
    isOwn: boolean,
  ): Steps<{ changes: StoreChange[]; result: unknown }> {
    try {
      let result: unknown;
      for (let index = 0; index < edits.length; index++) {
        this.isEditing = true;
        result = edits[index](this);
        this.isEditing = false;
        if (this.endsStep()) yield;
      }
      if (this.table.variantKeys.size > 0) this.#followBases();
      const changes: StoreChange[] = [];
      for (let index = 0; index < this.#touched.length; index++) {
        const state = this.#touched[index];
        refuseRepeat(state);
        addChanges(changes, state.key, state.before!, state.now);
        if (this.endsStep()) yield;
      }
      for (let index = 0; index < changes.length; index++) {
        const { record } = changes[index];
        if (!record?.delta) this.store.check?.(changes[index]);
        const document = isOwn && record && this.documentOf(record);
        if (document && (document.globalKey !== undefined || columnsOf(document).unique.length > 0)) {
          yield* this.#checkUniqueness(document, record);
        }
        if (this.endsStep()) yield;
      }
      return { changes, result };
    } catch (refusal) {
      for (const state of this.#touched) state.now = state.before!;
      throw refusal;
    } finally {
      this.isEditing = false;
      for (const state of this.#touched) state.before = undefined;
      this.#touched = [];
    }
  }

  /** What all the atomic writes come to, in the store. A variant's bytes stay as they are when its base changes. */
  *netChanges(): Steps<StoreChange[]> {
    const changes: StoreChange[] = [];
    for (const { key, committed, now } of this.#keys.values()) {
      addChanges(changes, key, committed, now);
      if (this.endsStep()) yield;
    }
    return this.table.variantKeys.size > 0 ? changes.filter(({ record }) => !record?.delta) : changes;
  }

  /** Resolves again the variants of the records that have changed, and refuses what would stop C# loading the store. */
  #followBases(): void {
    const refuse = ({ key, delta }: StoredRecord, reason: string): never => {
      const base = delta!.baseKey;
      const message = `Cannot change ${quoted(base)}: ${quoted(key)} is a variant of it, and ${reason}`;
      throw new CacheError("variant_conflict", message, { key: base });
    };
    const stale = variantsFrom(this, this.table.variantKeys, this.#touched.map(({ key }) => key));
    for (const variant of stale) {
      const hadBase = this.#stateOf(variant.delta!.baseKey).before?.length;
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

  #stateOf(key: string): KeyState {
    let state = this.#latest?.key === key ? this.#latest : this.#keys.get(key);
    if (!state) {
      const committed = this.table.holders(key);
      this.#keys.set(key, state = { key, committed, now: committed, before: undefined });
    }
    return this.#latest = state;
  }

  #rowOf(document: AnyDocument, record: StoredRecord): Row {
    const index = this.view.index(document);
    const isCommitted = this.#stateOf(record.key).committed.includes(record);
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

  *#checkUniqueness(document: AnyDocument, record: StoredRecord): Steps {
    if (document.globalKey !== undefined) this.#checkGlobal(document, record.key);
    for (const column of columnsOf(document).unique) {
      const index = this.view.index(document);
      index.planPostings(column, false);
      yield* index.work();
      this.#checkUnique(column, record);
    }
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
