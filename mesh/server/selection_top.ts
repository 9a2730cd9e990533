import type { AnyDocument } from "../../cache/document.ts";
import type { Row } from "../../cache/row.ts";
import type { RowChange } from "../../cache/stored_view.ts";
import { sleep } from "../../internal/timers.ts";
import { namingSubscription } from "../wire_documents.ts";
import { Excerpt, OutgoingChange } from "./outgoing_change.ts";
import type { PeerSubscriptions } from "./peer_subscriptions.ts";
import { readableAfter, readableRows } from "./selection_first_rows.ts";
import { wholePage } from "./selection_page.ts";
import type { Query } from "./selection_query.ts";
import type { Subscriber } from "./fan_out.ts";

/** With more changes than this to look at, it is cheaper to find the first records afresh. */
const MAX_CHANGED = 1024;
/** What changes within this time after a commit was sent goes out as one. */
const PAUSE_MS = 5;

const typesIn = new WeakMap<readonly RowChange[], Set<AnyDocument>>();

/**
 * Keeps a peer's copy equal to the first records of an ordered selection that it may read. It sends the difference
 * between what the peer has and what it should have, so a slow peer skips states and never has a backlog.
 */
export class TopSubscription implements Subscriber {
  /** Resolves once no change is being sent. */
  sending: Promise<void> | undefined;
  /** What the peer has, in order. */
  #shown = new Map<string, Row>();
  /** The last of those if there are as many as the limit. No change to a record after it matters. */
  #last: Row | undefined;
  /** The latest row of each key that may matter, or undefined if all must be found afresh. */
  #changed: Map<string, Row | undefined> | undefined;
  #isFinding = false;
  #watch: Disposable | undefined;
  /** Those who wait for the hook to be asked again, and how many of them the search under way will satisfy. */
  readonly #reviews: (() => void)[] = [];
  #reviewsBegun = 0;

  constructor(
    readonly owner: PeerSubscriptions,
    readonly id: string,
    readonly messageId: string,
    readonly query: Query,
  ) {
    this.#watch = owner.context.state.stored.watch((changes) => this.#note(changes));
    owner.context.state.subscribers.add(this);
  }

  /** Sends the first records. */
  async begin(includeSnapshot: boolean): Promise<void> {
    const { owner, owner: { context } } = this;
    this.sending = Promise.resolve();
    try {
      const rows = await this.#find();
      if (!this.#watch) return;
      context.sender.sendFrame(wholePage(context, this.messageId, this.query, includeSnapshot ? rows : []));
      this.#show(rows);
    } catch (error) {
      owner.end(this);
      throw namingSubscription(error, this.id);
    }
    this.sending = this.#send();
  }

  /** Asks the hook again, and resolves once the peer has been sent what it gains and loses. */
  review(): Promise<void> {
    this.#changed = undefined;
    this.sending ??= this.#send();
    return new Promise((done) => this.#reviews.push(done));
  }

  /** It hears of commits from the cache, since it must know of all that the indexes show. */
  committed(): number {
    return 0;
  }

  /** Stops. */
  end(): void {
    this.#watch?.[Symbol.dispose]();
    this.#watch = undefined;
    this.owner.context.state.subscribers.delete(this);
    for (const done of this.#reviews.splice(0)) done();
  }

  /** Stops, and tells the peer why. */
  fail(reason: unknown): void {
    if (!this.#watch) return;
    this.owner.end(this);
    this.owner.context.sender.refuse(namingSubscription(reason, this.id), this.messageId);
  }

  #note(changes: readonly RowChange[]): void {
    const [document] = this.query.documents;
    if (changes.length > MAX_CHANGED) {
      const types = typesIn.getOrInsertComputed(changes, () => new Set(changes.map((change) => change.document)));
      if (types.has(document)) this.#changed = undefined;
    } else {
      for (const { document: type, key, record } of changes) {
        const changed = this.#changed;
        if (type !== document || !changed) continue;
        if (this.#isFinding || changed.has(key) || this.#shown.has(key) || this.#enters(record)) {
          changed.set(key, record);
        }
        if (changed.size > MAX_CHANGED) this.#changed = undefined;
      }
    }
    if (this.#changed?.size !== 0) this.sending ??= this.#send();
  }

  #enters(row: Row | undefined): row is Row {
    return row !== undefined && this.query.matches(row) && (!this.#last || this.query.compare(row, this.#last) <= 0);
  }

  /** The first records at one moment: those that have not changed, those that have entered, and any that move up. */
  async #find(): Promise<Row[]> {
    const { query, owner: { context } } = this;
    this.#isFinding = true;
    while (true) {
      await context.state.index.prepare(query);
      const [changed, moment] = [this.#changed, context.state.index.now];
      this.#changed = new Map();
      this.#reviewsBegun = this.#reviews.length;
      const entered = await readableRows(context, [...changed?.values() ?? []].filter((row) => this.#enters(row)));
      const rows = changed ? [...this.#shown.values().filter(({ key }) => !changed.has(key)), ...entered] : [];
      const count = changed && !this.#last ? 0 : query.limit - rows.length;
      const more = count > 0
        ? await readableAfter(context, query, { moment, after: changed && this.#last, count })
        : [];
      if (more) return rows.concat(more).sort(query.compare).slice(0, query.limit);
      this.#changed = undefined;
    }
  }

  #show(rows: readonly Row[]): void {
    this.#shown = new Map(rows.map((row) => [row.key, row]));
    this.#last = rows[this.query.limit - 1];
    this.#isFinding = false;
    for (const done of this.#reviews.splice(0, this.#reviewsBegun)) done();
  }

  #differenceTo(rows: readonly Row[]): Excerpt {
    const [difference, keys] = [new Excerpt(), new Set(rows.map(({ key }) => key))];
    const add = ({ document, key }: Row, previous: Row | undefined, record: Row | undefined): void =>
      difference.add(new OutgoingChange({ document, key, previous, record }), !!previous, !!record);
    for (const row of this.#shown.values()) if (!keys.has(row.key)) add(row, row, undefined);
    for (const row of rows) if (this.#shown.get(row.key) !== row) add(row, this.#shown.get(row.key), row);
    return difference;
  }

  async #send(): Promise<void> {
    const { sender } = this.owner.context;
    try {
      // The writes that share a commit are all in by then, and `sending` has been set.
      await sender.queued;
      while (this.#watch && this.#changed?.size !== 0) {
        const rows = await this.#find();
        const difference = this.#differenceTo(rows);
        await sender.withRoom(difference.bytes, () => {
          if (this.#watch) difference.changes.forEach((_, index) => sender.sendFrame(difference.frame(index, this.id)));
        });
        this.#show(rows);
        await Promise.all([sender.queued, sleep(PAUSE_MS)]);
      }
    } catch (error) {
      this.fail(error);
    }
    this.sending = undefined;
  }
}
