/**
 * Reads for the server, which copy nothing. The caller must not change a payload. A record's parts are getters, so it
 * cannot be spread, and keeping it keeps the whole file that it came from in memory.
 */

import type { Cache } from "./api.ts";
import type { AnyDocument, RawRecord } from "./document.ts";
import type { StoreCache } from "./engine.ts";

/** The record of a type under a key. */
export function storedRecord(cache: Cache, document: AnyDocument, key: string): RawRecord | undefined {
  return (cache as StoreCache).tableFor(document).find(document, key);
}

/** The records that a type has now. Later commits leave the list as it is. */
export function storedRecords(cache: Cache, document: AnyDocument): readonly RawRecord[] {
  return (cache as StoreCache).tableFor(document).list(document);
}
