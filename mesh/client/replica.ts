/** A local copy of a server's records, which a subscription keeps current. */

import type { DocumentRecord } from "../../cache/document.ts";
import { TransportError } from "../../error/transport.ts";
import { Listeners } from "../../internal/listeners.ts";
import type { ClientSubscription, SubscriptionEvent } from "./subscription.ts";

/**
 * Records that follow a server's. Each commit appears at once. The values are shared, so do not change them.
 *
 * @example
 * ```ts
 * import { c, defineDocument, dial, memoryStore, openCache, serve } from "@cultwire/core";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache(memoryStore(), { documents: [Score] });
 * await using server = await serve(cache);
 * await using client = await dial(server.urls[0]);
 *
 * using scores = await client.replica(Score);
 * const changed = new Promise((resolve) => scores.watch(resolve));
 * await cache.put(Score, "ada", { points: 3 });
 * await changed;
 * console.log(scores.get("ada")?.points); // 3
 * ```
 */
export interface Replica<T> extends Disposable {
  /** The records by key, and under `orderBy` in that order. While the link is down they stay as they last were. */
  readonly records: ReadonlyMap<string, DocumentRecord<T>>;
  /** Whether changes are arriving now, for all the records that it had. */
  readonly isLive: boolean;
  /** Why it is not live: the lost link, a timeout, or the server's refusal of records that an earlier link could read. */
  readonly error: unknown;
  /**
   * The value under a key, or undefined. It throws if the subscription has failed for good, and for a key that it lacks
   * while access is lost.
   */
  get(key: string): T | undefined;
  /** Tells a listener of the events of each commit or snapshot once they are applied, until the result is disposed. */
  watch(listener: (events: readonly SubscriptionEvent<T>[]) => void): Disposable;
  /** Stops following. */
  close(): void;
}

class LiveReplica<T> implements Replica<T> {
  readonly records = new Map<string, DocumentRecord<T>>();
  readonly #listeners: Listeners<readonly SubscriptionEvent<T>[]>;
  #failure: { error: unknown } | undefined;

  constructor(readonly subscription: ClientSubscription<T>, readonly onError: (error: unknown) => void) {
    this.#listeners = new Listeners(onError);
    subscription.heldKeys = () => this.records.keys();
    subscription.onLostAccess = onError;
  }

  get isLive(): boolean {
    return this.subscription.isLive;
  }

  get error(): unknown {
    return this.#failure?.error ?? this.subscription.error;
  }

  get(key: string): T | undefined {
    if (this.#failure) throw this.#failure.error;
    const record = this.records.get(key);
    if (!record && this.subscription.lostAccess) throw this.subscription.lostAccess;
    return record?.value;
  }

  watch(listener: (events: readonly SubscriptionEvent<T>[]) => void): Disposable {
    return this.#listeners.add(listener);
  }

  close(): void {
    this.subscription.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** Applies an event and the rest of its commit. */
  apply(first: SubscriptionEvent<T>): void {
    const events: SubscriptionEvent<T>[] = [];
    for (let event: typeof first | undefined = first; event; event = this.subscription.takeSameCommit()) {
      events.push(event);
      if (event.kind === "snapshot") {
        this.records.clear();
        for (const record of event.records) this.records.set(record.key, record);
      } else if (event.kind === "removed") this.records.delete(event.key);
      else this.records.set(event.key, event.record);
    }
    const sorted = this.subscription.reader.sort?.(this.records.values());
    if (sorted) this.records.clear();
    for (const record of sorted ?? []) this.records.set(record.key, record);
    this.#listeners.emit(events);
  }

  async follow(): Promise<void> {
    try {
      for await (const event of this.subscription) this.apply(event);
    } catch (error) {
      if (this.subscription.source.signal?.aborted) return;
      this.#failure = { error };
      this.onError(error);
    }
  }
}

/** Resolves once the first snapshot has been applied. */
export async function startReplica<T>(
  subscription: ClientSubscription<T>,
  onError: (error: unknown) => void,
): Promise<Replica<T>> {
  const replica = new LiveReplica(subscription, onError);
  const first = await subscription.next();
  if (first.done) throw new TransportError("closed", "The client is closed");
  replica.apply(first.value);
  void replica.follow();
  return replica;
}
