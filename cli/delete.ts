import { quoted } from "../internal/printable.ts";
import { Codecs } from "./codecs.ts";
import { openRecords, requireRecord } from "./records.ts";
import type { Run } from "./run.ts";

/** `cultwire delete` */
export const run: Run = async ([target, type, key], options, terminal) => {
  await using records = await openRecords(target, { options, terminal, codecs: new Codecs() });
  const stored = await requireRecord(records, type, key);
  await records.delete(stored);
  if (options.json) await terminal.printJson({ kind: "removed", key, schemaId: stored.schemaId });
  else await terminal.print([`Removed ${type} ${quoted(key)}`]);
};
