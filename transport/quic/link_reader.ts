import type { TransportError } from "../../error/transport.ts";
import { violation } from "../connection_end.ts";
import { MEDIA, SCHEMA, VarintFraming } from "../stream/channel_format.ts";
import { readUint, writeUint } from "../stream/framing.ts";
import type { QuicLink } from "./runtime.ts";

/** The first bytes of streams. A channel's stream starts with the channel's kind. */
export const CONTROL = 16, GREETING = 17;
/** The streams that outlive a link, in the order of a report. */
export const KEPT_KINDS: readonly number[] = [SCHEMA, MEDIA, CONTROL];
export const TICKET_BYTES = 16, COUNT_BYTES = 4, REPORT_BYTES = COUNT_BYTES * KEPT_KINDS.length;
const GREETING_BYTES = TICKET_BYTES + COUNT_BYTES + REPORT_BYTES;

/** What each end says once on a link. */
export interface Greeting {
  /** Names the session. */
  readonly ticket: Uint8Array;
  /** How often the client has moved it to another link. */
  readonly moves: number;
  readonly report: Uint8Array;
}

/** The whole stream that carries a greeting. */
export function encodeGreeting({ ticket, moves, report }: Greeting): Uint8Array {
  const bytes = Uint8Array.of(GREETING, GREETING_BYTES, ...ticket, 0, 0, 0, 0, ...report);
  writeUint(bytes, 2 + TICKET_BYTES, COUNT_BYTES, moves);
  return bytes;
}

/** What arrives on a link. Each may throw a `TransportError`, which goes to `onError`. */
export interface LinkEvents {
  onGreeting(greeting: Greeting): void;
  onChunk(kind: number, chunk: Uint8Array): void;
  onDatagram(datagram: Uint8Array): void;
  onError(error: TransportError): void;
  onStreamEnd?(kind: number): void;
  /** While it gives a promise, the stream is not read. */
  pauseOf?(kind: number): Promise<void> | undefined;
}

/** Tells a link's streams apart. */
export class LinkReader {
  readonly link: QuicLink;
  /** Without any, what arrives is discarded. */
  events: LinkEvents | undefined;
  readonly #kinds = new Set<number>();
  readonly #greeting = new VarintFraming(GREETING_BYTES);

  constructor(link: QuicLink) {
    this.link = link;
    link.read((chunks) => void this.#readStream(chunks).catch(() => {}), (datagram) => {
      try {
        this.events?.onDatagram(datagram);
      } catch (error) {
        this.events?.onError(error as TransportError);
      }
    });
  }

  async #readStream(chunks: AsyncIterable<Uint8Array>): Promise<void> {
    let kind: number | undefined;
    for await (let chunk of chunks) {
      for (let pause; kind !== undefined && (pause = this.events?.pauseOf?.(kind));) await pause;
      if (chunk.length === 0) continue;
      try {
        if (kind === undefined) [kind, chunk] = [this.#claim(chunk[0]), chunk.subarray(1)];
        if (kind !== GREETING) this.events?.onChunk(kind, chunk);
        else this.#greeting.read(chunk, { onFrame: (frame) => this.#readGreeting(frame), onEnd() {} });
      } catch (error) {
        this.events?.onError(error as TransportError);
      }
    }
    if (kind !== undefined) this.events?.onStreamEnd?.(kind);
  }

  #readGreeting(frame: Uint8Array): void {
    if (frame.length !== GREETING_BYTES) throw violation("a malformed greeting");
    const [ticket, report] = [frame.subarray(0, TICKET_BYTES), frame.subarray(-REPORT_BYTES)];
    this.events?.onGreeting({ ticket, moves: readUint(frame, TICKET_BYTES, COUNT_BYTES), report });
  }

  #claim(kind: number): number {
    if (this.#kinds.has(kind) || !(kind === GREETING || KEPT_KINDS.includes(kind))) {
      throw violation("a stream too many");
    }
    this.#kinds.add(kind);
    return kind;
  }
}
