/** What a codec is, and how a shape becomes one. */

import { checkValue, is } from "../../internal/options.ts";
import { readerFor, readNested } from "./compile_reader.ts";
import { writerFor } from "./compile_writer.ts";
import { badDeclaration, CodecError, faultOf } from "./error.ts";
import { rememberReadOnly } from "./read_only.ts";
import { type Decoded, type Read, readWhole } from "./reader.ts";
import { type Shape, WIRE, type Wire } from "./shape.ts";
import { type Write, writeWhole } from "./writer.ts";

export type { ReadOnlyMark } from "./read_only.ts";
export type { Decoded } from "./reader.ts";

/** The reading half of a codec. Every codec is a `Decoder<unknown>`. */
export interface Decoder<T = unknown> {
  /** The plain description that the reader and the writer are compiled from. */
  readonly shape: Shape;
  /** Reads exactly one value, which shares no memory with `bytes`. Throws a `CodecError` if it cannot. */
  readonly decode: (bytes: Uint8Array) => Decoded<T>;
}

/** Turns values of one type into the bytes that C# writes for it, and back. */
export interface Codec<T> extends Decoder<T> {
  /** Writes a value. Throws a `CodecError` if it does not fit the type. */
  readonly encode: (value: T) => Uint8Array;
}

/** The type of a codec's values. */
export type Infer<C extends Decoder> = ReturnType<C["decode"]>["value"];

/** Each codec that was made here, by its `decode`. */
const made = new WeakMap<Decoder["decode"], Codec<never> | Decoder>();

/** Makes the codec for a shape. Each direction is compiled when it is first used. */
export function createCodec<T>(shape: Shape): Codec<T> {
  const name = shape.name;
  let read: Read<T> | undefined;
  let write: Write<T> | undefined;
  const codec: Codec<T> = {
    shape,
    decode: (bytes) => readWhole(name, read ??= readerFor(shape) as Read<T>, bytes),
    encode: (value) => writeWhole(name, write ??= writerFor(shape), value),
  };
  made.set(codec.decode, { ...codec });
  return codec;
}

/** Makes a codec that has the values of `shape`, and other bytes. */
export function withWire<T>(shape: Shape, wire: Wire): Codec<T> {
  return createCodec({ ...shape, ...{ [WIRE]: wire } });
}

/** Whether decoding does nothing but run the reader that is compiled from the shape. */
export function isCompiled({ decode, shape }: Decoder): boolean {
  return made.get(decode)?.shape === shape;
}

/** Encodes a value that is part of the declaration `owner`, which is refused if the value does not fit. */
export function encodeDeclared<T>(codec: Codec<T>, value: T, owner: string): Uint8Array {
  try {
    return codec.encode(value);
  } catch (error) {
    const misfits = error instanceof CodecError && error.code !== "bad_declaration";
    throw misfits ? badDeclaration(owner, error.expected, error.found) : error;
  }
}

/** What a declaration expects where it was given something else. */
export const A_CODEC = "a codec (wrap one that is declared later in c.lazy)";

const handWritten = new WeakMap<Decoder, Shape>();

/** The shape to compile for something that the declaration `owner` was given as a codec. */
export function shapeOf(codec: Decoder, owner: string): Shape {
  if (!codec?.shape || typeof codec.decode !== "function") {
    throw badDeclaration(owner, A_CODEC, typeof codec);
  }
  const { encode } = codec as Codec<unknown>;
  const original = made.get(codec.decode) as Codec<unknown> | undefined;
  if (original?.shape === codec.shape && (!encode || encode === original.encode)) return codec.shape;
  if (!handWritten.has(codec)) handWritten.set(codec, callingShape(codec as Codec<unknown>));
  return handWritten.get(codec)!;
}

/** A shape that calls a hand-written codec's own functions. The shape that it declares describes its bytes. */
function callingShape(codec: Codec<unknown>): Shape {
  const inner = codec.shape;
  const { name } = inner;
  const plain = createCodec(inner);
  function guarded<T>(call: () => T, offset?: number): T {
    try {
      return call();
    } catch (thrown) {
      throw faultOf(thrown, name, offset);
    }
  }
  const wire: Wire = {
    read(reader, depth): unknown {
      const { pos, offset } = reader;
      if (reader.onMember) readNested(reader, inner, depth);
      else reader.skip(depth);
      const { value, readOnly } = guarded(() => codec.decode(reader.bytes.slice(pos, reader.pos)), offset);
      if (readOnly) rememberReadOnly(value, reader.adoptMark(readOnly));
      return value;
    },
    write(writer, value, depth): void {
      const bytes = guarded(() => codec.encode(value));
      // Anything but exactly one value would shift every member after it.
      guarded(() => readWhole(name, (reader) => reader.skip(depth), bytes));
      writer.raw(bytes);
    },
  };
  const decode = (stored: unknown): unknown => guarded(() => codec.decode(plain.encode(stored)).value);
  const encode = (value: unknown): unknown => guarded(() => plain.decode(codec.encode(value)).value);
  return { kind: "transform", name, inner, decode, encode, [WIRE]: wire } as Shape;
}

/**
 * Reads the value that starts at `offset`, and says where it ends. Other bytes may come before and after it.
 *
 * @example
 * ```ts
 * import { c, decodeAt } from "@cultwire/core/codec";
 *
 * const bytes = Uint8Array.fromHex("07a26869");
 * const first = decodeAt(c.int32, bytes);
 * console.log(first.value, decodeAt(c.string, bytes, first.end).value); // 7 hi
 * ```
 */
export function decodeAt<T>(codec: Decoder<T>, bytes: Uint8Array, offset = 0): Decoded<T> & { readonly end: number } {
  const shape = shapeOf(codec, "decodeAt");
  let end = 0;
  const { value, readOnly } = readWhole(shape.name, (reader, depth) => {
    if (offset >>> 0 !== offset || offset > bytes.length) checkValue("offset", offset, is.whole(0, bytes.length));
    reader.start = reader.pos += offset;
    const value = readerFor(shape)(reader, depth) as T;
    end = reader.offset;
    reader.pos = reader.end;
    return value;
  }, bytes);
  return { value, readOnly, end };
}
