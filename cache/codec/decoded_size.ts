/** A guard for bytes from a stranger: one byte of MessagePack can become an object of a hundred in memory. */

import { viewOf } from "./buffers.ts";
import { CodecError } from "./error.ts";
import { expand } from "./lz4.ts";
import { MAX_RATIO } from "./lz4_block.ts";
import { compressionAt, readWhole } from "./reader.ts";

/** What decoding may take: this much, and so many times the size of the input. */
const [BASE_BYTES, MULTIPLE] = [32 << 20, 6];
const MOST_PER_BYTE = 64;

/** For each tag: the bytes of the value (or its header), the width of its length field, and about what it takes decoded. */
const SIZES = new Uint8Array(256).fill(1);
const LENGTH_WIDTHS = new Uint8Array(256);
const COSTS = new Uint8Array(256).fill(8).fill(64, 0x80, 0xa0).fill(32, 0xa1, 0xc0);
for (let length = 0; length < 32; length++) SIZES[0xa0 + length] += length;
for (
  const [firstTag, sizes, cost, lengthWidths = []] of [
    [0xc4, [2, 3, 5], 128, [1, 2, 4]], // binary
    [0xc7, [3, 4, 6], 192, [1, 2, 4]], // extension
    [0xca, [5, 9], 24], // float
    [0xcc, [2, 3, 5, 9, 2, 3, 5, 9], 24], // integer
    [0xd4, [3, 4], 192], // extension
    [0xd6, [6, 10], 64], // timestamp, as a rule
    [0xd8, [18], 192], // extension
    [0xd9, [2, 3, 5], 32, [1, 2, 4]], // string
    [0xdc, [3, 5, 3, 5], 64], // array and map
  ] as [number, number[], number, number[]?][]
) {
  SIZES.set(sizes, firstTag);
  LENGTH_WIDTHS.set(lengthWidths, firstTag);
  COSTS.fill(cost, firstTag, firstTag + sizes.length);
}

/**
 * Throws a `too_large` {@linkcode CodecError} if the values in `bytes` would take more than 32 MiB plus six times
 * their size. Plain bytes are only scanned, and not even that if they are too few. Damage is left to the decoder.
 */
export function checkDecodedSize(name: string, bytes: Uint8Array): void {
  const form = compressionAt(bytes, 0, bytes.length);
  if (form) checkCost(name, bytes, MAX_RATIO, (limit) => compressedCost(bytes, form, limit));
  else checkPlainSize(name, bytes);
}

/** The same for bytes that no codec will expand. */
export function checkPlainSize(name: string, bytes: Uint8Array): void {
  checkCost(name, bytes, 1, () => plainCost(bytes));
}

function checkCost(name: string, { length }: Uint8Array, mostGrowth: number, costOf: (limit: number) => number): void {
  const limit = BASE_BYTES + MULTIPLE * length;
  if (length * mostGrowth * MOST_PER_BYTE <= limit || costOf(limit) <= limit) return;
  const expected = `values that take at most ${limit} bytes of memory`;
  throw new CodecError("decode", name, { code: "too_large", expected, found: "too many small values" });
}

function compressedCost(bytes: Uint8Array, form: number, limit: number): number {
  try {
    return readWhole("LZ4", (reader) => {
      reader.expectsLz4 = true;
      return expand(reader, form, limit, (plain) => plain.length + plainCost(plain));
    }, bytes).value;
  } catch (error) {
    return (error as CodecError).code === "too_large" ? Infinity : 0;
  }
}

function plainCost(bytes: Uint8Array): number {
  const view = viewOf(bytes);
  let cost = 0;
  for (let at = 0; at < bytes.length - 4;) {
    const tag = bytes[at];
    const width = LENGTH_WIDTHS[tag];
    cost += COSTS[tag];
    at += SIZES[tag] + (width && view.getUint32(at + 1) >>> 32 - 8 * width);
  }
  return cost;
}
