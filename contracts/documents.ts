/** The messages that read and write documents. */

import * as c from "../cache/c.ts";
import type { Codec } from "../cache/codec.ts";
import { messageId, optional, strings, version } from "./shared_slots.ts";

/** A record on the wire, with its payload undecoded. */
export interface RawDocumentRecord {
  schemaId: string;
  schemaName?: string;
  schemaVersion?: string;
  schemaContentHash?: string;
  recordKey: string;
  /** RFC 3339. */
  storedAt: string;
  payloadEncoding: "messagepack";
  payload: Uint8Array;
  sourceRuntimeId?: string;
  sourceAgentId?: string;
  sourceRole?: string;
  tags?: string[];
}

/** Asks a server to store a record. */
export interface DocumentPutMessage {
  schemaVersion: "cultnet.document_put_raw.v0";
  messageId: string;
  document: RawDocumentRecord;
  shardId?: string;
  shardEpoch?: bigint;
}

/** Says that a write was committed. It goes only to a client whose hello lists it. */
export interface WriteAdmittedMessage {
  schemaVersion: "cultnet.write_admitted.v0";
  messageId: string;
  operation: "put" | "delete";
  schemaId: string;
  recordKey: string;
}

/** Asks for the records that pass both filters. A missing filter passes all; an empty one passes none. */
export interface SnapshotRequestMessage {
  schemaVersion: "cultnet.snapshot_request.v0";
  messageId: string;
  schemaIds?: string[];
  recordKeys?: string[];
  shardId?: string;
  shardEpoch?: bigint;
}

/** Every record that a snapshot request matched. */
export interface SnapshotResponseMessage {
  schemaVersion: "cultnet.snapshot_response_raw.v0";
  messageId: string;
  documents: RawDocumentRecord[];
  shardId?: string;
  shardEpoch?: bigint;
  shardLogSequence?: bigint;
}

const shard = { shardId: optional("shardId", c.string), shardEpoch: optional("shardEpoch", c.int64) };
const schemaId = c.slot("schemaId", c.string);
const recordKey = c.slot("recordKey", c.string);

/** The wire form of a record. */
export const RawDocument: Codec<RawDocumentRecord> = c.keyed("RawDocumentRecord", {
  schemaId,
  schemaName: optional("schemaName", c.string),
  schemaVersion: optional("schemaVersion", c.string),
  schemaContentHash: optional("schemaContentHash", c.string),
  recordKey,
  storedAt: c.slot("storedAt", c.string),
  payloadEncoding: c.slot("payloadEncoding", c.literal("messagepack")),
  payload: c.slot("payload", c.bytes),
  sourceRuntimeId: optional("sourceRuntimeId", c.string),
  sourceAgentId: optional("sourceAgentId", c.string),
  sourceRole: optional("sourceRole", c.string),
  tags: optional("tags", strings),
});

/** The wire form of a put. */
export const DocumentPut: Codec<DocumentPutMessage> = c.keyed("cultnet.document_put_raw.v0", {
  schemaVersion: version("cultnet.document_put_raw.v0"),
  messageId,
  document: c.slot("document", RawDocument),
  ...shard,
});

/** The wire form of a write receipt. */
export const WriteAdmitted: Codec<WriteAdmittedMessage> = c.keyed("cultnet.write_admitted.v0", {
  schemaVersion: version("cultnet.write_admitted.v0"),
  messageId,
  operation: c.slot("operation", c.literal("put", "delete")),
  schemaId,
  recordKey,
});

/** The wire form of a snapshot request. */
export const SnapshotRequest: Codec<SnapshotRequestMessage> = c.keyed("cultnet.snapshot_request.v0", {
  schemaVersion: version("cultnet.snapshot_request.v0"),
  messageId,
  schemaIds: optional("schemaIds", strings),
  recordKeys: optional("recordKeys", strings),
  ...shard,
});

/** The wire form of a snapshot response. */
export const SnapshotResponse: Codec<SnapshotResponseMessage> = c.keyed("cultnet.snapshot_response_raw.v0", {
  schemaVersion: version("cultnet.snapshot_response_raw.v0"),
  messageId,
  documents: c.slot("documents", c.list(RawDocument)),
  ...shard,
  shardLogSequence: optional("shardLogSequence", c.int64),
});
