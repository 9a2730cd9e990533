import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { BackingStore } from "./port.ts";

/** Options of {@linkcode fileStore}. */
export interface FileStoreOptions {
  /**
   * How long a write waits for another process to release the file.
   *
   * @default {30000}
   */
  readonly lockTimeoutMs?: number;
}

/** A `.cc` file, which other processes may be writing too. A missing one is empty, and is created by the first write. */
export function fileStore(path: string | URL, { lockTimeoutMs = 30_000 }: FileStoreOptions = {}): BackingStore {
  if (!(lockTimeoutMs >= 0)) throw new RangeError(`Cannot open a store: lockTimeoutMs (${lockTimeoutMs}) is below 0`);
  // Taken for a path, a database's URL would become folders, with its password in their names.
  if (path instanceof URL ? path.protocol !== "file:" : /^[a-z][a-z\d+.-]+:\/\//i.test(path)) {
    throw new TypeError(
      "Cannot open a store: it needs a path or a URL object of a file; for a database use postgresStore",
    );
  }
  const name = resolve(path instanceof URL ? fileURLToPath(path) : path);
  // On Deno `node:fs` takes longer to load than all of this folder, and many programs want only the codecs.
  return { name, open: async () => new (await import("./file_session.ts")).FileSession(name, lockTimeoutMs) };
}

/** The store that a path names, or the store itself. */
export function toStore(given: string | URL | BackingStore, options?: FileStoreOptions): BackingStore {
  if (typeof given === "string" || given instanceof URL) return fileStore(given, options);
  if (typeof given?.open === "function") return given;
  throw new TypeError("Cannot open a store: it needs a path or a BackingStore");
}
