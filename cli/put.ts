import { quoted } from "../internal/printable.ts";
import { nextStamp } from "../cache/stamp.ts";
import type { Run } from "./run.ts";
import { readUntypedJson } from "./json_input.ts";
import { checkOverwrite } from "./overwrite.ts";
import { payloadFromJson } from "./payload.ts";
import { dialServer, findRecord } from "./remote.ts";
import { byteSize } from "./text.ts";

/** `cultwire put` */
export const run: Run = async ([url, type, key, json = "-"], options, terminal) => {
  const payload = payloadFromJson(await readUntypedJson(json));
  await using client = await dialServer(url, options);
  const stored = await findRecord(client, type, key);
  if (stored && !options.force) checkOverwrite(stored.payload, payload, options.shrink ?? false);
  const { schemaId = type, schemaName, schemaVersion, schemaContentHash, tags } = stored ?? {};
  const storedAt = nextStamp(stored?.storedAt);
  const header = { schemaId, schemaName, schemaVersion, schemaContentHash, tags, recordKey: key, storedAt };
  await client.putRaw({ ...header, payloadEncoding: "messagepack", payload }, { signal: terminal.catchInterrupt() });
  if (options.json) await terminal.printJson({ kind: stored ? "updated" : "added", key, schemaId, storedAt });
  else await terminal.print([`${stored ? "Updated" : "Added"} ${type} ${quoted(key)} (${byteSize(payload.length)})`]);
};
