import type { Socket } from "node:net";
import { setImmediate } from "node:timers";
import { quoted } from "../../internal/printable.ts";
import { TransportError } from "../../error/transport.ts";
import { unmapAddress } from "../endpoint.ts";
import type { Framing, FramingEvents } from "./framing.ts";
import type { Limits } from "../options.ts";
import { BufferedConnection } from "../buffered_connection.ts";
import { type ConnectionEnd, silent, stalled } from "../connection_end.ts";
import { WriteBuffer } from "./write_buffer.ts";

/** A socket that is ready to carry frames. */
export interface Stream {
  /** The TCP socket, or the TLS one on top of it. */
  readonly socket: Socket;
  readonly framing: Framing;
  /** Bytes that were read along with the end of the handshake. */
  readonly head?: Uint8Array;
}

/** Prepares a connected TCP socket for frames of up to `maxFrameBytes`. It rejects if the socket closes first. */
export type Handshake = (socket: Socket, maxFrameBytes: number) => Stream | Promise<Stream>;

/** A quiet peer is pinged at each check, so it has several chances to answer. */
const CHECKS_PER_TIMEOUT = 4;
/** Linux refuses a keep-alive delay outside these. */
const KEEP_ALIVE_MS = { min: 1000, max: 32_767_000 };

/** The connection port over a byte stream. */
export class StreamConnection extends BufferedConnection<WriteBuffer> {
  readonly remoteAddress: string;
  readonly remotePort: number;

  protected readonly released: Promise<void>;
  readonly #socket: Socket;
  readonly #framing: Framing;
  readonly #events: FramingEvents = {
    onFrame: (payload) => this.deliver({ channel: "schema", payload }),
    onAnswer: (bytes) => this.#queueControl(bytes),
    onEnd: (ending) => this.end(ending),
  };
  #control: Uint8Array | undefined;
  /** Whether a write is under way, or arranged for the end of this turn. */
  #isBusy = false;
  #timer: ReturnType<typeof setTimeout>;
  /** Counted in checks rather than read from a clock, so that a pause of this process is not blamed on the peer. */
  #quiet = { bytesSent: 0, bytesReceived: 0, blockedMs: 0, silentMs: 0 };

  constructor(tcp: Socket, { socket, framing, head }: Stream, limits: Limits) {
    super(limits, new WriteBuffer(framing, limits.maxQueuedBytes));
    this.remoteAddress = unmapAddress(tcp.remoteAddress ?? "");
    this.remotePort = tcp.remotePort ?? 0;
    this.#socket = socket;
    this.#framing = framing;
    const checkMs = Math.ceil(Math.min(limits.idleTimeoutMs, limits.stallTimeoutMs) / CHECKS_PER_TIMEOUT);
    this.#timer = setInterval(() => this.#check(checkMs), checkMs);
    this.released = new Promise((resolve) => {
      const release = (): void => {
        this.#lose("the socket closed");
        clearTimeout(this.#timer);
        resolve();
      };
      if (socket.destroyed) release();
      else socket.once("close", release);
    });
    tcp.setNoDelay(true);
    tcp.setKeepAlive(true, Math.min(Math.max(limits.idleTimeoutMs, KEEP_ALIVE_MS.min), KEEP_ALIVE_MS.max));
    socket.on("error", (cause) => this.#lose(cause.message, cause));
    socket.on("end", () => {
      if (framing.isMidFrame) this.#lose("the stream ended in the middle of a frame");
      else if (framing.goodbye) this.#lose("the stream ended without a closing handshake");
      else this.end({ byPeer: true, reason: "" });
    });
    socket.on("data", (chunk: Uint8Array) => this.#read(chunk)).resume();
    const ping = framing.ping?.();
    if (ping) this.#queueControl(ping);
    if (head?.length) this.#read(head);
  }

  /** Ends at once, to give the place to another peer. */
  evict(): void {
    this.fail(new TransportError("rejected", "The listener is full, and this connection had carried no frame"));
    this.abandon();
  }

  protected override checkChannel(channel: string): void {
    if (channel === "schema") return;
    const message = `Cannot send on ${quoted(channel)}: TCP and WebSocket carry only "schema"; use rudp:// for others`;
    throw new TransportError("unsupported_channel", message);
  }

  protected onQueued(): void {
    if (this.#isBusy) return;
    this.#isBusy = true;
    setImmediate(this.#write);
  }

  protected onRoom(): void {
    this.#socket.resume();
  }

  protected onEnd(ending: ConnectionEnd): void {
    const socket = this.#socket, goodbye = this.#framing.goodbye?.(ending), { isMidFrame } = this.sink;
    this.sink.clear();
    clearInterval(this.#timer);
    if (socket.destroyed) return;
    // Where the stream cannot say that it failed, only a reset keeps the peer from taking this for an orderly close.
    if (isMidFrame || (ending.error && !goodbye)) return void (goodbye ? socket.destroy() : socket.resetAndDestroy());
    if (goodbye) socket.write(goodbye);
    // Closing with bytes unread would reset the stream, and cost the peer what it has not read yet. So read to the end.
    socket.end().resume();
    this.#timer = setTimeout(() => this.abandon(), this.limits.closeTimeoutMs);
  }

  protected override abandon(): void {
    this.#socket.destroy();
  }

  #read(chunk: Uint8Array): void {
    if (this.ending) return;
    this.bytesReceived += chunk.length;
    try {
      this.#framing.read(chunk, this.#events);
    } catch (error) {
      return this.fail(error as TransportError);
    }
    if (this.isFull && !this.ending) this.#socket.pause();
  }

  #queueControl(bytes: Uint8Array): void {
    this.#control = bytes;
    this.onQueued();
  }

  readonly #write = (): void => {
    if (this.ending) return;
    if (this.#control) this.sink.insert(this.#control);
    this.#control = undefined;
    const bytes = this.sink.peek();
    this.#socket.write(bytes, (error) => {
      if (error || this.ending) return;
      this.sink.settle(bytes.length);
      this.#isBusy = false;
      if (this.sink.queuedBytes > 0 || this.#control) this.onQueued();
      this.sends.advance();
    });
  };

  #check(elapsedMs: number): void {
    const quiet = this.#quiet, { sink, limits } = this, framing = this.#framing;
    const hasSent = sink.bytesSent > quiet.bytesSent, hasHeard = this.bytesReceived > quiet.bytesReceived;
    quiet.bytesSent = sink.bytesSent;
    quiet.bytesReceived = this.bytesReceived;
    quiet.blockedMs = sink.isDraining && !hasSent ? quiet.blockedMs + elapsedMs : 0;
    // While this end does not read, or its pings cannot leave, silence says nothing about the peer.
    quiet.silentMs = hasHeard || this.isFull || sink.isDraining ? 0 : quiet.silentMs + elapsedMs;

    if (Math.max(quiet.blockedMs, framing.isMidFrame ? quiet.silentMs : 0) > limits.stallTimeoutMs) {
      return this.fail(stalled(limits));
    }
    if (sink.queuedBytes === 0) sink.clear();
    const ping = framing.ping?.();
    if (!ping) return;
    if (quiet.silentMs >= limits.idleTimeoutMs) return this.fail(silent(limits));
    if (!(hasSent && hasHeard) && !this.#control) this.#queueControl(ping);
  }

  #lose(why: string, cause?: unknown): void {
    if (!this.ending) this.fail(new TransportError("connection_lost", `Connection lost: ${why}`, { cause }));
  }
}
