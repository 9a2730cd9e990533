/** Codecs made with code of the user's own. They compose like any other. */

import { checkOptions, checkValue, is } from "../../internal/options.ts";
import { readNested } from "./compile_reader.ts";
import { writerFor } from "./compile_writer.ts";
import { type Codec, createCodec, type Decoder, shapeOf, withWire } from "./create.ts";
import { Fault, faultOf, misfit } from "./error.ts";
import type { Family, Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

/** The two directions of {@linkcode transform}. Either may throw to refuse a value. */
export interface Transform<Stored, T> {
  /** Turns what the inner codec read into a value. */
  readonly decode: (stored: Stored) => T;
  /** Turns a value into what the inner codec writes. */
  readonly encode: (value: T) => NoInfer<Stored>;
}

/**
 * A codec with the bytes and the JSON form of `codec`, and values of another type.
 *
 * @example
 * ```ts
 * import { c } from "@cultwire/core/codec";
 *
 * const Link = c.transform(c.string, { decode: (text) => new URL(text), encode: (url) => url.href });
 * console.log(Link.decode(c.string.encode("https://example.com/a")).value.pathname); // /a
 * ```
 */
export function transform<Stored, T>(codec: Codec<Stored>, functions: Transform<Stored, T>): Codec<T> {
  const inner = shapeOf(codec, "transform");
  checkFunctions(functions, "declare a transform", ["decode", "encode"]);
  const guard = (convert: (value: never) => unknown) => (value: unknown): unknown => {
    try {
      return convert.call(functions, value as never);
    } catch (thrown) {
      throw faultOf(thrown, inner.name);
    }
  };
  return createCodec({
    kind: "transform",
    name: inner.name,
    inner,
    decode: guard(functions.decode),
    encode: guard(functions.encode),
  });
}

function checkFunctions<T extends object>(functions: T, action: string, names: (keyof T & string)[]): void {
  checkOptions(functions, action, Object.fromEntries(names.map((name) => [name, is.function])));
  for (const name of names) checkValue(name, functions?.[name], is.function);
}

/** What a custom codec reads from. Every call is checked against the end of the input. */
export interface CustomReader {
  /** The kind of the next value, which is left unread. */
  family(): Family;
  /** Passes a nil if one is next, and says whether it did. */
  nil(): boolean;
  /** Reads an array's header, and returns its count. */
  arrayHeader(): number;
  /** Reads a map's header, and returns its count of entries. */
  mapHeader(): number;
  /** Reads one value. */
  value<T>(codec: Decoder<T>): T;
  /** Reads a copy of the next bytes, whatever they mean. */
  raw(length: number): Uint8Array;
  /** Passes one value. Unless it is nil, the result is read-only, since writing it again would lose that value. */
  skip(): void;
}

/** What a custom codec writes to. */
export interface CustomWriter {
  /** Writes nil. */
  nil(): void;
  /** Writes an array's header. */
  arrayHeader(count: number): void;
  /** Writes the header of a map of `count` entries. */
  mapHeader(count: number): void;
  /** Writes one value. */
  value<T>(codec: Codec<T>, value: NoInfer<T>): void;
  /** Writes bytes as they are. */
  raw(bytes: Uint8Array): void;
}

/** The two directions of {@linkcode custom}, as in C#'s `IMessagePackFormatter<T>`. Either may throw to refuse. */
export interface Formatter<T> {
  /** Reads one value. */
  readonly read: (reader: CustomReader) => T;
  /** Writes one value. */
  readonly write: (writer: CustomWriter, value: T) => void;
}

/**
 * A codec with the values, the JSON form and the indexing of `like`, and bytes of your own.
 *
 * @example
 * ```ts
 * import { c } from "@cultwire/core/codec";
 *
 * // An array header of N, then 2N items.
 * const Pairs = c.custom(c.list(c.tuple(c.int32, c.int32)), {
 *   read(reader) {
 *     const pair = (): [number, number] => [reader.value(c.int32), reader.value(c.int32)];
 *     return Array.from({ length: reader.arrayHeader() }, pair);
 *   },
 *   write(writer, pairs) {
 *     writer.arrayHeader(pairs.length);
 *     for (const item of pairs.flat()) writer.value(c.int32, item);
 *   },
 * });
 * console.log(Pairs.encode([[1, 2], [3, 4]]).toHex()); // 9201020304
 * ```
 */
export function custom<T>(like: Codec<T>, formatter: Formatter<NoInfer<T>>): Codec<T> {
  const shape = shapeOf(like, "custom");
  checkFunctions(formatter, "declare a custom codec", ["read", "write"]);
  return withWire(shape, {
    isCustom: true,
    read(reader, depth): unknown {
      const { offset } = reader;
      const lent = new LentReader(reader, depth, shape.name);
      try {
        return formatter.read(lent);
      } catch (thrown) {
        throw faultOf(thrown, shape.name, offset);
      } finally {
        lent.end();
      }
    },
    write(writer, value, depth): void {
      const start = writer.pos;
      const lent = new LentWriter(writer, depth);
      try {
        formatter.write(lent, value as T);
      } catch (thrown) {
        throw faultOf(thrown, shape.name);
      } finally {
        lent.end();
      }
      if (writer.pos === start) throw new Fault({ code: "invalid_value", expected: shape.name, found: "no bytes" });
    },
  });
}

/** Readers and writers are reused, so one that a formatter kept would reach into another value. */
class Lent<Cursor> {
  #cursor: Cursor | undefined;
  /** The depth of the next value. All that follows the first header counts as one level down. */
  protected level: number;

  constructor(cursor: Cursor, protected readonly depth: number) {
    this.#cursor = cursor;
    this.level = depth;
  }

  protected get cursor(): Cursor {
    if (this.#cursor) return this.#cursor;
    throw new TypeError("Cannot use a custom codec's reader or writer after its function has returned");
  }

  protected enter(): number {
    return (this.level = this.depth + 1) - 1;
  }

  end(): void {
    this.#cursor = undefined;
  }
}

function checkCount(count: number): number {
  if (count >>> 0 === count) return count;
  throw misfit("a count", count);
}

class LentReader extends Lent<Reader> implements CustomReader {
  #read = 0;
  #skipped = false;

  constructor(reader: Reader, depth: number, private readonly name: string) {
    super(reader, depth);
  }

  family(): Family {
    return this.cursor.family();
  }

  nil(): boolean {
    if (this.family() !== "nil") return false;
    this.cursor.pos++;
    return true;
  }

  arrayHeader(): number {
    return this.cursor.arrayHeader(this.enter());
  }

  mapHeader(): number {
    return this.cursor.mapHeader(this.enter());
  }

  value<T>(codec: Decoder<T>): T {
    this.#read++;
    return readNested(this.cursor, shapeOf(codec, this.name), this.level) as T;
  }

  raw(length: number): Uint8Array {
    const { cursor } = this;
    if (checkCount(length) <= cursor.end - cursor.pos) return cursor.copy(length);
    throw cursor.fault("truncated", `at least ${length} more bytes`, `${cursor.end - cursor.pos}`);
  }

  skip(): void {
    if (this.nil()) return;
    this.cursor.skip(this.level);
    if (!this.#skipped) this.cursor.markReadOnly(this.name, this.#read + 1, this.#read);
    this.#skipped = true;
  }
}

class LentWriter extends Lent<Writer> implements CustomWriter {
  nil(): void {
    this.cursor.byte(0xc0);
  }

  arrayHeader(count: number): void {
    this.cursor.arrayHeader(checkCount(count), this.enter());
  }

  mapHeader(count: number): void {
    this.cursor.mapHeader(checkCount(count), this.enter());
  }

  value<T>(codec: Codec<T>, value: T): void {
    writerFor(shapeOf(codec, "custom"))(this.cursor, value, this.level);
  }

  raw(bytes: Uint8Array): void {
    if (!(bytes instanceof Uint8Array)) throw misfit("a Uint8Array", bytes);
    this.cursor.raw(bytes);
  }
}
