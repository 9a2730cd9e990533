import { TransportError } from "../../error/transport.ts";
import type { Connection, ConnectionStats, Frame, WaitOptions } from "../connection.ts";
import { unmapAddress } from "../endpoint.ts";
import { Fifo } from "../../internal/fifo.ts";
import type { RudpDriver } from "./driver.ts";
import type { RudpSession } from "./session.ts";
import { SendQueue } from "../send_queue.ts";

/** The connection port over a driven RUDP session. */
export class RudpConnection implements Connection {
  readonly remoteAddress: string;
  readonly remotePort: number;
  readonly maxFrameBytes: number;

  readonly #driver: RudpDriver;
  readonly #session: RudpSession;
  readonly #closeTimeoutMs: number;
  readonly #release: (() => Promise<void>) | undefined;
  readonly #sends: SendQueue;
  /** The calls of `next` that wait for a frame. */
  readonly #readers = new Fifo<PromiseWithResolvers<IteratorResult<Frame, void>>>();
  #closing: Promise<void> | undefined;

  /** `release` frees whatever only this connection uses; `close` waits for it. */
  constructor(driver: RudpDriver, closeTimeoutMs: number, release?: () => Promise<void>) {
    this.remoteAddress = unmapAddress(driver.peer.address);
    this.remotePort = driver.peer.port;
    this.maxFrameBytes = driver.session.maxFrameBytes;
    this.#driver = driver;
    this.#session = driver.session;
    this.#closeTimeoutMs = closeTimeoutMs;
    this.#release = release;
    this.#sends = new SendQueue(driver.session, () => driver.schedule());
    driver.onChange = () => {
      if (this.#session.ending) this.#sends.end(this.#endError());
      else this.#sends.advance();
      this.#serveReaders();
    };
  }

  get peerReason(): string | undefined {
    const { ending } = this.#session;
    return ending?.byPeer ? ending.reason : undefined;
  }

  get stats(): ConnectionStats {
    return { ...this.#session.stats, bytesSent: this.#driver.bytesSent, bytesReceived: this.#driver.bytesReceived };
  }

  send(channel: string, payload: Uint8Array, options?: WaitOptions): Promise<void> {
    try {
      options?.signal?.throwIfAborted();
      if (this.#closing || this.#session.ending) return this.#sends.refuse(this.#endError());
      this.#session.checkFrame(channel, payload);
      return this.#sends.send(channel, payload, options?.signal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  flush(options?: WaitOptions): Promise<void> {
    return this.#sends.flush(options?.signal);
  }

  close(reason?: string): Promise<void> {
    return this.#closing ??= this.#drainAndEnd(reason);
  }

  abort(reason?: string): void {
    this.#driver.abort(reason);
  }

  /** Written by hand, because a generator costs more per frame than all the rest of receiving. */
  [Symbol.asyncIterator](): AsyncIterator<Frame, void> {
    return {
      next: () => {
        const value = this.#readers.length === 0 ? this.#takeFrame() : undefined;
        if (value) return Promise.resolve({ done: false, value });
        const reader = Promise.withResolvers<IteratorResult<Frame, void>>();
        this.#readers.push(reader);
        if (this.#session.ending) this.#serveReaders();
        return reader.promise;
      },
    };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #takeFrame(): Frame | undefined {
    const frame = this.#session.takeFrame();
    // Reading may have made room, which the peer has to be told.
    if (frame) this.#driver.schedule();
    return frame;
  }

  /** Hands frames over at once, so that a large one does not count as unread while the next packets come in. */
  #serveReaders(): void {
    const { ending } = this.#session;
    for (let reader; (reader = this.#readers.first); this.#readers.shift()) {
      const value = this.#takeFrame();
      if (value) reader.resolve({ done: false, value });
      else if (!ending) return;
      else if (ending.error) reader.reject(ending.error);
      else reader.resolve({ done: true, value: undefined });
    }
  }

  async #drainAndEnd(reason: string | undefined): Promise<void> {
    const cancelDeadline = this.#driver.host.after(this.#closeTimeoutMs, () => this.abort(reason));
    // A caller that needs to know whether everything arrived calls `flush` itself.
    await this.flush().catch(() => {});
    cancelDeadline();
    this.abort(reason);
    await this.#release?.();
  }

  #endError(): TransportError {
    const { peerReason } = this;
    return this.#session.ending?.error ??
      (peerReason === undefined
        ? new TransportError("closed", "The connection is closed")
        : new TransportError("closed", "The peer closed the connection", { peerReason }));
  }
}
