/** The entries that say what a store's schema ids mean. */

import * as c from "./codec/c.ts";
import type { Codec } from "./codec/create.ts";

/** One member of a schema, as C# describes it. */
export interface CatalogMember {
  /** Its slot in the payload. */
  readonly slot: number;
  /** Its name in the writer's class. */
  readonly memberName: string;
  /** The full name of its CLR type. */
  readonly typeName: string;
  /** Whether it holds keys of other records. */
  readonly isReference: boolean;
  /** Whether it is a reference to any number of records. */
  readonly isMany: boolean;
  /** The schema that it refers to. */
  readonly targetSchemaName: string | null;
  /** Whether it is the record's name. */
  readonly isName: boolean;
  /** The index that it feeds. */
  readonly indexAlias: string | null;
}

/** What a catalog says about a schema. */
export interface SchemaDescription {
  /** The id that it owns. */
  readonly schemaId: string;
  /** The name that every runtime knows the schema by. */
  readonly schemaName: string;
  /** The version. */
  readonly schemaVersion: string | null;
  /** C#'s hash of the canonical JSON. Other runtimes repeat the id. */
  readonly contentHash: string | null;
  /** The schema as JSON text, in a form that depends on the writer. */
  readonly canonicalSchemaJson: string | null;
  /** Its own id, and the others whose records it describes. */
  readonly compatibleSchemaIds: readonly string[];
  /** The members in slot order. Many writers list none. */
  readonly members: readonly CatalogMember[];
}

/** One schema in a store's catalog. */
export interface CatalogEntry extends SchemaDescription {
  /** The entry as it is stored. It is written back untouched. */
  readonly encoded: Uint8Array;
}

const text = (slot: number) => c.slot(slot, c.string, { default: "" });
const optionalText = (slot: number) => c.slot(slot, c.nullable(c.string));
const flag = (slot: number) => c.slot(slot, c.bool, { default: false });

// Declaring a default compiles a writer, which is too much work for the module's load.
let entryCodec: Codec<SchemaDescription> | undefined;

function declareEntry(): Codec<SchemaDescription> {
  const member = c.slots("CatalogMember", {
    slot: c.slot(0, c.int32, { default: 0 }),
    memberName: text(1),
    typeName: text(2),
    isReference: flag(3),
    isMany: flag(4),
    targetSchemaName: optionalText(5),
    isName: flag(6),
    indexAlias: optionalText(7),
  });
  return c.slots("CatalogEntry", {
    schemaId: text(0),
    schemaName: text(1),
    schemaVersion: optionalText(2),
    contentHash: optionalText(3),
    canonicalSchemaJson: optionalText(4),
    compatibleSchemaIds: c.slot(5, c.list(c.string), { default: [] }),
    members: c.slot(6, c.list(member), { default: [] }),
  }) as Codec<unknown> as Codec<SchemaDescription>;
}

/** Reads what {@linkcode CatalogEntry.encoded} gave. Throws a `CodecError` if it is no entry. */
export function decodeCatalogEntry(encoded: Uint8Array): CatalogEntry {
  return { ...(entryCodec ??= declareEntry()).decode(encoded).value, encoded: new Uint8Array(encoded) };
}

/** Encodes a new entry. */
export function createEntry(description: SchemaDescription): CatalogEntry {
  return { ...description, encoded: (entryCodec ??= declareEntry()).encode(description).slice() };
}

/**
 * Describes a schema as Rust does, with no members, so that C# matches it by name. A member whose CLR type name was
 * guessed wrong would make C# refuse the whole store.
 */
export function describeByName(schemaName: string, schemaVersion = `${schemaName}.v1`): SchemaDescription {
  return {
    schemaId: schemaName,
    schemaName,
    schemaVersion,
    contentHash: schemaName,
    canonicalSchemaJson: JSON.stringify({ schemaName, schemaVersion, members: [] }),
    compatibleSchemaIds: [schemaName],
    members: [],
  };
}

/** The ids that a migration has rewritten as this schema. A build that has one of them must not match it by name. */
export function migratedFrom({ canonicalSchemaJson }: SchemaDescription): unknown[] {
  try {
    return canonicalSchemaJson?.includes('"migratedFrom"') ? [...JSON.parse(canonicalSchemaJson).migratedFrom] : [];
  } catch {
    return [];
  }
}

/** Notes such ids. A description that lists members is left as C# wrote it, since those show what has moved. */
export function withMigratedFrom(description: SchemaDescription, ids: readonly unknown[]): SchemaDescription {
  if (description.members.length > 0) return description;
  const described = { ...JSON.parse(description.canonicalSchemaJson ?? "{}"), migratedFrom: [...new Set(ids)] };
  return { ...description, canonicalSchemaJson: JSON.stringify(described) };
}

/** The entry for each id: the one that owns it, or else the first to list it. */
export function entriesById(catalog: readonly CatalogEntry[]): Map<string, CatalogEntry> {
  const entries = new Map<string, CatalogEntry>();
  for (const entry of catalog) if (!entries.has(entry.schemaId)) entries.set(entry.schemaId, entry);
  for (const entry of catalog) for (const id of entry.compatibleSchemaIds) if (!entries.has(id)) entries.set(id, entry);
  return entries;
}

/** Orders text by UTF-16 unit, as C# orders a store. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a === b ? 0 : 1;
}

/** The entries that some records need, in C#'s order. */
export function catalogOf(records: readonly { readonly entry: CatalogEntry }[]): CatalogEntry[] {
  const needed = new Set<CatalogEntry>();
  let last: CatalogEntry | undefined;
  for (const { entry } of records) if (entry !== last) needed.add(last = entry);
  // A store may have decoded one entry many times.
  const distinct = new Map([...needed].map((entry) => [entry.encoded.toBase64(), entry]));
  return [...distinct.values()]
    .sort((a, b) => compareText(a.schemaName, b.schemaName) || compareText(a.schemaId, b.schemaId));
}
