import { is, rule, type Rules } from "../internal/options.ts";

/** The limits of one connection. Each number is whole; the two ends need not agree, except on `connectionId`. */
export interface LinkOptions {
  /**
   * The service's 32-bit RUDP id. Packets with another id are dropped unanswered, so both ends must use the same.
   *
   * @default {0x43554c54}
   */
  connectionId?: number;
  /**
   * Whether to offer and accept RUDP's fast mode, which is used only when both ends do: small frames share datagrams,
   * and the window follows congestion. Without it, the connection is plain `cultnet.transport.rudp.v0`.
   *
   * @default {true}
   */
  fastMode?: boolean;
  /**
   * The largest frame to send or receive, in bytes. A peer that sends more is disconnected. Each peer can make this
   * end hold about twice as much in fragments, so lower it when serving strangers.
   *
   * @default {67108864}
   */
  maxFrameBytes?: number;
  /**
   * The largest datagram to send, in bytes, from 512 to 65507. The default crosses any IPv6 path whole. More saves CPU
   * on a path known to carry it, and multiplies loss on one that does not.
   *
   * @default {1232}
   */
  maxDatagramBytes?: number;
  /**
   * Undelivered bytes at which `send` starts to wait. More lets a sender run further ahead, and costs that much memory
   * (plus one frame) for each slow peer.
   *
   * @default {1048576}
   */
  maxQueuedBytes?: number;
  /**
   * Reliable RUDP packets, in flight or queued, that `send` never exceeds: it waits until the whole frame fits, and
   * refuses a frame that never could. By default only `maxQueuedBytes` bounds them.
   */
  maxPendingReliablePackets?: number;
  /**
   * Received but unread bytes at which the peer is made to wait, and unreliable frames are dropped. More rides out a
   * longer pause in reading, and costs that much memory (plus one frame) for each peer.
   *
   * @default {4194304}
   */
  maxUnreadBytes?: number;
  /**
   * Milliseconds of silence after which the connection fails with `timeout`. A quiet peer is pinged well before then.
   * Less notices a dead peer sooner; more survives a longer outage.
   *
   * @default {15000}
   */
  idleTimeoutMs?: number;
  /**
   * Milliseconds without progress, while reliable data is outstanding, after which the connection fails with `stalled`.
   * A peer that reads nothing looks the same as a path that drops large packets, so allow for the slowest reader.
   *
   * @default {60000}
   */
  stallTimeoutMs?: number;
  /**
   * Milliseconds that `close` spends delivering what was sent. Less ends sooner when the peer is gone, and gives up on
   * more data when it is slow.
   *
   * @default {5000}
   */
  closeTimeoutMs?: number;
}

/** Options that `listen` and `connect` share. */
export interface EndpointOptions extends LinkOptions {
  /**
   * A shared secret of 1 to 256 UTF-8 bytes. A listener that has one rejects every client that does not present it; a
   * listener without one accepts all. It travels in clear.
   */
  connectionKey?: string;
  /** Gives up opening, which then rejects with the signal's reason. It has no effect once the call has resolved. */
  signal?: AbortSignal;
}

/** What a `wss://` or `quic://` listener proves itself with. */
export interface TlsIdentity {
  /** The certificate and then any intermediate ones, as PEM text. */
  readonly cert: string;
  /** The certificate's private key, as PEM text. */
  readonly key: string;
}

/** A client's request to open a WebSocket. All of it but the address is untrusted text. */
export interface UpgradeRequest {
  /** The client's IP address. */
  readonly remoteAddress: string;
  /** The path that it asked for. */
  readonly path: string;
  /** The query that follows the path. */
  readonly query: URLSearchParams;
  /** Its HTTP headers. */
  readonly headers: Headers;
}

/** Options of `listen`. The limits apply to each accepted connection, and a scheme ignores the options of others. */
export interface ListenOptions extends EndpointOptions {
  /**
   * Open connections at which further clients go unanswered. It also bounds those that wait to be iterated. The memory
   * that peers can claim grows in proportion.
   *
   * @default {1024}
   */
  maxPeers?: number;
  /** The certificate and key that `wss://` and `quic://` require. */
  tls?: TlsIdentity;
  /**
   * The origins, such as `https://game.example`, whose pages may open a WebSocket. Any page that a user visits can reach
   * a listener on their machine, so the rest are refused. A client that sends no origin is let in.
   *
   * @default {[]}
   */
  allowedOrigins?: readonly string[];
  /** Decides who may open a WebSocket. Anything but `true` answers HTTP 401, and throwing answers 500. */
  canUpgrade?: (request: UpgradeRequest) => boolean | Promise<boolean>;
}

/** Options of `connect`. A scheme ignores the options of others. */
export interface ConnectOptions extends EndpointOptions {
  /**
   * Milliseconds allowed for finding the host and being accepted. UDP gives no sign that nobody listens, so this is also
   * how long a wrong address takes to fail.
   *
   * @default {10000}
   */
  connectTimeoutMs?: number;
  /** The certificates that `wss://` and `quic://` trust in place of the runtime's own, as PEM text. */
  trustedCerts?: readonly string[];
  /** HTTP headers to send when opening a WebSocket, such as `authorization`. */
  headers?: Readonly<Record<string, string>>;
}

/** The limits of a connection and its opening, with the defaults filled in. */
export type Limits = Required<LinkOptions & Pick<ListenOptions, "maxPeers"> & Pick<ConnectOptions, "connectTimeoutMs">>;

const MAX_INT32 = 2 ** 31 - 1;
export const POSITIVE = is.whole(1, MAX_INT32);

const DEFAULTS: Limits = {
  connectionId: 0x43554c54,
  fastMode: true,
  maxFrameBytes: 64 * 2 ** 20,
  maxDatagramBytes: 1232,
  maxQueuedBytes: 2 ** 20,
  maxPendingReliablePackets: MAX_INT32,
  maxUnreadBytes: 4 * 2 ** 20,
  idleTimeoutMs: 15_000,
  stallTimeoutMs: 60_000,
  closeTimeoutMs: 5000,
  connectTimeoutMs: 10_000,
  maxPeers: 1024,
};

export const LINK_RULES: Rules<LinkOptions> = {
  connectionId: is.whole(0, 2 ** 32 - 1),
  fastMode: is.boolean,
  maxFrameBytes: POSITIVE,
  maxDatagramBytes: is.whole(512, 65507),
  maxQueuedBytes: POSITIVE,
  maxPendingReliablePackets: POSITIVE,
  maxUnreadBytes: POSITIVE,
  idleTimeoutMs: POSITIVE,
  stallTimeoutMs: POSITIVE,
  closeTimeoutMs: is.delay,
};

export const ENDPOINT_RULES: Rules<EndpointOptions> = {
  ...LINK_RULES,
  // An empty key is usually an unset variable, and guards nothing.
  connectionKey: rule(
    "a string of 1 to 256 bytes",
    (key) => is.text.accepts(key) && new TextEncoder().encode(key as string).length <= 256,
  ),
  signal: is.signal,
};

export const PEM = rule("PEM text, not a path", (text) => typeof text === "string" && text.includes("-----BEGIN"));

export const CONNECT_RULES: Rules<ConnectOptions> = {
  ...ENDPOINT_RULES,
  connectTimeoutMs: POSITIVE,
  trustedCerts: is.list(PEM),
  headers: rule("a plain object of HTTP header names and their text", areHeaders),
};

/** Fills in the defaults. Keys that are not limits are passed over. */
export function resolveLimits(options: Partial<Limits>): Limits {
  const limits = Object.entries(DEFAULTS).map(([name, usual]) => [name, options[name as keyof Limits] ?? usual]);
  return Object.fromEntries(limits);
}

/** The key's bytes, if there is one. */
export function encodeConnectionKey({ connectionKey }: EndpointOptions): Uint8Array | undefined {
  return connectionKey === undefined ? undefined : new TextEncoder().encode(connectionKey);
}

/** A `Headers` or a `Map` has no entries of its own, so it would send nothing. */
function areHeaders(headers: unknown): boolean {
  if (!is.object.accepts(headers) || Symbol.iterator in (headers as object) || headers instanceof Promise) return false;
  return Object.entries(headers as object).every(([name, value]) =>
    /^[\w!#$%&'*+.^`|~-]+$/.test(name) && typeof value === "string" && /^[\t -~\x80-\xff]*$/.test(value.trim())
  );
}
