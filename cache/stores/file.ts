import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { checkOptions, invalidOption, rule, type Rules } from "../../internal/options.ts";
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

/** What the options of a file store may hold. */
export const FILE_STORE_RULES: Rules<FileStoreOptions> = {
  lockTimeoutMs: rule("a number of at least 0", (value) => typeof value === "number" && value >= 0),
};

/** The absolute path that a path or a `file:` URL names. */
export function absolutePath(path: string | URL): string {
  if (path instanceof URL && path.protocol === "file:") return resolve(fileURLToPath(path));
  // Taken for a path, a database's URL would become folders, with its password in their names.
  if (typeof path === "string" && path !== "" && !/^[a-z][a-z\d+.-]+:\/\//i.test(path)) return resolve(path);
  throw invalidOption("path", "a path or a URL object of a file; for a database use postgresStore");
}

/**
 * A `.cc` file, which other processes may be writing too. A missing one is empty, and is created by the first write.
 *
 * @example
 * ```ts
 * import { c, defineDocument, fileStore, openCache } from "@cultwire/core";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache(fileStore("scores.cc", { lockTimeoutMs: 5000 }), { documents: [Score] });
 * await cache.put(Score, "ada", { points: 3 });
 * console.log(cache.get(Score, "ada")?.points); // 3
 * ```
 */
export function fileStore(path: string | URL, options: FileStoreOptions = {}): BackingStore {
  checkOptions(options, "open a store", FILE_STORE_RULES);
  const { lockTimeoutMs = 30_000 } = options;
  const name = absolutePath(path);
  // On Deno `node:fs` takes longer to load than all of this folder, and many programs want only the codecs.
  return { name, open: async () => new (await import("./file_session.ts")).FileSession(name, lockTimeoutMs) };
}
