import { TransportError } from "../error/transport.ts";
import { Fifo } from "../internal/fifo.ts";
import { checkOptions, checkValue, is, rule, type Rules } from "../internal/options.ts";
import { after } from "../internal/timers.ts";
import { abortable } from "../internal/wait.ts";
import type { Connection, ConnectionStats, Frame, SendOptions, WaitOptions } from "./connection.ts";
import { type ConnectionEnd, frameTooLarge, gaveUp } from "./connection_end.ts";
import { isLoopbackAddress } from "./endpoint.ts";
import type { Limits, UpgradeRequest } from "./options.ts";
import { checkFrameTypes, type FrameSink, SendQueue } from "./send_queue.ts";

const SEND_RULES: Rules<SendOptions> = { signal: is.signal, key: is.string };
/** As a WebSocket's ping allows. */
const PING_PAYLOAD = rule(
  "a Uint8Array of up to 125 bytes",
  (bytes) => bytes instanceof Uint8Array && bytes.length <= 125,
);
/** A ping or its answer may be lost. */
const PING_AGAIN_MS = 1000;

/** The connection port, as every transport keeps it. A subclass supplies the carrier: a sink for frames, and a source. */
export abstract class BaseConnection<Sink extends FrameSink> implements Connection {
  abstract readonly remoteAddress: string;
  abstract readonly remotePort: number;
  abstract readonly stats: ConnectionStats;
  readonly maxFrameBytes: number;
  readonly isEncrypted: boolean = false;
  readonly request: UpgradeRequest | undefined;

  protected readonly limits: Limits;
  protected readonly sink: Sink;
  protected readonly sends: SendQueue;
  protected ending: ConnectionEnd | undefined;
  /** Resolves once the carrier is freed. */
  protected abstract readonly released: Promise<unknown>;

  /** The calls of `next` that wait for a frame. */
  readonly #readers = new Fifo<PromiseWithResolvers<IteratorResult<Frame, void>>>();
  /** The calls of `ping` that wait for their echo. */
  readonly #pings = new Set<{ echo: string; resolve(): void; reject(error: unknown): void }>();
  #closing: Promise<void> | undefined;

  constructor(limits: Limits, sink: Sink, maxFrameBytes: number = limits.maxFrameBytes) {
    this.maxFrameBytes = maxFrameBytes;
    this.limits = limits;
    this.sink = sink;
    this.sends = new SendQueue(sink, () => this.onQueued());
  }

  get isLoopback(): boolean {
    return isLoopbackAddress(this.remoteAddress);
  }

  get hasChannels(): boolean {
    return true;
  }

  get peerReason(): string | undefined {
    return this.ending?.byPeer ? this.ending.reason : undefined;
  }

  send(channel: string, payload: Uint8Array, options?: SendOptions): Promise<void> {
    try {
      if (options !== undefined && !isJustKey(options)) checkOptions(options, "send", SEND_RULES);
      options?.signal?.throwIfAborted();
      if (this.#closing || this.ending) return this.sends.refuse(this.#endError());
      this.checkFrame(channel, payload);
      return this.sends.send(channel, payload, options?.signal, options?.key);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async flush(options?: WaitOptions): Promise<void> {
    checkOptions(options, "flush", { signal: is.signal });
    await this.sends.flush(options?.signal);
  }

  async ping(payload: Uint8Array = crypto.getRandomValues(new Uint8Array(8)), options?: WaitOptions): Promise<number> {
    checkOptions(options, "ping", { signal: is.signal });
    const bytes = Uint8Array.from(checkValue("payload", payload, PING_PAYLOAD)), startedAt = this.now();
    if (this.ending) throw this.#endError();
    const { promise, resolve, reject } = Promise.withResolvers<void>(), call = { echo: bytes.join(), resolve, reject };
    let cancel = (): void => {};
    const send = (): void => {
      this.sendPing(bytes);
      cancel = this.after(PING_AGAIN_MS, send);
    };
    this.#pings.add(call);
    try {
      await abortable(options?.signal, (resolve, reject) => {
        promise.then(resolve, reject);
        send();
      });
      return this.now() - startedAt;
    } finally {
      this.#pings.delete(call);
      cancel();
    }
  }

  openChannels(): void {}

  close(reason?: string): Promise<void> {
    return this.#closing ??= this.#drainAndEnd(reason);
  }

  abort(reason: string = ""): void {
    this.end({ byPeer: false, reason: String(reason) });
  }

  /** Written by hand, because a generator costs more per frame than all the rest of receiving. */
  [Symbol.asyncIterator](): AsyncIterator<Frame, void> {
    return {
      next: () => {
        const value = this.#readers.length === 0 ? this.takeFrame() : undefined;
        if (value) return Promise.resolve({ done: false, value });
        const reader = Promise.withResolvers<IteratorResult<Frame, void>>();
        this.#readers.push(reader);
        if (this.ending) this.serveReaders();
        return reader.promise;
      },
    };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Removes the oldest frame that has arrived. */
  protected abstract takeFrame(): Frame | undefined;
  /** The sink has taken a frame. */
  protected abstract onQueued(): void;
  /** Discards what is unsent, tells the peer, and frees the carrier. It is called once. */
  protected abstract onEnd(ending: ConnectionEnd): void;
  /** Asks the peer for an echo, which goes to `receivePong`. */
  protected abstract sendPing(payload: Uint8Array): void;
  /** Frees the carrier without waiting for the peer any longer. */
  protected abandon(): void {}
  /** Throws if the carrier has no such channel. */
  protected checkChannel(_channel: string): void {}

  /** Throws if the carrier could never take this frame. */
  protected checkFrame(channel: string, payload: Uint8Array): void {
    checkFrameTypes(channel, payload);
    if (payload.length > this.maxFrameBytes) throw frameTooLarge("send", payload.length, this.maxFrameBytes);
    this.checkChannel(channel);
  }

  protected receivePong(payload: Uint8Array): void {
    for (const { echo, resolve } of this.#pings) {
      if (PING_PAYLOAD.accepts(payload) && echo === payload.join()) resolve();
    }
  }

  /** The time on the carrier's clock. */
  protected now(): number {
    return performance.now();
  }

  /** Calls `task` after `delayMs` on the carrier's clock, unless the function that it returns is called first. */
  protected after(delayMs: number, task: () => void): () => void {
    return after(delayMs, task);
  }

  /** Hands frames over at once, so that a large one does not count as unread while the next bytes come in. */
  protected serveReaders(): void {
    const { ending } = this;
    for (let reader; (reader = this.#readers.first); this.#readers.shift()) {
      const value = this.takeFrame();
      if (value) reader.resolve({ done: false, value });
      else if (!ending) return;
      else if (ending.error) reader.reject(ending.error);
      else reader.resolve({ done: true, value: undefined });
    }
  }

  protected fail(error: TransportError): void {
    this.end({ byPeer: false, reason: "", error });
  }

  protected end(ending: ConnectionEnd): void {
    if (this.ending) return;
    this.ending = ending;
    this.sends.end(this.#endError());
    for (const { reject } of this.#pings) reject(this.#endError());
    this.serveReaders();
    this.onEnd(ending);
  }

  async #drainAndEnd(reason: string | undefined): Promise<void> {
    const cancelDeadline = this.after(this.limits.closeTimeoutMs, () => {
      if (this.sends.hasUndelivered) this.fail(gaveUp(this.limits));
      else this.abort(reason);
      this.abandon();
    });
    await this.sends.flush(undefined).catch(() => {});
    this.abort(reason);
    await this.released;
    cancelDeadline();
  }

  #endError(): TransportError {
    const { peerReason } = this;
    return this.ending?.error ??
      (peerReason === undefined
        ? new TransportError("closed", "The connection is closed")
        : new TransportError("closed", "The peer closed the connection", { peerReason }));
  }
}

/** The usual options of a `latest` frame, which are too frequent for the whole check. */
function isJustKey(options: SendOptions): boolean {
  for (const name in options) if (name !== "key") return false;
  return typeof options?.key === "string";
}
