/** Document types and records as they travel. */

import { any } from "../cache/codec/c.ts";
import type { AnyDocument, RawRecord } from "../cache/document.ts";
import type { RawDocumentHeader, RawDocumentRecord, TypedDocumentRecord } from "../contracts/messages/documents.ts";

function idsOf({ schemaId, name, version, compatibleSchemaIds }: AnyDocument): string[] {
  return [schemaId, name, version, ...compatibleSchemaIds];
}

/** Finds the document types that peers mean. */
export class DocumentNames {
  readonly #byId = new Map<string, AnyDocument[]>();

  constructor(readonly all: readonly AnyDocument[]) {
    for (const document of all) {
      for (const id of new Set(idsOf(document))) this.#byId.getOrInsert(id, []).push(document);
    }
  }

  /** The types that a schema id means: by id, version or name, or else by name without its `.v<digits>`. */
  called(id: string): readonly AnyDocument[] {
    return this.#byId.get(id) ?? this.all.filter(({ name }) => name === id.replace(/\.v\d+$/, ""));
  }

  /** The types that a filter passes. A missing filter passes all, and an empty one none. */
  among(ids: readonly string[] | null | undefined): readonly AnyDocument[] {
    if (!ids) return this.all;
    return ids.length === 1 ? this.called(ids[0]) : [...new Set(ids.flatMap((id) => this.called(id)))];
  }

  /** The type of a record. C# hashes its ids, so the name counts too. */
  of({ schemaId, schemaName }: Pick<RawDocumentHeader, "schemaId" | "schemaName">): AnyDocument | undefined {
    return this.called(schemaId)[0] ?? this.all.find(({ name }) => name === schemaName);
  }
}

/** Every id under which a server may know a type. */
export function requestIds({ schemaId, name, compatibleSchemaIds }: AnyDocument): string[] {
  return [...new Set([schemaId, name, ...compatibleSchemaIds])];
}

/** A record's wire form. The schema's name goes along when the id does not give it. */
export function toWire(
  { schemaId, name }: AnyDocument,
  { key, storedAt, payload }: Omit<RawRecord, "schemaId">,
): RawDocumentRecord {
  const schemaName = name === schemaId ? undefined : name;
  return { schemaId, schemaName, recordKey: key, storedAt, payloadEncoding: "messagepack", payload };
}

/** A record from its wire form. */
export function fromWire({ recordKey, schemaId, storedAt, payload }: RawDocumentRecord): RawRecord {
  return { key: recordKey, schemaId, storedAt, payload };
}

/** The raw form of a record whose payload came inline. */
export function fromInline(record: TypedDocumentRecord): RawDocumentRecord {
  return { ...record, payloadEncoding: "messagepack", payload: any.encode(record.payload) };
}
