/** The least that the job can cost: the same traffic on bare sockets, with no protocol, codec or handler. */

import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { SYSTEM_HOST } from "../transport/rudp/host.ts";
import type { UdpAddress } from "../transport/rudp/udp_socket.ts";
import { PLAYERS, report, TICK_MS } from "./realtime_job.ts";

/** About what Cultwire sends in a tick. */
const MOVE = new Uint8Array(24), WORLD = new Uint8Array(2700);
const DATAGRAMS = [0, 1130, 2260].map((at) => WORLD.subarray(at, at + 1130));
const address = "127.0.0.1";

const [role, given] = process.argv.slice(2), [transport, port] = given.split(" ");
const bind = (onDatagram: (datagram: Uint8Array, from: UdpAddress) => void) =>
  SYSTEM_HOST.bind({ address, port: 0 }, given, { onDatagram, onUnsendable() {} });
let count = 0;

if (role === "server") {
  const sends = new Map<number, () => unknown>();
  setInterval(() => sends.forEach((send) => send()), TICK_MS);
  if (transport === "udp") {
    const socket = await bind((_, from) => {
      if (!sends.has(from.port)) sends.set(from.port, () => socket.send(DATAGRAMS, from));
      count++;
    });
    await report(`udp ${socket.local.port}`, () => count);
  } else {
    const server = createServer((socket) => {
      socket.setNoDelay(true).on("data", ({ length }) => count += length / MOVE.length).on("error", () => {});
      sends.set(socket.remotePort!, () => socket.write(WORLD));
    });
    await once(server.listen(0, address), "listening");
    await report(`tcp ${(server.address() as AddressInfo).port}`, () => count);
  }
} else {
  const to = { address, port: Number(port) };
  for (let id = 0; id < PLAYERS; id++) {
    const hear = ({ length }: Uint8Array): void => void (id === 0 && (count += PLAYERS * length / WORLD.length));
    if (transport === "udp") {
      const socket = await bind(hear);
      setInterval(() => socket.send([MOVE], to), TICK_MS);
    } else {
      const socket = connect(to.port, address).setNoDelay(true).on("data", hear).on("error", () => {});
      setInterval(() => socket.write(MOVE), TICK_MS);
    }
    // Players join one after another, and so do not all send at one moment.
    await sleep(2);
  }
  await report("ready", () => count);
}
