/** Which peers may act in which roles, and for how long. */

import { checkOptions, is } from "../../internal/options.ts";
import type { PeerCard } from "../../contracts/messages/verse.ts";
import { timerDelay } from "../../internal/timers.ts";
import { Catalog, type CatalogChange } from "./catalog.ts";
import { checkTexts, invalidEntry } from "../../error/directory.ts";
import { isStale } from "./peer_catalog.ts";

/** Grants one peer some roles for a time. No message carries it: the host puts the leases that it trusts. */
export interface AuthorityLease {
  /** The id that the peer's card names. */
  readonly leaseId: string;
  /** The Verse in which it holds. */
  readonly verseId: string;
  /** Whom it is for. */
  readonly peerId: string;
  /** The roles that it grants. */
  readonly roles: readonly string[];
  /** The shards that it covers; unset or empty means all. */
  readonly shardIds?: readonly string[];
  /** Who granted it. */
  readonly issuerRuntimeId?: string;
  /** The first moment at which it holds. */
  readonly validFrom: Date;
  /** The first moment at which it no longer holds. */
  readonly expiresAt: Date;
  /** Kept as it is. Runtimes share no algorithm for it, so check it before you put the lease. */
  readonly signature?: string;
}

/** What a peer must be authorised for. */
export interface AuthorityNeed {
  /** The Verse. By default it is the card's. */
  readonly verseId?: string;
  /** The role, which both its card and its lease must list. */
  readonly role: string;
  /** A shard that its lease must cover. */
  readonly shardId?: string | undefined;
}

/** The leases that a node trusts, by `leaseId`. Deleting one revokes it. */
export class LeaseCatalog extends Catalog<AuthorityLease> {
  #watchers = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #dueAt = Infinity;
  /** The leases whose end the listeners have not been told of. */
  readonly #running = new Map<string, AuthorityLease>();

  /** Calls `listener` after each change and as each lease expires, until the result is disposed. */
  override watch(listener: (change: CatalogChange<AuthorityLease>) => unknown): Disposable {
    const watching = new DisposableStack();
    watching.use(super.watch(listener));
    if (this.#watchers++ === 0) this.list().forEach((lease) => this.#follow(lease));
    watching.defer(() => {
      if (--this.#watchers > 0) return;
      this.#running.clear();
      this.#wakeAt(Infinity);
    });
    return watching;
  }

  /** Tells the listeners, and follows the lease if it is new. */
  protected override changed(kind: CatalogChange<AuthorityLease>["kind"], lease: AuthorityLease): void {
    this.#running.delete(lease.leaseId);
    if (this.#watchers > 0 && kind !== "removed") this.#follow(lease);
    super.changed(kind, lease);
  }

  #follow(lease: AuthorityLease): void {
    if (+lease.expiresAt <= Date.now()) return;
    this.#running.set(lease.leaseId, lease);
    if (+lease.expiresAt < this.#dueAt) this.#wakeAt(+lease.expiresAt);
  }

  #wakeAt(dueAt: number): void {
    clearTimeout(this.#timer);
    this.#dueAt = dueAt;
    if (dueAt < Infinity) this.#timer = setTimeout(() => this.#expire(), timerDelay(dueAt - Date.now()));
  }

  #expire(): void {
    const now = Date.now(), ended = [...this.#running.values()].filter(({ expiresAt }) => +expiresAt <= now);
    for (const { leaseId } of ended) this.#running.delete(leaseId);
    this.#wakeAt(this.#running.values().reduce((first, { expiresAt }) => Math.min(first, +expiresAt), Infinity));
    for (const lease of ended) if (this.get(lease.leaseId) === lease) super.changed("expired", lease);
  }

  /** Adds or replaces a lease, and returns it as it is held. */
  put(lease: AuthorityLease): AuthorityLease {
    const { leaseId, verseId, peerId, roles, shardIds = [], validFrom, expiresAt } = lease;
    checkTexts("lease", { leaseId, verseId, peerId });
    // One string in place of a list would grant every role that it contains.
    for (const [field, list] of Object.entries({ roles, shardIds })) {
      if (!Array.isArray(list)) throw invalidEntry("lease", field, "an array of strings");
    }
    if (!(validFrom instanceof Date) || Number.isNaN(+validFrom)) throw invalidEntry("lease", "validFrom", "a Date");
    if (!(expiresAt instanceof Date && expiresAt > validFrom)) {
      throw invalidEntry("lease", "expiresAt", "a Date after validFrom");
    }
    return this.store(leaseId, structuredClone(lease));
  }

  /** Whether a card that has not expired names a lease that grants what is needed at the time `at`. */
  authorises(card: PeerCard, need: AuthorityNeed, at: Date = new Date()): boolean {
    checkOptions(need, "check the lease", { verseId: is.string, role: is.string, shardId: is.string });
    const { verseId = card.verseId, role, shardId } = need;
    const lease = card.authorityLeaseId === undefined ? undefined : this.get(card.authorityLeaseId);
    return lease !== undefined && !isStale(card, +at) &&
      lease.validFrom <= at && at < lease.expiresAt &&
      lease.verseId === card.verseId && verseId === card.verseId && lease.peerId === card.peerId &&
      lease.roles.includes(role) && card.roles.includes(role) &&
      (shardId === undefined || !lease.shardIds?.length || lease.shardIds.includes(shardId));
  }
}
