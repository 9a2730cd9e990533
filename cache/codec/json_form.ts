/** The JSON form of a codec's values. It loses nothing, even through a plain `JSON.stringify` and `JSON.parse`. */

import { type Decoder, shapeOf } from "./create.ts";
import { convertWhole, createJsonCompiler } from "./json_compile.ts";

/** What `JSON.parse` returns. */
export type JsonValue = null | boolean | number | string | JsonValue[] | { [key: string]: JsonValue };

const writerFor = createJsonCompiler("encode");
const readerFor = createJsonCompiler("decode");

/**
 * A value's JSON form, which shares no memory with it. Throws a `CodecError` if the value does not fit the codec.
 * A read-only record gains `"$readOnly": true`, so that it can be shown but not taken back by `fromJson`.
 *
 * @example
 * ```ts
 * import { c, toJson } from "@cultwire/core/codec";
 *
 * console.log(JSON.stringify(toJson(c.list(c.int64), [1n]))); // ["1"]
 * ```
 */
export function toJson<T>(codec: Decoder<T>, value: NoInfer<T>): JsonValue {
  return convertWhole("encode", writerFor, shapeOf(codec, "toJson"), value) as JsonValue;
}

/**
 * The value that parsed JSON stands for. Throws a `CodecError` for an unknown member or a value that does not fit.
 *
 * @example
 * ```ts
 * import { c, fromJson } from "@cultwire/core/codec";
 *
 * console.log(fromJson(c.bytes, "AQI=").toHex()); // 0102
 * ```
 */
export function fromJson<T>(codec: Decoder<T>, json: unknown): T {
  return convertWhole("decode", readerFor, shapeOf(codec, "fromJson"), json) as T;
}
