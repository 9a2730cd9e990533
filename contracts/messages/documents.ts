/** The messages that read and write documents. */

import type { AnyValue } from "../../cache/codec/any.ts";
import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { type Exchange, message, messageId, nilIfUnset, optional, type Versioned } from "./shared_slots.ts";
import { filled, key, keys, text, texts } from "../write_rules.ts";

/** Who says that they wrote a record. Nothing proves it. */
export interface RecordSource {
  /** The writer's runtime. */
  sourceRuntimeId?: string;
  /** The agent that it acted for. */
  sourceAgentId?: string;
  /** The role that it acted in. */
  sourceRole?: string;
  /** The writer's labels. */
  tags?: string[];
}

/** A record without its payload. */
export interface RawDocumentHeader extends RecordSource {
  /** The id of the record's schema. */
  schemaId: string;
  /** The schema's name. */
  schemaName?: string;
  /** The schema's version. */
  schemaVersion?: string;
  /** The hash of the schema's content. */
  schemaContentHash?: string;
  /** The record's key. */
  recordKey: string;
  /** When it was written, in RFC 3339. */
  storedAt: string;
}

/** A record on the wire, with its payload undecoded. */
export interface RawDocumentRecord extends RawDocumentHeader {
  /** How `payload` is written. */
  payloadEncoding: "messagepack";
  /** The encoded value. */
  payload: Uint8Array;
}

/** A record whose payload is part of the message. C# neither sends nor reads these. */
export interface TypedDocumentRecord
  extends RecordSource, Pick<RawDocumentHeader, "schemaId" | "recordKey" | "storedAt"> {
  /** The value, made of what JSON has. */
  payload: AnyValue;
}

/** What a write says besides. It is sent only to a server whose hello lists `cultwire.outline.v0`. */
export interface WriteTerms {
  /** It must not be stored later than this many milliseconds after the server sent its hello. */
  expiresAt: number;
  /** The version that the record must have, or empty if there must be no record. */
  ifVersion?: string;
  /** The number of the outline of the writer's type. */
  outline?: number;
}

/** Says which slots, keys and arms a client's build of a type knows, so that its writes drop no others. */
export interface OutlineMessage extends Versioned<"cultwire.outline.v0"> {
  /** What later writes call it. The numbers count up from 0, which makes the server forget all the others. */
  number: number;
  /** The outline. */
  outline: string;
}

/** Asks for a record and its version. */
export interface VersionRequestMessage
  extends Exchange<"cultwire.version_request.v0">, Pick<RawDocumentHeader, "schemaId" | "schemaName" | "recordKey"> {}

/** A record and its version, or neither if there is no record. */
export interface VersionResponseMessage extends Exchange<"cultwire.version_response.v0"> {
  /** The version. */
  version?: string;
  /** The record. */
  document?: RawDocumentRecord;
}

/** Asks a server to store a record. */
export interface DocumentPutMessage extends Exchange<"cultnet.document_put_raw.v0"> {
  /** The record. */
  document: RawDocumentRecord;
  /** The shard that it is about. */
  shardId?: string;
  /** The epoch that the sender knows the shard by. */
  shardEpoch?: bigint;
  /** Its terms, between Cultwire ends. */
  terms?: WriteTerms;
}

/** Asks a server to store a record that has an inline payload. */
export interface TypedDocumentPutMessage extends Exchange<"cultnet.document_put.v0"> {
  /** The record. */
  document: TypedDocumentRecord;
}

/** Asks a server to remove a record. Upstream's TypeScript refuses one that names a shard. */
export interface DocumentDeleteMessage extends Exchange<"cultnet.document_delete.v0"> {
  /** The id of the record's schema. */
  schemaId: string;
  /** The record's key. */
  recordKey: string;
  /** The shard that it is about. */
  shardId?: string;
  /** The epoch that the sender knows the shard by. */
  shardEpoch?: bigint;
  /** Its terms, between Cultwire ends. */
  terms?: WriteTerms;
}

/** Says that a write was committed. It goes only to a client whose hello lists it. */
export interface WriteAdmittedMessage extends Exchange<"cultnet.write_admitted.v0"> {
  /** The kind of write. */
  operation: "put" | "delete";
  /** The id of the record's schema. */
  schemaId: string;
  /** The record's key. */
  recordKey: string;
}

/** Asks for the records that pass both filters. A missing filter passes all; an empty one passes none. */
export interface SnapshotRequestMessage extends Exchange<"cultnet.snapshot_request.v0"> {
  /** The schemas to pass. */
  schemaIds?: string[];
  /** The keys to pass. */
  recordKeys?: string[];
  /**
   * Cultwire's own, for a server that lists `cultwire.snapshot_part.v0`: each key is a get by itself, and one that is
   * refused gets an error under `messageId/index` ahead of the answer.
   */
  perKey?: boolean;
  /** The shard that it is about. */
  shardId?: string;
  /** The epoch that the sender knows the shard by. */
  shardEpoch?: bigint;
}

/** Every record that a snapshot request matched. */
export interface SnapshotResponseMessage extends Exchange<"cultnet.snapshot_response_raw.v0"> {
  /** The records. */
  documents: RawDocumentRecord[];
  /** The shard that it is about. */
  shardId?: string;
  /** The epoch that the sender knows the shard by. */
  shardEpoch?: bigint;
  /** The shard's log position that the records reflect. */
  shardLogSequence?: number;
}

/** Every record that a snapshot request matched, with inline payloads. */
export interface TypedSnapshotResponseMessage extends Exchange<"cultnet.snapshot_response.v0"> {
  /** The records. */
  documents: TypedDocumentRecord[];
}

const schemaId = c.slot("schemaId", text);
const recordKey = c.slot("recordKey", key);
const storedAt = c.slot("storedAt", text);
const shard = { shardId: optional("shardId", text), shardEpoch: optional("shardEpoch", c.int64) };
const payload = {
  payloadEncoding: c.slot("payloadEncoding", c.literal("messagepack")),
  payload: c.slot("payload", filled(c.bytes)),
};

function identity(unset: typeof optional) {
  return {
    schemaId,
    schemaName: unset("schemaName", text),
    schemaVersion: unset("schemaVersion", text),
    schemaContentHash: unset("schemaContentHash", text),
    recordKey,
    storedAt,
  };
}

function source(unset: typeof optional) {
  return {
    sourceRuntimeId: unset("sourceRuntimeId", text),
    sourceAgentId: unset("sourceAgentId", text),
    sourceRole: unset("sourceRole", text),
    tags: unset("tags", texts),
  };
}

function rawDocument(unset: typeof optional): Codec<RawDocumentRecord> {
  return c.keyed("RawDocumentRecord", { ...identity(unset), ...payload, ...source(unset) });
}

/** The wire form of a record. */
export const RawDocument: Codec<RawDocumentRecord> = rawDocument(optional);

/** The wire form of a record in a selection's page, which carries every key. */
export const PageDocument: Codec<RawDocumentRecord> = rawDocument(nilIfUnset);

/** The wire form of a record's header. Upstream's schema requires every key. */
export const RawHeader: Codec<RawDocumentHeader> = c.keyed("RawDocumentHeader", {
  ...identity(nilIfUnset),
  ...source(nilIfUnset),
});

/** The wire form of a record with an inline payload. */
export const TypedDocument: Codec<TypedDocumentRecord> = c.keyed("TypedDocumentRecord", {
  schemaId,
  recordKey,
  storedAt,
  payload: c.slot("payload", c.any),
  ...source(optional),
});

const terms = optional(
  "terms",
  c.keyed("WriteTerms", {
    expiresAt: c.slot("expiresAt", c.safeInteger),
    ifVersion: optional("ifVersion", c.string),
    outline: optional("outline", c.uint32),
  }),
);

/** The wire form of an outline. */
export const Outline: Codec<OutlineMessage> = message("cultwire.outline.v0", {
  number: c.slot("number", c.uint32),
  outline: c.slot("outline", text),
});

/** The wire form of a request for a version. */
export const VersionRequest: Codec<VersionRequestMessage> = message("cultwire.version_request.v0", {
  messageId,
  schemaId,
  schemaName: optional("schemaName", text),
  recordKey,
});

/** The wire form of its answer. */
export const VersionResponse: Codec<VersionResponseMessage> = message("cultwire.version_response.v0", {
  messageId,
  version: optional("version", text),
  document: optional("document", RawDocument),
});

/** The wire form of a put. */
export const DocumentPut: Codec<DocumentPutMessage> = message("cultnet.document_put_raw.v0", {
  messageId,
  document: c.slot("document", RawDocument),
  ...shard,
  terms,
});

/** The wire form of a put with an inline payload. */
export const TypedDocumentPut: Codec<TypedDocumentPutMessage> = message("cultnet.document_put.v0", {
  messageId,
  document: c.slot("document", TypedDocument),
});

/** The wire form of a delete. */
export const DocumentDelete: Codec<DocumentDeleteMessage> = message("cultnet.document_delete.v0", {
  messageId,
  schemaId,
  recordKey,
  ...shard,
  terms,
});

/** The wire form of a write receipt. */
export const WriteAdmitted: Codec<WriteAdmittedMessage> = message("cultnet.write_admitted.v0", {
  messageId,
  operation: c.slot("operation", c.literal("put", "delete")),
  schemaId,
  recordKey,
});

/** The wire form of a snapshot request. */
export const SnapshotRequest: Codec<SnapshotRequestMessage> = message("cultnet.snapshot_request.v0", {
  messageId,
  schemaIds: optional("schemaIds", texts),
  recordKeys: optional("recordKeys", keys),
  ...shard,
  perKey: optional("perKey", c.bool),
});

/** The wire form of a snapshot response. */
export const SnapshotResponse: Codec<SnapshotResponseMessage> = message("cultnet.snapshot_response_raw.v0", {
  messageId,
  documents: c.slot("documents", c.list(RawDocument)),
  ...shard,
  shardLogSequence: optional("shardLogSequence", c.safeInteger),
});

/** The wire form of a snapshot response with inline payloads. */
export const TypedSnapshotResponse: Codec<TypedSnapshotResponseMessage> = message("cultnet.snapshot_response.v0", {
  messageId,
  documents: c.slot("documents", c.list(TypedDocument)),
});
