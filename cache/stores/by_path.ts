import { invalidOption, pickOptions } from "../../internal/options.ts";
import { absolutePath, FILE_STORE_RULES, type FileStoreOptions } from "./file.ts";
import type { BackingStore } from "./port.ts";

/**
 * The store itself, or the one at a path: of the kind that its header shows when it is opened, and a file if there is
 * none yet. Of `options`, only those of a file store are used.
 */
export function toStore(given: string | URL | BackingStore, options: FileStoreOptions = {}): BackingStore {
  if (typeof given !== "string" && !(given instanceof URL)) {
    if (typeof given?.open === "function") return given;
    throw invalidOption("store", "a path or a BackingStore");
  }
  const name = absolutePath(given);
  return {
    name,
    async open(wake) {
      const { kindAt, storeOfKind } = await import("./kinds.ts");
      return (await storeOfKind(kindAt(name) ?? "file", name, pickOptions(options, FILE_STORE_RULES))).open(wake);
    },
  };
}
