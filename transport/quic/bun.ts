/** QUIC by `node:quic`, as Bun has it. Its types are declared here, since Deno has none for it. */

import { Buffer } from "node:buffer";
import { createPrivateKey, type X509Certificate } from "node:crypto";
import { sha256 } from "../../internal/sha256.ts";
import { abortable } from "../../internal/wait.ts";
import { isIPv6, localAddressFor, unmapAddress } from "../endpoint.ts";
import type { TlsIdentity } from "../options.ts";
import { ALPN, MAX_STREAMS, type QuicAddress, type QuicLink, type QuicPort, type QuicTrust } from "./runtime.ts";

interface Address {
  readonly address: string;
  readonly port: number;
}

interface Endpoint {
  readonly address: Address;
  readonly destroyed: boolean;
  readonly closed: Promise<void>;
  destroy(): void;
}

interface Stream extends AsyncIterable<Uint8Array[]> {
  readonly closed: Promise<void>;
  readonly writer: {
    writeSync(bytes: Uint8Array): boolean;
    endSync(): void;
    [drained: symbol]: () => Promise<unknown> | null;
  };
}

interface Session {
  readonly opened: Promise<{ protocol: string }>;
  readonly closed: Promise<void>;
  readonly endpoint: Endpoint;
  readonly path: { readonly remote: Address };
  readonly peerCertificate: X509Certificate;
  readonly maxDatagramSize: number;
  maxPendingDatagrams: number;
  onstream: (stream: Stream) => void;
  ondatagram: (datagram: Uint8Array) => void;
  createUnidirectionalStream(options: object): Promise<Stream>;
  sendDatagram(datagram: Uint8Array): Promise<unknown>;
  destroy(error?: undefined, options?: object): void;
}

const quic = globalThis.process.getBuiltinModule("node:quic") as unknown as {
  listen(onSession: (session: Session) => void, options: object): Promise<Endpoint>;
  connect(server: object, options: object): Promise<Session>;
};

const DRAINED = Symbol.for("Stream.drainableProtocol");
const STREAM_BUFFER_BYTES = 2 ** 20;
/** Enough for the largest send window; past it, Bun drops the oldest. */
const MAX_PENDING_DATAGRAMS = 4096;

export async function listen(
  local: QuicAddress,
  tls: TlsIdentity,
  onLink: (link: QuicLink) => void,
): Promise<QuicPort> {
  const endpoint = await quic.listen((session) => void linkOf(session).then(onLink, () => {}), {
    ...settingsOf(local),
    alpn: Object.values(ALPN),
    // Many players may share one address, and `maxPeers` bounds them all.
    endpoint: {
      address: socketAddress(local),
      sessionCreationRate: 10_000,
      sessionCreationBurst: 10_000,
      maxConnectionsPerHost: 0,
      maxConnectionsTotal: 0,
    },
    sni: { "*": { keys: [createPrivateKey(tls.key)], certs: [Buffer.from(tls.cert)] } },
  });
  // A failure to bind shows only here.
  if (endpoint.destroyed) await endpoint.closed;
  const { address, port } = endpoint.address;
  return { address, port, close: () => closeEndpoint(endpoint) };
}

export async function connect(server: QuicAddress, trust: QuicTrust, signal: AbortSignal): Promise<QuicLink> {
  const { alpn, serverName, trustedCerts, pin } = trust;
  const session = await quic.connect(socketAddress(server), {
    ...settingsOf(server),
    alpn,
    endpoint: { address: socketAddress({ address: localAddressFor(server.address), port: 0 }) },
    reuseEndpoint: false,
    servername: serverName,
    verifyPeer: pin ? "manual" : "auto",
    ca: trustedCerts?.map((text) => Buffer.from(text)),
  });
  const { endpoint } = session, opening = linkOf(session), free = (): Promise<void> => closeEndpoint(endpoint);
  opening.catch(() => {});
  try {
    const link = await abortable<QuicLink>(signal, (resolve, reject) => opening.then(resolve, reject));
    if (pin && sha256(session.peerCertificate.raw) !== pin) throw new Error("its certificate is not the pinned one");
    link.closed.then(free, free);
    return link;
  } catch (error) {
    session.destroy(undefined, { type: "application", code: 0 });
    await free();
    throw error;
  }
}

function socketAddress({ address, port }: Address): object {
  return { address, port, family: isIPv6(address) ? "ipv6" : "ipv4" };
}

function settingsOf({ idleMs }: QuicAddress): object {
  return {
    // The default takes random loss for congestion, and then lets datagrams queue.
    cc: "bbr",
    enableEarlyData: false,
    streamIdleTimeout: 0,
    transportParams: {
      maxIdleTimeout: Math.ceil(idleMs / 1000),
      initialMaxStreamsBidi: 0,
      initialMaxStreamsUni: MAX_STREAMS,
    },
  };
}

function closeEndpoint(endpoint: Endpoint): Promise<void> {
  endpoint.destroy();
  return endpoint.closed.catch(() => {});
}

async function linkOf(session: Session): Promise<QuicLink> {
  const closed = session.closed.then(() => ({ code: 0, reason: "" }), (error) => {
    if (error.code !== "ERR_QUIC_APPLICATION_ERROR") throw error;
    return { code: Number(error.errorCode), reason: String(error.reason ?? "") };
  });
  closed.catch(() => {});
  const early: Stream[] = [];
  session.onstream = (stream) => void early.push(quietly(stream));
  session.ondatagram = () => {};
  const { protocol } = await session.opened;
  session.maxPendingDatagrams = MAX_PENDING_DATAGRAMS;
  const { address, port } = session.path.remote;
  return {
    remoteAddress: unmapAddress(address),
    remotePort: port,
    alpn: protocol,
    maxDatagramBytes: session.maxDatagramSize,
    closed,
    read(onStream, onDatagram): void {
      session.ondatagram = onDatagram;
      session.onstream = (stream) => onStream(chunksOf(quietly(stream)));
      for (const stream of early.splice(0)) onStream(chunksOf(stream));
    },
    async openStream() {
      const { writer } = quietly(await session.createUnidirectionalStream({ highWaterMark: STREAM_BUFFER_BYTES }));
      return {
        async write(bytes): Promise<void> {
          while (!writer.writeSync(bytes)) {
            await (writer[DRAINED]() ?? Promise.reject(new Error("the stream has ended")));
          }
        },
        end: () => writer.endSync(),
      };
    },
    sendDatagram: (datagram) => void session.sendDatagram(datagram).catch(() => {}),
    abort: (code = 0, reason = "") => session.destroy(undefined, { type: "application", code, reason }),
  };
}

/** The session's own end says why a stream failed. */
function quietly(stream: Stream): Stream {
  stream.closed.catch(() => {});
  return stream;
}

async function* chunksOf(stream: Stream): AsyncGenerator<Uint8Array> {
  for await (const chunks of stream) yield* chunks;
}
