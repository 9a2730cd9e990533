/**
 * LZ4's block format: sequences of a token, literals, a two-byte distance and a match's length. The token's halves hold
 * the two lengths, and 15 means that bytes follow to add to it. The last sequence has literals only.
 */

/** The room that a range needs past its end, since short copies go by 16 bytes at a time. */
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

/** Copies eight bytes, as a float64 unless they are a NaN, whose bits an engine may change. */
function copyEight(view: DataView, from: number, to: number): void {
  const word = view.getFloat64(from, true);
  if (word === word) return view.setFloat64(to, word, true);
  view.setInt32(to, view.getInt32(from, true), true);
  view.setInt32(to + 4, view.getInt32(from + 4, true), true);
}

/** Copies at least `length` bytes, 16 at a time. The two places must be at least 8 bytes apart. */
function copyWords(view: DataView, from: number, to: number, length: number): void {
  let done = 0;
  do {
    copyEight(view, from + done, to + done);
    copyEight(view, from + done + 8, to + done + 8);
  } while ((done += 16) < length);
}

/**
 * Expands the block from `at` to `end` into exactly the range from `start` to `stop` of the same buffer, or returns
 * false. Both need their slack.
 */
export function expandBlock(
  bytes: Uint8Array,
  view: DataView,
  at: number,
  end: number,
  start: number,
  stop: number,
): boolean {
  for (let to = start; at < end;) {
    const token = bytes[at++];
    let length = token >> 4;
    if (length === 15) { for (let more = 255; more === 255 && at < end;) length += more = bytes[at++]; }
    if (length > end - at || length > stop - to) return false;
    if (length < NATIVE_COPY_BYTES) copyWords(view, at, to, length);
    else bytes.copyWithin(to, at, at + length);
    at += length;
    to += length;
    if (end - at < 2) return at === end && to === stop;

    const distance = view.getUint16(at, true);
    at += 2;
    length = token & 15;
    if (length === 15) { for (let more = 255; more === 255 && at < end;) length += more = bytes[at++]; }
    length += MIN_MATCH;
    if (distance > to - start || length > stop - to) return false;
    if (distance >= 8 && length < NATIVE_COPY_BYTES) copyWords(view, to - distance, to, length);
    else if (distance > 0) repeat(bytes, to - distance, to, to + length);
    else return false;
    to += length;
  }
  return false;
}

/** Fills up to `stop` with the bytes from `from`, which may run into what is being filled. */
function repeat(bytes: Uint8Array, from: number, to: number, stop: number): void {
  if (stop - to < NATIVE_COPY_BYTES) { while (to < stop) bytes[to++] = bytes[from++]; }
  // Each copy doubles what the next can take.
  for (; to < stop; to += to - from) bytes.copyWithin(to, from, Math.min(to, from + stop - to));
}

const HASH_BITS = 13;
/** Where each hash was last seen. */
const seen = new Int32Array(1 << HASH_BITS);

function writeLength(bytes: Uint8Array, to: number, rest: number): number {
  for (; rest >= 255; rest -= 255) bytes[to++] = 255;
  bytes[to] = rest;
  return to + 1;
}

/** Compresses the range from `start` to `end` to a later place `to` in the same buffer, and returns the block's end. */
export function compressBlock(bytes: Uint8Array, view: DataView, start: number, end: number, to: number): number {
  // A short input takes a part of the table, since clearing it all would cost more than compressing.
  const shift = 32 - Math.min(HASH_BITS, 31 - Math.clz32(end - start | 2));
  seen.fill(start, 0, 1 << 32 - shift);
  const lastStart = end - MATCH_MARGIN, matchEnd = end - LAST_LITERALS;
  for (let anchor = start, at = start + 1;; anchor = at) {
    let from = 0;
    // The stride grows through bytes that do not compress.
    for (let stride = 16; at <= lastStart; at += stride++ >> 4) {
      const word = view.getInt32(at, true);
      // Six bytes are hashed. With four, a long match is often hidden by a more recent short one.
      const slot = (Math.imul(word, 0x9e3779b1) + Math.imul(view.getUint16(at + 4, true), 0x85ebca6b)) >>> shift;
      from = seen[slot];
      seen[slot] = at;
      if (view.getInt32(from, true) === word && at - from <= MAX_DISTANCE) break;
    }
    const isLast = at > lastStart;
    const distance = at - from;
    let next = at + MIN_MATCH;
    if (isLast) at = end;
    else {
      let differing;
      while ((differing = view.getInt32(next, true) ^ view.getInt32(next - distance, true)) === 0 && next < matchEnd) {
        next += 4;
      }
      next = Math.min(next + (differing && 31 - Math.clz32(differing & -differing) >> 3), matchEnd);
      for (; from > start && bytes[at - 1] === bytes[from - 1] && at > anchor; from--) at--;
    }

    const literals = at - anchor, length = isLast ? 0 : next - at - MIN_MATCH;
    bytes[to++] = Math.min(literals, 15) << 4 | Math.min(length, 15);
    if (literals >= 15) to = writeLength(bytes, to, literals - 15);
    if (literals < NATIVE_COPY_BYTES) copyWords(view, anchor, to, literals);
    else bytes.copyWithin(to, anchor, at);
    to += literals;
    if (isLast) return to;
    view.setUint16(to, distance, true);
    to = length < 15 ? to + 2 : writeLength(bytes, to + 2, length - 15);
    at = next;
  }
}
