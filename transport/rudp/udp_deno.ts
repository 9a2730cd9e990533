import { setImmediate } from "node:timers/promises";
import { sendOneByOne, type UdpAddress, type UdpHandlers, type UdpSocket } from "./udp_socket.ts";

interface DenoAddress {
  transport: "udp";
  hostname: string;
  port: number;
}

interface DenoDatagramConn {
  readonly addr: DenoAddress;
  receive(buffer: Uint8Array): Promise<[Uint8Array, DenoAddress]>;
  send(datagram: Uint8Array, to: DenoAddress): Promise<number>;
  close(): void;
}

/** `Deno.listenDatagram`, declared here so that the package type-checks without Deno's unstable library. */
export type ListenDatagram = (address: DenoAddress) => DenoDatagramConn;

/** Deno cuts a datagram to the buffer that it is given. */
const MAX_UDP_BYTES = 65536;
/** `receive` resolves without leaving the microtask queue while datagrams wait, which would let a flood stop timers. */
const DATAGRAMS_PER_TURN = 32;

/** Binds a socket with Deno's own API. */
export function bindDenoUdp(listenDatagram: ListenDatagram, local: UdpAddress, handlers: UdpHandlers): UdpSocket {
  const conn = listenDatagram(toDeno(local));
  let isOpen = true;

  async function receiveAll(): Promise<void> {
    const buffer = new Uint8Array(MAX_UDP_BYTES);
    for (let count = 1; isOpen; count++) {
      let received;
      try {
        received = await conn.receive(buffer);
      } catch {
        // It fails on close, and on Windows for each ICMP error.
      }
      if (received && isOpen) {
        handlers.onDatagram(received[0], { address: received[1].hostname, port: received[1].port });
      }
      if (count % DATAGRAMS_PER_TURN === 0) await setImmediate();
    }
  }

  const receiving = receiveAll();
  const bound = { address: conn.addr.hostname, port: conn.addr.port };
  return sendOneByOne(local, bound, handlers, (datagram, to) => conn.send(datagram, toDeno(to)), () => {
    isOpen = false;
    conn.close();
    return receiving;
  });
}

function toDeno({ address, port }: UdpAddress): DenoAddress {
  return { transport: "udp", hostname: address, port };
}
