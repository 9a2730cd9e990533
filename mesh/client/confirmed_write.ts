/** One write on one link, which ends as stored, refused or unconfirmed. */

import type { Codec } from "../../cache/codec/create.ts";
import type { AnyDocument } from "../../cache/document.ts";
import type { DocumentDeleteMessage, DocumentPutMessage } from "../../contracts/messages/documents.ts";
import { CultNetPeerError, UnconfirmedWriteError } from "../../error/request.ts";
import { sleep } from "../../internal/timers.ts";
import { lists } from "../identity.ts";
import { type ClientLink, expectAnswer } from "./link.ts";
import { recordsIn, snapshotRequest } from "./reads.ts";
import type { Deadline } from "../deadline.ts";
import type { Request } from "./pending_requests.ts";
import { requestIds } from "../wire_documents.ts";

/** A put or a delete. It is given its `messageId` when it is sent. */
export type WriteMessage = DocumentPutMessage | DocumentDeleteMessage;

/** Starts the id of a write that left before the server's hello came. A Cultwire server has it sent again, with terms. */
export const EARLY_ID = "cultwire-early-";

/** A forwarded write shows up late, so it is read back more than once. */
const READ_BACK_DELAYS_MS = [0, 50, 150, 300];

/** What a write is about, as its receipt says it. */
export function subjectOf(write: WriteMessage): { operation: "put" | "delete"; schemaId: string; recordKey: string } {
  const { schemaId, recordKey } = "document" in write ? write.document : write;
  return { operation: "document" in write ? "put" : "delete", schemaId, recordKey };
}

function sendsReceipts(link: ClientLink): boolean {
  return lists(link.peerHello, "cultnet.write_admitted.v0");
}

function isSameBytes(a: Uint8Array, b: Uint8Array): boolean {
  return a.length === b.length && a.every((byte, index) => byte === b[index]);
}

/** C# encodes payloads afresh, so bytes that differ may hold the same value. */
function isSameValue(document: AnyDocument | undefined, sent: Uint8Array, stored: Uint8Array): boolean {
  if (isSameBytes(sent, stored)) return true;
  if (!document) return false;
  const { decode, encode } = document.codec as Codec<unknown>;
  const [ours, theirs] = [decode(sent), decode(stored)];
  return !ours.readOnly && isSameBytes(encode(ours.value), encode(theirs.value));
}

/** Stands in for the receipt that an older server does not send. */
async function readBack(
  link: ClientLink,
  request: Request,
  write: WriteMessage,
  document?: AnyDocument,
): Promise<void> {
  const { requests } = link;
  const subject = subjectOf(write);
  const schemaIds = document ? requestIds(document) : [subject.schemaId];
  let reason = "the server does not show it";
  try {
    for (const delayMs of READ_BACK_DELAYS_MS) {
      if (delayMs > 0) await sleep(delayMs);
      if (!requests.has(request) || sendsReceipts(link)) return;
      const answer = await link.read(snapshotRequest(schemaIds, [subject.recordKey]), request.deadline);
      const stored = recordsIn(answer).find(({ recordKey }) => recordKey === subject.recordKey);
      if ("document" in write ? stored && isSameValue(document, write.document.payload, stored.payload) : !stored) {
        requests.settle(request.id, { schemaVersion: "cultnet.write_admitted.v0", messageId: request.id, ...subject });
        return;
      }
    }
  } catch (error) {
    reason = `reading it back failed (${(error as Error).message})`;
  }
  requests.abandon(request, new Error(reason, request.suspect && { cause: request.suspect }));
}

/** Resolves once the write is known to be stored. Any rejection but `UnconfirmedWriteError` means that it is not. */
export async function confirmedWrite(
  link: ClientLink,
  write: WriteMessage,
  document: AnyDocument | undefined,
  deadline: Deadline,
): Promise<void> {
  let sent = false;
  const id = link.peerHello ? undefined : EARLY_ID + deadline.order;
  try {
    const answer = await link.write((messageId) => ({ ...write, messageId }), deadline, id, (request) => {
      sent = true;
      if (!sendsReceipts(link)) void readBack(link, request, write, document);
    });
    expectAnswer(answer, "cultnet.write_admitted.v0");
  } catch (error) {
    if (!sent || error instanceof CultNetPeerError) throw error;
    throw new UnconfirmedWriteError(subjectOf(write).recordKey, error);
  }
}
