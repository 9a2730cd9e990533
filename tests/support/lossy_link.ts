import { createSocket, type RemoteInfo, type Socket } from "node:dgram";
import { once } from "node:events";
import { seededRandom } from "../../transport/rudp/seeded_random.ts";

/** How badly a link behaves, in each direction. */
export interface LossyLinkOptions {
  /** The share of datagrams dropped, from 0 to 1. */
  loss: number;
  /** The share of the rest that is held for a few milliseconds, so that later ones pass it. */
  reorder: number;
  /** Fixes the run of decisions. Which datagram meets which decision still depends on timing. */
  seed: number;
  /** How long each datagram takes. */
  delayMs?: number;
}

/** A UDP proxy on loopback. Its counters are live and cover both directions. */
export interface LossyLink extends AsyncDisposable {
  /** What clients dial in place of the target. */
  readonly url: string;
  /** Datagrams discarded. */
  readonly dropped: number;
  /** Datagrams held back. */
  readonly reordered: number;
  /** Datagrams passed on, at once or late. */
  readonly forwarded: number;
}

const LOOPBACK = "127.0.0.1";
const MAX_HOLD_MS = 4;

/** Opens a proxy to an `rudp://` URL on IPv4 loopback. The target sees each client at a port of its own. */
export async function openLossyLink(
  targetUrl: string,
  { loss, reorder, seed, delayMs = 0 }: LossyLinkOptions,
): Promise<LossyLink> {
  const target = new URL(targetUrl);
  const random = seededRandom(seed);
  const sockets: Socket[] = [];
  const upstreams = new Map<number, Socket>();
  const held = new Set<ReturnType<typeof setTimeout>>();
  let isOpen = true;

  function open(onMessage: (datagram: Uint8Array, from: RemoteInfo) => void): Socket {
    const socket = createSocket("udp4");
    sockets.push(socket);
    // An ICMP error from an end that has gone is just more loss.
    socket.on("error", () => {});
    socket.on("message", (datagram, from) => isOpen && onMessage(datagram, from));
    return socket.bind(0, LOOPBACK);
  }

  function relay(datagram: Uint8Array, through: Socket, port: number, host: string): void {
    const forward = (): void => {
      link.forwarded++;
      through.send(datagram, port, host, () => {});
    };
    if (random() < loss) link.dropped++;
    else {
      const isReordered = random() < reorder;
      if (!isReordered && delayMs === 0) return forward();
      if (isReordered) link.reordered++;
      const timer = setTimeout(() => {
        held.delete(timer);
        forward();
      }, delayMs + (isReordered ? 1 + random() * (MAX_HOLD_MS - 1) : 0));
      held.add(timer);
    }
  }

  const front = open((datagram, client) => {
    const upstream = upstreams.get(client.port) ?? open((reply, { port }) => {
      // Another process may still be sending to the socket that last had this port.
      if (port === Number(target.port)) relay(reply, front, client.port, client.address);
    });
    upstreams.set(client.port, upstream);
    relay(datagram, upstream, Number(target.port), target.hostname);
  });
  await once(front, "listening");

  const link = {
    url: `rudp://${LOOPBACK}:${front.address().port}`,
    dropped: 0,
    reordered: 0,
    forwarded: 0,
    async [Symbol.asyncDispose](): Promise<void> {
      // A client that closed a moment ago has its Disconnect in our socket, and the target is waiting for it.
      await new Promise((resolve) => setTimeout(resolve, 2 * MAX_HOLD_MS + delayMs));
      isOpen = false;
      held.forEach((timer) => clearTimeout(timer));
      await Promise.all(sockets.splice(0).map((socket) => new Promise<void>((resolve) => socket.close(resolve))));
    },
  };
  return link;
}
