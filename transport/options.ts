import { TransportError } from "../error/transport.ts";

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

/** Options of `listen`. The limits apply to each accepted connection. */
export interface ListenOptions extends EndpointOptions {
  /**
   * Open connections at which further clients go unanswered. It also bounds those that wait to be iterated. The memory
   * that peers can claim grows in proportion.
   *
   * @default {1024}
   */
  maxPeers?: number;
}

/** Options of `connect`. */
export interface ConnectOptions extends EndpointOptions {
  /**
   * Milliseconds allowed for finding the host and being accepted. UDP gives no sign that nobody listens, so this is also
   * how long a wrong address takes to fail.
   *
   * @default {10000}
   */
  connectTimeoutMs?: number;
}

/** Every numeric option, checked and with its default filled in. */
export type Limits = Required<Omit<ListenOptions & ConnectOptions, "connectionKey" | "fastMode" | "signal">>;

/** Timers fire at once when given more than this. */
const MAX_INT32 = 2 ** 31 - 1;
const MAX_KEY_BYTES = 256;

const RANGES: Record<keyof Limits, readonly [fallback: number, min: number, max: number]> = {
  connectionId: [0x43554c54, 0, 2 ** 32 - 1],
  maxFrameBytes: [64 * 2 ** 20, 1, MAX_INT32],
  maxDatagramBytes: [1232, 512, 65507],
  maxQueuedBytes: [2 ** 20, 1, MAX_INT32],
  maxPendingReliablePackets: [MAX_INT32, 1, MAX_INT32],
  maxUnreadBytes: [4 * 2 ** 20, 1, MAX_INT32],
  idleTimeoutMs: [15_000, 1, MAX_INT32],
  stallTimeoutMs: [60_000, 1, MAX_INT32],
  closeTimeoutMs: [5000, 0, MAX_INT32],
  connectTimeoutMs: [10_000, 1, MAX_INT32],
  maxPeers: [1024, 1, MAX_INT32],
};

/** Returns `value`, or throws `invalid_argument` unless it is a whole number from `min` to `max`. */
export function checkRange(option: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  const message = `Cannot use ${option} ${value}: it must be a whole number from ${min} to ${max}`;
  throw new TransportError("invalid_argument", message, { option });
}

/** Checks the numeric options and fills in their defaults. */
export function resolveLimits(options: Partial<Limits>): Limits {
  const limits = {} as Limits;
  for (const option of Object.keys(RANGES) as (keyof Limits)[]) {
    const [fallback, min, max] = RANGES[option];
    limits[option] = checkRange(option, options[option] ?? fallback, min, max);
  }
  return limits;
}

/** Whether to offer the fast mode. */
export function resolveFastMode({ fastMode = true }: LinkOptions): boolean {
  if (typeof fastMode === "boolean") return fastMode;
  throw new TransportError("invalid_argument", "Cannot use fastMode: it must be true or false", { option: "fastMode" });
}

/** The key's bytes, if there is one. An empty key is refused: it is usually an unset variable, and guards nothing. */
export function encodeConnectionKey({ connectionKey }: EndpointOptions): Uint8Array | undefined {
  if (connectionKey === undefined) return undefined;
  const key = new TextEncoder().encode(connectionKey);
  if (typeof connectionKey === "string" && key.length >= 1 && key.length <= MAX_KEY_BYTES) return key;
  const message = `Cannot use connectionKey: it must be a string of 1 to ${MAX_KEY_BYTES} bytes`;
  throw new TransportError("invalid_argument", message, { option: "connectionKey" });
}
