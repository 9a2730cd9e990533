import { isIPv6 } from "node:net";
import { TransportError } from "../error/transport_error.ts";
import { EMPTY } from "./arena.ts";
import type { Connection } from "./connection.ts";
import { type Endpoint, invalidUrl, isLoopbackAddress, resolveHost } from "./endpoint.ts";
import { type ConnectOptions, encodeConnectionKey, type Limits, resolveLimits } from "./options.ts";
import { RudpConnection } from "./rudp_connection.ts";
import { RudpDriver } from "./rudp_driver.ts";
import { decodeRudpPacket } from "./rudp_packet.ts";
import { RudpSession } from "./rudp_session.ts";
import { bindUdp } from "./udp_bind.ts";
import type { UdpAddress } from "./udp_socket.ts";
import { abortable } from "./wait.ts";

/** A listener on every interface has such an address in its URL, and is reached on this machine by loopback. */
const LOOPBACK_OF_WILDCARD: Record<string, string | undefined> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

/** Opens a connection to an RUDP listener. */
export async function connectRudp(endpoint: Endpoint, options: ConnectOptions): Promise<Connection> {
  const { url, port } = endpoint;
  if (!port) throw invalidUrl(url, "it needs the listener's port");
  const limits = resolveLimits(options);
  const key = encodeConnectionKey(options) ?? EMPTY;

  const deadline = new AbortController();
  const timer = setTimeout(() => {
    const option = "connectTimeoutMs", limit = limits[option];
    const message = `Cannot connect to ${url}: no answer within ${option} (${limit})`;
    deadline.abort(new TransportError("connect_timeout", message, { url, option, limit }));
  }, limits.connectTimeoutMs);
  const signal = options.signal ? AbortSignal.any([options.signal, deadline.signal]) : deadline.signal;
  try {
    const address = await resolveHost(endpoint, signal);
    return await shakeHands(url, { address: LOOPBACK_OF_WILDCARD[address] ?? address, port }, key, limits, signal);
  } finally {
    clearTimeout(timer);
  }
}

/** Each connection has a fresh port, since nothing in a packet tells one session from the next. */
async function shakeHands(
  url: string,
  server: UdpAddress,
  key: Uint8Array,
  limits: Limits,
  signal: AbortSignal,
): Promise<Connection> {
  // A server with several addresses may answer from another than the one dialled. Its Accept shows which.
  let answersFrom: string | undefined;
  let driver: RudpDriver | undefined = undefined;
  const socket = await bindUdp({ address: localAddressFor(server.address), port: 0 }, url, {
    onDatagram(datagram, from): void {
      if (!driver || from.port !== server.port || from.address !== (answersFrom ?? from.address)) return;
      const packet = decodeRudpPacket(datagram);
      if (packet) driver.receive(packet, datagram.length);
      if (driver.session.proven) answersFrom = from.address;
    },
    onUnsendable: (_to, cause) => driver?.failToSend(cause),
  });
  const session = RudpSession.connect(key, performance.now(), limits);
  const dialling = driver = new RudpDriver(session, socket, server, () => void socket.close());
  try {
    return await abortable<Connection>(signal, (resolve, reject) => {
      dialling.onChange = () => {
        if (session.proven) resolve(new RudpConnection(dialling, limits.closeTimeoutMs, socket.close));
        else if (session.ending) reject(session.ending.error);
      };
      dialling.transmit();
    });
  } catch (error) {
    dialling.abort();
    await socket.close();
    throw error;
  }
}

/** A connection within this machine opens no port to the network. */
function localAddressFor(server: string): string {
  const wildcard = isIPv6(server) ? "::" : "0.0.0.0";
  return isLoopbackAddress(server) ? LOOPBACK_OF_WILDCARD[wildcard]! : wildcard;
}
