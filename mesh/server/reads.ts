/** The answers to snapshot and shard log requests. Records are found before any hook is awaited, so all are of one moment. */

import type { AnyDocument } from "../../cache/document.ts";
import type { SnapshotRequestMessage } from "../../contracts/messages/documents.ts";
import type { ShardLogEntry, ShardLogRequestMessage, ShardLogResponseMessage } from "../../contracts/messages/shard.ts";
import { refuseVariant, toWire } from "../wire_documents.ts";
import { DeliveredKeys, MAX_AMENDMENTS, MissedChanges, readableAmong } from "./peer_copy.ts";
import type { PeerSender } from "./peer_sender.ts";
import { notAllowed, type ReadAccess } from "./read_access.ts";
import type { RequestGate } from "./request_gate.ts";
import type { LoggedChange } from "./shard_log.ts";
import type { Shard } from "./shards.ts";
import type { SnapshotBounds } from "./snapshot_bounds.ts";
import {
  checkSize,
  type EmptyResponse,
  isSmall,
  sendBounded,
  sendParts,
  sendSmall,
  startSnapshot,
} from "./snapshot_sender.ts";
import { countRecords, type Section, wireBytes } from "./snapshot_source.ts";
import type { ServerState } from "./state.ts";
import type { Share } from "./turns.ts";

/** What a read needs to know of the connection that it came on. */
export interface ReadContext {
  readonly state: ServerState;
  readonly access: ReadAccess;
  readonly bounds: SnapshotBounds;
  readonly sender: PeerSender;
  readonly share: Share;
  readonly gate: RequestGate;
}

const DEFAULT_LOG_ENTRIES = 256;
/** Encoding one answer from the log is a single step, so it is kept short. */
const MAX_LOG_ENTRIES = 4096;
/** A request for up to so many keys is looked up at once. */
const FEW_KEYS = 256;

/** The answer to a snapshot request without its records. One that is limited to a shard says where that stands now. */
export function emptyResponse(messageId: string, shard?: Shard): EmptyResponse {
  return {
    schemaVersion: "cultnet.snapshot_response_raw.v0",
    messageId,
    shardId: shard?.descriptor.shardId,
    shardEpoch: shard?.descriptor.epoch,
    shardLogSequence: shard?.log.latest,
  };
}

/** Answers a snapshot request. It gives a promise only if the peer's next request has to wait. */
export function answerSnapshot(context: ReadContext, request: SnapshotRequestMessage): Promise<void> | void {
  const { state, access } = context;
  const { messageId, recordKeys: keys, perKey } = request;
  const shard = state.shards.askedFor(request);
  const documents = state.names.among(request.schemaIds);
  if (!keys || keys.length > FEW_KEYS) return answerMany(context, messageId, documents, keys, shard);
  let sections = state.snapshots.capture(documents, keys);
  if (shard) sections = sections.map((section) => ownedPart(state, shard, section));
  const empty = emptyResponse(messageId, shard);
  if (perKey && context.sender.readsParts) return answerEachKey(context, empty, keys, sections);
  if (access.seesAll) {
    return isSmall(sections) ? sendSmall(context, empty, sections) : sendBounded(context, empty, sections);
  }
  const readable = keys.length === 1 ? readableUnder(access, keys[0], sections) : readableAmong(context, sections);
  return readable.then((allowed) => sendBounded(context, empty, allowed));
}

function ownedPart({ shards }: ServerState, shard: Shard, { document, records }: Section): Section {
  if (shards.soleOwner([document]) === shard) return { document, records };
  return { document, records: records.filter(({ key }) => shards.owner(document, key) === shard) };
}

/** The sections whose type the peer may read under a key. The refusal does not depend on what else is stored there. */
async function readableUnder(access: ReadAccess, key: string, sections: Section[]): Promise<Section[]> {
  const verdicts = await access.verdicts(sections.map(({ document }) => ({ document, key })));
  const readable = sections.filter((_, index) => verdicts[index]);
  const denied = sections[verdicts.indexOf(false)];
  if (denied && countRecords(readable) === 0) throw notAllowed(denied.document, key);
  return readable;
}

/** Answers gets that share a request. A key that is refused has a refusal of its own, under `messageId/index`. */
async function answerEachKey(
  context: ReadContext,
  empty: EmptyResponse,
  keys: readonly string[],
  sections: Section[],
): Promise<void> {
  const { access, bounds, sender } = context;
  const { messageId } = empty;
  const mayBeRefused = !access.seesAll || context.state.stored.table.variantKeys.size > 0 ||
    sections.some(({ document, records }) => !records.every((each) => bounds.surelyFits(document, each)));
  if (mayBeRefused) {
    const outcomes = await Promise.allSettled(keys.map(async (key) => {
      const under = sections.map(({ document, records }) => ({
        document,
        records: records.filter((each) => each.key === key),
      }));
      const readable = await readableUnder(access, key, under);
      for (const { document, records } of readable) {
        records.forEach(refuseVariant);
        for (const record of records) checkSize(context, empty, { count: 1, bytes: wireBytes(document, record) });
      }
      return readable;
    }));
    const allowed = outcomes.flatMap((outcome, index) =>
      outcome.status === "fulfilled" ? outcome.value : (sender.refuse(outcome.reason, `${messageId}/${index}`), [])
    );
    sections = sections.map(({ document }) => (
      { document, records: [...new Set(allowed.flatMap((each) => each.document === document ? each.records : []))] }
    ));
  }
  await sendParts(context, messageId, sections);
  sendSmall(context, empty, []);
}

async function answerMany(
  context: ReadContext,
  messageId: string,
  documents: readonly AnyDocument[],
  keys: readonly string[] | undefined,
  shard: Shard | undefined,
): Promise<void> {
  const { state, access, sender, share, gate } = context;
  const isFollower = shard !== undefined && !keys && sender.readsParts;
  const sizeNow = access.seesAll && !keys && !shard ? await state.snapshots.sizer(documents) : undefined;
  if (sizeNow) checkSize(context, emptyResponse(messageId), sizeNow());
  const capture = (): Section[] => state.snapshots.capture(documents, keys);
  const select = async (sections: Section[]): Promise<Section[]> => {
    const owned: Section[] = [];
    for (const { document, records } of sections) {
      const parts: Section["records"][] = [];
      await share.inSteps(records, (some) => parts.push(ownedPart(state, shard!, { document, records: some }).records));
      owned.push({ document, records: parts.flat() });
    }
    return owned;
  };
  const sendOnce = async (sections: Section[]): Promise<void> => {
    const [empty, size] = [emptyResponse(messageId, shard), sizeNow?.()];
    await sendBounded(context, empty, await readableAmong(context, shard ? await select(sections) : sections), size);
  };
  // However long the records take, the follower is left at a position that the log still has.
  const sendToFollower = async (sections: Section[]): Promise<void> => {
    using delivered = new DeliveredKeys(context);
    using missed = new MissedChanges(
      context,
      ({ document, key }) => documents.includes(document) && state.shards.owner(document, key) === shard,
    );
    let empty = emptyResponse(messageId, shard);
    await sendParts(context, messageId, await delivered.admit(await select(sections)));
    for (let round = 0; round < MAX_AMENDMENTS && missed.bytes > state.settings.maxHistoryBytes / 4; round++) {
      empty = emptyResponse(messageId, shard);
      await sendParts(context, messageId, await delivered.amend(missed.take()));
    }
    sendSmall(context, empty, []);
  };
  const { sent } = await startSnapshot(context, keys ? [] : documents, capture, isFollower ? sendToFollower : sendOnce);
  await (isFollower ? gate.stream(sent, messageId) : sent);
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
  state.stored.closed.throwIfAborted();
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
  const changes = shard.log.after(afterSequence, limit > 0 ? Math.min(limit, MAX_LOG_ENTRIES) : DEFAULT_LOG_ENTRIES);
  if (!changes) return answer([], "compacted_history");
  changes.length = bounds.countFitting(changes);
  // A log may have no gap, so a peer that may not read an entry gets past it by way of a snapshot.
  if (!access.seesAll && (await access.verdicts(changes)).includes(false)) return answer([], "compacted_history");
  return answer(changes.map((change, index) => toEntry(shard, change, afterSequence + index + 1)));
}
