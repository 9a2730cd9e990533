import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import {
  connect,
  type Connection,
  type ConnectOptions,
  decodeRudpPacket,
  encodeRudpPacket,
  listen,
  type Listener,
  type ListenOptions,
  type RudpPacket,
} from "../../transport/mod.ts";
import { until } from "./until.ts";
import { packet } from "./rudp_packets.ts";

/** Any free port on loopback. */
export const ANY_PORT = "rudp://127.0.0.1:0";

/** The next `count` items. It fails if there are fewer. */
export async function take<T>(source: AsyncIterable<T>, count: number): Promise<T[]> {
  const items: T[] = [];
  for await (const item of source) if (items.push(item) === count) return items;
  assert.fail(`Only ${items.length} of ${count} items came`);
}

/** The next item. */
export async function next<T>(source: AsyncIterable<T>): Promise<T> {
  return (await take(source, 1))[0];
}

export { until };

/** A listener and both ends of one connection to it. */
export interface Pair extends AsyncDisposable {
  readonly listener: Listener;
  readonly client: Connection;
  readonly server: Connection;
}

/** Opens a {@linkcode Pair} on loopback. Disposing of it does not wait for undelivered frames. */
export async function openPair(serverOptions: ListenOptions = {}, clientOptions: ConnectOptions = {}): Promise<Pair> {
  const listener = await listen(ANY_PORT, serverOptions);
  const client = await connect(listener.url, clientOptions);
  const server = await next(listener);
  return {
    listener,
    client,
    server,
    async [Symbol.asyncDispose](): Promise<void> {
      for (const connection of [client, server]) connection.abort();
      await Promise.all([client.close(), listener.close()]);
    },
  };
}

/** A bare socket on loopback, through which a test plays a peer packet by packet. */
export interface RawPeer extends AsyncDisposable {
  readonly url: string;
  /** Every packet that has come to it. */
  readonly received: RudpPacket[];
  /** Sends a packet, or any bytes, to a loopback URL. */
  send(url: string, what: RudpPacket | Uint8Array): Promise<void>;
  /** Completes a handshake, and returns the Accept's sequence. */
  connect(url: string, sequence: number): Promise<number>;
}

/** Opens a {@linkcode RawPeer}. */
export async function openRawPeer(): Promise<RawPeer> {
  const socket = createSocket("udp4");
  const received: RudpPacket[] = [];
  socket.on("error", () => {});
  socket.on("message", (datagram) => received.push(decodeRudpPacket(new Uint8Array(datagram))!));
  await once(socket.bind(0, "127.0.0.1"), "listening");
  const send: RawPeer["send"] = (url, what) => {
    const datagram = what instanceof Uint8Array ? what : encodeRudpPacket(what);
    return new Promise((resolve) => socket.send(datagram, Number(new URL(url).port), "127.0.0.1", () => resolve()));
  };
  return {
    url: `rudp://127.0.0.1:${socket.address().port}`,
    received,
    send,
    async connect(url, sequence): Promise<number> {
      const findAccept = () => received.find(({ type, ack }) => type === "accept" && ack === sequence);
      await send(url, packet("connect", { sequence }));
      await until(() => findAccept() !== undefined);
      await send(url, packet("ack", { ack: findAccept()!.sequence }));
      return findAccept()!.sequence;
    },
    [Symbol.asyncDispose]: () => new Promise((resolve) => socket.close(resolve)),
  };
}
