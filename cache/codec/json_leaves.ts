/** The JSON forms of leaves and of sequences. The wire codec has the last word on what fits, so both refuse the same values. */

import { createCodec } from "./create.ts";
import { checkDepth, faultOf, misfit, otherText, outOfRange, prependPath } from "./error.ts";
import { DateTime, DateTimeOffset, parseTimestamp } from "./date_time.ts";
import type { Shape } from "./shape.ts";

/** Which way a value goes: "encode" is to JSON. */
export type Direction = "encode" | "decode";

/** Turns a value into its JSON form, or back. `depth` is the depth that it has on the wire if it holds others. */
export type Convert = (value: unknown, depth: number) => unknown;

const UNWRITABLE_FLOATS: readonly unknown[] = ["NaN", "Infinity", "-Infinity", "-0"];
const WHOLE_NUMBER = /^-?\d{1,20}$/;

/** Gives a value as it would arrive over the wire. */
export function viaWire(shape: Shape): (value: unknown) => unknown {
  const { encode, decode } = createCodec(shape);
  return (value) => {
    try {
      return decode(encode(value)).value;
    } catch (error) {
      throw faultOf(error, shape.name);
    }
  };
}

/** Makes a converter from text. */
export function parser(expected: string, parse: (text: string) => unknown, pattern?: RegExp): Convert {
  return (json) => {
    if (typeof json !== "string") throw misfit(expected, json);
    try {
      if (pattern?.test(json) ?? true) return parse(json);
    } catch { /* It is refused below. */ }
    throw otherText(expected);
  };
}

const POWERS_OF_TEN = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** The number with the fewest digits that rounds to this float32: 0.1, where the float32 is 0.10000000149011612. */
function shortestFloat32(value: number): number {
  const size = Math.abs(value);
  if (size === 0) return value;
  if (size > 1e-12 && size < 1e6) {
    // Any text of up to six digits survives a float32, so rounding to six finds it. The division is exact to the last bit.
    for (let places = 5 - Math.floor(Math.log10(size));; places++) {
      const candidate = Math.round(size * POWERS_OF_TEN[places]) / POWERS_OF_TEN[places];
      if (Math.fround(candidate) === size) return value < 0 ? -candidate : candidate;
    }
  }
  for (let digits = size < 1e-37 ? 1 : 6;; digits++) {
    const candidate = Number(value.toPrecision(digits));
    if (Math.fround(candidate) === value) return candidate;
  }
}

function float(shape: Shape, direction: Direction): Convert {
  const checked = viaWire(shape);
  const round = shape.kind === "float32" ? Math.fround : Number;
  return (value) => {
    if (direction === "decode") {
      if (UNWRITABLE_FLOATS.includes(value)) return Number(value);
      // This is what JSON.parse makes of 1e999.
      if (value === Infinity || value === -Infinity) {
        throw outOfRange(shape.name);
      }
    }
    let rounded = typeof value === "number" ? round(value) : NaN;
    if (!Number.isFinite(rounded)) rounded = checked(value) as number;
    if (direction === "decode") return rounded;
    if (!Number.isFinite(rounded) || Object.is(rounded, -0)) return rounded === 0 ? "-0" : String(rounded);
    return shape.kind === "float32" ? shortestFloat32(rounded) : rounded;
  };
}

/** The converter of a shape that holds no other, `any` aside. */
export function leafConverter(shape: Shape, direction: Direction): Convert {
  const checked = viaWire(shape);
  const asText = (value: unknown): string => String(checked(value));
  const encoding = direction === "encode";
  switch (shape.kind) {
    case "bool":
      return (value) => typeof value === "boolean" ? value : checked(value);
    case "string":
      return (value) => typeof value === "string" ? value.toWellFormed() : checked(value);
    case "integer": {
      const { min, max } = shape;
      // Adding 0 turns -0 into 0.
      return (value) =>
        typeof value === "number" && Number.isInteger(value) && value >= min && value <= max
          ? value + 0
          : checked(value);
    }
    case "float32":
    case "float64":
      return float(shape, direction);
    case "long": {
      if (encoding) return asText;
      const parse = parser(`${shape.name} (digits in a string)`, BigInt, WHOLE_NUMBER);
      return (json) => checked(Number.isSafeInteger(json) ? BigInt(json as number) : parse(json, 0));
    }
    case "bytes":
      return encoding
        ? (value) => (value instanceof Uint8Array ? value : checked(value) as Uint8Array).toBase64()
        : parser("bytes (base64)", (text) => Uint8Array.fromBase64(text));
    case "dateTime":
    case "dateTimeOffset": {
      const type: { from(text: string): unknown } = shape.kind === "dateTime" ? DateTime : DateTimeOffset;
      return encoding
        ? asText
        : parser(`${shape.name} (RFC 3339, in whole 100 ns ticks)`, (text) => parseTimestamp(text, type));
    }
    default:
      return checked;
  }
}

/** Converts each item of an array. */
export function convertItems(items: unknown, depth: number, convert: Convert): unknown[] {
  if (!Array.isArray(items)) throw misfit("an array", items);
  checkDepth(depth);
  const converted: unknown[] = [];
  try {
    while (converted.length < items.length) converted.push(convert(items[converted.length], depth + 1));
  } catch (thrown) {
    throw prependPath(thrown, converted.length);
  }
  return converted;
}

/**
 * Converts a map's entries, each a `[key, value]`. An object would not do for a map: it has only text for keys, and
 * moves those that look like numbers to the front.
 */
export function convertPairs(pairs: unknown, depth: number, key: Convert, value: Convert): unknown[] {
  if (!Array.isArray(pairs)) throw misfit("a map (an array of [key, value])", pairs);
  return convertItems(pairs, depth, (pair, depth) => {
    if (!Array.isArray(pair) || pair.length !== 2) throw misfit("[key, value]", pair);
    return [key(pair[0], depth), value(pair[1], depth)];
  });
}
