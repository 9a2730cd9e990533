/** MessagePack with no declared type, read so that writing it again keeps every number's family and value. */

import { misfit, prependPath } from "./error.ts";
import { DateTime } from "./date_time.ts";
import type { Reader } from "./reader.ts";
import { readDateTime, writeDateTime } from "./time_leaves.ts";
import type { Writer } from "./writer.ts";

/** A float that a bare `number` would not write back as it came: any float32, or a whole float64. */
export class Float {
  /** The number. */
  readonly value: number;
  /** Its width on the wire. */
  readonly bits: 32 | 64;

  /** Marks a number as a float of this width. */
  constructor(value: number, bits: 32 | 64 = 64) {
    this.value = value;
    this.bits = bits;
  }

  /** The number. */
  valueOf(): number {
    return this.value;
  }

  /** The number. */
  toJSON(): number {
    return this.value;
  }
}

/** A map whose keys are all strings, as `c.any` reads it. */
export interface AnyObject {
  /** The value under each key. */
  [key: string]: AnyValue;
}

/** What `c.any` reads and writes. Integers past 2^53 are `bigint`s; a map with a key that is no string is a `Map`. */
export type AnyValue =
  | null
  | boolean
  | number
  | bigint
  | string
  | Float
  | DateTime
  | Uint8Array
  | AnyValue[]
  | Map<AnyValue, AnyValue>
  | AnyObject;

/** Whether a value is a plain object. */
export function isAnyObject(value: unknown): value is AnyObject {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Whether a number is written as an integer. */
export function writesAsInteger(value: number): boolean {
  return Number.isSafeInteger(value) && !Object.is(value, -0);
}

/** Reads any value. */
export function readAny(reader: Reader, depth: number): AnyValue {
  switch (reader.family()) {
    case "nil":
      reader.pos++;
      return null;
    case "bool":
      return reader.bool();
    case "string":
      return reader.string();
    case "binary":
      return reader.copy(reader.binaryHeader());
    case "extension":
      return readDateTime(reader);
    case "float32":
      return new Float(reader.float32(), 32);
    case "float64": {
      const value = reader.float64();
      return writesAsInteger(value) ? new Float(value) : value;
    }
    case "array":
      return readArray(reader, depth);
    case "map":
      return readMap(reader, depth);
    default: {
      const value = reader.anyInteger("a value");
      return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    }
  }
}

function readArray(reader: Reader, depth: number): AnyValue[] {
  const count = reader.arrayHeader(depth);
  const items: AnyValue[] = [];
  try {
    while (items.length < count) items.push(readAny(reader, depth + 1));
  } catch (thrown) {
    throw prependPath(thrown, items.length);
  }
  return items;
}

function readMap(reader: Reader, depth: number): AnyValue {
  const count = reader.mapHeader(depth);
  const entries = new Map<AnyValue, AnyValue>();
  let stringKeys = true;
  try {
    while (entries.size < count) {
      const start = reader.pos;
      if (reader.family() === "nil") throw reader.mismatch("a map key");
      const key = readAny(reader, depth + 1);
      if (entries.has(key)) throw reader.fault("repeated_key", "distinct keys", "a repeat", start);
      stringKeys &&= typeof key === "string";
      entries.set(key, readAny(reader, depth + 1));
    }
  } catch (thrown) {
    throw prependPath(thrown, entries.size);
  }
  return stringKeys ? Object.fromEntries(entries) : entries;
}

const SIGNED = { kind: "long", name: "int64", signed: true } as const;
const UNSIGNED = { kind: "long", name: "uint64", signed: false } as const;

/** Writes any value. A whole `number` is an integer and any other a float64. */
export function writeAny(writer: Writer, value: unknown, depth: number): void {
  if (value === null) writer.byte(0xc0);
  else if (typeof value === "string") writer.string(value);
  else if (typeof value === "boolean") writer.bool(value);
  else if (typeof value === "bigint") writer.long(value, value < 0n ? SIGNED : UNSIGNED);
  else if (typeof value === "number") writesAsInteger(value) ? writer.safeInteger(value) : writer.float64(value);
  else if (Array.isArray(value)) writeArray(writer, value, depth);
  else if (isAnyObject(value)) writeEntries(writer, Object.entries(value), depth);
  else if (value instanceof Map) writeEntries(writer, [...value], depth, new Set());
  else if (value instanceof Float) value.bits === 32 ? writer.float32(value.value) : writer.float64(value.value);
  else if (value instanceof Uint8Array) writer.binary(value);
  else if (value instanceof DateTime) writeDateTime(writer, value);
  else throw misfit("a value that MessagePack can hold", value);
}

function writeArray(writer: Writer, items: unknown[], depth: number): void {
  const count = items.length;
  writer.arrayHeader(count, depth);
  let index = 0;
  try {
    for (; index < count; index++) writeAny(writer, items[index], depth + 1);
  } catch (thrown) {
    throw prependPath(thrown, index);
  }
}

function writeEntries(writer: Writer, entries: [unknown, unknown][], depth: number, seen?: Set<string>): void {
  writer.mapHeader(entries.length, depth);
  let index = 0;
  try {
    for (; index < entries.length; index++) {
      const start = writer.pos;
      writeAny(writer, entries[index][0], depth + 1);
      if (seen) writer.checkKey(start, seen);
      writeAny(writer, entries[index][1], depth + 1);
    }
  } catch (thrown) {
    throw prependPath(thrown, index);
  }
}
