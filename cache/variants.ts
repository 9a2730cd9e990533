/**
 * Variants, which store only how they differ from another record, their base. In memory each stands resolved, as an
 * ordinary record that is never written to the store.
 */

import { quoted } from "../internal/printable.ts";
import type { Codec } from "./codec/create.ts";
import { CodecError } from "./codec/error.ts";
import { readWhole } from "./codec/reader.ts";
import { resolveShape } from "./codec/shape.ts";
import { writeWhole } from "./codec/writer.ts";
import type { AnyDocument } from "./document.ts";
import { createRecord, type StoredRecord } from "./stored_record.ts";
import type { VariantDelta } from "./variant_delta.ts";

/** A record as a cache holds it. */
export interface HeldRecord extends StoredRecord {
  /** For a variant that has been resolved, the record that the store has. */
  readonly variant?: StoredRecord;
  /** Why it could not be resolved. Its payload is then empty. */
  readonly problem?: string;
}

/** The records among which variants are resolved. */
export interface Records {
  holders(key: string): readonly HeldRecord[];
  documentOf(record: StoredRecord): AnyDocument | undefined;
}

const NIL = Uint8Array.of(0xc0);

/** The bytes of each slot of a payload. */
function slotsOf(payload: Uint8Array): Uint8Array[] {
  return readWhole("a base", (reader) =>
    Array.from({ length: reader.arrayHeader(1) }, () => {
      const start = reader.offset;
      reader.skip(2);
      return payload.subarray(start, reader.offset);
    }), payload).value;
}

/** The payload of a variant, or why it has none. */
function override({ codec }: AnyDocument, base: Uint8Array, { overrides }: VariantDelta): Uint8Array | string {
  const shape = resolveShape(codec.shape);
  if (shape.kind !== "slots" && shape.kind !== "any") return "its type has no numbered slots";
  const slots = slotsOf(base);
  // Slots that the base lacks take their defaults, which nil is not.
  if (shape.kind === "slots" && slots.length < shape.length) {
    slots.push(...slotsOf((codec as Codec<unknown>).encode(codec.decode(base).value)).slice(slots.length));
  }
  const [length, overridden] = [slots.length, new Set<number>()];
  for (const { op, path, id, value } of overrides) {
    if (op !== 0 || path.length !== 1 || path[0].elementId || id) return "it uses a reserved form of override";
    const { slot } = path[0];
    if (overridden.has(slot)) return `it overrides slot ${slot} twice`;
    overridden.add(slot);
    if (slot < length) slots[slot] = value;
    else if (shape.kind === "any") return `its base has no slot ${slot}, and no codec gives the defaults`;
    // One slot too many makes it read-only, as the slot that this build lacks must.
    else slots[length] = NIL;
  }
  const header = writeWhole("a variant", (writer) => writer.arrayHeader(slots.length, 1), undefined);
  const payload = new Uint8Array(slots.reduce((size, slot) => size + slot.length, header.length));
  [header, ...slots].reduce((at, part) => (payload.set(part, at), at + part.length), 0);
  codec.decode(payload);
  return payload;
}

function resolveOver(held: HeldRecord, document: AnyDocument, base: HeldRecord | string): HeldRecord {
  const { key, schemaId, storedAt, entry, delta, variant = held } = held;
  let outcome: Uint8Array | string;
  try {
    outcome = typeof base === "string" ? base : base.problem ?? override(document, base.payload, delta!);
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
    outcome = error.message;
  }
  const [payload, problem] = typeof outcome === "string" ? [new Uint8Array(), outcome] : [outcome, undefined];
  return Object.assign(createRecord({ key, schemaId, storedAt, payload }, entry), { delta, variant, problem });
}

/** The base of a variant, if a record of the same type has that key. */
export function baseOf(records: Records, variant: StoredRecord): HeldRecord | undefined {
  const document = records.documentOf(variant);
  return records.holders(variant.delta!.baseKey).find((base) => records.documentOf(base) === document);
}

/** Resolves some variants, each after its base if that is among them. Those of foreign types are left out. */
export function resolveVariants(records: Records, stale: ReadonlySet<HeldRecord>): Map<HeldRecord, HeldRecord> {
  const resolved = new Map<HeldRecord, HeldRecord>();
  for (const first of stale) {
    const document = records.documentOf(first);
    if (!document) continue;
    const chain = new Set<HeldRecord>();
    let next: HeldRecord | undefined = first;
    for (; next && stale.has(next) && !resolved.has(next) && !chain.has(next); next = baseOf(records, next)) {
      chain.add(next);
    }
    const links = [...chain].reverse();
    let base: HeldRecord | string = next && chain.has(next)
      ? "its bases form a cycle"
      : resolved.get(next!) ?? next ?? `no ${document.name} has the key ${quoted(links[0].delta!.baseKey)}`;
    for (const link of links) resolved.set(link, base = resolveOver(link, document, base));
  }
  return resolved;
}

/** The variants under these keys, and all that are based on those keys, at any remove. */
export function variantsFrom(
  records: Records,
  keysByBase: ReadonlyMap<string, ReadonlySet<string>>,
  changed: Iterable<string>,
): Set<HeldRecord> {
  const [keys, variants] = [new Set(changed), new Set<HeldRecord>()];
  for (const key of keys) {
    for (const record of records.holders(key)) if (record.delta) variants.add(record);
    for (const dependent of keysByBase.get(key) ?? []) keys.add(dependent);
  }
  return variants;
}
