/** Snapshots as a client asks for them and reads them. */

import type { RawDocumentRecord } from "../contracts/documents.ts";
import type { CultNetMessage } from "../contracts/message.ts";
import { type BuildRequest, expectAnswer } from "./client_link.ts";
import { fromInline } from "./wire_documents.ts";

/** A request for the records that pass both filters. */
export function snapshotRequest(schemaIds: string[] | undefined, recordKeys: string[] | undefined): BuildRequest {
  return (messageId) => ({ schemaVersion: "cultnet.snapshot_request.v0", messageId, schemaIds, recordKeys });
}

/** The records in the answer to one. */
export function recordsIn(answer: CultNetMessage): RawDocumentRecord[] {
  if (answer.schemaVersion === "cultnet.snapshot_response.v0") return answer.documents.map(fromInline);
  return expectAnswer(answer, "cultnet.snapshot_response_raw.v0").documents;
}
