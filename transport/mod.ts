/**
 * Connections that carry frames on named channels, over CultNet's reliable UDP.
 *
 * ```ts
 * import { connect, listen } from "@cultwire/core/transport";
 *
 * await using listener = await listen("rudp://127.0.0.1:0");
 * await using connection = await connect(listener.url);
 * await connection.send("schema", Uint8Array.of(1, 2, 3));
 * await connection.flush();
 * ```
 *
 * @module
 */

export { TransportError, type TransportErrorCode, type TransportErrorFacts } from "../error/transport_error.ts";
export type { Connection, ConnectionStats, Frame, Listener, WaitOptions } from "./connection.ts";
export { connect, listen } from "./open.ts";
export type { ConnectOptions, EndpointOptions, LinkOptions, ListenOptions } from "./options.ts";
export * from "./rudp.ts";
