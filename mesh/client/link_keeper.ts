import { type CultNetMessage, encodeCultNetMessage } from "../../contracts/message.ts";
import { CultNetPeerError, RequestTimeoutError } from "../../error/request.ts";
import { TransportError } from "../../error/transport.ts";
import { Listeners } from "../../internal/listeners.ts";
import { checkValue, invalidOption, is, pickOptions } from "../../internal/options.ts";
import { CONNECT_RULES, resolveLimits } from "../../transport/options.ts";
import { redial } from "../../transport/reconnect.ts";
import { type BuildRequest, ClientLink } from "./link.ts";
import { LivenessProbe } from "./liveness.ts";
import type { ClientSettings } from "./options.ts";
import { beforeDeadline, type Deadline, startDeadline } from "../deadline.ts";
import { REALTIME } from "../realtime.ts";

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

/** What a call has to wait for on a link, if anything. The promise never rejects, and resolves if the link ends. */
type Delay = (link: ClientLink) => Promise<unknown> | undefined;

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
  /** Resolves when the last of the delayed calls may start. */
  #line: Promise<unknown> = Promise.resolve();
  #delayed = 0;
  #lastFailure: unknown;
  #refusal: CultNetPeerError | undefined;
  readonly #finished = Promise.withResolvers<Error | undefined>();
  /** Resolves once it will make no more links: with the reason, unless `close` was called. */
  readonly finished: Promise<Error | undefined> = this.#finished.promise;
  /** Takes each frame of realtime messages. */
  onRealtime: ((frame: Uint8Array, link: ClientLink) => void) | undefined;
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

  /** Why the server does not want this client back, if it has said so. */
  get refusal(): CultNetPeerError | undefined {
    return this.#refusal ?? (isFinal(this.#link?.parting) ? this.#link.parting : undefined);
  }

  /** Whether a lost link is made again. */
  get reconnects(): boolean {
    return this.settings.reconnect !== false && !this.closed && !this.refusal;
  }

  /** Tries each URL once, starting after the last one used, and throws the last failure if none accepts. */
  async connect(signal: AbortSignal | undefined): Promise<ClientLink> {
    const { servers } = this, open = (route: Route): Promise<ClientLink> => this.#open(route, signal);
    for (let left = typeof servers === "function" ? 1 : servers.length;; left--) {
      try {
        if (typeof servers === "function") return this.#link = await servers(open, signal);
        return this.#link = await open({ url: servers[this.#nextUrl++ % servers.length] });
      } catch (error) {
        if (isFinal(error)) this.#refuse(error);
        if (signal?.aborted || isFinal(error)) throw error;
        this.#lastFailure = error;
        if (left === 1) throw error;
      }
    }
  }

  /**
   * Starts `work` once the link is up. If the time runs out first, the error is the one that keeps the link down. If
   * `delay` gives a promise, this call and all later ones wait for it.
   */
  use<T>(deadline: Deadline, work: (link: ClientLink) => Promise<T>, delay?: Delay): Promise<T> {
    // A new link is up a moment before the calls that waited for it have resumed, and none may overtake them.
    const link = this.#redialling ? undefined : this.current;
    if (link) return this.#inTurn(link, deadline, work, delay);
    return this.#useNext(deadline, (next) => this.#inTurn(next, deadline, work, delay));
  }

  /** The link, once it is up, for a caller whose place among the others does not matter. */
  link(deadline: Deadline): Promise<ClientLink> {
    return this.use(deadline, (link) => Promise.resolve(link));
  }

  /** Sends a request that changes nothing. If the link is lost first, it is sent once more on the next. */
  async read(build: BuildRequest, deadline: Deadline, delay?: Delay): Promise<CultNetMessage> {
    for (let isRetry = false;; isRetry = true) {
      let used: ClientLink | undefined;
      try {
        return await this.use(deadline, (link) => (used = link).read(build, deadline), delay);
      } catch (error) {
        if (this.refusal && error instanceof TransportError) throw this.refusal;
        if (isRetry || !this.reconnects || !await used?.wasLostWith(error)) throw error;
      }
    }
  }

  /** Closes the link, and makes no other. */
  async close(): Promise<void> {
    this.closed ??= new TransportError("closed", "The client is closed");
    this.#redialling?.stop.abort(this.closed);
    await this.#link?.close();
    this.#finished.resolve(undefined);
  }

  #inTurn<T>(link: ClientLink, deadline: Deadline, work: (link: ClientLink) => Promise<T>, delay?: Delay): Promise<T> {
    const turn = this.#delayed > 0 ? this.#line.then(() => delay?.(link)) : delay?.(link);
    if (!turn) return work(link);
    this.#line = turn;
    this.#delayed++;
    return beforeDeadline(deadline, turn).then(() => (this.#delayed--, work(link)), (error) => {
      this.#delayed--;
      throw error;
    });
  }

  async #useNext<T>(deadline: Deadline, work: (link: ClientLink) => Promise<T>): Promise<T> {
    if (this.closed || this.refusal) throw this.closed ?? this.refusal;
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
    const connection = await this.settings.connect(url, { ...pickOptions(this.settings, CONNECT_RULES), signal });
    let isProven = !prove;
    let isTokenAsked = false;
    const liveness = new LivenessProbe();
    const link: ClientLink = new ClientLink(url, connection, (message) => {
      if (!isProven || liveness.takes(message)) return;
      if (message.schemaVersion === "cultwire.token_request.v0") {
        if (!isTokenAsked) link.send({ schemaVersion: "cultwire.token.v0", token }).catch(() => {});
        isTokenAsked = true;
      } else if (message.schemaVersion === "cultnet.error.v0" && message.messageId === REALTIME) {
        this.settings.onError(new CultNetPeerError(message));
      } else this.listeners.emit(message);
    }, (frame) => isProven && this.onRealtime?.(frame, link));
    let token: string | undefined;
    try {
      if (prove) await prove(link);
      token = await this.#tokenFor(link, signal);
      isProven = true;
      await connection.send("schema", encodeCultNetMessage(this.settings.hello), { signal });
      if (token !== undefined) await this.#loggedIn(link, signal);
      if (confirm) await confirm(link);
      // A server that asks for a token holds its hello back, which must not be taken for upstream's silence.
      if (isTokenAsked && token === undefined) await this.#loggedIn(link, signal);
      signal?.throwIfAborted();
    } catch (error) {
      connection.abort();
      throw error;
    }
    liveness.start(link, resolveLimits(this.settings));
    void link.receiving.then(() => this.#ended(link));
    return link;
  }

  async #tokenFor({ connection }: ClientLink, signal: AbortSignal | undefined): Promise<string | undefined> {
    const { token, sendTokenInClear } = this.settings, { connectTimeoutMs } = resolveLimits(this.settings);
    if (token === undefined) return undefined;
    if (!connection.isEncrypted && !connection.isLoopback && !sendTokenInClear) {
      throw invalidOption(
        "token",
        "sent over wss:// or quic:// when it leaves this machine, unless sendTokenInClear is set",
      );
    }
    if (typeof token === "string") return token;
    const fresh = await beforeDeadline(startDeadline(connectTimeoutMs, signal), Promise.try(token));
    return checkValue("token", fresh, { ...is.text, must: `a function that gives ${is.text.must}` });
  }

  /** The server's hello says that it has accepted the token, or has no use for one. */
  async #loggedIn({ url, hello }: ClientLink, signal: AbortSignal | undefined): Promise<void> {
    const limit = resolveLimits(this.settings).connectTimeoutMs;
    const message = `Cannot log in: the server did not answer within connectTimeoutMs (${limit})`;
    const silent = (): Error =>
      new TransportError("connect_timeout", message, { url, option: "connectTimeoutMs", limit });
    await beforeDeadline(startDeadline(limit, signal), hello, silent);
  }

  #ended({ parting, ending }: ClientLink): void {
    if (isFinal(parting)) this.#refuse(parting);
    else if (this.settings.reconnect === false) this.#finished.resolve(this.closed ? undefined : ending);
  }

  #refuse(refusal: CultNetPeerError): void {
    this.#refusal ??= refusal;
    this.#redialling?.stop.abort(refusal);
    this.#finished.resolve(refusal);
  }
}

/** Whether the server does not want this client back. */
export function isFinal(error: unknown): error is CultNetPeerError {
  return error instanceof CultNetPeerError && (error.code === "unauthenticated" || error.code === "dismissed");
}
