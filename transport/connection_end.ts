import { TransportError } from "../error/transport.ts";
import type { Limits } from "./options.ts";

/** How a connection or an RUDP session ended. */
export interface ConnectionEnd {
  /** Whether the peer ended it. */
  readonly byPeer: boolean;
  /** The reason that was received, or given from this end. */
  readonly reason: string;
  /** What went wrong, at either end; undefined if one of them simply closed. */
  readonly error?: TransportError;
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

/** The error for a peer that is no longer heard. */
export function silent({ idleTimeoutMs: limit }: Limits): TransportError {
  const message = `Connection lost: the peer was silent for idleTimeoutMs (${limit})`;
  return new TransportError("timeout", message, { option: "idleTimeoutMs", limit });
}

/** The error for a `close` that ran out of time. */
export function gaveUp({ closeTimeoutMs: limit }: Limits): TransportError {
  const message = `The connection was closed with frames still undelivered after closeTimeoutMs (${limit})`;
  return new TransportError("closed", message, { option: "closeTimeoutMs", limit });
}

/** The error for a peer that sent `what`. */
export function violation(what: string): TransportError {
  return new TransportError("protocol_violation", `Connection lost: the peer sent ${what}`);
}

/** The end of a connection whose carrier broke. */
export function lost(why: string, cause?: unknown): ConnectionEnd {
  return {
    byPeer: false,
    reason: "",
    error: new TransportError("connection_lost", `Connection lost: ${why}`, { cause }),
  };
}
