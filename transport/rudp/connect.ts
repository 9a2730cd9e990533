import { firstToOpen } from "../addresses.ts";
import { EMPTY } from "../arena.ts";
import { withConnectDeadline } from "../connect_deadline.ts";
import type { Connection } from "../connection.ts";
import { type Endpoint, invalidUrl, localAddressFor } from "../endpoint.ts";
import { type ConnectOptions, encodeConnectionKey, type Limits, resolveLimits } from "../options.ts";
import { hasNetAccess } from "../permissions.ts";
import { RudpConnection } from "./connection.ts";
import { RudpDriver, sessionOptions } from "./driver.ts";
import { type Host, SYSTEM_HOST } from "./host.ts";
import { decodeRudpPacket } from "./packet.ts";
import { RudpSession } from "./session.ts";
import type { UdpAddress, UdpHandlers, UdpSocket } from "./udp_socket.ts";
import { abortable } from "../../internal/wait.ts";

/** Opens a connection to an RUDP listener. */
export async function connectRudp(
  endpoint: Endpoint,
  options: ConnectOptions,
  host: Host = SYSTEM_HOST,
): Promise<Connection> {
  const { url, port } = endpoint;
  if (!port) throw invalidUrl(url, "it needs the listener's port");
  const limits = resolveLimits(options);
  const key = encodeConnectionKey(options) ?? EMPTY;
  return await withConnectDeadline(url, limits.connectTimeoutMs, options.signal, async (signal) => {
    const dial = (address: string, signal: AbortSignal): Promise<Connection> =>
      shakeHands(host, url, { address, port }, key, limits, signal);
    return await firstToOpen(await host.resolve(endpoint, signal), signal, dial, host.after);
  }, host.after);
}

/** Deno also asks for permission to bind. A list that names only the server is enough if that is this machine. */
async function bindToward(server: string, host: Host, url: string, handlers: UdpHandlers): Promise<UdpSocket> {
  const usual = { address: localAddressFor(server), port: 0 }, named = { address: server, port: 0 };
  const socket = !hasNetAccess(usual) && hasNetAccess(named) && await host.bind(named, url, handlers).catch(() => {});
  return socket || await host.bind(usual, url, handlers);
}

/** Each connection has a fresh port, since nothing in a packet tells one session from the next. */
async function shakeHands(
  host: Host,
  url: string,
  server: UdpAddress,
  key: Uint8Array,
  limits: Limits,
  signal: AbortSignal,
): Promise<Connection> {
  // A server with several addresses may answer from another than the one dialled. Its Accept shows which.
  let answersFrom: string | undefined;
  let driver: RudpDriver | undefined = undefined;
  const socket = await bindToward(server.address, host, url, {
    onDatagram(datagram, from): void {
      if (!driver || from.port !== server.port || from.address !== (answersFrom ?? from.address)) return;
      const packet = decodeRudpPacket(datagram);
      if (packet) driver.receive(packet, datagram.length);
      if (driver.session.proven) answersFrom = from.address;
    },
    onUnsendable: (_to, cause) => driver?.failToSend(cause),
  });
  const session = RudpSession.connect(key, host.now(), sessionOptions(limits, host));
  const dialling = driver = new RudpDriver(session, host, socket, server, () => socket.close());
  try {
    return await abortable<Connection>(signal, (resolve, reject) => {
      dialling.onChange = () => {
        if (session.proven) resolve(new RudpConnection(dialling, limits));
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
