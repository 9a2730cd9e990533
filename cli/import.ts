import {
  type CatalogEntry,
  createEntry,
  decodeCatalogEntry,
  entriesById,
  type SchemaDescription,
} from "../cache/catalog.ts";
import { CodecError } from "../cache/codec/error.ts";
import { fromJson, type JsonValue } from "../cache/codec/json_form.ts";
import { bytes } from "../cache/codec/leaves.ts";
import { createRecord, StoredRecord } from "../cache/stored_record.ts";
import { V1, V3 } from "../cache/stores/formats.ts";
import { memoryStore } from "../cache/stores/memory.ts";
import type { StoreFormat } from "../cache/stores/port.ts";
import { checkOptions, checkValue, is, OptionError } from "../internal/options.ts";
import { quoted } from "../internal/printable.ts";
import { checkCatalogued } from "./catalogued.ts";
import { type Codecs, loadCodecs } from "./codecs.ts";
import { copyInto } from "./copy.ts";
import { Failure } from "./failure.ts";
import { readText } from "./input.ts";
import { parseTypedJson, parseUntypedJson } from "./json_input.ts";
import { isAsBytes, payloadFromJson } from "./payload.ts";
import type { Run } from "./run.ts";

/** What `export` prints. */
interface Exported {
  readonly format: StoreFormat;
  readonly catalog: (SchemaDescription & { readonly encoded?: string })[];
  readonly records: {
    key: string;
    schemaId: string;
    storedAt: string;
    value?: JsonValue;
    named?: JsonValue;
    encoded?: string;
  }[];
}

const TOP_RULES = { format: is.oneOf(V1, V3), catalog: is.list(is.object), records: is.list(is.object) };
const RECORD_RULES = {
  key: is.string,
  schemaId: is.string,
  storedAt: is.string,
  value: is.anything,
  named: is.anything,
  encoded: is.string,
};

/** Runs a step, and says where in the file it went wrong. */
function at<T>(place: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    if (!(error instanceof CodecError || error instanceof OptionError || error instanceof Failure)) throw error;
    throw new Failure("usage", `Cannot import ${place}: ${error.message}`);
  }
}

function entryOf({ encoded, ...description }: Exported["catalog"][number]): CatalogEntry {
  const written = createEntry(description);
  const kept = encoded === undefined ? written : decodeCatalogEntry(fromJson(bytes, encoded));
  // The bytes are kept only while the entry beside them has not been edited.
  return createEntry(kept).encoded.toHex() === written.encoded.toHex() ? kept : written;
}

function recordOf(json: Exported["records"][number], entries: Map<string, CatalogEntry>, codecs: Codecs): StoredRecord {
  checkOptions(json, "read the record", RECORD_RULES);
  const { key, schemaId, storedAt, value, named, encoded } = json;
  const entry = entries.get(schemaId);
  if (!entry) throw new Failure("usage", "the catalog lacks its schemaId");
  if ([value, named, encoded].filter((part) => part !== undefined).length !== 1) {
    throw new Failure("usage", "it must have one of value, named and encoded");
  }
  if (encoded !== undefined) {
    const record = StoredRecord.decode(fromJson(bytes, encoded), entry);
    if (record.key === key && record.schemaId === schemaId) return record;
    throw new Failure("usage", "its encoded bytes have another key or schemaId");
  }
  const codec = named === undefined ? undefined : codecs.require(entry)?.codec;
  if (named !== undefined && !codec) {
    throw new Failure("usage", "it was exported with --codecs, so it needs them here too");
  }
  const payload = codec ? codec.encode(fromJson(codec, named)) : payloadFromJson(value!);
  if (!codec && !isAsBytes(value!)) checkCatalogued(entry, payload);
  for (const [name, text] of Object.entries({ key, storedAt })) checkValue(name, text, is.string);
  return createRecord({ key, schemaId, storedAt, payload }, entry);
}

/** `cultwire import` */
export const run: Run = async ([file, target], options, terminal) => {
  const codecs = await loadCodecs(options);
  const text = await readText(file);
  const exported = parseUntypedJson(text) as unknown as Exported;
  at(file, () => {
    checkOptions(exported, "read an export", TOP_RULES);
    for (const [name, rule] of Object.entries(TOP_RULES)) checkValue(name, exported[name as keyof Exported], rule);
  });
  // A number's spelling decides its type only where no codec does.
  const typed = exported.records.some(({ named }) => named !== undefined)
    ? parseTypedJson(text) as unknown as Exported
    : exported;
  const entries = entriesById(exported.catalog.map((entry, index) => at(`catalog[${index}]`, () => entryOf(entry))));
  const seen = new Set<string>();
  const changes = terminal.track("Importing", exported.records).map((json, index) =>
    at(`records[${index}], ${quoted(String(json.key))}`, () => {
      const record = recordOf({ ...json, named: typed.records[index].named }, entries, codecs);
      const { key, schemaId } = record;
      if (seen.size === seen.add(JSON.stringify([key, schemaId])).size) throw new Failure("usage", "it is there twice");
      return { key, schemaId, record };
    })
  ).toArray();
  const source = memoryStore();
  const session = await source.open(() => {});
  await session.write(() => ({ format: exported.format, changes }));
  await session.close();
  await copyInto({ name: file, open: (wake) => source.open(wake) }, target, options, terminal);
};
