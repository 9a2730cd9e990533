import { CultNetMessageError } from "../../contracts/message.ts";
import type { RawDocumentRecord, SnapshotResponseMessage } from "../../contracts/messages/documents.ts";
import type { SnapshotPartMessage } from "../../contracts/messages/snapshot_part.ts";
import { messageInvalid } from "../../error/refusals.ts";
import type { CultNetPeerError } from "../../error/request.ts";

/** An answer with all that came ahead of it. */
export interface JoinedSnapshot extends SnapshotResponseMessage {
  /** For a request with `perKey`, the refusal of each key that has one, by its place in the request. */
  readonly refusals?: ReadonlyMap<number, CultNetPeerError>;
}

/** Gathers what a server sends ahead of one answer. */
export class SnapshotParts {
  refusals: Map<number, CultNetPeerError> | undefined;
  readonly #records: RawDocumentRecord[] = [];
  /** By schema id and key, what amendments have made of a record. */
  readonly #amended = new Map<string, Map<string, RawDocumentRecord | undefined>>();

  /** Takes a part. It throws if that is malformed. */
  add({ schemaId, schemaName, recordKeys: keys, stamps, payloads, removedKeys }: SnapshotPartMessage): void {
    if (stamps.length !== keys.length || payloads.length !== keys.length) {
      throw new CultNetMessageError(
        "Cannot use a part whose lists differ in length",
        messageInvalid({ field: "recordKeys" }),
      );
    }
    const amended = removedKeys && this.#amended.getOrInsert(schemaId, new Map());
    for (let index = 0; index < keys.length; index++) {
      const record: RawDocumentRecord = {
        schemaId,
        recordKey: keys[index],
        storedAt: stamps[index],
        payloadEncoding: "messagepack",
        payload: payloads[index],
      };
      if (schemaName !== undefined) record.schemaName = schemaName;
      if (amended) amended.set(record.recordKey, record);
      else this.#records.push(record);
    }
    for (const key of removedKeys ?? []) amended!.set(key, undefined);
  }

  /** The answer as it would have been in one message. */
  join(answer: SnapshotResponseMessage): JoinedSnapshot {
    let documents = this.#records;
    for (const [id, amended] of this.#amended) {
      documents = documents.filter(({ schemaId, recordKey }) => schemaId !== id || !amended.has(recordKey));
      for (const record of amended.values()) if (record) documents.push(record);
    }
    for (const record of answer.documents) documents.push(record);
    return { ...answer, documents, ...this.refusals && { refusals: this.refusals } };
  }
}
