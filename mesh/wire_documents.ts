/** Document types and records as they travel. */

import type { AnyDocument, RawRecord } from "../cache/document.ts";
import type { RawDocumentRecord } from "../contracts/documents.ts";

/** The documents that a peer's schema id means: by id, version or name, or else by name without its `.v<digits>`. */
export function documentsCalled(documents: readonly AnyDocument[], id: string): AnyDocument[] {
  const exact = documents.filter(({ schemaId, name, version, compatibleSchemaIds }) =>
    id === schemaId || id === name || id === version || compatibleSchemaIds.includes(id)
  );
  return exact.length > 0 ? exact : documents.filter(({ name }) => name === id.replace(/\.v\d+$/, ""));
}

/** A record's wire form. The schema's name goes along when the id does not give it. */
export function toWire(
  { schemaId, name }: AnyDocument,
  { key, storedAt, payload }: Omit<RawRecord, "schemaId">,
): RawDocumentRecord {
  const record: RawDocumentRecord = { schemaId, recordKey: key, storedAt, payloadEncoding: "messagepack", payload };
  if (name !== schemaId) record.schemaName = name;
  return record;
}

/** A record from its wire form. */
export function fromWire({ recordKey, schemaId, storedAt, payload }: RawDocumentRecord): RawRecord {
  return { key: recordKey, schemaId, storedAt, payload };
}
