import type { UpgradeRequest } from "./options.ts";

/** One message, as it was handed to {@linkcode Connection.send}. */
export interface Frame {
  /** The channel that it was sent on. */
  readonly channel: string;
  /** Its bytes. They never change after delivery, and may be a view into a larger buffer. */
  readonly payload: Uint8Array;
}

/** Options of a call that waits. */
export interface WaitOptions {
  /** Gives up the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** Options of {@linkcode Connection.send}. */
export interface SendOptions extends WaitOptions {
  /**
   * While this frame waits for room, a later one with the same channel and key takes its place, and this one is never
   * sent. The key itself is not sent. On `latest`, frames without a key replace one another.
   */
  key?: string;
}

/** A connection's counters at one moment. */
export interface ConnectionStats {
  /** Frames that `send` has queued. */
  readonly framesSent: number;
  /** Frames that have arrived whole, read or not. */
  readonly framesReceived: number;
  /** Unreliable and sequenced frames discarded on arrival because the receive buffer was full. */
  readonly framesDropped: number;
  /** Bytes put on the wire, headers and resends included. */
  readonly bytesSent: number;
  /** Bytes taken off the wire, headers and repeats included. */
  readonly bytesReceived: number;
  /** Packets sent again because they seemed lost. */
  readonly packetsResent: number;
  /** Bytes counted against `maxQueuedBytes`: frames not yet sent or not yet acknowledged. */
  readonly queuedBytes: number;
  /** Bytes counted against `maxUnreadBytes`: frames that have arrived and wait to be iterated. */
  readonly unreadBytes: number;
  /** Memory held for frames that have not yet arrived whole. */
  readonly arrivingBytes: number;
  /** The smoothed round-trip time in milliseconds; undefined until it has been measured. */
  readonly roundTripMs: number | undefined;
  /** Whether the two ends negotiated RUDP's fast mode; absent on other transports. */
  readonly fastMode?: boolean;
  /**
   * Whether RUDP sends to this peer with Linux's segmentation offload; absent on other transports. On Deno that needs
   * `--allow-ffi`, and `--allow-net` with no list of hosts.
   */
  readonly offload?: boolean;
}

/**
 * A two-way link to one peer. Iterate it to receive: the loop ends after the last frame when either side closes, and
 * throws a `TransportError` after the last frame when the link fails. Leaving a loop early does not close the link.
 */
export interface Connection extends AsyncIterable<Frame>, AsyncDisposable {
  /** The peer's IP address. */
  readonly remoteAddress: string;
  /** The peer's port. */
  readonly remotePort: number;
  /** Whether the peer is on this machine. Behind a proxy on this machine, every peer is. */
  readonly isLoopback: boolean;
  /** Whether the link is encrypted, as `wss://` and `quic://` are. */
  readonly isEncrypted: boolean;
  /** The HTTP request that opened it, if it is a WebSocket that this end accepted. */
  readonly request: UpgradeRequest | undefined;
  /** Whether it carries every channel. TCP and WebSocket carry only `schema` until either end calls `openChannels`. */
  readonly hasChannels: boolean;
  /** The largest payload that `send` accepts. */
  readonly maxFrameBytes: number;
  /** The reason that the peer gave when it closed, possibly empty; undefined unless it has. It is untrusted text. */
  readonly peerReason: string | undefined;
  /** The counters as they are now. */
  readonly stats: ConnectionStats;

  /**
   * Queues a frame, waiting while the queue is full. The channel's name picks the delivery mode: `schema` is reliable
   * and ordered, `media` reliable, `latest` sequenced, and any other unreliable.
   *
   * A channel's frames go out in call order, awaited or not, and do not wait for room on another channel.
   * `payload` may be changed once the promise resolves. If it rejects,
   * nothing of the frame was sent.
   */
  send(channel: string, payload: Uint8Array, options?: SendOptions): Promise<void>;
  /** Waits until every frame of an earlier `send` has left and, if reliable over RUDP or QUIC, has been acknowledged. */
  flush(options?: WaitOptions): Promise<void>;
  /**
   * Has the peer echo up to 125 bytes, random ones by default, and gives the milliseconds that it took. Plain TCP has no
   * ping, and rejects with `unsupported_channel`.
   */
  ping(payload?: Uint8Array, options?: WaitOptions): Promise<number>;
  /**
   * Gives a TCP or WebSocket connection every channel, pings and whole close reasons; the peer follows by itself. Call
   * it only if the peer is known to be Cultwire, since any other would hang up. `serve` does so for `dial`'s clients.
   */
  openChannels(): void;
  /**
   * Delivers what was sent, then tells the peer `reason` and ends. If frames are still undelivered after
   * `closeTimeoutMs`, the connection fails at both ends instead: loops throw, and so does `flush`. Never rejects.
   */
  close(reason?: string): Promise<void>;
  /** Ends at once, discarding what has not been delivered, and tells the peer `reason`. */
  abort(reason?: string): void;
}

/** A bound address. Iterate it to take each connection as a peer opens it; the loop ends on `close`. */
export interface Listener extends AsyncIterable<Connection>, AsyncDisposable {
  /** The bound address as a URL, with the real port. */
  readonly url: string;
  /** Whether the bound address is a loopback address, which only this machine can reach. */
  readonly isLoopback: boolean;

  /** Stops accepting, closes every connection as {@linkcode Connection.close} does, and frees the port. */
  close(): Promise<void>;
}
