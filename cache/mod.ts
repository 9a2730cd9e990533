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
  SlotsShape,
  UnionShape,
} from "./shape.ts";
export type {
  BackingStore,
  StoreChange,
  StoreContents,
  StoreFormat,
  StoreNews,
  StoreSession,
  StoreWrite,
} from "./backing_store.ts";
export type { Batch } from "./batch.ts";
export * from "./cache.ts";
export { CacheError, type CacheErrorCode, type CacheErrorFacts } from "./cache_error.ts";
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
export { fileStore, type FileStoreOptions } from "./file_store.ts";
export { memoryStore } from "./memory_store.ts";
export type { SchemaDifference, SchemaResolution } from "./resolution.ts";
export { defineSchemaDocument } from "./schema_document.ts";
export { StoredRecord } from "./stored_record.ts";
export type { Change, Commit } from "./watchers.ts";
export { copyStore, opaqueDocuments, readStore } from "./whole_store.ts";
export * from "./json_form.ts";
