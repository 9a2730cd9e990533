const INITIAL_TIMEOUT_MS = 250;
/** Backoff stops here, so that sending resumes within a second of an outage's end. */
const MAX_BACKOFF_MS = 1000;

/** Estimates the round trip as RFC 6298 does, and from it how long to wait for an acknowledgement. */
export class RoundTrip {
  /** The smoothed round trip in milliseconds, once there has been a sample. */
  smoothedMs: number | undefined;
  /** The shortest round trip so far, which is the path's own with no queue on it. */
  leastMs = 0;
  #variationMs = 0;
  #backoff = 1;

  /** How much of the round trip is spent in a queue: what it has grown by, less what jitter explains. */
  get queueMs(): number {
    return (this.smoothedMs ?? 0) - this.leastMs - 4 * this.#variationMs;
  }

  /** How long silence may last before the link is probed: at least `marginMs` longer than the round trip. */
  timeoutMs(marginMs: number): number {
    const base = this.smoothedMs === undefined
      ? INITIAL_TIMEOUT_MS
      : this.smoothedMs + Math.max(4 * this.#variationMs, marginMs);
    return Math.max(base, Math.min(base * this.#backoff, MAX_BACKOFF_MS));
  }

  /** How old an overtaken packet must be to count as lost rather than reordered: at most two round trips. */
  reorderingMs(patience: number): number {
    return (this.smoothedMs ?? INITIAL_TIMEOUT_MS) * (1 + Math.min(patience / 4, 1)) + 1;
  }

  /** Takes the round trip of a packet that was sent only once. */
  sample(elapsedMs: number): void {
    if (this.smoothedMs === undefined) {
      this.smoothedMs = this.leastMs = elapsedMs;
      this.#variationMs = elapsedMs / 2;
    } else {
      this.#variationMs += (Math.abs(elapsedMs - this.smoothedMs) - this.#variationMs) / 4;
      this.smoothedMs += (elapsedMs - this.smoothedMs) / 8;
      this.leastMs = Math.min(this.leastMs, elapsedMs);
    }
    this.resetBackoff();
  }

  backOff(): void {
    this.#backoff = Math.min(2 * this.#backoff, MAX_BACKOFF_MS);
  }

  resetBackoff(): void {
    this.#backoff = 1;
  }
}
