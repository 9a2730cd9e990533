import type { StoreChange } from "./stores/port.ts";
import { CacheError } from "./error.ts";
import type { CatalogEntry } from "./catalog.ts";
import type { AnyDocument } from "./document.ts";
import { KeysByText, type Lookup } from "./columns.ts";
import { quoted } from "../internal/printable.ts";
import { resolveSchema, type SchemaResolution } from "./resolution.ts";
import { isSameRecord, type StoredRecord } from "./stored_record.ts";

/** What became of the record under one key and schema id. At least one side is set. */
export interface Transition {
  readonly document: AnyDocument | undefined;
  readonly key: string;
  readonly previous: StoredRecord | undefined;
  readonly record: StoredRecord | undefined;
}

/** The records under one schema id. */
class Shelf {
  /** As they were loaded. Hashing every key costs more than parsing does, so it waits until a key is asked for. */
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

/** The committed records in memory. */
export class RecordTable {
  #shelves = new Map<string, Shelf>();
  #byDocument = new Map<AnyDocument | undefined, Shelf[]>();
  /** Each is built when it is first used, and kept up to date from then on. */
  readonly #filed = new Map<Lookup, KeysByText>();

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

  /** The records of every type under a key. Only older writers made more than one. */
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

  /** The stored entry that records with this id must go on using. */
  entryFor(schemaId: string): CatalogEntry | undefined {
    return (this.#shelves.get(schemaId) ?? this.#shelves.values().find(({ entry }) => entry.schemaId === schemaId))
      ?.entry;
  }

  /** The type of a record, which need not have been committed. */
  documentOf({ schemaId, entry }: Pick<StoredRecord, "schemaId" | "entry">): AnyDocument | undefined {
    return (this.#shelves.get(schemaId)?.resolution ?? resolveSchema(this.documents, schemaId, entry)).document;
  }

  /** The keys of the records that a lookup files under a text. */
  keysUnder(lookup: Lookup, text: string): string[] {
    return this.#filed.getOrInsertComputed(lookup, () => {
      const keys = new KeysByText();
      for (const record of this.list(lookup.document)) {
        for (const text of lookup.textsOf(record)) keys.add(text, record.key);
      }
      return keys;
    }).get(text);
  }

  /** Applies one commit. */
  apply(changes: readonly StoreChange[]): Transition[] {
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
    this.#refile(transitions);
    return transitions;
  }

  /** Replaces every record, even the unchanged ones, so that the file which held those can be freed. */
  load(records: readonly StoredRecord[], isWatched: boolean): Transition[] {
    const before = this.#shelves;
    this.#shelves = new Map();
    let shelf: Shelf | undefined;
    for (const record of records) {
      if (shelf?.resolution.schemaId !== record.schemaId) shelf = this.#shelfFor(record, before);
      shelf.loaded.push(record);
    }
    this.#group();
    const transitions = isWatched || this.#filed.size > 0 ? this.#differencesFrom(before) : [];
    this.#refile(transitions);
    return transitions;
  }

  /** It uses up `before`. */
  #differencesFrom(before: Map<string, Shelf>): Transition[] {
    const transitions: Transition[] = [];
    for (const [schemaId, { resolution: { document }, loaded }] of this.#shelves) {
      const shelf = before.get(schemaId);
      const unmatched = shelf && shelf.resolution.document === document ? shelf.byKey : undefined;
      for (const record of loaded) {
        const { key } = record;
        const previous = unmatched?.get(key);
        unmatched?.delete(key);
        if (!previous || !isSameRecord(previous, record)) transitions.push({ document, key, previous, record });
      }
    }
    const removals = [...before.values()].flatMap((shelf) =>
      shelf.list().map((previous) => (
        { document: shelf.resolution.document, key: previous.key, previous, record: undefined }
      ))
    );
    return [...removals, ...transitions];
  }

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

  #refile(transitions: readonly Transition[]): void {
    for (const [lookup, keys] of this.#filed) {
      const own = transitions.filter(({ document }) => document === lookup.document);
      // A record that moves to another id is added and removed, in either order.
      for (const { key, previous } of own) {
        for (const text of previous ? lookup.textsOf(previous) : []) keys.delete(text, key);
      }
      for (const { key, record } of own) for (const text of record ? lookup.textsOf(record) : []) keys.add(text, key);
    }
  }
}
