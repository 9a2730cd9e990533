import { TransportError } from "../../error/transport.ts";
import { printable } from "../../internal/printable.ts";
import { after } from "../../internal/timers.ts";
import { firstToOpen, resolveAll, resolveHost } from "../addresses.ts";
import { BacklogListener } from "../backlog.ts";
import { withConnectDeadline } from "../connect_deadline.ts";
import type { Connection, Listener } from "../connection.ts";
import { dialledAddress, type Endpoint, formatUrl, invalidUrl, isLoopbackAddress } from "../endpoint.ts";
import { type ConnectOptions, type Limits, type ListenOptions, resolveLimits } from "../options.ts";
import { checkIdentity } from "../stream/tls.ts";
import { ClientSession } from "./client_session.ts";
import { QuicConnection } from "./connection.ts";
import { LinkReader } from "./link_reader.ts";
import { ALPN, type QuicLink, type QuicPort, type QuicRuntime } from "./runtime.ts";
import { ServerSession } from "./server_session.ts";

/** The close code that a peer reads as `rejected`. */
const REFUSED = 1008;
/** The close code that a peer reads as `connection_lost`. */
const NO_SUCH_SESSION = 1011;

/** Binds a QUIC listener. */
export async function listen(endpoint: Endpoint, options: ListenOptions): Promise<Listener> {
  const { url, port } = endpoint;
  if (port === undefined) throw invalidUrl(url, "it needs a port, or 0 for any free one");
  const tls = checkIdentity(options.tls), limits = resolveLimits(options), runtime = await loadRuntime(url);
  const local = { address: await resolveHost(endpoint, options.signal), port, idleMs: idleMsOf(limits) };
  let listener: QuicListener | undefined = undefined;
  const bound = await runtime.listen(local, tls, (link) => listener?.accept(link), options.signal).catch((cause) => {
    options.signal?.throwIfAborted();
    throw new TransportError("bind_failed", `Cannot open a socket for ${url}: ${cause.message}`, { url, cause });
  });
  listener = new QuicListener(bound, limits);
  if (!options.signal?.aborted) return listener;
  await listener.close();
  throw options.signal.reason;
}

/** Opens a QUIC connection. Nothing is sent on it before the server has proved itself. */
export async function connect(endpoint: Endpoint, options: ConnectOptions): Promise<Connection> {
  const { url, host, port } = endpoint;
  if (!port) throw invalidUrl(url, "it needs the listener's port");
  const trust = { serverName: dialledAddress(host), trustedCerts: options.trustedCerts, pin: pinOf(url) };
  const limits = resolveLimits(options), idleMs = idleMsOf(limits), runtime = await loadRuntime(url);
  async function dial(address: string, signal: AbortSignal, alpn: string): Promise<QuicLink & { dialled: string }> {
    return { ...await runtime.connect({ address, port: port!, idleMs }, { ...trust, alpn }, signal), dialled: address };
  }
  const inTime = <T>(signal: AbortSignal | undefined, open: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    withConnectDeadline(url, limits.connectTimeoutMs, signal, open);
  return await inTime(options.signal, async (signal) => {
    const addresses = await resolveAll(endpoint, signal);
    const link = await firstToOpen(addresses, signal, (...to) => dial(...to, ALPN.start)).catch((cause) => {
      if (signal.aborted) throw cause;
      throw new TransportError("connect_failed", `Cannot connect to ${url}: ${printable(cause.message)}`, {
        url,
        cause,
      });
    });
    const redial = (signal: AbortSignal): Promise<QuicLink> =>
      inTime(signal, (signal) => dial(link.dialled, signal, ALPN.resume));
    return new QuicConnection(new ClientSession(link, redial), limits);
  });
}

async function loadRuntime(url: string): Promise<QuicRuntime> {
  if (!("Deno" in globalThis)) return await import("./bun.ts");
  if ("QuicEndpoint" in Deno) return await import("./deno.ts");
  const remedy = 'run with --unstable-net, or put "unstable": ["net"] in deno.json';
  throw new TransportError("unsupported_scheme", `Cannot use ${url}: Deno's QUIC is not enabled; ${remedy}`, { url });
}

/** The connection's own pings notice silence, and tell it from a pause of this process. So QUIC's limit lies beyond. */
function idleMsOf({ idleTimeoutMs, connectTimeoutMs }: Limits): number {
  return Math.min(Math.max(4 * idleTimeoutMs, connectTimeoutMs + 1000), 600_000);
}

function pinOf(url: string): string | undefined {
  const { search } = new URL(url), pin = /^\?cert-sha256=([\da-f]{64})$/.exec(search.toLowerCase())?.[1];
  if (search && !pin) throw invalidUrl(url, "its query can only be cert-sha256= and 64 hex digits");
  return pin;
}

class QuicListener extends BacklogListener {
  readonly url: string;
  readonly isLoopback: boolean;
  readonly #port: QuicPort;
  readonly #limits: Limits;
  readonly #peers = new Set<QuicConnection>();
  readonly #byTicket = new Map<string, ServerSession>();
  /** Links that have come to resume a session, and have yet to say which. */
  readonly #returning = new Set<QuicLink>();
  #isClosed = false;

  constructor(port: QuicPort, limits: Limits) {
    super();
    this.url = formatUrl("quic", port.address, port.port);
    this.isLoopback = isLoopbackAddress(port.address);
    this.#port = port;
    this.#limits = limits;
  }

  accept(link: QuicLink): void {
    if (link.alpn === ALPN.resume) return this.#awaitTicket(link);
    if (this.#isClosed) return link.abort(REFUSED, "the listener is closing");
    if (!this.#makeRoom()) return link.abort(REFUSED, "the listener is full");
    const session = new ServerSession(link, this.#byTicket), connection = new QuicConnection(session, this.#limits);
    const forget = (): boolean => this.#peers.delete(connection);
    this.#peers.add(connection);
    session.closed.then(forget, forget);
    this.offer(connection);
  }

  #awaitTicket(link: QuicLink): void {
    const [oldest] = this.#returning, reader = new LinkReader(link);
    if (this.#returning.size >= this.#limits.maxPeers) this.#turnAway(oldest);
    this.#returning.add(link);
    const turnAway = (): void => this.#turnAway(link), cancel = after(this.#limits.idleTimeoutMs, turnAway);
    link.closed.catch(() => {}).then(() => {
      cancel();
      this.#returning.delete(link);
    });
    reader.events = {
      onChunk: turnAway,
      onError: turnAway,
      // These may overtake the greeting.
      onDatagram(): void {},
      onGreeting: (greeting) => {
        const session = this.#byTicket.get(greeting.ticket.toHex());
        if (!session) return turnAway();
        if (this.#returning.delete(link)) session.resume(reader, greeting);
      },
    };
  }

  #turnAway(link: QuicLink): void {
    if (this.#returning.delete(link)) link.abort(NO_SUCH_SESSION, "the listener has no such session");
  }

  /** As on TCP, the oldest connection that has carried no frame makes way. */
  #makeRoom(): boolean {
    const hasRoom = (): boolean => Math.max(this.#peers.size, this.unclaimed.size) < this.#limits.maxPeers;
    for (const connection of this.#peers) {
      if (hasRoom()) break;
      const { framesSent, framesReceived } = connection.stats;
      if (framesSent + framesReceived > 0) continue;
      this.#peers.delete(connection);
      this.unclaimed.delete(connection);
      connection.evict();
    }
    return hasRoom();
  }

  protected async closeAll(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#peers].map((connection) => connection.close()));
    for (const link of this.#returning) this.#turnAway(link);
    await this.#port.close();
  }
}
