import { EMPTY } from "../arena.ts";
import { allocateUncleared, type FrameLayout } from "./framing.ts";

const MIN_BUFFER_BYTES = 1024;
/** A write shows no progress until it is done, so one that is too long would make a slow link look stalled. */
const MAX_WRITE_BYTES = 2 ** 20;

/** Lays frames end to end in one buffer while the socket drains another, so that many frames cost one write. */
export class WriteBuffer {
  /** Frames whose whole batch has been taken. */
  framesWritten = 0;
  queuedBytes = 0;
  bytesSent = 0;
  /** `bytesSent`, and what `peek` has given out since. */
  bytesOffered = 0;

  readonly #layout: FrameLayout;
  #filling = EMPTY;
  #filled = 0;
  #draining = EMPTY;
  #drainAt = 0;
  #drainEnd = 0;
  #framesAdded = 0;
  #framesOnceDrained = 0;

  constructor(layout: FrameLayout) {
    this.#layout = layout;
  }

  /** Whether the socket has yet to take some of a batch. */
  get isDraining(): boolean {
    return this.#drainAt < this.#drainEnd;
  }

  /** Whether what `peek` has given out may stop in the middle of a frame. */
  get isCut(): boolean {
    return this.#drainAt + this.bytesOffered - this.bytesSent < this.#drainEnd;
  }

  add(payload: Uint8Array): void {
    const at = this.#reserve(this.#layout.measure(payload.length));
    this.#layout.write(payload, this.#filling, at);
    this.#framesAdded++;
  }

  /** Queues bytes of the protocol's own, after the frames that wait or before them. */
  insert(bytes: Uint8Array, goesFirst: boolean = false): void {
    const at = this.#reserve(bytes.length);
    if (goesFirst) this.#filling.copyWithin(bytes.length, 0, at);
    this.#filling.set(bytes, goesFirst ? 0 : at);
  }

  /** The bytes to write next. They stay valid until `settle`. */
  peek(maxBytes: number = MAX_WRITE_BYTES): Uint8Array {
    if (!this.isDraining) {
      [this.#draining, this.#filling] = [this.#filling, this.#draining];
      this.#drainEnd = this.#filled;
      this.#drainAt = this.#filled = 0;
      this.#framesOnceDrained = this.#framesAdded;
    }
    const count = Math.min(this.#drainEnd - this.#drainAt, maxBytes);
    this.bytesOffered = this.bytesSent + count;
    return this.#draining.subarray(this.#drainAt, this.#drainAt + count);
  }

  /** Records that the socket took `count` bytes. */
  settle(count: number): void {
    this.#drainAt += count;
    this.queuedBytes -= count;
    this.bytesSent += count;
    if (this.isDraining) return;
    this.framesWritten = this.#framesOnceDrained;
    // A link that keeps up then needs only one buffer.
    if (this.#filled === 0) [this.#draining, this.#filling] = [this.#filling, this.#draining];
  }

  /** Frees both buffers, with whatever they hold. */
  clear(): void {
    this.#filling = this.#draining = EMPTY;
    this.#filled = this.queuedBytes = 0;
    this.#drainAt = this.#drainEnd = 0;
  }

  #reserve(count: number): number {
    const at = this.#filled;
    if (at + count > this.#filling.length) {
      const grown = allocateUncleared(Math.max(MIN_BUFFER_BYTES, 2 * at + count));
      grown.set(this.#filling.subarray(0, at));
      this.#filling = grown;
    }
    this.#filled += count;
    this.queuedBytes += count;
    return at;
  }
}
