import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { printable } from "../../internal/printable.ts";
import { TransportError } from "../../error/transport.ts";
import { withConnectDeadline } from "../connect_deadline.ts";
import type { Connection } from "../connection.ts";
import { dialledAddress, type Endpoint, invalidUrl, resolveHost } from "../endpoint.ts";
import { requireNetAccess } from "../net_permission.ts";
import { type ConnectOptions, resolveLimits } from "../options.ts";
import { type Handshake, type Stream, StreamConnection } from "./connection.ts";
import { abortable } from "../../internal/wait.ts";

/** Opens a TCP socket, and makes a connection of it with `handshake`. */
export async function connectStream(
  endpoint: Endpoint,
  options: ConnectOptions,
  handshake: Handshake,
): Promise<Connection> {
  const { url, port } = endpoint;
  if (!port) throw invalidUrl(url, "it needs the listener's port");
  const limits = resolveLimits(options);

  return await withConnectDeadline(url, limits.connectTimeoutMs, options.signal, async (signal) => {
    let socket: Socket | undefined;
    try {
      const host = dialledAddress(await resolveHost(endpoint, signal));
      requireNetAccess({ address: host, port });
      const stream = await abortable<Stream>(signal, (resolve, reject) => {
        const tcp = socket = connect({ host, port }).on("error", reject);
        once(tcp, "connect").then(() => handshake(tcp, limits.maxFrameBytes)).then(resolve, reject);
      });
      return new StreamConnection(socket!, stream, limits);
    } catch (cause) {
      socket?.destroy();
      if (cause instanceof TransportError || signal.aborted) throw cause;
      const message = `Cannot connect to ${url}: ${printable((cause as Error).message)}`;
      throw new TransportError("connect_failed", message, { url, cause });
    }
  });
}
