import { createSocket } from "node:dgram";
import { once } from "node:events";
import { promisify } from "node:util";
import { isIPv6 } from "../endpoint.ts";
import { requireNetAccess } from "../permissions.ts";
import { sendOneByOne, type UdpAddress, type UdpHandlers, type UdpSocket } from "./udp_socket.ts";

/** Binds a socket with `node:dgram`, which is slower than Deno's own API but needs no unstable flag. */
export async function bindNodeUdp(
  local: UdpAddress,
  handlers: UdpHandlers,
  reuseAddr: boolean = false,
): Promise<UdpSocket> {
  requireNetAccess(local);
  const family = isIPv6(local.address) ? 6 : 4;
  // A name is left for the runtime to resolve, since Deno's permission may be for the name and not for its address.
  const socket = createSocket({
    type: `udp${family}`,
    reuseAddr,
    lookup: (host, _, found) => found(null, host, family),
  });
  const close = (): Promise<void> => new Promise((resolve) => socket.close(resolve));
  // Without a listener, an ICMP error would end the process.
  socket.on("error", () => {});
  socket.on("message", (datagram, { address, port }) => handlers.onDatagram(datagram, { address, port }));
  try {
    await Promise.all([once(socket, "listening"), socket.bind(local.port, local.address)]);
  } catch (error) {
    await close();
    throw error;
  }
  const send = promisify<Uint8Array, number, string, number>(socket.send.bind(socket));
  return sendOneByOne(local, socket.address(), handlers, (datagram, to) => send(datagram, to.port, to.address), close);
}
