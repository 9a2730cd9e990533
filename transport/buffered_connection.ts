import { Fifo } from "../internal/fifo.ts";
import { ENTRY_OVERHEAD_BYTES } from "./arena.ts";
import { BaseConnection } from "./base_connection.ts";
import type { ConnectionStats, Frame } from "./connection.ts";
import type { FrameSink } from "./send_queue.ts";

/** A sink that counts its bytes. */
export interface CountingSink extends FrameSink {
  /** Bytes that have yet to leave. */
  readonly queuedBytes: number;
  /** Bytes that have left. */
  readonly bytesSent: number;
}

/** A connection whose carrier hands over whole frames, and pauses while too many wait here to be read. */
export abstract class BufferedConnection<Sink extends CountingSink> extends BaseConnection<Sink> {
  protected bytesReceived = 0;
  protected framesDropped = 0;

  readonly #unread = new Fifo<Frame>();
  #unreadBytes = 0;
  #framesReceived = 0;

  get stats(): ConnectionStats {
    const { framesSent, bytesSent, queuedBytes } = this.sink;
    return {
      framesSent,
      framesReceived: this.#framesReceived,
      framesDropped: this.framesDropped,
      bytesSent,
      bytesReceived: this.bytesReceived,
      packetsResent: 0,
      queuedBytes,
      unreadBytes: this.#unreadBytes,
      arrivingBytes: this.arrivingBytes,
      roundTripMs: undefined,
    };
  }

  /** Reading has made room for more frames. */
  protected abstract onRoom(): void;

  protected get arrivingBytes(): number {
    return 0;
  }

  /** Whether the peer has to wait until some frames are read. */
  protected get isFull(): boolean {
    return this.#unreadBytes >= this.limits.maxUnreadBytes;
  }

  protected deliver(frame: Frame): void {
    this.#framesReceived++;
    this.#unreadBytes += frame.payload.length + ENTRY_OVERHEAD_BYTES;
    this.#unread.push(frame);
    this.serveReaders();
  }

  protected takeFrame(): Frame | undefined {
    const frame = this.#unread.shift(), wasFull = this.isFull;
    if (frame) this.#unreadBytes -= frame.payload.length + ENTRY_OVERHEAD_BYTES;
    if (wasFull && !this.isFull) this.onRoom();
    return frame;
  }
}
