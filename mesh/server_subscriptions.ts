/** The subscriptions of one connection: each a snapshot, then every later change to what it selects, in order. */

import type { AnyDocument } from "../cache/document.ts";
import { quoted } from "../cache/printable.ts";
import type { ChangeKind, SelectionSubscribeMessage, SubscribeMessage } from "../contracts/subscription.ts";
import type { Notice } from "./notice.ts";
import type { Outbox } from "./outbox.ts";
import { invalidField, Refused } from "./refused.ts";
import { emptyPage, selectPage } from "./selection_page.ts";
import { compileSelection, invalidSelection, sizeOfTexts } from "./selection_query.ts";
import type { RecordFacts } from "./selection_row.ts";
import { encodeRecords, type ReadContext } from "./server_reads.ts";
import { sizeOf } from "./shard_log.ts";

interface Filter {
  readonly documents: readonly AnyDocument[];
  readonly keys: ReadonlySet<string> | undefined;
  /** Set if it depends on the records' values. */
  readonly test: ((facts: RecordFacts) => boolean) | undefined;
}

/** A change to a record that a subscription selects, or selected until now. */
interface Relevant {
  readonly notice: Notice;
  readonly wasSelected: boolean;
  readonly isSelected: boolean;
}

const MAX_ID_LENGTH = 1024;
/** How many keys one connection's filters may name, each counted by its size. */
const MAX_FILTER_BYTES = 16 * 2 ** 20;

class ServerSubscription {
  /** Under a hook, the keys that the peer has. It is told of no other removal, which would give a key away. */
  readonly delivered = new Map<AnyDocument, Set<string>>();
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

  /** Holds back the changes until the snapshot has been sent. */
  holdUntil(work: Promise<void>): void {
    const waiting = this.#waiting = work.then(() => {
      if (this.#waiting === waiting) this.#waiting = undefined;
    });
  }

  committed(notices: readonly Notice[]): void {
    const { owner } = this;
    const relevant = this.#relevantAmong(notices);
    if (relevant.length === 0) return;
    const { maxSubscriberBytes } = owner.context.state.settings;
    if (owner.backlogBytes > maxSubscriberBytes) {
      const reason = `more than maxSubscriberBytes (${maxSubscriberBytes}) of changes wait for this peer`;
      return this.#fail(new Refused(`Subscription ${quoted(this.id)} has been ended: ${reason}`));
    }
    let bytes = 0;
    for (const { notice: { change } } of relevant) bytes += sizeOf(change.key, change.record) + this.id.length;
    owner.backlogBytes += bytes;
    if (!this.#waiting && owner.context.access.seesAll) return this.#send(relevant, bytes);
    const checked = Promise.resolve(this.#waiting).then(() => this.#isEnded ? [] : this.#authorise(relevant));
    this.holdUntil(checked.catch((error) => (this.#fail(error), [])).then((allowed) => this.#send(allowed, bytes)));
  }

  end(): void {
    this.#isEnded = true;
    this.owner.context.state.subscribers.delete(this);
  }

  #fail(reason: unknown): void {
    if (this.#isEnded) return;
    this.owner.end(this.id);
    this.owner.outbox.refuse(reason, this.messageId);
  }

  #relevantAmong(notices: readonly Notice[]): Relevant[] {
    const { documents, keys, test } = this.filter;
    const relevant: Relevant[] = [];
    for (const notice of notices) {
      const { document, key, record, previous } = notice.change;
      if (!documents.includes(document) || keys?.has(key) === false) continue;
      const wasSelected = previous !== undefined && (!test || test(notice.previousFacts!));
      const isSelected = record !== undefined && (!test || test(notice.facts!));
      if (wasSelected || isSelected) relevant.push({ notice, wasSelected, isSelected });
    }
    return relevant;
  }

  /** The same changes as this peer may see them. */
  async #authorise(relevant: Relevant[]): Promise<Relevant[]> {
    const { access } = this.owner.context;
    if (access.seesAll) return relevant;
    const verdicts = await access.verdicts(relevant.map(({ notice }) => notice.change));
    return relevant.flatMap(({ notice, isSelected: matches }, index) => {
      const { document, key } = notice.change;
      const delivered = this.delivered.getOrInsert(document, new Set());
      const [wasSelected, isSelected] = [delivered.delete(key), matches && verdicts[index]];
      if (isSelected) delivered.add(key);
      return wasSelected || isSelected ? [{ notice, wasSelected, isSelected }] : [];
    });
  }

  /** Sends one commit's changes, and takes `bytes` off the backlog once the connection has them. */
  #send(relevant: readonly Relevant[], bytes: number): void {
    const { owner } = this;
    const commitCount = relevant.length;
    const tag = commitCount > 1 ? { commitId: relevant[0].notice.id, commitCount } : undefined;
    try {
      for (const { notice, wasSelected, isSelected } of this.#isEnded ? [] : relevant) {
        const kind: ChangeKind = !isSelected ? "removed" : wasSelected ? "updated" : "added";
        owner.outbox.sendFrame(notice.frame(this.id, kind, tag));
      }
    } catch (error) {
      this.#fail(error);
    }
    void owner.outbox.queued.then(() => owner.backlogBytes -= bytes);
  }
}

/** One connection's subscriptions, by id. */
export class PeerSubscriptions {
  readonly #byId = new Map<string, ServerSubscription>();
  #filterBytes = 0;
  /** The size of the changes that wait for a hook or for room in the connection's queue. */
  backlogBytes = 0;

  constructor(readonly context: ReadContext, readonly outbox: Outbox) {}

  /** Starts a subscription in place of any with its id, and sends its snapshot. */
  async start(request: SubscribeMessage | SelectionSubscribeMessage): Promise<void> {
    const { state, access, bounds } = this.context;
    const { messageId, includeSnapshot } = request;
    const id = request.subscriptionId.trim() ? request.subscriptionId : messageId;
    this.end(id);
    const query = "selection" in request ? compileSelection(request.selection, state.names) : undefined;
    if (query?.cites || query?.cited) {
      throw invalidSelection(query.cites ? "cites" : "cited", null, "A subscription cannot follow references");
    }
    const { schemaIds, recordKeys } = request as SubscribeMessage;
    const filter = query ??
      { documents: state.names.among(schemaIds), keys: recordKeys && new Set(recordKeys), test: undefined };
    const subscription = this.#admit(id, messageId, filter, query?.sizeInBytes ?? sizeOfTexts(recordKeys));

    // All of this sees one moment, and the changes that the subscription is told of begin there.
    const needsRecords = !access.seesAll || (!query && includeSnapshot);
    const selected = !needsRecords
      ? []
      : query
      ? state.index.matching(query)
      : state.find(filter.documents, recordKeys);
    const page = query && includeSnapshot ? selectPage(this.context, messageId, query) : undefined;
    state.subscribers.add(subscription);
    const answering = Promise.all([access.seesAll ? selected : access.filter(selected), page]).then(
      ([readable, frame]) => {
        if (!access.seesAll) {
          for (const { document, key } of readable) subscription.delivered.getOrInsert(document, new Set()).add(key);
        }
        if (query) this.outbox.sendFrame(frame ?? emptyPage(this.context, messageId, query));
        else this.outbox.sendFrame(encodeRecords(bounds, messageId, includeSnapshot ? readable : []));
      },
    );
    subscription.holdUntil(answering.catch(() => this.end(id)));
    await answering;
  }

  /** Ends the subscription with this id, if there is one. */
  end(id: string): void {
    const subscription = this.#byId.get(id);
    if (!subscription) return;
    subscription.end();
    this.#byId.delete(id);
    this.#filterBytes -= subscription.filterBytes;
  }

  /** Ends every subscription. */
  endAll(): void {
    for (const id of this.#byId.keys()) this.end(id);
  }

  #admit(id: string, messageId: string, filter: Filter, filterBytes: number): ServerSubscription {
    const { maxSubscriptions } = this.context.state.settings;
    if (id.trim() === "" || id.length > MAX_ID_LENGTH || messageId.length > MAX_ID_LENGTH) {
      throw invalidField("subscriptionId", `A subscription needs an id of 1 to ${MAX_ID_LENGTH} characters`);
    }
    if (this.#byId.size >= maxSubscriptions) {
      throw new Refused(`This connection has maxSubscriptions (${maxSubscriptions}) subscriptions already`);
    }
    if (this.#filterBytes + filterBytes > MAX_FILTER_BYTES) {
      throw new Refused(`The keys and values that this connection subscribes to would pass ${MAX_FILTER_BYTES} bytes`);
    }
    const subscription = new ServerSubscription(this, id, messageId, filter, filterBytes);
    this.#byId.set(id, subscription);
    this.#filterBytes += filterBytes;
    return subscription;
  }
}
