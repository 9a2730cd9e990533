import { once } from "node:events";
import { type AddressInfo, createServer, isIP, type Server, type Socket } from "node:net";
import { TransportError } from "../../error/transport.ts";
import { BacklogListener } from "../backlog.ts";
import type { Listener } from "../connection.ts";
import { type Endpoint, formatUrl, invalidUrl, isLoopbackAddress } from "../endpoint.ts";
import { resolveHost } from "../addresses.ts";
import { type Limits, type ListenOptions, resolveLimits } from "../options.ts";
import { requireNetAccess } from "../permissions.ts";
import { StreamConnection } from "./connection.ts";
import { type Handshake, SocketPipe } from "./socket_pipe.ts";

/** Binds a TCP port, and makes a connection of each socket with `handshake`. The listener's URL ends in `path`. */
export async function listenStream(
  endpoint: Endpoint,
  options: ListenOptions,
  path: string,
  handshake: Handshake,
): Promise<Listener> {
  const { url, scheme, port } = endpoint;
  if (port === undefined) throw invalidUrl(url, "it needs a port, or 0 for any free one");
  const limits = resolveLimits(options);
  const host = await resolveHost(endpoint, options.signal);
  // Without a listener, failing to accept one socket would end the process.
  const server = createServer({ pauseOnConnect: true }).on("error", () => {});
  try {
    requireNetAccess({ address: host, port });
    // `listen` would resolve a name itself, and then lack Deno's permission for the address.
    if (isIP(host)) server.listen({ host, port });
    else (server as unknown as { _listen2: CallableFunction })._listen2(host, port, 4, 511, undefined, 0);
    await once(server, "listening");
  } catch (cause) {
    const message = `Cannot open a socket for ${url}: ${(cause as Error).message}`;
    throw new TransportError("bind_failed", message, { url, cause });
  }
  const listener = new StreamListener(server, scheme, path, limits, handshake);
  if (!options.signal?.aborted) return listener;
  await listener.close();
  throw options.signal.reason;
}

class StreamListener extends BacklogListener {
  readonly url: string;
  readonly isLoopback: boolean;

  readonly #server: Server;
  readonly #limits: Limits;
  /** Every open socket, with its connection once the handshake is done. */
  readonly #peers = new Map<Socket, StreamConnection | undefined>();
  /** Those not yet seen to have carried a frame, oldest first. */
  readonly #unproven = new Set<Socket>();

  constructor(server: Server, scheme: string, path: string, limits: Limits, handshake: Handshake) {
    super();
    const { address, port } = server.address() as AddressInfo;
    this.url = formatUrl(scheme, address, port) + path;
    this.isLoopback = isLoopbackAddress(address);
    this.#server = server;
    this.#limits = limits;
    server.on("connection", (socket) => void this.#accept(socket, handshake));
  }

  protected async closeAll(): Promise<void> {
    const freed = new Promise((resolve) => this.#server.close(resolve));
    await Promise.all([...this.#peers].map(([socket, connection]) => connection?.close() ?? socket.destroy()));
    await freed;
  }

  async #accept(socket: Socket, handshake: Handshake): Promise<void> {
    socket.on("error", () => {});
    if (!this.#makeRoom()) return void socket.resetAndDestroy();
    this.#peers.set(socket, undefined);
    this.#unproven.add(socket);
    const deadline = setTimeout(() => socket.destroy(), this.#limits.idleTimeoutMs);
    socket.once("close", () => {
      clearTimeout(deadline);
      this.#forget(socket);
    });
    try {
      const stream = await handshake(socket, this.#limits.maxFrameBytes);
      if (socket.destroyed) return;
      const connection = new StreamConnection(new SocketPipe(socket, stream, this.#limits), this.#limits);
      clearTimeout(deadline);
      this.#peers.set(socket, connection);
      this.offer(connection);
    } catch {
      socket.destroy();
    }
  }

  /** The oldest socket that has carried no frame makes way, so that idle ones cannot shut real clients out. */
  #makeRoom(): boolean {
    const hasRoom = (): boolean => Math.max(this.#peers.size, this.unclaimed.size) < this.#limits.maxPeers;
    for (const socket of this.#unproven) {
      if (hasRoom()) break;
      this.#unproven.delete(socket);
      const connection = this.#peers.get(socket);
      if (connection) {
        const { framesSent, framesReceived } = connection.stats;
        if (framesSent + framesReceived > 0) continue;
        this.unclaimed.delete(connection);
        connection.evict();
      } else socket.destroy();
      this.#forget(socket);
    }
    return hasRoom();
  }

  #forget(socket: Socket): void {
    this.#peers.delete(socket);
    this.#unproven.delete(socket);
  }
}
