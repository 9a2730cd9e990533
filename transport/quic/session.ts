/**
 * Streams that outlive a QUIC connection. QUIC follows a client to a new address by itself, but Bun's server challenges
 * that address only once, and after one lost packet never sends there. So a client that hears nothing opens another
 * link, and both ends go on from the first byte that the other has not read.
 */

import { after } from "../../internal/timers.ts";
import { Wakeup } from "../../internal/wait.ts";
import { violation } from "../connection_end.ts";
import { readUint, writeUint } from "../stream/framing.ts";
import { KeptStream } from "./kept_stream.ts";
import {
  CONTROL,
  COUNT_BYTES,
  encodeGreeting,
  type Greeting,
  KEPT_KINDS,
  type LinkEvents,
  LinkReader,
  REPORT_BYTES,
} from "./link_reader.ts";
import type { QuicLink } from "./runtime.ts";

const TICK_MS = 250;
/** A report waits this long, or for this much, so that it covers many frames. */
const [REPORT_DELAY_MS, BYTES_PER_REPORT] = [5, 2 ** 18];
/** Less than this on the control stream alone earns no report, or reports would answer each other for ever. */
const MIN_CONTROL_BYTES = 512;

/** What a session needs of the connection above it. */
export interface SessionEvents extends Required<Pick<LinkEvents, "onDatagram" | "onError" | "onStreamEnd">> {
  /** Says whether it took the bytes. The peer never hears that any others arrived. */
  onChunk(kind: number, chunk: Uint8Array): boolean;
  /** Asks for `makeReport`'s result to be sent. */
  onReportDue(): void;
  /** Asks for something to be sent that the peer answers. */
  onSilence(): void;
}

/** What both ends of a session do. */
export abstract class QuicSession {
  /** As that of the link which is in use at the end. */
  readonly closed: QuicLink["closed"];

  protected isOver = false;
  protected moves = 0;
  protected events!: SessionEvents;
  readonly #streams: KeptStream[] = KEPT_KINDS.map((kind) => new KeptStream(kind));
  readonly #closing = Promise.withResolvers<Awaited<QuicLink["closed"]>>();
  readonly #bytesRead = KEPT_KINDS.map(() => 0);
  readonly #unpaused = new Wakeup();
  /** Links that stay open until the peer is known to have left them too, or it would take their end for the session's. */
  readonly #formerLinks: QuicLink[] = [];
  #link: QuicLink;
  #reader: LinkReader | undefined;
  #unreportedBytes = 0;
  #isPaused = false;
  #cancelReport: (() => void) | undefined;
  #cancelTick: (() => void) | undefined;

  constructor(link: QuicLink) {
    this.#link = link;
    this.closed = this.#closing.promise.finally(() => this.#stop());
    this.closed.catch(() => {});
    for (const stream of this.#streams) stream.moveTo(link);
  }

  get link(): QuicLink {
    return this.#link;
  }

  /** Starts to read. */
  read(events: SessionEvents): void {
    this.events = events;
    this.#readFrom(new LinkReader(this.#link));
  }

  /** A stream is opened at its first use. A failure shows as the session's end. */
  write(kind: number, bytes: Uint8Array, done?: () => void): void {
    if (this.isOver) return;
    this.streamOf(kind).write(bytes, done);
    this.onSent?.();
  }

  streamOf(kind: number): KeptStream {
    return this.#streams[KEPT_KINDS.indexOf(kind)];
  }

  sendDatagram(datagram: Uint8Array): void {
    this.#link.sendDatagram(datagram);
    this.onSent?.();
  }

  /** Only the channels' streams pause. */
  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    if (!isPaused) this.#unpaused.notify();
  }

  /** How much this end has read of each stream. */
  makeReport(): Uint8Array {
    this.#cancelReport?.();
    this.#cancelReport = undefined;
    this.#unreportedBytes = 0;
    return this.#counts();
  }

  /** Lets go of what the peer says that it has read. */
  takeReport(report: Uint8Array): void {
    if (this.isOver) return;
    if (report.length !== REPORT_BYTES) throw violation("a malformed report");
    this.#streams.forEach((stream, index) => stream.confirm(readUint(report, index * COUNT_BYTES, COUNT_BYTES)));
    this.arrangeTick();
  }

  /** Ends at once, discarding what is undelivered. */
  abort(code?: number, reason?: string): void {
    this.#link.abort(code, reason);
    this.#stop(code, reason);
  }

  protected onSent?(): void;
  protected onHeard?(): void;
  protected abstract onStop(): void;
  protected abstract onGreeting(greeting: Greeting): void;

  protected greet(ticket: Uint8Array): void {
    const bytes = encodeGreeting({ ticket, moves: this.moves, report: this.#counts() });
    this.#link.openStream().then((writer) => writer.write(bytes)).catch(() => {});
  }

  /** Leaves the present link. The streams wait for `goOn`. */
  protected moveTo(reader: LinkReader, moves: number): void {
    this.moves = moves;
    this.#reader!.events = undefined;
    this.#formerLinks.push(this.#link);
    for (const stream of this.#streams) stream.moveTo(undefined);
    this.#readFrom(reader);
  }

  /** After a move, writes each stream from where the peer's greeting says. */
  protected goOn(report: Uint8Array): void {
    if (this.#formerLinks.length === 0) return;
    this.takeReport(report);
    for (const link of this.#formerLinks.splice(0)) link.abort();
    for (const stream of this.#streams) stream.moveTo(this.#link);
  }

  /** A session that carries nothing has no timer. */
  protected arrangeTick(): void {
    if (this.isOver) return;
    this.#cancelTick ??= after(TICK_MS, () => {
      this.#cancelTick = undefined;
      this.tick();
    });
  }

  protected tick(): void {
    for (const stream of this.#streams) stream.trim();
  }

  #counts(): Uint8Array {
    const counts = new Uint8Array(REPORT_BYTES);
    this.#bytesRead.forEach((count, index) => writeUint(counts, index * COUNT_BYTES, COUNT_BYTES, count >>> 0));
    return counts;
  }

  #readFrom(reader: LinkReader): void {
    const { link } = this.#reader = reader, { events } = this;
    this.#link = link;
    const end = (): void => void (link === this.#link && this.#closing.resolve(link.closed));
    link.closed.then(end, end);
    reader.events = {
      ...events,
      pauseOf: (kind) => this.#isPaused && kind < CONTROL ? this.#unpaused.wait() : undefined,
      onGreeting: (greeting) => {
        this.onHeard?.();
        if (!this.isOver) this.onGreeting(greeting);
      },
      onDatagram: (datagram) => {
        this.onHeard?.();
        events.onDatagram(datagram);
      },
      onChunk: (kind, chunk) => {
        this.onHeard?.();
        if (events.onChunk(kind, chunk)) this.#countRead(kind, chunk.length);
      },
    };
  }

  #countRead(kind: number, count: number): void {
    if (this.isOver) return;
    this.#bytesRead[KEPT_KINDS.indexOf(kind)] += count;
    if ((this.#unreportedBytes += count) >= BYTES_PER_REPORT) this.events.onReportDue();
    else if (kind !== CONTROL || this.#unreportedBytes >= MIN_CONTROL_BYTES) {
      this.#cancelReport ??= after(REPORT_DELAY_MS, this.events.onReportDue);
    }
  }

  #stop(code?: number, reason?: string): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#cancelTick?.();
    this.#cancelReport?.();
    for (const link of this.#formerLinks.splice(0)) link.abort(code, reason);
    for (const stream of this.#streams) stream.discard();
    this.onStop();
  }
}
