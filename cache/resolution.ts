/** Which document type a stored schema belongs to, and how the two differ, by C#'s rules. */

import { type CatalogEntry, type CatalogMember, migratedFrom } from "./catalog.ts";
import type { AnyDocument } from "./document.ts";
import { quoted } from "../internal/printable.ts";
import { slotMembers } from "./member_shapes.ts";
import { CacheError } from "./error.ts";

/** One way in which a stored schema differs from this build's. */
export interface SchemaDifference {
  /** What kind it is, by C#'s name where it has one. The last four make the schema incompatible. */
  readonly code:
    | "compatible_schema_id_drift"
    | "content_hash_drift"
    | "defaulted_missing_slot"
    | "ignored_extra_slot"
    | "gained_reference_semantics"
    | "changed_member"
    | "moved_member"
    | "migrated"
    | "ambiguous_schema";
  /** The slot that it is about, if any. */
  readonly slot?: number;
  /** The same in words. */
  readonly message: string;
}

/** What this build makes of the records under one schema id. */
export interface SchemaResolution {
  /** The id on the records. */
  readonly schemaId: string;
  /** The name in their catalog entry. */
  readonly schemaName: string;
  /** How well they match. Foreign and incompatible records are kept, and are not read. */
  readonly kind: "exact" | "compatible_drift" | "incompatible" | "foreign";
  /** The type that they are read as. */
  readonly document: AnyDocument | undefined;
  /** What differs. */
  readonly differences: readonly SchemaDifference[];
}

/** The types that the records under an id may be of, by the first rule that finds any. */
export function candidatesFor(documents: readonly AnyDocument[], schemaId: string, entry: CatalogEntry): AnyDocument[] {
  const rules: ((document: AnyDocument) => boolean)[] = [
    (document) => document.schemaId === schemaId,
    (document) => document.compatibleSchemaIds.includes(schemaId),
    (document) => document.schemaId === entry.schemaId,
    (document) => entry.compatibleSchemaIds.includes(document.schemaId),
    (document) => document.name === entry.schemaName,
  ];
  return documents.filter(rules.find((rule) => documents.some(rule)) ?? (() => false));
}

const FIXED = ["typeName", "isMany", "isName", "indexAlias"] as const;
const REFERENCE = ["isReference", "targetSchemaName"] as const;

function compareMember(stored: CatalogMember, local: CatalogMember): SchemaDifference[] {
  const { slot } = local;
  const gained = !stored.isReference && local.isReference && local.targetSchemaName !== null;
  const changed = [...FIXED, ...gained ? [] : REFERENCE].find((part) => (stored[part] || "") !== (local[part] || ""));
  if (changed) {
    const [was, is] = [stored, local].map((member) => quoted(String(member[changed])));
    return [{ code: "changed_member", slot, message: `slot ${slot} is stored with ${changed} ${was}, not ${is}` }];
  }
  return gained ? [{ code: "gained_reference_semantics", slot, message: `slot ${slot} has become a reference` }] : [];
}

/** A document that declares no C# types is compared by its slot numbers alone. */
function compareMembers(document: AnyDocument, entry: CatalogEntry): SchemaDifference[] {
  const slots = slotMembers(document.codec.shape).map(({ key }) => key);
  // An empty list says nothing about the payloads, and a map has no slots.
  if (entry.members.length === 0 || slots.length === 0) return [];
  const ofLocal = slots.flatMap((slot): SchemaDifference[] => {
    const [stored, local] = [entry, document.description].map(({ members }) => members.find((m) => m.slot === slot));
    if (stored) return local ? compareMember(stored, local) : [];
    return [{ code: "defaulted_missing_slot", slot, message: `slot ${slot} is not stored, and takes its default` }];
  });
  const extra = entry.members.filter(({ slot }) => !slots.includes(slot));
  return ofLocal.concat(extra.map(({ slot, memberName }) => (
    { code: "ignored_extra_slot", slot, message: `slot ${slot} (${quoted(memberName)}) is not declared here` }
  )));
}

/** Runtimes spell one member as `hitPoints`, `HitPoints` or `hit_points`. */
function plainName(name: string): string {
  return name.replaceAll("_", "").toLowerCase();
}

/** C# compares slots and ignores their names, so it would read two members of one type swapped. */
function movedMembers({ codec, description }: AnyDocument, entry: CatalogEntry): SchemaDifference[] {
  const storedByName = Map.groupBy(entry.members, ({ memberName }) => plainName(memberName));
  return slotMembers(codec.shape).flatMap(({ name, key: slot }): SchemaDifference[] => {
    const declared = description.members.find((member) => member.slot === slot)?.memberName ?? name;
    const stored = storedByName.get(plainName(declared));
    if (!stored || stored.some((member) => member.slot === slot)) return [];
    const message = `${quoted(stored[0].memberName)} is stored in slot ${stored[0].slot}, but declared in slot ${slot}`;
    return [{ code: "moved_member", slot, message }];
  });
}

/** Matches the records under an id to one of `documents`. */
export function resolveSchema(
  documents: readonly AnyDocument[],
  schemaId: string,
  entry: CatalogEntry,
): SchemaResolution {
  const outcome = (kind: SchemaResolution["kind"], document?: AnyDocument, ...differences: SchemaDifference[]) => (
    { schemaId, schemaName: entry.schemaName, kind, document, differences }
  );
  const [document, ...rivals] = candidatesFor(documents, schemaId, entry);
  if (!document) return outcome("foreign");
  if (rivals.length > 0) {
    const message = `${rivals.length + 1} documents match it; list its id in the compatibleSchemaIds of one`;
    return outcome("incompatible", undefined, { code: "ambiguous_schema", message });
  }
  if (document.schemaId !== schemaId && migratedFrom(entry).includes(document.schemaId)) {
    const message = `its records have been migrated from ${quoted(document.schemaId)} to ${quoted(schemaId)}; upgrade`;
    return outcome("incompatible", undefined, { code: "migrated", message });
  }
  const moved = movedMembers(document, entry);
  if (moved.length > 0) return outcome("incompatible", undefined, ...moved);
  if (document.schemaId === schemaId || document.description.contentHash === entry.contentHash) {
    return outcome("exact", document);
  }
  const differences = compareMembers(document, entry);
  const fatal = differences.filter(({ code }) => code === "changed_member");
  if (fatal.length > 0) return outcome("incompatible", undefined, ...fatal);
  return outcome(
    "compatible_drift",
    document,
    { code: "compatible_schema_id_drift", message: `it is stored as ${quoted(schemaId)}, not ${document.schemaId}` },
    { code: "content_hash_drift", message: "its content hash differs" },
    ...differences,
  );
}

/** The refusal to read the records of an incompatible schema. `path` is the store's. */
export function incompatibility({ schemaName, differences }: SchemaResolution, path?: string): CacheError {
  const reasons = differences.map(({ message }) => message).join("; ");
  const message = `Cannot read ${quoted(schemaName)}${path ? ` in ${path}` : ""}: ${reasons}`;
  return new CacheError("incompatible_schema", message, { path });
}
