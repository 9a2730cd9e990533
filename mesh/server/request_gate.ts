import { sleep } from "../../internal/timers.ts";
import { Wakeup } from "../../internal/wait.ts";
import type { PeerSender } from "./peer_sender.ts";
import type { Share } from "./turns.ts";

/** How much of one peer's asking may be under way before it is read no further. */
const MAX_UNSETTLED_BYTES = 16 * 2 ** 20;
const BYTES_PER_REQUEST = 1024;
/** A commit or a handler runs outside the request's turn, where it cannot be timed. It takes at least about this. */
const MS_PER_OVERLAP = 0.015;
/** How many large snapshots may be on their way to one peer before it is read no further. */
const MAX_STREAMS = 4;
/** A peer that stays past its rate is reported this often. */
const REPORT_EVERY_MS = 60_000;
/** A timer cannot wait much less, so a slowed peer is let through in bursts. */
const LEAST_WAIT_MS = 10;

/** Decides when a peer's next request is read: within its rate, within the memory that it may hold, and in its turn. */
export class RequestGate {
  readonly #settled = new Wakeup();
  readonly #streams = new Set<Promise<void>>();
  readonly #rate: number;
  #unsettledBytes = 0;
  /** How many requests may be read before the clock is looked at. It fills at the rate, up to one second's worth. */
  #allowance: number;
  #filledAt = performance.now();
  #reportedAt = -Infinity;

  constructor(readonly sender: PeerSender, readonly share: Share) {
    this.#allowance = this.#rate = sender.settings.maxRequestsPerSecond;
    sender.signal.addEventListener("abort", () => this.#settled.notify());
  }

  /** Undefined if a request may be handled now. Otherwise it resolves when one may, or when the session ends. */
  admit(): Promise<void> | undefined {
    if (--this.#allowance < 0) this.#fill();
    const mustWait = this.#allowance < 0 || this.#isFull || !this.sender.hasRoom(0);
    return mustWait ? this.#wait() : this.share.turns.wait(this.share);
  }

  /** Lets the next request begin while some work goes on, which is in `underWay` until it is done. */
  overlap(underWay: Set<Promise<void>>, work: Promise<void>, frameBytes: number): void {
    const bytes = frameBytes + BYTES_PER_REQUEST;
    const tracked = work.then(() => {
      underWay.delete(tracked);
      this.#unsettledBytes -= bytes;
      this.sender.count(-bytes);
      this.#settled.notify();
    });
    underWay.add(tracked);
    this.share.turns.charge(this.share, MS_PER_OVERLAP);
    this.#unsettledBytes += bytes;
    this.sender.count(bytes);
  }

  /** Lets the peer's other requests pass a long answer. It resolves when the next may begin. */
  async stream(sent: Promise<void>, messageId: string): Promise<void> {
    this.overlap(this.#streams, sent.catch((error) => this.sender.refuse(error, messageId)), 0);
    if (this.#streams.size > MAX_STREAMS) await Promise.race(this.#streams);
  }

  get #isFull(): boolean {
    const { budget } = this.sender;
    return this.#unsettledBytes > (budget.isFree(0) ? MAX_UNSETTLED_BYTES : budget.shareBytes);
  }

  #fill(): void {
    const now = performance.now();
    this.#allowance = Math.min(this.#allowance + (now - this.#filledAt) * this.#rate / 1000, this.#rate);
    this.#filledAt = now;
  }

  async #wait(): Promise<void> {
    const { sender, share } = this;
    const { signal } = sender;
    if (this.#allowance < 0) {
      if (this.#filledAt - this.#reportedAt >= REPORT_EVERY_MS) {
        this.#reportedAt = this.#filledAt;
        sender.report("maxRequestsPerSecond", "slowed");
      }
      await sleep(Math.max(-this.#allowance * 1000 / this.#rate, LEAST_WAIT_MS), signal).catch(ignore);
      this.#fill();
    }
    while (this.#isFull && !signal.aborted) await Promise.race([this.#settled.wait(), sender.budget.wait()]);
    if (!sender.hasRoom(0)) await sender.withRoom(0, ignore).catch(ignore);
    await share.turns.wait(share);
  }
}

function ignore(): void {}
