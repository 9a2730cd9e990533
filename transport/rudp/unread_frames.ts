import { ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import type { Frame } from "../connection.ts";
import { Fifo } from "../../internal/fifo.ts";
import { frameTooLarge } from "../connection_end.ts";
import { BUNDLE_LENGTH_BYTES, readUint16 } from "./packet.ts";
import { violation } from "./reassembly.ts";

/** A frame, or a bundle of them. */
export interface Delivery extends Frame {
  readonly bundled: boolean;
}

/** Frames that wait to be read. A bundle is split only then, or one of empty frames would cost far more than its size. */
export class UnreadFrames {
  framesReceived = 0;
  /** Unreliable and sequenced frames that there was no room for. */
  framesDropped = 0;
  /** What the waiting frames count for against `maxUnreadBytes`. */
  unreadBytes = 0;

  readonly #unread = new Fifo<Delivery>();
  /** How much of the first bundle has been read. */
  #readBytes = 0;

  constructor(readonly maxFrameBytes: number) {}

  /** Keeps a delivery for `take`. Throws a `TransportError`, and keeps none of it, if it is a faulty bundle. */
  add(delivery: Delivery): void {
    const frames = this.#count(delivery);
    if (frames === 0) return;
    const overhead = ENTRY_OVERHEAD_BYTES - (delivery.bundled ? BUNDLE_LENGTH_BYTES : 0);
    this.#unread.push(delivery);
    this.unreadBytes += delivery.payload.length + frames * overhead;
    this.framesReceived += frames;
  }

  /** Counts the frames of a delivery that there is no room for. */
  drop(delivery: Delivery): void {
    this.framesDropped += this.#count(delivery);
  }

  /** Removes and returns the oldest frame. */
  take(): Frame | undefined {
    const first = this.#unread.first;
    if (!first) return undefined;
    let { payload } = first;
    if (first.bundled) {
      const start = this.#readBytes + BUNDLE_LENGTH_BYTES;
      const end = start + readUint16(payload, this.#readBytes);
      this.#readBytes = end < payload.length ? end : 0;
      payload = payload.subarray(start, end);
    }
    if (this.#readBytes === 0) this.#unread.shift();
    this.unreadBytes -= payload.length + ENTRY_OVERHEAD_BYTES;
    return { channel: first.channel, payload };
  }

  #count({ payload, bundled }: Delivery): number {
    if (!bundled) return 1;
    let frames = 0;
    for (let at = 0; at < payload.length; frames++) {
      const start = at + BUNDLE_LENGTH_BYTES, size = start <= payload.length ? readUint16(payload, at) : 0;
      if ((at = start + size) > payload.length) throw violation("a bundle that is cut short");
      if (size > this.maxFrameBytes) throw frameTooLarge("receive", size, this.maxFrameBytes);
    }
    return frames;
  }
}
