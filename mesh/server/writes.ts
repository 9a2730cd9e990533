/** A peer's puts and deletes: checked in upstream's order, then committed here or passed on to the primary. */

import { CacheError } from "../../cache/error.ts";
import { CodecError } from "../../cache/codec/error.ts";
import type { AnyDocument } from "../../cache/document.ts";
import { quoted } from "../../internal/printable.ts";
import { isStamp } from "../../cache/stamp.ts";
import { unownedSchema } from "../../error/refusals.ts";
import { CultNetPeerError, UnconfirmedWriteError } from "../../error/request.ts";
import { TransportError } from "../../error/transport.ts";
import { confirmedWrite, subjectOf, type WriteMessage } from "../client/confirmed_write.ts";
import { startDeadline } from "../deadline.ts";
import type { LinkKeeper } from "../client/link_keeper.ts";
import { invalidField, Refused } from "../../error/refused.ts";
import type { Peer } from "../peer.ts";
import type { ServerState } from "./state.ts";
import { checkEpoch, type Shard } from "./shards.ts";
import type { SnapshotBounds } from "./snapshot_bounds.ts";
import { fromWire, toWire } from "../wire_documents.ts";

/** What a write needs to know of the connection that it came on. */
export interface WriteContext {
  readonly state: ServerState;
  readonly peer: Peer;
  readonly bounds: SnapshotBounds;
  readonly isForwarder: boolean;
}

/** Whether a write that failed with this error may have landed, so that neither answer would be true. */
export function isUnconfirmed(error: unknown): boolean {
  return error instanceof UnconfirmedWriteError || (error instanceof CacheError && error.code === "not_durable");
}

/** Checks a write, and gives the function that makes it. Both throw `Refused` to refuse. */
export async function admitWrite(context: WriteContext, write: WriteMessage): Promise<() => Promise<void>> {
  const { state, peer, bounds, isForwarder } = context;
  const { canWrite } = state.settings;
  const { operation: action, schemaId, recordKey: key } = subjectOf(write);
  const record = "document" in write ? write.document : undefined;
  if (key === "") throw invalidField(record ? "document.recordKey" : "recordKey", "The record key is empty");
  if (schemaId.trim() === "") throw invalidField(record ? "document.schemaId" : "schemaId", "The schema id is blank");
  if (record?.payload.length === 0) throw invalidField("document.payload", "The payload is empty");
  if (record && !isStamp(record.storedAt)) throw invalidField("document.storedAt", "storedAt is not an RFC 3339 time");
  if (!canWrite) throw new Refused("This server takes no writes: its host has not set canWrite");

  const document = state.names.of(record ?? { schemaId });
  if (!document) throw new Refused(`This server stores no ${quoted(schemaId)} documents`, unownedSchema({ schemaId }));
  if (canWrite !== true && await canWrite({ peer, action, document, key }) !== true) {
    throw new Refused(`Not authorised to ${action} ${document.name} ${quoted(key)}`);
  }
  const shard = state.shards.owner(document, key);
  if (!shard) throw new Refused(`No shard here holds ${document.name} ${quoted(key)}`, unownedSchema({ schemaId }));
  checkEpoch(shard, write.shardEpoch);
  const { descriptor } = shard;
  if (!descriptor.isPrimary && (!shard.options.forward || isForwarder)) {
    const text = `This server is not the primary of shard ${quoted(descriptor.shardId)}`;
    throw new Refused(text, undefined, { shard: descriptor, reason: "not_primary" });
  }
  if (record) bounds.checkServable(toWire(document, fromWire(record)));
  return descriptor.isPrimary
    ? () => commit(state, document, write)
    : () => forward(state.primaries.get(shard)!, shard, document, write);
}

async function commit({ cache }: ServerState, document: AnyDocument, write: WriteMessage): Promise<void> {
  try {
    if (!("document" in write)) return void await cache.delete(document, write.recordKey);
    const { recordKey, payload, storedAt } = write.document;
    await cache.putRaw(document, recordKey, payload, { storedAt });
  } catch (error) {
    if (error instanceof CodecError) throw invalidField("document.payload", error.message);
    if (!(error instanceof CacheError) || error.key === undefined) throw error;
    // That message names the other record, which this peer may have no right to read.
    const isShared = error.code === "index_conflict";
    const { recordKey } = subjectOf(write);
    throw new Refused(
      isShared ? `Cannot store ${quoted(recordKey)}: another record has its unique value` : error.message,
    );
  }
}

async function forward(primary: LinkKeeper, shard: Shard, document: AnyDocument, write: WriteMessage): Promise<void> {
  const { shardId, epoch: shardEpoch } = shard.descriptor;
  const deadline = startDeadline(primary.settings.timeoutMs);
  try {
    await primary.use(deadline, (link) => confirmedWrite(link, { ...write, shardId, shardEpoch }, document, deadline));
  } catch (error) {
    if (error instanceof TransportError && error.code !== "frame_too_large") {
      primary.settings.onError(error);
      throw new Refused(`This server cannot reach the primary of shard ${quoted(shardId)}`);
    }
    if (!(error instanceof CultNetPeerError)) throw error;
    const { response } = error;
    throw new Refused(response.error, response.known ? response : undefined, response.routingHint ?? undefined);
  }
}
