/** The bounds on what a server answers with. An answer over one is refused, never cut short. */

import type { RawRecord } from "../../cache/document.ts";
import { quoted } from "../../internal/printable.ts";
import {
  RawDocument,
  type RawDocumentRecord,
  type SnapshotResponseMessage,
} from "../../contracts/messages/documents.ts";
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

/** The size of a response, without holding it all at once. */
function measure(response: SnapshotResponseMessage): number {
  const { documents } = response;
  const headerGrowth = documents.length < 16 ? 0 : documents.length < 0x10000 ? 2 : 4;
  const empty = encodeCultNetMessage({ ...response, documents: [] }).length;
  return documents.reduce((size, document) => size + RawDocument.encode(document).length, empty + headerGrowth);
}

/** The bounds on one connection. */
export class SnapshotBounds {
  constructor(readonly maxSnapshotBytes: number, readonly maxSnapshotDocuments: number) {}

  /** Encodes a whole snapshot. */
  encodeSnapshot(response: SnapshotResponseMessage): Uint8Array {
    const { maxSnapshotDocuments } = this;
    const documentCount = response.documents.length;
    if (documentCount > maxSnapshotDocuments) {
      throw new Refused(
        `The snapshot has ${documentCount} documents, over maxSnapshotDocuments (${maxSnapshotDocuments})`,
        refusals.snapshotDocumentLimitExceeded({ documentCount, maxSnapshotDocuments }),
      );
    }
    let payloadBytes = 0;
    for (const { payload } of response.documents) payloadBytes += payload.length;
    if (payloadBytes > this.maxSnapshotBytes) throw this.#tooLarge(measure(response));
    return this.encode(response);
  }

  /** Encodes any other answer that holds records. */
  encode(response: CultNetMessage): Uint8Array {
    const frame = encodeCultNetMessage(response);
    if (frame.length > this.maxSnapshotBytes) throw this.#tooLarge(frame.length);
    return frame;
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

  #tooLarge(responseBytes: number): Refused {
    const { maxSnapshotBytes } = this;
    return new Refused(
      `The snapshot takes ${responseBytes} bytes, over maxSnapshotBytes (${maxSnapshotBytes})`,
      refusals.snapshotByteLimitExceeded({ responseBytes, maxSnapshotBytes }),
    );
  }
}
