import type { BackingStore } from "../cache/stores/port.ts";
import { copyStore } from "../cache/whole_store.ts";
import type { Run } from "./run.ts";
import { Failure } from "./failure.ts";
import { isUrl, storeAt } from "./stores.ts";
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

/** `cultwire copy` */
export const run: Run = async ([store, target], { json }, terminal) => {
  const [from, to] = [await storeAt(store, "read"), await storeAt(target, "write")];
  if (/[\\/]$/.test(target) && !isUrl(target)) {
    throw new Failure("usage", `Cannot copy to ${target}: give a file's name`);
  }
  // A file that is being written is finished, since dying then would leave its large temporary file behind.
  const guarded = isUrl(target) ? to : beforeWriting(to, () => terminal.catchInterrupt());
  const records = await terminal.during("Copying", copyStore(from, guarded));
  if (json) await terminal.printJson({ from: from.name, to: to.name, records });
  else await terminal.print([`Copied ${counted(records, "record")} to ${to.name}`]);
};
