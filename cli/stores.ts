/** The stores that operands name. */

import type { BackingStore, StoreContents } from "../cache/stores/port.ts";
import type { CatalogEntry } from "../cache/catalog.ts";
import { compareRecords } from "../cache/stores/sorted_records.ts";
import { decodeStore } from "../cache/stores/file_format.ts";
import { Reader } from "../cache/codec/reader.ts";
import type { StoredRecord } from "../cache/stored_record.ts";
import { kindAt, type StoreKind, storeOfKind } from "../cache/stores/kinds.ts";
import { Failure } from "./failure.ts";
import { readBytes } from "./input.ts";
import type { Terminal } from "./terminal.ts";

/** What an operand may start with to say which kind of store it is, as a new one must. */
const KIND_PREFIX = /^(directory|sqlite):(?:\/\/)?/;
const SQLITE_NAME = /\.(db|sqlite3?)$/i;

/** Whether an operand is a URL, and so no file. A mistyped one counts, since a path is printed with its password. */
export function isUrl(operand: string): boolean {
  return /^postgres(ql)?:|:\/\//i.test(operand.replace(KIND_PREFIX, ""));
}

/** Whether an operand is standard input or one plain file, so that its bytes are all there is to it. */
export function isPlainFile(operand: string): boolean {
  return operand === "-" || !isUrl(operand) && !KIND_PREFIX.test(operand) && (kindAt(operand) ?? "file") === "file";
}

/** The store at a path, or at a `postgres://` URL whose fragment names the schema. Only one to write may be missing. */
export async function storeAt(operand: string, use: "read" | "write"): Promise<BackingStore> {
  if (operand === "-") throw new Failure("usage", "Cannot use - here: this command needs a file or a database");
  if (!isUrl(operand)) {
    const path = operand.replace(KIND_PREFIX, "");
    const found = kindAt(path);
    if (!found && use === "read") throw new Failure("store", `Cannot read ${path}: there is no such file`);
    const named = KIND_PREFIX.exec(operand)?.[1] as StoreKind | undefined;
    return await storeOfKind(named ?? found ?? (SQLITE_NAME.test(path) ? "sqlite" : "file"), path);
  }
  if (!/^postgres(ql)?:\/\//.test(operand)) {
    throw new Failure("usage", "Cannot use this URL as a store, which is a file or a postgres:// URL");
  }
  const { postgresStore } = await import("../cache/stores/postgres.ts");
  try {
    return postgresStore(operand, { create: use === "write" });
  } catch (error) {
    throw new Failure("usage", (error as Error).message);
  }
}

/** Everything in a store, in key order. A missing file is an error here, and `-` is standard input. */
export async function loadStore(operand: string, terminal: Terminal): Promise<StoreContents> {
  if (isPlainFile(operand)) return decodeStore(await readBytes(operand, "store"), operand);
  const { readStore } = await import("../cache/whole_store.ts");
  const contents = await terminal.during("Reading", readStore(await storeAt(operand, "read")));
  return { ...contents, records: contents.records.toSorted(compareRecords) };
}

/** What a record holds: its payload, or for a variant its last slot, `[baseKey, overrides]`. */
export function bodyOf(record: StoredRecord): Uint8Array {
  if (!record.delta) return record.payload;
  const reader = new Reader();
  reader.open(record.encoded);
  reader.skip(2, reader.arrayHeader(1) - 1);
  return record.encoded.subarray(reader.offset);
}

/** What a catalog calls a slot, if it lists members. */
export function memberName({ members }: CatalogEntry, slot: number): string | undefined {
  return members.find((member) => member.slot === slot)?.memberName;
}
