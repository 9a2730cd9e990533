import { quoted } from "../internal/printable.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";

/** Why a transport operation failed. */
export type TransportErrorCode =
  /** The URL does not parse, or lacks a host or a port. */
  | "invalid_url"
  /** No transport serves the URL's scheme. */
  | "unsupported_scheme"
  /** The transport has no channel of that name. */
  | "unsupported_channel"
  /** An option or a channel name is outside its documented range. */
  | "invalid_argument"
  /** The host name has no address. */
  | "unresolved_host"
  /** The local socket could not be opened. */
  | "bind_failed"
  /** Nothing accepted the connection within `connectTimeoutMs`. */
  | "connect_timeout"
  /** Nothing listens there, the host cannot be reached, or its certificate is not trusted. */
  | "connect_failed"
  /** The peer refused the connection, for a wrong key, origin or path, or because it is full. */
  | "rejected"
  /** A frame is larger than `maxFrameBytes`. */
  | "frame_too_large"
  /** Either side closed the connection before the operation finished. */
  | "closed"
  /** The stream was reset, or ended where it should not. */
  | "connection_lost"
  /** The peer was silent for longer than `idleTimeoutMs`. */
  | "timeout"
  /** The peer answers, but no data got through for `stallTimeoutMs`. */
  | "stalled"
  /** The peer started a new session from the same address. */
  | "replaced"
  /** The session used up its sequence numbers; a new connection starts afresh. */
  | "sequence_exhausted"
  /** One end sent something that the protocol forbids. */
  | "protocol_violation"
  /** The operating system refuses to send to the peer's address. */
  | "socket_failed";

/** What is known about a failure. Each fact is also a field of the {@linkcode TransportError}. */
export interface TransportErrorFacts {
  /** The URL being dialled or bound. */
  readonly url?: string;
  /** The option or argument at fault, or the option whose limit was reached. */
  readonly option?: string;
  /** The limit that was reached, in the unit of `option`. */
  readonly limit?: number;
  /** The size in bytes that exceeded `limit`. */
  readonly size?: number;
  /** The reason that the peer gave, as sent. It is untrusted text. */
  readonly peerReason?: string;
  /** The runtime's own error. */
  readonly cause?: unknown;
}

/** A failure to listen, connect, send or stay connected. Branch on {@linkcode TransportError.code}. */
export class TransportError extends CultwireError<TransportErrorCode> implements TransportErrorFacts {
  static {
    nameErrorClass(this, "TransportError");
  }

  /** Always `"TransportError"`. */
  declare readonly name: "TransportError";
  /** The URL being dialled or bound. */
  declare readonly url?: string;
  /** The option or argument at fault, or the option whose limit was reached. */
  declare readonly option?: string;
  /** The limit that was reached, in the unit of `option`. */
  declare readonly limit?: number;
  /** The size in bytes that exceeded `limit`. */
  declare readonly size?: number;
  /** The reason that the peer gave, as sent. It is untrusted text; `message` holds a copy that is safe to print. */
  declare readonly peerReason?: string;

  /** Creates an error. A non-empty `peerReason` is appended to `message`, quoted. */
  constructor(code: TransportErrorCode, message: string, facts: TransportErrorFacts = {}) {
    super(code, facts.peerReason ? `${message}: ${quoted(facts.peerReason)}` : message, facts);
  }
}
