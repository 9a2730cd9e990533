// A mask is its four bytes as a 32-bit integer, with the first of them highest.

/** Below this, making a view of words costs more than it saves. */
const MIN_WORDWISE_BYTES = 192;
/** Small enough to be still in the processor's cache when it is masked. */
const BLOCK_BYTES = 32_768;

const masks = new Int32Array(2048);
let masksLeft = 0;
const wordBytes = new DataView(new ArrayBuffer(4));
const word = new Int32Array(wordBytes.buffer);

/** RFC 6455 requires a mask that cannot be predicted. They are drawn in batches, since each call is slow. */
export function randomMask(): number {
  if (masksLeft === 0) masksLeft = crypto.getRandomValues(masks).length;
  return masks[--masksLeft];
}

/** The mask for what follows `count` masked bytes. */
export function advanceMask(mask: number, count: number): number {
  const bits = 8 * (count & 3);
  return mask << bits | mask >>> (32 - bits);
}

/** Masks or unmasks in place. */
export function applyMask(bytes: Uint8Array, at: number, end: number, mask: number): void {
  if (end - at >= MIN_WORDWISE_BYTES) {
    const unaligned = -(bytes.byteOffset + at) & 3;
    applyMask(bytes, at, at += unaligned, mask);
    wordBytes.setInt32(0, mask = advanceMask(mask, unaligned));
    const words = new Int32Array(bytes.buffer, bytes.byteOffset + at, (end - at) >> 5 << 3);
    maskWords(words);
    at += words.byteLength;
  }
  const first = mask >>> 24, second = mask >> 16 & 255, third = mask >> 8 & 255, fourth = mask & 255;
  for (; at + 4 <= end; at += 4) {
    bytes[at] ^= first;
    bytes[at + 1] ^= second;
    bytes[at + 2] ^= third;
    bytes[at + 3] ^= fourth;
  }
  for (; at < end; at++) bytes[at] ^= mask = advanceMask(mask, 1);
}

/** Writes `payload`, masked, into `target` from `at`. */
export function copyMasked(payload: Uint8Array, target: Uint8Array, at: number, mask: number): void {
  for (let done = 0; done < payload.length; done += BLOCK_BYTES) {
    const block = payload.length <= BLOCK_BYTES ? payload : payload.subarray(done, done + BLOCK_BYTES);
    target.set(block, at + done);
    applyMask(target, at + done, at + done + block.length, mask);
  }
}

/** Takes eight words at a time, which neither engine would unroll. */
function maskWords(words: Int32Array): void {
  const mask = word[0];
  for (let at = 0, end = words.length - 7; at < end; at += 8) {
    words[at] ^= mask;
    words[at + 1] ^= mask;
    words[at + 2] ^= mask;
    words[at + 3] ^= mask;
    words[at + 4] ^= mask;
    words[at + 5] ^= mask;
    words[at + 6] ^= mask;
    words[at + 7] ^= mask;
  }
}
