import { type CultNetMessage, encodeCultNetMessage } from "../../contracts/message.ts";
import { RequestTimeoutError } from "../../error/request.ts";
import { TransportError } from "../../error/transport.ts";
import { Listeners } from "../../internal/listeners.ts";
import { pickOptions } from "../../internal/options.ts";
import { connect } from "../../transport/open.ts";
import { CONNECT_RULES } from "../../transport/options.ts";
import { redial } from "../../transport/reconnect.ts";
import { type BuildRequest, ClientLink } from "./link.ts";
import type { ClientSettings } from "./options.ts";
import { beforeDeadline, type Deadline } from "../deadline.ts";

/** A link that ends younger than this counts as a failed attempt, so that a server which hangs up is not hammered. */
const PROVEN_AFTER_MS = 1000;

interface Waiter extends PromiseWithResolvers<ClientLink> {
  readonly order: number;
}

interface Redialling {
  readonly stop: AbortController;
  readonly waiters: Set<Waiter>;
  /** Set once it has succeeded or given up. */
  outcome?: Promise<ClientLink>;
}

/** A place to dial, with the checks that the server there must pass before any call uses it. */
export interface Route {
  readonly url: string;
  /** Runs before anything else is sent. */
  readonly prove?: (link: ClientLink) => Promise<void>;
  /** Runs after hello is sent. */
  readonly confirm?: (link: ClientLink) => Promise<void>;
}

/** Finds routes afresh for each new link, and gives the link that `open` makes of one. */
export type RouteFinder = (
  open: (route: Route) => Promise<ClientLink>,
  signal: AbortSignal | undefined,
) => Promise<ClientLink>;

/** Holds a link to one of several equal servers, and makes a new one when it is lost and a call needs it. */
export class LinkKeeper {
  readonly listeners: Listeners<CultNetMessage>;
  #link: ClientLink | undefined;
  #redialling: Redialling | undefined;
  #nextUrl = 0;
  #lastFailure: unknown;
  /** What every call fails with, once `close` has been called. */
  closed: TransportError | undefined;

  constructor(readonly servers: readonly string[] | RouteFinder, readonly settings: ClientSettings) {
    this.listeners = new Listeners(settings.onError);
  }

  /** The link, while it is up. */
  get current(): ClientLink | undefined {
    return this.#link?.ending ? undefined : this.#link;
  }

  /** The link that was made last, even if it has ended. */
  get latest(): ClientLink | undefined {
    return this.#link;
  }

  /** Whether a lost link is made again. */
  get reconnects(): boolean {
    return this.settings.reconnect !== false && !this.closed;
  }

  /** Tries each URL once, starting after the last one used, and throws the last failure if none accepts. */
  async connect(signal: AbortSignal | undefined): Promise<ClientLink> {
    const { servers } = this, open = (route: Route): Promise<ClientLink> => this.#open(route, signal);
    for (let left = typeof servers === "function" ? 1 : servers.length;; left--) {
      try {
        if (typeof servers === "function") return this.#link = await servers(open, signal);
        return this.#link = await open({ url: servers[this.#nextUrl++ % servers.length] });
      } catch (error) {
        if (signal?.aborted) throw error;
        this.#lastFailure = error;
        if (left === 1) throw error;
      }
    }
  }

  /** Starts `work` once the link is up. If the time runs out first, the error is the one that keeps the link down. */
  use<T>(deadline: Deadline, work: (link: ClientLink) => Promise<T>): Promise<T> {
    // A new link is up a moment before the calls that waited for it have resumed, and none may overtake them.
    const link = this.#redialling ? undefined : this.current;
    return link ? work(link) : this.#useNext(deadline, work);
  }

  /** The link, once it is up, for a caller whose place among the others does not matter. */
  link(deadline: Deadline): Promise<ClientLink> {
    return this.use(deadline, (link) => Promise.resolve(link));
  }

  /** Sends a request that changes nothing. If the link is lost first, it is sent once more on the next. */
  async read(build: BuildRequest, deadline: Deadline): Promise<CultNetMessage> {
    for (let isRetry = false;; isRetry = true) {
      let used: ClientLink | undefined;
      try {
        return await this.use(deadline, (link) => (used = link).read(build, deadline));
      } catch (error) {
        if (isRetry || !this.reconnects || !await used?.wasLostWith(error)) throw error;
      }
    }
  }

  /** Closes the link, and makes no other. */
  async close(): Promise<void> {
    this.closed ??= new TransportError("closed", "The client is closed");
    this.#redialling?.stop.abort(this.closed);
    await this.#link?.close();
  }

  async #useNext<T>(deadline: Deadline, work: (link: ClientLink) => Promise<T>): Promise<T> {
    if (this.closed) throw this.closed;
    if (this.#link?.ending && !this.reconnects) throw this.#link.ending;
    const { stop, waiters, outcome } = this.#redialling ??= this.#redial();
    const waiter = { order: deadline.order, ...Promise.withResolvers<ClientLink>() };
    waiters.add(waiter);
    if (outcome) waiter.resolve(outcome);
    let link: ClientLink;
    try {
      const timedOut = (): unknown => this.#lastFailure ?? new RequestTimeoutError(deadline.timeoutMs);
      link = await beforeDeadline(deadline, waiter.promise, timedOut);
    } finally {
      waiters.delete(waiter);
      if (waiters.size === 0) {
        this.#redialling = undefined;
        stop.abort();
      }
    }
    return await work(link);
  }

  #redial(): Redialling {
    const redialling: Redialling = { stop: new AbortController(), waiters: new Set() };
    const { signal } = redialling.stop;
    const lost = this.#link;
    this.#lastFailure = lost?.ending;
    const after = lost && performance.now() - lost.openedAt < PROVEN_AFTER_MS ? lost.ending : undefined;
    const policy = this.settings.reconnect || undefined;
    const link = policy ? redial(() => this.connect(signal), { policy, after, signal }) : this.connect(signal);
    const wake = (): void => {
      redialling.outcome = link;
      // A call that the last link never sent begins to wait after calls that were made later.
      for (const waiter of [...redialling.waiters].sort((a, b) => a.order - b.order)) waiter.resolve(link);
    };
    link.then(wake, wake);
    return redialling;
  }

  async #open({ url, prove, confirm }: Route, signal: AbortSignal | undefined): Promise<ClientLink> {
    const connection = await connect(url, { ...pickOptions(this.settings, CONNECT_RULES), signal });
    let isProven = !prove;
    const link = new ClientLink(url, connection, (message) => isProven && this.listeners.emit(message));
    try {
      if (prove) await prove(link);
      isProven = true;
      await connection.send("schema", encodeCultNetMessage(this.settings.hello), { signal });
      if (confirm) await confirm(link);
      signal?.throwIfAborted();
    } catch (error) {
      connection.abort();
      throw error;
    }
    return link;
  }
}
