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
import { readRecordHeader, readRecordTail, StoredRecord, type StoredSchema } from "../stored_record.ts";
import { writeWhole } from "../codec/writer.ts";

/** The catalog, by the schema id that records carry. */
export type Schemas = Map<string, StoredSchema>;

/** One row of the log. */
export interface Piece {
  readonly bytes: Uint8Array;
  /** Its changes as rows of the records table. An `id` is the key and the schema id in `bytes`, just before its record. */
  readonly changes: readonly { readonly id: Uint8Array; readonly record: Uint8Array | undefined }[];
  /** The entries that it adds or replaces. */
  readonly schemas: readonly StoredSchema[];
  readonly isLast: boolean;
}

/** A piece ends with the change that takes it past this, so that no statement grows with the size of a commit. */
const PIECE_BYTES = 1024 * 1024;
/** Loaded records share buffers of about this size, so one that outlives its neighbours keeps little memory. */
const SHARED_BYTES = 32 * 1024;
const NIL = 0xc0;

/** Encodes a commit, and brings `known` up to date with it. No changes make one empty piece. */
export function* encodeCommit(changes: readonly StoreChange[], known: Schemas): Generator<Piece> {
  let next = 0;
  do {
    const cuts: { start: number; end: number; record: Uint8Array | undefined }[] = [];
    const schemas: StoredSchema[] = [];
    const bytes = writeWhole("commit", (writer) => {
      while (next < changes.length && writer.pos < PIECE_BYTES) {
        const { key, schemaId, record } = changes[next++];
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
        const start = writer.pos;
        writer.string(key);
        writer.string(schemaId);
        const encoded = record?.encoded;
        cuts.push({ start, end: writer.pos, record: encoded });
        if (encoded) writer.raw(encoded);
        else writer.byte(NIL);
      }
    }, undefined);
    const rows = cuts.map(({ start, end, record }) => ({ id: bytes.subarray(start, end), record }));
    yield { bytes, changes: rows, schemas, isLast: next === changes.length };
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

function decodeTogether(rows: readonly Uint8Array[], size: number, known: Schemas, records: StoredRecord[]): void {
  const source = new Uint8Array(size);
  rows.reduce((offset, row) => (source.set(row, offset), offset + row.length), 0);
  readWhole("record", (reader) => {
    for (let count = 0; count < rows.length; count++) {
      const start = reader.offset;
      const isVariant = readRecordHeader(reader);
      const key = reader.string();
      records.push(readRecordTail(reader, source, start, key, schemaIn(known, reader.string(), key), isVariant));
    }
  }, source);
}

/** Adds rows of the records table to `records`. */
export function decodeRecords(rows: readonly Uint8Array[], known: Schemas, records: StoredRecord[]): void {
  for (let next = 0; next < rows.length;) {
    const first = next;
    let size = rows[next++].length;
    while (next < rows.length && size + rows[next].length <= SHARED_BYTES) size += rows[next++].length;
    decodeTogether(rows.slice(first, next), size, known, records);
  }
}
