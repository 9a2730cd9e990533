/** A local copy of a server's records, which a subscription keeps current. */

import type { DocumentRecord } from "../../cache/document.ts";
import { TransportError } from "../../error/transport.ts";
import type { ClientSubscription, SubscriptionEvent } from "./subscription.ts";

/** Records that follow a server's. Each commit appears at once. The values are shared, so do not change them. */
export interface Replica<T> extends Disposable {
  /** The records by key. While the link is down they stay as they last were. */
  readonly records: ReadonlyMap<string, DocumentRecord<T>>;
  /** Whether changes are arriving now. */
  readonly isLive: boolean;
  /** The value under a key, or undefined. It throws if the subscription has failed for good. */
  get(key: string): T | undefined;
  /** Tells a listener of the events of each commit or snapshot once they are applied, until the result is disposed. */
  watch(listener: (events: readonly SubscriptionEvent<T>[]) => void): Disposable;
  /** Stops following. */
  close(): void;
}

class LiveReplica<T> implements Replica<T> {
  readonly records = new Map<string, DocumentRecord<T>>();
  readonly #listeners = new Set<(events: readonly SubscriptionEvent<T>[]) => void>();
  #failure: { error: unknown } | undefined;

  constructor(readonly subscription: ClientSubscription<T>, readonly onError: (error: unknown) => void) {}

  get isLive(): boolean {
    return this.subscription.isLive;
  }

  get(key: string): T | undefined {
    if (this.#failure) throw this.#failure.error;
    return this.records.get(key)?.value;
  }

  watch(listener: (events: readonly SubscriptionEvent<T>[]) => void): Disposable {
    this.#listeners.add(listener);
    return { [Symbol.dispose]: () => void this.#listeners.delete(listener) };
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
    for (const listener of this.#listeners) Promise.try(listener, events).catch(this.onError);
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
