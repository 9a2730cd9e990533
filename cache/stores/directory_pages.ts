/** The folder of a directory store, in which each page is one record. */

import * as fs from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { quoted } from "../../internal/printable.ts";
import { sha256 } from "../../internal/sha256.ts";
import { type CatalogEntry, createEntry, describeByName, entriesById } from "../catalog.ts";
import { CodecError } from "../codec/error.ts";
import { Reader } from "../codec/reader.ts";
import type { CacheError } from "../error.ts";
import { createRecord, StoredRecord } from "../stored_record.ts";
import { replaceFile, syncFolderOf } from "./durable_file.ts";
import { cannotOpen, systemCode } from "./failures.ts";
import { DIRECTORY_V2, DIRECTORY_V3 } from "./formats.ts";
import type { StoreContents } from "./port.ts";
import { compareRecords } from "./sorted_records.ts";
import { eachInSteps, inSlices, type Steps } from "../../internal/slices.ts";

const PAGE_NAME = /^[\da-f]{64}\.msgpack$/i;
const TEMPORARY_NAME = /^\.[\da-f]{64}\.msgpack\.[\da-f-]{32,36}\.tmp$/i;
/** Syncs that wait together share the file system's flushes. */
const FILES_AT_ONCE = 32;

/** What a manifest of v4 or v5 holds for a record: the same, with the hash of its page for a payload. */
export function rowOf(record: StoredRecord): StoredRecord {
  const { key, schemaId, storedAt, entry } = record;
  return createRecord({ key, schemaId, storedAt, payload: Uint8Array.fromHex(sha256(record.encoded)) }, entry);
}

/** The name of the page that a row of v4 or v5 stands for. */
export function pageName(row: StoredRecord): string {
  return `${row.payload.toHex()}.msgpack`;
}

async function forEachAtOnce<T>(items: readonly T[], work: (item: T) => Promise<unknown>): Promise<void> {
  for (let at = 0; at < items.length; at += FILES_AT_ONCE) {
    // All must have ended before a failure lets go of the lock.
    for (const outcome of await Promise.allSettled(items.slice(at, at + FILES_AT_ONCE).map(work))) {
      if (outcome.status === "rejected") throw outcome.reason;
    }
  }
}

/** Early writers could leave a page that the catalog does not describe. C# then looks for a version in slot 0. */
function guessEntry({ schemaId, payload }: StoredRecord): CatalogEntry {
  let version = "";
  try {
    const reader = new Reader();
    reader.open(payload);
    if (reader.arrayHeader(1) > 0) version = reader.string();
  } catch { /* It has none, so only a document with its id can claim it. */ }
  const name = /^(.+)\.v\d+$/.exec(version)?.[1];
  const description = name ? describeByName(name, version) : describeByName(schemaId);
  return createEntry({ ...description, schemaId, compatibleSchemaIds: [schemaId] });
}

/** The pages of the store whose manifest is at `path`. */
export class Pages {
  /** The file that is locked for a commit. */
  readonly lockPath: string;

  constructor(readonly path: string, readonly folder: string) {
    this.lockPath = join(folder, ".commit.lock");
  }

  /** The name of every page, in order. */
  async list(): Promise<string[]> {
    return fs.existsSync(this.folder)
      ? (await readdir(this.folder)).filter((name) => /\.msgpack$/i.test(name)).sort()
      : [];
  }

  /** The record that a manifest's row stands for. */
  read(row: StoredRecord, format: StoreContents["format"]): StoredRecord {
    const { key, schemaId, storedAt } = row;
    const named = format === DIRECTORY_V2 ? key : format === DIRECTORY_V3 && `${key}\0${schemaId}\0${storedAt}`;
    if (named === false && row.payload.length !== 32) {
      throw cannotOpen("damaged", this.path, `its manifest has no hash for ${quoted(key)}`);
    }
    const name = named === false ? pageName(row) : `${sha256(named)}.msgpack`;
    const bytes = this.#bytes(name, key);
    if (named === false && !name.startsWith(sha256(bytes))) throw this.#bad(name, key, "has been altered");
    const record = this.#decode(name, bytes, row.entry);
    // In v2 a page is replaced under its one name before the manifest is, so a crash leaves it the newer of the two.
    const isAhead = format === DIRECTORY_V2 && record.schemaId === schemaId;
    if (record.key !== key || record.schemaId !== schemaId || record.storedAt !== storedAt && !isAhead) {
      throw this.#bad(name, key, "holds another record than the manifest says");
    }
    return record;
  }

  /** The records of a v1 store: those in its manifest, and over them every page that is named. */
  *readUnlisted({ catalog, records }: StoreContents, names: readonly string[]): Steps<StoredRecord[]> {
    const entries = entriesById(catalog);
    const unknown = createEntry(describeByName(""));
    const byKey = new Map(records.map((record) => [record.key, record]));
    for (const name of names) {
      const page = this.#decode(name, this.#bytes(name), unknown);
      const entry = entries.getOrInsertComputed(page.schemaId, () => guessEntry(page));
      byKey.set(page.key, StoredRecord.decode(page.encoded, entry));
      yield;
    }
    return [...byKey.values()].sort(compareRecords);
  }

  /** Makes the pages of some records last, each under the name in its row. */
  async write(pages: readonly { row: StoredRecord; record: StoredRecord }[]): Promise<void> {
    await forEachAtOnce(pages, async ({ row, record }) => {
      (await replaceFile(join(this.folder, pageName(row)), [record.encoded], this.path)).release();
    });
    if (pages.length > 0) await syncFolderOf(this.lockPath);
  }

  /** Removes files. One that stays does no harm, so nothing fails. */
  remove(names: readonly string[]): Promise<void> {
    return forEachAtOnce(names, (name) => rm(join(this.folder, name)).catch(() => {}));
  }

  /** Removes the pages that no row names, and the temporary files of killed writers. It needs the lock. */
  async sweep(rows: readonly StoredRecord[]): Promise<void> {
    await this.remove(await inSlices(garbageAmong(await readdir(this.folder).catch(() => []), rows)));
  }

  #bytes(name: string, key?: string): Uint8Array {
    try {
      return new Uint8Array(fs.readFileSync(join(this.folder, name)));
    } catch (error) {
      throw systemCode(error) === "ENOENT" ? this.#bad(name, key, "is missing") : error;
    }
  }

  #decode(name: string, bytes: Uint8Array, entry: CatalogEntry): StoredRecord {
    try {
      const record = StoredRecord.decode(bytes, entry);
      if (!record.delta) return record;
      throw this.#bad(name, record.key, "is a variant, which a directory store cannot hold");
    } catch (error) {
      throw error instanceof CodecError ? this.#bad(name, undefined, `is damaged (${error.message})`) : error;
    }
  }

  #bad(name: string, key: string | undefined, reason: string): CacheError {
    const page = `the page ${quoted(name)}${key === undefined ? "" : ` of ${quoted(key)}`}`;
    return cannotOpen("damaged", this.path, `${page} in ${this.folder} ${reason}`);
  }
}

function* garbageAmong(names: readonly string[], rows: readonly StoredRecord[]): Steps<string[]> {
  const named = new Set<string>();
  yield* eachInSteps(rows, (row) => named.add(pageName(row)));
  const garbage: string[] = [];
  yield* eachInSteps(names, (name) => {
    if (PAGE_NAME.test(name) ? !named.has(name.toLowerCase()) : TEMPORARY_NAME.test(name)) garbage.push(name);
  });
  return garbage;
}
