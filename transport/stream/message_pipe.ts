import { TransportError } from "../../error/transport.ts";
import { Fifo } from "../../internal/fifo.ts";
import { ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import { type ConnectionEnd, frameTooLarge, lost, violation } from "../connection_end.ts";
import { closeFrameOf, endOfClose, NORMAL } from "./close_codes.ts";
import { CHANNELS_TEXT, type FramingEvents, MAX_CONTROL_BYTES, MAX_MESSAGE_BYTES } from "./framing.ts";
import type { PeerFacts, Pipe, PipeEvents } from "./pipe.ts";
import { MAX_WINDOW_BYTES } from "./send_window.ts";
import { TcpFraming } from "./tcp_framing.ts";

/** What is used of a WebSocket that a browser or a runtime provides. */
export interface MessageSocket {
  readonly bufferedAmount: number;
  send(message: Uint8Array<ArrayBuffer> | string): unknown;
  close(code: number, reason: string): void;
}

/** No more is written while the socket holds this much. It has no event for that, so it is polled. */
const MAX_BUFFERED_BYTES = 2 ** 18;
const POLL_MS = 2;
/** A Cultwire peer stops at its two windows, well before this. */
const MAX_HELD_BYTES = 4 * MAX_WINDOW_BYTES;
const NO_STATUS = 1005, ABNORMAL = 1006;
/** A browser may send no code below 3000 but 1000. */
const BROWSER_FAILURE = 4000;

/** A pipe over a WebSocket that deals in whole messages. Its owner calls `receive` and `receiveClose`. */
export class MessagePipe implements Pipe {
  readonly peer: PeerFacts;
  /** It only marks out the messages in what `write` is given; the lengths never leave. */
  readonly framing: TcpFraming = new TcpFraming(Infinity);
  readonly closed: Promise<void>;
  heldBytes = 0;

  readonly #socket: MessageSocket;
  readonly #resolveClosed: () => void;
  readonly #splitter = new TcpFraming(Infinity);
  readonly #sending: FramingEvents = {
    onFrame: (message) => void this.#socket.send(message as Uint8Array<ArrayBuffer>),
    onMarker: () => void this.#socket.send(CHANNELS_TEXT),
    onEnd(): void {},
  };
  /** The socket cannot stop reading, so what comes during a pause waits here. */
  readonly #held = new Fifo<Uint8Array | string | ConnectionEnd>();
  #maxMessageBytes: number;
  #events!: PipeEvents;
  #isPaused = false;
  #isFinished = false;
  #isClosed = false;

  constructor(socket: MessageSocket, peer: PeerFacts, maxFrameBytes: number) {
    ({ promise: this.closed, resolve: this.#resolveClosed } = Promise.withResolvers<void>());
    this.peer = peer;
    this.#socket = socket;
    this.#maxMessageBytes = maxFrameBytes;
  }

  /** A pipe that listens to a standard WebSocket. */
  static over(socket: WebSocket, peer: PeerFacts, maxFrameBytes: number): MessagePipe {
    const pipe = new MessagePipe(socket, peer, maxFrameBytes);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => pipe.receive(typeof data === "string" ? data : new Uint8Array(data));
    socket.onclose = ({ code, reason }) => pipe.receiveClose(code, reason);
    return pipe;
  }

  open(events: PipeEvents): void {
    this.#events = events;
  }

  receive(message: Uint8Array | string): void {
    if (this.#isFinished) return;
    this.#events.onBytes(message.length);
    if (this.heldBytes > MAX_HELD_BYTES) {
      const text = "Connection lost: the peer went on sending while nothing was read, and this WebSocket cannot pause";
      return this.#fail(new TransportError("stalled", text, { limit: MAX_HELD_BYTES }));
    }
    this.#held.push(message);
    this.heldBytes += message.length + ENTRY_OVERHEAD_BYTES;
    this.#handOver();
  }

  receiveClose(code: number, reason: string): void {
    this.#isClosed = true;
    if (this.#isFinished) return this.#resolveClosed();
    const isCut = code === ABNORMAL || code < NORMAL;
    this.#held.push(
      isCut ? lost("the WebSocket closed without a handshake") : endOfClose(code === NO_STATUS ? NORMAL : code, reason),
    );
    this.#handOver();
  }

  write(bytes: Uint8Array, done: () => void): void {
    const awaitRoom = (): void => {
      if (this.#socket.bufferedAmount < MAX_BUFFERED_BYTES) done();
      else if (!this.#isFinished) setTimeout(awaitRoom, POLL_MS);
    };
    this.#splitter.read(bytes, this.#sending);
    awaitRoom();
  }

  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    if (!isPaused) queueMicrotask(() => this.#handOver());
  }

  finish(ending: ConnectionEnd, farewell: Uint8Array | undefined): void {
    const [code, bytes] = closeFrameOf(ending, MAX_CONTROL_BYTES - 2), reason = new TextDecoder().decode(bytes);
    this.#isFinished = true;
    this.#held.clear();
    if (this.#isClosed) return this.#resolveClosed();
    if (farewell) this.#splitter.read(farewell, this.#sending);
    try {
      this.#socket.close(code, reason);
    } catch {
      this.#socket.close(BROWSER_FAILURE, reason);
    }
  }

  destroy(): void {
    this.#resolveClosed();
  }

  #handOver(): void {
    for (let next; !this.#isPaused && (next = this.#held.shift()) !== undefined;) {
      if (typeof next !== "string" && "byPeer" in next) return this.#events.onEnd(next);
      this.heldBytes -= next.length + ENTRY_OVERHEAD_BYTES;
      try {
        this.#read(next);
      } catch (error) {
        this.#fail(error as TransportError);
      }
    }
  }

  #read(message: Uint8Array | string): void {
    if (message === CHANNELS_TEXT) {
      this.#maxMessageBytes = MAX_MESSAGE_BYTES;
      return this.#events.onMarker?.();
    }
    if (typeof message === "string") throw violation("a text message, and CultNet's are binary");
    if (message.length > this.#maxMessageBytes) throw frameTooLarge("receive", message.length, this.#maxMessageBytes);
    this.#events.onFrame(message);
  }

  #fail(error: TransportError): void {
    this.#events.onEnd({ byPeer: false, reason: "", error });
  }
}
