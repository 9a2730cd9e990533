import { Buffer } from "node:buffer";
import type { CatalogEntry } from "./catalog.ts";
import type { RawRecord } from "./document.ts";
import { type Reader, readWhole } from "./reader.ts";
import { readBytes } from "./small_leaves.ts";
import { type Writer, writeWhole } from "./writer.ts";

/** The `payloadStart` of a record whose payload is spelled as an array of integers, and so is no range of bytes. */
export const SPELLED_OUT = -1;

/**
 * A record as a store holds it: the bytes of `[key, schemaId, storedAt, payload]`, and its catalog entry. The parts are
 * views of those bytes, which nobody may change.
 */
export class StoredRecord implements RawRecord {
  /** Describes a record that has been parsed. Stores use {@linkcode StoredRecord.decode}. */
  constructor(
    /** The key. */
    readonly key: string,
    /** The id of the schema. */
    readonly schemaId: string,
    /** The entry that owns or lists the id. */
    readonly entry: CatalogEntry,
    /** The bytes that hold the record, which may be a whole file. */
    readonly source: Uint8Array,
    /** Where the record starts in `source`. */
    readonly start: number,
    /** Where its payload starts. */
    readonly payloadStart: number,
    /** Where both end. */
    readonly end: number,
    /** When it was written, as its writer spelled it. */
    readonly storedAt: string,
  ) {}

  /** Reads what `encoded` gave, without copying it. Throws a `CodecError` if it is no record. */
  static decode(encoded: Uint8Array, entry: CatalogEntry): StoredRecord {
    const source = new Uint8Array(encoded.buffer, encoded.byteOffset, encoded.length);
    return readWhole("record", (reader) => {
      reader.exactArrayHeader(4, 1, "a record");
      return readRecordSlots(reader, source, 0, () => entry);
    }, source).value;
  }

  /** The whole record as it is stored. */
  get encoded(): Uint8Array {
    return this.source.subarray(this.start, this.end);
  }

  /** The document's bytes. */
  get payload(): Uint8Array {
    if (this.payloadStart !== SPELLED_OUT) return this.source.subarray(this.payloadStart, this.end);
    return readWhole("record", (reader) => {
      reader.arrayHeader(1);
      reader.skip(2, 3);
      return readBytes(reader, 2);
    }, this.encoded).value;
  }
}

/** Reads the four slots of the record whose header began at `start` in `source`, the reader's input. */
export function readRecordSlots(
  reader: Reader,
  source: Uint8Array,
  start: number,
  entryOf: (schemaId: string, key: string) => CatalogEntry,
): StoredRecord {
  const key = reader.string();
  const schemaId = reader.string();
  const storedAt = reader.string();
  let payloadStart = SPELLED_OUT;
  if (reader.family() === "array") readBytes(reader, 4);
  else {
    const length = reader.binaryHeader();
    payloadStart = reader.offset;
    reader.pos += length;
  }
  return new StoredRecord(key, schemaId, entryOf(schemaId, key), source, start, payloadStart, reader.offset, storedAt);
}

function writeRecord(writer: Writer, { key, schemaId, storedAt, payload }: RawRecord): void {
  writer.arrayHeader(4, 1);
  writer.string(key);
  writer.string(schemaId);
  writer.string(storedAt);
  writer.binary(payload);
}

/** Encodes a new record. */
export function createRecord(raw: RawRecord, entry: CatalogEntry): StoredRecord {
  // A record lives long, and a buffer that it shared would stay in memory with it.
  const source = new Uint8Array(writeWhole("record", writeRecord, raw));
  const end = source.length;
  return new StoredRecord(raw.key, raw.schemaId, entry, source, 0, end - raw.payload.length, end, raw.storedAt);
}

/** Whether two records are stored as the same bytes. */
export function isSameRecord(a: StoredRecord, b: StoredRecord): boolean {
  return a === b || Buffer.compare(a.encoded, b.encoded) === 0;
}
