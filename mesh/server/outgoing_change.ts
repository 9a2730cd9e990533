import { encodeCultNetMessage } from "../../contracts/message.ts";
import type { ChangeKind } from "../../contracts/messages/subscription.ts";
import { toWire } from "../wire_documents.ts";
import type { RowChange } from "../../cache/stored_view.ts";

/** The commit that a change is part of, for a subscriber that is sent more than one change of it. */
export interface CommitTag {
  readonly commitId: string;
  readonly commitCount: number;
}

/** One change on its way to any number of subscribers. Those that get the same message share its bytes. */
export class OutgoingChange {
  #last: { subscriptionId: string; kind: ChangeKind; tag: CommitTag | undefined; frame: Uint8Array } | undefined;

  constructor(readonly change: RowChange, readonly id: string) {}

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
