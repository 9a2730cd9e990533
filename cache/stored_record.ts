import { Buffer } from "node:buffer";
import { readUtf8 } from "./codec/buffers.ts";
import type { CatalogEntry } from "./catalog.ts";
import type { RawRecord } from "./document.ts";
import { type Reader, readWhole } from "./codec/reader.ts";
import { readBytes } from "./codec/small_leaves.ts";
import { writeWhole } from "./codec/writer.ts";

/** The `payloadStart` of a record whose payload is spelled as an array of integers, and so is no range of bytes. */
export const SPELLED_OUT = -1;

/**
 * A record as a store holds it: the bytes of `[key, schemaId, storedAt, payload]`, and its catalog entry. The parts are
 * views of those bytes, which nobody may change.
 */
export class StoredRecord implements RawRecord {
  /** The key. */
  readonly key: string;
  /** The id of the schema. */
  readonly schemaId: string;
  /** The entry that owns or lists the id. */
  readonly entry: CatalogEntry;
  /** The bytes that hold the record, which may be a whole file. */
  readonly source: Uint8Array;
  /** Where the record starts in `source`. */
  readonly start: number;
  /** Where its payload starts, or -1 if that is spelled as an array of integers. */
  readonly payloadStart: number;
  /** Where both end. */
  readonly end: number;
  readonly #stampStart: number;
  readonly #stampEnd: number;

  /** Describes a record that has been parsed. A store uses {@linkcode StoredRecord.decode} instead. */
  constructor(
    key: string,
    { schemaId, entry }: Pick<StoredRecord, "schemaId" | "entry">,
    source: Uint8Array,
    start: number,
    stampStart: number,
    stampEnd: number,
    payloadStart: number,
    end: number,
  ) {
    this.key = key;
    this.schemaId = schemaId;
    this.entry = entry;
    this.source = source;
    this.start = start;
    this.end = end;
    this.#stampStart = stampStart;
    this.#stampEnd = stampEnd;
    this.payloadStart = payloadStart;
  }

  /** Reads what `encoded` gave, without copying it. Throws a `CodecError` if it is no record. */
  static decode(encoded: Uint8Array, entry: CatalogEntry): StoredRecord {
    const source = new Uint8Array(encoded.buffer, encoded.byteOffset, encoded.length);
    return readWhole("record", (reader) => {
      reader.exactArrayHeader(4, 1, "a record");
      const key = reader.string();
      const id = reader.string();
      return readRecordTail(reader, source, 0, key, { schemaId: id === entry.schemaId ? entry.schemaId : id, entry });
    }, source).value;
  }

  /** The whole record as it is stored. */
  get encoded(): Uint8Array {
    return this.source.subarray(this.start, this.end);
  }

  /** When it was written, as its writer spelled it. */
  get storedAt(): string {
    return readUtf8(this.source, this.#stampStart, this.#stampEnd);
  }

  /** The document's bytes. */
  get payload(): Uint8Array {
    if (this.payloadStart !== SPELLED_OUT) return this.source.subarray(this.payloadStart, this.end);
    return readWhole("payload", readBytes, this.source.subarray(this.#stampEnd, this.end)).value;
  }
}

/** A schema id with the entry that describes it. */
export type StoredSchema = Pick<StoredRecord, "schemaId" | "entry">;

/** Reads the stamp and the payload of the record that began at `start` in `source`, which is the reader's input. */
export function readRecordTail(
  reader: Reader,
  source: Uint8Array,
  start: number,
  key: string,
  schema: StoredSchema,
): StoredRecord {
  const stampLength = reader.stringHeader();
  const stampStart = reader.offset;
  reader.pos += stampLength;
  let payloadStart = SPELLED_OUT;
  if (reader.family() === "array") readBytes(reader, 4);
  else {
    const length = reader.binaryHeader();
    payloadStart = reader.offset;
    reader.pos += length;
  }
  const stampEnd = stampStart + stampLength;
  return new StoredRecord(key, schema, source, start, stampStart, stampEnd, payloadStart, reader.offset);
}

/** Encodes a new record. */
export function createRecord({ key, schemaId, storedAt, payload }: RawRecord, entry: CatalogEntry): StoredRecord {
  let stampEnd = 0;
  const head = writeWhole("record", (writer) => {
    writer.arrayHeader(4, 1);
    writer.string(key);
    writer.string(schemaId);
    writer.string(storedAt);
    stampEnd = writer.pos;
    writer.binaryHeader(payload.length);
  }, undefined);
  // A record lives long, and a buffer that it shared would stay in memory with it.
  const source = new Uint8Array(head.length + payload.length);
  source.set(head);
  source.set(payload, head.length);
  const stampStart = stampEnd - Buffer.byteLength(storedAt);
  return new StoredRecord(key, { schemaId, entry }, source, 0, stampStart, stampEnd, head.length, source.length);
}

/** Whether two records are stored as the same bytes. */
export function isSameRecord(a: StoredRecord, b: StoredRecord): boolean {
  return a === b || Buffer.compare(a.encoded, b.encoded) === 0;
}

/** The same record in memory of its own. */
export function detached(record: StoredRecord): StoredRecord {
  const { source, start, end, entry } = record;
  return source.length === end - start ? record : StoredRecord.decode(new Uint8Array(record.encoded), entry);
}
