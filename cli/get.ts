import { quoted } from "../internal/printable.ts";
import type { RawDocumentRecord } from "../contracts/messages/documents.ts";
import { MAX_PAGE } from "../contracts/messages/selection.ts";
import type { Client } from "../mesh/client/api.ts";
import { eachPage, EVERYTHING, isTooLarge, selectionRequest } from "../mesh/client/reads.ts";
import { fromWire } from "../mesh/wire_documents.ts";
import type { Run } from "./run.ts";
import { exactJson, isAsBytes, payloadToJson, recordToJson } from "./payload.ts";
import { dialServer, requireRecord, warnIfUnlisted } from "./remote.ts";
import type { Terminal } from "./terminal.ts";

/** The records in batches, each as `show` makes it. Only some servers give pages, so a snapshot is tried first. */
async function* listRecords<T>(
  client: Client,
  type: string | undefined,
  terminal: Terminal,
  show: (record: RawDocumentRecord) => T,
): AsyncGenerator<Iterable<T>> {
  const schemaIds = type ? [type] : undefined;
  try {
    const records = await client.rawSnapshot({ schemaIds });
    if (type && records.length === 0) await warnIfUnlisted(client, type, terminal);
    yield records.values().map(show);
  } catch (error) {
    if (!isTooLarge(error)) throw error;
    const selection = { ...EVERYTHING, schemas: schemaIds ?? null, limit: MAX_PAGE };
    const pages = eachPage((cursor) => client.request(selectionRequest({ ...selection, cursor })));
    for await (const { documents } of pages) yield (documents ?? []).map(show);
  }
}

async function printRecords(client: Client, type: string | undefined, terminal: Terminal): Promise<void> {
  const describe = ({ schemaId, schemaName = schemaId, recordKey, payload }: RawDocumentRecord): string =>
    `${schemaName} ${quoted(recordKey)} ${JSON.stringify(payloadToJson(payload))}`;
  for await (const lines of listRecords(client, type, terminal, describe)) {
    await terminal.print(lines);
    if (terminal.isOutputClosed) return;
  }
}

/** `cultwire get` */
export const run: Run = async ([url, type, key], options, terminal) => {
  await using client = await dialServer(url, options);
  if (!key) {
    const listing = options.json
      ? terminal.printListing({}, listRecords(client, type, terminal, (record) => recordToJson(fromWire(record))))
      : printRecords(client, type, terminal);
    return await terminal.during("Listing", listing);
  }
  const { payload } = await requireRecord(client, type, key);
  const exact = exactJson(payload);
  if (isAsBytes(exact) && !isAsBytes(payloadToJson(payload))) {
    terminal.warn(`cultwire: JSON cannot repeat these bytes, which read as ${JSON.stringify(payloadToJson(payload))}`);
  }
  await terminal.printJson(exact, !options.json);
};
