/**
 * Codecs that read and write the bytes that MessagePack-CSharp does. This loads nothing that a browser lacks.
 *
 * @module
 */

export { CultwireError } from "../../internal/errors.ts";
/** Everything that declares a codec. */
export * as c from "./c.ts";
export { type AnyObject, type AnyValue, Float } from "./any.ts";
export type { Codec, Decoded, Decoder, Infer, ReadOnlyMark } from "./create.ts";
export { DateTime, DateTimeOffset } from "./date_time.ts";
export type { EnumCodec, FlagsCodec } from "./enums.ts";
export { CodecError, type CodecErrorCode, type CodecFacts } from "./error.ts";
export * from "./json_form.ts";
export type {
  Arm,
  Flatten,
  OmissibleSlot,
  RecordCodec,
  RecordOf,
  Slot,
  SlotOptions,
  SlotValue,
  UnionOf,
} from "./records.ts";
export type {
  EnumLabels,
  IntegerShape,
  KeyedShape,
  LeafShape,
  LongShape,
  Member,
  RecordShape,
  Shape,
  ShapeOf,
  SlotsShape,
  UnionShape,
} from "./shape.ts";
