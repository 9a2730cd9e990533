// The links that bench/streams.ts compares: the port over TCP, WebSocket and QUIC, and each runtime's own sockets.
import { createPrivateKey } from "node:crypto";
import process from "node:process";
import { makeIdentity } from "../tests/support/transports.ts";
import { connect, listen } from "../transport/mod.ts";

/** One round: `count` messages of `bytes`, which the receiver then answers with one byte. */
export interface Round {
  readonly count: number;
  readonly bytes: number;
}

export interface Contender {
  /** Starts a receiver on loopback, and returns its port. */
  receive(round: Round): Promise<number>;
  /** Connects, and returns what plays one round. */
  send(port: number, round: Round): Promise<() => Promise<void>>;
}

// deno-lint-ignore no-explicit-any
const { Bun } = globalThis as any;
const hostname = "127.0.0.1";
const ANSWER = Uint8Array.of(1);

/** The sender makes it, and its receivers inherit it. */
const tls = JSON.parse(process.env.BENCH_TLS ??= JSON.stringify(makeIdentity()));

function cultwire(scheme: string, opensChannels = false): Contender {
  return {
    async receive({ count }) {
      const listener = await listen(`${scheme}://${hostname}:0`, { tls });
      void (async () => {
        for await (const connection of listener) {
          let seen = 0;
          for await (const _frame of connection) if (++seen % count === 0) await connection.send("schema", ANSWER);
        }
      })().catch(() => {});
      return Number(new URL(listener.url).port);
    },
    async send(port, { count, bytes }) {
      const connection = await connect(`${scheme}://${hostname}:${port}`, { trustedCerts: [tls.cert] });
      if (opensChannels) connection.openChannels();
      const payload = new Uint8Array(bytes).fill(7), answers = connection[Symbol.asyncIterator]();
      return async () => {
        for (let sent = 0; sent < count; sent++) await connection.send("schema", payload);
        await answers.next();
      };
    },
  };
}

/** With `keeps`, each message ends up whole in memory of its own, as any framing must; without, bytes are only counted. */
function denoTcp(keeps: boolean): Contender {
  return {
    receive({ count, bytes }) {
      const listener = Deno.listen({ hostname, port: 0 }), scratch = new Uint8Array(2 ** 19);
      void listener.accept().then(async (socket) => {
        socket.setNoDelay();
        let message = scratch;
        for (let seen = 0, size; true;) {
          if (keeps && seen % bytes === 0) message = new Uint8Array(bytes);
          if (!(size = await socket.read(keeps ? message.subarray(seen % bytes) : scratch))) return;
          if ((seen += size) % (count * bytes) === 0) await socket.write(ANSWER);
        }
      }).catch(() => {});
      return Promise.resolve(listener.addr.port);
    },
    async send(port, { count, bytes }) {
      const socket = await Deno.connect({ hostname, port }), payload = new Uint8Array(bytes).fill(7);
      const answer = new Uint8Array(1);
      socket.setNoDelay();
      return async () => {
        for (let sent = 0; sent < count; sent++) {
          for (let at = 0; at < bytes;) at += await socket.write(at === 0 ? payload : payload.subarray(at));
        }
        await socket.read(answer);
      };
    },
  };
}

function bunTcp(keeps: boolean): Contender {
  return {
    receive({ count, bytes }) {
      let seen = 0, message: Uint8Array;
      function data(socket: { write(bytes: Uint8Array): number }, chunk: Uint8Array): void {
        for (let at = 0; keeps && at < chunk.length;) {
          const filled = (seen + at) % bytes;
          if (filled === 0) message = new Uint8Array(bytes);
          message.set(chunk.subarray(at, at += bytes - filled), filled);
        }
        if ((seen += chunk.length) % (count * bytes) === 0) socket.write(ANSWER);
      }
      return Promise.resolve(Bun.listen({ hostname, port: 0, socket: { data } }).port);
    },
    async send(port, { count, bytes }) {
      let onAnswer: () => void, onDrain: (() => void) | undefined;
      const socket = await Bun.connect({
        hostname,
        port,
        socket: { data: () => onAnswer(), drain: () => onDrain?.() },
      });
      const payload = new Uint8Array(bytes).fill(7);
      return async () => {
        const answered = new Promise<void>((resolve) => onAnswer = resolve);
        for (let sent = 0; sent < count; sent++) {
          for (let at = socket.write(payload); at < bytes; at += socket.write(payload.subarray(at))) {
            await new Promise<void>((resolve) => onDrain = resolve);
          }
        }
        await answered;
      };
    },
  };
}

const bareWebSocket: Contender = {
  receive({ count }) {
    let seen = 0;
    const message = (socket: Pick<WebSocket, "send">) => void (++seen % count === 0 && socket.send(ANSWER));
    if (Bun) {
      const fetch = (request: Request): void => void server.upgrade(request);
      const server = Bun.serve({ hostname, port: 0, fetch, websocket: { message } });
      return Promise.resolve(server.port);
    }
    const server = Deno.serve({ hostname, port: 0, onListen() {} }, (request) => {
      const { socket, response } = Deno.upgradeWebSocket(request);
      socket.binaryType = "arraybuffer";
      socket.onmessage = () => message(socket);
      return response;
    });
    return Promise.resolve(server.addr.port);
  },
  async send(port, { count, bytes }) {
    const socket = new WebSocket(`ws://${hostname}:${port}`), payload = new Uint8Array(bytes).fill(7);
    socket.binaryType = "arraybuffer";
    await new Promise((resolve) => socket.onopen = resolve);
    return async () => {
      for (let sent = 0; sent < count; sent++) socket.send(payload);
      await new Promise((resolve) => socket.onmessage = resolve);
    };
  },
};

/** One stream each way, whose bytes are only counted. */
const denoQuic = (usesBbr: boolean): Contender => ({
  receive({ count, bytes }) {
    const endpoint = new Deno.QuicEndpoint({ hostname, port: 0 });
    void endpoint.listen({ alpnProtocols: ["bare"], ...tls }).accept().then(async (conn) => {
      const { readable, writable } = (await conn.incomingBidirectionalStreams.getReader().read()).value!;
      const writer = writable.getWriter();
      let seen = 0;
      for await (const chunk of readable) {
        if ((seen += chunk.length) % (count * bytes) === 0) await writer.write(ANSWER);
      }
    }).catch(() => {});
    return Promise.resolve(endpoint.addr.port);
  },
  async send(port, { count, bytes }) {
    const endpoint = new Deno.QuicEndpoint({ hostname, port: 0 }), payload = new Uint8Array(bytes).fill(7);
    const conn = await Deno.connectQuic({
      endpoint,
      hostname,
      port,
      alpnProtocols: ["bare"],
      caCerts: [tls.cert],
      congestionControl: usesBbr ? "low-latency" : "default",
    });
    const { readable, writable } = await conn.createBidirectionalStream();
    const reader = readable.getReader(), writer = writable.getWriter();
    return async () => {
      for (let sent = 0; sent < count; sent++) await writer.write(payload);
      await reader.read();
    };
  },
});

// deno-lint-ignore no-explicit-any
const nodeQuic = (): any => process.getBuiltinModule("node:quic");
const LOOPBACK = { address: { address: hostname, port: 0 } };

const bunQuic = (usesBbr: boolean): Contender => ({
  async receive({ count, bytes }) {
    async function onstream(stream: AsyncIterable<Uint8Array[]> & { writer: { writeSync(bytes: Uint8Array): void } }) {
      let seen = 0;
      for await (const chunks of stream) {
        for (const chunk of chunks) if ((seen += chunk.length) % (count * bytes) === 0) stream.writer.writeSync(ANSWER);
      }
    }
    const sni = { "*": { keys: [createPrivateKey(tls.key)], certs: [new TextEncoder().encode(tls.cert)] } };
    const onSession = (session: object) => void Object.assign(session, { onstream });
    return (await nodeQuic().listen(onSession, { endpoint: LOOPBACK, alpn: ["bare"], sni })).address.port;
  },
  async send(port, { count, bytes }) {
    const ca = new TextEncoder().encode(tls.cert), payload = new Uint8Array(bytes).fill(7);
    const session = await nodeQuic().connect({ address: hostname, port }, {
      endpoint: LOOPBACK,
      alpn: "bare",
      ca,
      cc: usesBbr ? "bbr" : undefined,
    });
    await session.opened;
    const stream = await session.createBidirectionalStream({ highWaterMark: 2 ** 20 });
    for (const { closed } of [session, stream]) closed.catch(() => {});
    const { writer } = stream, answers = stream[Symbol.asyncIterator]();
    return async () => {
      for (let sent = 0; sent < count; sent++) {
        while (!writer.writeSync(payload)) await writer[Symbol.for("Stream.drainableProtocol")]();
      }
      await answers.next();
    };
  },
});

const bareTcp = Bun ? bunTcp : denoTcp;
const bareQuic = Bun ? bunQuic : denoQuic;

export const CONTENDERS = {
  "tcp": cultwire("cultnet+tcp"),
  "bare tcp": bareTcp(false),
  "bare tcp, keeping each message": bareTcp(true),
  "ws": cultwire("ws"),
  "bare ws": bareWebSocket,
  "ws, with channels": cultwire("ws", true),
  "quic": cultwire("quic"),
  "bare quic": bareQuic(false),
  "bare quic, with BBR as ours": bareQuic(true),
} satisfies Record<string, Contender>;
