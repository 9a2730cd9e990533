import type { Connection } from "../connection.ts";
import type { ConnectionEnd } from "../connection_end.ts";
import type { Framing, FramingEvents } from "./framing.ts";

/** What a connection says of its peer. */
export type PeerFacts = Pick<Connection, "remoteAddress" | "remotePort" | "isEncrypted" | "request">;

/** What a pipe reports. */
export interface PipeEvents extends FramingEvents {
  /** Some bytes arrived, of a frame or of the protocol's own. */
  onBytes(count: number): void;
}

/** An ordered carrier of frames, under a `StreamConnection`: a socket, a runtime's WebSocket or a QUIC stream. */
export interface Pipe {
  readonly peer: PeerFacts;
  /** How frames are laid out for `write`. */
  readonly framing: Framing;
  /** Resolves once the carrier is freed. */
  readonly closed: Promise<unknown>;
  /** Bytes that it holds itself, such as those that have arrived when it cannot stop reading. */
  readonly heldBytes?: number;
  /** Starts to read. */
  open(events: PipeEvents): void;
  /** Writes some framed bytes. `done` runs once they may be changed, and the next may be written. */
  write(bytes: Uint8Array, done: () => void): void;
  /** Stops or resumes reading. */
  setPaused(isPaused: boolean): void;
  /**
   * Writes `farewell`, says the framing's goodbye and waits for the peer to close. Without a farewell, the last write
   * stopped within a frame, so nothing more can be said.
   */
  finish(ending: ConnectionEnd, farewell: Uint8Array | undefined): void;
  /** Frees the carrier at once. */
  destroy(): void;
}
