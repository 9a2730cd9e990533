/**
 * The bytes of the change log. A commit is one or more pieces, each a run of MessagePack values in threes:
 * `key, schemaId, record` stores, `key, schemaId, nil` removes, and `nil, schemaId, entry` sets a catalog entry.
 */

import { Buffer } from "node:buffer";
import type { StoreChange } from "./port.ts";
import { CacheError } from "../error.ts";
import { decodeCatalogEntry } from "../catalog.ts";
import { quoted } from "../../internal/printable.ts";
import { type Reader, readWhole } from "../codec/reader.ts";
import { readRecordTail, StoredRecord, type StoredSchema } from "../stored_record.ts";
import { writeWhole } from "../codec/writer.ts";

/** The catalog, by the schema id that records carry. */
export type Schemas = Map<string, StoredSchema>;

/** One row of the log. The offsets let the database cut each change out of it, so that it is sent only once. */
export interface Piece {
  readonly bytes: Uint8Array;
  /** Where each change's key and schema id start. */
  readonly starts: readonly number[];
  /** Where its record, or nil, starts. */
  readonly splits: readonly number[];
  readonly ends: readonly number[];
  /** The entries that it adds or replaces. */
  readonly schemas: readonly StoredSchema[];
}

/** A piece ends with the change that takes it past this, so that no statement grows with the size of a commit. */
const PIECE_BYTES = 1024 * 1024;
/** A piece is sent as one string, and V8's strings end at 512 MiB. */
const MAX_RECORD_BYTES = 128 * 1024 * 1024;
const NIL = 0xc0;

function checkSize({ key, start, end }: StoredRecord): void {
  if (end - start <= MAX_RECORD_BYTES) return;
  const reason = `the record ${quoted(key)} has ${end - start} bytes, and the limit is ${MAX_RECORD_BYTES}`;
  throw new CacheError("io", reason);
}

/** Encodes a commit, and brings `known` up to date with it. No changes make one empty piece. */
export function* encodeCommit(changes: readonly StoreChange[], known: Schemas): Generator<Piece> {
  let next = 0;
  do {
    const [starts, splits, ends]: number[][] = [[], [], []];
    const schemas: StoredSchema[] = [];
    const bytes = writeWhole("commit", (writer) => {
      while (next < changes.length && writer.pos < PIECE_BYTES) {
        const { key, schemaId, record } = changes[next++];
        if (record) checkSize(record);
        if (record && known.get(schemaId)?.entry !== record.entry) {
          const before = known.get(schemaId)?.entry;
          const schema = { schemaId, entry: record.entry };
          known.set(schemaId, schema);
          if (!before || Buffer.compare(before.encoded, record.entry.encoded) !== 0) {
            schemas.push(schema);
            writer.byte(NIL);
            writer.string(schemaId);
            writer.raw(record.entry.encoded);
          }
        }
        starts.push(writer.pos);
        writer.string(key);
        writer.string(schemaId);
        splits.push(writer.pos);
        if (record) writer.raw(record.encoded);
        else writer.byte(NIL);
        ends.push(writer.pos);
      }
    }, undefined);
    yield { bytes, starts, splits, ends, schemas };
  } while (next < changes.length);
}

function schemaIn(known: Schemas, schemaId: string, key: string): StoredSchema {
  const schema = known.get(schemaId);
  if (schema) return schema;
  throw new CacheError("damaged", `its catalog lacks the schema ${quoted(schemaId)} of ${quoted(key)}`);
}

function skipsNil(reader: Reader): boolean {
  const isNil = reader.family() === "nil";
  if (isNil) reader.pos++;
  return isNil;
}

/** Adds a piece's changes to `changes`, and its entries to `known`. */
export function decodePiece(bytes: Uint8Array, known: Schemas, changes: StoreChange[]): void {
  // Each value is copied, since a record that outlived the others would keep the whole piece in memory.
  const copyValue = (reader: Reader): Uint8Array => {
    const start = reader.offset;
    reader.skip(1);
    return new Uint8Array(bytes.subarray(start, reader.offset));
  };
  readWhole("commit", (reader) => {
    while (reader.pos < reader.end) {
      const key = skipsNil(reader) ? undefined : reader.string();
      const schemaId = reader.string();
      const value = skipsNil(reader) ? undefined : copyValue(reader);
      if (key === undefined) {
        known.set(schemaId, { schemaId, entry: decodeCatalogEntry(value!) });
        continue;
      }
      changes.push({
        key,
        schemaId,
        record: value && StoredRecord.decode(value, schemaIn(known, schemaId, key).entry),
      });
    }
  }, bytes);
}

/** Adds rows of the records table to `records`. They share one buffer, as the records of a file do. */
export function decodeRecords(rows: readonly Uint8Array[], known: Schemas, records: StoredRecord[]): void {
  const source = new Uint8Array(rows.reduce((size, row) => size + row.length, 0));
  rows.reduce((offset, row) => (source.set(row, offset), offset + row.length), 0);
  readWhole("record", (reader) => {
    for (let count = 0; count < rows.length; count++) {
      const start = reader.offset;
      reader.exactArrayHeader(4, 1, "a record");
      const key = reader.string();
      records.push(readRecordTail(reader, source, start, key, schemaIn(known, reader.string(), key)));
    }
  }, source);
}
