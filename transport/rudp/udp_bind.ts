import { TransportError } from "../../error/transport.ts";
import { bindBunUdp, type BunUdpSocket } from "./udp_bun.ts";
import { bindDenoUdp, type ListenDatagram } from "./udp_deno.ts";
import { bindNodeUdp } from "./udp_node.ts";
import type { UdpAddress, UdpHandlers, UdpSocket } from "./udp_socket.ts";

interface Runtimes {
  Bun?: { udpSocket: BunUdpSocket };
  Deno?: { listenDatagram?: ListenDatagram };
}

/** Binds a socket with the fastest API that the runtime offers. `url` is what the caller was asked to open. */
export async function bindUdp(local: UdpAddress, url: string, handlers: UdpHandlers): Promise<UdpSocket> {
  const { Bun, Deno } = globalThis as unknown as Runtimes;
  try {
    if (Bun) return await bindBunUdp(Bun.udpSocket, local, handlers);
    if (Deno?.listenDatagram) return bindDenoUdp(Deno.listenDatagram, local, handlers);
    return await bindNodeUdp(local, handlers);
  } catch (cause) {
    const message = `Cannot open a socket for ${url}: ${(cause as Error).message}`;
    throw new TransportError("bind_failed", message, { url, cause });
  }
}
