import { badDeclaration, CodecError } from "./error.ts";
import { readerFor } from "./compile_reader.ts";
import { writerFor } from "./compile_writer.ts";
import { type Decoded, type Read, readWhole } from "./reader.ts";
import type { Shape } from "./shape.ts";
import { type Write, writeWhole } from "./writer.ts";

export type { Decoded, ReadOnlyMark } from "./reader.ts";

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

const compiled = new WeakSet<Decoder["decode"]>();

/** Makes the codec for a shape. Each direction is compiled when it is first used. */
export function createCodec<T>(shape: Shape): Codec<T> {
  const name = shape.name;
  let read: Read<T> | undefined;
  let write: Write<T> | undefined;
  const decode: Codec<T>["decode"] = (bytes) => readWhole(name, read ??= readerFor(shape) as Read<T>, bytes);
  compiled.add(decode);
  return { shape, decode, encode: (value) => writeWhole(name, write ??= writerFor(shape), value) };
}

/** Whether decoding does nothing but run the reader that is compiled from the shape. */
export function isCompiled({ decode }: Decoder): boolean {
  return compiled.has(decode);
}

/** Encodes a value that is part of the declaration `owner`, which is refused if the value does not fit. */
export function encodeDeclared<T>(codec: Codec<T>, value: T, owner: string): Uint8Array {
  try {
    return codec.encode(value);
  } catch (error) {
    throw error instanceof CodecError ? badDeclaration(owner, error.expected, error.found) : error;
  }
}

/** The shape of something that the declaration `owner` was given as a codec. */
export function shapeOf(codec: Decoder, owner: string): Shape {
  if (codec?.shape) return codec.shape;
  throw badDeclaration(owner, "a codec (wrap one that is declared later in c.lazy)", typeof codec);
}
