/** The records of a file or a manifest, which are kept in order. */

import { Buffer } from "node:buffer";
import { type CatalogEntry, catalogOf, compareText, entriesById } from "../catalog.ts";
import type { RawRecord } from "../document.ts";
import { isSameRecord, type StoredRecord } from "../stored_record.ts";
import { V1, V2 } from "./formats.ts";
import type { StoreChange, StoreContents } from "./port.ts";
import { STEP_ITEMS, type Steps } from "../../internal/slices.ts";

type Named = Pick<RawRecord, "key" | "schemaId">;

/** The order of the records in a file. */
export function compareRecords(a: Named, b: Named): number {
  return compareText(a.key, b.key) || compareText(a.schemaId, b.schemaId);
}

/** The change that stores a record. */
export function storing(record: StoredRecord): StoreChange {
  return { key: record.key, schemaId: record.schemaId, record };
}

/** The first place from `low` on whose record is not before `named`. */
function placeOf(records: readonly StoredRecord[], named: Named, low: number): number {
  for (let high = records.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (compareRecords(records[middle], named) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The store that some records come to after changes, with the catalog and the header that they need. Those that are
 * replaced or removed are added to `replaced`.
 */
export function* merge(
  before: readonly StoredRecord[],
  changes: readonly StoreChange[],
  format: StoreContents["format"],
  replaced?: StoredRecord[],
): Steps<StoreContents> {
  const records: StoredRecord[] = [];
  const samples = new Map<CatalogEntry, StoredRecord>();
  let last: CatalogEntry | undefined;
  const keep = (record: StoredRecord): boolean => {
    if (record.entry !== last) samples.set(last = record.entry, record);
    if (record.delta && format === V1) format = V2;
    return records.push(record) % STEP_ITEMS === 0;
  };
  let next = 0;
  const keepUpTo = (end: number): boolean => {
    while (next < end) if (keep(before[next++])) return true;
    return false;
  };
  for (const change of changes.toSorted(compareRecords)) {
    const place = placeOf(before, change, next);
    while (keepUpTo(place)) yield;
    if (next < before.length && compareRecords(before[next], change) === 0) {
      replaced?.push(before[next]);
      next++;
    }
    if (change.record && keep(change.record)) yield;
  }
  while (keepUpTo(before.length)) yield;
  return { format, catalog: catalogOf([...samples.values()]), records };
}

/** The changes that lead from one state of a store to another. Undefined if a schema id has changed its meaning. */
export function* differences(before: StoreContents, after: StoreContents): Steps<StoreChange[] | undefined> {
  const entries = entriesById(before.catalog);
  for (const [id, { encoded }] of entriesById(after.catalog)) {
    if (Buffer.compare(entries.get(id)?.encoded ?? encoded, encoded) !== 0) return undefined;
  }
  const [removals, stores]: StoreChange[][] = [[], []];
  for (let from = 0, to = 0, steps = 1; from < before.records.length || to < after.records.length; steps++) {
    const old = before.records[from];
    const record = after.records[to];
    const order = !record ? -1 : !old ? 1 : compareRecords(old, record);
    if (order < 0) removals.push({ key: old.key, schemaId: old.schemaId, record: undefined });
    else if (order > 0 || !isSameRecord(old, record)) stores.push(storing(record));
    if (order <= 0) from++;
    if (order >= 0) to++;
    if (steps % STEP_ITEMS === 0) yield;
  }
  return removals.concat(stores);
}
