/** The shard catalog, and the log that replicas follow. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { DocumentDelete, type DocumentDeleteMessage, DocumentPut, type DocumentPutMessage } from "./documents.ts";
import { ListedShard, type ShardDescriptor } from "./routing.ts";
import { defaulted, type Exchange, message, messageId, optional } from "./shared_slots.ts";
import { type ChangeKind, changeKind } from "./subscription.ts";
import { keys, text, texts, type Unlisted } from "../write_rules.ts";

/** Asks for the shards that own some schemas and keys. An empty list is no filter. */
export interface ShardCatalogRequestMessage extends Exchange<"cultnet.shard_catalog_request.v0"> {
  /** The schemas to pass. */
  schemaIds?: string[];
  /** The keys to pass. */
  recordKeys?: string[];
}

/** The shards that a request matched. */
export interface ShardCatalogResponseMessage extends Exchange<"cultnet.shard_catalog_response.v0"> {
  /** The shards. */
  shards: ShardDescriptor[];
}

/** Asks for the entries of a shard's log after a position. */
export interface ShardLogRequestMessage extends Exchange<"cultnet.shard_log_request.v0"> {
  /** The shard. */
  shardId: string;
  /** The epoch that the sender knows the shard by. */
  shardEpoch?: bigint;
  /** The last sequence that the sender has. */
  afterSequence: number;
  /** The most entries wanted. */
  limit?: number;
}

/** One committed write. */
export interface ShardLogEntry {
  /** Its position in the shard's log. */
  sequence: number;
  /** When it was committed, in RFC 3339. */
  committedAt: string;
  /** What happened to the record. */
  changeKind: ChangeKind;
  /** The write, unless it removed the record. */
  put?: DocumentPutMessage;
  /** The write, if it removed the record. */
  delete?: DocumentDeleteMessage;
}

/** Entries of a shard's log, or the reason why the sender must start again from a snapshot. */
export interface ShardLogResponseMessage extends Exchange<"cultnet.shard_log_response.v0"> {
  /** The shard. */
  shardId: string;
  /** Its epoch at the node that answered. */
  shardEpoch: bigint;
  /** The entries, in order. */
  entries: ShardLogEntry[];
  /** Whether the log cannot continue from that position. */
  resyncRequired: boolean;
  /** Why it cannot. */
  reason?: "unknown_shard" | "stale_epoch" | "compacted_history" | Unlisted;
  /** The last sequence that is no longer kept. */
  compactedThrough?: number;
}

/** The wire form of a shard catalog request. */
export const ShardCatalogRequest: Codec<ShardCatalogRequestMessage> = message("cultnet.shard_catalog_request.v0", {
  messageId,
  schemaIds: optional("schemaIds", texts),
  recordKeys: optional("recordKeys", keys),
});

/** The wire form of a shard catalog. */
export const ShardCatalogResponse: Codec<ShardCatalogResponseMessage> = message("cultnet.shard_catalog_response.v0", {
  messageId,
  shards: c.slot("shards", c.list(ListedShard)),
});

/** The wire form of a shard log request. */
export const ShardLogRequest: Codec<ShardLogRequestMessage> = message("cultnet.shard_log_request.v0", {
  messageId,
  shardId: c.slot("shardId", text),
  shardEpoch: optional("shardEpoch", c.int64),
  afterSequence: defaulted("afterSequence", c.safeInteger, 0),
  limit: optional("limit", c.int32),
});

const Entry: Codec<ShardLogEntry> = c.keyed("ShardLogEntry", {
  sequence: c.slot("sequence", c.safeInteger),
  committedAt: c.slot("committedAt", text),
  changeKind: c.slot("changeKind", changeKind),
  put: optional("put", DocumentPut),
  delete: optional("delete", DocumentDelete),
});

/** The wire form of a part of a shard log. */
export const ShardLogResponse: Codec<ShardLogResponseMessage> = message("cultnet.shard_log_response.v0", {
  messageId,
  shardId: c.slot("shardId", c.string),
  shardEpoch: c.slot("shardEpoch", c.int64),
  entries: defaulted("entries", c.list(Entry), []),
  resyncRequired: defaulted("resyncRequired", c.bool, false),
  reason: optional("reason", text),
  compactedThrough: optional("compactedThrough", c.safeInteger),
});
