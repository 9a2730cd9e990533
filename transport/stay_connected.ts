import { TransportError } from "../error/transport.ts";
import { checkOptions, pickOptions } from "../internal/options.ts";
import type { Connection } from "./connection.ts";
import { connect } from "./open.ts";
import { CONNECT_RULES, type ConnectOptions } from "./options.ts";
import { redial, type RedialOptions, RETRY_RULES } from "./reconnect.ts";

/** Options of `stayConnected`. Its `signal` also closes the connection in use. */
export interface StayConnectedOptions extends ConnectOptions, Omit<RedialOptions, "after"> {}

/**
 * Connects to `url` and runs `use`; then does both again whenever `use` returns or throws a `TransportError`. Each
 * connection is new, and is closed once `use` has finished with it. Frames are never carried over to the next.
 *
 * @example
 * ```ts
 * import { listen, stayConnected } from "@cultwire/core";
 *
 * await using listener = await listen("memory://game");
 * const stop = new AbortController();
 * await stayConnected(listener.url, async (connection) => {
 *   await connection.send("schema", Uint8Array.of(1));
 *   stop.abort("enough");
 * }, { signal: stop.signal }).catch((reason) => console.log(reason)); // enough
 * ```
 *
 * @throws The signal's reason, any other error from `use`, or the last failure once the policy is exhausted.
 */
export async function stayConnected(
  url: string,
  use: (connection: Connection) => Promise<void>,
  options: StayConnectedOptions = {},
): Promise<never> {
  checkOptions(options, "stay connected", { ...CONNECT_RULES, ...RETRY_RULES });
  const opening = pickOptions<ConnectOptions>(options, CONNECT_RULES), retry = pickOptions(options, RETRY_RULES);
  for (let after: Error | undefined;;) {
    await using connection = await redial((signal) => connect(url, { ...opening, signal }), { ...retry, after });
    const close = (): void => void connection.close();
    options.signal?.throwIfAborted();
    options.signal?.addEventListener("abort", close);
    try {
      await use(connection);
      after = new TransportError("closed", "The connection is closed", { url, peerReason: connection.peerReason });
    } catch (error) {
      if (!(error instanceof TransportError) || error.code === "unsupported_channel") throw error;
      after = error;
    } finally {
      options.signal?.removeEventListener("abort", close);
    }
  }
}
