/** .NET's `Guid`, held and written as 36 lower-case characters. */

import { readUtf8 } from "./buffers.ts";
import { misfit, otherText } from "./error.ts";
import type { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

const LENGTH = 36;
const EXPECTED = "guid (36 characters of hex digits and hyphens)";

// A regular expression mispredicts a branch on every other digit, so pairs of characters are looked up instead.
const [DIGITS, DIGIT_HYPHEN, HYPHEN_DIGIT] = [1, 2, 4];
const PAIRS = new Uint8Array(0x10000);
for (const first of new TextEncoder().encode("0123456789abcdef")) {
  for (const second of new TextEncoder().encode("0123456789abcdef")) PAIRS[first | second << 8] = DIGITS;
  PAIRS[first | 0x2d00] = DIGIT_HYPHEN;
  PAIRS[0x2d | first << 8] = HYPHEN_DIGIT;
}

function isCanonical(view: DataView, at: number): boolean {
  const a = view.getInt32(at, true), b = view.getInt32(at + 4, true), c = view.getInt32(at + 8, true);
  const d = view.getInt32(at + 12, true), e = view.getInt32(at + 16, true), f = view.getInt32(at + 20, true);
  const g = view.getInt32(at + 24, true), h = view.getInt32(at + 28, true), i = view.getInt32(at + 32, true);
  const digits = PAIRS[a & 0xffff] & PAIRS[a >>> 16] & PAIRS[b & 0xffff] & PAIRS[b >>> 16] & PAIRS[c >>> 16] &
    PAIRS[d >>> 16] & PAIRS[e & 0xffff] & PAIRS[f & 0xffff] & PAIRS[g & 0xffff] & PAIRS[g >>> 16] &
    PAIRS[h & 0xffff] & PAIRS[h >>> 16] & PAIRS[i & 0xffff] & PAIRS[i >>> 16];
  return digits === DIGITS && (PAIRS[c & 0xffff] & PAIRS[e >>> 16]) === HYPHEN_DIGIT &&
    (PAIRS[d & 0xffff] & PAIRS[f >>> 16]) === DIGIT_HYPHEN;
}

const lowered = new Uint8Array(LENGTH);
const loweredView = new DataView(lowered.buffer);

/** The lower-case form of text that is a guid in another case. */
function lowerCase(text: string, offset?: number): string {
  const lower = text.toLowerCase();
  const { read, written } = new TextEncoder().encodeInto(lower, lowered);
  if (read === lower.length && written === LENGTH && isCanonical(loweredView, 0)) return lower;
  throw otherText(EXPECTED, offset);
}

/** Reads a guid. The binary form is refused, since writers disagree on its byte order. */
export function readGuid(reader: Reader): string {
  const { bytes, pos } = reader;
  const end = pos + 2 + LENGTH;
  if (end <= reader.end && bytes[pos] === 0xd9 && bytes[pos + 1] === LENGTH && isCanonical(reader.view, pos + 2)) {
    reader.pos = end;
    return readUtf8(bytes, pos + 2, end);
  }
  if (reader.family(EXPECTED) === "binary") {
    throw reader.fault("type_mismatch", EXPECTED, "a binary layout (for NativeGuidResolver's, use c.nativeGuid)");
  }
  return lowerCase(reader.string(EXPECTED), pos - reader.origin);
}

/** Writes a guid. */
export function writeGuid(writer: Writer, value: unknown): void {
  if (typeof value !== "string") throw misfit(EXPECTED, value);
  const start = writer.pos;
  writer.string(value);
  if (writer.pos === start + 2 + LENGTH && isCanonical(writer.view, start + 2)) return;
  writer.pos = start;
  writer.string(lowerCase(value));
}

/** Where each byte of `ToByteArray()` stands in the text. The first three groups are little-endian. */
const NATIVE_PLACES = [6, 4, 2, 0, 11, 9, 16, 14, 19, 21, 24, 26, 28, 30, 32, 34];
const HEX_DIGITS = new TextEncoder().encode("0123456789abcdef");
const spelled = new Uint8Array(LENGTH).fill(0x2d);

/** The guid whose `ToByteArray()` starts at `at`. */
export function readNativeGuid(bytes: Uint8Array, at: number): string {
  for (let index = 0; index < 16; index++) {
    spelled[NATIVE_PLACES[index]] = HEX_DIGITS[bytes[at + index] >> 4];
    spelled[NATIVE_PLACES[index] + 1] = HEX_DIGITS[bytes[at + index] & 15];
  }
  return readUtf8(spelled, 0, LENGTH);
}

/** Writes a guid's `ToByteArray()`. Its text is written and checked first, and then replaced. */
export function writeNativeGuid(writer: Writer, value: unknown): void {
  const start = writer.pos;
  writeGuid(writer, value);
  const { bytes } = writer;
  for (let index = 0; index < 16; index++) {
    const high = bytes[start + 2 + NATIVE_PLACES[index]], low = bytes[start + 3 + NATIVE_PLACES[index]];
    lowered[index] = (high & 15) + 9 * (high >> 6) << 4 | (low & 15) + 9 * (low >> 6);
  }
  writer.pos = start;
  writer.binaryHeader(16);
  for (let index = 0; index < 16; index++) bytes[writer.pos++] = lowered[index];
}
