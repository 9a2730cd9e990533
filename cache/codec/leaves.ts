/** The codecs that hold no other codec. */

import type { AnyValue } from "./any.ts";
import { type Codec, createCodec } from "./create.ts";
import type { DateTime, DateTimeOffset } from "./date_time.ts";
import type { LeafShape } from "./shape.ts";

function leaf<T>(kind: LeafShape["kind"]): Codec<T> {
  return createCodec({ kind, name: kind });
}

function integer(name: string, min: number, max: number): Codec<number> {
  return createCodec({ kind: "integer", name, min, max });
}

/** C# `bool`. */
export const bool: Codec<boolean> = leaf("bool");
/** C# `sbyte`. */
export const int8: Codec<number> = integer("int8", -0x80, 0x7f);
/** C# `byte`. */
export const uint8: Codec<number> = integer("uint8", 0, 0xff);
/** C# `short`. */
export const int16: Codec<number> = integer("int16", -0x8000, 0x7fff);
/** C# `ushort`. */
export const uint16: Codec<number> = integer("uint16", 0, 0xffff);
/** C# `int`. */
export const int32: Codec<number> = integer("int32", -0x80000000, 0x7fffffff);
/** C# `uint`. */
export const uint32: Codec<number> = integer("uint32", 0, 0xffffffff);
/** C# `long`. */
export const int64: Codec<bigint> = createCodec({ kind: "long", name: "int64", signed: true });
/** C# `ulong`. */
export const uint64: Codec<bigint> = createCodec({ kind: "long", name: "uint64", signed: false });
/** A C# `long` that is wanted as a `number`, such as a size. A value that a `number` would round is refused. */
export const safeInteger: Codec<number> = integer("safeInteger", Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
/** C# `float`. Values are rounded to 32 bits; a finite one that would become infinite is refused. */
export const float32: Codec<number> = leaf("float32");
/** C# `double`. */
export const float64: Codec<number> = leaf("float64");
/** C# `char`: a string of one UTF-16 code unit. */
export const char: Codec<string> = leaf("char");
/** C# `string`. */
export const string: Codec<string> = leaf("string");
/** C# `byte[]`. */
export const bytes: Codec<Uint8Array> = leaf("bytes");
/** C# `Guid`, as lower-case text with hyphens. */
export const guid: Codec<string> = leaf("guid");
/** C# `decimal`, as text that keeps its trailing zeros. */
export const decimal: Codec<string> = leaf("decimal");
/** C# `DateTime`. */
export const dateTime: Codec<DateTime> = leaf("dateTime");
/** C# `DateTimeOffset`. */
export const dateTimeOffset: Codec<DateTimeOffset> = leaf("dateTimeOffset");
/** C# `TimeSpan`, as a count of 100 ns ticks. */
export const timeSpan: Codec<bigint> = createCodec({ kind: "long", name: "timeSpan", signed: true });
/** C# `object`: any MessagePack value, which is written back as the same type and value. */
export const any: Codec<AnyValue> = leaf("any");

/** A string that must be one of `values`. */
export function literal<const Values extends readonly string[]>(...values: Values): Codec<Values[number]> {
  return createCodec({ kind: "literal", name: "literal", values });
}

/**
 * C# `CultRecordRef<T>`: the key of a document whose schema has one of these names, or null when unset. Put `null` first
 * if `T` is abstract, and so has no schema of its own; with no name after it, the key may be any document's.
 */
export function ref(...targets: [string | null, ...string[]]): Codec<string | null> {
  return createCodec({ kind: "ref", name: "ref", targets });
}
