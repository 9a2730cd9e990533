import type { HelloMessage } from "../../contracts/messages/hello.ts";
import { Refused } from "../../error/refused.ts";
import type { TransportError } from "../../error/transport.ts";
import { after } from "../../internal/timers.ts";
import { lists } from "../identity.ts";
import { beforeDeadline, startDeadline } from "../deadline.ts";
import { REALTIME } from "../realtime.ts";
import type { Departure } from "./options.ts";
import type { PeerSender } from "./peer_sender.ts";
import type { ServerState } from "./state.ts";

const MAX_REFRESH_MS = 2000;

/** What the rest of a session does for its admission. */
export interface Admitting {
  readonly state: ServerState;
  readonly sender: PeerSender;
  /** Sends the server's hello. */
  greet(): void;
  /** Serves the peer no more, at once. */
  halt(): void;
}

/** A peer's way in and out: hello, authentication, the host's hooks, and dismissal. */
export class Admission {
  /** Whether it may be served more than the rendezvous. */
  isAdmitted = false;
  #hello: HelloMessage | undefined;
  #connected: Promise<void> | undefined;
  #dismissal: string | undefined;
  readonly #cancelTimeout: (() => void) | undefined;
  readonly #gone = new AbortController();

  constructor(readonly session: Admitting) {
    const { state: { settings: { authenticate, loginTimeoutMs } } } = session;
    const late = `It did not authenticate within loginTimeoutMs (${loginTimeoutMs})`;
    this.#cancelTimeout = authenticate &&
      after(loginTimeoutMs, () => this.#end(new Refused(late, "login_limit_reached")));
  }

  /** Answers a hello. A Cultwire client may be asked for its token first. */
  async hello(hello: HelloMessage): Promise<void> {
    const { state: { settings }, sender } = this.session;
    const isFirst = !this.#hello;
    this.#hello = hello;
    if (this.isAdmitted) return isFirst ? this.#enrol() : this.session.greet();
    if (settings.authenticate && lists(hello, "cultwire.token_request.v0")) {
      return sender.send({ schemaVersion: "cultwire.token_request.v0" });
    }
    // One that has come only for the rendezvous may have nothing to authenticate with.
    if (!settings.authenticate || !settings.services.some((service) => service.beforeAuthentication)) {
      await this.admit();
    }
  }

  /** Authenticates the peer and tells the host, or else ends the connection. It does so once. */
  async admit(token?: string): Promise<void> {
    const { state, sender } = this.session, { settings } = state, { signal } = this.#gone;
    if (this.isAdmitted || signal.aborted) return;
    try {
      if (settings.authenticate) {
        Object.assign(sender.peer, { user: await state.logins.authenticate(sender.connection, token, signal) });
      }
    } catch (error) {
      return this.#end(error);
    }
    this.#cancelTimeout?.();
    // A client that has come from another server on the same store must find its own writes here.
    await beforeDeadline(startDeadline(MAX_REFRESH_MS), state.cache.refresh()).catch(() => {});
    if (signal.aborted) return;
    this.isAdmitted = true;
    this.#enrol();
    this.#connected = Promise.try(() => settings.onConnect?.(sender.peer)).then(() => {}, (error) => {
      // What the hook was to set up for the peer is not there.
      if (error instanceof Refused) this.dismiss(error.message);
      else if (signal.aborted) settings.onError(error);
      else this.#end(error);
    });
    await this.#connected;
  }

  /** Ends the connection at the host's request. */
  dismiss(reason: string): void {
    if (!this.#gone.signal.aborted) this.#end(new Refused(this.#dismissal = reason, "dismissed"));
  }

  /** Takes the peer off the roster, and gives up a login that is under way. */
  leave(): void {
    this.#gone.abort();
    this.#cancelTimeout?.();
    this.session.state.roster.remove(this.session.sender.peer);
  }

  /** Tells the host that a peer which was admitted has gone. */
  async left(failure: TransportError | undefined, isShutdown: boolean): Promise<void> {
    const { state: { settings }, sender: { peer, connection } } = this.session;
    if (!this.#connected) return;
    await this.#connected;
    const departure: Departure = this.#dismissal !== undefined
      ? { code: "dismissed", reason: this.#dismissal }
      : isShutdown
      ? { code: "shutdown", reason: "The server was closed" }
      : { code: failure ? "lost" : "closed", reason: failure?.message ?? connection.peerReason ?? "" };
    await Promise.try(() => settings.onDisconnect?.(peer, departure)).catch(settings.onError);
  }

  #enrol(): void {
    const { state, sender } = this.session, { connection } = sender;
    if (this.#hello) this.session.greet();
    state.roster.add(sender, lists(this.#hello, REALTIME) && connection.hasChannels ? connection : undefined);
  }

  #end(reason: unknown): void {
    const { sender } = this.session;
    if (this.#gone.signal.aborted) return;
    sender.refuse(reason, null);
    this.leave();
    this.session.halt();
    void sender.connection.close(reason instanceof Refused ? reason.message : "The server failed to admit it");
  }
}
