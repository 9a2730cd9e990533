import type { StoreContents } from "../cache/stores/port.ts";
import { type CatalogEntry, entriesById } from "../cache/catalog.ts";
import { quoted } from "../internal/printable.ts";
import { compareRecords } from "../cache/stores/sorted_records.ts";
import { writtenFormat } from "../cache/stores/formats.ts";
import type { StoredRecord } from "../cache/stored_record.ts";
import { type ChangedPlace, changedPlaces, pathText } from "./changed_places.ts";
import type { Run } from "./run.ts";
import { type Codecs, loadCodecs } from "./codecs.ts";
import { EXIT, Failure } from "./failure.ts";
import { isSamePayload, listedPayload, payloadToJson } from "./payload.ts";
import { bodyOf, loadStore, memberName } from "./stores.ts";
import { shortened } from "./text.ts";

/** The records under one key and schema id. At least one side is set. */
interface Difference {
  readonly kind: "added" | "removed" | "changed";
  readonly before?: StoredRecord;
  readonly after?: StoredRecord;
}

const MARKS = { added: "+", removed: "-", changed: "~" };
const MAX_PLACES_SHOWN = 10;
const SHOWN_CHARS = 60;

function holdsSame(a: StoredRecord, b: StoredRecord): boolean {
  return !a.delta === !b.delta && isSamePayload(bodyOf(a), bodyOf(b));
}

/** Walks both lists once, since they are in the same order. */
function compare(first: Iterable<StoredRecord>, second: readonly StoredRecord[], stamps: boolean): Difference[] {
  const differences: Difference[] = [];
  let next = 0;
  for (const before of first) {
    let order = 1;
    while (next < second.length && (order = compareRecords(second[next], before)) < 0) {
      differences.push({ kind: "added", after: second[next++] });
    }
    const after = order === 0 ? second[next++] : undefined;
    if (!after) differences.push({ kind: "removed", before });
    else if (!holdsSame(before, after) || (stamps && before.storedAt !== after.storedAt)) {
      differences.push({ kind: "changed", before, after });
    }
  }
  return differences.concat(second.slice(next).map((after) => ({ kind: "added", after })));
}

/** The ids that both catalogs have and describe differently. */
function changedSchemas(first: StoreContents, second: StoreContents): string[] {
  const others = entriesById(second.catalog);
  return first.catalog
    .filter(({ schemaId, encoded }) => !isSamePayload(encoded, others.get(schemaId)?.encoded ?? encoded))
    .map(({ schemaId }) => schemaId);
}

function firstDifference(a: ArrayLike<unknown>, b: ArrayLike<unknown>): number {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return at;
}

function describePlace({ path, before, after }: ChangedPlace, entry: CatalogEntry): string {
  const [was, is] = [before, after].map((value) => JSON.stringify(value) ?? "nothing");
  const skipped = Math.max(firstDifference(was, is) - SHOWN_CHARS / 2, 0);
  const show = (text: string): string => shortened(skipped > 0 ? `…${text.slice(skipped)}` : text, SHOWN_CHARS);
  const member = typeof path[0] === "number" && memberName(entry, path[0]);
  return `${member ? member + pathText(path.slice(1)) : `value${pathText(path)}`}: ${show(was)} -> ${show(is)}`;
}

function describeBody(record: StoredRecord): string {
  return (record.delta ? "variant " : "") + shortened(JSON.stringify(payloadToJson(bodyOf(record))));
}

function describe({ kind, before, after }: Difference, codecs: Codecs): string[] {
  const { key, entry } = (after ?? before)!;
  const heading = `${MARKS[kind]} ${entry.schemaName} ${quoted(key)}`;
  if (!before || !after) return [heading];
  if (holdsSame(before, after)) {
    return [heading, `    storedAt: ${before.storedAt} -> ${after.storedAt}`];
  }
  if (before.delta || after.delta) return [heading, `    ${[before, after].map(describeBody).join(" -> ")}`];
  const named = [before, after].map(({ payload }) => codecs.named(entry, payload, true));
  const [was, is] = named.includes(undefined) ? [before, after].map(({ payload }) => payloadToJson(payload)) : named;
  const places = [...changedPlaces(was, is).take(MAX_PLACES_SHOWN + 1)].map((place) => describePlace(place, entry));
  if (places.length > MAX_PLACES_SHOWN) places[MAX_PLACES_SHOWN] = "… and more";
  if (places.length === 0) {
    places.push(`byte ${firstDifference(bodyOf(before), bodyOf(after))} differs, in a way that JSON does not show`);
  }
  return [heading, ...places.map((place) => `    ${place}`)];
}

function differenceToJson({ kind, before, after }: Difference, codecs: Codecs): unknown {
  const { key, schemaId } = (after ?? before)!;
  const side = (record?: StoredRecord) =>
    record &&
    { storedAt: record.storedAt, ...listedPayload(bodyOf(record), codecs.named(record.entry, record.payload)) };
  return { kind, key, schemaId, before: side(before), after: side(after) };
}

/** `cultwire diff` */
export const run: Run = async ([store, other], options, terminal) => {
  const [{ json, stamps = false }, codecs] = [options, await loadCodecs(options)];
  if (store === "-" && other === "-") throw new Failure("usage", "Cannot read both stores from standard input");
  const [first, second] = [await loadStore(store, terminal), await loadStore(other, terminal)];
  const differences = compare(terminal.track("Comparing", first.records), second.records, stamps);
  const schemas = changedSchemas(first, second);
  const formats = [first.format, second.format];
  const isSameFormat = writtenFormat(first.format) === writtenFormat(second.format);
  const same = isSameFormat && schemas.length === 0 && differences.length === 0;
  const listed = terminal.track("Listing", differences);
  if (json) await terminal.printListing({ same, formats, schemas }, [listed], (each) => differenceToJson(each, codecs));
  else {
    if (!isSameFormat) await terminal.print([`~ format: ${formats.join(" -> ")}`]);
    await terminal.print(schemas.map((id) => `~ catalog entry ${quoted(id)}`));
    await terminal.print(listed.flatMap((each) => describe(each, codecs)));
  }
  if (!same) return EXIT.no;
};
