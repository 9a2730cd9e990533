/** A subscription as its user sees it: a snapshot, then changes, and a new snapshot after any gap. */

import type { DocumentRecord } from "../../cache/document.ts";
import type { ChangeMessage, RawDocumentRecord } from "../../contracts/mod.ts";
import { Fifo } from "../../internal/fifo.ts";
import { Wakeup } from "../../internal/wait.ts";
import type { RecordFilter } from "./selection.ts";
import type { RequestOptions } from "../deadline.ts";
import { LostAccess } from "./lost_access.ts";
import { type Gap, LinkSubscription, type SubscriptionSource } from "./link_subscription.ts";

/** Options of `Client.subscribe`. `timeoutMs` bounds the silence before a snapshot has come whole, and `signal` ends it. */
export interface SubscribeOptions extends RecordFilter, RequestOptions {
  /** Follows only the first `limit` records in the order of this index. Those with the same value go by key. */
  readonly orderBy?: string;
  /**
   * With `orderBy`, puts the greatest value first.
   *
   * @default {false}
   */
  readonly descending?: boolean;
  /**
   * With `orderBy`, how many records to follow, up to 200.
   *
   * @default {200}
   */
  readonly limit?: number;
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
  /** Whether changes are arriving, for all the records that it had. */
  readonly isLive: boolean;
  /** Why it is not live: the lost link, a timeout, or the server's refusal of records that an earlier link could read. */
  readonly error: unknown;
  /** Unsubscribes, and ends the loop. */
  close(): void;
}

/** How a subscription turns what arrives into records, and tells the client of it. */
export interface RecordReader<T> {
  read(record: RawDocumentRecord): DocumentRecord<T>;
  forget(key: string): void;
  /** Set for an ordered subscription. */
  sort?(records: Iterable<DocumentRecord<T>>): DocumentRecord<T>[];
}

/** A snapshot that never arrives whole, such as one over `maxFrameBytes`, is not asked for without end. */
const MAX_FAILED_STARTS = 8;
/** How many keys are remembered in order to notice that access to them is lost. */
const MAX_REMEMBERED_KEYS = 4096;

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
  #reported: LinkSubscription | undefined;
  #lastGap: Gap | undefined;
  readonly #access: LostAccess | undefined;
  readonly #remembered = new Set<string>();
  /** Whether a link has been lost since the last snapshot that was known to be whole. */
  #mayHaveLostAccess = false;
  /** The keys that the reader holds, or some of them. */
  heldKeys: () => Iterable<string> = () => this.#remembered;
  /** Hears that access has been lost. */
  onLostAccess: ((refusal: unknown) => void) | undefined;

  constructor(readonly source: SubscriptionSource, readonly reader: RecordReader<T>) {
    source.signal?.throwIfAborted();
    source.signal?.addEventListener("abort", this.#abort);
    this.#access = source.selection && new LostAccess(source.selection, source.timeoutMs);
    this.#subscribe();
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

  get isLive(): boolean {
    const current = this.#current;
    return current !== undefined && current.isTaken && !current.gap && !this.#access?.refusal;
  }

  get error(): unknown {
    return this.isLive ? undefined : this.#current?.gap?.cause ?? this.lostAccess ?? this.#lastGap?.cause;
  }

  /** The refusal of records that an earlier link could read, while it stands. */
  get lostAccess(): unknown {
    return this.#access?.refusal;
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
    const { lostAccess } = this;
    if (current.hasSnapshot && lostAccess && this.#reported !== current) this.onLostAccess?.(lostAccess);
    if (current.hasSnapshot) this.#reported = current;
    // To be shown nothing for want of a login is no news about the records.
    const snapshot = lostAccess && current.isBlank ? undefined : current.takeSnapshot();
    if (snapshot) {
      const records = snapshot.map((record) => this.reader.read(record));
      this.#remembered.clear();
      for (const { key } of records.slice(0, MAX_REMEMBERED_KEYS)) this.#remembered.add(key);
      this.#mayHaveLostAccess = lostAccess !== undefined;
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
    const isFirst = this.#reason === "subscribed" && !hasSnapshot;
    const isTooLarge = (cause as { code?: unknown } | undefined)?.code === "frame_too_large";
    this.#failedStarts = hasSnapshot ? 0 : this.#failedStarts + 1;
    if (cause !== undefined) this.#lastGap = gap;
    const givesUp = kind === "failed" || (kind === "lost" && !keeper.reconnects) || (kind === "refused" && isFirst) ||
      (this.#failedStarts >= MAX_FAILED_STARTS && (isFirst || isTooLarge));
    if (givesUp) return this.#end({ error: keeper.refusal ?? cause });
    if (hasSnapshot) this.#reason = kind === "behind" ? "fell_behind" : "reconnected";
    if (kind === "lost" || kind === "access") this.#mayHaveLostAccess = kind === "lost";
    this.#subscribe();
  }

  #subscribe(): void {
    const heldKeys = this.#mayHaveLostAccess ? this.heldKeys() : undefined;
    const attempt = { failedStarts: this.#failedStarts, access: this.#access, heldKeys };
    this.#current = new LinkSubscription(this.source, this.#wakeup, attempt);
  }

  #toEvent({ changeKind: kind, document, recordKey }: ChangeMessage): SubscriptionEvent<T> {
    const key = recordKey ?? document!.recordKey;
    if (kind === "removed") this.#remembered.delete(key);
    else if (kind === "added" && this.#remembered.size < MAX_REMEMBERED_KEYS) this.#remembered.add(key);
    if (kind !== "removed") return { kind, key, record: this.reader.read(document!) };
    this.reader.forget(key);
    return { kind, key };
  }
}
