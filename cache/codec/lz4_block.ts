/**
 * LZ4's block format: sequences of a token, literals, a two-byte distance and a match's length. The token's halves hold
 * the two lengths, and 15 means that bytes follow to add to it. The last sequence has literals only.
 */

/** The room that an output needs past its end, since short copies go by 16 bytes at a time. */
export const SLACK = 32;

/** No block is smaller than its content by more than this factor. */
export const MAX_RATIO = 255;

const MIN_MATCH = 4;
const MAX_DISTANCE = 0xffff;
/** The format keeps so many final bytes literal, and lets no match start in the last 12. C#'s decoder relies on both. */
const [LAST_LITERALS, MATCH_MARGIN] = [5, 12];
/** From this length a native copy beats a loop. */
const NATIVE_COPY_BYTES = 128;

/** The room that {@linkcode compressBlock} may need, its slack on both sides included. */
export function maxCompressedBytes(length: number): number {
  return length + Math.ceil(length / 255) + 16 + 2 * SLACK;
}

/** Copies at least `length` bytes, 16 at a time. Within one buffer, `to` must be at least 4 past `from`. */
function copyWords(source: DataView, from: number, target: DataView, to: number, length: number): void {
  const end = to + length;
  do {
    target.setInt32(to, source.getInt32(from, true), true);
    target.setInt32(to + 4, source.getInt32(from + 4, true), true);
    target.setInt32(to + 8, source.getInt32(from + 8, true), true);
    target.setInt32(to + 12, source.getInt32(from + 12, true), true);
    from += 16;
  } while ((to += 16) < end);
}

/** Expands the block from `at` to `end` into exactly the range from `start` to `stop`, or returns false. */
export function expandBlock(
  block: Uint8Array,
  blockView: DataView,
  at: number,
  end: number,
  plain: Uint8Array,
  plainView: DataView,
  start: number,
  stop: number,
): boolean {
  const lastWords = block.length - 16;
  for (let to = start; at < end;) {
    const token = block[at++];
    let length = token >> 4;
    if (length === 15) { for (let more = 255; more === 255 && at < end;) length += more = block[at++]; }
    if (length > end - at || length > stop - to) return false;
    if (length > 0) {
      if (length < NATIVE_COPY_BYTES && at + length < lastWords) copyWords(blockView, at, plainView, to, length);
      else plain.set(block.subarray(at, at + length), to);
      at += length;
      to += length;
    }
    if (end - at < 2) return at === end && to === stop;

    const distance = blockView.getUint16(at, true);
    at += 2;
    length = token & 15;
    if (length === 15) { for (let more = 255; more === 255 && at < end;) length += more = block[at++]; }
    length += MIN_MATCH;
    if (distance === 0 || distance > to - start || length > stop - to) return false;
    const from = to - distance;
    const next = to + length;
    if (length >= NATIVE_COPY_BYTES) {
      // A match may overlap its own output, and then each copy doubles what the next can take.
      for (; to < next; to += to - from) plain.copyWithin(to, from, Math.min(to, from + next - to));
    } else if (distance >= 4) copyWords(plainView, from, plainView, to, length);
    else for (; to < next; to++) plain[to] = plain[to - distance];
    to = next;
  }
  return false;
}

const HASH_BITS = 13;
/** Where each hash was last seen. */
const seen = new Int32Array(1 << HASH_BITS);

/** Hashes six bytes. With four, a long match is often hidden by a more recent short one. */
function hashAt(view: DataView, at: number): number {
  return Math.imul(Math.imul(view.getInt32(at, true), 0x85ebca6b) ^ view.getInt32(at + 2, true), 0x9e3779b1);
}

function writeLength(bytes: Uint8Array, to: number, rest: number): number {
  for (; rest >= 255; rest -= 255) bytes[to++] = 255;
  bytes[to] = rest;
  return to + 1;
}

function writeLiterals(bytes: Uint8Array, view: DataView, from: number, length: number, to: number): number {
  bytes[to++] = Math.min(length, 15) << 4;
  if (length >= 15) to = writeLength(bytes, to, length - 15);
  if (length >= NATIVE_COPY_BYTES) bytes.copyWithin(to, from, from + length);
  else if (length > 0) copyWords(view, from, view, to, length);
  return to + length;
}

/** Compresses the range from `start` to `end` to a later place `to` in the same buffer, and returns the block's end. */
export function compressBlock(bytes: Uint8Array, view: DataView, start: number, end: number, to: number): number {
  // A short input takes a part of the table, since clearing it all would cost more than compressing.
  const shift = 32 - Math.min(HASH_BITS, 32 - Math.clz32(end - start));
  const table = seen.fill(start, 0, 1 << 32 - shift);
  const lastStart = end - MATCH_MARGIN, matchEnd = end - LAST_LITERALS;
  let anchor = start;
  for (let at = start + 1, misses = 0; at <= lastStart;) {
    const word = view.getInt32(at, true);
    const slot = hashAt(view, at) >>> shift;
    let from = table[slot];
    table[slot] = at;
    if (at - from > MAX_DISTANCE || view.getInt32(from, true) !== word) {
      // The stride grows through bytes that do not compress.
      at += 1 + (misses++ >> 5);
      continue;
    }
    const distance = at - from;
    let next = at + MIN_MATCH;
    for (let differing = 0; next < matchEnd && differing === 0;) {
      differing = view.getInt32(next, true) ^ view.getInt32(next - distance, true);
      next += differing === 0 ? 4 : 31 - Math.clz32(differing & -differing) >> 3;
    }
    if (next > matchEnd) next = matchEnd;
    for (; at > anchor && from > start && bytes[at - 1] === bytes[from - 1]; from--) at--;

    const token = to, length = next - at - MIN_MATCH;
    to = writeLiterals(bytes, view, anchor, at - anchor, to);
    view.setUint16(to, distance, true);
    bytes[token] |= Math.min(length, 15);
    to = length < 15 ? to + 2 : writeLength(bytes, to + 2, length - 15);
    table[hashAt(view, next - 2) >>> shift] = next - 2;
    anchor = at = next;
    misses = 0;
  }
  return writeLiterals(bytes, view, anchor, end - anchor, to);
}
