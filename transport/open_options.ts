import type { ConnectOptions as BaseConnectOptions, ListenOptions as BaseListenOptions } from "./options.ts";

/** What a `wss://` listener proves itself with. */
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

/** Options of `listen`. Each scheme ignores those of the others, so that one object can serve several listeners. */
export interface ListenOptions extends BaseListenOptions {
  /** The certificate and key that `wss://` requires. */
  tls?: TlsIdentity;
  /**
   * The origins, such as `https://game.example`, whose pages may open a WebSocket. Any page that a user visits can reach
   * a listener on their machine, so the rest are refused. A client that is not a browser sends no origin, and is let in.
   *
   * @default {[]}
   */
  allowedOrigins?: readonly string[];
  /** Decides who may open a WebSocket. Anything but `true` answers HTTP 401, and throwing answers 500. */
  canUpgrade?: (request: UpgradeRequest) => boolean | Promise<boolean>;
}

/** Options of `connect`. Each scheme ignores those of the others. */
export interface ConnectOptions extends BaseConnectOptions {
  /** The certificates that `wss://` trusts in place of the runtime's own, as PEM text. */
  trustedCerts?: readonly string[];
  /** HTTP headers to send when opening a WebSocket, such as `authorization`. */
  headers?: Readonly<Record<string, string>>;
}
