/** The JSON forms of the leaves. The wire codec has the last word on what fits, so both refuse the same values. */

import { createCodec } from "./create.ts";
import { type CodecError, Fault, misfit } from "./error.ts";
import { DateTime, DateTimeOffset } from "./date_time.ts";
import type { Shape } from "./shape.ts";

/** Which way a value goes: "encode" is to JSON. */
export type Direction = "encode" | "decode";

/** Turns a value into its JSON form, or back. `depth` is the depth that it has on the wire if it holds others. */
export type Convert = (value: unknown, depth: number) => unknown;

const UNWRITABLE_FLOATS: readonly unknown[] = ["NaN", "Infinity", "-Infinity", "-0"];
const WHOLE_NUMBER = /^-?\d{1,20}$/;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d{1,7}0{0,2})?(Z|[+-]\d\d:\d\d)$/;

/** Gives a value as it would arrive over the wire. */
function viaWire(shape: Shape): (value: unknown) => unknown {
  const { encode, decode } = createCodec(shape);
  return (value) => {
    try {
      return decode(encode(value)).value;
    } catch (error) {
      throw new Fault(error as CodecError);
    }
  };
}

function parser(expected: string, parse: (text: string) => unknown, pattern?: RegExp): Convert {
  return (json) => {
    if (typeof json !== "string") throw misfit(expected, json);
    try {
      if (pattern?.test(json) ?? true) return parse(json);
    } catch { /* It is refused below. */ }
    throw new Fault({ code: "invalid_value", expected, found: "other text" });
  };
}

function float(shape: Shape, direction: Direction): Convert {
  const checked = viaWire(shape);
  const round = shape.kind === "float32" ? Math.fround : Number;
  return (value) => {
    if (direction === "decode") {
      if (UNWRITABLE_FLOATS.includes(value)) return Number(value);
      // This is what JSON.parse makes of 1e999.
      if (value === Infinity || value === -Infinity) {
        throw new Fault({ code: "out_of_range", expected: shape.name, found: "a number outside its range" });
      }
    }
    let rounded = typeof value === "number" ? round(value) : NaN;
    if (!Number.isFinite(rounded)) rounded = checked(value) as number;
    if (direction === "decode") return rounded;
    return Object.is(rounded, -0) ? "-0" : Number.isFinite(rounded) ? rounded : String(rounded);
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
      const { from } = shape.kind === "dateTime" ? DateTime : DateTimeOffset;
      return encoding ? asText : parser(`${shape.name} (RFC 3339, in whole 100 ns ticks)`, from, TIMESTAMP);
    }
    default:
      return checked;
  }
}
