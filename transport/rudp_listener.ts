import { createHash, timingSafeEqual } from "node:crypto";
import { TransportError } from "../error/transport_error.ts";
import type { Connection, Listener } from "./connection.ts";
import { type Endpoint, formatUrl, invalidUrl, isLoopbackAddress, resolveHost } from "./endpoint.ts";
import { Fifo } from "./fifo.ts";
import { encodeConnectionKey, type Limits, type ListenOptions, resolveLimits } from "./options.ts";
import { RudpConnection } from "./rudp_connection.ts";
import { RudpDriver } from "./rudp_driver.ts";
import { createPacket, decodeRudpPacket, encodeRudpPacket, type RudpPacket } from "./rudp_packet.ts";
import { RudpSession } from "./rudp_session.ts";
import { bindUdp } from "./udp_bind.ts";
import type { UdpAddress, UdpSocket } from "./udp_socket.ts";
import { Wakeup } from "./wait.ts";

/** The oldest entry makes way, so a flood shuts a real client out only by filling the table within one round trip. */
const MAX_HALF_OPEN = 1024;
const WRONG_KEY = new TextEncoder().encode("wrong connection key");

/** Binds an RUDP listener. */
export async function listenRudp(endpoint: Endpoint, options: ListenOptions): Promise<Listener> {
  const { url, port } = endpoint;
  if (port === undefined) throw invalidUrl(url, "it needs a port, or 0 for any free one");
  const limits = resolveLimits(options);
  const key = encodeConnectionKey(options);
  const address = await resolveHost(endpoint, options.signal);
  let listener: RudpListener | undefined = undefined;
  const socket = await bindUdp({ address, port }, url, {
    onDatagram: (datagram, from) => listener?.route(datagram, from),
    onUnsendable: (to, cause) => listener?.failToSend(to, cause),
  });
  if (options.signal?.aborted) {
    await socket.close();
    throw options.signal.reason;
  }
  return listener = new RudpListener(socket, limits, key);
}

/** One socket, and a session for each address that connects to it. */
class RudpListener implements Listener {
  readonly url: string;
  readonly isLoopback: boolean;

  readonly #socket: UdpSocket;
  readonly #limits: Limits;
  readonly #keyDigest: Uint8Array | undefined;
  /** Addresses that have sent a Connect, which anyone can forge, and nothing else yet. Oldest first. */
  readonly #halfOpen = new Map<string, RudpDriver>();
  readonly #peers = new Map<string, { driver: RudpDriver; connection: Connection }>();
  readonly #unclaimed = new Fifo<Connection>();
  readonly #acceptors = new Wakeup();
  #closing: Promise<void> | undefined;

  constructor(socket: UdpSocket, limits: Limits, key: Uint8Array | undefined) {
    this.url = formatUrl("rudp", socket.local.address, socket.local.port);
    this.isLoopback = isLoopbackAddress(socket.local.address);
    this.#socket = socket;
    this.#limits = limits;
    this.#keyDigest = key && digest(key);
  }

  route(datagram: Uint8Array, from: UdpAddress): void {
    const packet = decodeRudpPacket(datagram);
    if (packet?.connectionId !== this.#limits.connectionId) return;
    const id = idOf(from);
    const halfOpen = this.#halfOpen.get(id), open = this.#peers.get(id)?.driver;
    if (packet.type === "connect") {
      if (!this.#hasKey(packet)) return this.#reject(packet, from);
      const owner = [halfOpen, open].find((driver) => driver && !driver.session.isRestart(packet));
      return owner ? owner.receive(packet, datagram.length) : this.#answer(packet, from, id);
    }
    halfOpen?.receive(packet, datagram.length);
    if (halfOpen?.session.proven) this.#admit(halfOpen, id);
    else open?.receive(packet, datagram.length);
  }

  failToSend(to: UdpAddress, cause: unknown): void {
    this.#halfOpen.get(idOf(to))?.failToSend(cause);
    this.#peers.get(idOf(to))?.driver.failToSend(cause);
  }

  close(): Promise<void> {
    return this.#closing ??= this.#closeAll();
  }

  /** Connections opened before `close` still come out after it, since they may hold acknowledged frames. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Connection, void> {
    while (this.#unclaimed.length > 0 || !this.#closing) {
      const connection = this.#unclaimed.shift();
      if (connection) yield connection;
      else await this.#acceptors.wait();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Digests are compared, so the time taken reveals neither the key's bytes nor its length. */
  #hasKey(connect: RudpPacket): boolean {
    return this.#keyDigest === undefined || timingSafeEqual(this.#keyDigest, digest(connect.payload));
  }

  #reject({ connectionId, sequence }: RudpPacket, from: UdpAddress): void {
    const disconnect = { ...createPacket("disconnect", WRONG_KEY), connectionId, ack: sequence };
    this.#socket.send([encodeRudpPacket(disconnect)], from);
  }

  #hasRoomFor(id: string): boolean {
    const { maxPeers } = this.#limits;
    return !this.#closing && this.#unclaimed.length < maxPeers && (this.#peers.size < maxPeers || this.#peers.has(id));
  }

  /** An open session on the same address lives on until the new one is proven, so a forged Connect cannot end it. */
  #answer(connect: RudpPacket, from: UdpAddress, id: string): void {
    if (!this.#hasRoomFor(id)) return;
    this.#halfOpen.get(id)?.abort();
    if (this.#halfOpen.size >= MAX_HALF_OPEN) this.#halfOpen.values().next().value!.abort();
    const session = RudpSession.accept(connect, performance.now(), this.#limits);
    const driver = new RudpDriver(session, this.#socket, from, () => {
      if (this.#halfOpen.get(id) === driver) this.#halfOpen.delete(id);
      if (this.#peers.get(id)?.driver === driver) this.#peers.delete(id);
    });
    this.#halfOpen.set(id, driver);
    driver.transmit();
  }

  #admit(driver: RudpDriver, id: string): void {
    this.#halfOpen.delete(id);
    if (!this.#hasRoomFor(id)) {
      // Failing, unlike closing, acknowledges nothing: the packet that proved the address may have carried a frame.
      return driver.fail(new TransportError("rejected", "The listener is full"));
    }
    this.#peers.get(id)?.driver.fail(new TransportError("replaced", "Connection lost: the peer started a new one"));
    const connection = new RudpConnection(driver, this.#limits.closeTimeoutMs);
    if (!driver.session.ending) this.#peers.set(id, { driver, connection });
    this.#unclaimed.push(connection);
    this.#acceptors.notify();
  }

  async #closeAll(): Promise<void> {
    this.#acceptors.notify();
    for (const driver of this.#halfOpen.values()) driver.abort();
    await Promise.all([...this.#peers.values()].map(({ connection }) => connection.close()));
    await this.#socket.close();
  }
}

function idOf({ address, port }: UdpAddress): string {
  return `${port} ${address}`;
}

function digest(bytes: Uint8Array): Uint8Array {
  return createHash("sha256").update(bytes).digest();
}
