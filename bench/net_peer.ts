// One end of one row of bench/net.ts: `net_peer.ts JOB` is the server, which prints its address, and
// `net_peer.ts JOB ADDRESS` the client, which runs a round and prints its figures for each line of input.
import process from "node:process";
import { createInterface } from "node:readline";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { connect, type Connection, listen } from "../transport/mod.ts";
import { parseEndpoint } from "../transport/endpoint.ts";
import { connectRudp } from "../transport/rudp/connect.ts";
import { type Host, SYSTEM_HOST } from "../transport/rudp/host.ts";
import { listenRudp } from "../transport/rudp/listener.ts";
import { heldBytes } from "../tests/support/held_bytes.ts";
import { openRaw } from "./net_raw.ts";

/** What the two ends do. */
export interface Job {
  readonly kind: "stream" | "echo" | "idle" | "rawStream" | "rawEcho";
  /** The size of each frame or datagram. */
  readonly bytes: number;
  /** The share of arriving datagrams that each end drops, as ENet's benchmark does. */
  readonly loss?: number;
  readonly fastMode?: false;
  /** Where the server listens, if not on loopback. */
  readonly host?: string;
  /** Whether the sizes of a stream's frames vary, from a fifth of `bytes` to nine fifths. */
  readonly isMixed?: boolean;
  /** Whether a stream awaits only the last of each thousand sends. */
  readonly isUnawaited?: boolean;
}

const ROUND_MS = 300;
const IDLE_PEERS = 1000, IDLE_MS = 10_000;
const END = new Uint8Array(0);

const job: Job = JSON.parse(process.argv[2]), address = process.argv[3];
const { loss, fastMode } = job, payload = new Uint8Array(job.bytes).fill(1);
const encode = (figures: number[]) => new Uint8Array(Float64Array.from(figures).buffer);
const decode = (bytes: Uint8Array) => [...new Float64Array(Uint8Array.from(bytes).buffer)];

const lossyHost: Host = {
  ...SYSTEM_HOST,
  bind: (local, url, handlers) =>
    SYSTEM_HOST.bind(local, url, {
      ...handlers,
      onDatagram: (datagram, from) => Math.random() < loss! || handlers.onDatagram(datagram, from),
    }),
};
const open = () => loss ? connectRudp(parseEndpoint(address), { fastMode }, lossyHost) : connect(address, { fastMode });

type Round = () => Promise<number[]>;

/** A round that gives the rate, per second, of what `work` counts. */
function rateOf(work: (isOver: () => boolean) => Promise<number>): Round {
  return async () => {
    const start = performance.now();
    return [await work(() => performance.now() - start >= ROUND_MS) / (performance.now() - start) * 1000];
  };
}

async function serve(): Promise<string | number> {
  if (job.kind === "rawEcho" || job.kind === "rawStream") {
    let count = 0;
    const socket = await openRaw((datagram, port) => {
      if (job.kind === "rawEcho") socket.send(datagram, 1, port);
      else if (datagram.length === 1) socket.send(encode([count]), 1, port);
      else count++;
    });
    return socket.port;
  }
  const url = `rudp://${job.host ?? "127.0.0.1"}:0`;
  const listener = await (loss ? listenRudp(parseEndpoint(url), {}, lossyHost) : listen(url));
  const bytesAtStart = heldBytes();

  async function answer(connection: Connection): Promise<void> {
    let count = 0;
    for await (const { payload } of connection) {
      if (payload.length > 0) job.kind === "stream" ? count++ : await connection.send("schema", payload);
      else if (job.kind === "stream") await connection.send("schema", encode([count]));
      else {
        const before = process.cpuUsage();
        await sleep(IDLE_MS);
        const { user, system } = process.cpuUsage(before);
        const figures = [(user + system) / 1000 / IDLE_MS, (heldBytes() - bytesAtStart) / IDLE_PEERS];
        await connection.send("schema", encode(figures));
      }
    }
  }
  void (async () => {
    for await (const connection of listener) void answer(connection);
  })();
  return listener.url;
}

async function ask(connection: Connection, request: Uint8Array): Promise<Uint8Array> {
  await connection.send("schema", request);
  return (await connection[Symbol.asyncIterator]().next()).value.payload;
}

async function openRawClient(): Promise<
  { send(datagram: Uint8Array, count: number): unknown; reply(): Promise<Uint8Array> }
> {
  let onReply = (_datagram: Uint8Array): void => {};
  const socket = await openRaw((datagram) => onReply(datagram)), port = Number(address);
  return {
    send: (datagram, count) => socket.send(datagram, count, port),
    reply: () => new Promise((resolve) => onReply = resolve),
  };
}

const CLIENTS: Record<Job["kind"], () => Promise<Round>> = {
  async stream() {
    const connection = await open(), batch = job.bytes > 2000 ? 1 : 1000;
    const mixed = () => new Uint8Array(Math.round(job.bytes * (0.2 + 1.6 * Math.random())));
    const payloads = Array.from({ length: batch }, () => job.isMixed ? mixed() : payload);
    let received = 0;
    return rateOf(async (isOver) => {
      const before = received;
      while (!isOver()) {
        for (let sent = 1; sent <= batch; sent++) {
          const queued = connection.send("schema", payloads[sent - 1]);
          if (!job.isUnawaited || sent === batch) await queued;
        }
      }
      [received] = decode(await ask(connection, END));
      return received - before;
    });
  },
  async echo() {
    const connection = await open();
    return rateOf(async (isOver) => {
      let count = 0;
      for (; !isOver(); count++) await ask(connection, payload);
      return count;
    });
  },
  async idle() {
    let connection: Connection;
    for (let peer = 0; peer < IDLE_PEERS; peer++) await ask(connection = await open(), payload);
    await sleep(IDLE_MS / 2);
    return async () => decode(await ask(connection!, END));
  },
  async rawStream() {
    const socket = await openRawClient();
    let received = 0;
    return rateOf(async (isOver) => {
      const before = received;
      for (; !isOver(); await setImmediate()) await socket.send(payload, 32);
      // The question can be lost to a full buffer like any other datagram.
      const asking = setInterval(() => socket.send(Uint8Array.of(0), 1), 1);
      [received] = decode(await socket.reply());
      clearInterval(asking);
      return received - before;
    });
  },
  async rawEcho() {
    const socket = await openRawClient();
    return rateOf(async (isOver) => {
      let count = 0;
      for (; !isOver(); count++) {
        socket.send(payload, 1);
        await socket.reply();
      }
      return count;
    });
  },
};

const round = address ? await CLIENTS[job.kind]() : undefined;
console.log(JSON.stringify(address ?? await serve()));
// The parent closes standard input when it has the figures, or dies.
for await (const _ of createInterface({ input: process.stdin })) console.log(JSON.stringify(await round!()));
process.exit();
