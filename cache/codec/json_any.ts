/** The JSON form of `c.any`. What JSON cannot say plainly is an object with one key, which starts with `$`. */

import { type AnyObject, Float, isAnyObject, writesAsInteger } from "./any.ts";
import { Fault, misfit, prependPath } from "./error.ts";
import { DateTime } from "./date_time.ts";
import { checkDepth } from "./depth.ts";
import { convertItems, mapConverter } from "./json_collections.ts";
import { type Convert, type Direction, leafConverter } from "./json_leaves.ts";
import * as leaves from "./leaves.ts";
import { printable } from "../../internal/printable.ts";
import { repeatedKey } from "./writer.ts";

type Tag = "$int" | "$float32" | "$float64" | "$bytes" | "$dateTime" | "$map";

function taggedConverters(direction: Direction, any: Convert): Record<Tag, Convert> {
  const [signed, unsigned, $float32, $float64, $bytes, $dateTime] = (
    ["int64", "uint64", "float32", "float64", "bytes", "dateTime"] as const
  ).map((name) => leafConverter(leaves[name].shape, direction));
  const $int: Convert = (value, depth) =>
    (typeof value !== "object" && Number(value) < 0 ? signed : unsigned)(value, depth);
  return { $int, $float32, $float64, $bytes, $dateTime, $map: mapConverter(direction, any, any, anyToJson) };
}

let writers: Record<Tag, Convert> | undefined;
let readers: Record<Tag, Convert> | undefined;

/** A key from outside, as a step of a path that is safe to print. */
export function pathStep(key: string): string {
  return printable(key.slice(0, 100));
}

function looksTagged(keys: readonly unknown[]): boolean {
  return keys.length === 1 && typeof keys[0] === "string" && keys[0].startsWith("$");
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

function tagged(tag: Tag, value: unknown, depth: number): unknown {
  writers ??= taggedConverters("encode", anyToJson);
  return tag === "$float32" ? { $float32: writers.$float32(value, depth) } : { [tag]: writers[tag](value, depth) };
}

/** Whether a bare JSON number is sure to be read as this one, and in its family. */
function isPlain(value: number): boolean {
  return writesAsInteger(value) || (Number.isFinite(value) && !Number.isInteger(value));
}

/** Writes any value. */
export function anyToJson(value: unknown, depth: number): unknown {
  if (value === null || typeof value === "boolean") return value;
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "number") return isPlain(value) ? value : tagged("$float64", value, depth);
  if (typeof value === "bigint") return writesAsInteger(Number(value)) ? Number(value) : tagged("$int", value, depth);
  if (Array.isArray(value)) return convertItems(value, depth, anyToJson);
  if (value instanceof Float) return tagged(value.bits === 32 ? "$float32" : "$float64", value.value, depth);
  if (value instanceof Uint8Array) return tagged("$bytes", value, depth);
  if (value instanceof DateTime) return tagged("$dateTime", value, depth);
  if (value instanceof Map) return tagged("$map", value, depth);
  if (!isAnyObject(value)) throw misfit("a value that MessagePack can hold", value);
  const keys = Object.keys(value);
  if (looksTagged(keys)) return tagged("$map", new Map(Object.entries(value)), depth);
  return convertMembers(value, keys, depth, anyToJson);
}

function untag(tag: string, json: unknown, depth: number): unknown {
  readers ??= taggedConverters("decode", anyFromJson);
  if (!Object.hasOwn(readers, tag)) {
    throw new Fault({
      code: "invalid_value",
      expected: Object.keys(readers).join(" or "),
      found: "another tag (write a map whose one key starts with $ as $map)",
    });
  }
  const value = readers[tag as Tag](json, depth);
  if (typeof value === "bigint") return writesAsInteger(Number(value)) ? Number(value) : value;
  if (typeof value === "number") {
    return tag === "$float32" ? new Float(value, 32) : writesAsInteger(value) ? new Float(value) : value;
  }
  return value instanceof Map && looksTagged([...value.keys()]) ? Object.fromEntries(value) : value;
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
    return untag(keys[0], json[keys[0]], depth);
  } catch (thrown) {
    throw prependPath(thrown, pathStep(keys[0]));
  }
}
