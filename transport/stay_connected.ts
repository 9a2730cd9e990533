import { TransportError } from "../error/transport.ts";
import type { Connection } from "./connection.ts";
import { connect } from "./open.ts";
import type { ConnectOptions } from "./open_options.ts";
import { redial, type RedialOptions } from "./reconnect.ts";

/** Options of `stayConnected`. Its `signal` also closes the connection in use. */
export interface StayConnectedOptions extends ConnectOptions, Omit<RedialOptions, "after"> {}

/**
 * Connects to `url` and runs `use`; then does both again whenever `use` returns or throws a `TransportError`. Each
 * connection is new, and is closed once `use` has finished with it. Frames are never carried over to the next.
 *
 * @throws The signal's reason, any other error from `use`, or the last failure once the policy is exhausted.
 */
export async function stayConnected(
  url: string,
  use: (connection: Connection) => Promise<void>,
  options: StayConnectedOptions = {},
): Promise<never> {
  for (let after: Error | undefined;;) {
    await using connection = await redial((signal) => connect(url, { ...options, signal }), { ...options, after });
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
