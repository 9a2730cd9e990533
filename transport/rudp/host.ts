import { TransportError } from "../../error/transport.ts";
import { after } from "../../internal/timers.ts";
import { resolveAll } from "../addresses.ts";
import type { Endpoint } from "../endpoint.ts";
import { randomUint32 } from "./handshake.ts";
import { loadLibc } from "../libc.ts";
import { bindBunUdp, type BunUdpSocket } from "./udp_bun.ts";
import { bindDenoUdp, type ListenDatagram } from "./udp_deno.ts";
import { bindNodeUdp } from "./udp_node.ts";
import { bindOffloaded } from "./udp_offload.ts";
import type { UdpAddress, UdpHandlers, UdpSocket } from "./udp_socket.ts";
import { sendInTurn } from "./udp_turns.ts";

/** All that RUDP's listeners and connections use of the machine that they run on. */
export interface Host {
  /** The time in milliseconds, on a clock that never goes back. */
  now(): number;
  /** Calls `task` once `delayMs` have passed, unless the function that it returns is called first. */
  after(delayMs: number, task: () => void): () => void;
  /** Calls `sender`, which returns how many datagrams it sent, once the event loop has nothing more urgent. */
  soon(sender: () => number): void;
  /** An unguessable 32-bit number. */
  random(): number;
  /** The addresses of the endpoint's host, the preferred one first. */
  resolve(endpoint: Endpoint, signal: AbortSignal | undefined): Promise<string[]>;
  /** Opens a socket. `url` is what the caller was asked to open. */
  bind(local: UdpAddress, url: string, handlers: UdpHandlers): Promise<UdpSocket>;
}

/** The real machine. */
export const SYSTEM_HOST: Host = {
  now: () => performance.now(),
  after,
  soon: sendInTurn,
  random: randomUint32,
  resolve: resolveAll,
  bind: bindUdp,
};

/** Binds a socket with the fastest API that the runtime offers. */
async function bindUdp(local: UdpAddress, url: string, handlers: UdpHandlers): Promise<UdpSocket> {
  try {
    const libc = loadLibc();
    return await (libc
      ? bindOffloaded(libc, handlers, (inner) => bindPlain(local, inner))
      : bindPlain(local, handlers));
  } catch (cause) {
    const message = `Cannot open a socket for ${url}: ${(cause as Error).message}`;
    throw new TransportError("bind_failed", message, { url, cause });
  }
}

async function bindPlain(local: UdpAddress, handlers: UdpHandlers): Promise<UdpSocket> {
  const { Bun, Deno } = globalThis as { Bun?: { udpSocket: BunUdpSocket }; Deno?: { listenDatagram?: ListenDatagram } };
  if (Bun) return await bindBunUdp(Bun.udpSocket, local, handlers);
  if (Deno?.listenDatagram) return bindDenoUdp(Deno.listenDatagram, local, handlers);
  return await bindNodeUdp(local, handlers);
}
