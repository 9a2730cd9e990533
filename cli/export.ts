import { type CatalogEntry, createEntry } from "../cache/catalog.ts";
import type { JsonValue } from "../cache/codec/json_form.ts";
import { createRecord, isSameRecord, type StoredRecord } from "../cache/stored_record.ts";
import { writtenFormat } from "../cache/stores/formats.ts";
import { misfitIn } from "./catalogued.ts";
import { type Codecs, loadCodecs } from "./codecs.ts";
import { asBytes, exactJson, isSamePayload } from "./payload.ts";
import type { Run } from "./run.ts";
import { loadStore } from "./stores.ts";

/** An entry that another runtime spelled in its own way keeps its bytes beside what they say. */
function entryToJson({ encoded, ...description }: CatalogEntry): unknown {
  return isSamePayload(createEntry(description).encoded, encoded)
    ? description
    : { ...description, encoded: encoded.toBase64() };
}

/** `import` checks a value against the catalog, and not bytes, so a record that is already at odds with it goes as bytes. */
function importable({ entry, payload }: StoredRecord): JsonValue {
  return misfitIn(entry, payload) ? asBytes(payload) : exactJson(payload);
}

/** A record has the most readable of `named`, `value` and `encoded` that gives its bytes back. */
function recordToJson(record: StoredRecord, codecs: Codecs): unknown {
  const { key, schemaId, storedAt, payload, entry, delta } = record;
  if (delta || !isSameRecord(createRecord(record, entry), record)) {
    return { key, schemaId, encoded: record.encoded.toBase64() };
  }
  const named = codecs.named(entry, payload, true);
  return { key, schemaId, storedAt, ...named === undefined ? { value: importable(record) } : { named } };
}

/** `cultwire export` */
export const run: Run = async ([store], options, terminal) => {
  const codecs = await loadCodecs(options);
  const { format, catalog, records } = await loadStore(store, terminal);
  const head = { format: writtenFormat(format), catalog: catalog.map(entryToJson) };
  await terminal.printListing(head, [terminal.track("Exporting", records)], (record) => recordToJson(record, codecs));
};
