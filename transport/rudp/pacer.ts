/** The most weight that leaves back to back. Neither runtime can enlarge a socket's buffer, which holds 92 on Linux. */
export const MAX_BURST = 64;

/**
 * What a packet counts for in a window or a burst: 1 at the default full size. An empty one is not free, since it
 * takes nearly half as much of the receiver's socket buffer.
 */
export function weightOf(payloadBytes: number): number {
  return (payloadBytes + 858) / 2048;
}

/** A token bucket. Packets leave while it is not in debt, so one that follows a pause never waits. */
export class Pacer {
  #credit = Infinity;
  #spentAt = 0;

  /** `rate` is the weight earned each millisecond, and `burst` the most that can be saved up. */
  constructor(public rate: number, public burst: number) {}

  /** When the next packet may leave. */
  get readyAt(): number {
    return this.#credit >= 0 ? -Infinity : this.#spentAt - this.#credit / this.rate;
  }

  spend(payloadBytes: number, now: number): void {
    this.#credit = Math.min(this.burst, this.#credit + (now - this.#spentAt) * this.rate) - weightOf(payloadBytes);
    this.#spentAt = now;
  }

  refill(): void {
    this.#credit = Infinity;
  }
}
