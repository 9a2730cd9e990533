import { existsSync } from "node:fs";
import type { BackingStore } from "../cache/backing_store.ts";
import { copyStore } from "../cache/whole_store.ts";
import type { Run } from "./commands.ts";
import { Failure } from "./failure.ts";
import { isUrl, storeAt } from "./stores.ts";
import { counted } from "./text.ts";

/** `cultwire copy` */
export const run: Run = async ([store, target], { json }, terminal) => {
  const [from, to] = [await storeAt(store, "read"), await storeAt(target, "write")];
  if (!isUrl(store) && !existsSync(store)) throw new Failure("store", `Cannot read ${store}: there is no such file`);
  const open: BackingStore["open"] = (wake) => {
    // A file that is being written is finished, since dying now would leave its large temporary file behind.
    if (!isUrl(target)) terminal.catchInterrupt();
    return to.open(wake);
  };
  const records = await terminal.during("Copying", copyStore(from, { name: to.name, open }));
  if (json) await terminal.printJson({ from: from.name, to: to.name, records });
  else await terminal.print([`Copied ${counted(records, "record")} to ${to.name}`]);
};
