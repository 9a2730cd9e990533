import { toJson } from "../cache/codec/json_form.ts";
import { quoted } from "../internal/printable.ts";
import { loadCodecs } from "./codecs.ts";
import { exactJson, isAsBytes, listedPayload, payloadToJson } from "./payload.ts";
import { type Found, openRecords, requireRecord } from "./records.ts";
import type { Run } from "./run.ts";

/** `cultwire get` */
export const run: Run = async ([source, type, key], options, terminal) => {
  const codecs = await loadCodecs(options);
  await using records = await openRecords(source, { options, terminal, codecs });
  if (!key) {
    const asJson = (record: Found): unknown => {
      const { key, schemaId, storedAt, payload } = record;
      return { key, schemaId, storedAt, ...listedPayload(payload, codecs.named(record, payload)) };
    };
    const asLine = (record: Found): string => {
      const value = codecs.named(record, record.payload) ?? payloadToJson(record.payload);
      return `${record.schemaName ?? record.schemaId} ${quoted(record.key)} ${JSON.stringify(value)}`;
    };
    const listing = options.json
      ? terminal.printListing({}, records.list(type), asJson)
      : terminal.printBatches(records.list(type), asLine);
    return await terminal.during("Listing", listing);
  }
  const record = await requireRecord(records, type, key);
  const { payload } = record;
  const codec = codecs.require(record)?.codec;
  if (codec) return await terminal.printJson(toJson(codec, codec.decode(payload).value), !options.json);
  const exact = exactJson(payload);
  if (isAsBytes(exact) && !isAsBytes(payloadToJson(payload))) {
    terminal.warn(`cultwire: JSON cannot repeat these bytes, which read as ${JSON.stringify(payloadToJson(payload))}`);
  }
  await terminal.printJson(exact, !options.json);
};
