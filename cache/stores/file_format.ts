/** The bytes of a single-file store: `[header, catalog entries, records]`, and the two older layouts. */

import type { StoreContents, StoreFormat } from "./port.ts";
import * as c from "../codec/c.ts";
import { CacheError, type CacheErrorCode } from "../error.ts";
import {
  type CatalogEntry,
  compareText,
  createEntry,
  decodeCatalogEntry,
  describeByName,
  entriesById,
} from "../catalog.ts";
import { readUtf8 } from "../codec/buffers.ts";
import { CodecError, prependPath } from "../codec/error.ts";
import { readerFor } from "../codec/compile_reader.ts";
import type { RawRecord } from "../document.ts";
import { quoted } from "../../internal/printable.ts";
import { type Reader, readWhole } from "../codec/reader.ts";
import { createRecord, readRecordTail, type StoredRecord, type StoredSchema } from "../stored_record.ts";
import { writeWhole } from "../codec/writer.ts";

/** The format of a new store. */
export const V1 = "cultcache.store.v1";
/** A later format, which a store keeps if it has it. */
export const V3 = "cultcache.store.v3";

/** A store with nothing in it. */
export const EMPTY_STORE: StoreContents = { format: V1, catalog: [], records: [] };

/** The format that a store of this one is written in. */
export function writtenFormat(format: StoreContents["format"]): StoreFormat {
  return format === "legacy" ? V1 : format;
}

/** The order of the records in a file. */
export function compareRecords(a: Pick<RawRecord, "key" | "schemaId">, b: typeof a): number {
  return compareText(a.key, b.key) || compareText(a.schemaId, b.schemaId);
}

const LEGACY_LAYOUTS = {
  array: c.slots("LegacyRecord", {
    key: c.slot(0, c.string),
    type: c.slot(1, c.string),
    payload: c.slot(2, c.bytes),
    storedAt: c.slot(3, c.string),
  }),
  map: c.keyed("LegacyRecord", {
    key: c.slot("key", c.string),
    type: c.slot("type", c.string),
    payload: c.slot("payload", c.bytes),
    storedAt: c.slot("storedAt", c.string),
  }),
};

/** A schema, and where the file first spells its id. */
interface SeenSchema extends StoredSchema {
  readonly pos: number;
  readonly length: number;
}

function isRepeated(view: DataView, first: number, second: number, length: number): boolean {
  let differences = 0;
  for (let at = length - 4; at > 0; at -= 4) differences |= view.getInt32(first + at) ^ view.getInt32(second + at);
  return differences === 0 && view.getInt32(first) === view.getInt32(second);
}

class StoreParser {
  #entries = new Map<string, CatalogEntry>();
  /** By the last four bytes of their ids. Making a string of each record's id would double the time to open. */
  readonly #seen = new Map<number, SeenSchema>();

  constructor(readonly reader: Reader, readonly file: Uint8Array, readonly path: string) {}

  parse(): StoreContents {
    const { reader, path } = this;
    const count = reader.arrayHeader(1, "a CultCache store (an array)");
    if (count === 0) return EMPTY_STORE;
    const family = reader.family();
    if (family === "array" || family === "map") return this.#legacy(family, count);
    const format = reader.string("a format header");
    if (format !== V1 && format !== V3) {
      throw refusal("unsupported_format", path, `its format is ${quoted(format)}, not ${V1} or ${V3}`);
    }
    if (count !== 3) throw refusal("damaged", path, `it has ${count} parts instead of 3`);
    const catalog = this.#list("catalog", reader.arrayHeader(2), () => {
      const start = reader.offset;
      reader.skip(3);
      return decodeCatalogEntry(this.file.subarray(start, reader.offset));
    });
    this.#entries = entriesById(catalog);
    const records = this.#list("records", reader.arrayHeader(2), () => this.#record());
    return { format, catalog, records: this.#inOrder(records) };
  }

  #list<T>(part: string, count: number, read: () => T): T[] {
    const items: T[] = [];
    try {
      while (items.length < count) items.push(read());
    } catch (thrown) {
      throw prependPath(thrown, part, items.length);
    }
    return items;
  }

  #record(): StoredRecord {
    const { reader } = this;
    const start = reader.offset;
    if (reader.bytes[reader.pos] === 0x94) reader.pos++;
    else this.#unusualHeader();
    const key = reader.string();
    return readRecordTail(reader, this.file, start, key, this.#schema(key));
  }

  #unusualHeader(): void {
    const { reader, path } = this;
    const record = `the record at byte ${reader.offset}`;
    const slots = reader.arrayHeader(3, "a record (an array)");
    if (slots < 4) throw refusal("damaged", path, `${record} has ${slots} slots instead of 4`);
    if (slots === 4) return;
    throw refusal("unsupported_format", path, `${record} has ${slots} slots, so it is a variant or of a newer format`);
  }

  #schema(key: string): StoredSchema {
    const { reader } = this;
    const length = reader.stringHeader();
    const { pos, view } = reader;
    reader.pos += length;
    const ending = length < 4 ? 0 : view.getInt32(reader.pos - 4) >> 1;
    const seen = this.#seen.get(ending);
    if (seen?.length === length && isRepeated(view, seen.pos, pos, length)) return seen;
    const schemaId = readUtf8(reader.bytes, pos, reader.pos);
    const entry = this.#entries.get(schemaId);
    if (!entry) {
      throw refusal("damaged", this.path, `its catalog lacks the schema ${quoted(schemaId)} of ${quoted(key)}`);
    }
    const schema = { schemaId: schemaId === entry.schemaId ? entry.schemaId : schemaId, entry, pos, length };
    if (length >= 4) this.#seen.set(ending, schema);
    return schema;
  }

  #legacy(layout: "array" | "map", count: number): StoreContents {
    const { reader } = this;
    const read = readerFor(LEGACY_LAYOUTS[layout].shape);
    const entries = new Map<string, CatalogEntry>();
    const records = this.#list("records", count, () => {
      const { key, type, payload, storedAt } = read(reader, 2) as RawRecord & { type: string };
      if (reader.readOnly) {
        throw refusal("unsupported_format", this.path, `its record ${quoted(key)} has parts that v1 cannot hold`);
      }
      const entry = entries.getOrInsertComputed(type, () => createEntry(describeByName(type)));
      return createRecord({ key, schemaId: type, storedAt, payload }, entry);
    });
    return { format: "legacy", catalog: [...entries.values()], records: this.#inOrder(records) };
  }

  #inOrder(records: StoredRecord[]): StoredRecord[] {
    const misplaced = () => records.find((record, at) => at > 0 && compareRecords(records[at - 1], record) >= 0);
    if (!misplaced()) return records;
    records.sort(compareRecords);
    const repeat = misplaced();
    if (!repeat) return records;
    const reason = `it holds ${quoted(repeat.key)} twice under the schema ${quoted(repeat.schemaId)}`;
    throw refusal("damaged", this.path, reason);
  }
}

function refusal(code: CacheErrorCode, path: string, reason: string, cause?: unknown): CacheError {
  return new CacheError(code, `Cannot open ${path}: ${reason}`, { path, cause });
}

/** Parses a store. The records are in key order and refer to `file`, which must not change afterwards. */
export function decodeStore(file: Uint8Array, path: string): StoreContents {
  if (file.length === 0) throw refusal("damaged", path, "it is empty, as an interrupted write leaves a file");
  try {
    return readWhole("store", (reader) => new StoreParser(reader, file, path).parse(), file).value;
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
    throw refusal("damaged", path, `it is damaged or is not a CultCache store (${error.message})`, error);
  }
}

/** Ranges shorter than this are gathered, since a write of their own would cost more than the copy. */
const GATHERED_BYTES = 256 * 1024;

/** The bytes of a store, in pieces. A piece is valid until the next one is asked for. */
export function* encodeStore({ format, catalog, records }: StoreContents): Generator<Uint8Array> {
  const head = writeWhole("store", (writer) => {
    writer.arrayHeader(3, 1);
    writer.string(writtenFormat(format));
    writer.arrayHeader(catalog.length, 2);
    for (const entry of catalog) writer.raw(entry.encoded);
    writer.arrayHeader(records.length, 2);
  }, undefined);
  const gathered = new Uint8Array(head.length + GATHERED_BYTES * 4);
  gathered.set(head);
  let used = head.length;
  for (let next = 0; next < records.length;) {
    let { source, start, end } = records[next++];
    while (next < records.length && records[next].start === end && records[next].source === source) {
      end = records[next++].end;
    }
    const range = end - start === source.length ? source : source.subarray(start, end);
    if (used > 0 && (range.length >= GATHERED_BYTES || used + range.length > gathered.length)) {
      yield gathered.subarray(0, used);
      used = 0;
    }
    if (range.length >= GATHERED_BYTES) yield range;
    else {
      gathered.set(range, used);
      used += range.length;
    }
  }
  if (used > 0) yield gathered.subarray(0, used);
}
