// The runtime's own UDP with nothing on top: what RUDP is measured against.
import { createSocket } from "node:dgram";
import { once } from "node:events";

/** A socket on loopback. */
export interface RawSocket {
  readonly port: number;
  /** Sends `count` copies of a datagram, and resolves once they have left. */
  send(datagram: Uint8Array, count: number, port: number): unknown;
}

const hostname = "127.0.0.1";

/** Binds with the API that the library uses on this runtime, called in the fastest way known. */
export async function openRaw(onDatagram: (datagram: Uint8Array, port: number) => void): Promise<RawSocket> {
  // deno-lint-ignore no-explicit-any
  const { Bun, Deno } = globalThis as any;
  if (Bun) {
    const data = (_socket: unknown, datagram: Uint8Array, port: number) => onDatagram(datagram, port);
    const socket = await Bun.udpSocket({ hostname, binaryType: "uint8array", socket: { data, error() {} } });
    return {
      port: socket.port,
      send(datagram, count, port) {
        const packets = [];
        while (count-- > 0) packets.push(datagram, port, hostname);
        socket.sendMany(packets);
      },
    };
  }
  if (Deno.listenDatagram) {
    const conn = Deno.listenDatagram({ transport: "udp", hostname, port: 0 });
    void (async () => {
      for (const buffer = new Uint8Array(65536);;) {
        const [datagram, from] = await conn.receive(buffer);
        onDatagram(datagram, from.port);
      }
    })();
    return {
      port: conn.addr.port,
      send(datagram, count, port) {
        const to = { transport: "udp", hostname, port };
        while (--count > 0) conn.send(datagram, to);
        return conn.send(datagram, to);
      },
    };
  }
  const socket = createSocket("udp4", (datagram, { port }) => onDatagram(datagram, port));
  await once(socket.bind(0, hostname), "listening");
  return {
    port: socket.address().port,
    send(datagram, count, port) {
      while (--count > 0) socket.send(datagram, port, hostname);
      return new Promise((resolve) => socket.send(datagram, port, hostname, resolve));
    },
  };
}
