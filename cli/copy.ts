import { realpathSync, renameSync } from "node:fs";
import { CacheError } from "../cache/error.ts";
import type { BackingStore } from "../cache/stores/port.ts";
import { copyStore, readStore } from "../cache/whole_store.ts";
import type { Run } from "./run.ts";
import { Failure } from "./failure.ts";
import type { Options } from "./options.ts";
import { isPlainFile, isUrl, storeAt } from "./stores.ts";
import type { Terminal } from "./terminal.ts";
import { counted } from "./text.ts";

/** The same store, which calls `listener` once a write has the lock. */
function beforeWriting(store: BackingStore, listener: () => void): BackingStore {
  return {
    name: store.name,
    async open(wake) {
      const session = await store.open(wake);
      return {
        read: () => session.read(),
        write: (decide) => session.write((news) => (listener(), decide(news))),
        close: () => session.close(),
      };
    },
  };
}

/** Moves a damaged file out of a restore's way, and says where to. Nothing can open it, so nothing is writing to it. */
async function setAsideIfDamaged(store: BackingStore): Promise<string | undefined> {
  try {
    await readStore(store);
  } catch (error) {
    if (!(error instanceof CacheError && error.code === "damaged")) throw error;
    const path = realpathSync(store.name);
    const aside = `${path}.damaged-${Date.now()}`;
    renameSync(path, aside);
    return aside;
  }
}

/** Copies a store's records to the one that an operand names, and says what it did. */
export async function copyInto(
  from: BackingStore,
  target: string,
  { json, replace }: Options,
  terminal: Terminal,
): Promise<void> {
  const to = await storeAt(target, "write");
  if (/[\\/]$/.test(target) && !isUrl(target)) {
    throw new Failure("usage", `Cannot copy to ${target}: give a file's name`);
  }
  if (replace && isPlainFile(target)) {
    // The backup must be sound before anything is moved for it.
    await terminal.during("Reading", readStore(from));
    const aside = await setAsideIfDamaged(to);
    if (aside) terminal.warn(`cultwire: ${to.name} was damaged, and is kept as ${aside}`);
  }
  // A file that is being written is finished, since dying then would leave its large temporary file behind.
  const guarded = isUrl(target) ? to : beforeWriting(to, () => terminal.catchInterrupt());
  const records = await terminal.during("Copying", copyStore(from, guarded, { replace }));
  if (json) await terminal.printJson({ from: from.name, to: to.name, records });
  else await terminal.print([`Copied ${counted(records, "record")} to ${to.name}`]);
}

/** `cultwire copy` */
export const run: Run = async ([store, target], options, terminal) =>
  await copyInto(await storeAt(store, "read"), target, options, terminal);
