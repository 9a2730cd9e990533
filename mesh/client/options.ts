import type { HelloMessage, ReconnectPolicy } from "../../contracts/mod.ts";
import { encodeCultNetMessage } from "../../contracts/message.ts";
import { checkOptions, is, type Rules } from "../../internal/options.ts";
import { CONNECT_RULES, type ConnectOptions } from "../../transport/options.ts";
import { createReconnectPolicy } from "../../transport/reconnect.ts";
import { createHello, IDENTITY_RULES, type IdentityOptions } from "../identity.ts";

/** Options of `dial`, which takes those of `connect` too. */
export interface DialOptions extends ConnectOptions, IdentityOptions {
  /**
   * How long each call waits for its whole answer.
   *
   * @default {30000}
   */
  readonly timeoutMs?: number;
  /** How to redial a lost link, or `false` not to. By default it waits 100 ms, doubling to 5 s, and never gives up. */
  readonly reconnect?: Partial<ReconnectPolicy> | false;
  /**
   * Whether a write that is refused with a routing hint is sent where the hint says, with the same key and headers. By
   * default it is, unless that would leave `wss://` or lead from another machine to this one's loopback.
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
  timeoutMs: is.timeout,
  reconnect: is.either(is.object, is.oneOf(false)),
  followHints: is.either(is.boolean, is.function),
  onError: is.function,
  ...IDENTITY_RULES,
  ...CONNECT_RULES,
};

/** {@linkcode DialOptions}, checked and with the defaults filled in. */
export interface ClientSettings extends DialOptions {
  readonly timeoutMs: number;
  readonly reconnect: ReconnectPolicy | false;
  readonly hello: HelloMessage;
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
];

/** Fills in the defaults, and throws for an option that cannot work. */
export function resolveDialOptions(options: DialOptions): ClientSettings {
  checkOptions(options, "dial", DIAL_RULES);
  const { timeoutMs = 30_000, onError = console.error } = options;
  const reconnect = options.reconnect !== false &&
    createReconnectPolicy({ baseDelayMs: 100, maxDelayMs: 5000, maxJitterMs: 100, ...options.reconnect });
  const takesParts = (options.maxFrameBytes ?? Infinity) >= MAX_PART_BYTES;
  const hello = createHello(options, [...READ_VERSIONS, ...takesParts ? ["cultwire.snapshot_part.v0"] : []]);
  encodeCultNetMessage(hello);
  return { ...options, timeoutMs, reconnect, hello, onError };
}
