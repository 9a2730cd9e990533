import type { TransportError } from "../../error/transport.ts";
import { printable } from "../../internal/printable.ts";
import { after, sleep } from "../../internal/timers.ts";
import { Wakeup } from "../../internal/wait.ts";
import { type ConnectionEnd, lost, violation } from "../connection_end.ts";
import { MEDIA, SCHEMA, VarintFraming } from "../stream/channel_format.ts";
import { closeFrameOf, endOfClose } from "../stream/close_codes.ts";
import { MAX_CONTROL_BYTES, MAX_MESSAGE_BYTES } from "../stream/framing.ts";
import type { PeerFacts, Pipe, PipeEvents } from "../stream/pipe.ts";
import type { QuicLink, QuicWriter } from "./runtime.ts";

/** The first byte of the control stream. A channel's stream starts with the channel's kind. */
const CONTROL = 16;
/** QUIC's own close is one packet, which may be lost. So the farewell, which is resent, always gets this long. */
const LINGER_MS = 250;

/** What arrives beside the control stream. Each may throw a `TransportError`. */
export interface LaneEvents {
  onSlice(kind: number, slice: Uint8Array): void;
  onDatagram(datagram: Uint8Array): void;
}

/** A pipe over a QUIC connection's control stream, with its other streams and its datagrams beside it. */
export class QuicPipe implements Pipe {
  readonly peer: PeerFacts;
  readonly framing: VarintFraming;
  readonly closed: Promise<unknown>;
  readonly link: QuicLink;

  readonly #writers = new Map<number, Promise<QuicWriter>>();
  readonly #kindsRead = new Set<number>();
  readonly #resumed = new Wakeup();
  #controlWritten: Promise<unknown> = Promise.resolve();
  #events!: PipeEvents;
  #isPaused = false;
  #ending: ConnectionEnd | undefined;

  constructor(link: QuicLink, maxFrameBytes: number) {
    const { remoteAddress, remotePort } = this.link = link;
    this.peer = { remoteAddress, remotePort, isEncrypted: true, request: undefined };
    this.framing = new VarintFraming(maxFrameBytes + MAX_MESSAGE_BYTES);
    this.closed = link.closed.then(
      ({ code, reason }) => code === 0 ? lost("the peer closed without a word") : endOfClose(code, reason),
      (cause) => lost(printable(cause.message), cause),
    ).then((ending) => {
      this.#events.onEnd(ending);
      this.#writers.clear();
      // The runtime sends its last packet a moment later, and the socket must still be there.
      return sleep(1);
    });
  }

  open(events: PipeEvents): void {
    this.#events = events;
    events.onMarker?.();
  }

  /** Starts to read. */
  read(lanes: LaneEvents): void {
    this.link.read((chunks) => void this.#readStream(chunks, lanes).catch(() => {}), (datagram) => {
      this.#take(datagram, lanes.onDatagram);
    });
  }

  write(bytes: Uint8Array, done: () => void): void {
    this.#controlWritten = this.writeLane(CONTROL, bytes, done);
  }

  /** Writes on the stream of a kind, which is opened at its first use. A failure shows as the connection's end. */
  writeLane(kind: number, bytes: Uint8Array, done?: () => void): Promise<void> {
    const opening = this.#writers.get(kind) ?? this.link.openStream().then(async (writer) => {
      await writer.write(Uint8Array.of(kind));
      return writer;
    });
    this.#writers.set(kind, opening);
    return opening.then((writer) => writer.write(bytes)).then(done, () => {});
  }

  /** The control stream and the datagrams are always read. */
  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    if (!isPaused) this.#resumed.notify();
  }

  /** Closing discards what is on its way, so the end that says goodbye leaves that to the other. */
  finish(ending: ConnectionEnd, farewell: Uint8Array | undefined): void {
    this.#ending = ending;
    this.setPaused(false);
    if (ending.byPeer || !farewell) return this.#close();
    this.#controlWritten.then(() => this.writeLane(CONTROL, farewell))
      .then(async () => (await this.#writers.get(CONTROL))?.end()).catch(() => {});
  }

  destroy(): void {
    const cancel = after(LINGER_MS, () => this.#close());
    this.link.closed.then(cancel, cancel);
  }

  #close(): void {
    const [code, reason] = closeFrameOf(this.#ending!, MAX_CONTROL_BYTES);
    this.link.abort(code, new TextDecoder().decode(reason));
  }

  async #readStream(chunks: AsyncIterable<Uint8Array>, lanes: LaneEvents): Promise<void> {
    let kind: number | undefined;
    const read = (chunk: Uint8Array): void => {
      if (kind === undefined) {
        kind = chunk[0];
        if (![SCHEMA, MEDIA, CONTROL].includes(kind) || this.#kindsRead.has(kind)) throw violation("a stream too many");
        this.#kindsRead.add(kind);
        chunk = chunk.subarray(1);
      }
      if (kind === CONTROL) this.framing.read(chunk, this.#events);
      else lanes.onSlice(kind, chunk);
    };
    for await (const chunk of chunks) {
      while (this.#isPaused && kind !== undefined && kind !== CONTROL) await this.#resumed.wait();
      if (chunk.length > 0) this.#take(chunk, read);
    }
    // Both ends have said goodbye.
    if (this.#ending && kind === CONTROL) this.#close();
  }

  #take(bytes: Uint8Array, read: (bytes: Uint8Array) => void): void {
    if (this.#ending) return;
    this.#events.onBytes(bytes.length);
    try {
      read(bytes);
    } catch (error) {
      this.#events.onEnd({ byPeer: false, reason: "", error: error as TransportError });
    }
  }
}
