import { checkOptions, is, rule, type Rules } from "../../internal/options.ts";
import { absolutePath, FILE_STORE_RULES, type FileStoreOptions } from "./file.ts";
import type { BackingStore } from "./port.ts";

/** Options of {@linkcode directoryStore}. */
export interface DirectoryStoreOptions extends FileStoreOptions {
  /**
   * The folder of the pages. Never give two stores the same one: each would remove the other's pages.
   *
   * @default {`${path}.records`}
   */
  readonly folder?: string | URL;
  /**
   * Whether opening rewrites a store of v1, v2 or v3 as v4. Otherwise such a store can only be read. Stop the programs
   * that wrote it first: they take no lock, and cannot read v4.
   *
   * @default {false}
   */
  readonly convert?: boolean;
}

const RULES: Rules<DirectoryStoreOptions> = {
  ...FILE_STORE_RULES,
  folder: rule("a path or a URL object of a folder", (value) => is.text.accepts(value) || value instanceof URL),
  convert: is.boolean,
};

/**
 * C#'s directory store: a manifest at `path`, and a file for each record in a folder beside it. A commit writes only
 * the records that changed, and the manifest. `openCache` recognises an existing one by its path alone.
 *
 * @example
 * ```ts
 * import { c, defineDocument, directoryStore, openCache } from "@cultwire/core/cache";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using first = await openCache(directoryStore("world.cc"), { documents: [Score] });
 * await first.put(Score, "ada", { points: 3 });
 * await using second = await openCache("world.cc", { documents: [Score] });
 * console.log(second.get(Score, "ada")?.points); // 3
 * ```
 */
export function directoryStore(path: string | URL, options: DirectoryStoreOptions = {}): BackingStore {
  checkOptions(options, "open a store", RULES);
  const name = absolutePath(path);
  const { lockTimeoutMs = 30_000, folder = `${name}.records`, convert = false } = options;
  const settings = { path: name, folder: absolutePath(folder), lockTimeoutMs, convert };
  return { name, open: async () => await (await import("./directory_session.ts")).DirectorySession.open(settings) };
}
