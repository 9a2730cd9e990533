import { checkOptions, checkValue, invalidOption, is, type Rules } from "../internal/options.ts";
import { quoted } from "../internal/printable.ts";
import { inSlices, type Steps } from "../internal/slices.ts";
import { createEntry, migratedFrom, withMigratedFrom } from "./catalog.ts";
import { checkDocument, decodeRecord, type DocumentType, type RawRecord, readOnlyError } from "./document.ts";
import { Draft } from "./draft.ts";
import { checkSynchronous } from "./edits.ts";
import { CacheError } from "./error.ts";
import { RecordTable } from "./record_table.ts";
import { stampAfter } from "./stamp.ts";
import { createRecord, type StoredRecord } from "./stored_record.ts";
import { StoredView } from "./stored_view.ts";
import { toStore } from "./stores/by_path.ts";
import { FILE_STORE_RULES, type FileStoreOptions } from "./stores/file.ts";
import type { BackingStore, StoreChange, StoreNews, StoreSession } from "./stores/port.ts";
import { copyRecord } from "./watchers.ts";
import { incompatibility } from "./resolution.ts";

/** What {@linkcode migrate} is to do. The options of a file store apply when it is given a path. */
export interface Migration<Old, New> extends FileStoreOptions {
  /**
   * The old declaration. The records under its `schemaId` and `compatibleSchemaIds` are rewritten. Without it, only
   * the records that `to` cannot read whole are, by `mend`.
   */
  readonly from?: DocumentType<Old>;
  /** The new declaration. Its `schemaId` must differ from the old one's, which is how a second run knows to stop. */
  readonly to: DocumentType<New>;
  /** Gives the new value for an old one, or null to remove the record. It goes with `from`. */
  readonly change?: (value: Old, key: string) => NoInfer<New> | null;
  /**
   * The same for a record that cannot be decoded, or that carries more than is declared. Without it, such a record
   * fails the migration.
   */
  readonly mend?: (record: RawRecord, reason: CacheError) => NoInfer<New> | null;
}

/** What a migration did. */
export interface MigrationResult {
  /** How many records it wrote anew. */
  readonly rewritten: number;
  /** How many it removed. */
  readonly removed: number;
  /** The ids under which the store has records of the same schema name, and which neither declaration lists. */
  readonly otherIds: string[];
}

const MIGRATION_RULES: Rules<Migration<unknown, unknown>> = {
  ...FILE_STORE_RULES,
  from: is.object,
  to: is.object,
  change: is.function,
  mend: is.function,
};

/** One migration of one store. */
class Rewrite<Old, New> {
  readonly #table: RecordTable;
  readonly #oldIds: readonly string[];

  constructor(readonly migration: Migration<Old, New>) {
    const { from, to } = migration;
    this.#table = new RecordTable(from ? [from, to] : [to], () => {});
    this.#oldIds = from ? [from.schemaId, ...from.compatibleSchemaIds] : [];
  }

  get otherIds(): string[] {
    const { from, to } = this.migration;
    const known = [...this.#oldIds, to.schemaId, ...to.compatibleSchemaIds];
    return this.#table.schemas().filter(({ schemaName }) => schemaName === (from ?? to).name)
      .map(({ schemaId }) => schemaId).filter((id) => !known.includes(id));
  }

  absorb({ contents, commits }: StoreNews): void {
    const table = this.#table;
    if (contents) table.load(contents.records);
    for (const changes of commits) {
      table.apply(table.withVariants(changes).flatMap((change) => table.transitionOf(change) ?? []));
    }
  }

  /** The records that are still to be rewritten. */
  due(): readonly StoredRecord[] {
    const { from, to } = this.migration;
    if (!from) return this.#table.list(to).filter((record) => readOnlyError(to, decodeRecord(to, record)));
    const unreadable = this.#table.schemas().find(({ schemaId, kind }) =>
      kind === "incompatible" && this.#oldIds.includes(schemaId)
    );
    if (unreadable) throw incompatibility(unreadable);
    return this.#table.list(from).filter(({ schemaId }) => this.#oldIds.includes(schemaId));
  }

  /** The changes that rewrite some records, and how many of those are removed. */
  *changes(due: readonly StoredRecord[], session: StoreSession): Steps<{ changes: StoreChange[]; removed: number }> {
    const { from, to } = this.migration;
    const draft = new Draft(new StoredView(this.#table, new AbortController().signal, () => {}), session);
    const earlier = [...this.#oldIds, ...[...new Set(due.map(({ entry }) => entry))].flatMap(migratedFrom)];
    const entry = this.#table.entryFor(to.schemaId) ??
      createEntry(from ? withMigratedFrom(to.description, earlier) : to.description);
    let removed = 0;
    const edits = due.map((old) => () => {
      const payload = this.#payloadFor(old);
      draft.replace(old.key, old, undefined);
      if (!payload) return removed++;
      // C# looks for a global under its id.
      const key = old.key === from?.globalKey ? to.globalKey ?? old.key : old.key;
      if (old.delta || draft.find(to, key)?.schemaId === to.schemaId) {
        const reason = old.delta ? "it is a variant" : `the key has a record of ${quoted(to.schemaId)} too`;
        const message = `Cannot migrate ${quoted(key)}: ${reason}; give null to remove it`;
        throw new CacheError(old.delta ? "variant_conflict" : "key_conflict", message, { key });
      }
      // A tick later shows that it has changed, and keeps the records in the order of their last real write.
      const storedAt = stampAfter(old.storedAt, old.storedAt);
      draft.replace(key, undefined, createRecord({ key, schemaId: to.schemaId, storedAt, payload }, entry));
    });
    yield* draft.atomically(edits, true);
    return { changes: yield* draft.netChanges(), removed };
  }

  #payloadFor(old: StoredRecord): Uint8Array | undefined {
    const { from, to, change, mend } = this.migration;
    const document = (from ?? to) as DocumentType<Old>;
    const record = decodeRecord(document, old);
    const reason = readOnlyError(document, record);
    if (reason && !mend) throw reason;
    try {
      const value = checkSynchronous(
        reason ? mend!(copyRecord(old), reason) : change!(record.value, old.key),
        "migrate",
      );
      return value === null ? undefined : to.codec.encode(value);
    } catch (cause) {
      const message = `Cannot migrate ${document.name} ${quoted(old.key)}: ${(cause as Error)?.message ?? cause}`;
      throw new CacheError("migration_failed", message, { key: old.key, cause });
    }
  }
}

/**
 * Rewrites the records of a type for a new declaration, in one commit under the store's lock. A failure changes
 * nothing, and a second run does nothing, so a program can call it at every start, before it opens its cache.
 *
 * @example
 * ```ts
 * import { c, defineDocument, migrate, openCache } from "@cultwire/core";
 *
 * const Old = defineDocument("demo.purse", c.slots("Purse", { gold: c.slot(0, c.int32) }));
 * const Purse = defineDocument("demo.purse", c.slots("Purse", { copper: c.slot(0, c.int64) }), {
 *   schemaId: "demo.purse.v2",
 * });
 * await using before = await openCache("purses.cc", { documents: [Old] });
 * await before.put(Old, "ada", { gold: 3 });
 *
 * await migrate("purses.cc", { from: Old, to: Purse, change: ({ gold }) => ({ copper: BigInt(gold) * 100n }) });
 * await using after = await openCache("purses.cc", { documents: [Purse] });
 * console.log(String(after.get(Purse, "ada")?.copper)); // 300
 * ```
 */
export async function migrate<Old, New>(
  store: string | URL | BackingStore,
  migration: Migration<Old, New>,
): Promise<MigrationResult> {
  checkOptions(migration, "migrate", MIGRATION_RULES);
  const { from, to, change, mend } = checkValue("migration", migration, is.object);
  for (const document of from ? [from, to] : [to]) checkDocument(document);
  checkValue(from ? "change" : "mend", from ? change : mend, is.function);
  if (change && !from) throw invalidOption("from", "the old declaration, whose values change is given");
  if (from && [from.schemaId, ...from.compatibleSchemaIds].includes(to.schemaId)) {
    throw invalidOption("to", `a declaration with a schemaId of its own, not ${quoted(to.schemaId)}`);
  }
  if (from && to.compatibleSchemaIds.includes(from.schemaId)) {
    throw invalidOption("to", `a declaration that does not list ${quoted(from.schemaId)} as compatible`);
  }

  const rewrite = new Rewrite(migration);
  const session = await toStore(store, migration).open(() => {});
  let [rewritten, removed] = [0, 0];
  try {
    rewrite.absorb(await session.read());
    if (rewrite.due().length > 0) {
      await session.write(async (news) => {
        rewrite.absorb(news);
        const due = rewrite.due();
        const made = await inSlices(rewrite.changes(due, session));
        [rewritten, removed] = [due.length - made.removed, made.removed];
        return due.length > 0 ? { changes: made.changes } : undefined;
      });
    }
  } finally {
    await session.close();
  }
  return { rewritten, removed, otherIds: rewrite.otherIds };
}
