/** MessagePack-CSharp's two ways to wrap a value in LZ4 blocks. */

import { checkOptions, checkValue, is } from "../../internal/options.ts";
import { writeInteger } from "./any.ts";
import { rangeOf, viewOf } from "./buffers.ts";
import { readNested } from "./compile_reader.ts";
import { writerFor } from "./compile_writer.ts";
import { type Codec, shapeOf, withWire } from "./create.ts";
import { Fault } from "./error.ts";
import { compressBlock, expandBlock, MAX_RATIO, maxCompressedBytes, SLACK } from "./lz4_block.ts";
import { compressionAt, LZ4_BLOCK, LZ4_BLOCK_ARRAY, type Reader, readInside } from "./reader.ts";
import type { IntegerShape } from "./shape.ts";
import type { Writer } from "./writer.ts";

/** Options of {@linkcode lz4}. */
export interface Lz4Options {
  /**
   * The most bytes that a value may have before compression. A larger one is refused on read, before anything is
   * allocated, and on write.
   *
   * @default {67108864}
   */
  readonly maxBytes?: number;
}

/** The last buffer that was expanded into. It serves again until the collector wants it. */
let spare: WeakRef<{ readonly bytes: Uint8Array; readonly view: DataView; isInUse: boolean }> | undefined;

/** C# writes anything shorter plain. */
const MIN_BYTES = 64;
const LENGTH: IntegerShape = { kind: "integer", name: "the plain length of an LZ4 block", min: 0, max: 2 ** 31 - 1 };

/**
 * `codec` under C#'s `MessagePackCompression.Lz4Block` or `Lz4BlockArray`. It writes `form`, and reads both forms and
 * plain bytes.
 *
 * @example
 * ```ts
 * import { c } from "@cultwire/core/codec";
 *
 * const Save = c.lz4(c.list(c.string));
 * const bytes = Save.encode(Array(1000).fill("turnip"));
 * console.log(bytes.length < 100, Save.decode(bytes).value.length); // true 1000
 * ```
 */
export function lz4<T>(
  codec: Codec<T>,
  form: "block" | "blockArray" = "blockArray",
  options: Lz4Options = {},
): Codec<T> {
  const shape = shapeOf(codec, "lz4");
  checkValue("form", form, is.oneOf("block", "blockArray"));
  checkOptions(options, "declare lz4", { maxBytes: is.whole(1, 2 ** 30) });
  const { maxBytes = 64 << 20 } = options;
  return withWire(shape, {
    compresses: shape,
    read(reader, depth): unknown {
      reader.expectsLz4 = true;
      const found = compressionAt(reader.bytes, reader.pos, reader.end);
      if (!found) return readNested(reader, shape, depth);
      return expand(
        reader,
        found,
        maxBytes,
        (plain) => readInside(reader, plain, (inner) => readNested(inner, shape, depth)),
      );
    },
    write(writer, value, depth): void {
      const start = writer.pos;
      writerFor(shape)(writer, value, depth);
      const length = writer.pos - start;
      if (length > maxBytes) throw tooLarge(length, maxBytes);
      // A short value that is one of LZ4's own extensions would be mistaken for compression.
      if (length >= MIN_BYTES || compressionAt(writer.bytes, start, writer.pos)) compress(writer, start, form);
    },
  });
}

function tooLarge(length: number, maxBytes: number, offset?: number): Fault {
  const expected = `at most ${maxBytes} bytes before compression (the maxBytes of c.lz4)`;
  return new Fault({ code: "too_large", expected, found: `${length}`, offset });
}

/** Replaces what was written since `start`. The block is made behind it, and then moved down to its header. */
function compress(writer: Writer, start: number, form: "block" | "blockArray"): void {
  const length = writer.pos - start;
  const at = writer.reserve(maxCompressedBytes(length));
  const end = compressBlock(writer.bytes, writer.view, start, at, at + SLACK);
  const size = end - at - SLACK;
  writer.pos = start;
  if (form === "block") {
    writer.extensionHeader(LZ4_BLOCK, size + 5);
    writeInteger(writer, length, "int32");
  } else {
    writer.arrayHeader(2, 1);
    writer.extensionHeader(LZ4_BLOCK_ARRAY, length < 0x80 ? 1 : length < 0x100 ? 2 : length < 0x10000 ? 3 : 5);
    writer.safeInteger(length);
    writer.tagged(0xc6, 4, size);
  }
  writer.bytes.copyWithin(writer.pos, end - size, end);
  writer.pos += size;
}

/** Calls `visit` with each block's place and plain length, and leaves the reader after the last. */
function eachBlock(reader: Reader, form: number, visit: (start: number, end: number, length: number) => void): void {
  if (form === LZ4_BLOCK) {
    const end = reader.extensionHeader("LZ4") + reader.pos;
    const length = reader.integer(LENGTH);
    if (reader.pos > end) throw reader.fault("invalid_value", "an LZ4 block", "nothing");
    return visit(reader.pos, reader.pos = end, length);
  }
  const count = reader.arrayHeader(1) - 1;
  let nextBlock = reader.extensionHeader("LZ4") + reader.pos;
  const lengthsEnd = nextBlock;
  let nextLength = reader.pos;
  for (let index = 0; index < count; index++) {
    reader.pos = nextLength;
    const length = reader.integer(LENGTH);
    nextLength = reader.pos;
    reader.pos = nextBlock;
    nextBlock = reader.binaryHeader("an LZ4 block") + reader.pos;
    visit(reader.pos, nextBlock, length);
  }
  if (nextLength !== lengthsEnd) throw reader.fault("invalid_value", "a length for each LZ4 block", "another count");
  reader.pos = nextBlock;
}

/** Passes a compressed value, and lends its plain bytes to `use`. */
export function expand<T>(reader: Reader, form: number, maxBytes: number, use: (plain: Uint8Array) => T): T {
  const { pos } = reader;
  const damaged = (at: number): Fault => reader.fault("invalid_value", "an LZ4 block", "damaged bytes", at);
  let total = 0;
  eachBlock(reader, form, (start, end, length) => {
    if ((total += length) > maxBytes) throw tooLarge(total, maxBytes, pos - reader.origin);
    if (length > (end - start) * MAX_RATIO) throw damaged(start);
  });
  // The blocks are copied in behind the room for their content, which gives both their slack.
  const shift = total + SLACK - pos;
  const size = reader.pos + shift + SLACK;
  let work = spare?.deref();
  if (!work || work.isInUse || work.bytes.length < size) {
    const bytes = new Uint8Array(size + (size >> 2));
    spare = new WeakRef(work = { bytes, view: viewOf(bytes), isInUse: false });
  }
  const { bytes, view } = work;
  bytes.set(rangeOf(reader.bytes, pos, reader.pos), pos + shift);
  let at = 0;
  reader.pos = pos;
  eachBlock(reader, form, (start, end, length) => {
    if (!expandBlock(bytes, view, start + shift, end + shift, at, at += length)) throw damaged(start);
  });
  work.isInUse = true;
  try {
    return use(rangeOf(bytes, 0, total));
  } finally {
    work.isInUse = false;
  }
}
