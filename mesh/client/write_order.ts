/** Keeps a client's writes to one key in order, when one of them is lost with its link or has to be sent again. */

import { Wakeup } from "../../internal/wait.ts";
import { beforeDeadline, startDeadline } from "../deadline.ts";
import type { ClientLink } from "./link.ts";

/** The unfinished writes to one key. */
export class KeyWrites {
  count = 0;
  /** How many of them wait to be sent again. */
  #resting = 0;
  #latestLanded = 0;
  changed: Wakeup | undefined;

  /** Notes that the write with this place in the order was stored, or may have been. */
  landed(order: number): void {
    this.#latestLanded = Math.max(this.#latestLanded, order);
  }

  /** Waits until no other is on its way, and says whether sending this one again would overwrite no later one. */
  async mayRepeat(order: number): Promise<boolean> {
    const changed = this.changed ??= new Wakeup();
    this.#resting++;
    changed.notify();
    // Those that have just been woken go first.
    await undefined;
    while (this.#resting < this.count && this.#latestLanded < order) await changed.wait();
    this.#resting--;
    return this.#latestLanded < order;
  }
}

/** What is known of the writes that have not been answered for certain. */
export class WriteOrder {
  readonly #unfinished = new Map<string, KeyWrites>();
  /** The unconfirmed writes that a frozen server or a stalled proxy may still hold, oldest first. */
  readonly #doubtful = new Map<string, { readonly link: ClientLink; readonly expiresAt: number }>();

  /** Starts a write to a key. */
  open(key: string): KeyWrites {
    const writes = this.#unfinished.getOrInsertComputed(key, () => new KeyWrites());
    writes.count++;
    return writes;
  }

  /** Ends it. */
  close(key: string, writes: KeyWrites): void {
    if (--writes.count === 0) this.#unfinished.delete(key);
    writes.changed?.notify();
  }

  /** Notes a write that ended unconfirmed, and may be stored until it expires. */
  mayLand(key: string, link: ClientLink, expiresAt: number): void {
    const earlier = this.#doubtful.get(key)?.expiresAt ?? 0;
    this.#doubtful.delete(key);
    this.#doubtful.set(key, { link, expiresAt: Math.max(expiresAt, earlier) });
  }

  /** Waits until no write to this key on another link can still be stored. One link keeps its own order. */
  fence(key: string, link: ClientLink): Promise<unknown> | undefined {
    if (this.#doubtful.size === 0) return undefined;
    const now = performance.now();
    for (const [oldest, { expiresAt }] of this.#doubtful) {
      if (expiresAt > now) break;
      this.#doubtful.delete(oldest);
    }
    const held = this.#doubtful.get(key);
    if (!held || held.link === link || held.expiresAt <= now) return undefined;
    return beforeDeadline(startDeadline(held.expiresAt - now + 1), link.receiving).catch(() => {});
  }
}
