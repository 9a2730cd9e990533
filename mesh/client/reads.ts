/** Snapshots and pages as a client asks for them and reads them. */

import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import type { CultNetMessage } from "../../contracts/message.ts";
import type { ShardDescriptor } from "../../contracts/messages/routing.ts";
import type { Selection, SelectionResponseMessage } from "../../contracts/messages/selection.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { lists } from "../identity.ts";
import { type BuildRequest, type ClientLink, expectAnswer } from "./link.ts";
import type { JoinedSnapshot } from "./snapshot_parts.ts";
import { fromInline } from "../wire_documents.ts";

/** A request for the records that pass both filters. */
export function snapshotRequest(schemaIds: string[] | undefined, recordKeys: string[] | undefined): BuildRequest {
  return (messageId) => ({ schemaVersion: "cultnet.snapshot_request.v0", messageId, schemaIds, recordKeys });
}

/** The records in the answer to one. */
export function recordsIn(answer: CultNetMessage): RawDocumentRecord[] {
  if (answer.schemaVersion === "cultnet.snapshot_response.v0") return answer.documents.map(fromInline);
  return expectAnswer(answer, "cultnet.snapshot_response_raw.v0").documents;
}

/** The record or the refusal of each key that has either. */
export type KeyOutcomes = ReadonlyMap<string, RawDocumentRecord | CultNetPeerError>;

/** Whether the server has said that it sends parts, and can answer each key of a request by itself. */
export function sendsParts(link: ClientLink | undefined): boolean {
  return lists(link?.peerHello, "cultwire.snapshot_part.v0");
}

/** A request for some gets. */
export function eachKeyRequest(
  link: ClientLink | undefined,
  schemaIds: string[],
  recordKeys: string[],
  messageId: string,
): CultNetMessage {
  const perKey = recordKeys.length > 1 && sendsParts(link) || undefined;
  return { schemaVersion: "cultnet.snapshot_request.v0", messageId, schemaIds, recordKeys, perKey };
}

/** What the answer to one says of its keys. */
export function outcomesIn(answer: CultNetMessage, keys: readonly string[]): KeyOutcomes {
  const outcomes = new Map<string, RawDocumentRecord | CultNetPeerError>();
  for (const record of recordsIn(answer)) outcomes.set(record.recordKey, record);
  for (const [index, refusal] of (answer as JoinedSnapshot).refusals ?? []) outcomes.set(keys[index], refusal);
  return outcomes;
}

/** A request for one page, of one shard if it is given. */
export function selectionRequest(selection: Selection, shard?: ShardDescriptor): BuildRequest {
  const [shardId, shardEpoch] = [shard?.shardId ?? null, shard?.epoch ?? null];
  return (messageId) => ({ schemaVersion: "cultnet.snapshot_request.v1", messageId, selection, shardId, shardEpoch });
}

/** The selection of every record, with its payload. */
export const EVERYTHING: Selection = {
  schemas: null,
  keys: null,
  fields: null,
  cites: null,
  cited: null,
  projection: "document",
  descending: false,
  limit: null,
  cursor: null,
};

/** Whether a snapshot was refused for its size. */
export function isTooLarge(error: unknown): boolean {
  const code = error instanceof CultNetPeerError ? error.response.code : null;
  return code === "snapshot_byte_limit_exceeded" || code === "snapshot_document_limit_exceeded";
}

/** Whether it was, by a server that could give the same records in pages. */
export function needsPages(link: ClientLink, error: unknown): boolean {
  return isTooLarge(error) &&
    lists(link.peerHello, "cultnet.snapshot_request.v1");
}

/** Asks for the page of a selection at a cursor. */
type PageAt = (cursor: string | null) => Promise<CultNetMessage>;

/** Each page of a selection. All are of the moment at which the first was asked for. */
export async function* eachPage(pageAt: PageAt): AsyncGenerator<SelectionResponseMessage> {
  let cursor: string | null = null;
  do {
    const page: SelectionResponseMessage = expectAnswer(await pageAt(cursor), "cultnet.snapshot_response_raw.v1");
    yield page;
    cursor = page.next;
  } while (cursor !== null);
}

/** The last page of a selection, with the records of them all. */
export async function allPages(pageAt: PageAt): Promise<SelectionResponseMessage & { documents: RawDocumentRecord[] }> {
  const pages = await Array.fromAsync(eachPage(pageAt));
  return { ...pages.at(-1)!, documents: pages.flatMap((page) => page.documents ?? []) };
}
