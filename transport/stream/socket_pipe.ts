import type { Socket } from "node:net";
import type { TransportError } from "../../error/transport.ts";
import { EMPTY } from "../arena.ts";
import { type ConnectionEnd, lost } from "../connection_end.ts";
import { unmapAddress } from "../endpoint.ts";
import type { Limits, UpgradeRequest } from "../options.ts";
import type { Framing } from "./framing.ts";
import type { PeerFacts, Pipe, PipeEvents } from "./pipe.ts";

/** A socket that is ready to carry frames. */
export interface Stream {
  /** The TCP socket, or the TLS one on top of it. */
  readonly socket: Socket;
  readonly framing: Framing;
  /** Bytes that were read along with the end of the handshake. */
  readonly head?: Uint8Array;
  readonly request?: UpgradeRequest;
}

/** Prepares a connected TCP socket for frames of up to `maxFrameBytes`. It rejects if the socket closes first. */
export type Handshake = (socket: Socket, maxFrameBytes: number) => Stream | Promise<Stream>;

/** Linux refuses a keep-alive delay outside these. */
const KEEP_ALIVE_MS = { min: 1000, max: 32_767_000 };

/** A pipe over a TCP socket. */
export class SocketPipe implements Pipe {
  readonly peer: PeerFacts;
  readonly framing: Framing;
  readonly closed: Promise<unknown>;
  readonly #socket: Socket;
  #head: Uint8Array | undefined;
  #isFinished = false;

  constructor(tcp: Socket, { socket, framing, head, request }: Stream, limits: Limits) {
    const remoteAddress = unmapAddress(tcp.remoteAddress ?? "");
    this.peer = { remoteAddress, remotePort: tcp.remotePort ?? 0, isEncrypted: socket !== tcp, request };
    this.framing = framing;
    this.closed = new Promise((resolve) => socket.destroyed ? resolve(undefined) : socket.once("close", resolve));
    this.#socket = socket;
    this.#head = head;
    tcp.setNoDelay(true);
    tcp.setKeepAlive(true, Math.min(Math.max(limits.idleTimeoutMs, KEEP_ALIVE_MS.min), KEEP_ALIVE_MS.max));
  }

  open(events: PipeEvents): void {
    const { framing } = this;
    const read = (chunk: Uint8Array): void => {
      if (this.#isFinished) return;
      events.onBytes(chunk.length);
      try {
        framing.read(chunk, events);
      } catch (error) {
        events.onEnd({ byPeer: false, reason: "", error: error as TransportError });
      }
    };
    this.#socket.on("error", (cause) => events.onEnd(lost(cause.message, cause))).on("end", () => {
      if (framing.isMidFrame) events.onEnd(lost("the stream ended in the middle of a frame"));
      else if (framing.goodbye || framing.hasChannels) {
        events.onEnd(lost("the stream ended without a closing handshake"));
      } else events.onEnd({ byPeer: true, reason: "" });
    }).on("data", read).resume();
    if (this.#head?.length) read(this.#head);
    this.#head = undefined;
  }

  write(bytes: Uint8Array, done: () => void): void {
    const socket = this.#socket, onWritten = (error?: Error | null): unknown => error || done();
    if (this.peer.isEncrypted) return void socket.write(bytes, onWritten);
    // The system usually takes it all at once, and a callback would then cost a turn of its own.
    socket.write(bytes);
    if (socket.writableLength === 0 && !socket.errored) done();
    else socket.write(EMPTY, onWritten);
  }

  setPaused(isPaused: boolean): void {
    if (isPaused) this.#socket.pause();
    else this.#socket.resume();
  }

  finish(ending: ConnectionEnd, farewell: Uint8Array | undefined): void {
    const socket = this.#socket, goodbye = this.framing.goodbye?.(ending);
    this.#isFinished = true;
    if (socket.destroyed) return;
    // Where the stream cannot say that it failed, only a reset keeps the peer from taking this for an orderly close.
    if (!farewell || (ending.error && !goodbye && farewell.length === 0)) {
      return void (goodbye ? socket.destroy() : socket.resetAndDestroy());
    }
    for (const bytes of [farewell, goodbye]) if (bytes?.length) socket.write(bytes);
    // Closing with bytes unread would reset the stream, and cost the peer what it has not read yet. So read to the end.
    socket.end().resume();
  }

  destroy(): void {
    this.#socket.destroy();
  }
}
