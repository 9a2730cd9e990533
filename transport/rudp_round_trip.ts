const INITIAL_TIMEOUT_MS = 250;
/** Covers timer granularity and short pauses in the peer, which a steady round trip does not reveal. */
const MIN_MARGIN_MS = 10;
/** Backoff stops here, so that sending resumes within a second of an outage's end. */
const MAX_BACKOFF_MS = 1000;

/** Estimates the round trip as RFC 6298 does, and from it how long to wait for an acknowledgement. */
export class RoundTrip {
  /** The smoothed round trip in milliseconds, once there has been a sample. */
  smoothedMs: number | undefined;
  #variationMs = 0;
  #backoff = 1;

  /** How long silence may last before the link is probed. */
  get timeoutMs(): number {
    const base = this.smoothedMs === undefined
      ? INITIAL_TIMEOUT_MS
      : this.smoothedMs + Math.max(4 * this.#variationMs, MIN_MARGIN_MS);
    return Math.max(base, Math.min(base * this.#backoff, MAX_BACKOFF_MS));
  }

  /** How old an overtaken packet must be to count as lost rather than reordered. */
  get reorderingMs(): number {
    return (this.smoothedMs ?? INITIAL_TIMEOUT_MS) * 1.25 + 1;
  }

  /** Takes the round trip of a packet that was sent only once. */
  sample(elapsedMs: number): void {
    if (this.smoothedMs === undefined) {
      this.smoothedMs = elapsedMs;
      this.#variationMs = elapsedMs / 2;
    } else {
      this.#variationMs += (Math.abs(elapsedMs - this.smoothedMs) - this.#variationMs) / 4;
      this.smoothedMs += (elapsedMs - this.smoothedMs) / 8;
    }
    this.resetBackoff();
  }

  /** Doubles the timeout. */
  backOff(): void {
    if (this.timeoutMs < MAX_BACKOFF_MS) this.#backoff *= 2;
  }

  /** Undoes every doubling. */
  resetBackoff(): void {
    this.#backoff = 1;
  }
}
