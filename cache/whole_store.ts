/** Work on a whole store, which needs no codecs. */

import type { BackingStore, StoreContents, StoreSession } from "./stores/port.ts";
import { checkOptions, is } from "../internal/options.ts";
import { CacheError } from "./error.ts";
import { type CatalogEntry, entriesById } from "./catalog.ts";
import type { DocumentType } from "./document.ts";
import { toStore } from "./stores/by_path.ts";
import { opaque } from "./codec/opaque.ts";
import { writtenFormat } from "./stores/formats.ts";

async function inSession<T>(store: BackingStore, work: (session: StoreSession) => Promise<T>): Promise<T> {
  const session = await store.open(() => {});
  try {
    return await work(session);
  } finally {
    await session.close();
  }
}

/** Reads a store's format, catalog and records. They are views of the store's own bytes, and must not be changed. */
export async function readStore(store: string | URL | BackingStore): Promise<StoreContents> {
  return await inSession(toStore(store), async (session) => (await session.read()).contents!);
}

/**
 * Copies every record and its catalog entry, byte for byte, into an empty store, and says how many there were.
 * With `replace`, the target may hold records, and loses them in the same commit.
 *
 * @example
 * ```ts
 * import { c, copyStore, defineDocument, openCache, readStore } from "@cultwire/core";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache("scores.cc", { documents: [Score] });
 * await cache.put(Score, "ada", { points: 3 });
 * console.log(await copyStore("scores.cc", "backup.cc")); // 1
 * console.log((await readStore("backup.cc")).records[0].key); // ada
 * ```
 */
export async function copyStore(
  from: string | URL | BackingStore,
  to: string | URL | BackingStore,
  options: { readonly replace?: boolean | undefined } = {},
): Promise<number> {
  checkOptions(options, "copy a store", { replace: is.boolean });
  const [source, target] = [toStore(from), toStore(to)];
  // A missing file reads as an empty store, so a mistyped path would pass for a finished move.
  if (source !== from && !(await import("node:fs")).existsSync(source.name)) {
    throw new CacheError("io", `Cannot read ${source.name}: there is no such file`, { path: source.name });
  }
  const { format, records } = await readStore(source);
  const changes = records.map((record) => ({ key: record.key, schemaId: record.schemaId, record }));
  const identity = ({ key, schemaId }: { key: string; schemaId: string }): string => JSON.stringify([key, schemaId]);
  await inSession(target, (session) =>
    session.write(({ contents }) => {
      if (contents!.records.length === 0) return { format: writtenFormat(format), changes };
      if (options.replace) {
        const kept = new Set(records.map(identity));
        const removals = contents!.records.filter((record) => !kept.has(identity(record)))
          .map(({ key, schemaId }) => ({ key, schemaId, record: undefined }));
        return { format: writtenFormat(format), changes: [...removals, ...changes] };
      }
      const path = target.name;
      throw new CacheError("not_empty", `Cannot copy into ${path}: it already holds records, and replace is not set`, {
        path,
      });
    }));
  return records.length;
}

/** A document type for each schema in a catalog, whose values are the payloads themselves. */
export function opaqueDocuments(catalog: readonly CatalogEntry[]): DocumentType<Uint8Array>[] {
  const owners = entriesById(catalog);
  return catalog.filter((entry) => owners.get(entry.schemaId) === entry).map((entry) => ({
    name: entry.schemaName,
    version: entry.schemaVersion ?? "",
    schemaId: entry.schemaId,
    compatibleSchemaIds: entry.compatibleSchemaIds.filter((id) => id !== entry.schemaId && owners.get(id) === entry),
    globalKey: undefined,
    nameMember: undefined,
    indexes: [],
    description: entry,
    codec: opaque,
  }));
}
