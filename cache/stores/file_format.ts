/** The bytes of a single-file store or a manifest: `[header, catalog entries, records]`, and the two older layouts. */

import { quoted } from "../../internal/printable.ts";
import { type CatalogEntry, createEntry, decodeCatalogEntry, describeByName, entriesById } from "../catalog.ts";
import { readUtf8 } from "../codec/buffers.ts";
import * as c from "../codec/c.ts";
import { readerFor } from "../codec/compile_reader.ts";
import { CodecError, Fault, prependPath } from "../codec/error.ts";
import { Reader } from "../codec/reader.ts";
import { writeWhole } from "../codec/writer.ts";
import type { RawRecord } from "../document.ts";
import { createRecord, readRecordTail, type StoredRecord, type StoredSchema } from "../stored_record.ts";
import { cannotOpen } from "./failures.ts";
import { EMPTY_STORE, isDirectoryFormat, V1, V2, V3 } from "./formats.ts";
import type { StoreContents } from "./port.ts";
import { compareRecords } from "./sorted_records.ts";
import { atOnce, STEP_ITEMS, type Steps } from "../../internal/slices.ts";

/** What a caller takes some bytes for: a whole store, or the manifest of a directory store. */
type Expected = "file" | "directory";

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

  readonly reader = new Reader();
  #format: StoreContents["format"] = V1;

  constructor(readonly file: Uint8Array, readonly path: string, readonly expected: Expected) {
    this.reader.open(file);
  }

  *parse(): Steps<StoreContents> {
    const { reader, path } = this;
    const count = reader.arrayHeader(1, "a CultCache store (an array)");
    const family = count === 0 ? "array" : reader.family();
    const isLegacy = family === "array" || family === "map";
    const format = this.#format = this.#checkFormat(isLegacy ? undefined : reader.string("a format header"));
    if (isLegacy) return count === 0 ? EMPTY_STORE : yield* this.#legacy(family, count);
    if (count !== 3) throw cannotOpen("damaged", path, `it has ${count} parts instead of 3`);
    const catalog = yield* this.#list("catalog", reader.arrayHeader(2), () => {
      const start = reader.offset;
      reader.skip(3);
      return decodeCatalogEntry(this.file.subarray(start, reader.offset));
    });
    this.#entries = entriesById(catalog);
    const records = yield* this.#records(reader.arrayHeader(2), () => this.#record());
    return { format, catalog, records };
  }

  #checkFormat(header: string | undefined): StoreContents["format"] {
    const format = header ?? "legacy";
    const isFile = header === undefined || header === V1 || header === V2 || header === V3;
    if (this.expected === "file" ? isFile : isDirectoryFormat(format)) return format as StoreContents["format"];
    const reason = isFile
      ? "it is a single file, not a directory store; open it by its path"
      : isDirectoryFormat(format)
      ? "it is the manifest of a directory store, whose records are in a folder beside it; open it by its path"
      : `its format is ${quoted(format)}, which this build does not know`;
    throw cannotOpen("unsupported_format", this.path, reason);
  }

  *#list<T>(part: string, count: number, read: () => T): Steps<T[]> {
    const items: T[] = [];
    const readUpTo = (end: number): void => {
      while (items.length < end) items.push(read());
    };
    try {
      while (items.length < count) yield readUpTo(Math.min(count, items.length + STEP_ITEMS));
    } catch (thrown) {
      throw prependPath(thrown, part, items.length);
    }
    return items;
  }

  #record(): StoredRecord {
    const { reader } = this;
    const start = reader.offset;
    let isVariant = false;
    if (reader.bytes[reader.pos] === 0x94) reader.pos++;
    else isVariant = this.#unusualHeader();
    const key = reader.string();
    return readRecordTail(reader, this.file, start, key, this.#schema(key), isVariant);
  }

  /** Says whether the record is a variant. */
  #unusualHeader(): boolean {
    const { reader, path } = this;
    const record = `the record at byte ${reader.offset}`;
    const slots = reader.arrayHeader(3, "a record (an array)");
    if (slots < 4) throw cannotOpen("damaged", path, `${record} has ${slots} slots instead of 4`);
    if (slots === 4 || slots === 5 && (this.#format === V2 || this.#format === V3)) return slots === 5;
    throw cannotOpen("unsupported_format", path, `${record} has ${slots} slots, which ${this.#format} does not allow`);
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
      throw cannotOpen("damaged", this.path, `its catalog lacks the schema ${quoted(schemaId)} of ${quoted(key)}`);
    }
    const schema = { schemaId: schemaId === entry.schemaId ? entry.schemaId : schemaId, entry, pos, length };
    if (length >= 4) this.#seen.set(ending, schema);
    return schema;
  }

  *#legacy(layout: "array" | "map", count: number): Steps<StoreContents> {
    const { reader } = this;
    const read = readerFor(LEGACY_LAYOUTS[layout].shape);
    const entries = new Map<string, CatalogEntry>();
    const records = yield* this.#records(count, () => {
      const { key, type, payload, storedAt } = read(reader, 2) as RawRecord & { type: string };
      if (reader.readOnly) {
        throw cannotOpen("unsupported_format", this.path, `its record ${quoted(key)} has parts that v1 cannot hold`);
      }
      const entry = entries.getOrInsertComputed(type, () => createEntry(describeByName(type)));
      return createRecord({ key, schemaId: type, storedAt, payload }, entry);
    });
    return { format: "legacy", catalog: [...entries.values()], records };
  }

  /** Reads the records, and sorts them if their writer did not. */
  *#records(count: number, read: () => StoredRecord): Steps<StoredRecord[]> {
    let last: StoredRecord | undefined;
    let isSorted = true;
    const records = yield* this.#list("records", count, () => {
      const record = read();
      isSorted &&= !last || compareRecords(last, record) < 0;
      return last = record;
    });
    if (isSorted) return records;
    records.sort(compareRecords);
    const repeat = records.find((record, at) => at > 0 && compareRecords(records[at - 1], record) === 0);
    if (!repeat) return records;
    const reason = `it holds ${quoted(repeat.key)} twice under the schema ${quoted(repeat.schemaId)}`;
    throw cannotOpen("damaged", this.path, reason);
  }
}

/** Parses a store or a manifest. The records are in key order and refer to `file`, which must not change afterwards. */
export function* parseStore(file: Uint8Array, path: string, expected: Expected): Steps<StoreContents> {
  if (file.length === 0) throw cannotOpen("damaged", path, "it is empty, as an interrupted write leaves a file");
  const parser = new StoreParser(file, path, expected);
  const { reader } = parser;
  try {
    const contents = yield* parser.parse();
    if (reader.pos === reader.end) return contents;
    throw reader.fault("trailing_bytes", "the end of the input", `${reader.end - reader.pos} more bytes`);
  } catch (thrown) {
    const error = thrown instanceof Fault ? new CodecError("decode", "store", thrown.facts, thrown.path) : thrown;
    if (!(error instanceof CodecError)) throw error;
    throw cannotOpen("damaged", path, `it is damaged or is not a CultCache store (${error.message})`, error);
  }
}

/** Parses a single-file store without a pause. */
export function decodeStore(file: Uint8Array, path: string): StoreContents {
  return atOnce(parseStore(file, path, "file"));
}

/** Ranges shorter than this are gathered, since a write of their own would cost more than the copy. */
const GATHERED_BYTES = 256 * 1024;
/** A range ends after this much, so that finding its end takes no noticeable time. */
const RANGE_BYTES = 4 << 20;

/** The bytes of a store, in pieces. A piece is valid until the next one is asked for. */
export function* encodeStore({ format, catalog, records }: StoreContents): Generator<Uint8Array> {
  const head = writeWhole("store", (writer) => {
    writer.arrayHeader(3, 1);
    writer.string(format);
    writer.arrayHeader(catalog.length, 2);
    for (const entry of catalog) writer.raw(entry.encoded);
    writer.arrayHeader(records.length, 2);
  }, undefined);
  const gathered = new Uint8Array(head.length + GATHERED_BYTES * 4);
  gathered.set(head);
  let used = head.length;
  for (let next = 0; next < records.length;) {
    let { source, start, end } = records[next++];
    while (end - start < RANGE_BYTES && records[next]?.start === end && records[next].source === source) {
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
