import type { StoreChange } from "./stores/port.ts";
import { CacheError } from "./error.ts";
import type { CatalogEntry } from "./catalog.ts";
import type { AnyDocument } from "./document.ts";
import { quoted } from "../internal/printable.ts";
import { resolveSchema, type SchemaResolution } from "./resolution.ts";
import { isSameRecord, type StoredRecord } from "./stored_record.ts";

/** What became of one record. At least one of `previous` and `record` is set. */
export interface Transition {
  readonly document: AnyDocument | undefined;
  readonly key: string;
  readonly previous: StoredRecord | undefined;
  readonly record: StoredRecord | undefined;
}

/** Hears of a record that was read again, unchanged. */
export type OnUnchanged = (document: AnyDocument | undefined, previous: StoredRecord, record: StoredRecord) => void;

/** The records under one schema id. */
class Shelf {
  /** The records until `byKey` is first used. Hashing the keys costs more than parsing, and a scan needs no hash. */
  loaded: StoredRecord[] = [];
  #byKey: Map<string, StoredRecord> | undefined;

  constructor(readonly entry: CatalogEntry, readonly resolution: SchemaResolution) {}

  get byKey(): Map<string, StoredRecord> {
    if (this.#byKey) return this.#byKey;
    this.#byKey = new Map();
    for (const record of this.loaded) this.#byKey.set(record.key, record);
    this.loaded = [];
    return this.#byKey;
  }

  get size(): number {
    return this.#byKey?.size ?? this.loaded.length;
  }

  list(): readonly StoredRecord[] {
    return this.#byKey ? [...this.#byKey.values()] : this.loaded;
  }
}

/** The error for a key that an older writer stored under two ids of one type. */
export function storedTwice({ name }: AnyDocument, first: StoredRecord, { key, schemaId }: StoredRecord): CacheError {
  const reason = `it is stored under both ${quoted(first.schemaId)} and ${quoted(schemaId)}`;
  return new CacheError("key_conflict", `Cannot use ${name} ${quoted(key)}: ${reason}`, { key });
}

/** A record that is written under a new id of its type leaves the old id. That is one update. */
function joinMoves(transitions: readonly Transition[]): readonly Transition[] {
  const removals = transitions.filter(({ document, record }) => document && !record);
  if (removals.length === 0) return transitions;
  const removalsByKey = Map.groupBy(removals, ({ key }) => key);
  const joined = new Set<Transition>();
  return transitions.map((transition) => {
    const { document, key, previous } = transition;
    const removal = !previous && removalsByKey.get(key)?.find((removal) => removal.document === document);
    if (!removal) return transition;
    joined.add(removal);
    return { ...transition, previous: removal.previous };
  }).filter((transition) => !joined.has(transition));
}

/** The committed records in memory. */
export class RecordTable {
  #shelves = new Map<string, Shelf>();
  #byDocument = new Map<AnyDocument | undefined, Shelf[]>();

  /** `onSchema` hears of each schema id when it gets its first record. */
  constructor(readonly documents: readonly AnyDocument[], readonly onSchema: (resolution: SchemaResolution) => void) {}

  /** The record of a type under a key. */
  find(document: AnyDocument, key: string): StoredRecord | undefined {
    let found: StoredRecord | undefined;
    for (const shelf of this.#byDocument.get(document) ?? []) {
      const record = shelf.byKey.get(key);
      if (found && record) throw storedTwice(document, found, record);
      found ??= record;
    }
    return found;
  }

  /** The records under a key, of any type. There are several only in a store whose writer allowed that. */
  holders(key: string): StoredRecord[] {
    const holders: StoredRecord[] = [];
    for (const shelf of this.#shelves.values()) {
      const record = shelf.byKey.get(key);
      if (record) holders.push(record);
    }
    return holders;
  }

  /** The records of a type, or all records. Later commits leave the list as it is. */
  list(document?: AnyDocument): readonly StoredRecord[] {
    const shelves = document ? this.#byDocument.get(document) ?? [] : [...this.#shelves.values()];
    return shelves.length === 1 ? shelves[0].list() : shelves.flatMap((shelf) => shelf.list());
  }

  /** What each schema id resolves to, and how many records it has. */
  schemas(): (SchemaResolution & { recordCount: number })[] {
    return [...this.#shelves.values()].map(({ resolution, size }) => ({ ...resolution, recordCount: size }));
  }

  /** The catalog entry that is stored for this id. New records reuse it, since it describes the old ones too. */
  entryFor(schemaId: string): CatalogEntry | undefined {
    return (this.#shelves.get(schemaId) ?? this.#shelves.values().find(({ entry }) => entry.schemaId === schemaId))
      ?.entry;
  }

  /** The type of a record, which need not have been committed. */
  documentOf({ schemaId, entry }: Pick<StoredRecord, "schemaId" | "entry">): AnyDocument | undefined {
    return (this.#shelves.get(schemaId)?.resolution ?? resolveSchema(this.documents, schemaId, entry)).document;
  }

  /** Applies one commit, and says what it changed. */
  apply(changes: readonly StoreChange[]): readonly Transition[] {
    const transitions: Transition[] = [];
    for (const { key, schemaId, record } of changes) {
      const shelf = record ? this.#shelfFor(record) : this.#shelves.get(schemaId);
      const previous = shelf?.byKey.get(key);
      if (!shelf || !record && !previous) continue;
      transitions.push({ document: shelf.resolution.document, key, previous, record });
      if (record) shelf.byKey.set(key, record);
      else if (shelf.byKey.delete(key) && shelf.size === 0) {
        this.#shelves.delete(schemaId);
        this.#group();
      }
    }
    return joinMoves(transitions);
  }

  /**
   * Takes the whole contents of the store anew. Unchanged records are exchanged too, so that the old file can be freed.
   * With `onUnchanged` it compares old and new, tells of each such exchange, and says what changed.
   */
  load(records: readonly StoredRecord[], onUnchanged?: OnUnchanged): readonly Transition[] {
    const before = this.#shelves;
    this.#shelves = new Map();
    let shelf: Shelf | undefined;
    for (const record of records) {
      if (shelf?.resolution.schemaId !== record.schemaId) shelf = this.#shelfFor(record, before);
      shelf.loaded.push(record);
    }
    this.#group();
    return onUnchanged ? joinMoves(this.#differencesFrom(before, onUnchanged)) : [];
  }

  /** Each record that is still stored is deleted from `before`, so that those left there are the removed ones. */
  #differencesFrom(before: Map<string, Shelf>, onUnchanged: OnUnchanged): Transition[] {
    const transitions: Transition[] = [];
    for (const [schemaId, { resolution: { document }, loaded }] of this.#shelves) {
      const shelf = before.get(schemaId);
      const unmatched = shelf && shelf.resolution.document === document ? shelf.byKey : undefined;
      for (const record of loaded) {
        const { key } = record;
        const previous = unmatched?.get(key);
        unmatched?.delete(key);
        if (previous && isSameRecord(previous, record)) onUnchanged(document, previous, record);
        else transitions.push({ document, key, previous, record });
      }
    }
    const removals = [...before.values()].flatMap((shelf) =>
      shelf.list().map((previous) => (
        { document: shelf.resolution.document, key: previous.key, previous, record: undefined }
      ))
    );
    return [...removals, ...transitions];
  }

  /** `before` is given during a load, which groups the shelves once at its end and tells of no schema twice. */
  #shelfFor({ schemaId, entry }: StoredRecord, before?: Map<string, Shelf>): Shelf {
    let shelf = this.#shelves.get(schemaId);
    if (shelf) return shelf;
    shelf = new Shelf(entry, resolveSchema(this.documents, schemaId, entry));
    this.#shelves.set(schemaId, shelf);
    if (!before) this.#group();
    if (!before?.has(schemaId)) this.onSchema(shelf.resolution);
    return shelf;
  }

  #group(): void {
    this.#byDocument = Map.groupBy(this.#shelves.values(), (shelf) => shelf.resolution.document);
  }
}
