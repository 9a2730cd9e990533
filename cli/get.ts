import { quoted } from "../cache/printable.ts";
import type { RawDocumentRecord } from "../contracts/documents.ts";
import { CultNetPeerError } from "../error/request_errors.ts";
import type { Client } from "../mesh/client.ts";
import { expectAnswer } from "../mesh/client_link.ts";
import { selectionRequest } from "../mesh/client_selection.ts";
import { fromWire } from "../mesh/wire_documents.ts";
import type { Run } from "./commands.ts";
import { exactJson, isAsBytes, payloadToJson, recordToJson } from "./payload.ts";
import { dialServer, requireRecord, warnIfUnlisted } from "./remote.ts";
import { jsonListing } from "./text.ts";

const TOO_LARGE: unknown[] = ["snapshot_byte_limit_exceeded", "snapshot_document_limit_exceeded"];

/** Every page is of the moment at which the first was asked for. */
async function fetchPages(client: Client, schemas: string[] | null): Promise<RawDocumentRecord[]> {
  const records: RawDocumentRecord[] = [];
  const filters = { schemas, keys: null, fields: null, cites: null, cited: null };
  let cursor: string | null = null;
  do {
    const request = selectionRequest({ ...filters, projection: "document", descending: false, limit: 200, cursor });
    const page = expectAnswer(await client.request(request), "cultnet.snapshot_response_raw.v1");
    records.push(...page.documents ?? []);
    cursor = page.next;
  } while (cursor);
  return records;
}

/** Every server gives snapshots, and only some give pages, so those are for what no snapshot can hold. */
async function fetchRecords(client: Client, type: string | undefined): Promise<RawDocumentRecord[]> {
  const schemaIds = type ? [type] : undefined;
  try {
    return await client.rawSnapshot({ schemaIds });
  } catch (error) {
    if (!(error instanceof CultNetPeerError && TOO_LARGE.includes(error.response.code))) throw error;
    return await fetchPages(client, schemaIds ?? null);
  }
}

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
  const snapshot = await terminal.during("Fetching", fetchRecords(client, type));
  if (type && snapshot.length === 0) await warnIfUnlisted(client, type, terminal);
  const records = terminal.track("Listing", snapshot);
  await terminal.print(
    options.json
      ? jsonListing({}, records.map((record) => recordToJson(fromWire(record))))
      : records.map(({ schemaId, schemaName = schemaId, recordKey, payload }) =>
        `${schemaName} ${quoted(recordKey)} ${JSON.stringify(payloadToJson(payload))}`
      ),
  );
};
