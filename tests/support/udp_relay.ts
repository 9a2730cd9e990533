import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { seededRandom } from "../../transport/rudp/seeded_random.ts";

/** How many datagrams a new source port loses at first. `afterAnswer` counts the client's, once the server has sent one. */
export type FirstLosses = { toServer?: number; afterAnswer?: number; toClient?: number };

/** A UDP relay on loopback. As a NAT does, it gives each socket of a client a source port, and may change it. */
export async function openUdpRelay(
  url: string,
  { loss = 0, delayMs = 0, firstPort = {} as FirstLosses, onDatagram = (_: Uint8Array) => {} } = {},
) {
  const target = Number(new URL(url).port), random = seededRandom(1);
  const routes = new Map<number, ReturnType<typeof openRoute>>();
  let isOpen = true;
  function open(onMessage: (datagram: Uint8Array, port: number) => void, address = "127.0.0.1") {
    const socket = createSocket("udp4").on("error", () => {});
    return socket.on("message", (bytes, { port }) => onMessage(bytes, port)).bind(0, address);
  }
  function pass(datagram: Uint8Array, through: () => Socket, port: number) {
    const send = () => isOpen && through().send(datagram, port, "127.0.0.1", () => {});
    onDatagram(datagram);
    if (random() < loss) return;
    if (delayMs > 0) setTimeout(send, delayMs);
    else send();
  }
  function openRoute(
    clientPort: number,
    { toServer = 0, afterAnswer = 0, toClient = 0 }: FirstLosses = {},
    address?: string,
  ) {
    let isAnswered = false;
    const socket = open((datagram) => {
      isAnswered = true;
      if (toClient-- <= 0) pass(datagram, () => front, clientPort);
    }, address);
    return {
      socket,
      loses: () => toServer-- > 0 || (isAnswered && afterAnswer-- > 0),
      mend: () => toServer = afterAnswer = toClient = 0,
    };
  }
  const front: Socket = open((datagram, port) => {
    if (!routes.has(port)) routes.set(port, openRoute(port, routes.size === 0 ? firstPort : {}));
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
    /** Ends every port's first losses. */
    mend: () => routes.forEach((route) => route.mend()),
    rebind(losses?: FirstLosses, address?: string) {
      for (const [port, { socket }] of routes) {
        routes.set(port, openRoute(port, losses, address));
        socket.close();
      }
    },
    [Symbol.dispose]() {
      isOpen = false;
      for (const { socket } of [{ socket: front }, ...routes.values()]) socket.close();
    },
  };
}
