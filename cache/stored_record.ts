import { Buffer } from "node:buffer";
import { readUtf8 } from "./codec/buffers.ts";
import type { CatalogEntry } from "./catalog.ts";
import type { RawRecord } from "./document.ts";
import { type Reader, readWhole } from "./codec/reader.ts";
import { readBytes } from "./codec/small_leaves.ts";
import { writeWhole } from "./codec/writer.ts";
import { readDelta, type VariantDelta } from "./variant_delta.ts";

/** The `payloadStart` of a record that does not end with its payload's bytes: a variant, or one spelled as integers. */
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
  /** The bytes that hold the record, which may be a whole file. Only `detach` changes this and the three offsets. */
  source: Uint8Array;
  /** Where the record starts in `source`. */
  start: number;
  /** Where its payload starts, or -1 if the record does not end with those bytes. */
  payloadStart: number;
  /** Where both end. */
  end: number;
  /** Set for a variant, whose payload is empty: how it differs from another record. */
  readonly delta: VariantDelta | undefined;
  #stampStart: number;
  #stampEnd: number;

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
    delta?: VariantDelta,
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
    this.delta = delta;
  }

  /** Reads what `encoded` gave, without copying it. Throws a `CodecError` if it is no record. */
  static decode(encoded: Uint8Array, entry: CatalogEntry): StoredRecord {
    const source = new Uint8Array(encoded.buffer, encoded.byteOffset, encoded.length);
    return readWhole("record", (reader) => {
      const isVariant = readRecordHeader(reader);
      const key = reader.string();
      const id = reader.string();
      const schemaId = id === entry.schemaId ? entry.schemaId : id;
      return readRecordTail(reader, source, 0, key, { schemaId, entry }, isVariant);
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
    if (this.delta) return new Uint8Array();
    return readWhole("payload", readBytes, this.source.subarray(this.#stampEnd, this.end)).value;
  }

  /** Moves it to memory of its own, so that it no longer keeps a whole file alive. */
  detach(): void {
    const { source, start, end } = this;
    if (source.length === end - start) return;
    this.source = new Uint8Array(this.encoded);
    this.start = 0;
    this.end -= start;
    this.#stampStart -= start;
    this.#stampEnd -= start;
    if (this.payloadStart !== SPELLED_OUT) this.payloadStart -= start;
  }
}

/** A schema id with the entry that describes it. */
export type StoredSchema = Pick<StoredRecord, "schemaId" | "entry">;

/** Reads the header of a record's array, and says whether it has the fifth slot of a variant. */
export function readRecordHeader(reader: Reader): boolean {
  const { pos } = reader;
  const slots = reader.arrayHeader(1, "a record (an array)");
  if (slots === 4 || slots === 5) return slots === 5;
  throw reader.fault("type_mismatch", "a record (an array of 4 or 5)", `an array of ${slots}`, pos);
}

/** Reads the stamp and the payload of the record that began at `start` in `source`, which is the reader's input. */
export function readRecordTail(
  reader: Reader,
  source: Uint8Array,
  start: number,
  key: string,
  schema: StoredSchema,
  isVariant: boolean,
): StoredRecord {
  const stampLength = reader.stringHeader();
  const stampStart = reader.offset;
  reader.pos += stampLength;
  let payloadStart = SPELLED_OUT;
  let delta: VariantDelta | undefined;
  if (isVariant) {
    const length = reader.binaryHeader();
    if (length > 0) throw reader.fault("type_mismatch", "the empty payload of a variant", `${length} bytes`);
    delta = readDelta(reader);
  } else if (reader.family() === "array") readBytes(reader, 4);
  else {
    const length = reader.binaryHeader();
    payloadStart = reader.offset;
    reader.pos += length;
  }
  const stampEnd = stampStart + stampLength;
  return new StoredRecord(key, schema, source, start, stampStart, stampEnd, payloadStart, reader.offset, delta);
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
