import { createEntry, describeByName } from "../cache/catalog.ts";
import type { DocumentType } from "../cache/document.ts";
import { opaqueDocuments } from "../cache/whole_store.ts";

/** A type of which only the name is known. Its values are the payloads themselves. */
export function namedType(name: string): DocumentType<Uint8Array> {
  return opaqueDocuments([createEntry(describeByName(name))])[0];
}
