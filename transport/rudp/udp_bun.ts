import { Fifo } from "../../internal/fifo.ts";
import {
  isPermanentSendError,
  MAX_PENDING_DATAGRAMS,
  type UdpAddress,
  type UdpHandlers,
  type UdpSocket,
} from "./udp_socket.ts";

interface BunSocket {
  readonly address: UdpAddress;
  /** Takes datagram, port and address in turn, and returns how many datagrams went. */
  sendMany(packets: (Uint8Array | number | string)[]): number;
  close(): void;
}

/** `Bun.udpSocket`, as far as it is used here. */
export type BunUdpSocket = (options: {
  hostname: string;
  port: number;
  binaryType: "uint8array";
  socket: {
    data(socket: BunSocket, datagram: Uint8Array, port: number, address: string): void;
    drain(): void;
    error(): void;
  };
}) => Promise<BunSocket>;

/** `drain` does not always follow a short count. */
const RETRY_MS = 2;
/** Bun reports an ICMP error on the next send, whoever that is for, so a first failure is not the batch's own. */
const ATTEMPTS = 3;

/** Binds a socket with Bun's own API. */
export async function bindBunUdp(
  udpSocket: BunUdpSocket,
  local: UdpAddress,
  handlers: UdpHandlers,
): Promise<UdpSocket> {
  const backlog = new Fifo<{ datagrams: Uint8Array[]; to: UdpAddress }>();
  let pending = 0;
  let retry: ReturnType<typeof setTimeout> | undefined;
  let isOpen = true;

  const socket = await udpSocket({
    hostname: local.address,
    port: local.port,
    binaryType: "uint8array",
    socket: {
      data: (_socket, datagram, port, address) => handlers.onDatagram(datagram, { address, port }),
      drain: sendBacklog,
      // Without a handler, an ICMP error would end the process.
      error: () => {},
    },
  });

  /** Returns how many of the datagrams are done with, whether sent or lost. */
  function sendSome(datagrams: Uint8Array[], to: UdpAddress): number {
    const packets: (Uint8Array | number | string)[] = [];
    for (const datagram of datagrams) packets.push(datagram, to.port, to.address);
    for (let attempt = 1;; attempt++) {
      try {
        return socket.sendMany(packets);
      } catch (error) {
        if ((error as { code?: string }).code === "ENOBUFS") return 0;
        if (attempt < ATTEMPTS) continue;
        // Later, so that the handler cannot send from inside this send.
        if (isPermanentSendError(error)) queueMicrotask(() => handlers.onUnsendable(to, error));
        return datagrams.length;
      }
    }
  }

  function sendBacklog(): void {
    clearTimeout(retry);
    for (let batch; (batch = backlog.first);) {
      const done = sendSome(batch.datagrams, batch.to);
      if (done === 0) {
        retry = setTimeout(sendBacklog, RETRY_MS);
        return;
      }
      pending -= done;
      if (done === batch.datagrams.length) backlog.shift();
      else batch.datagrams = batch.datagrams.slice(done);
    }
  }

  return {
    local: socket.address,
    send(datagrams, to): void {
      if (!isOpen || datagrams.length === 0 || pending + datagrams.length > MAX_PENDING_DATAGRAMS) return;
      pending += datagrams.length;
      backlog.push({ datagrams, to });
      if (backlog.length === 1) sendBacklog();
    },
    close(): Promise<void> {
      if (isOpen) {
        isOpen = false;
        sendBacklog();
        clearTimeout(retry);
        backlog.clear();
        socket.close();
      }
      return Promise.resolve();
    },
  };
}
