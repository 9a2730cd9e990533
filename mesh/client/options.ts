import type { HelloMessage, ReconnectPolicy } from "../../contracts/mod.ts";
import { encodeCultNetMessage } from "../../contracts/message.ts";
import { checkOptions, is, type Rules } from "../../internal/options.ts";
import type { Connection } from "../../transport/connection.ts";
import { CONNECT_RULES, type ConnectOptions } from "../../transport/options.ts";
import { createReconnectPolicy } from "../../transport/reconnect.ts";
import { CHANNELS_TEXT } from "../../transport/stream/framing.ts";
import { REALTIME } from "../realtime.ts";
import { createHello, IDENTITY_RULES, type IdentityOptions } from "../identity.ts";

/** Options of `dial`, which takes those of `connect` too. */
export interface DialOptions extends ConnectOptions, IdentityOptions {
  /**
   * What the server's `authenticate` is shown, on every new link before anything else. A function is called each time.
   * It is sent only to a Cultwire server that asks, and only over `wss://`, `quic://` or loopback.
   */
  readonly token?: string | (() => string | Promise<string>);
  /**
   * Sends the token over a link that is not encrypted too, where anyone on the path can read it.
   *
   * @default {false}
   */
  readonly sendTokenInClear?: boolean;
  /**
   * How long each call waits for its whole answer.
   *
   * @default {30000}
   */
  readonly timeoutMs?: number;
  /** How to redial a lost link, or `false` not to. By default it waits 100 ms, doubling to 5 s, and never gives up. */
  readonly reconnect?: Partial<ReconnectPolicy> | false;
  /**
   * Whether a write that is refused with a routing hint is sent where the hint says, with the same key, headers and token. By
   * default it is, unless that would leave an encrypted link or lead from another machine to this one's loopback.
   */
  readonly followHints?: boolean | ((url: string) => boolean);
  /**
   * Hears of failures that have no caller, such as a listener that throws.
   *
   * @default {console.error}
   */
  readonly onError?: (error: unknown) => void;
}

/** The rules of {@linkcode DialOptions}. */
export const DIAL_RULES: Rules<DialOptions> = {
  token: is.either(is.text, is.function),
  sendTokenInClear: is.boolean,
  timeoutMs: is.timeout,
  reconnect: is.either(is.object, is.oneOf(false)),
  followHints: is.either(is.boolean, is.function),
  onError: is.function,
  ...IDENTITY_RULES,
  ...CONNECT_RULES,
};

/** Opens a link. It is passed in, so that a web page loads only the transport that it has. */
export type Connect = (url: string, options: ConnectOptions) => Promise<Connection>;

/** {@linkcode DialOptions}, checked and with the defaults filled in. */
export interface ClientSettings extends DialOptions {
  readonly timeoutMs: number;
  readonly reconnect: ReconnectPolicy | false;
  readonly hello: HelloMessage;
  readonly connect: Connect;
  readonly onError: (error: unknown) => void;
}

/** The size of a part of a snapshot, unless it is one record. */
const MAX_PART_BYTES = 64 * 1024;

const READ_VERSIONS = [
  "cultnet.hello.v0",
  "cultnet.snapshot_response_raw.v0",
  "cultnet.snapshot_response_raw.v1",
  "cultnet.database_change_raw.v0",
  "cultnet.write_admitted.v0",
  "cultnet.error.v0",
  "cultnet.error.v1",
  CHANNELS_TEXT,
  "cultwire.token_request.v0",
  REALTIME,
];

/** Fills in the defaults, and throws for an option that cannot work. */
export function resolveDialOptions(options: DialOptions, connect: Connect): ClientSettings {
  checkOptions(options, "dial", DIAL_RULES);
  const { timeoutMs = 30_000, onError = console.error } = options;
  const reconnect = options.reconnect !== false &&
    createReconnectPolicy({ baseDelayMs: 100, maxDelayMs: 5000, maxJitterMs: 100, ...options.reconnect });
  const takesParts = (options.maxFrameBytes ?? Infinity) >= MAX_PART_BYTES;
  const hello = createHello(options, [...READ_VERSIONS, ...takesParts ? ["cultwire.snapshot_part.v0"] : []]);
  encodeCultNetMessage(hello);
  return { ...options, timeoutMs, reconnect, hello, onError, connect };
}
