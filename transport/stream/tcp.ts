import type { Connection, Listener } from "../connection.ts";
import type { Endpoint } from "../endpoint.ts";
import type { ConnectOptions, ListenOptions } from "../options.ts";
import { connectStream } from "./connect.ts";
import { listenStream } from "./listener.ts";
import { TcpFraming } from "./tcp_framing.ts";

/** Binds a listener for framed TCP. */
export function listen(endpoint: Endpoint, options: ListenOptions): Promise<Listener> {
  return listenStream(endpoint, options, "", (socket, limit) => ({ socket, framing: new TcpFraming(limit) }));
}

/** Opens a framed TCP connection. */
export function connect(endpoint: Endpoint, options: ConnectOptions): Promise<Connection> {
  return connectStream(endpoint, options, (socket, limit) => ({ socket, framing: new TcpFraming(limit) }));
}
