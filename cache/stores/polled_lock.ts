import { sleep } from "../../internal/timers.ts";
import { CacheError } from "../error.ts";

/** A writer that has kept retaking the lock for this many polls leaves it free for a little longer than one. */
const POLLS_PER_TURN = 50;

/** One session's use of a lock that can only be tried, and so is polled. */
export class PolledLock {
  /** When it last took the lock after leaving it free for long enough that a waiter would have won it. */
  #turnStartedAt = 0;
  #releasedAt = -Infinity;

  constructor(readonly path: string, readonly timeoutMs: number, readonly pollMs: number) {}

  /** Waits until `tryLock` gives the lock, and holds it until the result is disposed. */
  async take(tryLock: () => Disposable | undefined): Promise<Disposable> {
    // Waiters poll, here and upstream, so a writer that never paused would starve them.
    const pauseMs = this.pollMs * 1.5;
    const isSameTurn = performance.now() - this.#releasedAt < pauseMs;
    const mustPause = isSameTurn && performance.now() - this.#turnStartedAt > this.pollMs * POLLS_PER_TURN;
    if (mustPause) await sleep(pauseMs);
    const atOnce = tryLock();
    const lock = atOnce ?? await this.poll(tryLock);
    if (!isSameTurn || mustPause || !atOnce) this.#turnStartedAt = performance.now();
    return {
      [Symbol.dispose]: () => {
        this.#releasedAt = performance.now();
        lock[Symbol.dispose]();
      },
    };
  }

  /** Repeats a try that has just failed, until it gives something. */
  async poll<T>(again: () => T | undefined): Promise<T> {
    const { path, timeoutMs } = this;
    for (const deadline = performance.now() + timeoutMs; performance.now() < deadline;) {
      await sleep(this.pollMs);
      const result = again();
      if (result !== undefined) return result;
    }
    const message = `Cannot use ${path}: another writer held its lock for lockTimeoutMs (${timeoutMs})`;
    throw new CacheError("lock_timeout", message, { path });
  }
}
