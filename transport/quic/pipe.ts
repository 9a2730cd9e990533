import { printable } from "../../internal/printable.ts";
import { after, sleep } from "../../internal/timers.ts";
import { type ConnectionEnd, lost } from "../connection_end.ts";
import { VarintFraming } from "../stream/channel_format.ts";
import { closeFrameOf, endOfClose } from "../stream/close_codes.ts";
import { MAX_CONTROL_BYTES, MAX_MESSAGE_BYTES } from "../stream/framing.ts";
import type { PeerFacts, Pipe, PipeEvents } from "../stream/pipe.ts";
import { CONTROL } from "./link_reader.ts";
import type { QuicSession, SessionEvents } from "./session.ts";

/** QUIC's own close is one packet, which may be lost. So the farewell, which is resent, always gets this long. */
const LINGER_MS = 250;

/** What happens beside the control stream. What takes bytes may throw a `TransportError`. */
export interface LaneEvents extends Pick<SessionEvents, "onDatagram" | "onReportDue" | "onSilence"> {
  onSlice(kind: number, slice: Uint8Array): void;
}

/** A pipe over a session's control stream, with its other streams and its datagrams beside it. */
export class QuicPipe implements Pipe {
  readonly peer: PeerFacts;
  readonly framing: VarintFraming;
  readonly closed: Promise<unknown>;
  readonly session: QuicSession;

  #events!: PipeEvents;
  #ending: ConnectionEnd | undefined;

  constructor(session: QuicSession, maxFrameBytes: number) {
    const { remoteAddress, remotePort } = session.link;
    this.session = session;
    this.peer = { remoteAddress, remotePort, isEncrypted: true, request: undefined };
    this.framing = new VarintFraming(maxFrameBytes + MAX_MESSAGE_BYTES);
    this.closed = session.closed.then(
      ({ code, reason }) => code === 0 ? lost("the peer closed without a word") : endOfClose(code, reason),
      (cause) => lost(printable(cause.message), cause),
    ).then((ending) => {
      this.#events.onEnd(ending);
      // The runtime sends its last packet a moment later, and the socket must still be there.
      return sleep(1);
    });
  }

  open(events: PipeEvents): void {
    this.#events = events;
    events.onMarker?.();
  }

  /** What the channels' streams keep is counted as queued. */
  get heldBytes(): number {
    return this.session.streamOf(CONTROL).keptBytes;
  }

  /** Starts to read. */
  read(lanes: LaneEvents): void {
    this.session.read({
      ...lanes,
      onChunk: (kind, chunk) => {
        if (!this.#takes(chunk)) return false;
        if (kind === CONTROL) this.framing.read(chunk, this.#events);
        else lanes.onSlice(kind, chunk);
        return !this.#ending;
      },
      onDatagram: (datagram) => void (this.#takes(datagram) && lanes.onDatagram(datagram)),
      onError: (error) => this.#events.onEnd({ byPeer: false, reason: "", error }),
      onStreamEnd: (kind) => {
        // Both ends have said goodbye.
        if (this.#ending && kind === CONTROL) this.#close();
      },
    });
  }

  write(bytes: Uint8Array, done: () => void): void {
    this.session.write(CONTROL, bytes, done);
  }

  /** The control stream and the datagrams are always read. */
  setPaused(isPaused: boolean): void {
    this.session.setPaused(isPaused);
  }

  /** Closing discards what is on its way, so the end that says goodbye leaves that to the other. */
  finish(ending: ConnectionEnd, farewell: Uint8Array | undefined): void {
    this.#ending = ending;
    this.setPaused(false);
    if (ending.byPeer || !farewell) return this.#close();
    this.session.write(CONTROL, farewell);
    this.session.streamOf(CONTROL).end();
  }

  destroy(): void {
    const cancel = after(LINGER_MS, () => this.#close());
    this.session.closed.then(cancel, cancel);
  }

  #close(): void {
    const [code, reason] = closeFrameOf(this.#ending!, MAX_CONTROL_BYTES);
    this.session.abort(code, new TextDecoder().decode(reason));
  }

  #takes(bytes: Uint8Array): boolean {
    if (!this.#ending) this.#events.onBytes(bytes.length);
    return !this.#ending;
  }
}
