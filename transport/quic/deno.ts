/** QUIC by `Deno.QuicEndpoint`. Its types are declared here, so that the package checks without Deno's unstable ones. */

import { Buffer } from "node:buffer";
import { isIP } from "node:net";
import { isCurrent, parseCertificates } from "../../internal/server_trust.ts";
import { sha256 } from "../../internal/sha256.ts";
import { backoffMs, sleep } from "../../internal/timers.ts";
import { abortable } from "../../internal/wait.ts";
import { localAddressFor, unmapAddress } from "../endpoint.ts";
import { expectSocket, freePort, loadLibc } from "../libc.ts";
import type { TlsIdentity } from "../options.ts";
import { hasNetAccess } from "../permissions.ts";
import { ALPN, MAX_STREAMS, type QuicAddress, type QuicLink, type QuicPort, type QuicTrust } from "./runtime.ts";

interface Address {
  readonly hostname: string;
  readonly port: number;
}

interface Conn {
  readonly remoteAddr: Address;
  readonly protocol: string;
  readonly maxDatagramSize: number;
  readonly closed: Promise<{ closeCode: number; reason: string }>;
  readonly incomingUnidirectionalStreams: ReadableStream<ReadableStream<Uint8Array>>;
  createUnidirectionalStream(options: object): Promise<WritableStream<Uint8Array>>;
  sendDatagram(datagram: Uint8Array): Promise<void>;
  readDatagram(): Promise<Uint8Array>;
  close(info: { closeCode: number; reason: string }): void;
}

interface Endpoint {
  readonly addr: Address;
  listen(options: object): AsyncIterable<{ accept(): Promise<Conn>; ignore(): void }>;
  close(): void;
}

const deno = Deno as unknown as {
  QuicEndpoint: new (local: Address) => Endpoint;
  connectQuic(options: object): Promise<Conn>;
};

/** Past this many handshakes at once, newcomers go unanswered. */
const MAX_HALF_OPEN = 1024;
/** Long enough for QUIC's idle limit, and for the draining of a connection whose handshake had stalled. */
const REBIND = { limitMs: 120_000, firstPauseMs: 100, maxPauseMs: 500 };

// Deno closes a socket only once its endpoint is collected and every connection has drained. So clients use theirs
// again, and a listener frees its port through the C library. Where it cannot, the next one collects and waits.
const idleEndpoints = new Map<string, Endpoint[]>();
const closedPorts = new Set<number>();

export async function listen(
  local: QuicAddress,
  tls: TlsIdentity,
  onLink: (link: QuicLink) => void,
  signal: AbortSignal | undefined,
): Promise<QuicPort> {
  const libc = loadLibc(), findSocket = libc && expectSocket(libc);
  let endpoint: Endpoint | undefined = await bind(local, signal);
  const { hostname: address, port } = endpoint.addr, descriptor = findSocket?.(address, port);
  const settings = { ...settingsOf(local), ...tls, alpnProtocols: Object.values(ALPN) };
  const accepting = accept(endpoint.listen(settings), onLink).catch(() => {});
  return {
    address,
    port,
    async close(): Promise<void> {
      endpoint!.close();
      await accepting;
      // The last packets leave a moment later.
      await sleep(1);
      if (descriptor === undefined || !freePort(libc!, descriptor)) closedPorts.add(port);
      // Only now, since the descriptor is ours for as long as the endpoint is.
      endpoint = undefined;
    },
  };
}

async function bind({ address: hostname, port }: QuicAddress, signal: AbortSignal | undefined): Promise<Endpoint> {
  const giveUpAt = closedPorts.has(port) ? performance.now() + REBIND.limitMs : 0;
  for (let attempt = 1;; attempt++) {
    try {
      const endpoint = new deno.QuicEndpoint({ hostname, port });
      closedPorts.delete(port);
      return endpoint;
    } catch (error) {
      if (performance.now() >= giveUpAt) throw error;
    }
    (await import("node:v8")).setFlagsFromString("--expose-gc");
    (await import("node:vm")).runInNewContext("gc()");
    await sleep(backoffMs(attempt, REBIND.firstPauseMs, REBIND.maxPauseMs), signal);
  }
}

async function accept(listener: ReturnType<Endpoint["listen"]>, onLink: (link: QuicLink) => void): Promise<void> {
  let halfOpen = 0;
  for await (const incoming of listener) {
    if (halfOpen >= MAX_HALF_OPEN) incoming.ignore();
    else {
      halfOpen++;
      Promise.try(() => incoming.accept()).then((conn) => onLink(linkOf(conn)), () => {}).finally(() => halfOpen--);
    }
  }
}

export async function connect(server: QuicAddress, trust: QuicTrust, signal: AbortSignal): Promise<QuicLink> {
  const { serverName, trustedCerts = [], pin } = trust;
  try {
    return await dial(server, trust, pin ? [pin] : undefined, signal);
  } catch (error) {
    if (!String(error).includes("CaUsedAsEndEntity")) throw error;
    // `openssl req -x509` marks a certificate as an authority's, which Deno refuses of a server even if it is trusted.
    const own = parseCertificates(trustedCerts)
      .filter((cert) => isCurrent(cert) && (isIP(serverName) ? cert.checkIP(serverName) : cert.checkHost(serverName)));
    if (own.length === 0) throw error;
    return await dial(server, trust, own.map(({ raw }) => sha256(raw)), signal);
  }
}

async function dial(
  server: QuicAddress,
  trust: QuicTrust,
  pins: string[] | undefined,
  signal: AbortSignal,
): Promise<QuicLink> {
  const hostname = localAddressFor(server.address), idle = idleEndpoints.getOrInsert(hostname, []);
  // An idle endpoint may be the very one whose path has failed, so a new one takes its place.
  const isResuming = trust.alpn === ALPN.resume;
  if (isResuming) idle.pop()?.close();
  const endpoint = isResuming || idle.length === 0 ? openEndpoint(hostname) : idle.pop();
  const reuse = (): void => void (endpoint && idle.push(endpoint));
  const connecting = deno.connectQuic({
    ...settingsOf(server),
    endpoint,
    hostname: server.address,
    port: server.port,
    alpnProtocols: [trust.alpn],
    serverName: trust.serverName,
    caCerts: trust.trustedCerts,
    serverCertificateHashes: pins?.map((pin) => ({ algorithm: "sha-256", value: Buffer.from(pin, "hex") })),
  }).then(linkOf);
  try {
    const link = await abortable<QuicLink>(signal, (resolve, reject) => connecting.then(resolve, reject));
    link.closed.then(reuse, reuse);
    return link;
  } catch (error) {
    connecting.then((late) => late.abort(), () => {});
    // Only closing its endpoint stops a handshake.
    if (signal.aborted) endpoint?.close();
    else reuse();
    throw error;
  }
}

/** With permission for the server's name alone it gives none, and Deno's shared endpoint has to do. */
function openEndpoint(hostname: string): Endpoint | undefined {
  if (isIP(hostname) && hasNetAccess({ address: hostname })) return new deno.QuicEndpoint({ hostname, port: 0 });
}

function settingsOf({ idleMs }: QuicAddress): object {
  return {
    // BBR. The default takes random loss for congestion, and then lets datagrams queue.
    congestionControl: "low-latency",
    maxIdleTimeout: idleMs,
    maxConcurrentBidirectionalStreams: 0,
    maxConcurrentUnidirectionalStreams: MAX_STREAMS,
  };
}

function linkOf(given: Conn): QuicLink {
  // A closed link lets go of its connection, which would keep the listener's port bound.
  let conn: Conn | undefined = given;
  const closed = conn.closed.then(({ closeCode, reason }) => ({ code: closeCode, reason })).finally(() =>
    conn = undefined
  );
  closed.catch(() => {});
  return {
    remoteAddress: unmapAddress(conn.remoteAddr.hostname),
    remotePort: conn.remoteAddr.port,
    alpn: conn.protocol,
    maxDatagramBytes: conn.maxDatagramSize ?? 0,
    closed,
    read(onStream, onDatagram): void {
      (async () => {
        for await (const stream of conn!.incomingUnidirectionalStreams) onStream(stream);
      })().catch(() => {});
      (async () => {
        while (true) onDatagram(await conn!.readDatagram());
      })().catch(() => {});
    },
    async openStream() {
      const writer = (await conn!.createUnidirectionalStream({ waitUntilAvailable: true })).getWriter();
      return { write: (bytes) => writer.write(bytes), end: () => void writer.close().catch(() => {}) };
    },
    sendDatagram: (datagram) => void conn?.sendDatagram(datagram).catch(() => {}),
    abort: (closeCode = 0, reason = "") => conn?.close({ closeCode, reason }),
  };
}
