/** Shares the server's one thread among its peers, and gives it back to the event loop every few milliseconds. */

import { afterSockets } from "../../internal/socket_turn.ts";

/** How long work may run before the sockets are read again. */
const SLICE_MS = 2;
/** Time for a few dozen small requests, or a peer that sends several in each slice would fall behind. */
const LEAST_TURN_MS = 0.25;
/** How many records one step of a long job looks at. */
const RECORDS_PER_STEP = 512;

interface Waiter {
  readonly share: Share;
  /** What it will have been served after a step like its recent ones. */
  readonly dueMs: number;
  readonly resume: () => void;
}

/**
 * A fair queue. While there is little to do, nobody waits. Once a slice has been spent, all work queues, and whoever
 * has been served least goes first: so a peer that asks little waits for one slice, however many ask much.
 */
export class Turns {
  /** The next to go is last. */
  readonly #waiters: Waiter[] = [];
  #spentMs = 0;
  #isBusy = false;
  #slice = 0;
  #sliceEndsAt = 0;
  /** Nobody counts as served less than this, so that being idle earns no credit. */
  #floorMs = 0;
  #mostServedMs = 0;

  /** Undefined if a share may work now, and otherwise a promise of its turn. */
  wait(share: Share): Promise<void> | undefined {
    if (!this.#isBusy) return undefined;
    const hasTurn = share.slice === this.#slice;
    if (hasTurn && (share.servedMs < share.turnEndsAtMs || performance.now() < this.#sliceEndsAt)) return undefined;
    share.servedMs = Math.max(share.servedMs, this.#floorMs);
    const dueMs = share.servedMs + share.stepMs;
    const place = this.#waiters.findLastIndex((waiter) => waiter.dueMs > dueMs) + 1;
    return new Promise((resume) => this.#waiters.splice(place, 0, { share, dueMs, resume }));
  }

  /** Counts time that a share has worked. */
  charge(share: Share, ms: number): void {
    share.servedMs = Math.max(share.servedMs, this.#floorMs) + ms;
    share.stepMs += (ms - share.stepMs) / 4;
    this.#mostServedMs = Math.max(this.#mostServedMs, share.servedMs);
    if ((this.#spentMs += ms) < SLICE_MS || this.#isBusy) return;
    this.#isBusy = true;
    afterSockets(this.#nextSlice);
  }

  readonly #nextSlice = async (): Promise<void> => {
    const slice = ++this.#slice;
    this.#spentMs = 0;
    if (this.#waiters.length === 0) {
      this.#isBusy = false;
      this.#floorMs = this.#mostServedMs;
      return;
    }
    this.#sliceEndsAt = performance.now() + SLICE_MS;
    afterSockets(this.#nextSlice);
    do {
      const { share, resume } = this.#waiters.pop()!;
      this.#floorMs = Math.max(this.#floorMs, share.servedMs);
      share.slice = slice;
      share.turnEndsAtMs = share.servedMs + LEAST_TURN_MS;
      resume();
      // It takes its first step before the clock is read again.
      await undefined;
    } while (this.#waiters.length > 0 && performance.now() < this.#sliceEndsAt);
  };
}

/** One peer's place in the {@linkcode Turns}. All the work that is done for it shares that place. */
export class Share {
  servedMs = 0;
  /** How long its steps have lately been. A newcomer is not known to be quick, so a crowd of them holds nobody up. */
  stepMs = SLICE_MS;
  /** The last slice in which it had a turn. */
  slice = -1;
  /** The `servedMs` up to which that turn lasts, even if others use up the slice. */
  turnEndsAtMs = 0;

  /** Once `signal` aborts, no more steps are taken. */
  constructor(readonly turns: Turns, readonly signal?: AbortSignal) {}

  /** Does a short piece of work now, and counts its time. */
  timed<T>(work: () => T): T {
    const startedAt = performance.now();
    try {
      return work();
    } finally {
      this.turns.charge(this, performance.now() - startedAt);
    }
  }

  /** Does a short piece of work in its turn. */
  async step<T>(work: () => T | Promise<T>): Promise<T> {
    const turn = this.turns.wait(this);
    if (turn) await turn;
    this.signal?.throwIfAborted();
    return this.timed(work);
  }

  /** Goes through a long list in steps. */
  async inSteps<T>(items: readonly T[], work: (some: T[]) => unknown, size = RECORDS_PER_STEP): Promise<void> {
    for (let start = 0; start < items.length; start += size) {
      await this.step(() => work(items.slice(start, start + size)));
    }
  }
}
