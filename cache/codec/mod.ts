/**
 * Codecs that read and write the bytes that MessagePack-CSharp does. This loads nothing that a browser lacks.
 *
 * @module
 */

export { CultwireError } from "../../internal/errors.ts";
/** Everything that declares a codec. */
export * as c from "./c.ts";
export {
  type AnyObject,
  type AnyValue,
  type Boxed,
  Entries,
  Extension,
  Float,
  Integer,
  type IntegerType,
} from "./any_values.ts";
export type { Grid } from "./collections.ts";
export { type Codec, decodeAt, type Decoded, type Decoder, type Infer, type ReadOnlyMark } from "./create.ts";
export type { CustomReader, CustomWriter, Formatter, Transform } from "./custom.ts";
export { DateTime, DateTimeOffset } from "./date_time.ts";
export type { EnumCodec, FlagsCodec } from "./enums.ts";
export { CodecError, type CodecErrorCode, type CodecFacts } from "./error.ts";
export * from "./json_form.ts";
export type { Lz4Options } from "./lz4.ts";
export type { Family } from "./reader.ts";
export type {
  Arm,
  Flatten,
  OmissibleSlot,
  RecordCodec,
  RecordOf,
  RecordOptions,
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
