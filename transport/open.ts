import { checkOptions } from "../internal/options.ts";
import { TransportError } from "../error/transport.ts";
import type { Connection, Listener } from "./connection.ts";
import { type Endpoint, parseEndpoint } from "./endpoint.ts";
import { connectMemory, listenMemory } from "./memory.ts";
import { LISTEN_RULES } from "./listen_rules.ts";
import { CONNECT_RULES, type ConnectOptions, type ListenOptions } from "./options.ts";
import { connectRudp } from "./rudp/connect.ts";
import { listenRudp } from "./rudp/listener.ts";

interface Transport {
  listen(endpoint: Endpoint, options: ListenOptions): Listener | Promise<Listener>;
  connect(endpoint: Endpoint, options: ConnectOptions): Connection | Promise<Connection>;
}

// Streams are loaded when they are first used, since `node:net` is slow to load and RUDP does without it.
const TRANSPORTS = new Map<string, () => Transport | Promise<Transport>>([
  ["rudp", () => ({ listen: listenRudp, connect: connectRudp })],
  ["cultnet+tcp", () => import("./stream/tcp.ts")],
  ["ws", () => import("./stream/websocket.ts")],
  ["wss", () => import("./stream/websocket.ts")],
  ["quic", () => import("./quic/open.ts")],
  ["memory", () => ({ listen: listenMemory, connect: connectMemory })],
]);

/**
 * Binds `url`, such as `rudp://127.0.0.1:0`, and accepts connections on it. The scheme is `rudp`, `cultnet+tcp`, `ws`,
 * `wss`, `quic` or `memory`. Port 0 picks a free port.
 *
 * @example
 * ```ts
 * import { connect, listen } from "@cultwire/core";
 *
 * await using listener = await listen("rudp://127.0.0.1:0");
 * await using client = await connect(listener.url);
 * for await (const accepted of listener) {
 *   console.log(accepted.remoteAddress); // 127.0.0.1
 *   break;
 * }
 * ```
 *
 * @throws {TransportError} If the URL is invalid, or the address cannot be bound.
 */
export async function listen(url: string, options: ListenOptions = {}): Promise<Listener> {
  checkOptions(options, "listen", LISTEN_RULES);
  const endpoint = parseEndpoint(url);
  return await (await transportOf(endpoint)).listen(endpoint, options);
}

/**
 * Connects to the listener at `url`, such as `rudp://127.0.0.1:4000`, and resolves once it has accepted.
 *
 * @example
 * ```ts
 * import { connect, listen } from "@cultwire/core";
 *
 * await using listener = await listen("ws://127.0.0.1:0");
 * await using connection = await connect(listener.url);
 * await connection.send("schema", Uint8Array.of(1, 2, 3));
 * await connection.flush();
 * console.log(connection.stats.framesSent); // 1
 * ```
 *
 * @throws {TransportError} If the URL is invalid, or the listener refuses or does not answer.
 */
export async function connect(url: string, options: ConnectOptions = {}): Promise<Connection> {
  checkOptions(options, "connect", CONNECT_RULES);
  const endpoint = parseEndpoint(url);
  return await (await transportOf(endpoint)).connect(endpoint, options);
}

function transportOf({ url, scheme }: Endpoint): Transport | Promise<Transport> {
  const transport = TRANSPORTS.get(scheme);
  if (transport) return transport();
  const why = scheme === "cultnet" ? "cultnet:// is LiteNetLib, which only C# speaks" : `${scheme}:// is not supported`;
  const known = [...TRANSPORTS.keys()].map((name) => `${name}://`).join(", ");
  throw new TransportError("unsupported_scheme", `Cannot use ${JSON.stringify(url)}: ${why}; use ${known}`, { url });
}
