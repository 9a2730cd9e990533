import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { seededRandom } from "../../transport/rudp/seeded_random.ts";

/** How many datagrams a new source port loses at first. `afterAnswer` counts the client's, once the server has sent one. */
export type FirstLosses = { toServer?: number; afterAnswer?: number; toClient?: number };

/** A UDP relay on loopback. As a NAT does, it gives each socket of a client a source port, and may change it. */
export async function openUdpRelay(url: string, { loss = 0, delayMs = 0, onDatagram = (_: Uint8Array) => {} } = {}) {
  const target = Number(new URL(url).port), random = seededRandom(1);
  const routes = new Map<number, ReturnType<typeof openRoute>>();
  let isOpen = true;
  function open(onMessage: (datagram: Uint8Array, port: number) => void) {
    const socket = createSocket("udp4").on("error", () => {});
    return socket.on("message", (bytes, { port }) => onMessage(bytes, port)).bind(0, "127.0.0.1");
  }
  function pass(datagram: Uint8Array, through: () => Socket, port: number) {
    const send = () => isOpen && through().send(datagram, port, "127.0.0.1", () => {});
    onDatagram(datagram);
    if (random() < loss) return;
    if (delayMs > 0) setTimeout(send, delayMs);
    else send();
  }
  function openRoute(clientPort: number, { toServer = 0, afterAnswer = 0, toClient = 0 }: FirstLosses = {}) {
    let isAnswered = false;
    const socket = open((datagram) => {
      isAnswered = true;
      if (toClient-- <= 0) pass(datagram, () => front, clientPort);
    });
    return { socket, loses: () => toServer-- > 0 || (isAnswered && afterAnswer-- > 0) };
  }
  const front: Socket = open((datagram, port) => {
    if (!routes.has(port)) routes.set(port, openRoute(port));
    if (!routes.get(port)!.loses()) pass(datagram, () => routes.get(port)!.socket, target);
  });
  await once(front, "listening");
  return {
    url: url.replace(`:${target}`, `:${front.address().port}`),
    /** How many sockets the client has sent from. */
    get clientPorts() {
      return routes.size;
    },
    setLoss: (share: number) => void (loss = share),
    rebind(losses?: FirstLosses) {
      for (const [port, { socket }] of routes) {
        routes.set(port, openRoute(port, losses));
        socket.close();
      }
    },
    [Symbol.dispose]() {
      isOpen = false;
      for (const { socket } of [{ socket: front }, ...routes.values()]) socket.close();
    },
  };
}
