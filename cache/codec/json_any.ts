/** The JSON form of `c.any`. What JSON cannot say plainly is an object with one key, which starts with `$`. */

import { printable } from "../../internal/printable.ts";
import {
  type AnyObject,
  type AnyValue,
  Entries,
  Extension,
  Float,
  hasOwnOrder,
  Integer,
  INTEGER_TYPES,
  isAnyObject,
  keysOf,
  mapOf,
  narrowed,
  writesAsInteger,
} from "./any.ts";
import { viewOf } from "./buffers.ts";
import { DateTime, TIMESTAMP_TYPE, timestampAt, writeTimestamp } from "./date_time.ts";
import { checkDepth, Fault, misfit, prependPath } from "./error.ts";
import {
  type Convert,
  convertItems,
  convertPairs,
  type Direction,
  leafConverter,
  parser,
  viaWire,
} from "./json_leaves.ts";
import * as leaves from "./leaves.ts";
import { repeatedKey, writeWhole } from "./writer.ts";

const LEAF_TAGS = [...INTEGER_TYPES, "float32", "float64", "bytes", "dateTime"] as const;
type Leaves = Record<typeof LEAF_TAGS[number], Convert>;

function leafConverters(direction: Direction): Leaves {
  return Object.fromEntries(LEAF_TAGS.map((name) => [name, leafConverter(leaves[name].shape, direction)])) as Leaves;
}

const write = leafConverters("encode");
const read = leafConverters("decode");
const asOnTheWire = viaWire(leaves.any.shape);

/** A key from outside, as a step of a path that is safe to print. */
export function pathStep(key: string): string {
  return printable(key.slice(0, 100));
}

function looksTagged(keys: readonly string[]): boolean {
  return keys.length === 1 && keys[0].startsWith("$");
}

function convertMembers(object: AnyObject, keys: string[], depth: number, convert: Convert): unknown {
  checkDepth(depth);
  const converted = Object.fromEntries(keys.map((key) => {
    try {
      return [key.toWellFormed(), convert(object[key], depth + 1)];
    } catch (thrown) {
      throw prependPath(thrown, pathStep(key));
    }
  }));
  if (Object.keys(converted).length < keys.length) throw repeatedKey();
  return converted;
}

/** Whether a bare JSON number is sure to be read as this one, and in its family. */
function isPlain(value: number): boolean {
  return writesAsInteger(value) || (Number.isFinite(value) && !Number.isInteger(value));
}

/** The timestamp that RFC 3339 text stands for, in its shortest form. */
const parseInstant = parser("a timestamp (RFC 3339)", (text) => {
  const instant = Temporal.Instant.from(text);
  const seconds = Math.floor(instant.epochMilliseconds / 1000);
  const nanoseconds = Number(instant.epochNanoseconds - BigInt(seconds) * 1_000_000_000n);
  return leaves.any.decode(writeWhole("timestamp", (writer) => writeTimestamp(writer, seconds, nanoseconds), 0)).value;
});

/** The last second that `Temporal` can print. */
const MAX_INSTANT_SECONDS = 8.64e12 - 1;

function extensionToJson(value: Extension): unknown {
  asOnTheWire(value);
  const { type, data } = value;
  const time = type === TIMESTAMP_TYPE ? timestampAt(viewOf(data), 0, data.length) : undefined;
  if (time && Math.abs(time.seconds) <= MAX_INSTANT_SECONDS) {
    const instant = new Temporal.Instant(BigInt(time.seconds) * 1_000_000_000n + BigInt(time.nanoseconds));
    const $timestamp = instant.toString({ fractionalSecondDigits: 9 });
    if ((parseInstant($timestamp, 0) as Extension).data?.toHex() === data.toHex()) return { $timestamp };
  }
  return { $extension: [type, data.toBase64()] };
}

/** Writes any value. */
export function anyToJson(value: unknown, depth: number): unknown {
  if (value === null || typeof value === "boolean") return value;
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "number") return isPlain(value) ? value : { $float64: write.float64(value, depth) };
  if (Array.isArray(value)) return convertItems(value, depth, anyToJson);
  if (value instanceof Float) {
    return value.bits === 32
      ? { $float32: write.float32(value.value, depth) }
      : { $float64: write.float64(value.value, depth) };
  }
  if (isAnyObject(value)) {
    const keys = keysOf(value);
    if (!looksTagged(keys) && !hasOwnOrder(value)) return convertMembers(value, keys, depth, anyToJson);
    return { $map: convertPairs(keys.map((key) => [key, value[key]]), depth, anyToJson, anyToJson) };
  }
  if (typeof value === "bigint") {
    const checked = asOnTheWire(value);
    return typeof checked === "number" ? checked : { $int: String(checked) };
  }
  if (value instanceof Integer) {
    asOnTheWire(value);
    return { [`$${value.type}`]: value.toJSON() };
  }
  if (value instanceof Uint8Array) return { $bytes: write.bytes(value, depth) };
  if (value instanceof DateTime) return { $dateTime: write.dateTime(value, depth) };
  if (value instanceof Extension) return extensionToJson(value);
  if (value instanceof Map) return { $map: convertPairs([...value], depth, anyToJson, anyToJson) };
  if (value instanceof Entries) return { $map: convertPairs(value.entries, depth, anyToJson, anyToJson) };
  throw misfit("a value that MessagePack can hold", value);
}

const TAGS = new Map<string, Convert>([
  [
    "$int",
    (json) => narrowed(read[typeof json !== "object" && Number(json) < 0 ? "int64" : "uint64"](json, 0) as bigint),
  ],
  ...INTEGER_TYPES.map((
    type,
  ): [string, Convert] => [`$${type}`, (json) => new Integer(read[type](json, 0) as number, type)]),
  ["$float32", (json) => new Float(read.float32(json, 0) as number, 32)],
  ["$float64", (json) => {
    const value = read.float64(json, 0) as number;
    return writesAsInteger(value) ? new Float(value) : value;
  }],
  ["$bytes", read.bytes],
  ["$dateTime", read.dateTime],
  ["$timestamp", parseInstant],
  ["$extension", (json) => {
    if (!Array.isArray(json) || json.length !== 2) throw misfit("[type, base64]", json);
    return new Extension(read.int8(json[0], 0) as number, read.bytes(json[1], 0) as Uint8Array);
  }],
  ["$map", (json, depth) => {
    const entries = convertPairs(json, depth, anyFromJson, anyFromJson) as [AnyValue, AnyValue][];
    const map = mapOf(entries);
    // An object that needed no tag was a `Map` when it was written.
    return isAnyObject(map) && !hasOwnOrder(map) && !looksTagged(Object.keys(map)) ? new Map(entries) : map;
  }],
]);

function unknownTag(): never {
  const found = "another tag (write a map whose one key starts with $ as $map)";
  throw new Fault({ code: "invalid_value", expected: [...TAGS.keys()].join(" or "), found });
}

/** Reads any value. */
export function anyFromJson(json: unknown, depth: number): unknown {
  if (json === null || typeof json === "boolean") return json;
  if (typeof json === "string") return json.toWellFormed();
  if (typeof json === "number") {
    if (isPlain(json) || json === 0) return json;
    const expected = 'a whole number below 2^53, {"$int": "…"} or {"$float64": …}';
    throw new Fault({ code: "out_of_range", expected, found: "a number that may have been rounded" });
  }
  if (Array.isArray(json)) return convertItems(json, depth, anyFromJson);
  if (!isAnyObject(json)) throw misfit("JSON", json);
  const keys = Object.keys(json);
  if (!looksTagged(keys)) return convertMembers(json, keys, depth, anyFromJson);
  try {
    return (TAGS.get(keys[0]) ?? unknownTag)(json[keys[0]], depth);
  } catch (thrown) {
    throw prependPath(thrown, pathStep(keys[0]));
  }
}
