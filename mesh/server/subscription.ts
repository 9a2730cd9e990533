import type { Row } from "../../cache/row.ts";
import { Refused } from "../../error/refused.ts";
import { Fifo } from "../../internal/fifo.ts";
import { quoted } from "../../internal/printable.ts";
import type { Subscriber } from "./fan_out.ts";
import { Excerpt, type Filter, OutgoingChange, type OutgoingCommit } from "./outgoing_change.ts";
import { DeliveredKeys, judge, MAX_AMENDMENTS, MissedChanges } from "./peer_copy.ts";
import type { PeerSubscriptions } from "./peer_subscriptions.ts";
import { emptyResponse } from "./reads.ts";
import { BYTES_PER_LISTED, PART_BYTES, sendParts, sendSmall } from "./snapshot_sender.ts";
import { countRecords, type Section } from "./snapshot_source.ts";
import { namingSubscription } from "../wire_documents.ts";

/** A wish of the host's to have every record judged again. */
interface Review {
  /** The records that matched when it took its place among the commits. */
  sections: readonly Section[];
  /** What keeping those costs. */
  readonly bytes: number;
  readonly done: () => void;
}

/** Sends one peer every change to the records that it selects, in order, and as fast as the peer reads them. */
export class ServerSubscription implements Subscriber {
  readonly delivered: DeliveredKeys;
  /** Resolves once no change is being sent. */
  sending: Promise<void> | undefined;
  readonly #waiting = new Fifo<Excerpt | Review>();
  /** `starting` lasts until its answer is sent. It is `loading` while that can still be amended. */
  #phase: "starting" | "loading" | "overtaken" | "idle" | "sending" | "ended" = "starting";

  /** `capture` gives the records that it selects now. */
  constructor(
    readonly owner: PeerSubscriptions,
    readonly id: string,
    readonly messageId: string,
    readonly filter: Filter,
    readonly capture: () => Section[],
  ) {
    this.delivered = new DeliveredKeys(owner.context);
  }

  /** Begins at this moment, and holds back the changes until `answer` has sent the records. */
  async begin(answer: () => Promise<void>): Promise<void> {
    if (this.#is("ended")) return;
    this.owner.context.state.subscribers.add(this);
    try {
      await answer();
    } catch (error) {
      this.owner.end(this);
      throw namingSubscription(error, this.id);
    }
    if (this.#is("overtaken")) this.#fallBehind();
    else if (!this.#is("ended")) this.sending = this.#send();
  }

  /** Sends the records in parts. If more changes come meanwhile than may wait, it amends the parts instead. */
  async load(sections: Section[]): Promise<void> {
    const { messageId, delivered, filter: { documents, keys, test }, owner: { context } } = this;
    using missed = new MissedChanges(
      context,
      ({ document, key }) => documents.includes(document) && (keys?.has(key) ?? true),
    );
    const isWanted = (): boolean => !this.#is("ended");
    this.#phase = "loading";
    await sendParts(context, messageId, await delivered.admit(sections), isWanted);
    for (let round = 0; round < MAX_AMENDMENTS && this.#is("overtaken"); round++) {
      this.#phase = "loading";
      context.state.subscribers.add(this);
      // Only reviews still wait, and their place is now after the amendments.
      for (let index = 0; index < this.#waiting.length; index++) {
        (this.#waiting.at(index) as Review).sections = this.capture();
      }
      await sendParts(context, messageId, await delivered.amend(missed.take(), test), isWanted);
    }
    if (isWanted()) sendSmall(context, emptyResponse(messageId), []);
  }

  committed(commit: OutgoingCommit): number {
    if (this.#is("overtaken")) return 0;
    const { owner } = this;
    const { access, sender } = owner.context;
    try {
      const excerpt = commit.excerpt(this.filter);
      const count = excerpt.changes.length;
      if (count === 0) return 0;
      const fitsNow = excerpt.bytes + sender.waitingBytes <= PART_BYTES && sender.hasRoom(excerpt.bytes);
      if (!this.#is("idle") || !access.seesAll || !fitsNow) this.#enqueue(excerpt);
      else for (let index = 0; index < count; index++) sender.sendFrame(excerpt.frame(index, this.id));
      return count;
    } catch (error) {
      this.fail(error);
      return 0;
    }
  }

  /** Asks the hook again about every record, and resolves once the peer has been sent what it gains and loses. */
  review(): Promise<void> {
    return new Promise((done) => {
      const { owner } = this, sections = this.capture(), bytes = BYTES_PER_LISTED * countRecords(sections);
      const isBehind = owner.backlogBytes > owner.context.state.settings.maxSubscriberBytes;
      owner.backlogBytes += bytes;
      owner.context.sender.count(bytes);
      this.#waiting.push({ sections, bytes, done });
      if (isBehind) this.#fallBehind();
      if (this.#is("idle")) this.sending = this.#send();
    });
  }

  /** Stops, and frees what waits. */
  end(): void {
    this.#phase = "ended";
    this.owner.context.state.subscribers.delete(this);
    this.delivered[Symbol.dispose]();
    while (this.#waiting.length > 0) this.#release(this.#waiting.shift()!);
  }

  #is(phase: "loading" | "overtaken" | "idle" | "ended"): boolean {
    return this.#phase === phase;
  }

  #enqueue(excerpt: Excerpt): void {
    const { owner } = this;
    const { sender: { budget }, state: { settings: { maxSubscriberBytes } } } = owner.context;
    const isTooLarge = excerpt.bytes > budget.maxBytes / 4;
    if (this.#is("loading") && (isTooLarge || owner.backlogBytes + excerpt.bytes > maxSubscriberBytes / 2)) {
      return this.#overtake();
    }
    if (isTooLarge || owner.backlogBytes > maxSubscriberBytes) return this.#fallBehind();
    this.#count(excerpt, 1);
    this.#waiting.push(excerpt);
    if (this.#is("idle")) this.sending = this.#send();
  }

  /** Drops the commits that wait, since the amendments will cover them. */
  #overtake(): void {
    this.#phase = "overtaken";
    for (let left = this.#waiting.length; left > 0; left--) {
      const next = this.#waiting.shift()!;
      if (next instanceof Excerpt) this.#release(next);
      else this.#waiting.push(next);
    }
  }

  #count(excerpt: Excerpt, by: 1 | -1): void {
    const { owner } = this;
    const { sender } = owner.context;
    owner.backlogBytes += by * excerpt.bytes;
    sender.sharedBytes += by * excerpt.bytes;
    sender.budget.countShared(excerpt.keep(by));
  }

  #release(item: Excerpt | Review): void {
    if (item instanceof Excerpt) return this.#count(item, -1);
    this.owner.backlogBytes -= item.bytes;
    this.owner.context.sender.count(-item.bytes);
    item.done();
  }

  #fallBehind(): void {
    const { maxSubscriberBytes } = this.owner.context.state.settings;
    const reason = `more than maxSubscriberBytes (${maxSubscriberBytes}) of changes wait for this peer`;
    this.fail(new Refused(`Subscription ${quoted(this.id)} has been ended: ${reason}`, "limit_reached"));
  }

  fail(reason: unknown): void {
    if (this.#is("ended")) return;
    this.owner.end(this);
    this.owner.context.sender.refuse(namingSubscription(reason, this.id), this.messageId);
  }

  async #send(): Promise<void> {
    const { access, sender, share } = this.owner.context;
    this.#phase = "sending";
    /** What the peer may see of the first item that waits, and how much of that has gone. */
    let visible: Excerpt | undefined, sent = 0;
    const sendSome = (): void => {
      for (let bytes = 0; visible && bytes < PART_BYTES && !this.#is("ended");) {
        if (sent < visible.changes.length) {
          const frame = visible.frame(sent++, this.id);
          bytes += frame.length;
          sender.sendFrame(frame);
        }
        if (sent < visible.changes.length) continue;
        this.#release(this.#waiting.shift()!);
        visible = access.seesAll ? this.#waiting.first as Excerpt | undefined : undefined;
        sent = 0;
      }
    };
    try {
      for (let next; (next = this.#waiting.first);) {
        visible ??= !(next instanceof Excerpt)
          ? await this.#judgeAll(next)
          : access.seesAll
          ? next
          : await this.#judge(next);
        await sender.withRoom(PART_BYTES, () => share.step(sendSome));
      }
      if (!this.#is("ended")) this.#phase = "idle";
    } catch (error) {
      this.fail(error);
    }
  }

  /** The same changes as this peer may see them. */
  async #judge(excerpt: Excerpt): Promise<Excerpt> {
    const visible = new Excerpt();
    let index = 0;
    await judge(this.owner.context, excerpt.changes, ({ change }) => change, (outgoing, mayRead) => {
      const has = excerpt.kinds[index++] !== "removed" && mayRead;
      visible.add(outgoing, this.delivered.update(outgoing.change, has), has);
    });
    return visible;
  }

  async #judgeAll({ sections }: Review): Promise<Excerpt> {
    const visible = new Excerpt();
    for (const { document, records } of sections) {
      await judge(this.owner.context, records, ({ key }) => ({ document, key }), (record, has) => {
        const change = { document, key: record.key, record: record as Row, previous: undefined };
        if (this.delivered.update(change, has) !== has) visible.add(new OutgoingChange(change), !has, has);
      });
    }
    return visible;
  }
}
