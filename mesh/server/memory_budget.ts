/** One bound on the memory that a server holds for all its peers together. */

import { setImmediate } from "node:timers";
import { Wakeup } from "../../internal/wait.ts";

/** A peer, as the budget sees it. */
export interface Holder {
  /** What it holds now. */
  measure(): Holding;
  /** Disconnects it, which frees all that it holds. */
  drop(): void;
}

/** What one peer holds. */
export interface Holding {
  /** The bytes that are held for it alone. */
  readonly ownBytes: number;
  /** The bytes of the shared things that it keeps in memory. */
  readonly sharedBytes: number;
  /** A count that rises whenever it takes data; undefined if nothing waits for it. */
  readonly progress: number | undefined;
}

interface Account {
  bytes: number;
  progress: number | undefined;
  stalledMs: number;
}

/** What a peer may always have under way, so that each makes progress however little is left. */
export const LEAST_SHARE_BYTES = 64 * 1024;
/** What has arrived from peers is only seen by looking. */
const SWEEP_MS = 50;
/** How long a peer that reads nothing may keep memory which others wait for. */
const MAX_STALL_MS = 2000;

/**
 * Two fifths of the budget go to whoever asks first, and past that each peer waits until it is within an equal part of
 * another quarter. The rest is for what arrives, and for what the collector has yet to free. Peers are dropped only
 * when they read nothing while others wait, or when the whole is passed.
 */
export class MemoryBudget {
  readonly #accounts = new Map<Holder, Account>();
  readonly #swept = new Wakeup();
  #sharedBytes = 0;
  /** Exact at each sweep. Between sweeps it only rises. */
  #usedBytes = 0;
  #sweepAtBytes = 0;
  #isWanted = false;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(readonly maxBytes: number) {}

  /** About how much is held. */
  get usedBytes(): number {
    return this.#usedBytes;
  }

  /** Starts to count a peer. */
  open(holder: Holder): void {
    this.#accounts.set(holder, { bytes: 0, progress: undefined, stalledMs: 0 });
    this.#timer ??= setInterval(() => this.#sweep(SWEEP_MS), SWEEP_MS);
  }

  /** Stops counting a peer. */
  close(holder: Holder): void {
    this.#accounts.delete(holder);
    this.#swept.notify();
    if (this.#accounts.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  /** Whether so many bytes are free for whoever asks. */
  isFree(bytes: number): boolean {
    return this.#usedBytes + bytes <= 0.4 * this.maxBytes;
  }

  /** What each peer may have under way when nothing is free. */
  get shareBytes(): number {
    return Math.max(LEAST_SHARE_BYTES, this.maxBytes / 4 / this.#accounts.size);
  }

  /** Resolves when there may be more room. */
  wait(): Promise<void> {
    this.#isWanted = true;
    return this.#swept.wait();
  }

  /** Notes bytes that a peer's next `measure` will show. */
  add(bytes: number): void {
    if ((this.#usedBytes += bytes) <= this.#sweepAtBytes) return;
    this.#sweepAtBytes = Infinity;
    // Until this turn is over, a frame that has just been sent is counted both here and in its connection.
    setImmediate(() => this.#sweep(0));
  }

  /** Counts the memory of something that several peers keep; or with a negative size, that none keeps any more. */
  countShared(bytes: number): void {
    this.#sharedBytes += bytes;
    if (bytes > 0) this.add(bytes);
  }

  /** Stalls are counted in sweeps and not by the clock, so that a pause of this process is not blamed on a peer. */
  #sweep(elapsedMs: number): void {
    let usedBytes = this.#sharedBytes;
    for (const [holder, account] of this.#accounts) {
      const { ownBytes, sharedBytes, progress } = holder.measure();
      usedBytes += ownBytes;
      account.bytes = ownBytes + sharedBytes;
      account.stalledMs = progress !== undefined && progress === account.progress ? account.stalledMs + elapsedMs : 0;
      account.progress = progress;
    }
    this.#usedBytes = usedBytes;
    this.#sweepAtBytes = usedBytes + this.maxBytes / 16;
    if (this.#isWanted || usedBytes > this.maxBytes) this.#shed();
    this.#isWanted = false;
    this.#swept.notify();
  }

  /** Drops the stalled peers first, and among them the largest, until others have room. */
  #shed(): void {
    const { maxBytes, shareBytes } = this;
    const isStalled = ({ stalledMs }: Account): boolean => stalledMs >= MAX_STALL_MS;
    let left = this.#usedBytes;
    const large = [...this.#accounts].filter(([, account]) => left > maxBytes || account.bytes > 2 * shareBytes);
    large.sort(([, a], [, b]) => Number(isStalled(b)) - Number(isStalled(a)) || b.bytes - a.bytes);
    for (const [holder, account] of large) {
      if (left <= (isStalled(account) ? maxBytes / 8 : maxBytes)) return;
      left -= account.bytes;
      this.#accounts.delete(holder);
      holder.drop();
    }
  }
}
