import type { StoreChange } from "./stores/port.ts";
import { CacheError } from "./error.ts";
import type { CatalogEntry } from "./catalog.ts";
import type { AnyDocument } from "./document.ts";
import { quoted } from "../internal/printable.ts";
import { candidatesFor, incompatibility, resolveSchema, type SchemaResolution } from "./resolution.ts";
import { isSameRecord, type StoredRecord } from "./stored_record.ts";
import { atOnce, type Steps } from "../internal/slices.ts";
import { type HeldRecord, resolveVariants, variantsFrom } from "./variants.ts";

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
  #hashing: Steps | undefined;

  constructor(readonly entry: CatalogEntry, readonly resolution: SchemaResolution) {}

  get byKey(): Map<string, StoredRecord> {
    return this.#byKey ?? (atOnce(this.hashing), this.#byKey!);
  }

  /** The making of `byKey`. Whoever needs that first takes the steps that are left. */
  get hashing(): Steps {
    return this.#byKey ? this.#hash() : this.#hashing ??= this.#hash();
  }

  *#hash(): Steps {
    if (this.#byKey) return;
    const [byKey, { loaded }] = [new Map<string, StoredRecord>(), this];
    for (let index = 0; index < loaded.length; index++) {
      byKey.set(loaded[index].key, loaded[index]);
      if (index % 1024 === 1023) yield;
    }
    // On Bun a generator that has finished still holds its variables, and so every record that was loaded.
    [this.#byKey, this.loaded, this.#hashing] = [byKey, [], undefined];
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
export function joinMoves(transitions: readonly Transition[]): readonly Transition[] {
  if (transitions.length < 2) return transitions;
  const removals = transitions.filter(({ document, record }) => document && !record);
  const isOtherId = ({ previous, record }: Transition): boolean =>
    (previous ?? record)!.schemaId !== removals[0].previous!.schemaId;
  if (removals.length === 0 || !transitions.some(isOtherId)) return transitions;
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
  /** The incompatible schemas that would otherwise be read as each type. */
  readonly #unreadable = new Map<AnyDocument, Shelf[]>();
  #lastResolved: Pick<Shelf, "entry" | "resolution"> | undefined;
  /** The keys of the variants, by the key of their base. */
  readonly variantKeys: Map<string, Set<string>> = new Map();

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
    if (!found && this.#unreadable.size > 0) this.checkReadable(document, key);
    return found;
  }

  /**
   * Refuses an answer that would leave out records of a type, or the one under `key`, because another build has stored
   * them in a form that this one cannot read.
   */
  checkReadable(document: AnyDocument, key?: string): void {
    const shelf = this.#unreadable.get(document)?.find((shelf) => key === undefined || shelf.byKey.has(key));
    if (shelf) throw incompatibility(shelf.resolution);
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
    const shelf = this.#shelves.get(schemaId);
    if (shelf) return shelf.resolution.document;
    if (this.#lastResolved?.entry !== entry || this.#lastResolved.resolution.schemaId !== schemaId) {
      this.#lastResolved = { entry, resolution: resolveSchema(this.documents, schemaId, entry) };
    }
    return this.#lastResolved.resolution.document;
  }

  /** Whether {@linkcode hashKeys} has nothing to do. */
  get isHashed(): boolean {
    for (const shelf of this.#shelves.values()) if (shelf.loaded.length > 0) return false;
    return true;
  }

  /** Hashes the keys, which the first read or write by key would otherwise do all at once. */
  *hashKeys(): Steps {
    for (const shelf of this.#shelves.values()) yield* shelf.hashing;
  }

  /** Another's commit, with its variants resolved, and with those whose bases it changes resolved again. */
  withVariants(changes: readonly StoreChange[]): readonly StoreChange[] {
    if (this.variantKeys.size === 0 && !changes.some(({ record }) => record?.delta)) return changes;
    const changed = Map.groupBy(changes, ({ key }) => key);
    const holders = (key: string): StoredRecord[] => {
      const own = changed.get(key) ?? [];
      const kept = this.holders(key).filter((held) => !own.some(({ schemaId }) => schemaId === held.schemaId));
      return [...kept, ...own.flatMap(({ record }) => record ?? [])];
    };
    const records = { holders, documentOf: (record: StoredRecord) => this.documentOf(record) };
    const resolved = resolveVariants(records, variantsFrom(records, this.variantKeys, changed.keys()));
    const again = resolved.values().map((record) => ({ key: record.key, schemaId: record.schemaId, record }));
    return [...changes.filter(({ record }) => !resolved.has(record!)), ...again];
  }

  /** What a change will do, if anything. */
  transitionOf({ key, schemaId, record }: StoreChange): Transition | undefined {
    const previous = this.#shelves.get(schemaId)?.byKey.get(key);
    return (record ?? previous) && { document: this.documentOf(record ?? previous!), key, previous, record };
  }

  /** Makes the changes of one commit. */
  apply(transitions: readonly Transition[]): void {
    for (const { key, previous, record } of transitions) {
      if (previous && previous.schemaId !== record?.schemaId) {
        const { byKey } = this.#shelves.get(previous.schemaId)!;
        if (byKey.delete(key) && byKey.size === 0 && this.#shelves.delete(previous.schemaId)) this.#group();
      }
      if (record) this.#shelfFor(record).byKey.set(key, record);
      if (previous?.delta) this.#forgetVariant(previous);
      if (record?.delta) this.#noteVariant(record);
    }
  }

  /**
   * Takes the whole contents of the store anew. Unchanged records are exchanged too, so that the old file can be freed.
   * With `onUnchanged` it compares old and new, tells of each such exchange, and says what changed.
   */
  load(records: readonly StoredRecord[], onUnchanged?: OnUnchanged): readonly Transition[] {
    const before = this.#shelves;
    this.#shelves = new Map();
    this.variantKeys.clear();
    let shelf: Shelf | undefined;
    for (const record of this.#resolved(records)) {
      if (record.delta) this.#noteVariant(record);
      if (shelf?.resolution.schemaId !== record.schemaId) shelf = this.#shelfFor(record, before);
      shelf.loaded.push(record);
    }
    this.#group();
    return onUnchanged ? joinMoves(this.#differencesFrom(before, onUnchanged)) : [];
  }

  /** A store's whole contents, with the variants resolved. */
  #resolved(contents: readonly StoredRecord[]): readonly HeldRecord[] {
    if (!contents.some(({ delta }) => delta)) return contents;
    const [byKey, types] = [Map.groupBy(contents, ({ key }) => key), new Map<string, AnyDocument | undefined>()];
    const resolved = resolveVariants({
      holders: (key) => byKey.get(key) ?? [],
      documentOf: (record) => types.getOrInsertComputed(record.schemaId, () => this.documentOf(record)),
    }, new Set(contents.filter(({ delta }) => delta)));
    return contents.map((record) => resolved.get(record) ?? record);
  }

  #noteVariant({ key, delta }: StoredRecord): void {
    this.variantKeys.getOrInsertComputed(delta!.baseKey, () => new Set()).add(key);
  }

  #forgetVariant({ key, delta }: StoredRecord): void {
    const keys = this.variantKeys.get(delta!.baseKey);
    if (keys?.delete(key) && keys.size === 0) this.variantKeys.delete(delta!.baseKey);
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
    this.#unreadable.clear();
    for (const shelf of this.#byDocument.get(undefined) ?? []) {
      const { kind, schemaId } = shelf.resolution;
      const types = kind === "incompatible" ? candidatesFor(this.documents, schemaId, shelf.entry) : [];
      for (const document of types) this.#unreadable.getOrInsert(document, []).push(shelf);
    }
  }
}
