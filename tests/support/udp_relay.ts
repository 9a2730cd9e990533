import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { seededRandom } from "../../transport/rudp/seeded_random.ts";

/** A UDP relay on loopback for one client. `rebind` moves it to a new source port, as a NAT may. */
export async function openUdpRelay(url: string, { loss = 0, delayMs = 0, onDatagram = (_: Uint8Array) => {} } = {}) {
  const target = Number(new URL(url).port), random = seededRandom(1);
  let clientPort = 0, isOpen = true;
  async function open(onMessage: (datagram: Uint8Array, port: number) => void) {
    const socket = createSocket("udp4").on("error", () => {}).on(
      "message",
      (bytes, { port }) => onMessage(bytes, port),
    );
    await once(socket.bind(0, "127.0.0.1"), "listening");
    return socket;
  }
  function pass(datagram: Uint8Array, through: () => Socket, port: number) {
    const send = () => isOpen && through().send(datagram, port, "127.0.0.1", () => {});
    onDatagram(datagram);
    if (random() < loss) return;
    if (delayMs > 0) setTimeout(send, delayMs);
    else send();
  }
  const openBack = () => open((datagram) => pass(datagram, () => front, clientPort));
  let back = await openBack();
  const front: Socket = await open((datagram, port) => {
    clientPort = port;
    pass(datagram, () => back, target);
  });
  return {
    url: url.replace(`:${target}`, `:${front.address().port}`),
    setLoss: (share: number) => void (loss = share),
    async rebind() {
      const old = back;
      back = await openBack();
      old.close();
    },
    [Symbol.dispose]() {
      isOpen = false;
      for (const socket of [front, back]) socket.close();
    },
  };
}
