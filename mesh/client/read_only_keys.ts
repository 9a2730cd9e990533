import type { CacheError } from "../../cache/error.ts";
import { type AnyDocument, type DocumentRecord, readOnlyError } from "../../cache/document.ts";

const MAX_BYTES = 16 * 1024 * 1024;
const BYTES_PER_KEY = 1024;

/** Remembers which records a client has read as read-only, so that it never writes them back with parts missing. */
export class ReadOnlyKeys {
  readonly #refusals = new Map<AnyDocument, Map<string, CacheError>>();
  #bytes = 0;
  /** Whether some were not remembered for lack of room. A key must then be read again before it is written. */
  overflowed = false;

  /** Notes how a record read, or that it is gone. Returns the refusal that a write to it earns. */
  note(document: AnyDocument, key: string, record: DocumentRecord<unknown> | undefined): CacheError | undefined {
    const refusal = record && readOnlyError(document, record);
    if (!refusal && this.#bytes === 0) return undefined;
    const size = BYTES_PER_KEY + key.length;
    if (this.#refusals.get(document)?.delete(key)) this.#bytes -= size;
    if (!refusal) return undefined;
    if (this.#bytes + size > MAX_BYTES) this.overflowed = true;
    else {
      this.#refusals.getOrInsert(document, new Map()).set(key, refusal);
      this.#bytes += size;
    }
    return refusal;
  }

  /** The refusal that a write to this key earns, if it was last read as read-only. */
  refusal(document: AnyDocument, key: string): CacheError | undefined {
    return this.#refusals.get(document)?.get(key);
  }
}
