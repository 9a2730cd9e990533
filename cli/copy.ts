import { existsSync } from "node:fs";
import { copyStore } from "../cache/whole_store.ts";
import type { Run } from "./commands.ts";
import { Failure } from "./failure.ts";
import { isUrl, storeAt } from "./stores.ts";
import { counted } from "./text.ts";

/** `cultwire copy` */
export const run: Run = async ([store, target], { json }, terminal) => {
  const [from, to] = [await storeAt(store), await storeAt(target)];
  if (!isUrl(store) && !existsSync(store)) throw new Failure("store", `Cannot read ${store}: there is no such file`);
  const records = await terminal.during("Copying", copyStore(from, to));
  if (json) await terminal.printJson({ from: from.name, to: to.name, records });
  else await terminal.print([`Copied ${counted(records, "record")} to ${to.name}`]);
};
