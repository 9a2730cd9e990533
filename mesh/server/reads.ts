/** The answers to snapshot and shard log requests. Records are found before any hook is awaited, so all are of one moment. */

import type { SnapshotRequestMessage } from "../../contracts/messages/documents.ts";
import type { ShardLogEntry, ShardLogRequestMessage, ShardLogResponseMessage } from "../../contracts/messages/shard.ts";
import type { ReadAccess } from "./read_access.ts";
import type { ServedRecord, ServerState } from "./state.ts";
import type { LoggedChange } from "./shard_log.ts";
import type { Shard } from "./shards.ts";
import type { SnapshotBounds } from "./snapshot_bounds.ts";
import { toWire } from "../wire_documents.ts";

/** What a read needs to know of the connection that it came on. */
export interface ReadContext {
  readonly state: ServerState;
  readonly access: ReadAccess;
  readonly bounds: SnapshotBounds;
}

const DEFAULT_LOG_ENTRIES = 256;

/** Where a shard stands, as an answer that is limited to it says. */
function positionOf(shard: Shard | undefined): { shardId?: string; shardEpoch?: bigint; shardLogSequence?: number } {
  return {
    shardId: shard?.descriptor.shardId,
    shardEpoch: shard?.descriptor.epoch,
    shardLogSequence: shard?.log.latest,
  };
}

/** The encoded snapshot of some records. */
export function encodeRecords(
  bounds: SnapshotBounds,
  messageId: string,
  records: readonly ServedRecord[],
  { shardId, shardEpoch, shardLogSequence } = positionOf(undefined),
): Uint8Array {
  const documents = records.map(({ document, record }) => toWire(document, record));
  const schemaVersion = "cultnet.snapshot_response_raw.v0";
  return bounds.encodeSnapshot({ schemaVersion, messageId, documents, shardId, shardEpoch, shardLogSequence });
}

/** Answers a snapshot request, at once unless a hook has to be asked. */
export function answerSnapshot(
  { state, access, bounds }: ReadContext,
  request: SnapshotRequestMessage,
): Uint8Array | Promise<Uint8Array> {
  const shard = state.shards.askedFor(request);
  const position = positionOf(shard);
  let records = state.find(state.names.among(request.schemaIds), request.recordKeys);
  if (shard) records = records.filter(({ document, key }) => state.shards.owner(document, key) === shard);
  const encode = (readable: ServedRecord[]): Uint8Array => encodeRecords(bounds, request.messageId, readable, position);
  return access.seesAll ? encode(records) : access.filter(records).then(encode);
}

function toEntry({ descriptor }: Shard, change: LoggedChange, sequence: number): ShardLogEntry {
  const { kind: changeKind, document, key: recordKey, record, committedAtMs } = change;
  const entry = { sequence, committedAt: new Date(committedAtMs).toISOString(), changeKind };
  const write = { messageId: String(sequence), shardId: descriptor.shardId, shardEpoch: descriptor.epoch };
  const { schemaId } = document;
  return record
    ? { ...entry, put: { schemaVersion: "cultnet.document_put_raw.v0", ...write, document: toWire(document, record) } }
    : { ...entry, delete: { schemaVersion: "cultnet.document_delete.v0", ...write, schemaId, recordKey } };
}

/** Answers a request for part of a shard's log. */
export async function answerShardLog(
  { state, access, bounds }: ReadContext,
  { messageId, shardId, shardEpoch, afterSequence, limit = DEFAULT_LOG_ENTRIES }: ShardLogRequestMessage,
): Promise<Uint8Array> {
  const shard = state.shards.named(shardId);
  const answer = (entries: ShardLogEntry[], reason?: ShardLogResponseMessage["reason"]): Uint8Array =>
    bounds.encode({
      schemaVersion: "cultnet.shard_log_response.v0",
      messageId,
      shardId,
      shardEpoch: shard?.descriptor.epoch ?? shardEpoch ?? 0n,
      entries,
      resyncRequired: reason !== undefined,
      reason,
      compactedThrough: shard?.log.compactedThrough,
    });
  if (!shard) return answer([], "unknown_shard");
  if ((shardEpoch ?? shard.descriptor.epoch) !== shard.descriptor.epoch) return answer([], "stale_epoch");
  const changes = shard.log.after(afterSequence, limit > 0 ? limit : DEFAULT_LOG_ENTRIES);
  if (!changes) return answer([], "compacted_history");
  changes.length = bounds.countFitting(changes);
  // A log may have no gap, so a peer that may not read an entry gets past it by way of a snapshot.
  if (!access.seesAll && (await access.verdicts(changes)).includes(false)) return answer([], "compacted_history");
  return answer(changes.map((change, index) => toEntry(shard, change, afterSequence + index + 1)));
}
