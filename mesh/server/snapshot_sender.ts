/** Sends a snapshot of any size: in steps, as fast as the peer reads it, and within the budget. */

import type { AnyDocument, RawRecord } from "../../cache/document.ts";
import { encodeCultNetMessage } from "../../contracts/message.ts";
import { RawDocument, type SnapshotResponseMessage } from "../../contracts/messages/documents.ts";
import { refuseVariant, toWire } from "../wire_documents.ts";
import { UNWANTED } from "./peer_sender.ts";
import type { ReadContext } from "./reads.ts";
import { countRecords, measure, type Section, type WireSize } from "./snapshot_source.ts";

/** Within the least share of the budget, and within the buffer that an encoder keeps. */
export const PART_BYTES = 60 * 1024;
/** More than a record takes in a part besides its key and payload. */
const HEADER_BYTES = 64;
/** What a place in a list of records costs. */
export const BYTES_PER_LISTED = 16;

/** How many snapshots are being sent from each list. */
const readers = new WeakMap<readonly RawRecord[], number>();

/** The answer to a snapshot request, before its records are put in. */
export type EmptyResponse = Omit<SnapshotResponseMessage, "documents">;

function unsharedBytes(sections: readonly Section[]): number {
  return BYTES_PER_LISTED * countRecords(sections.filter(({ records }) => !readers.get(records)));
}

/**
 * Calls `capture` once there is memory for what it gives, and `send` at that same moment. It resolves then, with the
 * promise of `send`. If it lists whole types, naming them saves making lists that there is no room to keep.
 */
export async function startSnapshot(
  { state, sender, share }: ReadContext,
  wholeTypes: readonly AnyDocument[],
  capture: () => Section[],
  send: (sections: Section[]) => Promise<void>,
): Promise<{ readonly count: number; readonly sent: Promise<void> }> {
  const { budget } = sender;
  const keep = (sections: readonly Section[], by: 1 | -1): void => {
    for (const { records } of sections) {
      const before = readers.get(records) ?? 0;
      readers.set(records, before + by);
      if (before === 0 || before + by === 0) budget.countShared(by * BYTES_PER_LISTED * records.length);
      sender.sharedBytes += by * BYTES_PER_LISTED * records.length;
    }
  };
  const tryStart = (granted: number) => {
    const expected = Math.min(BYTES_PER_LISTED * state.snapshots.unlisted(wholeTypes), budget.maxBytes / 4);
    if (expected > 2 * granted && !sender.hasRoom(expected)) return expected;
    const sections = capture();
    const wanted = Math.min(unsharedBytes(sections), budget.maxBytes / 4);
    if (wanted > 2 * granted && !sender.hasRoom(wanted)) return wanted;
    keep(sections, 1);
    return { count: countRecords(sections), sent: send(sections).finally(() => keep(sections, -1)) };
  };
  let started = await share.step(() => tryStart(0));
  while (typeof started === "number") {
    const wanted = started;
    started = await sender.withRoom(wanted, () => share.step(() => tryStart(wanted)));
  }
  return started;
}

/** Sends records ahead of the answer with this id, for as long as they are wanted. */
export async function sendParts(
  { sender, share, bounds }: ReadContext,
  messageId: string,
  sections: readonly Section[],
  isWanted: () => boolean = () => true,
): Promise<void> {
  for (const { document: { schemaId, name }, records, removedKeys: removed } of sections) {
    const schemaName = name === schemaId ? undefined : name;
    const maxBytes = Math.min(PART_BYTES, bounds.maxSnapshotBytes) -
      3 * (HEADER_BYTES + messageId.length + schemaId.length + name.length);
    let [recordsSent, removalsSent] = [0, 0];
    const sendPart = (): void => {
      if (!isWanted()) throw UNWANTED;
      const keys: string[] = [], stamps: string[] = [], payloads: Uint8Array[] = [], removedKeys: string[] = [];
      let bytes = 0;
      const fits = (size: number): boolean => (bytes += size) === size || bytes <= maxBytes;
      for (; recordsSent < records.length; recordsSent++) {
        refuseVariant(records[recordsSent]);
        const { key, storedAt, payload } = records[recordsSent];
        if (!fits(HEADER_BYTES + 3 * key.length + payload.length)) break;
        keys.push(key);
        stamps.push(storedAt);
        payloads.push(payload);
      }
      while (removed && removalsSent < removed.length && fits(HEADER_BYTES + 3 * removed[removalsSent].length)) {
        removedKeys.push(removed[removalsSent++]);
      }
      const part = {
        messageId,
        schemaId,
        schemaName,
        recordKeys: keys,
        stamps,
        payloads,
        removedKeys: removed && removedKeys,
      };
      sender.sendFrame(bounds.encode({ schemaVersion: "cultwire.snapshot_part.v0", ...part }));
    };
    while (recordsSent < records.length || removalsSent < (removed?.length ?? 0)) {
      await sender.withRoom(PART_BYTES, () => share.step(sendPart));
    }
  }
}

/** Sends an answer that holds few records and few bytes. */
export function sendSmall({ sender, bounds }: ReadContext, empty: EmptyResponse, sections: readonly Section[]): void {
  bounds.checkCount(countRecords(sections));
  const documents = [];
  for (const { document, records } of sections) for (const record of records) documents.push(toWire(document, record));
  const { schemaVersion, messageId, shardId, shardEpoch, shardLogSequence } = empty;
  sender.sendFrame(bounds.encode({ schemaVersion, messageId, documents, shardId, shardEpoch, shardLogSequence }));
}

/** Whether some records may be sent at once, without waiting for memory or for a turn. */
export function isSmall(sections: readonly Section[]): boolean {
  let bytes = 0;
  for (const { records } of sections) {
    for (const { key, payload } of records) if ((bytes += 256 + key.length + payload.length) > PART_BYTES) return false;
  }
  return true;
}

/** The size of the one frame that would hold an answer. It refuses an answer that is over a bound. */
export function checkSize({ bounds }: ReadContext, empty: EmptyResponse, { count, bytes }: WireSize): number {
  bounds.checkCount(count);
  const headerGrowth = count < 16 ? 0 : count < 0x10000 ? 2 : 4;
  return bounds.checkBytes(encodeCultNetMessage({ ...empty, documents: [] }).length + headerGrowth + bytes);
}

/** Sends an answer that has to be within the bounds. `size` saves measuring it. */
export async function sendBounded(
  context: ReadContext,
  empty: EmptyResponse,
  sections: readonly Section[],
  size?: WireSize,
): Promise<void> {
  const { sender, share } = context;
  if (isSmall(sections)) return sendSmall(context, empty, sections);
  const frameBytes = checkSize(context, empty, size ?? await measure(sections, share));
  if (sender.readsParts) {
    await sendParts(context, empty.messageId, sections);
    return sendSmall(context, empty, []);
  }
  // The connection copies the frame.
  await sender.withRoom(
    2 * frameBytes,
    async () => sender.sendFrame(await encodeWhole(context, empty, sections, frameBytes)),
  );
}

/** The answer as one frame, which is all that other runtimes read. */
async function encodeWhole(
  { share }: ReadContext,
  empty: EmptyResponse,
  sections: readonly Section[],
  frameBytes: number,
): Promise<Uint8Array> {
  const { schemaVersion, messageId } = empty;
  const envelope = encodeCultNetMessage({ ...empty, documents: [] });
  // Without the shard's position, the empty list is the last byte.
  let at = encodeCultNetMessage({ schemaVersion, messageId, documents: [] }).length - 1;
  const tail = envelope.subarray(at + 1);
  const frame = new Uint8Array(frameBytes);
  frame.set(envelope.subarray(0, at));
  const append = (bytes: ArrayLike<number>): void => {
    frame.set(bytes, at);
    at += bytes.length;
  };
  const count = countRecords(sections);
  const low = [count >> 8, count];
  append(count < 16 ? [0x90 | count] : count < 0x10000 ? [0xdc, ...low] : [0xdd, count >> 24, count >> 16, ...low]);
  for (const { document, records } of sections) {
    await share.inSteps(records, (some) => some.forEach((each) => append(RawDocument.encode(toWire(document, each)))));
  }
  append(tail);
  return frame;
}
