import { quoted } from "../internal/printable.ts";
import type { Run } from "./run.ts";
import { dialServer, requireRecord } from "./remote.ts";

/** `cultwire delete` */
export const run: Run = async ([url, type, key], options, terminal) => {
  await using client = await dialServer(url, options);
  const { schemaId } = await requireRecord(client, type, key);
  await client.delete(schemaId, key, { signal: terminal.catchInterrupt() });
  if (options.json) await terminal.printJson({ kind: "removed", key, schemaId });
  else await terminal.print([`Removed ${type} ${quoted(key)}`]);
};
