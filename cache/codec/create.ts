import { badDeclaration } from "./error.ts";
import { readerFor } from "./compile_reader.ts";
import { writerFor } from "./compile_writer.ts";
import { type Read, readWhole } from "./reader.ts";
import type { Shape } from "./shape.ts";
import { type Write, writeWhole } from "./writer.ts";

/** What a newer writer put in a value that this build did not read. Writing the value back would lose it. */
export interface ReadOnlyMark {
  /** The first record type that carried an undeclared slot or key. */
  readonly type: string;
  /** How many slots or keys that record carried. */
  readonly carried: number;
  /** How many its type declares. */
  readonly declared: number;
  /** How many records in the value carried something undeclared. */
  readonly count: number;
}

/** The result of decoding. */
export interface Decoded<T> {
  /** What was read. */
  readonly value: T;
  /** What was left unread, or undefined if nothing was. */
  readonly readOnly: ReadOnlyMark | undefined;
}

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

/** The shape of something that the declaration `owner` was given as a codec. */
export function shapeOf(codec: Decoder, owner: string): Shape {
  if (codec?.shape) return codec.shape;
  throw badDeclaration(owner, "a codec (wrap one that is declared later in c.lazy)", typeof codec);
}
