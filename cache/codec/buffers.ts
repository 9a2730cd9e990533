/**
 * Memory and UTF-8 for the reader and the writer: the one file of the codec that tells runtimes apart. The web's own
 * calls work everywhere. Deno and Bun each use their global `Buffer` for what it does faster.
 */

const ON_DENO = "Deno" in globalThis;
const ON_BUN = "Bun" in globalThis;

/** `Buffer`'s unchecked methods, which take any `Uint8Array` as `this`. */
interface NativeText {
  utf8Slice(this: Uint8Array, start: number, end: number): string;
  utf8Write(this: Uint8Array, text: string, offset: number, maxBytes: number): number;
  copy(this: Uint8Array, target: Uint8Array, at: number, start: number, end: number): number;
}

const { utf8Slice, utf8Write, copy } = (ON_DENO || ON_BUN ? Buffer.prototype : {}) as NativeText;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

/** The string length from which {@linkcode writeUtf8} beats a loop over the characters. */
export const NATIVE_WRITE_CHARS: number = ON_BUN ? 16 : 64;

const TEXT_DECODER_BYTES = ON_BUN ? Infinity : ON_DENO ? 256 : 0;
const LOOP_COPY_BYTES = 48;

/** A view of a range. It costs less than `subarray`, and is never a `Buffer`. */
export function rangeOf(bytes: Uint8Array, start: number, end: number): Uint8Array {
  return new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start);
}

/** A view of exactly these bytes. */
export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** The text of a range. Bad UTF-8 becomes U+FFFD, and a leading U+FEFF is kept. */
export function readUtf8(bytes: Uint8Array, start: number, end: number): string {
  if (end - start < TEXT_DECODER_BYTES) return utf8Slice.call(bytes, start, end);
  return decoder.decode(rangeOf(bytes, start, end));
}

/** Writes as much of `text` as fits in `room` bytes at `start`, and returns how many it took. */
export function writeUtf8(bytes: Uint8Array, start: number, room: number, text: string): number {
  if (ON_BUN) return utf8Write.call(bytes, text, start, room);
  return encoder.encodeInto(text, rangeOf(bytes, start, start + room)).written;
}

/**
 * A buffer of its own costs Deno more than encoding a record does, so small results are cut from a shared one. That
 * comes from `Buffer`'s pool, which cannot be transferred: a transfer would empty every other result.
 */
class Slab {
  #buffer: ArrayBufferLike = new ArrayBuffer(0);
  #used = 0;
  #end = -1;

  constructor(readonly size: number) {}

  take(length: number): Uint8Array {
    if (this.#used + length > this.#end) this.#renew();
    const start = this.#used;
    this.#used = start + length + 7 & ~7;
    return new Uint8Array(this.#buffer, start, length);
  }

  /** `Buffer` gives out less than half a pool at a time. Two such requests use up a new pool, and leave it to us. */
  #renew(): void {
    const { poolSize } = Buffer;
    Buffer.poolSize = this.size;
    const half = this.size / 2 - 1;
    let first = Buffer.allocUnsafe(half), second = Buffer.allocUnsafe(half);
    // The first may have been the rest of an older pool.
    if (first.buffer !== second.buffer) [first, second] = [second, Buffer.allocUnsafe(half)];
    Buffer.poolSize = poolSize;
    this.#buffer = second.buffer;
    this.#used = (first.buffer === second.buffer ? first : second).byteOffset;
    this.#end = second.byteOffset + half;
  }
}

/** What is decoded may be kept for long, and so may anything tiny, so neither holds on to a large slab. */
const [smallSlab, largeSlab] = [new Slab(8 << 10), new Slab(64 << 10)];

function allocate(length: number, isEncoded: boolean): Uint8Array {
  if (!ON_DENO) return new Uint8Array(length);
  const slab = isEncoded && length >= 256 ? largeSlab : smallSlab;
  return length < slab.size / 4 ? slab.take(length) : new Uint8Array(Buffer.allocUnsafeSlow(length).buffer, 0, length);
}

/** Copies a range into memory that is never written again. */
export function copyOut(source: Uint8Array, start: number, end: number, isEncoded = false): Uint8Array {
  const length = end - start;
  const result = allocate(length, isEncoded);
  if (length <= LOOP_COPY_BYTES) { for (let i = 0; i < length; i++) result[i] = source[start + i]; }
  else if (ON_BUN) copy.call(source, result, 0, start, end);
  else result.set(rangeOf(source, start, end));
  return result;
}
