/** The stores that operands name. */

import type { BackingStore, StoreContents } from "../cache/stores/port.ts";
import type { CatalogEntry } from "../cache/catalog.ts";
import { compareRecords, decodeStore } from "../cache/stores/file_format.ts";
import { Failure } from "./failure.ts";
import { readBytes } from "./input.ts";
import type { Terminal } from "./terminal.ts";

/** Whether an operand is a URL, and so no file. A mistyped one counts, since a path is printed with its password. */
export function isUrl(operand: string): boolean {
  return /^postgres(ql)?:|:\/\//i.test(operand);
}

/** The store at a path, or at a `postgres://` URL whose fragment names the schema. Only one to write is created. */
export async function storeAt(operand: string, use: "read" | "write"): Promise<BackingStore> {
  if (operand === "-") throw new Failure("usage", "Cannot use - here: this command needs a file or a database");
  if (!isUrl(operand)) return (await import("../cache/stores/file.ts")).fileStore(operand);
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
  if (!isUrl(operand)) return decodeStore(await readBytes(operand, "store"), operand);
  const { readStore } = await import("../cache/whole_store.ts");
  const contents = await terminal.during("Reading", readStore(await storeAt(operand, "read")));
  return { ...contents, records: contents.records.toSorted(compareRecords) };
}

/** What a catalog calls a slot, if it lists members. */
export function memberName({ members }: CatalogEntry, slot: number): string | undefined {
  return members.find((member) => member.slot === slot)?.memberName;
}
