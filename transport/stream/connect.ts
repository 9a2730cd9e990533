import { connect, type Socket } from "node:net";
import { printable } from "../../internal/printable.ts";
import { TransportError } from "../../error/transport.ts";
import { withConnectDeadline } from "../connect_deadline.ts";
import type { Connection } from "../connection.ts";
import { type Endpoint, invalidUrl } from "../endpoint.ts";
import { firstToOpen, resolveAll } from "../addresses.ts";
import { type ConnectOptions, resolveLimits } from "../options.ts";
import { StreamConnection } from "./connection.ts";
import { type Handshake, SocketPipe, type Stream } from "./socket_pipe.ts";
import { abortable } from "../../internal/wait.ts";
import { requireNetAccess } from "../permissions.ts";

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
      const addresses = await resolveAll(endpoint, signal);
      const { tcp } = await firstToOpen(addresses, signal, (host, signal) => openSocket(host, port, signal));
      socket = tcp;
      const stream = await abortable<Stream>(signal, (resolve, reject) => {
        tcp.on("error", reject);
        Promise.try(handshake, tcp, limits.maxFrameBytes).then(resolve, reject);
      });
      return new StreamConnection(new SocketPipe(tcp, stream, limits), limits);
    } catch (cause) {
      socket?.destroy();
      if (cause instanceof TransportError || signal.aborted) throw cause;
      const message = `Cannot connect to ${url}: ${printable((cause as Error).message)}`;
      throw new TransportError("connect_failed", message, { url, cause });
    }
  });
}

async function openSocket(host: string, port: number, signal: AbortSignal): Promise<{ tcp: Socket; abort(): void }> {
  requireNetAccess({ address: host, port });
  const tcp = connect({ host, port, autoSelectFamily: true }), abort = (): void => void tcp.destroy();
  await abortable(signal, (resolve, reject) => tcp.on("error", reject).once("connect", resolve), abort);
  return { tcp, abort };
}
