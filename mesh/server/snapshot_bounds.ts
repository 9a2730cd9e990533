/** The bounds on what a server answers with. An answer over one is refused, never cut short. */

import type { RawRecord } from "../../cache/document.ts";
import { quoted } from "../../internal/printable.ts";
import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import { type CultNetMessage, encodeCultNetMessage } from "../../contracts/message.ts";
import * as refusals from "../../error/refusals.ts";
import type { RecordName } from "./read_access.ts";
import { Refused } from "../../error/refused.ts";

/** More than an answer takes besides its records, and than a record takes besides its names and payload. */
const ENVELOPE_BYTES = 1024;

/** The most that a record can take in an answer. */
function mostBytes(schemaId: string, name: string, key: string, payload: Uint8Array | undefined): number {
  return ENVELOPE_BYTES + 3 * (schemaId.length + name.length + key.length) + (payload?.length ?? 0);
}

/** The bounds on one connection. */
export class SnapshotBounds {
  constructor(readonly maxSnapshotBytes: number, readonly maxSnapshotDocuments: number) {}

  /** Refuses a snapshot of so many records. */
  checkCount(documentCount: number): void {
    const { maxSnapshotDocuments } = this;
    if (documentCount <= maxSnapshotDocuments) return;
    throw new Refused(
      `The snapshot has ${documentCount} documents, over maxSnapshotDocuments (${maxSnapshotDocuments})`,
      refusals.snapshotDocumentLimitExceeded({ documentCount, maxSnapshotDocuments }),
    );
  }

  /** Refuses an answer of this size, or returns the size. */
  checkBytes(responseBytes: number): number {
    const { maxSnapshotBytes } = this;
    if (responseBytes <= maxSnapshotBytes) return responseBytes;
    throw new Refused(
      `The snapshot takes ${responseBytes} bytes, over maxSnapshotBytes (${maxSnapshotBytes})`,
      refusals.snapshotByteLimitExceeded({ responseBytes, maxSnapshotBytes }),
    );
  }

  /** Encodes an answer that holds records. */
  encode(response: CultNetMessage): Uint8Array {
    const frame = encodeCultNetMessage(response);
    this.checkBytes(frame.length);
    return frame;
  }

  /** Whether an answer could hold this record, whatever else it says. */
  surelyFits({ schemaId, name }: RecordName["document"], { key, payload }: RawRecord): boolean {
    return ENVELOPE_BYTES + mostBytes(schemaId, name, key, payload) <= this.maxSnapshotBytes;
  }

  /** How many of these records to put in an answer that may stop anywhere. It is at least one. */
  countFitting(records: readonly (RecordName & { readonly record: RawRecord | undefined })[]): number {
    let room = this.maxSnapshotBytes - ENVELOPE_BYTES;
    const firstOver = records.findIndex(({ document: { schemaId, name }, key, record }) => {
      room -= mostBytes(schemaId, name, key, record?.payload);
      return room < 0;
    });
    return Math.min(firstOver < 0 ? records.length : Math.max(firstOver, 1), this.maxSnapshotDocuments);
  }

  /** Refuses a record that no snapshot could return. */
  checkServable(record: RawDocumentRecord): void {
    const { maxSnapshotBytes } = this;
    const { schemaId, schemaName = "", recordKey, payload } = record;
    if (ENVELOPE_BYTES + mostBytes(schemaId, schemaName, recordKey, payload) <= maxSnapshotBytes) return;
    const schemaVersion = "cultnet.snapshot_response_raw.v0";
    const responseBytes = encodeCultNetMessage({ schemaVersion, messageId: "0", documents: [record] }).length;
    if (responseBytes <= maxSnapshotBytes) return;
    const reason = `it takes ${responseBytes} bytes, over maxSnapshotBytes (${maxSnapshotBytes})`;
    throw new Refused(
      `No snapshot could return ${quoted(recordKey)}: ${reason}`,
      refusals.documentUnservable({ responseBytes, maxSnapshotBytes }),
    );
  }
}
