/** Well inside the 60 s after which upstream servers forget a silent client. */
const MAX_PING_INTERVAL_MS = 5000;

/** Decides when a quiet link needs a Ping, and when the peer has been silent for too long. */
export class Liveness {
  heardAt: number;
  /** When the peer was last sent anything. It has a timeout of its own, even while it does all the talking. */
  sentAt: number;

  readonly #timeoutMs: number;
  readonly #intervalMs: number;
  #pingedAt = -Infinity;

  /** Starts as if the peer had just been heard. A client waits longer than a server, so that only one of them pings. */
  constructor(timeoutMs: number, isClient: boolean, now: number) {
    this.#timeoutMs = timeoutMs;
    this.#intervalMs = Math.min(timeoutMs / 3, MAX_PING_INTERVAL_MS) * (isClient ? 1.2 : 1);
    this.heardAt = this.sentAt = now;
  }

  /** The first moment at which the silence is longer than the timeout. */
  get expiresAt(): number {
    return this.heardAt + this.#timeoutMs + 1;
  }

  /** When the next Ping is due. Unanswered ones come closer together, so that loss alone does not end a session. */
  get pingAt(): number {
    const quietAt = Math.min(this.heardAt, this.sentAt) + this.#intervalMs;
    // On a grid, so that a listener wakes once for many peers. Waking costs more than the Ping.
    const tickMs = this.#intervalMs / 50;
    return Math.max(Math.ceil(quietAt / tickMs) * tickMs, this.#pingedAt + this.#intervalMs / 12);
  }

  /** Whether most of the time that the peer may be silent has gone. */
  isWorrying(now: number): boolean {
    return now - this.heardAt >= this.#timeoutMs * 0.6;
  }

  takePing(now: number): boolean {
    if (now < this.pingAt) return false;
    this.#pingedAt = now;
    return true;
  }
}
