import type { AnyDocument } from "../../cache/document.ts";
import { quoted } from "../../internal/printable.ts";
import type { ChangeKind } from "../../contracts/messages/subscription.ts";
import type { Subscriber } from "./fan_out.ts";
import type { OutgoingChange } from "./outgoing_change.ts";
import type { PeerSubscriptions } from "./peer_subscriptions.ts";
import type { RecordName } from "./read_access.ts";
import { Refused } from "../../error/refused.ts";
import { sizeOf } from "./shard_log.ts";
import type { Row } from "../../cache/row.ts";

/** Which records a subscription selects. */
export interface Filter {
  readonly documents: readonly AnyDocument[];
  readonly keys: ReadonlySet<string> | undefined;
  /** Set if it depends on the records' values. */
  readonly test?: ((row: Row) => boolean) | undefined;
}

/** A change to a record that a subscription selects, or selected until now. */
interface Relevant {
  readonly outgoing: OutgoingChange;
  readonly wasSelected: boolean;
  readonly isSelected: boolean;
}

/** Sends one peer every change to the records that it selects, in order. */
export class ServerSubscription implements Subscriber {
  /** Under a hook, the keys that the peer has. It is told of no other removal, which would give a key away. */
  readonly #delivered = new Map<AnyDocument, Set<string>>();
  /** The work that has to wait: for the snapshot to be sent, or for a hook. */
  #waiting: Promise<void> | undefined;
  #isEnded = false;

  constructor(
    readonly owner: PeerSubscriptions,
    readonly id: string,
    readonly messageId: string,
    readonly filter: Filter,
    readonly filterBytes: number,
  ) {}

  /** Those of the records selected at the start that the peer may read, which it is then taken to have. */
  async admitInitial<T extends RecordName>(selected: T[]): Promise<T[]> {
    const { access } = this.owner.context;
    if (access.seesAll) return selected;
    const readable = await access.filter(selected);
    for (const { document, key } of readable) this.#deliveredOf(document).add(key);
    return readable;
  }

  /** Holds back the changes until the snapshot has been sent. */
  holdUntil(work: Promise<void>): void {
    const waiting = this.#waiting = work.then(() => {
      if (this.#waiting === waiting) this.#waiting = undefined;
    });
  }

  committed(commit: readonly OutgoingChange[]): boolean {
    const relevant = this.#isEnded ? [] : this.#relevantAmong(commit);
    if (relevant.length > 0) this.#enqueue(relevant);
    return relevant.length > 0;
  }

  end(): void {
    this.#isEnded = true;
    this.owner.context.state.subscribers.delete(this);
  }

  #deliveredOf(document: AnyDocument): Set<string> {
    return this.#delivered.getOrInsertComputed(document, () => new Set());
  }

  #enqueue(relevant: Relevant[]): void {
    const { owner } = this;
    const { maxSubscriberBytes } = owner.context.state.settings;
    if (owner.backlogBytes > maxSubscriberBytes) {
      const reason = `more than maxSubscriberBytes (${maxSubscriberBytes}) of changes wait for this peer`;
      return this.#fail(new Refused(`Subscription ${quoted(this.id)} has been ended: ${reason}`));
    }
    let bytes = 0;
    for (const { outgoing: { change } } of relevant) bytes += sizeOf(change.key, change.record) + this.id.length;
    owner.backlogBytes += bytes;
    if (!this.#waiting && owner.context.access.seesAll) return this.#send(relevant, bytes);
    const checked = Promise.resolve(this.#waiting).then(() => this.#isEnded ? [] : this.#authorise(relevant));
    this.holdUntil(checked.catch((error) => (this.#fail(error), [])).then((allowed) => this.#send(allowed, bytes)));
  }

  #fail(reason: unknown): void {
    if (this.#isEnded) return;
    this.owner.end(this.id);
    this.owner.sender.refuse(reason, this.messageId);
  }

  #relevantAmong(commit: readonly OutgoingChange[]): Relevant[] {
    const { documents, keys, test } = this.filter;
    const relevant: Relevant[] = [];
    for (const outgoing of commit) {
      const { document, key, record, previous } = outgoing.change;
      if (!documents.includes(document) || keys?.has(key) === false) continue;
      const wasSelected = previous !== undefined && (!test || test(previous));
      const isSelected = record !== undefined && (!test || test(record));
      if (wasSelected || isSelected) relevant.push({ outgoing, wasSelected, isSelected });
    }
    return relevant;
  }

  /** The same changes as this peer may see them. */
  async #authorise(relevant: Relevant[]): Promise<Relevant[]> {
    const { access } = this.owner.context;
    if (access.seesAll) return relevant;
    const verdicts = await access.verdicts(relevant.map(({ outgoing }) => outgoing.change));
    return relevant.flatMap(({ outgoing, isSelected: matches }, index) => {
      const { document, key } = outgoing.change;
      const delivered = this.#deliveredOf(document);
      const [wasSelected, isSelected] = [delivered.delete(key), matches && verdicts[index]];
      if (isSelected) delivered.add(key);
      return wasSelected || isSelected ? [{ outgoing, wasSelected, isSelected }] : [];
    });
  }

  /** Sends one commit's changes, and takes `bytes` off the backlog once the connection has them. */
  #send(relevant: readonly Relevant[], bytes: number): void {
    const { owner } = this;
    const commitCount = relevant.length;
    const tag = commitCount > 1 ? { commitId: relevant[0].outgoing.id, commitCount } : undefined;
    try {
      for (const { outgoing, wasSelected, isSelected } of this.#isEnded ? [] : relevant) {
        const kind: ChangeKind = !isSelected ? "removed" : wasSelected ? "updated" : "added";
        owner.sender.sendFrame(outgoing.frame(this.id, kind, tag));
      }
    } catch (error) {
      this.#fail(error);
    }
    void owner.sender.queued.then(() => owner.backlogBytes -= bytes);
  }
}
