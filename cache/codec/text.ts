/** Strings out of a buffer. Each length takes the way that is cheapest for it, and no string keeps a buffer alive. */

import { readUtf8 } from "./buffers.ts";
import { FunctionSource } from "./function_source.ts";

/** Up to here a string fits four words, and building it from its character codes beats a native call. */
const SHORT_BYTES = 16;

const shortAscii = new FunctionSource().build<(bytes: Uint8Array, at: number, length: number) => string>(
  "shortAscii",
  "b,p,n",
  `switch(n){${
    Array.from({ length: SHORT_BYTES + 1 }, (_, length) => {
      const codes = Array.from({ length }, (_, index) => `b[p+${index}]`);
      return `case ${length}:return String.fromCharCode(${codes});`;
    }).join("")
  }}`,
);

// Short strings are mostly tags and map keys, which repeat. A remembered one costs no allocation and no hashing.
const RECENT_BITS = 11;
const recentStrings: string[] = new Array(1 << RECENT_BITS).fill("");
const recentWords = new Int32Array(5 << RECENT_BITS);

function decodeShort(bytes: Uint8Array, view: DataView, start: number, length: number): string {
  // Four overlapping words cover any length from 4 to 16.
  const step = (length + 8) >> 4 << 2;
  const last = start + length - 4;
  const a = view.getInt32(start, true), b = view.getInt32(start + step, true);
  const c = view.getInt32(last - step, true), d = view.getInt32(last, true);
  const index = Math.imul(a ^ b << 3 ^ c >>> 5 ^ Math.imul(d, 31), 0x9e3779b1) >>> 32 - RECENT_BITS;
  const words = recentWords, at = index * 5;
  if ((words[at] ^ a | words[at + 1] ^ b | words[at + 2] ^ c | words[at + 3] ^ d | words[at + 4] ^ length) === 0) {
    return recentStrings[index];
  }
  words[at] = a;
  words[at + 1] = b;
  words[at + 2] = c;
  words[at + 3] = d;
  words[at + 4] = length;
  const ascii = ((a | b | c | d) & 0x80808080) === 0;
  return recentStrings[index] = ascii ? shortAscii(bytes, start, length) : readUtf8(bytes, start, start + length);
}

/** Decodes a range. Bad UTF-8 becomes U+FFFD, and a leading U+FEFF is kept. */
export function decodeUtf8(bytes: Uint8Array, view: DataView, start: number, end: number): string {
  const length = end - start;
  if (length < 4) {
    const ascii = length === 0 || (bytes[start] | bytes[start + (length >> 1)] | bytes[end - 1]) < 0x80;
    if (ascii) return shortAscii(bytes, start, length);
  } else if (length <= SHORT_BYTES) return decodeShort(bytes, view, start, length);
  return readUtf8(bytes, start, end);
}
