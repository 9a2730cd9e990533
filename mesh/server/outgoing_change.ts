import { encodeCultNetMessage } from "../../contracts/message.ts";
import type { ChangeKind } from "../../contracts/messages/subscription.ts";
import { describeRecord, type RecordFacts } from "./selection_row.ts";
import type { ServedChange } from "./shard_log.ts";
import { toWire } from "../wire_documents.ts";

/** The commit that a change is part of, for a subscriber that is sent more than one change of it. */
export interface CommitTag {
  readonly commitId: string;
  readonly commitCount: number;
}

/** One change on its way to any number of subscribers. What they need of it is worked out once. */
export class OutgoingChange {
  #facts: RecordFacts | undefined;
  #previousFacts: RecordFacts | undefined;
  #last: { subscriptionId: string; kind: ChangeKind; tag: CommitTag | undefined; frame: Uint8Array } | undefined;

  constructor(readonly change: ServedChange, readonly id: string) {}

  /** What selections ask about the record now, unless it was removed. */
  get facts(): RecordFacts | undefined {
    const { document, record } = this.change;
    return this.#facts ??= record && describeRecord(document, record);
  }

  /** The same about the record before, unless it was added. */
  get previousFacts(): RecordFacts | undefined {
    const { document, previous } = this.change;
    return this.#previousFacts ??= previous && describeRecord(document, previous);
  }

  /** The message that tells one subscription. */
  frame(subscriptionId: string, kind: ChangeKind, tag: CommitTag | undefined): Uint8Array {
    const last = this.#last;
    const isSameTag = last?.tag?.commitId === tag?.commitId && last?.tag?.commitCount === tag?.commitCount;
    if (last?.subscriptionId === subscriptionId && last.kind === kind && isSameTag) return last.frame;
    const { document, key, record } = this.change;
    const frame = encodeCultNetMessage({
      schemaVersion: "cultnet.database_change_raw.v0",
      messageId: this.id,
      subscriptionId,
      changeKind: kind,
      ...kind === "removed" ? { recordKey: key, schemaId: document.schemaId } : { document: toWire(document, record!) },
      ...tag,
    });
    this.#last = { subscriptionId, kind, tag, frame };
    return frame;
  }
}
