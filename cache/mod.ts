/**
 * Codecs that write the bytes C# writes, and the `.cc` store. Importing this loads no socket code.
 *
 * @module
 */

export * as c from "./c.ts";
export { type AnyObject, type AnyValue, Float } from "./any.ts";
export type { Codec, Decoded, Decoder, Infer, ReadOnlyMark } from "./codec.ts";
export { CodecError, type CodecErrorCode, type CodecFacts } from "./codec_error.ts";
export { DateTime, DateTimeOffset } from "./date_time.ts";
export { MAX_DEPTH } from "./depth.ts";
export type { EnumCodec, FlagsCodec } from "./enums.ts";
export type { Arm, RecordCodec, RecordOf, Slot, SlotOptions, UnionOf } from "./records.ts";
export type { Shape } from "./shape.ts";
export { type Cache, type CacheOptions, openCache, type RawWriteOptions, type WriteOptions } from "./cache.ts";
export { CacheError, type CacheErrorCode, type CacheErrorFacts } from "./cache_error.ts";
export {
  type AnyDocument,
  defineDocument,
  type DocumentOptions,
  type DocumentRecord,
  type DocumentType,
  type RawRecord,
} from "./document.ts";
export * from "./json_form.ts";
