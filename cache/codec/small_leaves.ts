/** The wire forms of the leaves that take a few lines each. */

import { misfit, otherText } from "./error.ts";
import type { Reader } from "./reader.ts";
import type { IntegerShape } from "./shape.ts";
import type { Writer } from "./writer.ts";

const BYTE: IntegerShape = { kind: "integer", name: "uint8", min: 0, max: 0xff };
const CHAR: IntegerShape = { kind: "integer", name: "char", min: 0, max: 0xffff };

/** Reads a byte string. Like C#, it also takes a string or an array of integers, which is Rust's default. */
export function readBytes(reader: Reader, depth: number): Uint8Array {
  const family = reader.family("bytes");
  if (family !== "array") return reader.copy(family === "string" ? reader.stringHeader() : reader.binaryHeader());
  return new Uint8Array(reader.arrayHeader(depth)).map(() => reader.integer(BYTE));
}

/** Reads one UTF-16 code unit. */
export function readChar(reader: Reader): string {
  return String.fromCharCode(reader.integer(CHAR));
}

/** Writes one UTF-16 code unit as an integer. */
export function writeChar(writer: Writer, value: unknown): void {
  if (typeof value !== "string" || value.length !== 1) throw misfit("char (one UTF-16 code unit)", value);
  writer.safeInteger(value.charCodeAt(0));
}

/** Reads the key of another document. Nil and the empty string are both unset. */
export function readRef(reader: Reader): string | null {
  if (reader.family("a record key") !== "nil") return reader.string("a record key") || null;
  reader.pos++;
  return null;
}

/** Writes the key of another document, or the empty string when it is unset. */
export function writeRef(writer: Writer, value: unknown): void {
  writer.string(value === null ? "" : value);
}

function checkLiteral(text: string, values: readonly string[], offset?: number): string {
  if (values.includes(text)) return text;
  const expected = values.map((value) => JSON.stringify(value)).join(" or ");
  throw otherText(expected, offset);
}

/** Reads a string that must be one of `values`. */
export function readLiteral(reader: Reader, values: readonly string[]): string {
  const offset = reader.offset;
  return checkLiteral(reader.string(), values, offset);
}

/** Writes a string that must be one of `values`. */
export function writeLiteral(writer: Writer, value: unknown, values: readonly string[]): void {
  if (typeof value !== "string") throw misfit("string", value);
  writer.string(checkLiteral(value, values));
}
