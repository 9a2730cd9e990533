import { Fifo } from "../../internal/fifo.ts";
import { ACK_PATIENCE_MS } from "./write_turns.ts";

export const MAX_WINDOW_BYTES = 4 * 2 ** 20;
const MIN_WINDOW_BYTES = 2 ** 14;
const FIRST_WINDOW_BYTES = 2 ** 16;
/** How much longer than on an idle path an answer may take before the window shrinks. */
const TARGET_DELAY_MS = 100;
/** How often the peer is asked whether it keeps up with unreliable frames, and how late it may then be. */
const PATIENCE_MS = 250;

/** Bytes of reliable and of unreliable channels. Each kind has a window, so that neither can shut the other out. */
interface Tally {
  reliable: number;
  lossy: number;
}

/**
 * Bounds what a stream has on its way. The system would take megabytes, and a fresh value would then wait behind them.
 * So marks go among the data, the peer acknowledges each as it reads it, and the window follows how long that takes.
 */
export class SendWindow {
  /** A stream that carries only `schema` has nothing to keep fresh, and stays at the largest. */
  size = MAX_WINDOW_BYTES;
  #followsDelay = false;
  readonly #sent: Tally = { reliable: 0, lossy: 0 };
  #marked = { reliable: 0, lossy: 0, at: -Infinity, wasFull: false };
  #acked: Tally = this.#marked;
  readonly #marks = new Fifo<Tally & { at: number; wasFull: boolean }>();
  #marksAcked = 0;
  #idleTripMs = Infinity;
  #shrankAt = -Infinity;
  #isPeerBehind = false;

  /** How many marks have been sent, and how many the peer has read. */
  get marks(): { sent: number; acked: number } {
    return { sent: this.#marksAcked + this.#marks.length, acked: this.#marksAcked };
  }

  followDelay(): void {
    if (!this.#followsDelay) this.size = FIRST_WINDOW_BYTES;
    this.#followsDelay = true;
  }

  hasRoom(kind: keyof Tally): boolean {
    return this.#sent[kind] - this.#acked[kind] < this.size;
  }

  /** Whether a value sent now would still be fresh when the peer reads it. */
  keepsUp(now: number): boolean {
    const waitedMs = now - (this.#marks.first?.at ?? now);
    return this.hasRoom("lossy") && !this.#isPeerBehind && waitedMs <= 2 * this.#idleTripMs + PATIENCE_MS;
  }

  add(kind: keyof Tally, bytes: number): void {
    this.#sent[kind] += bytes;
  }

  /** Says which mark to send now, if any, and counts it as sent. Its answer may wait while the window has much room. */
  takeMark(now: number, isWanted: boolean = false): "urgent" | "patient" | undefined {
    const { reliable, lossy } = this.#sent, last = this.#marked;
    const isDue = Math.max(reliable - last.reliable, lossy - last.lossy) >= this.size / 4 ||
      (lossy > last.lossy && (now - last.at >= PATIENCE_MS || !this.hasRoom("lossy")));
    if (!isDue && !isWanted) return undefined;
    const wasFull = Math.max(reliable - this.#acked.reliable, lossy - this.#acked.lossy) >= this.size / 2;
    this.#marks.push(this.#marked = { reliable, lossy, at: now, wasFull });
    return wasFull || isWanted ? "urgent" : "patient";
  }

  /** The peer has read `count` more marks. It `isBehind` while its program has left unreliable frames unread. */
  acknowledge(count: number, isBehind: boolean, now: number): void {
    this.#isPeerBehind = isBehind;
    for (let mark; count-- > 0 && (mark = this.#marks.shift()); this.#acked = mark) {
      const tripMs = now - mark.at, bytes = mark.reliable + mark.lossy - this.#acked.reliable - this.#acked.lossy;
      this.#marksAcked++;
      this.#idleTripMs = Math.min(this.#idleTripMs, tripMs);
      if (!this.#followsDelay) continue;
      if (tripMs <= this.#idleTripMs + TARGET_DELAY_MS + (mark.wasFull ? 0 : 2 * ACK_PATIENCE_MS)) {
        if (mark.wasFull) this.size = Math.min(this.size + bytes, MAX_WINDOW_BYTES);
      } else if (mark.at > this.#shrankAt) {
        // If even the least is late, the path itself has become longer.
        if (this.size === MIN_WINDOW_BYTES) this.#idleTripMs = tripMs;
        this.size = Math.max(Math.floor(this.size * 0.7), MIN_WINDOW_BYTES);
        this.#shrankAt = now;
      }
    }
  }
}
