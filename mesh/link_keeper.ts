import { type CultNetMessage, encodeCultNetMessage } from "../contracts/message.ts";
import { RequestTimeoutError } from "../error/request_errors.ts";
import { connect, redial, TransportError } from "../transport/mod.ts";
import { type BuildRequest, ClientLink } from "./client_link.ts";
import type { ClientSettings } from "./client_options.ts";
import { type Deadline, within } from "./deadline.ts";

/** A link that ends younger than this counts as a failed attempt, so that a server which hangs up is not hammered. */
const PROVEN_AFTER_MS = 1000;

interface Redialling {
  readonly link: Promise<ClientLink>;
  readonly stop: AbortController;
  waiters: number;
}

/** Holds a link to one of several equal servers, and makes a new one when it is lost and a call needs it. */
export class LinkKeeper {
  readonly listeners = new Set<(message: CultNetMessage) => void>();
  #link: ClientLink | undefined;
  #redialling: Redialling | undefined;
  #nextUrl = 0;
  #lastFailure: unknown;
  #closed: TransportError | undefined;

  constructor(readonly urls: readonly string[], readonly settings: ClientSettings) {}

  /** The link, while it is up. */
  get current(): ClientLink | undefined {
    return this.#link?.ending ? undefined : this.#link;
  }

  /** Whether a lost link is made again. */
  get reconnects(): boolean {
    return this.settings.reconnect !== false && !this.#closed;
  }

  /** Tries each URL once, starting after the last one used, and throws the last failure if none accepts. */
  async connect(signal: AbortSignal | undefined): Promise<ClientLink> {
    for (let left = this.urls.length;; left--) {
      const url = this.urls[this.#nextUrl++ % this.urls.length];
      try {
        return this.#link = await this.#open(url, signal);
      } catch (error) {
        if (signal?.aborted) throw error;
        this.#lastFailure = error;
        if (left === 1) throw error;
      }
    }
  }

  /** The link, once it is up. If the time runs out first, the error is the one that keeps it down. */
  async link(deadline: Deadline): Promise<ClientLink> {
    if (this.#closed) throw this.#closed;
    if (this.current) return this.current;
    if (this.#link && !this.reconnects) throw this.#link.ending;
    const redialling = this.#redialling ??= this.#redial();
    redialling.waiters++;
    try {
      const timedOut = (): unknown => this.#lastFailure ?? new RequestTimeoutError(deadline.timeoutMs);
      return await within(deadline, redialling.link, timedOut);
    } finally {
      if (--redialling.waiters === 0) {
        this.#redialling = undefined;
        redialling.stop.abort();
      }
    }
  }

  /** Sends a request that changes nothing. If the link is lost first, it is sent once more on the next. */
  async read(build: BuildRequest, deadline: Deadline): Promise<CultNetMessage> {
    for (let isRetry = false;; isRetry = true) {
      const link = this.current ?? await this.link(deadline);
      try {
        return await link.read(build, deadline);
      } catch (error) {
        if (isRetry || !this.reconnects || !await link.wasLostWith(error)) throw error;
      }
    }
  }

  /** Whether `close` has been called. */
  get isClosed(): boolean {
    return this.#closed !== undefined;
  }

  /** Closes the link, and makes no other. */
  async close(): Promise<void> {
    this.#closed ??= new TransportError("closed", "The client is closed");
    this.#redialling?.stop.abort(this.#closed);
    await this.#link?.close();
  }

  #redial(): Redialling {
    const stop = new AbortController();
    const lost = this.#link;
    this.#lastFailure = lost?.ending;
    const after = lost && performance.now() - lost.openedAt < PROVEN_AFTER_MS ? lost.ending : undefined;
    const policy = this.settings.reconnect || undefined;
    const link = policy
      ? redial((signal) => this.connect(signal), { policy, after, signal: stop.signal })
      : this.connect(stop.signal);
    link.catch(() => {});
    return { link, stop, waiters: 0 };
  }

  async #open(url: string, signal: AbortSignal | undefined): Promise<ClientLink> {
    const connection = await connect(url, { ...this.settings, signal });
    try {
      await connection.send("schema", encodeCultNetMessage(this.settings.hello), { signal });
      signal?.throwIfAborted();
    } catch (error) {
      connection.abort();
      throw error;
    }
    return new ClientLink(url, connection, (message) => {
      for (const listener of this.listeners) Promise.try(listener, message).catch(this.settings.onError);
    });
  }
}
