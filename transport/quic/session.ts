/**
 * Streams that outlive a QUIC connection. QUIC follows a client to a new address by itself, but Bun's server challenges
 * that address only once, and after one lost packet never sends there. So a client that hears nothing opens another
 * link, and both ends go on from the first byte that the other has not read.
 */

import { after } from "../../internal/timers.ts";
import { Wakeup } from "../../internal/wait.ts";
import { EMPTY } from "../arena.ts";
import { violation } from "../connection_end.ts";
import { prefixed } from "../stream/channel_format.ts";
import { readUint, writeUint } from "../stream/framing.ts";
import { KeptStream } from "./kept_stream.ts";
import { CONTROL, KEPT_KINDS, type LinkEvents, LinkReader, PROGRESS, TICKET_BYTES } from "./link_reader.ts";
import type { QuicLink, QuicWriter } from "./runtime.ts";

const TICK_MS = 250;
/** A client that has had no answer for this many ticks tries another link. */
const PATIENCE_TICKS = 4;
/** Having read this much, an end reports without waiting for the tick. */
const REPORT_AFTER_BYTES = 2 ** 19;
const COUNT_BYTES = 4, REPORT_BYTES = COUNT_BYTES * KEPT_KINDS.length;

export type SessionEvents = Required<Omit<LinkEvents, "onProgress" | "pauseOf">>;

/** What both ends of a session do. */
export abstract class QuicSession {
  /** As that of the link which is in use at the end. */
  readonly closed: QuicLink["closed"];

  readonly #streams: KeptStream[] = KEPT_KINDS.map((kind) => new KeptStream(kind));
  protected isOver = false;
  readonly #closing = Promise.withResolvers<Awaited<QuicLink["closed"]>>();
  readonly #bytesRead = KEPT_KINDS.map(() => 0);
  readonly #unpaused = new Wakeup();
  /** Links that stay open until the peer is known to have left them too, or it would take their end for the session's. */
  readonly #formerLinks: QuicLink[] = [];
  #link: QuicLink;
  #reader: LinkReader | undefined;
  #events!: SessionEvents;
  /** It is taken out while it writes. */
  #reporter: QuicWriter | undefined;
  #isReportDue = false;
  #unreportedBytes = 0;
  #isPaused = false;
  #isMoving = false;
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
    this.#events = events;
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

  /** Ends at once, discarding what is undelivered. */
  abort(code?: number, reason?: string): void {
    this.#link.abort(code, reason);
    this.#stop(code, reason);
  }

  protected onSent?(): void;
  protected onHeard?(): void;
  protected abstract onStop(): void;
  protected abstract onProgress(frame: Uint8Array): void;

  /** Leaves the present link. The streams wait for the peer's first report on the new one. */
  protected moveTo(reader: LinkReader): void {
    this.#reader!.events = undefined;
    this.#formerLinks.push(this.#link);
    this.#isMoving = true;
    this.#reporter = undefined;
    for (const stream of this.#streams) stream.moveTo(undefined);
    this.#readFrom(reader);
  }

  /** Opens this end's progress stream, and reports after `greeting`. */
  protected startReports(greeting: Uint8Array = EMPTY): void {
    const link = this.#link;
    for (const stream of this.#streams) stream.expectsConfirmation = true;
    this.#isReportDue = true;
    link.openStream().then((writer) => this.#writeProgress(link, writer, prefixed([PROGRESS], greeting)))
      .catch(() => {});
  }

  protected report(): void {
    const writer = this.#reporter;
    this.#isReportDue = !writer;
    if (!writer) return;
    const frame = new Uint8Array(1 + REPORT_BYTES);
    frame[0] = REPORT_BYTES;
    this.#bytesRead.forEach((count, index) => writeUint(frame, 1 + index * COUNT_BYTES, COUNT_BYTES, count >>> 0));
    this.#unreportedBytes = 0;
    this.#reporter = undefined;
    this.#writeProgress(this.#link, writer, frame).catch(() => {});
    this.onSent?.();
  }

  protected takeReport(report: Uint8Array): void {
    if (this.isOver) return;
    if (report.length !== REPORT_BYTES) throw violation("a malformed report");
    this.#streams.forEach((stream, index) => stream.confirm(readUint(report, index * COUNT_BYTES, COUNT_BYTES)));
    this.arrangeTick();
    if (!this.#isMoving) return;
    this.#isMoving = false;
    this.closeFormerLinks();
    for (const stream of this.#streams) stream.moveTo(this.#link);
  }

  protected closeFormerLinks(code?: number, reason?: string): void {
    for (const link of this.#formerLinks.splice(0)) link.abort(code, reason);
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
    if (this.#unreportedBytes > 0) this.report();
    for (const stream of this.#streams) stream.trim();
  }

  async #writeProgress(link: QuicLink, writer: QuicWriter, bytes: Uint8Array): Promise<void> {
    await writer.write(bytes);
    if (link !== this.#link || this.isOver) return;
    this.#reporter = writer;
    if (this.#isReportDue) this.report();
  }

  #readFrom(reader: LinkReader): void {
    const { link } = this.#reader = reader, events = this.#events;
    this.#link = link;
    const end = (): void => void (link === this.#link && this.#closing.resolve(link.closed));
    link.closed.then(end, end);
    reader.events = {
      ...events,
      pauseOf: (kind) => this.#isPaused && kind < CONTROL ? this.#unpaused.wait() : undefined,
      onProgress: (frame) => {
        this.onHeard?.();
        this.onProgress(frame);
      },
      onDatagram: (datagram) => {
        this.onHeard?.();
        events.onDatagram(datagram);
      },
      onChunk: (kind, chunk) => {
        this.onHeard?.();
        this.#bytesRead[KEPT_KINDS.indexOf(kind)] += chunk.length;
        if ((this.#unreportedBytes += chunk.length) >= REPORT_AFTER_BYTES) this.report();
        this.arrangeTick();
        events.onChunk(kind, chunk);
      },
    };
  }

  #stop(code?: number, reason?: string): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#cancelTick?.();
    this.#reporter = undefined;
    this.closeFormerLinks(code, reason);
    for (const stream of this.#streams) stream.discard();
    this.onStop();
  }
}

/** The end that notices silence, and opens another link. */
export class ClientSession extends QuicSession {
  readonly #greeting = prefixed([TICKET_BYTES], crypto.getRandomValues(new Uint8Array(TICKET_BYTES)));
  readonly #redial: (signal: AbortSignal) => Promise<QuicLink>;
  #redialling: AbortController | undefined;
  /** Undefined while nothing has been sent since the server was last heard. */
  #unansweredTicks: number | undefined;

  constructor(link: QuicLink, redial: (signal: AbortSignal) => Promise<QuicLink>) {
    super(link);
    this.#redial = redial;
    this.startReports(this.#greeting);
  }

  protected override onSent(): void {
    this.#unansweredTicks ??= 0;
    this.arrangeTick();
  }

  protected override onHeard(): void {
    this.#unansweredTicks = undefined;
    this.#redialling?.abort();
  }

  protected onStop(): void {
    this.#redialling?.abort();
  }

  protected onProgress(frame: Uint8Array): void {
    this.takeReport(frame);
  }

  protected override tick(): void {
    if (this.#unansweredTicks !== undefined) {
      // The server answers every report.
      this.report();
      this.arrangeTick();
      if (++this.#unansweredTicks >= PATIENCE_TICKS && !this.#redialling) void this.#tryAnotherLink();
    }
    super.tick();
  }

  async #tryAnotherLink(): Promise<void> {
    const { signal } = this.#redialling = new AbortController();
    const link = await this.#redial(signal).catch(() => {});
    this.#redialling = undefined;
    if (signal.aborted) return link?.abort();
    this.#unansweredTicks = 0;
    if (!link) return;
    this.moveTo(new LinkReader(link));
    this.startReports(this.#greeting);
  }
}

/** The end that a client comes back to. */
export class ServerSession extends QuicSession {
  readonly #byTicket: Map<string, ServerSession>;
  #ticket: string | undefined;

  /** It is in `byTicket` from its client's greeting until its end. */
  constructor(link: QuicLink, byTicket: Map<string, ServerSession>) {
    super(link);
    this.#byTicket = byTicket;
  }

  /** Goes on over a link that has shown this session's ticket. */
  resume(reader: LinkReader): void {
    this.moveTo(reader);
    this.closeFormerLinks();
    this.startReports();
  }

  protected onStop(): void {
    if (this.#ticket !== undefined) this.#byTicket.delete(this.#ticket);
  }

  protected onProgress(frame: Uint8Array): void {
    if (this.isOver) return;
    if (this.#ticket !== undefined) {
      this.takeReport(frame);
      return this.report();
    }
    if (frame.length !== TICKET_BYTES || this.#byTicket.has(frame.toHex())) throw violation("an unusable ticket");
    this.#byTicket.set(this.#ticket = frame.toHex(), this);
    this.startReports();
  }
}
