/** How operations, catalogs and an application's own exchanges join a server. */

import type { CultNetMessage } from "../contracts/message.ts";
import type { Peer } from "./peer.ts";

/** One connection, as a {@linkcode MessageService} sees it. It is the same object for all of that peer's messages. */
export interface ServiceSession {
  /** The other end. */
  readonly peer: Peer;
  /** Aborts when the connection ends or the server begins to close. */
  readonly signal: AbortSignal;
  /** Aborts when no answer can be sent any more: the connection has ended, or a closing server will wait no longer. */
  readonly ended: AbortSignal;
  /** The server's own name. */
  readonly runtimeId: string;
  /**
   * Queues a message for the peer. It throws if the message is invalid or too large. It resolves once the connection
   * has room for more, or with false if the peer has gone, and never rejects. Await it to stream at the peer's pace: a
   * peer for which more than `maxSubscriberBytes` wait, besides the first answer to each request, is disconnected.
   */
  send(message: CultNetMessage): Promise<boolean>;
}

/** Answers messages on a server's connections, ahead of the document service. */
export interface MessageService {
  /** The `schemaVersion`s that it answers. The server lists them in hello. */
  readonly versions: readonly string[];
  /** Whether it decides for itself who may use it, so that it can be served beyond loopback. */
  readonly guarded?: boolean;
  /** Whether it is still given messages once `signal` has aborted, so that it can say that it did not act on them. */
  readonly answersWhileClosing?: boolean;
  /** Whether it answers a peer that has not yet said who it is. */
  readonly beforeAuthentication?: boolean;
  /** Narrows which of those it takes. The rest are served as if it were not there. */
  accepts?(message: CultNetMessage): boolean;
  /**
   * Answers a message. Calls begin in the order of arrival and overlap. If it throws `Refused` the peer is sent that
   * refusal, and if it throws anything else the peer learns only that the server failed.
   */
  handle(message: CultNetMessage, session: ServiceSession): void | Promise<void>;
}
