/** The fifth slot of a variant: a record that stores only how it differs from another, its base. */

import type { Reader } from "./codec/reader.ts";

/** One difference from the base. Only `op` 0 with one step and no ids is in use; upstream has reserved the rest. */
export interface VariantOverride {
  /** 0 sets a value, 1 inserts one and 2 removes one. */
  readonly op: number;
  /** The way from the document to the value. */
  readonly path: readonly { readonly slot: number; readonly elementId: string }[];
  /** The id of the list element that it concerns. */
  readonly id: string;
  /** The MessagePack of the value. */
  readonly value: Uint8Array;
}

/** How a variant differs from its base. */
export interface VariantDelta {
  /** The key of the base, which may be a variant too. */
  readonly baseKey: string;
  /** The differences. */
  readonly overrides: readonly VariantOverride[];
}

function readUpTo(reader: Reader, max: number, what: string): number {
  const { pos } = reader;
  const value = Number(reader.anyInteger(what));
  if (value >= 0 && value <= max) return value;
  throw reader.fault("out_of_range", `${what} from 0 to ${max}`, `${value}`, pos);
}

function readOverride(reader: Reader): VariantOverride {
  reader.exactArrayHeader(4, 1, "an override");
  const op = readUpTo(reader, 2, "an op");
  const path = Array.from({ length: reader.arrayHeader(1) }, () => {
    reader.exactArrayHeader(2, 1, "a step");
    return { slot: readUpTo(reader, 2 ** 31 - 1, "a slot"), elementId: reader.string() };
  });
  const id = reader.string();
  const start = reader.pos;
  reader.skip(2);
  return { op, path, id, value: new Uint8Array(reader.bytes.subarray(start, reader.pos)) };
}

/** Reads `[baseKey, overrides]`. The result shares no memory with the input. */
export function readDelta(reader: Reader): VariantDelta {
  reader.exactArrayHeader(2, 1, "a variant's delta");
  const baseKey = reader.string();
  return { baseKey, overrides: Array.from({ length: reader.arrayHeader(1) }, () => readOverride(reader)) };
}
