import type { HelloMessage } from "../contracts/hello.ts";
import {
  type CultNetMessage,
  CultNetMessageError,
  encodeCultNetMessage,
  parseCultNetMessage,
} from "../contracts/message.ts";
import { CultNetPeerError, RequestTimeoutError, TransportError } from "../error/mod.ts";
import type { Connection } from "../transport/mod.ts";
import { Outstanding, type Request } from "./outstanding.ts";

/** Options of a request. */
export interface RequestOptions {
  /** Gives up the wait. */
  readonly signal?: AbortSignal;
  /** How long to wait for the answer. By default it is the client's `timeoutMs`. */
  readonly timeoutMs?: number;
}

/** The longest delay that a timer takes; beyond it, one fires at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** Throws a `RangeError` unless this is a usable timeout. */
export function checkTimeout(timeoutMs: number): void {
  if (!(timeoutMs > 0)) throw new RangeError(`Cannot wait for timeoutMs (${timeoutMs}): it must be above 0`);
}

/** The client's end of a connection: it says hello, sends requests, and hands each its answer within a deadline. */
export class ClientLink {
  readonly requests = new Outstanding();
  readonly listeners = new Set<(message: CultNetMessage) => void>();
  readonly #hello = Promise.withResolvers<HelloMessage>();
  readonly #receiving: Promise<void>;
  /** The peer's hello, once it has come. */
  peerHello: HelloMessage | undefined;

  constructor(readonly connection: Connection, readonly timeoutMs: number) {
    this.#hello.promise.catch(() => {});
    this.#receiving = this.#receive();
  }

  /** Waits for the peer's hello. */
  async hello(options: RequestOptions): Promise<HelloMessage> {
    const { promise, resolve, reject } = Promise.withResolvers<HelloMessage>();
    using _deadline = this.#deadline(options, reject);
    this.#hello.promise.then(resolve, reject);
    return await promise;
  }

  /**
   * Sends a request and waits for its answer. `onSent` runs once it has been queued; if it has not run, nothing left.
   */
  async request(
    build: (messageId: string) => CultNetMessage,
    options: RequestOptions,
    onSent?: (request: Request) => void,
  ): Promise<CultNetMessage> {
    const unsent = new AbortController();
    using _deadline = this.#deadline(options, (reason) => {
      unsent.abort(reason);
      this.requests.abandon(request, reason);
    }, () => request.suspect);
    const request = this.requests.open();
    try {
      await this.connection.send("schema", encodeCultNetMessage(build(request.id)), { signal: unsent.signal });
    } catch (error) {
      this.requests.abandon(request, error);
      throw error;
    }
    onSent?.(request);
    return await request.answer;
  }

  /** Closes the connection, which fails whatever still waits. */
  async close(): Promise<void> {
    await this.connection.close();
    await this.#receiving;
  }

  /** Calls `expire` when the time is up or the signal aborts, until the result is disposed. */
  #deadline(options: RequestOptions, expire: (reason: unknown) => void, suspect?: () => Error | undefined): Disposable {
    const { signal, timeoutMs = this.timeoutMs } = options;
    checkTimeout(timeoutMs);
    signal?.throwIfAborted();
    const abort = (): void => expire(signal!.reason);
    const timer = setTimeout(() => {
      const cause = suspect?.();
      expire(new RequestTimeoutError(timeoutMs, cause && { cause }));
    }, Math.min(timeoutMs, MAX_TIMEOUT_MS));
    signal?.addEventListener("abort", abort);
    return {
      [Symbol.dispose](): void {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      },
    };
  }

  async #receive(): Promise<void> {
    let ending: unknown;
    try {
      for await (const { channel, payload } of this.connection) if (channel === "schema") this.#dispatch(payload);
      const { peerReason } = this.connection;
      ending = new TransportError("closed", "The connection closed before the answer came", { peerReason });
    } catch (error) {
      ending = error;
    }
    this.#hello.reject(ending);
    this.requests.abandonAll(ending);
  }

  #dispatch(frame: Uint8Array): void {
    let message: CultNetMessage;
    try {
      message = parseCultNetMessage(frame);
    } catch (error) {
      if (!(error instanceof CultNetMessageError)) throw error;
      const malformed = error.refusal.code === "message_invalid";
      if (malformed && error.messageId) this.requests.settle(error.messageId, error);
      return;
    }
    switch (message.schemaVersion) {
      case "cultnet.hello.v0":
        this.requests.helloAnswered();
        return this.#hello.resolve(this.peerHello ??= message);
      case "cultnet.error.v0":
        if (message.messageId === null) return this.requests.unaddressed(message);
        return this.requests.settle(message.messageId, new CultNetPeerError(message));
    }
    const id = "messageId" in message ? message.messageId : "";
    if (this.requests.has({ id })) this.requests.settle(id, message);
    else for (const listener of this.listeners) listener(message);
  }
}
