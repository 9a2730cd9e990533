import type { StoreContents } from "../cache/stores/port.ts";
import { isAnyObject } from "../cache/codec/any_values.ts";
import type { Codec } from "../cache/codec/create.ts";
import { CodecError } from "../cache/codec/error.ts";
import { toJson } from "../cache/codec/json_form.ts";
import { lz4 } from "../cache/codec/lz4.ts";
import { CacheError } from "../cache/error.ts";
import { quoted } from "../internal/printable.ts";
import { decodeStore } from "../cache/stores/file_format.ts";
import type { StoredRecord } from "../cache/stored_record.ts";
import type { Run } from "./run.ts";
import { type Codecs, loadCodecs } from "./codecs.ts";
import { Failure } from "./failure.ts";
import { readBytes } from "./input.ts";
import { wholeNumber } from "./options.ts";
import { expandedJson, listedPayload, payloadToJson, valuesIn } from "./payload.ts";
import { bodyOf, isPlainFile, loadStore, memberName } from "./stores.ts";
import type { Terminal } from "./terminal.ts";
import { byteSize, columns, counted, shortened } from "./text.ts";

const DEFAULT_LIMIT = 50;

function* describeCatalog({ format, catalog, records }: StoreContents): Generator<string> {
  const extent = (records: readonly StoredRecord[] = []): string =>
    `${counted(records.length, "record")}, ${byteSize(records.reduce((sum, { start, end }) => sum + end - start, 0))}`;
  const bySchema = Map.groupBy(records, ({ entry }) => entry.schemaId);
  yield `${format}: ${counted(catalog.length, "schema")}, ${extent(records)}`;
  for (const { schemaId, schemaName, schemaVersion, members } of catalog) {
    yield* ["", `${schemaName}: ${extent(bySchema.get(schemaId))}`];
    yield `  id ${schemaId}${schemaVersion ? `, version ${schemaVersion}` : ""}`;
    yield* columns(members.map(({ slot, memberName, typeName }) => [String(slot), memberName, typeName]));
  }
}

function* describeVariant({ key, entry, storedAt, delta }: StoredRecord, inFull: boolean): Generator<string> {
  yield `${quoted(key)}  ${entry.schemaName}  variant of ${quoted(delta!.baseKey)}  ${storedAt}`;
  const slots = delta!.overrides.map(({ path, value }) =>
    `${path.map(({ slot }, at) => at === 0 && memberName(entry, slot) || `[${slot}]`).join("")}: ${
      JSON.stringify(payloadToJson(value))
    }`
  );
  for (const line of inFull ? slots : [shortened(slots.join(", "))]) yield `  ${line}`;
}

function storedToJson(record: StoredRecord, codecs: Codecs): unknown {
  const { key, schemaId, storedAt, delta, entry, payload } = record;
  const body = delta
    ? { variant: payloadToJson(bodyOf(record)) }
    : listedPayload(payload, codecs.named(entry, payload));
  return { key, schemaId, storedAt, ...body };
}

function* describeRecord(record: StoredRecord, inFull: boolean, codecs: Codecs): Generator<string> {
  const { key, entry, storedAt, payload, delta } = record;
  if (delta) return yield* describeVariant(record, inFull);
  yield `${quoted(key)}  ${entry.schemaName}  ${byteSize(payload.length)}  ${storedAt}`;
  const named = codecs.named(entry, payload);
  const value = named ?? expandedJson(payload);
  const members = isAnyObject(named)
    ? Object.entries(named)
    : Array.isArray(value) && (inFull || entry.members.length > 0)
    ? value.map((part, slot) => [memberName(entry, slot) ?? `[${slot}]`, part] as const)
    : undefined;
  const lines = members?.map(([name, part]) => `${name}: ${JSON.stringify(part)}`) ?? [JSON.stringify(value)];
  for (const line of inFull ? lines : [shortened(lines.join(", "))]) yield `  ${line}`;
}

/** The values of a file that is no store. One that claims to be a store, or is not MessagePack, keeps the store's error. */
function valuesInstead(file: Uint8Array, error: unknown): Uint8Array[] {
  // A store's header is its first value's first item.
  const isStore = new TextDecoder().decode(file.subarray(0, 32)).includes("cultcache.store");
  try {
    if (error instanceof CacheError && !isStore) return valuesIn(file);
  } catch (other) {
    if (!(other instanceof CodecError)) throw other;
  }
  throw error;
}

/** Shows the values of a file that is no store, each through `codec` if that is given. */
async function showValues(
  values: Uint8Array[],
  { codec, limit, json }: { codec: Codec<unknown> | undefined; limit: number; json: boolean },
  terminal: Terminal,
): Promise<void> {
  const reader = codec && lz4(codec);
  const show = (bytes: Uint8Array) => reader ? toJson(codec, reader.decode(bytes).value) : expandedJson(bytes);
  const shown = terminal.track("Listing", values.slice(0, limit), "values");
  if (json) {
    const head = { format: "messagepack", catalog: [] };
    return await terminal.printListing(
      head,
      [shown],
      (bytes) => ({ key: null, schemaId: null, storedAt: null, value: show(bytes) }),
    );
  }
  const size = byteSize(values.reduce((sum, { length }) => sum + length, 0));
  const lines = shown.flatMap((bytes) => JSON.stringify(show(bytes), null, values.length === 1 ? 2 : 0).split("\n"));
  await terminal.print([
    `${values.length === 1 ? "One MessagePack value" : `${values.length} MessagePack values`}, not a store: ${size}`,
  ]);
  await terminal.print(lines);
  await terminal.print(unlisted(values.length - limit));
}

function unlisted(count: number): string[] {
  return count > 0 ? [`… and ${count} more; --all lists them`] : [];
}

function narrow(contents: StoreContents, type: string, key: string | undefined): StoreContents {
  const catalog = contents.catalog.filter(({ schemaId, schemaName, compatibleSchemaIds }) =>
    [schemaId, schemaName, ...compatibleSchemaIds].includes(type)
  );
  if (catalog.length === 0) throw new Failure("not_found", `The store has no type ${quoted(type)}`);
  const ids = new Set(catalog.map(({ schemaId }) => schemaId));
  const records = contents.records.filter((record) =>
    record.key === (key ?? record.key) && ids.has(record.entry.schemaId)
  );
  if (key && records.length === 0) {
    throw new Failure("not_found", `The store has no ${quoted(type)} under ${quoted(key)}`);
  }
  return { format: contents.format, catalog, records };
}

/** `cultwire inspect` */
export const run: Run = async ([store, type, key], options, terminal) => {
  const { json = false, all } = options;
  const limit = wholeNumber(options, "limit") ?? (json || all ? Infinity : DEFAULT_LIMIT);
  const codecs = await loadCodecs(options);
  const file = isPlainFile(store) ? await readBytes(store, "store") : undefined;
  let contents: StoreContents;
  try {
    contents = file ? decodeStore(file, store) : await loadStore(store, terminal);
  } catch (error) {
    if (!file || key || (type && !codecs.path)) throw error;
    const values = valuesInstead(file, error);
    return await showValues(values, { codec: type ? codecs.codec(type) : undefined, limit, json }, terminal);
  }
  if (type) contents = narrow(contents, type, key);
  const records = terminal.track("Listing", contents.records.slice(0, limit));
  if (json) {
    const catalog = contents.catalog.map(({ encoded: _, ...entry }) => entry);
    return await terminal.printListing(
      { format: contents.format, catalog },
      [records],
      (record) => storedToJson(record, codecs),
    );
  }
  if (!key) await terminal.print([...describeCatalog(contents), ""]);
  await terminal.print(records.flatMap((record) => describeRecord(record, key !== undefined, codecs)));
  await terminal.print(unlisted(contents.records.length - limit));
};
