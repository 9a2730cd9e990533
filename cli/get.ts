import { quoted } from "../cache/printable.ts";
import { fromWire } from "../mesh/wire_documents.ts";
import type { Run } from "./commands.ts";
import { exactJson, isAsBytes, payloadToJson, recordToJson } from "./payload.ts";
import { dialServer, requireRecord } from "./remote.ts";
import { jsonListing } from "./text.ts";

/** `cultwire get` */
export const run: Run = async ([url, type, key], options, terminal) => {
  await using client = await dialServer(url, options);
  if (key) {
    const { payload } = await requireRecord(client, type, key);
    const exact = exactJson(payload);
    if (isAsBytes(exact) && !isAsBytes(payloadToJson(payload))) {
      terminal.warn(
        `cultwire: JSON cannot repeat these bytes, which read as ${JSON.stringify(payloadToJson(payload))}`,
      );
    }
    return await terminal.printJson(exact, !options.json);
  }
  const snapshot = client.rawSnapshot({ schemaIds: type ? [type] : undefined });
  const records = terminal.track("Listing", await terminal.during("Fetching", snapshot));
  await terminal.print(
    options.json
      ? jsonListing({}, records.map((record) => recordToJson(fromWire(record))))
      : records.map(({ schemaId, schemaName = schemaId, recordKey, payload }) =>
        `${schemaName} ${quoted(recordKey)} ${JSON.stringify(payloadToJson(payload))}`
      ),
  );
};
