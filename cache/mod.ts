/**
 * Codecs that write the bytes C# writes, and the `.cc` store. Importing this loads no socket code.
 *
 * @module
 */

export * as c from "./codec/c.ts";
export { type AnyObject, type AnyValue, Float } from "./codec/any.ts";
export type { Codec, Decoded, Decoder, Infer, ReadOnlyMark } from "./codec/create.ts";
export { CodecError, type CodecErrorCode, type CodecFacts } from "./codec/error.ts";
export { DateTime, DateTimeOffset } from "./codec/date_time.ts";
export { MAX_DEPTH } from "./codec/depth.ts";
export type { EnumCodec, FlagsCodec } from "./codec/enums.ts";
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
} from "./codec/records.ts";
export type {
  EnumLabels,
  IntegerShape,
  KeyedShape,
  LeafShape,
  LongShape,
  Member,
  RecordShape,
  Shape,
  SlotsShape,
  UnionShape,
} from "./codec/shape.ts";
export type {
  BackingStore,
  StoreChange,
  StoreContents,
  StoreFormat,
  StoreNews,
  StoreSession,
  StoreWrite,
} from "./stores/port.ts";
export type { Batch } from "./batch.ts";
export * from "./open.ts";
export { CacheError, type CacheErrorCode, type CacheErrorFacts } from "./error.ts";
export { type CatalogEntry, type CatalogMember, decodeCatalogEntry, type SchemaDescription } from "./catalog.ts";
export type { CSharpMember } from "./csharp_schema.ts";
export {
  type AnyDocument,
  defineDocument,
  type DocumentIndex,
  type DocumentOptions,
  type DocumentRecord,
  type DocumentType,
  type RawRecord,
} from "./document.ts";
export type { RawWriteCondition, ReplicatedChange, WriteCondition } from "./edits.ts";
export { fileStore, type FileStoreOptions } from "./stores/file.ts";
export { memoryStore } from "./stores/memory.ts";
export type { SchemaDifference, SchemaResolution } from "./resolution.ts";
export { defineSchemaDocument } from "./schema_document.ts";
export { StoredRecord } from "./stored_record.ts";
export type { Change, Commit } from "./watchers.ts";
export { copyStore, opaqueDocuments, readStore } from "./whole_store.ts";
export * from "./codec/json_form.ts";
