import { TransportError } from "../error/transport.ts";
import { ENTRY_OVERHEAD_BYTES } from "./arena.ts";
import type { Connection, ConnectionStats, Frame, WaitOptions } from "./connection.ts";
import { Fifo } from "../internal/fifo.ts";
import type { Limits } from "./options.ts";
import { type FrameSink, SendQueue } from "./send_queue.ts";
import { Wakeup } from "../internal/wait.ts";

/** How a connection ended. */
export interface Ending {
  /** Whether the peer ended it. */
  readonly byPeer: boolean;
  /** The reason that was received, or given from this end. */
  readonly reason: string;
  /** What went wrong, at either end; undefined if one of them simply closed. */
  readonly error?: TransportError;
}

/** The outgoing side of a carrier. */
export interface Outbox extends FrameSink {
  /** Bytes that have yet to leave. */
  readonly queuedBytes: number;
  /** Bytes that have left. */
  readonly bytesSent: number;
}

/** The error for a frame that is over the limit. */
export function frameTooLarge(action: "send" | "receive", size: number, limit: number): TransportError {
  const message = `Cannot ${action} a frame of ${size} bytes: it exceeds maxFrameBytes (${limit})`;
  return new TransportError("frame_too_large", message, { option: "maxFrameBytes", size, limit });
}

/** The error for a peer that has stopped taking a frame, or sending one. */
export function stalled({ stallTimeoutMs: limit }: Limits): TransportError {
  const message = `Connection lost: no data got through within stallTimeoutMs (${limit})`;
  return new TransportError("stalled", message, { option: "stallTimeoutMs", limit });
}

/** The connection port over a carrier that itself loses and reorders nothing. */
export abstract class OrderedConnection<Out extends Outbox> implements Connection {
  abstract readonly remoteAddress: string;
  abstract readonly remotePort: number;
  readonly maxFrameBytes: number;

  protected readonly limits: Limits;
  protected readonly outbox: Out;
  protected readonly sends: SendQueue;
  protected ending: Ending | undefined;
  protected bytesReceived = 0;
  /** Resolves once the carrier is freed. */
  protected abstract readonly released: Promise<unknown>;

  readonly #unread = new Fifo<Frame>();
  readonly #readers = new Wakeup();
  #unreadBytes = 0;
  #framesReceived = 0;
  #closing: Promise<void> | undefined;

  constructor(limits: Limits, outbox: Out) {
    this.maxFrameBytes = limits.maxFrameBytes;
    this.limits = limits;
    this.outbox = outbox;
    this.sends = new SendQueue(outbox, () => this.onQueued());
  }

  get peerReason(): string | undefined {
    return this.ending?.byPeer ? this.ending.reason : undefined;
  }

  get stats(): ConnectionStats {
    const { framesSent, bytesSent, queuedBytes } = this.outbox;
    return {
      framesSent,
      framesReceived: this.#framesReceived,
      framesDropped: 0,
      bytesSent,
      bytesReceived: this.bytesReceived,
      packetsResent: 0,
      queuedBytes,
      unreadBytes: this.#unreadBytes,
      roundTripMs: undefined,
    };
  }

  send(channel: string, payload: Uint8Array, options?: WaitOptions): Promise<void> {
    try {
      options?.signal?.throwIfAborted();
      if (this.#closing || this.ending) return this.sends.refuse(this.#endError());
      if (typeof channel !== "string" || !(payload instanceof Uint8Array)) {
        throw new TransportError("invalid_argument", "Cannot send: a frame is a channel name and a Uint8Array");
      }
      if (payload.length > this.maxFrameBytes) throw frameTooLarge("send", payload.length, this.maxFrameBytes);
      this.checkChannel(channel);
      return this.sends.send(channel, payload, options?.signal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  flush(options?: WaitOptions): Promise<void> {
    return this.sends.flush(options?.signal);
  }

  close(reason?: string): Promise<void> {
    return this.#closing ??= this.#drainAndEnd(reason);
  }

  abort(reason: string = ""): void {
    this.end({ byPeer: false, reason: String(reason) });
  }

  /** Written by hand, because a generator costs more per frame than all the rest of receiving. */
  [Symbol.asyncIterator](): AsyncIterator<Frame, void> {
    const next = (): Promise<IteratorResult<Frame, void>> => {
      const value = this.#unread.shift();
      if (value) {
        const wasFull = this.isFull;
        this.#unreadBytes -= value.payload.length + ENTRY_OVERHEAD_BYTES;
        if (wasFull && !this.isFull) this.onRoom();
        return Promise.resolve({ done: false, value });
      }
      if (!this.ending) return this.#readers.wait().then(next);
      return this.ending.error ? Promise.reject(this.ending.error) : Promise.resolve({ done: true, value: undefined });
    };
    return { next };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Throws if the carrier has no such channel. */
  protected checkChannel(_channel: string): void {}
  /** The outbox has taken a frame. */
  protected abstract onQueued(): void;
  /** Reading has made room for more frames. */
  protected abstract onRoom(): void;
  /** Discards what is unsent, tells the peer, and frees the carrier. It is called once. */
  protected abstract onEnd(ending: Ending): void;
  /** Frees the carrier without waiting for the peer any longer. */
  protected abandon(): void {}

  /** Whether the peer has to wait until some frames are read. */
  protected get isFull(): boolean {
    return this.#unreadBytes >= this.limits.maxUnreadBytes;
  }

  protected deliver(frame: Frame): void {
    this.#framesReceived++;
    this.#unreadBytes += frame.payload.length + ENTRY_OVERHEAD_BYTES;
    this.#unread.push(frame);
    this.#readers.notify();
  }

  protected fail(error: TransportError): void {
    this.end({ byPeer: false, reason: "", error });
  }

  protected end(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    this.sends.end(this.#endError());
    this.#readers.notify();
    this.onEnd(ending);
  }

  async #drainAndEnd(reason: string | undefined): Promise<void> {
    const deadline = setTimeout(() => {
      this.abort(reason);
      this.abandon();
    }, this.limits.closeTimeoutMs);
    // A caller that needs to know whether everything left calls `flush` itself.
    await this.flush().catch(() => {});
    this.abort(reason);
    await this.released;
    clearTimeout(deadline);
  }

  #endError(): TransportError {
    const { peerReason } = this;
    return this.ending?.error ??
      (peerReason === undefined
        ? new TransportError("closed", "The connection is closed")
        : new TransportError("closed", "The peer closed the connection", { peerReason }));
  }
}
