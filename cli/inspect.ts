import type { StoreContents } from "../cache/stores/port.ts";
import { CacheError } from "../cache/error.ts";
import { quoted } from "../internal/printable.ts";
import { decodeStore } from "../cache/stores/file_format.ts";
import type { StoredRecord } from "../cache/stored_record.ts";
import type { Run } from "./run.ts";
import { Failure } from "./failure.ts";
import { readBytes } from "./input.ts";
import { wholeNumber } from "./options.ts";
import { isAsBytes, payloadToJson, recordToJson } from "./payload.ts";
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

function storedToJson(record: StoredRecord): unknown {
  const { key, schemaId, storedAt, delta } = record;
  return delta ? { key, schemaId, storedAt, variant: payloadToJson(bodyOf(record)) } : recordToJson(record);
}

function* describeRecord(record: StoredRecord, inFull: boolean): Generator<string> {
  const { key, entry, storedAt, payload, delta } = record;
  if (delta) return yield* describeVariant(record, inFull);
  yield `${quoted(key)}  ${entry.schemaName}  ${byteSize(payload.length)}  ${storedAt}`;
  const value = payloadToJson(payload);
  if (Array.isArray(value) && (inFull || entry.members.length > 0)) {
    const slots = value.map((part, slot) => `${memberName(entry, slot) ?? `[${slot}]`}: ${JSON.stringify(part)}`);
    for (const line of inFull ? slots : [shortened(slots.join(", "))]) yield `  ${line}`;
  } else yield `  ${inFull ? JSON.stringify(value) : shortened(JSON.stringify(value))}`;
}

/** Shows a file that is no store. One that claims to be a store, or is not MessagePack, keeps the store's error. */
async function showPayload(file: Uint8Array, error: unknown, json: boolean, terminal: Terminal): Promise<void> {
  if (!(error instanceof CacheError)) throw error;
  const value = payloadToJson(file);
  const [header] = Array.isArray(value) ? value : [];
  if (isAsBytes(value) || (typeof header === "string" && header.startsWith("cultcache.store"))) throw error;
  const records = [{ key: null, schemaId: null, storedAt: null, value }];
  if (json) return await terminal.printJson({ format: "messagepack", catalog: [], records });
  await terminal.print([`One MessagePack value, not a store: ${byteSize(file.length)}`]);
  await terminal.printJson(value, true);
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
  const file = isPlainFile(store) ? await readBytes(store, "store") : undefined;
  let contents: StoreContents;
  try {
    contents = file ? decodeStore(file, store) : await loadStore(store, terminal);
  } catch (error) {
    if (!file || type) throw error;
    return await showPayload(file, error, json, terminal);
  }
  if (type) contents = narrow(contents, type, key);
  const records = terminal.track("Listing", contents.records.slice(0, limit));
  if (json) {
    const catalog = contents.catalog.map(({ encoded: _, ...entry }) => entry);
    return await terminal.printListing({ format: contents.format, catalog }, [records.map(storedToJson)]);
  }
  if (!key) await terminal.print([...describeCatalog(contents), ""]);
  await terminal.print(records.flatMap((record) => describeRecord(record, key !== undefined)));
  if (contents.records.length > limit) {
    await terminal.print([`… and ${contents.records.length - limit} more; --all lists them`]);
  }
};
