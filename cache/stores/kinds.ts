/** Telling from a file's first bytes what kind of store it is. */

import { Buffer } from "node:buffer";
import * as fs from "node:fs";
import { directoryStore } from "./directory.ts";
import { fileStore, type FileStoreOptions } from "./file.ts";
import type { BackingStore } from "./port.ts";

/** The kinds of store that a path can name. */
export type StoreKind = "file" | "directory" | "sqlite";

const HEADER_BYTES = 48;

function firstBytes(path: string): string {
  const descriptor = fs.openSync(path, "r");
  try {
    const bytes = Buffer.alloc(HEADER_BYTES);
    return bytes.toString("latin1", 0, fs.readSync(descriptor, bytes, 0, HEADER_BYTES, 0));
  } finally {
    fs.closeSync(descriptor);
  }
}

/** The kind of the store at a path, or undefined if there is none. What cannot be told is left to a file store. */
export function kindAt(path: string): StoreKind | undefined {
  try {
    const stats = fs.statSync(path, { throwIfNoEntry: false });
    // Pages that have lost their manifest must be reported, not hidden behind a new file.
    if (!stats) return fs.existsSync(`${path}.records`) ? "directory" : undefined;
    if (!stats.isFile()) return "file";
    // Closing any descriptor of a database would drop the locks that SQLite holds on it in this process.
    if (fs.existsSync(`${fs.realpathSync(path)}-wal`)) return "sqlite";
    const header = firstBytes(path);
    if (header.startsWith("SQLite format 3\0")) return "sqlite";
    return /^[^]{2,10}cultcache\.store\.v\d+\.directory/.test(header) ? "directory" : "file";
  } catch {
    return "file";
  }
}

/** The store of a kind at a path. */
export async function storeOfKind(kind: StoreKind, path: string, options?: FileStoreOptions): Promise<BackingStore> {
  if (kind === "sqlite") return (await import("./sqlite.ts")).sqliteStore(path, options);
  return (kind === "file" ? fileStore : directoryStore)(path, options);
}
