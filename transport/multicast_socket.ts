import { once } from "node:events";
import { promisify } from "node:util";
import { TransportError } from "../error/transport.ts";
import { requireNetAccess } from "./net_permission.ts";
import type { UdpAddress } from "./rudp/udp_socket.ts";

/** An IPv4 socket whose multicasts reach this machine and its own network, and no further. */
export interface MulticastSocket extends AsyncDisposable {
  send(datagram: Uint8Array, to: UdpAddress): Promise<void>;
}

/** How to open a {@linkcode MulticastSocket}. */
export interface MulticastSettings {
  readonly local: UdpAddress;
  /** The group to receive from. Its port is then shared with other sockets. */
  readonly joins?: string;
  readonly interfaceAddress: string | undefined;
  readonly onDatagram?: (datagram: Uint8Array, from: UdpAddress) => void;
}

/** Opens a socket with `node:dgram`, the one multicast API that both runtimes have without a flag. */
export async function openMulticastSocket(settings: MulticastSettings): Promise<MulticastSocket> {
  const { local, joins, interfaceAddress, onDatagram } = settings;
  const { createSocket } = await import("node:dgram");
  const socket = createSocket({ type: "udp4", reuseAddr: joins !== undefined }).on("error", () => {});
  const close = (): Promise<void> => new Promise((resolve) => socket.close(resolve));
  try {
    requireNetAccess();
    await once(socket.bind(local.port, local.address), "listening");
    socket.setMulticastTTL(1);
    socket.setMulticastLoopback(true);
    if (interfaceAddress) socket.setMulticastInterface(interfaceAddress);
    if (joins) socket.addMembership(joins, interfaceAddress);
  } catch (cause) {
    await close();
    throw new TransportError("bind_failed", `Cannot open a socket for discovery: ${(cause as Error).message}`, {
      cause,
    });
  }
  if (onDatagram) socket.on("message", onDatagram);
  const send = promisify<Uint8Array, number, string, number>(socket.send.bind(socket));
  return {
    async send(datagram, { address, port }): Promise<void> {
      try {
        // On Bun, the ICMP error for an earlier datagram fails the next send, whoever that is to.
        await send(datagram, port, address).catch(() => send(datagram, port, address));
      } catch (cause) {
        const message = `Cannot send to ${address} port ${port}: ${(cause as Error).message}`;
        throw new TransportError("socket_failed", message, { cause });
      }
    },
    [Symbol.asyncDispose]: close,
  };
}
