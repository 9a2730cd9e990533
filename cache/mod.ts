/**
 * Codecs that write the bytes C# writes, and the `.cc` store. Importing this loads no socket code.
 *
 * @module
 */

export * from "./codec/mod.ts";
export type {
  BackingStore,
  Decide,
  DirectoryFormat,
  StoreChange,
  StoreContents,
  StoreFormat,
  StoreNews,
  StoreSession,
  StoreWrite,
} from "./stores/port.ts";
export type { Batch } from "./batch.ts";
export * from "./api.ts";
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
  type MemberName,
  type RawRecord,
} from "./document.ts";
export type { RawWriteCondition, ReplicatedChange, WriteCondition } from "./edits.ts";
export { fileStore, type FileStoreOptions } from "./stores/file.ts";
export { directoryStore, type DirectoryStoreOptions } from "./stores/directory.ts";
export type { VariantDelta, VariantOverride } from "./variant_delta.ts";
export { migrate, type Migration, type MigrationResult } from "./migrate.ts";
export { memoryStore } from "./stores/memory.ts";
export type { SchemaDifference, SchemaResolution } from "./resolution.ts";
export { defineSchemaDocument } from "./schema_document.ts";
export { StoredRecord } from "./stored_record.ts";
export type { Change, Commit } from "./watchers.ts";
export { copyStore, opaqueDocuments, readStore } from "./whole_store.ts";
