/** What is used of a runtime's QUIC. */

import type { TlsIdentity } from "../options.ts";

/** A link starts a session, or takes one over from another link. */
export const ALPN = { start: "cultwire/1", resume: "cultwire/1-resume" } as const;
/** Each end opens one stream each for its greeting, control, `schema` and `media`. */
export const MAX_STREAMS = 4;

/** A stream that this end has opened. */
export interface QuicWriter {
  /** Resolves once the bytes may be changed and more may be written. */
  write(bytes: Uint8Array): Promise<void>;
  end(): void;
}

/** A QUIC connection whose handshake is done. */
export interface QuicLink {
  readonly remoteAddress: string;
  readonly remotePort: number;
  readonly alpn: string;
  /** 0 if the peer takes none. */
  readonly maxDatagramBytes: number;
  /** Gives the application's close code and reason, or rejects if the connection failed. */
  readonly closed: Promise<{ code: number; reason: string }>;
  /** Starts to take the peer's streams and datagrams. */
  read(onStream: (chunks: AsyncIterable<Uint8Array>) => void, onDatagram: (datagram: Uint8Array) => void): void;
  openStream(): Promise<QuicWriter>;
  sendDatagram(datagram: Uint8Array): void;
  /** Ends at once, discarding what is undelivered. */
  abort(code?: number, reason?: string): void;
}

/** Where to bind or what to dial. */
export interface QuicAddress {
  readonly address: string;
  readonly port: number;
  /** QUIC's own limit on silence. */
  readonly idleMs: number;
}

/** Who the server has to be, and what it has to speak. */
export interface QuicTrust {
  readonly alpn: string;
  readonly serverName: string;
  readonly trustedCerts: readonly string[] | undefined;
  /** The SHA-256 of its certificate in lower-case hex, which then alone decides. */
  readonly pin: string | undefined;
}

/** A bound QUIC port. */
export interface QuicPort {
  readonly address: string;
  readonly port: number;
  close(): Promise<void>;
}

/** One runtime's QUIC. */
export interface QuicRuntime {
  listen(
    local: QuicAddress,
    tls: TlsIdentity,
    onLink: (link: QuicLink) => void,
    signal?: AbortSignal,
  ): Promise<QuicPort>;
  connect(server: QuicAddress, trust: QuicTrust, signal: AbortSignal): Promise<QuicLink>;
}
