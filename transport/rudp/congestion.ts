import { MAX_BURST, Pacer } from "./pacer.ts";
import type { RoundTrip } from "./round_trip.ts";

/** Plain v0's window, so that the fast mode never starts slower. */
const INITIAL_WINDOW = 32;
/** What a loss leaves of the window, and the least that it leaves, when a queue has built up. */
const CONGESTED = { share: 0.75, minWindow: 2 };
/** The same when none has, and the path is probably just lossy. Plain v0 never gives up its window there. */
const LOSSY = { share: 0.95, minWindow: INITIAL_WINDOW };
/** Steady loss above this is put down to a path that limits the rate without a queue. It is averaged over 128 packets. */
const MAX_RANDOM_LOSS = 0.4, LOSS_SPAN = 128;
/** Delay up to this is put down to the two ends' event loops, not to a queue on the path. */
const NOISE_MS = 2;
/** How much of the peer's socket buffer one sender may fill. */
const SHARE_OF_ROOM = 0.5;
const MIN_BURST = 16;
/** Timers tick about this often, so a burst has to cover it. */
const TICK_MS = 2;

/** The fast mode's congestion window and pace, in packet weights. `docs/fast-mode.md` states the rules. */
export class Congestion {
  /** The most weight that may be unacknowledged. */
  window = INITIAL_WINDOW;
  /** How many datagrams the peer's socket holds, if it has said. */
  peerRoom = 0;
  /** Spreads the window over the round trip. */
  readonly pacer: Pacer = new Pacer(INITIAL_WINDOW, MIN_BURST);

  /** Below this the window doubles every round trip. */
  #threshold = Infinity;
  #lossShare = 0;
  #cutAt = 0;
  /** Transmissions before this one left under the window that was last cut, so losing them does not cut it again. */
  #cutOrder = 0;
  /** The window before that cut, less what has been lost of it; and half the window, which is as low as that goes. */
  #survived = 0;
  #floor = 0;

  constructor(readonly roundTrip: RoundTrip) {}

  /** Grows the window for `weight` that was acknowledged out of `inFlight`, unless the window was not being used. */
  acknowledge(weight: number, inFlight: number, now: number): void {
    this.#lossShare *= Math.max(0, 1 - weight / LOSS_SPAN);
    const step = 1 + Math.max(0, now - this.#cutAt - 1000) / 100;
    const growth = this.window < this.#threshold ? weight : step * weight / this.window;
    // On a short path the only queue is the receiver's socket, and a larger window could only overflow it.
    const ceiling = Math.max(MAX_BURST * Math.max(1, this.roundTrip.leastMs), this.peerRoom * SHARE_OF_ROOM);
    this.#resize(2 * inFlight < this.window ? this.window : Math.min(this.window + growth, ceiling));
  }

  /** Takes the loss of the transmission numbered `order`. The next will be numbered `nextOrder`. */
  lose(weight: number, order: number, nextOrder: number, now: number): void {
    const { queueMs, leastMs } = this.roundTrip;
    this.#lossShare += (1 - this.#lossShare) * Math.min(1, weight / LOSS_SPAN);
    const isCongested = queueMs > Math.max(NOISE_MS, leastMs / 32) || this.#lossShare > MAX_RANDOM_LOSS;
    const { share, minWindow } = isCongested ? CONGESTED : LOSSY;
    let { window } = this;
    if (order >= this.#cutOrder) {
      this.#cutOrder = nextOrder;
      this.#cutAt = now;
      this.#survived = window;
      this.#floor = window / 2;
      window *= share;
    } else if (this.#survived <= this.#floor) return;
    this.#survived -= weight;
    // The least window stops a fall. It never raises a window that a queue has brought lower.
    const least = Math.min(minWindow, Math.max(this.window, this.#threshold));
    this.#threshold = Math.max(least, Math.min(window, this.#survived));
    this.#resize(Math.min(this.window, this.#threshold));
  }

  /** Starts again from the least window, after a silence that says nothing is getting through. */
  collapse(nextOrder: number, now: number): void {
    this.#threshold = this.window < this.#threshold ? this.#threshold : this.window * CONGESTED.share;
    this.#cutOrder = nextOrder;
    this.#cutAt = now;
    this.#survived = this.#floor;
    this.#resize(CONGESTED.minWindow);
  }

  #resize(window: number): void {
    this.window = window;
    const gain = window < this.#threshold ? 2 : 1.25;
    // A coarse clock can measure a round trip of nothing.
    this.pacer.rate = gain * window / Math.max(this.roundTrip.smoothedMs ?? 1, 0.01);
    this.pacer.burst = Math.max(MIN_BURST, Math.min(this.pacer.rate * TICK_MS, MAX_BURST));
  }
}
