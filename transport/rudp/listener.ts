import { nodeCrypto } from "../../internal/sha256.ts";
import { TransportError } from "../../error/transport.ts";
import { BacklogListener } from "../backlog.ts";
import type { Connection, Listener } from "../connection.ts";
import { type Endpoint, formatUrl, invalidUrl, isLoopbackAddress, isWildcardAddress } from "../endpoint.ts";
import { encodeConnectionKey, type Limits, type ListenOptions, resolveLimits } from "../options.ts";
import { RudpConnection } from "./connection.ts";
import { RudpDriver, sessionOptions } from "./driver.ts";
import { type Host, SYSTEM_HOST } from "./host.ts";
import { createPacket, decodeRudpPacket, encodeRudpPacket, type RudpPacket } from "./packet.ts";
import { RudpSession } from "./session.ts";
import { type UdpAddress, type UdpHandlers, udpKey, type UdpSocket } from "./udp_socket.ts";
import { bindWildcard } from "./udp_wildcard.ts";

/** The oldest entry makes way, so a flood shuts a real client out only by filling the table within one round trip. */
const MAX_HALF_OPEN = 1024;
const WRONG_KEY = new TextEncoder().encode("wrong connection key");

/** Binds an RUDP listener. */
export async function listenRudp(
  endpoint: Endpoint,
  options: ListenOptions,
  host: Host = SYSTEM_HOST,
): Promise<Listener> {
  const { url, port } = endpoint;
  if (port === undefined) throw invalidUrl(url, "it needs a port, or 0 for any free one");
  const limits = resolveLimits(options);
  const key = encodeConnectionKey(options);
  const [address] = await host.resolve(endpoint, options.signal);
  let listener: RudpListener | undefined = undefined;
  const handlers: UdpHandlers = {
    onDatagram: (datagram, from) => listener?.route(datagram, from),
    onUnsendable: (to, cause) => listener?.failToSend(to, cause),
  };
  const bind = (inner: UdpHandlers): Promise<UdpSocket> => host.bind({ address, port }, url, inner);
  const socket = await (isWildcardAddress(address) ? bindWildcard(handlers, bind) : bind(handlers));
  if (options.signal?.aborted) {
    await socket.close();
    throw options.signal.reason;
  }
  return listener = new RudpListener(host, socket, limits, key);
}

/** One socket, and a session for each address that connects to it. */
class RudpListener extends BacklogListener {
  readonly url: string;
  readonly isLoopback: boolean;

  readonly #host: Host;
  readonly #socket: UdpSocket;
  readonly #limits: Limits;
  readonly #keyDigest: Uint8Array | undefined;
  /** Addresses that have sent a Connect, which anyone can forge, and nothing else yet. Oldest first. */
  readonly #halfOpen = new Map<string, RudpDriver>();
  readonly #peers = new Map<string, { driver: RudpDriver; connection: Connection }>();
  /** Packets that were read in one call often share their sender. */
  #last: { from?: UdpAddress; id: string } = { id: "" };
  #isClosing = false;

  constructor(host: Host, socket: UdpSocket, limits: Limits, key: Uint8Array | undefined) {
    super();
    this.url = formatUrl("rudp", socket.local.address, socket.local.port);
    this.isLoopback = isLoopbackAddress(socket.local.address);
    this.#host = host;
    this.#socket = socket;
    this.#limits = limits;
    this.#keyDigest = key && digest(key);
  }

  route(datagram: Uint8Array, from: UdpAddress): void {
    const packet = decodeRudpPacket(datagram);
    if (packet?.connectionId !== this.#limits.connectionId) return;
    if (from !== this.#last.from) this.#last = { from, id: udpKey(from) };
    const { id } = this.#last;
    const halfOpen = this.#halfOpen.get(id), open = this.#peers.get(id)?.driver;
    if (packet.type === "connect") {
      if (!this.#hasKey(packet)) return this.#reject(packet, from);
      const owner = [halfOpen, open].find((driver) => driver && !driver.session.isRestart(packet));
      // A repeat may have come to another of the listener's sockets, which is then the one to answer from.
      if (owner && owner === halfOpen) owner.peer = from;
      return owner ? owner.receive(packet, datagram.length) : this.#answer(packet, from, id);
    }
    halfOpen?.receive(packet, datagram.length);
    if (halfOpen?.session.proven) this.#admit(halfOpen, id);
    else open?.receive(packet, datagram.length);
  }

  failToSend(to: UdpAddress, cause: unknown): void {
    this.#halfOpen.get(udpKey(to))?.failToSend(cause);
    this.#peers.get(udpKey(to))?.driver.failToSend(cause);
  }

  /** Digests are compared, so the time taken reveals neither the key's bytes nor its length. */
  #hasKey(connect: RudpPacket): boolean {
    return this.#keyDigest === undefined || nodeCrypto().timingSafeEqual(this.#keyDigest, digest(connect.payload));
  }

  #reject({ connectionId, sequence }: RudpPacket, from: UdpAddress): void {
    const disconnect = { ...createPacket("disconnect", WRONG_KEY), connectionId, ack: sequence };
    this.#socket.send([encodeRudpPacket(disconnect)], from);
  }

  #hasRoomFor(id: string): boolean {
    const { maxPeers } = this.#limits;
    return !this.#isClosing && this.unclaimed.size < maxPeers && (this.#peers.size < maxPeers || this.#peers.has(id));
  }

  /** An open session on the same address lives on until the new one is proven, so a forged Connect cannot end it. */
  #answer(connect: RudpPacket, from: UdpAddress, id: string): void {
    if (!this.#hasRoomFor(id)) return;
    this.#halfOpen.get(id)?.abort();
    if (this.#halfOpen.size >= MAX_HALF_OPEN) this.#halfOpen.values().next().value!.abort();
    const session = RudpSession.accept(connect, this.#host.now(), sessionOptions(this.#limits, this.#host));
    const driver = new RudpDriver(session, this.#host, this.#socket, from, () => {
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
    const connection = new RudpConnection(driver, this.#limits);
    if (!driver.session.ending) this.#peers.set(id, { driver, connection });
    this.offer(connection);
  }

  protected async closeAll(): Promise<void> {
    this.#isClosing = true;
    for (const driver of this.#halfOpen.values()) driver.abort();
    await Promise.all([...this.#peers.values()].map(({ connection }) => connection.close()));
    await this.#socket.close();
  }
}

function digest(bytes: Uint8Array): Uint8Array {
  return nodeCrypto().createHash("sha256").update(bytes).digest();
}
