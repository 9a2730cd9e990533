import { copyOut, rangeOf, viewOf } from "./buffers.ts";
import { checkDepth, CodecError, type CodecErrorCode, Fault, misfit } from "./error.ts";
import { type ReadOnlyMark, rememberReadOnly } from "./read_only.ts";
import type { IntegerShape, LongShape, Member } from "./shape.ts";
import { decodeUtf8 } from "./text.ts";

/** The result of decoding. */
export interface Decoded<T> {
  /** What was read. */
  readonly value: T;
  /** What was left unread, or undefined if nothing was. */
  readonly readOnly: ReadOnlyMark | undefined;
}

/** The kinds of MessagePack value, as errors name them. */
export type Family =
  | "nil"
  | "bool"
  | "integer"
  | `float${32 | 64}`
  | "string"
  | "binary"
  | "array"
  | "map"
  | "extension"
  | "reserved byte";

/** Reads one value. `depth` is the depth that it has if it is an array or a map. */
export type Read<T = unknown> = (reader: Reader, depth: number) => T;

const LAST_TAGS = [
  [0x7f, "integer"],
  [0x8f, "map"],
  [0x9f, "array"],
  [0xbf, "string"],
  [0xc0, "nil"],
  [0xc1, "reserved byte"],
  [0xc3, "bool"],
  [0xc6, "binary"],
  [0xc9, "extension"],
  [0xca, "float32"],
  [0xcb, "float64"],
  [0xd3, "integer"],
  [0xd8, "extension"],
  [0xdb, "string"],
  [0xdd, "array"],
  [0xdf, "map"],
  [0xff, "integer"],
] as const;
const FAMILIES: Family[] = [];
for (const [lastTag, family] of LAST_TAGS) while (FAMILIES.length <= lastTag) FAMILIES.push(family);

/** Copying an input up to this size costs less than making views of it. */
export const SCRATCH_BYTES = 4096;

/**
 * A cursor over MessagePack bytes. Compiled readers handle the commonest form of each value inline and call these
 * methods for every other form and every refusal. The input always ends where `bytes` ends.
 */
export class Reader {
  readonly #scratch = new Uint8Array(SCRATCH_BYTES);
  readonly #scratchView = viewOf(this.#scratch);
  bytes: Uint8Array = this.#scratch;
  view: DataView = this.#scratchView;
  pos = 0;
  end = 0;
  /** Where the input starts in `bytes`. */
  origin = 0;
  /** Where the outermost value starts. */
  start = 0;
  /** Whether a codec has looked for LZ4, which then is no cause of a refusal. */
  expectsLz4 = false;
  /** Changes with each mark, by which a transform tells that what it was given is read-only. */
  marks = 0;
  /** Set it only for an input that never changes, and that is too large for the scratch buffer. */
  lendsBytes = false;
  /** Hears from an observed reader whether the bytes carried each member. */
  onMember: ((member: Member, carried: boolean) => void) | undefined = undefined;
  readOnly: { -readonly [Key in keyof ReadOnlyMark]: ReadOnlyMark[Key] } | undefined = undefined;

  /** Starts on an input. */
  open(input: Uint8Array): void {
    const length = input.length;
    if (length <= SCRATCH_BYTES) {
      this.pos = this.start = this.origin = SCRATCH_BYTES - length;
      this.end = SCRATCH_BYTES;
      if (length > 0) this.bytes.set(input, this.origin);
    } else {
      this.bytes = rangeOf(input, 0, length);
      this.view = viewOf(input);
      this.pos = this.start = this.origin = 0;
      this.end = length;
    }
  }

  /** Lets go of the input. */
  close(): void {
    this.bytes = this.#scratch;
    this.view = this.#scratchView;
    this.readOnly = this.onMember = undefined;
    this.lendsBytes = this.expectsLz4 = false;
  }

  /** The cursor's position in the input. */
  get offset(): number {
    return this.pos - this.origin;
  }

  /** A refusal of the value that starts at `pos`. */
  fault(code: CodecErrorCode, expected: string, found: string, pos: number = this.pos): Fault {
    return new Fault({ code, expected, found, offset: pos - this.origin });
  }

  /** A refusal of the next value for being of the wrong family. */
  mismatch(expected: string): Fault {
    return this.fault("type_mismatch", expected, this.family(expected));
  }

  /** The family of the next value, which is left unread. */
  family(expected = "a value"): Family {
    if (this.pos >= this.end) throw this.fault("truncated", expected, "the end of the input");
    return FAMILIES[this.bytes[this.pos]];
  }

  /** Passes the tag and `size` bytes, and returns where those bytes start. */
  #fixed(size: number): number {
    const start = this.pos + 1;
    if (size > this.end - start) throw this.#short(size, start, this.pos);
    this.pos = start + size;
    return start;
  }

  #short(needed: number, from: number, pos: number): Fault {
    return this.fault("truncated", `at least ${needed} more bytes`, `${this.end - from}`, pos);
  }

  /** Passes a header whose length takes `width` bytes, after checking that so many `unit`s can follow. */
  #length(width: number, inline: number, unit = 1): number {
    const pos = this.pos;
    const at = this.#fixed(width);
    const length = width === 0
      ? inline
      : width === 1
      ? this.bytes[at]
      : width === 2
      ? this.view.getUint16(at)
      : this.view.getUint32(at);
    if (length * unit > this.end - this.pos) throw this.#short(length * unit, this.pos, pos);
    return length;
  }

  /** Reads an array header and returns its count. */
  arrayHeader(depth: number, expected = "an array"): number {
    if (this.family(expected) !== "array") throw this.mismatch(expected);
    checkDepth(depth, this.offset);
    const tag = this.bytes[this.pos];
    return this.#length(tag < 0xdc ? 0 : 2 << (tag - 0xdc), tag & 15);
  }

  /** Reads the header of an array that must have `count` items. */
  exactArrayHeader(count: number, depth: number, name: string): void {
    const pos = this.pos;
    const expected = `${name} (an array of ${count})`;
    const found = this.arrayHeader(depth, expected);
    if (found !== count) throw this.fault("type_mismatch", expected, `an array of ${found}`, pos);
  }

  /** Reads a map header and returns its count of entries. */
  mapHeader(depth: number, expected = "a map"): number {
    if (this.family(expected) !== "map") throw this.mismatch(expected);
    checkDepth(depth, this.offset);
    const tag = this.bytes[this.pos];
    return this.#length(tag < 0xde ? 0 : 2 << (tag - 0xde), tag & 15, 2);
  }

  /** Reads a string header and returns the length in bytes. */
  stringHeader(expected = "string"): number {
    const tag = this.bytes[this.pos];
    if ((tag & 0xe0) !== 0xa0 && !(tag >= 0xd9 && tag <= 0xdb)) throw this.mismatch(expected);
    return this.#length(tag < 0xd9 ? 0 : 1 << (tag - 0xd9), tag & 31);
  }

  /** Reads a binary header and returns the length. */
  binaryHeader(expected = "bytes"): number {
    const tag = this.bytes[this.pos];
    if (!(tag >= 0xc4 && tag <= 0xc6)) throw this.mismatch(expected);
    return this.#length(1 << (tag - 0xc4), 0);
  }

  /** Reads an extension header with its type, which is left at `pos - 1`, and returns the length of the data. */
  extensionHeader(expected: string): number {
    if (this.family(expected) !== "extension") throw this.mismatch(expected);
    const pos = this.pos;
    const tag = this.bytes[pos];
    const length = tag < 0xd4 ? this.#length(1 << (tag - 0xc7), 0) : this.#length(0, 1 << (tag - 0xd4));
    if (length >= this.end - this.pos) throw this.#short(length + 1, this.pos, pos);
    this.pos++;
    return length;
  }

  /** Reads a bool. */
  bool(): boolean {
    if (this.family("bool") !== "bool") throw this.mismatch("bool");
    return this.bytes[this.pos++] === 0xc3;
  }

  /** Reads an integer of any width: as a `bigint` if it takes eight bytes, as a `number` otherwise. */
  anyInteger(expected: string): number | bigint {
    const view = this.view;
    const tag = this.bytes[this.pos];
    switch (tag) {
      case 0xcc:
        return view.getUint8(this.#fixed(1));
      case 0xcd:
        return view.getUint16(this.#fixed(2));
      case 0xce:
        return view.getUint32(this.#fixed(4));
      case 0xcf:
        return view.getBigUint64(this.#fixed(8));
      case 0xd0:
        return view.getInt8(this.#fixed(1));
      case 0xd1:
        return view.getInt16(this.#fixed(2));
      case 0xd2:
        return view.getInt32(this.#fixed(4));
      case 0xd3:
        return view.getBigInt64(this.#fixed(8));
    }
    if (!(tag < 0x80 || tag >= 0xe0)) throw this.mismatch(expected);
    this.pos++;
    return tag << 24 >> 24;
  }

  /** Reads an integer within the shape's range. */
  integer(shape: IntegerShape): number {
    const pos = this.pos;
    const read = this.anyInteger(shape.name);
    const value = typeof read === "number" ? read : Number(read);
    if (value < shape.min || value > shape.max) throw this.#outOfRange(shape.name, pos);
    return value;
  }

  /** Reads a 64-bit integer. */
  long(shape: LongShape): bigint {
    const pos = this.pos;
    const read = this.anyInteger(shape.name);
    const tag = this.bytes[pos];
    const topBitSet = typeof read === "number" ? read < 0 : this.bytes[pos + 1] >= 0x80;
    if (topBitSet && (tag === 0xcf) === shape.signed) throw this.#outOfRange(shape.name, pos);
    return typeof read === "number" ? BigInt(read) : read;
  }

  #outOfRange(expected: string, pos: number): Fault {
    return this.fault("out_of_range", expected, "an integer outside its range", pos);
  }

  #numeric(expected: string): number | bigint {
    const tag = this.bytes[this.pos];
    if (tag === 0xca) return this.view.getFloat32(this.#fixed(4));
    if (tag === 0xcb) return this.view.getFloat64(this.#fixed(8));
    return this.anyInteger(expected);
  }

  /** Reads any number as a float64. */
  float64(): number {
    return Number(this.#numeric("float64"));
  }

  /** Reads any number as a float32, rounding once. */
  float32(): number {
    const value = this.#numeric("float32");
    if (typeof value === "number" || Number.isSafeInteger(Number(value))) return Math.fround(Number(value));
    // Folding the low bits into one sticky bit makes the step through float64 exact.
    return Math.fround(Number(value & 0x7ffn ? value & ~0x7ffn | 0x800n : value));
  }

  /** Reads a string. Bad UTF-8 becomes U+FFFD. */
  string(expected?: string): string {
    const bytes = this.bytes;
    let start = this.pos + 1;
    const tag = bytes[start - 1];
    let end = (tag & 0xe0) === 0xa0 ? start + (tag & 31) : tag === 0xd9 ? start + 1 + bytes[start++] : 0;
    if (!(end > 0 && end <= this.end)) {
      const length = this.stringHeader(expected);
      start = this.pos;
      end = start + length;
    }
    this.pos = end;
    return decodeUtf8(bytes, this.view, start, end);
  }

  /** Passes `length` bytes and returns a copy of them, or a view if it lends them. */
  copy(length: number): Uint8Array {
    return (this.lendsBytes ? rangeOf : copyOut)(this.bytes, this.pos, this.pos += length);
  }

  /** Passes `count` values of any kind. It never recurses, and holds skipped content to the depth limit. */
  skip(depth: number, count = 1): void {
    const outer: number[] = [];
    for (let left = count; left > 0 || outer.length > 0;) {
      if (left-- === 0) {
        left = outer.pop()!;
        continue;
      }
      const family = this.family();
      if (family === "array" || family === "map") {
        const level = depth + outer.length;
        outer.push(left);
        left = family === "array" ? this.arrayHeader(level) : this.mapHeader(level) * 2;
      } else {
        const dataLength = this.#passScalar(family);
        this.pos += dataLength;
      }
    }
  }

  #passScalar(family: Family): number {
    if (family === "string") return this.stringHeader();
    if (family === "binary") return this.binaryHeader();
    if (family === "extension") return this.extensionHeader("a value");
    if (family === "nil" || family === "bool") return 1;
    this.#numeric("a value");
    return 0;
  }

  /** Notes a record that carries more than its type declares. */
  markReadOnly(type: string, carried: number, declared: number, gap?: number): void {
    this.adoptMark({ type, carried, declared, count: 1, ...gap !== undefined && { gap } });
  }

  /** Adds a mark to the input's, which it returns. */
  adoptMark(mark: ReadOnlyMark): ReadOnlyMark {
    this.marks = this.marks + 1 & 0xfffffff;
    if (this.readOnly) this.readOnly.count += mark.count;
    return this.readOnly ??= { ...mark };
  }

  /** Refuses an input that goes on after its value. */
  finish(): void {
    if (this.pos !== this.end) {
      throw this.fault("trailing_bytes", "the end of the input", `${this.end - this.pos} more bytes`);
    }
  }
}

// A default is decoded while its record is being decoded, so one reader is not enough.
const idle: Reader[] = [];

/** Runs `read` over a whole input, and turns any refusal into a {@linkcode CodecError} about `name`. */
export function readWhole<T>(name: string, read: Read<T>, input: Uint8Array): Decoded<T> {
  if (!(input instanceof Uint8Array)) throw new CodecError("decode", name, misfit("a Uint8Array", input).facts);
  const reader = idle.pop() ?? new Reader();
  try {
    reader.open(input);
    const value = read(reader, 1);
    reader.finish();
    if (reader.readOnly) rememberReadOnly(value, reader.readOnly);
    return { value, readOnly: reader.readOnly };
  } catch (thrown) {
    if (!(thrown instanceof Fault)) throw thrown;
    const fault = lz4Fault(reader) ?? thrown;
    throw new CodecError("decode", name, fault.facts, fault.path);
  } finally {
    reader.close();
    idle.push(reader);
  }
}

/** Runs `read` over the whole of other bytes, which stand for a value of `outer`'s input. */
export function readInside<T>(outer: Reader, input: Uint8Array, read: (reader: Reader) => T): T {
  const reader = idle.pop() ?? new Reader();
  try {
    reader.open(input);
    reader.onMember = outer.onMember;
    const value = read(reader);
    reader.finish();
    if (reader.readOnly) outer.adoptMark(reader.readOnly);
    return value;
  } finally {
    reader.close();
    idle.push(reader);
  }
}

/** The extension that holds one compressed block. */
export const LZ4_BLOCK = 99;
/** The extension that starts an array of compressed blocks. */
export const LZ4_BLOCK_ARRAY = 98;

/** Which of MessagePack-CSharp's compressed forms starts at `pos`, if any. */
export function compressionAt(bytes: Uint8Array, pos: number, end: number): number | undefined {
  let tag = bytes[pos];
  const blocks = tag > 0x90 && tag <= 0x9f || tag === 0xdc || tag === 0xdd;
  if (blocks) tag = bytes[pos += tag < 0xdc ? 1 : tag === 0xdc ? 3 : 5];
  if (FAMILIES[tag] !== "extension") return undefined;
  pos += tag < 0xd4 ? 1 + (1 << tag - 0xc7) : 1;
  return pos < end && bytes[pos] === (blocks ? LZ4_BLOCK_ARRAY : LZ4_BLOCK) ? bytes[pos] : undefined;
}

function lz4Fault(reader: Reader): Fault | undefined {
  if (reader.expectsLz4 || !compressionAt(reader.bytes, reader.start, reader.end)) return undefined;
  return reader.fault("compressed", "plain MessagePack", "LZ4 compression (wrap the codec in c.lz4)", reader.start);
}
