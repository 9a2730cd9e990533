import { setImmediate } from "node:timers";
import { TransportError } from "../error/transport.ts";
import { checkOptions } from "../internal/options.ts";
import { Arena, ENTRY_OVERHEAD_BYTES } from "./arena.ts";
import { BacklogListener } from "./backlog.ts";
import type { Connection, Frame, Listener } from "./connection.ts";
import { type Endpoint, formatUrl } from "./endpoint.ts";
import { Fifo } from "../internal/fifo.ts";
import {
  type ConnectOptions,
  type Limits,
  LINK_RULES,
  type LinkOptions,
  type ListenOptions,
  resolveLimits,
} from "./options.ts";
import { BufferedConnection, type CountingSink } from "./buffered_connection.ts";
import { type ConnectionEnd, frameTooLarge, stalled } from "./connection_end.ts";
import { laneOf, roomOf } from "./send_queue.ts";

const LISTENERS = new Map<string, MemoryListener>();
let lastPort = 0;

/**
 * Two connections in this process, each the other's peer. Every channel is reliable and ordered.
 *
 * @example
 * ```ts
 * import { createMemoryPair } from "@cultwire/core/transport";
 *
 * const [left, right] = createMemoryPair();
 * await left.send("schema", Uint8Array.of(7));
 * await left.close();
 * for await (const { channel, payload } of right) console.log(channel, payload[0]); // schema 7
 * ```
 */
export function createMemoryPair(options: LinkOptions = {}): [Connection, Connection] {
  checkOptions(options, "create a memory pair", LINK_RULES);
  const limits = resolveLimits(options);
  return MemoryConnection.pair(limits, limits);
}

/** Opens a listener that only this process can reach, under any name. Port 0 makes the name unique. */
export function listenMemory({ url, host, port }: Endpoint, options: ListenOptions): Listener {
  const limits = resolveLimits(options);
  options.signal?.throwIfAborted();
  const address = addressOf(host, port === 0 ? freePort(host) : port);
  if (LISTENERS.has(address)) {
    throw new TransportError("bind_failed", `Cannot listen on ${url}: the name is in use`, { url });
  }
  const listener = new MemoryListener(address, limits);
  LISTENERS.set(address, listener);
  return listener;
}

/** Connects to a listener in this process. */
export function connectMemory({ url, host, port }: Endpoint, options: ConnectOptions): Connection {
  const limits = resolveLimits(options);
  options.signal?.throwIfAborted();
  const listener = LISTENERS.get(addressOf(host, port));
  if (listener) return listener.accept(limits);
  throw new TransportError("connect_failed", `Cannot connect to ${url}: nothing in this process listens there`, {
    url,
  });
}

function addressOf(host: string, port: number | undefined): string {
  return port === undefined ? `memory://${host}` : formatUrl("memory", host, port);
}

function freePort(host: string): number {
  do lastPort = lastPort % 65535 + 1; while (LISTENERS.has(addressOf(host, lastPort)));
  return lastPort;
}

class MemoryListener extends BacklogListener {
  readonly url: string;
  readonly isLoopback = true;
  readonly #limits: Limits;
  readonly #peers = new Set<Connection>();

  constructor(url: string, limits: Limits) {
    super();
    this.url = url;
    this.#limits = limits;
  }

  /** Returns the client's end. */
  accept(clientLimits: Limits): Connection {
    const { url } = this;
    if (Math.max(this.#peers.size, this.unclaimed.size) >= this.#limits.maxPeers) {
      throw new TransportError("rejected", `Cannot connect to ${url}: the listener is full`, { url });
    }
    const [client, server] = MemoryConnection.pair(clientLimits, this.#limits);
    server.onEnded = () => this.#peers.delete(server);
    this.#peers.add(server);
    this.offer(server);
    return client;
  }

  protected async closeAll(): Promise<void> {
    LISTENERS.delete(this.url);
    await Promise.all([...this.#peers].map((connection) => connection.close()));
  }
}

class MemorySink implements CountingSink {
  readonly frames = new Fifo<Frame>();
  framesSent = 0;
  framesSettled = 0;
  queuedBytes = 0;
  bytesSent = 0;
  readonly #maxQueuedBytes: number;
  readonly #bytesByLane = { schema: 0, media: 0, latest: 0, realtime: 0 };
  readonly #arena = new Arena();

  constructor(maxQueuedBytes: number) {
    this.#maxQueuedBytes = maxQueuedBytes;
  }

  hasRoom(channel: string): boolean {
    return this.#bytesByLane[laneOf(channel)] < roomOf(channel, this.#maxQueuedBytes);
  }

  send(channel: string, payload: Uint8Array): void {
    this.frames.push({ channel, payload: this.#arena.copy(payload) });
    this.framesSent++;
    this.#charge(channel, payload.length + ENTRY_OVERHEAD_BYTES);
  }

  /** Removes the oldest frame, as delivered. */
  settle(): Frame {
    const frame = this.frames.shift()!;
    this.framesSettled++;
    this.#charge(frame.channel, -frame.payload.length - ENTRY_OVERHEAD_BYTES);
    this.bytesSent += frame.payload.length;
    return frame;
  }

  #charge(channel: string, bytes: number): void {
    this.queuedBytes += bytes;
    this.#bytesByLane[laneOf(channel)] += bytes;
  }
}

class MemoryConnection extends BufferedConnection<MemorySink> {
  readonly remoteAddress = "127.0.0.1";
  readonly remotePort = 0;
  onEnded: (() => void) | undefined;

  protected readonly released = Promise.resolve();
  #peer!: MemoryConnection;
  #isScheduled = false;
  #stallTimer: ReturnType<typeof setTimeout> | undefined;

  static pair(...limits: [Limits, Limits]): [MemoryConnection, MemoryConnection] {
    const [first, second] = limits.map((own) => new MemoryConnection(own, new MemorySink(own.maxQueuedBytes)));
    first.#peer = second;
    second.#peer = first;
    return [first, second];
  }

  /** Frames cross between turns, as on a socket, so that two busy ends cannot starve timers. */
  protected onQueued(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      if (!this.ending) this.#transfer();
    });
  }

  protected sendPing(payload: Uint8Array): void {
    setImmediate(() => this.receivePong(payload));
  }

  protected onRoom(): void {
    this.#peer.onQueued();
  }

  protected onEnd({ reason, error }: ConnectionEnd): void {
    clearTimeout(this.#stallTimer);
    this.sink.frames.clear();
    this.sink.queuedBytes = 0;
    this.onEnded?.();
    this.#peer.end({ byPeer: true, reason, error });
  }

  #transfer(): void {
    const peer = this.#peer, { frames } = this.sink;
    while (frames.first && !peer.isFull) {
      const size = frames.first.payload.length;
      if (size > peer.maxFrameBytes) return peer.fail(frameTooLarge("receive", size, peer.maxFrameBytes));
      peer.bytesReceived += size;
      peer.deliver(this.sink.settle());
      clearTimeout(this.#stallTimer);
      this.#stallTimer = undefined;
    }
    if (frames.first) {
      this.#stallTimer ??= setTimeout(() => this.fail(stalled(this.limits)), this.limits.stallTimeoutMs);
    }
    this.sends.advance();
  }
}
