import { ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import type { CountingSink } from "../buffered_connection.ts";
import {
  encodeName,
  LATEST,
  lineOf,
  LINES,
  MARK,
  MAX_SLICE_BYTES,
  NAMED,
  prefixed,
  SCHEMA,
  VarintFraming,
} from "./channel_format.ts";
import type { FrameLayout } from "./framing.ts";
import { SendWindow } from "./send_window.ts";
import { WriteBuffer } from "./write_buffer.ts";

/** Slices stop being added here, so that they go in one write. */
const MAX_BATCH_BYTES = 2 ** 19;
const LINE_LAYOUT = new VarintFraming(0);
const MARKS = { urgent: Uint8Array.of(MARK), patient: Uint8Array.of(MARK, 1) };
let scratch: Uint8Array | undefined;

/**
 * The sending side of a stream. A frame goes straight to `out` until channels are opened; after that it waits in its
 * channel's line, and the lines take turns as the window allows.
 */
export class ChannelSink implements CountingSink {
  framesSent = 0;
  framesSettled = 0;
  hasChannels = false;
  /** What the pipe is to write. */
  readonly out: WriteBuffer;
  readonly window: SendWindow = new SendWindow();
  /** By kind. It is empty until channels are opened. */
  protected readonly lines: WriteBuffer[] = [];

  readonly #maxQueuedBytes: number;
  /** Where in `out` the frames from before the channels end. */
  #plainEnd = Infinity;
  /** The frames that settle next, and where they end in each line. */
  readonly #checkpoint = { frames: 0, ends: new Array<number>(LINES).fill(0) };

  constructor(layout: FrameLayout, maxQueuedBytes: number) {
    this.out = new WriteBuffer(layout);
    this.#maxQueuedBytes = maxQueuedBytes;
  }

  /** Whether channels are open, and the pipe has yet to be given the marker that says so. */
  get isMarkerUnsent(): boolean {
    return this.hasChannels && this.out.bytesOffered <= this.#plainEnd;
  }

  get bytesSent(): number {
    return this.out.bytesSent;
  }

  get queuedBytes(): number {
    return this.lines.reduce((sum, _, kind) => sum + this.undelivered(kind), this.out.queuedBytes);
  }

  /** Whether some frame has yet to get on, apart from those in `out`. */
  get isWaiting(): boolean {
    return this.lines.some((line) => line.queuedBytes > 0);
  }

  /** It grows while frames get on. */
  get progress(): number {
    return this.lines.reduce((sum, line) => sum + line.bytesSent, Math.min(this.out.bytesSent, this.#plainEnd));
  }

  hasRoom(channel: string): boolean {
    if (!this.hasChannels) return this.out.queuedBytes < this.#maxQueuedBytes;
    const kind = lineOf(channel), queuedBytes = this.undelivered(kind);
    if (kind !== LATEST) return queuedBytes + this.out.queuedBytes < this.#maxQueuedBytes;
    // A value in the line can no longer be replaced, so it is taken only if it can leave at once.
    return queuedBytes > 0 ? queuedBytes < this.window.size : this.window.keepsUp(performance.now());
  }

  send(channel: string, payload: Uint8Array): void {
    if (this.hasChannels) {
      const kind = lineOf(channel);
      this.lines[kind].add(kind === NAMED ? prefixed(encodeName(channel), payload) : payload);
      if (kind !== SCHEMA) this.window.followDelay();
    } else this.out.add(payload);
    this.framesSent++;
  }

  /** Sends `marker`, and all later frames by their lines. The first mark measures the idle path. */
  openChannels(marker: Uint8Array): void {
    this.hasChannels = true;
    this.#plainEnd = this.out.bytesSent + this.out.queuedBytes;
    this.#checkpoint.frames = this.framesSent;
    this.lines.push(...Array.from({ length: LINES }, () => new WriteBuffer(LINE_LAYOUT)));
    this.out.insert(marker);
    this.mark(true);
  }

  /** Moves slices to `out`. An end that `isDeaf` has stopped reading, so it must not wait for acknowledgements. */
  fill(isDeaf: boolean): void {
    for (let hasMoved = this.hasChannels; hasMoved && this.out.queuedBytes < MAX_BATCH_BYTES;) {
      const reliable = isDeaf || this.window.hasRoom("reliable"), lossy = isDeaf || this.window.hasRoom("lossy");
      hasMoved = false;
      for (let kind = LINES - 1; kind >= 0; kind--) {
        const { queuedBytes } = this.lines[kind];
        const mayGo = kind < LATEST ? reliable : lossy || (kind === LATEST && queuedBytes <= MAX_SLICE_BYTES);
        if (queuedBytes > 0 && mayGo && this.move(kind)) hasMoved = true;
      }
      this.mark(false);
      hasMoved &&= this.isWaiting;
    }
  }

  /** Counts the frames that need nothing more done. */
  settle(): void {
    if (!this.hasChannels) this.framesSettled = this.out.framesWritten;
    if (!this.hasChannels || this.out.queuedBytes > 0) return;
    const checkpoint = this.#checkpoint;
    while (this.framesSettled < this.framesSent && checkpoint.ends.every((end, kind) => this.delivered(kind) >= end)) {
      this.framesSettled = checkpoint.frames;
      checkpoint.frames = this.framesSent;
      this.lines.forEach((line, kind) => checkpoint.ends[kind] = line.bytesSent + line.queuedBytes);
    }
  }

  /** Frees the buffers that hold nothing, or all of them. */
  release(evenIfFull: boolean): void {
    for (const buffer of [this.out, ...this.lines]) if (evenIfFull || buffer.queuedBytes === 0) buffer.clear();
  }

  /** Sends some of a line, and says whether it could. */
  protected move(kind: number): boolean {
    const slice = this.lines[kind].peek(Math.min(MAX_SLICE_BYTES, this.window.size >> 2));
    scratch ??= new Uint8Array(1 + MAX_SLICE_BYTES);
    scratch[0] = kind;
    scratch.set(slice, 1);
    this.out.add(scratch.subarray(0, 1 + slice.length));
    this.lines[kind].settle(slice.length);
    this.window.add(kind < LATEST ? "reliable" : "lossy", slice.length + ENTRY_OVERHEAD_BYTES);
    return true;
  }

  /** How many bytes of a line need nothing more done, once `out` is written. */
  protected delivered(kind: number): number {
    return this.lines[kind].bytesSent;
  }

  protected undelivered(kind: number): number {
    const { queuedBytes, bytesSent } = this.lines[kind];
    return queuedBytes + bytesSent - this.delivered(kind);
  }

  protected mark(isWanted: boolean): void {
    const mark = this.window.takeMark(performance.now(), isWanted);
    if (mark) this.out.add(MARKS[mark]);
  }
}
