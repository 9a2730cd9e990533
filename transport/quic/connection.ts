/** A stream with channels, whose reliable lines have QUIC streams of their own and whose others go in datagrams. */

import { EMPTY, ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import { violation } from "../connection_end.ts";
import type { Limits } from "../options.ts";
import { LATEST, LINES, MEDIA, prefixed, SCHEMA, VarintFraming } from "../stream/channel_format.ts";
import { ChannelSink } from "../stream/channel_sink.ts";
import { StreamConnection } from "../stream/connection.ts";
import { readUint, writeUint } from "../stream/framing.ts";
import { QuicPipe } from "./pipe.ts";
import type { QuicSession } from "./session.ts";

const REPORT = 21, DATAGRAM = 22;
/** A datagram's kind and number. */
const HEADER_BYTES = 5;
/** It fits the smallest packet that QUIC allows, beside an acknowledgement. */
const MAX_DATAGRAM_BYTES = 1100;
const MAX_WRITE_BYTES = 2 ** 18;

class QuicSink extends ChannelSink {
  onWritten = (): void => {};

  readonly #pipe: QuicPipe;
  readonly #isWriting = [false, false];
  #isReleased = false;
  #laneBytes = 0;
  #datagrams = 0;
  /** `latest` stays on the control stream until this mark is acknowledged, or datagrams would overtake it. */
  #streamUntilMark = 0;

  constructor(pipe: QuicPipe, maxQueuedBytes: number) {
    super(pipe.framing, maxQueuedBytes);
    this.#pipe = pipe;
  }

  override get bytesSent(): number {
    return super.bytesSent + this.#laneBytes;
  }

  override get isWaiting(): boolean {
    return super.isWaiting || [SCHEMA, MEDIA].some((kind) => this.delivered(kind) < this.lines[kind].bytesSent);
  }

  override get progress(): number {
    return super.progress + this.delivered(SCHEMA) + this.delivered(MEDIA);
  }

  override release(evenIfFull: boolean): void {
    this.#isReleased = evenIfFull;
    super.release(evenIfFull);
  }

  override fill(): void {
    super.fill(false);
  }

  /** As on RUDP, what is in flight counts as queued, since it is kept until a report covers it. */
  protected override delivered(kind: number): number {
    return kind < LATEST ? this.#pipe.session.streamOf(kind).confirmed : super.delivered(kind);
  }

  protected override undelivered(kind: number): number {
    return this.#isReleased ? 0 : Math.max(super.undelivered(kind), 0);
  }

  protected override move(kind: number): boolean {
    if (kind >= LATEST) return this.#sendDatagram(kind);
    if (this.#isWriting[kind]) return false;
    const line = this.lines[kind], slice = line.peek(MAX_WRITE_BYTES);
    this.#isWriting[kind] = true;
    this.#pipe.session.write(kind, slice, () => {
      if (this.#isReleased) return;
      this.#isWriting[kind] = false;
      this.#laneBytes += slice.length;
      line.settle(slice.length);
      if (line.queuedBytes > 0) this.move(kind);
      this.onWritten();
    });
    return false;
  }

  /** Sends as many whole frames as fit, or else one frame on the control stream. */
  #sendDatagram(kind: number): boolean {
    const line = this.lines[kind], frames = line.peek(Infinity), { session } = this.#pipe;
    const room = Math.min(session.link.maxDatagramBytes, MAX_DATAGRAM_BYTES) - HEADER_BYTES;
    let end = VarintFraming.endOf(frames, 0);
    for (let next; end < frames.length && (next = VarintFraming.endOf(frames, end)) <= room;) end = next;
    const message = prefixed([DATAGRAM, kind, 0, 0, 0, 0], frames.subarray(0, end));
    writeUint(message, 2, 4, ++this.#datagrams);
    line.settle(end);
    this.window.add("lossy", end + ENTRY_OVERHEAD_BYTES);
    if (end <= room && (kind !== LATEST || this.window.marks.acked >= this.#streamUntilMark)) {
      this.#laneBytes += message.length - 1;
      session.sendDatagram(message.subarray(1));
      return true;
    }
    this.out.add(message);
    if (kind === LATEST && end > room) {
      this.mark(true);
      this.#streamUntilMark = this.window.marks.sent;
    }
    return true;
  }
}

/** The connection port over QUIC. */
export class QuicConnection extends StreamConnection<QuicSink> {
  readonly #session: QuicSession;
  #isReportDue = false;
  #newestLatest = 0;

  constructor(session: QuicSession, limits: Limits) {
    const pipe = new QuicPipe(session, limits.maxFrameBytes);
    super(pipe, limits, new QuicSink(pipe, limits.maxQueuedBytes));
    this.#session = session;
    this.sink.onWritten = () => this.#advance();
    pipe.read({
      onSlice: (kind, slice) => this.readSlice(kind, slice),
      onDatagram: (datagram) => this.#readDatagram(datagram),
      onReportDue: () => {
        this.#isReportDue = true;
        this.onQueued();
      },
      onSilence: () => this.sendPing(EMPTY),
    });
  }

  protected override readMessage(message: Uint8Array): void {
    const kind = message[0];
    if (kind === DATAGRAM) this.#readDatagram(message.subarray(1));
    else if (kind === REPORT) {
      this.#session.takeReport(message.subarray(1));
      this.#advance();
    } else if (kind < LINES) throw violation("a channel's bytes on the control stream");
    else super.readMessage(message);
  }

  protected override get hasControls(): boolean {
    return super.hasControls || this.#isReportDue;
  }

  /** A report is made as it leaves, so however long a write takes, none piles up or is dropped. */
  protected override takeControls(): Uint8Array[] {
    const controls = super.takeControls();
    if (this.#isReportDue || this.ending) controls.push(this.frameOf(prefixed([REPORT], this.#session.makeReport())));
    this.#isReportDue = false;
    return controls;
  }

  #advance(): void {
    this.sink.settle();
    this.sends.advance();
  }

  #readDatagram(datagram: Uint8Array): void {
    const kind = datagram[0], number = readUint(datagram, 1, 4);
    let end = HEADER_BYTES, frames = 0;
    for (; end < datagram.length; frames++) end = VarintFraming.endOf(datagram, end);
    if (end !== datagram.length || kind < LATEST || kind >= LINES) throw violation("a malformed datagram");
    if (kind === LATEST) {
      // Numbers wrap around.
      if ((number - this.#newestLatest | 0) <= 0) return;
      this.#newestLatest = number;
    }
    if (this.isFull) this.framesDropped += frames;
    else this.readSlice(kind, datagram.subarray(HEADER_BYTES));
  }
}
