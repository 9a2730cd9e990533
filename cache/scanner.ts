import { type Decoder, isCompiled } from "./codec/create.ts";
import { Fault } from "./codec/error.ts";
import { readerFor } from "./codec/compile_reader.ts";
import { decodeRecord, type DocumentRecord } from "./document.ts";
import { rememberReadOnly } from "./codec/read_only.ts";
import { type Read, Reader, SCRATCH_BYTES } from "./codec/reader.ts";
import { SPELLED_OUT, type StoredRecord } from "./stored_record.ts";

/** Decodes many records of one type where they lie in their file, which saves a view and a copy of each. */
export class Scanner<T> {
  readonly #reader = new Reader();
  readonly #read: Read<T> | undefined;
  #source: Uint8Array | undefined;

  constructor(readonly document: { readonly name: string; readonly codec: Decoder<T> }) {
    if (isCompiled(document.codec)) this.#read = readerFor(document.codec.shape) as Read<T>;
  }

  /** The same as `decodeRecord`. */
  record(stored: StoredRecord): DocumentRecord<T> {
    const value = this.#inPlace(stored);
    if (value === undefined) return decodeRecord(this.document, stored);
    return { key: stored.key, storedAt: stored.storedAt, value, readOnly: this.#reader.readOnly };
  }

  /** The record's value. */
  value(stored: StoredRecord): T {
    return this.#inPlace(stored) ?? decodeRecord(this.document, stored).value;
  }

  /**
   * A reader takes its input to end where the buffer does, so on a short payload it may run into the next record. It
   * never moves back, though: if it stops at the payload's end it used nothing else. Any other outcome is undefined.
   */
  #inPlace({ source, payloadStart, end }: StoredRecord): T | undefined {
    if (!this.#read || source.length <= SCRATCH_BYTES || payloadStart === SPELLED_OUT) return undefined;
    const reader = this.#reader;
    if (source !== this.#source) reader.open(this.#source = source);
    reader.pos = payloadStart;
    reader.end = end;
    reader.readOnly = undefined;
    try {
      const value = this.#read(reader, 1);
      if (reader.readOnly) rememberReadOnly(value, reader.readOnly);
      return reader.pos === end ? value : undefined;
    } catch (thrown) {
      if (thrown instanceof Fault) return undefined;
      throw thrown;
    }
  }
}
