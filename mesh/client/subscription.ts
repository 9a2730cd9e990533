/** A subscription as its user sees it: a snapshot, then changes, and a new snapshot after any gap. */

import type { DocumentRecord } from "../../cache/document.ts";
import type { ChangeMessage, RawDocumentRecord } from "../../contracts/mod.ts";
import { Fifo } from "../../internal/fifo.ts";
import { Wakeup } from "../../internal/wait.ts";
import type { RecordFilter } from "./selection.ts";
import type { RequestOptions } from "../deadline.ts";
import { LinkSubscription, type SubscriptionSource } from "./link_subscription.ts";

/** Options of `Client.subscribe`. `timeoutMs` applies to each snapshot, and `signal` ends the subscription. */
export interface SubscribeOptions extends RecordFilter, RequestOptions {
  /**
   * How much may arrive unread before it is dropped in favour of a new snapshot.
   *
   * @default {16777216}
   */
  readonly maxUnreadBytes?: number;
}

/** Every record that matches. It replaces all that came before. */
export interface SnapshotEvent<T> {
  /** Tells it from a change. */
  readonly kind: "snapshot";
  /** Why it was sent: it is the first, the link was lost, or the reader was too slow and changes were dropped. */
  readonly reason: "subscribed" | "reconnected" | "fell_behind";
  /** The records. */
  readonly records: DocumentRecord<T>[];
}

/** A record that now matches, or that has changed. */
export interface PutEvent<T> {
  /** Which of the two. */
  readonly kind: "added" | "updated";
  /** Its key. */
  readonly key: string;
  /** The record. */
  readonly record: DocumentRecord<T>;
}

/** A record that was deleted, no longer matches, or may no longer be read. */
export interface RemovedEvent {
  /** Tells it from the other events. */
  readonly kind: "removed";
  /** Its key. */
  readonly key: string;
}

/** What a subscription yields. */
export type SubscriptionEvent<T> = SnapshotEvent<T> | PutEvent<T> | RemovedEvent;

/** Events to iterate once. Leaving the loop unsubscribes, and so does closing the client. */
export interface Subscription<T> extends AsyncIterableIterator<SubscriptionEvent<T>, undefined>, Disposable {
  /** Unsubscribes, and ends the loop. */
  close(): void;
}

/** How a subscription turns what arrives into records, and tells the client of it. */
export interface RecordReader<T> {
  read(record: RawDocumentRecord): DocumentRecord<T>;
  forget(key: string): void;
}

/** A snapshot that never arrives whole, such as one over `maxFrameBytes`, is not asked for without end. */
const MAX_FAILED_STARTS = 8;

/** The {@linkcode Subscription} of a client. It subscribes at once, and after a gap when it is next read. */
export class ClientSubscription<T> implements Subscription<T> {
  readonly #wakeup = new Wakeup();
  /** The events of the snapshot or commit that is being read. */
  readonly #events = new Fifo<SubscriptionEvent<T>>();
  readonly #abort = (): void => this.#end({ error: this.source.signal!.reason });
  #current: LinkSubscription | undefined;
  #ending: { error?: unknown } | undefined;
  #reason: SnapshotEvent<T>["reason"] = "subscribed";
  #failedStarts = 0;

  constructor(readonly source: SubscriptionSource, readonly reader: RecordReader<T>) {
    source.signal?.throwIfAborted();
    source.signal?.addEventListener("abort", this.#abort);
    this.#current = new LinkSubscription(source, this.#wakeup);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<SubscriptionEvent<T>, undefined>> {
    while (!this.#ending) {
      const value = this.#events.shift();
      if (value) return { done: false, value };
      if (!this.#take()) await this.#wakeup.wait();
    }
    const ending = this.#ending;
    this.#ending = {};
    if ("error" in ending) throw ending.error;
    return { done: true, value: undefined };
  }

  /** The next event, if it belongs to the same commit as the last. */
  takeSameCommit(): SubscriptionEvent<T> | undefined {
    return this.#events.shift();
  }

  /** Whether changes are arriving. */
  get isLive(): boolean {
    return this.#current !== undefined && this.#current.hasSnapshot && !this.#current.gap;
  }

  return(): Promise<IteratorResult<SubscriptionEvent<T>, undefined>> {
    this.close();
    return Promise.resolve({ done: true, value: undefined });
  }

  close(): void {
    this.#end({});
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #end(ending: { error?: unknown }): void {
    this.#ending ??= ending;
    this.source.signal?.removeEventListener("abort", this.#abort);
    this.#current?.stop();
    this.#current = undefined;
    this.#wakeup.notify();
  }

  /** Makes progress if it can without waiting, and says whether it did. */
  #take(): boolean {
    const current = this.#current!;
    const snapshot = current.takeSnapshot();
    if (snapshot) {
      const records = snapshot.map((record) => this.reader.read(record));
      this.#events.push({ kind: "snapshot", reason: this.#reason, records });
      return true;
    }
    const commit = current.takeCommit();
    if (commit) {
      for (const change of commit) this.#events.push(this.#toEvent(change));
      return true;
    }
    if (current.gap) this.#resume(current);
    return current.gap !== undefined;
  }

  #resume({ gap, hasSnapshot }: LinkSubscription): void {
    const { keeper } = this.source;
    const { kind, cause } = gap!;
    if (keeper.closed) return this.close();
    this.#failedStarts = hasSnapshot ? 0 : this.#failedStarts + 1;
    if (kind === "failed" || (kind === "lost" && !keeper.reconnects) || this.#failedStarts === MAX_FAILED_STARTS) {
      return this.#end({ error: cause });
    }
    if (hasSnapshot) this.#reason = kind === "behind" ? "fell_behind" : "reconnected";
    this.#current = new LinkSubscription(this.source, this.#wakeup);
  }

  #toEvent({ changeKind: kind, document, recordKey }: ChangeMessage): SubscriptionEvent<T> {
    const key = recordKey ?? document!.recordKey;
    if (kind !== "removed") return { kind, key, record: this.reader.read(document!) };
    this.reader.forget(key);
    return { kind, key };
  }
}
