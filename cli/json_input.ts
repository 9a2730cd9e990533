/** JSON that a user wrote, read without the losses of a bare `JSON.parse`. */

import type { JsonValue } from "../cache/codec/json_form.ts";
import { Failure } from "./failure.ts";
import { operandText } from "./input.ts";
import { shortened } from "./text.ts";

/** Gives what stands for a number that parsing would change: a whole float, or an integer past 2^53. */
type Keep = (number: { source: string; isFloat: boolean; tag: string | undefined }) => JsonValue;

/** In valid JSON a quote outside a string always starts one, and a colon after it makes it a member's name. */
const STRINGS = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g;

function badJson(reason: string): Failure {
  return new Failure("usage", `Cannot read the JSON: ${reason}`);
}

/** The text that a JSON operand stands for. */
export function readJsonText(operand: string): Promise<string> {
  if (/\.json$/i.test(operand) && !operand.startsWith("@")) throw badJson(`to read a file, write @${operand}`);
  return operandText(operand);
}

function parse(text: string, keep: Keep): JsonValue {
  let members = -1;
  function revive(this: object, key: string, value: unknown, { source = "" } = {}): unknown {
    if (!Array.isArray(this)) members++;
    if (typeof value !== "number") return value;
    if (!Number.isFinite(value)) throw badJson(`${shortened(source)} is too large for a float`);
    const isFloat = /[.e]/i.test(source);
    if (source === "-0") return 0;
    if (isFloat ? !Number.isInteger(value) : Number.isSafeInteger(value)) return value;
    return keep({ source, isFloat, tag: key.startsWith("$") && Object.keys(this).length === 1 ? key : undefined });
  }
  let json: JsonValue;
  try {
    json = JSON.parse(text, revive);
  } catch (error) {
    throw error instanceof Failure ? error : badJson(text.trim() ? (error as Error).message : "it is empty");
  }
  for (const [, colon] of text.matchAll(STRINGS)) if (colon) members--;
  if (members < 0) throw badJson("an object has the same name twice, so one of its values would be lost");
  return json;
}

/** Reads a value that has no declared type, in which `1.0` is a float and an integer keeps all of its digits. */
export function parseUntypedJson(text: string): JsonValue {
  return parse(text, ({ source, isFloat, tag }): JsonValue => {
    if (tag) return /^\$u?int(64)?$/.test(tag) ? source : Number(source);
    return isFloat ? { $float64: Number(source) } : { $int: source };
  });
}

/** Reads a value whose type a codec knows, so an integer that it would round cannot be respelled here. */
export function parseTypedJson(text: string): JsonValue {
  return parse(text, ({ source, isFloat }) => {
    if (isFloat) return Number(source);
    throw badJson(`${shortened(source)} would be rounded; put a 64-bit integer in quotes, or end a float with .0`);
  });
}
