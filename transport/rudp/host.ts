import { after } from "../../internal/timers.ts";
import { type Endpoint, resolveHost } from "../endpoint.ts";
import { randomUint32 } from "./handshake.ts";
import { bindUdp } from "./udp_bind.ts";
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
  /** The IP address of the endpoint's host. */
  resolve(endpoint: Endpoint, signal: AbortSignal | undefined): Promise<string>;
  /** Opens a socket. `url` is what the caller was asked to open. */
  bind(local: UdpAddress, url: string, handlers: UdpHandlers): Promise<UdpSocket>;
}

/** The real machine. */
export const SYSTEM_HOST: Host = {
  now: () => performance.now(),
  after,
  soon: sendInTurn,
  random: randomUint32,
  resolve: resolveHost,
  bind: bindUdp,
};
