/** Commits on their way to subscribers. Whatever several subscribers need of one is worked out, and kept, once. */

import type { AnyDocument } from "../../cache/document.ts";
import type { Row } from "../../cache/row.ts";
import type { RowChange } from "../../cache/stored_view.ts";
import { encodeCultNetMessage } from "../../contracts/message.ts";
import type { ChangeKind } from "../../contracts/messages/subscription.ts";
import { toWire } from "../wire_documents.ts";
import { sizeOf } from "./shard_log.ts";

/** Which records a subscription selects. */
export interface Filter {
  readonly documents: readonly AnyDocument[];
  readonly keys: ReadonlySet<string> | undefined;
  /** Set if it depends on the records' values. */
  readonly test: ((row: Row) => boolean) | undefined;
  /** The same for filters that select the same. One that names keys has none, since few others would share it. */
  readonly identity: string | undefined;
}

/** What a place in an {@linkcode Excerpt} costs. */
const BYTES_PER_PLACE = 16;

let changeCount = 0;

/** One change. Subscribers that get the same message share its bytes. */
export class OutgoingChange {
  readonly number: number = ++changeCount;
  /** How many excerpts that wait have it. */
  keepers = 0;
  #last: { subscriptionId: string; kind: ChangeKind; first: number; count: number; frame: Uint8Array } | undefined;

  constructor(readonly change: Pick<RowChange, "document" | "key" | "record" | "previous">) {}

  /** What keeping it costs. */
  get bytes(): number {
    return sizeOf(this.change.key, this.change.record);
  }

  /** The message that tells one subscription, which gets `count` changes of this commit from the one numbered `first`. */
  frame(subscriptionId: string, kind: ChangeKind, first: number, count: number): Uint8Array {
    const last = this.#last;
    if (last?.subscriptionId === subscriptionId && last.kind === kind && last.first === first && last.count === count) {
      return last.frame;
    }
    const { document, key, record } = this.change;
    const isRemoved = kind === "removed";
    const frame = encodeCultNetMessage({
      schemaVersion: "cultnet.database_change_raw.v0",
      messageId: `change-${this.number}`,
      subscriptionId,
      changeKind: kind,
      document: isRemoved ? undefined : toWire(document, record!),
      recordKey: isRemoved ? key : undefined,
      schemaId: isRemoved ? document.schemaId : undefined,
      commitId: count > 1 ? `change-${first}` : undefined,
      commitCount: count > 1 ? count : undefined,
    });
    this.#last = { subscriptionId, kind, first, count, frame };
    return frame;
  }
}

/** The changes of one commit that a subscription is told of, each as what it is to that subscription. */
export class Excerpt {
  readonly changes: OutgoingChange[] = [];
  readonly kinds: ChangeKind[] = [];
  bytes = 0;
  #keepers = 0;

  /** Adds a change, unless the subscription has the record neither before nor after it. */
  add(change: OutgoingChange, had: boolean, has: boolean): void {
    if (!had && !has) return;
    this.changes.push(change);
    this.kinds.push(!has ? "removed" : had ? "updated" : "added");
    this.bytes += change.bytes;
  }

  /** The message for one of its changes. */
  frame(index: number, subscriptionId: string): Uint8Array {
    const { changes } = this;
    return changes[index].frame(subscriptionId, this.kinds[index], changes[0].number, changes.length);
  }

  /** Notes that one more or one fewer subscription keeps it, and gives the memory that this takes or frees. */
  keep(by: 1 | -1): number {
    const turning = by > 0 ? 1 : 0;
    if ((this.#keepers += by) !== turning) return 0;
    let bytes = BYTES_PER_PLACE * this.changes.length;
    for (const change of this.changes) if ((change.keepers += by) === turning) bytes += change.bytes;
    return by * bytes;
  }
}

/** One commit. */
export class OutgoingCommit {
  readonly #changes: OutgoingChange[];
  readonly #excerpts = new Map<string | undefined, Excerpt>();
  /** How many changes have been held against a filter. */
  tested = 0;

  /** Commits are numbered upwards. */
  constructor(changes: readonly RowChange[], readonly number: number) {
    this.#changes = changes.map((change) => new OutgoingChange(change));
  }

  /** The changes to records that a filter selects, or selected until now. */
  excerpt({ documents, keys, test, identity }: Filter): Excerpt {
    const known = this.#excerpts.get(identity);
    if (known) return known;
    const excerpt = new Excerpt();
    for (const outgoing of this.#changes) {
      const { document, key, record, previous } = outgoing.change;
      if (!documents.includes(document) || keys?.has(key) === false) continue;
      const had = previous !== undefined && (!test || test(previous));
      excerpt.add(outgoing, had, record !== undefined && (!test || test(record)));
    }
    this.tested += this.#changes.length;
    if (identity !== undefined) this.#excerpts.set(identity, excerpt);
    return excerpt;
  }
}
