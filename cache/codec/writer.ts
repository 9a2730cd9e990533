import { copyOut, NATIVE_WRITE_CHARS, rangeOf, viewOf, writeUtf8 } from "./buffers.ts";
import { checkDepth, CodecError, Fault, misfit, outOfRange } from "./error.ts";
import type { IntegerShape, LongShape } from "./shape.ts";

/** Writes one value. `depth` is the depth that it has if it is an array or a map. */
export type Write<T = unknown> = (writer: Writer, value: T, depth: number) => void;

/** How many bytes may be written without a check while `pos < limit`. Every number and header fits. */
export const HEADROOM = 16;

const KEPT_BYTES = 64 * 1024;

// V8 has so many kinds of string that looking this up on each one goes megamorphic.
const charCodeAt = String.prototype.charCodeAt;

/**
 * A growing buffer of MessagePack bytes, written in the shortest forms as MessagePack-CSharp does. Compiled writers
 * handle the commonest values inline and call these methods for every other value and every refusal.
 */
export class Writer {
  readonly #kept = new Uint8Array(KEPT_BYTES);
  /** A larger buffer serves again until the collector wants it. */
  #grown: WeakRef<Uint8Array> | undefined;
  bytes: Uint8Array = this.#kept;
  view: DataView = viewOf(this.#kept);
  limit: number = KEPT_BYTES - HEADROOM;
  pos = 0;

  /** Makes room for `size` bytes beyond the headroom, and returns `pos`. */
  reserve(size = 0): number {
    if (this.pos + size >= this.limit) this.#grow(this.pos + size + HEADROOM + 1);
    return this.pos;
  }

  #grow(needed: number): void {
    let larger = this.#grown?.deref();
    if (!larger || larger.length < needed) {
      larger = new Uint8Array(Math.max(needed + KEPT_BYTES, this.bytes.length * 2));
      this.#grown = new WeakRef(larger);
    }
    larger.set(this.bytes.subarray(0, this.pos));
    this.#use(larger);
  }

  #use(bytes: Uint8Array): void {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.limit = bytes.length - HEADROOM;
  }

  /** Forgets what was written. */
  reset(): void {
    this.pos = 0;
    if (this.bytes !== this.#kept) this.#use(this.#kept);
  }

  /** Writes one byte. */
  byte(value: number): void {
    const pos = this.reserve();
    this.bytes[pos] = value;
    this.pos = pos + 1;
  }

  /** Writes bytes that are already MessagePack. */
  raw(bytes: Uint8Array): void {
    const pos = this.reserve(bytes.length);
    if (bytes.length > 0) this.bytes.set(bytes, pos);
    this.pos = pos + bytes.length;
  }

  /** Writes a tag and the low `width` bytes of an integer. */
  tagged(tag: number, width: 1 | 2 | 4, value: number): void {
    const pos = this.reserve();
    this.bytes[pos] = tag;
    if (width === 1) this.bytes[pos + 1] = value;
    else if (width === 2) this.view.setUint16(pos + 1, value);
    else this.view.setUint32(pos + 1, value);
    this.pos = pos + 1 + width;
  }

  /** Writes an unsigned length or integer under `tag8` or one of the two wider tags that follow it. */
  #unsigned(tag8: number, value: number): void {
    if (value < 0x100) this.tagged(tag8, 1, value);
    else if (value < 0x10000) this.tagged(tag8 + 1, 2, value);
    else this.tagged(tag8 + 2, 4, value);
  }

  #container(fixTag: number, tag16: number, count: number, depth: number): void {
    checkDepth(depth);
    if (count < 16) this.byte(fixTag | count);
    else if (count < 0x10000) this.tagged(tag16, 2, count);
    else this.tagged(tag16 + 1, 4, count);
  }

  /** Writes an array header. */
  arrayHeader(count: number, depth: number): void {
    this.#container(0x90, 0xdc, count, depth);
  }

  /** Writes a map header. */
  mapHeader(count: number, depth: number): void {
    this.#container(0x80, 0xde, count, depth);
  }

  /** Writes a bool. */
  bool(value: unknown): void {
    if (typeof value !== "boolean") throw misfit("bool", value);
    this.byte(value ? 0xc3 : 0xc2);
  }

  /** Writes a number that is known to be a safe integer. */
  safeInteger(value: number): void {
    if (value >= -32 && value < 0x80) this.byte(value & 0xff);
    else if (value > 0xffffffff || value < -0x80000000) this.wide(BigInt(value), value < 0);
    else if (value > 0) this.#unsigned(0xcc, value);
    else if (value >= -0x80) this.tagged(0xd0, 1, value);
    else if (value >= -0x8000) this.tagged(0xd1, 2, value);
    else this.tagged(0xd2, 4, value);
  }

  /** Writes an integer in eight bytes. */
  wide(value: bigint, signed: boolean): void {
    const pos = this.reserve();
    this.bytes[pos] = signed ? 0xd3 : 0xcf;
    this.view.setBigUint64(pos + 1, value);
    this.pos = pos + 9;
  }

  /** Writes an integer within the shape's range. */
  integer(value: unknown, shape: IntegerShape): void {
    if (typeof value !== "number") throw misfit(shape.name, value);
    if (!Number.isInteger(value)) throw outOfRange(shape.name, "a number that is not whole");
    if (value < shape.min || value > shape.max) throw outOfRange(shape.name);
    this.safeInteger(value);
  }

  /** Writes a 64-bit integer. */
  long(value: unknown, shape: LongShape): void {
    if (typeof value !== "bigint") throw misfit(`${shape.name} (a bigint)`, value);
    if (value > 0xffffffffn) {
      if (value > (shape.signed ? 0x7fffffffffffffffn : 0xffffffffffffffffn)) throw outOfRange(shape.name);
      return this.wide(value, false);
    }
    if (value < (shape.signed ? -0x8000000000000000n : 0n)) throw outOfRange(shape.name);
    if (value < -0x80000000n) this.wide(value, true);
    else this.safeInteger(Number(value));
  }

  /** Writes a float32. Every NaN is written as .NET writes its constant. */
  float32(value: unknown): void {
    if (typeof value !== "number") throw misfit("float32", value);
    if (Number.isFinite(value) && !Number.isFinite(Math.fround(value))) throw outOfRange("float32");
    this.tagged(0xca, 4, 0xffc00000);
    if (!Number.isNaN(value)) this.view.setFloat32(this.pos - 4, value);
  }

  /** Writes a float64. Every NaN is written as .NET writes its constant. */
  float64(value: unknown): void {
    if (typeof value !== "number") throw misfit("float64", value);
    const pos = this.reserve();
    this.bytes[pos] = 0xcb;
    if (Number.isNaN(value)) this.view.setBigUint64(pos + 1, 0xfff8000000000000n);
    else this.view.setFloat64(pos + 1, value);
    this.pos = pos + 9;
  }

  /** Writes a string. Lone surrogates become U+FFFD. */
  string(value: unknown): void {
    if (typeof value !== "string") throw misfit("string", value);
    const chars = value.length;
    if (chars >= NATIVE_WRITE_CHARS) return this.#nativeString(value);
    let pos = this.reserve(chars);
    const { bytes, view } = this;
    if (chars >= 32) bytes[pos++] = 0xd9;
    bytes[pos++] = chars < 32 ? 0xa0 | chars : chars;
    let bits = 0;
    if (chars < 4) { for (let i = 0; i < chars; i++) bits |= bytes[pos + i] = charCodeAt.call(value, i); }
    else {
      for (let next = 0; next < chars; next += 4) {
        // The last word overlaps the one before it, which saves a loop over the remainder.
        const i = Math.min(next, chars - 4);
        const a = charCodeAt.call(value, i), b = charCodeAt.call(value, i + 1);
        const c = charCodeAt.call(value, i + 2), d = charCodeAt.call(value, i + 3);
        bits |= a | b | c | d;
        view.setInt32(pos + i, a | b << 8 | c << 16 | d << 24, true);
      }
    }
    if (bits < 0x80) this.pos = pos + chars;
    else this.#nativeString(value);
  }

  #nativeString(value: string): void {
    // Room that is never written costs no memory, so even a very long string is not measured first.
    const room = value.length * 3;
    const pos = this.reserve(room);
    const guessed = pos + stringHeaderSize(value.length);
    const length = writeUtf8(this.bytes, guessed, room, value);
    const start = pos + stringHeaderSize(length);
    if (start !== guessed) this.bytes.copyWithin(start, guessed, guessed + length);
    if (length < 32) this.bytes[pos] = 0xa0 | length;
    else this.#unsigned(0xd9, length);
    this.pos = start + length;
  }

  /** Writes a byte string. */
  binary(value: unknown): void {
    if (!(value instanceof Uint8Array)) throw misfit("bytes (a Uint8Array)", value);
    this.binaryHeader(value.length);
    this.raw(value);
  }

  /** Writes the header of a byte string. */
  binaryHeader(length: number): void {
    this.#unsigned(0xc4, length);
  }

  /** Writes the header of an extension, with its type. */
  extensionHeader(type: number, length: number): void {
    if (length > 0 && length <= 16 && (length & length - 1) === 0) this.byte(0xd4 + Math.log2(length));
    else this.#unsigned(0xc7, length);
    this.byte(type);
  }

  /** Refuses the map key written since `start` if it is nil or is in `seen`, and adds it otherwise. */
  checkKey(start: number, seen: Set<string>): void {
    if (this.bytes[start] === 0xc0) throw misfit("a map key", null);
    const size = seen.size;
    if (seen.add(rangeOf(this.bytes, start, this.pos).toBase64()).size === size) throw repeatedKey();
  }
}

/** The fault for map keys that differ in JavaScript and not on the wire. */
export function repeatedKey(): Fault {
  return new Fault({ code: "repeated_key", expected: "distinct keys", found: "two that are written alike" });
}

function stringHeaderSize(length: number): number {
  return length < 32 ? 1 : length < 0x100 ? 2 : length < 0x10000 ? 3 : 5;
}

/** The bytes of a string, with their header. */
export function encodeString(text: string): Uint8Array {
  return writeWhole("string", (writer) => writer.string(text), undefined);
}

// A getter on a value may encode something else, so one writer is not enough.
const idle: Writer[] = [];

/** Runs `write` on a value, and turns any refusal into a {@linkcode CodecError} about `name`. */
export function writeWhole<T>(name: string, write: Write<T>, value: T): Uint8Array {
  const writer = idle.pop() ?? new Writer();
  try {
    write(writer, value, 1);
    return copyOut(writer.bytes, 0, writer.pos, true);
  } catch (thrown) {
    throw thrown instanceof Fault ? new CodecError("encode", name, thrown.facts, thrown.path) : thrown;
  } finally {
    writer.reset();
    idle.push(writer);
  }
}
