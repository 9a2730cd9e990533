/** The bytes of a single-file store: `[header, catalog entries, records]`, and the two older layouts. */

import * as c from "./c.ts";
import { CacheError, type CacheErrorCode } from "./cache_error.ts";
import { type CatalogEntry, CatalogIdentity, createEntry } from "./catalog.ts";
import { CodecError, within } from "./codec_error.ts";
import { readerFor } from "./compile_reader.ts";
import type { RawRecord } from "./document.ts";
import { quoted } from "./printable.ts";
import { type Reader, readWhole } from "./reader.ts";
import { readBytes } from "./small_leaves.ts";
import { type Writer, writeWhole } from "./writer.ts";

const V1 = "cultcache.store.v1";
/** The same layout as v1. Writing it back as v1 would tell C# that its list elements have no ids. */
const V3 = "cultcache.store.v3";

/** A record as a store holds it. */
export interface StoredRecord extends RawRecord {
  readonly entry: CatalogEntry;
  /** The record as it stands in the file, if it came from one. It is written back untouched. */
  readonly encoded?: Uint8Array;
}

/** Everything in a store. */
export interface StoreImage {
  readonly format: string;
  /** The entries by the id that they own. */
  readonly catalog: Map<string, CatalogEntry>;
  /** The records by key. Older writers gave one key to records of several schemas. */
  readonly records: Map<string, readonly StoredRecord[]>;
}

/** A store with nothing in it. */
export function emptyImage(format: string = V1): StoreImage {
  return { format, catalog: new Map(), records: new Map() };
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

class StoreParser {
  image = emptyImage();

  constructor(readonly reader: Reader, readonly file: Uint8Array, readonly path: string) {}

  parse(): StoreImage {
    const { reader } = this;
    const count = reader.arrayHeader(1, "a CultCache store (an array)");
    if (count === 0) return this.image;
    const family = reader.family();
    if (family === "array" || family === "map") {
      this.#each("records", count, () => this.#legacyRecord(family));
      return this.image;
    }
    const format = reader.string("a format header");
    if (format !== V1 && format !== V3) {
      throw refusal("unsupported_format", this.path, `its format is ${quoted(format)}, not ${V1} or ${V3}`);
    }
    if (count !== 3) throw refusal("damaged", this.path, `it has ${count} parts instead of 3`);
    this.image = emptyImage(format);
    const owners = this.#catalog();
    this.#each("records", reader.arrayHeader(2), () => this.#record(owners));
    return this.image;
  }

  #each(part: string, count: number, read: () => void): void {
    let index = 0;
    try {
      for (; index < count; index++) read();
    } catch (thrown) {
      throw within(thrown, part, index);
    }
  }

  /** Reads the catalog, and returns the entry for each id: the one that owns it, or else the first to list it. */
  #catalog(): Map<string, CatalogEntry> {
    const { reader, image: { catalog } } = this;
    const listed = new Map<string, CatalogEntry>();
    this.#each("catalog", reader.arrayHeader(2), () => {
      const start = reader.offset;
      const identity = readerFor(CatalogIdentity.shape)(reader, 3) as CatalogEntry;
      const entry = { ...identity, encoded: this.file.subarray(start, reader.offset) };
      if (!catalog.has(entry.schemaId)) catalog.set(entry.schemaId, entry);
      for (const id of entry.compatibleSchemaIds) if (!listed.has(id)) listed.set(id, entry);
    });
    return new Map([...listed, ...catalog]);
  }

  #record(owners: Map<string, CatalogEntry>): void {
    const { reader, file, path } = this;
    const start = reader.offset;
    const slots = reader.arrayHeader(3, "a record (an array)");
    if (slots > 4) {
      const cause = `the record at byte ${start} has ${slots} slots, so it is a variant or of a newer format`;
      throw refusal("unsupported_format", path, cause);
    }
    if (slots < 4) throw refusal("damaged", path, `the record at byte ${start} has ${slots} slots instead of 4`);
    const key = reader.string();
    const schemaId = reader.string();
    const storedAt = reader.string();
    const payload = this.#payload();
    const entry = owners.get(schemaId);
    if (!entry) throw refusal("damaged", path, `its catalog lacks the schema ${quoted(schemaId)} of ${quoted(key)}`);
    this.#add({ key, schemaId, storedAt, payload, entry, encoded: file.subarray(start, reader.offset) });
  }

  #payload(): Uint8Array {
    const { reader } = this;
    if (reader.family() === "array") return readBytes(reader, 4);
    const length = reader.binaryHeader();
    reader.pos += length;
    return this.file.subarray(reader.offset - length, reader.offset);
  }

  #legacyRecord(layout: "array" | "map"): void {
    const { reader, image: { catalog } } = this;
    const read = readerFor(LEGACY_LAYOUTS[layout].shape);
    const { key, type, payload, storedAt } = read(reader, 2) as RawRecord & { type: string };
    if (reader.readOnly) {
      throw refusal("unsupported_format", this.path, `its record ${quoted(key)} has parts that v1 cannot hold`);
    }
    const entry = catalog.get(type) ??
      createEntry({ name: type, version: `${type}.v1`, schemaId: type, compatibleSchemaIds: [] });
    catalog.set(type, entry);
    this.#add({ key, schemaId: type, storedAt, payload, entry });
  }

  #add(record: StoredRecord): void {
    const { key, schemaId } = record;
    const sharing = this.image.records.get(key) as StoredRecord[] | undefined;
    if (!sharing) this.image.records.set(key, [record]);
    else if (sharing.every((other) => other.schemaId !== schemaId)) sharing.push(record);
    else throw refusal("damaged", this.path, `it holds ${quoted(key)} twice under the schema ${quoted(schemaId)}`);
  }
}

function refusal(code: CacheErrorCode, path: string, reason: string, cause?: unknown): CacheError {
  return new CacheError(code, `Cannot open ${path}: ${reason}`, { path, cause });
}

/** Parses a store. The image refers to `file`, which must not change afterwards. */
export function decodeStore(file: Uint8Array, path: string): StoreImage {
  if (file.length === 0) throw refusal("damaged", path, "it is empty, as an interrupted write leaves a file");
  try {
    return readWhole("store", (reader) => new StoreParser(reader, file, path).parse(), file).value;
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
    throw refusal("damaged", path, `it is damaged or is not a CultCache store (${error.message})`, error);
  }
}

function compare(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

function writeRecord(writer: Writer, record: StoredRecord): void {
  if (record.encoded) return writer.raw(record.encoded);
  writer.arrayHeader(4, 3);
  writer.string(record.key);
  writer.string(record.schemaId);
  writer.string(record.storedAt);
  writer.binary(record.payload);
}

/** Writes a store in C#'s order, with only the catalog entries that its records need. */
export function encodeStore(image: StoreImage): Uint8Array {
  const records = [...image.records.values()].flat().sort((a, b) => compare(a.key, b.key));
  const entries = [...new Set(records.map((record) => record.entry))]
    .sort((a, b) => compare(a.schemaName, b.schemaName) || compare(a.schemaId, b.schemaId));
  return writeWhole("store", (writer) => {
    writer.arrayHeader(3, 1);
    writer.string(image.format);
    writer.arrayHeader(entries.length, 2);
    for (const entry of entries) writer.raw(entry.encoded);
    writer.arrayHeader(records.length, 2);
    for (const record of records) writeRecord(writer, record);
  }, undefined);
}
