/** MessagePack with no declared type, read so that writing it again keeps every value's type, width and place. */

import {
  type AnyObject,
  type AnyValue,
  Entries,
  Extension,
  Float,
  Integer,
  type IntegerType,
  isAnyObject,
  keysOf,
  mapOf,
  narrowed,
  writesAsInteger,
} from "./any_values.ts";
import { DateTime, isDateTime, TIMESTAMP_TYPE, timestampAt, writeDateTime } from "./date_time.ts";
import { misfit, outOfRange, prependPath } from "./error.ts";
import type { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

export * from "./any_values.ts";

const FIRST_INTEGER_TAG = 0xcc;
/** In the order of their tags. */
export const INTEGER_TYPES: readonly IntegerType[] = [
  "uint8",
  "uint16",
  "uint32",
  "uint64",
  "int8",
  "int16",
  "int32",
  "int64",
];
/** For each type, the value nearest to zero that no shorter coding holds. */
const FIRST_NEEDING = [0x80, 0x100, 0x10000, 2 ** 32, -33, -0x81, -0x8001, -(2 ** 31) - 1];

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
      return readExtension(reader);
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
    default:
      return readInteger(reader);
  }
}

function readInteger(reader: Reader): AnyValue {
  const type = reader.bytes[reader.pos] - FIRST_INTEGER_TAG;
  const value = narrowed(reader.anyInteger("a value"));
  if (type < 0 || type > 7 || (type < 4 ? value >= FIRST_NEEDING[type] : value <= FIRST_NEEDING[type])) return value;
  return new Integer(value, INTEGER_TYPES[type]);
}

function readExtension(reader: Reader): AnyValue {
  const length = reader.extensionHeader("a value");
  const type = reader.view.getInt8(reader.pos - 1);
  const time = type === TIMESTAMP_TYPE ? timestampAt(reader.view, reader.pos, length) : undefined;
  if (!time || !isDateTime(time.seconds, time.nanoseconds)) return new Extension(type, reader.copy(length));
  reader.pos += length;
  return new DateTime(time.seconds, time.nanoseconds);
}

function readArray(reader: Reader, depth: number): AnyValue[] {
  const count = reader.arrayHeader(depth);
  // An array that grows from empty takes room for 17 items, and a large claimed count may be false.
  const items: AnyValue[] = count <= 16 ? new Array(count) : [];
  let index = 0;
  try {
    for (; index < count; index++) items[index] = readAny(reader, depth + 1);
  } catch (thrown) {
    throw prependPath(thrown, index);
  }
  return items;
}

function readMap(reader: Reader, depth: number): AnyValue {
  const count = reader.mapHeader(depth);
  const object: AnyObject = {};
  /** Takes over from `object` at the first key that is not an ordinary new name. */
  let entries: [AnyValue, AnyValue][] | undefined;
  let index = 0;
  try {
    for (; index < count; index++) {
      const key = readAny(reader, depth + 1);
      const value = readAny(reader, depth + 1);
      if (!entries && typeof key === "string" && key.charCodeAt(0) > 0x39 && !(key in object)) object[key] = value;
      else (entries ??= Object.entries(object)).push([key, value]);
    }
  } catch (thrown) {
    throw prependPath(thrown, index);
  }
  return entries ? mapOf(entries) : object;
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
  else if (value instanceof Float) value.bits === 32 ? writer.float32(value.value) : writer.float64(value.value);
  else if (isAnyObject(value)) writeObject(writer, value, depth);
  else if (value instanceof Map) writeEntries(writer, [...value], depth);
  else if (value instanceof Integer) writeInteger(writer, value.value, value.type);
  else if (value instanceof Uint8Array) writer.binary(value);
  else if (value instanceof DateTime) writeDateTime(writer, value);
  else if (value instanceof Extension) writeExtension(writer, value);
  else if (value instanceof Entries) writeEntries(writer, value.entries, depth);
  else throw misfit("a value that MessagePack can hold", value);
}

/** Writes an integer at the full width of its type. */
export function writeInteger(writer: Writer, value: unknown, type: IntegerType): void {
  const index = INTEGER_TYPES.indexOf(type);
  if (index < 0) throw misfit(`an Integer of type ${INTEGER_TYPES.join(" or ")}`, type);
  if (typeof value !== "number" && typeof value !== "bigint") throw misfit(type, value);
  const width = 1 << (index & 3);
  const whole = typeof value === "bigint" || Number.isSafeInteger(value) ? BigInt(value) : undefined;
  if (whole === undefined || (index < 4 ? BigInt.asUintN : BigInt.asIntN)(width * 8, whole) !== whole) {
    throw outOfRange(type);
  }
  if (width === 8) writer.wide(whole, index > 3);
  else writer.tagged(FIRST_INTEGER_TAG + index, width as 1 | 2 | 4, Number(value));
}

function writeExtension(writer: Writer, { type, data }: Extension): void {
  if (type << 24 >> 24 !== type) throw misfit("an extension type from -128 to 127", type);
  if (!(data instanceof Uint8Array)) throw misfit("an extension's data (a Uint8Array)", data);
  writer.extensionHeader(type, data.length);
  writer.raw(data);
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

function writeObject(writer: Writer, object: AnyObject, depth: number): void {
  const keys = keysOf(object);
  writer.mapHeader(keys.length, depth);
  let index = 0;
  try {
    for (; index < keys.length; index++) {
      writer.string(keys[index]);
      writeAny(writer, object[keys[index]], depth + 1);
    }
  } catch (thrown) {
    throw prependPath(thrown, index);
  }
}

function writeEntries(writer: Writer, entries: [unknown, unknown][], depth: number): void {
  writer.mapHeader(entries.length, depth);
  let index = 0;
  try {
    for (; index < entries.length; index++) {
      writeAny(writer, entries[index][0], depth + 1);
      writeAny(writer, entries[index][1], depth + 1);
    }
  } catch (thrown) {
    throw prependPath(thrown, index);
  }
}
