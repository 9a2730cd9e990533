/** The entries that say what a store's schema ids mean. */

import * as c from "./c.ts";
import type { AnyDocument } from "./document.ts";
import type { Codec } from "./codec.ts";

/** One schema in a store's catalog. */
export interface CatalogEntry {
  readonly schemaId: string;
  readonly schemaName: string;
  readonly compatibleSchemaIds: readonly string[];
  /** The entry as it stands in the file. It is written back untouched. */
  readonly encoded: Uint8Array;
}

const Entry = c.slots("CatalogEntry", {
  schemaId: c.slot(0, c.string, { default: "" }),
  schemaName: c.slot(1, c.string, { default: "" }),
  schemaVersion: c.slot(2, c.nullable(c.string)),
  contentHash: c.slot(3, c.nullable(c.string)),
  canonicalSchemaJson: c.slot(4, c.nullable(c.string)),
  compatibleSchemaIds: c.slot(5, c.list(c.string), { default: [] }),
  members: c.slot(6, c.list(c.any), { default: [] }),
});

/** Reads the parts of an entry that identify it. */
export const CatalogIdentity: Pick<Codec<Omit<CatalogEntry, "encoded">>, "shape" | "decode"> = Entry;

/**
 * The entry for a schema that a store does not list yet. Like Rust's it names no members, so C# matches it by name;
 * a member whose CLR type name was guessed wrong would make C# refuse the whole store.
 */
export function createEntry(schema: Omit<AnyDocument, "codec">): CatalogEntry {
  const { schemaId, name: schemaName, version: schemaVersion } = schema;
  const identity = {
    schemaId,
    schemaName,
    compatibleSchemaIds: [...new Set([schemaId, ...schema.compatibleSchemaIds])],
  };
  const canonicalSchemaJson = JSON.stringify({ schemaName, schemaVersion, members: [] });
  const encoded = Entry.encode({ ...identity, schemaVersion, contentHash: schemaId, canonicalSchemaJson, members: [] });
  return { ...identity, encoded };
}

/** The document type of records stored under this id and entry, in C#'s order of preference. */
export function resolveDocument(
  documents: readonly AnyDocument[],
  schemaId: string,
  entry: CatalogEntry,
): AnyDocument | undefined {
  return documents.find((document) => document.schemaId === schemaId) ??
    documents.find((document) => document.compatibleSchemaIds.includes(schemaId)) ??
    documents.find((document) => entry.compatibleSchemaIds.includes(document.schemaId)) ??
    documents.find((document) => document.name === entry.schemaName);
}
