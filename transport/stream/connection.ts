import { TransportError } from "../../error/transport.ts";
import { quoted } from "../../internal/printable.ts";
import { Arena, EMPTY } from "../arena.ts";
import { BufferedConnection } from "../buffered_connection.ts";
import type { Frame } from "../connection.ts";
import { type ConnectionEnd, lost, silent, stalled, violation } from "../connection_end.ts";
import type { Limits, UpgradeRequest } from "../options.ts";
import {
  ACK,
  encodeName,
  END,
  LATEST,
  lineOf,
  LineReader,
  LINES,
  MARK,
  MAX_REASON_BYTES,
  NAMED,
  PING,
  PONG,
  prefixed,
} from "./channel_format.ts";
import { ChannelSink } from "./channel_sink.ts";
import { closeFrameOf, endOfClose } from "./close_codes.ts";
import { encodeFrame, MAX_CONTROL_BYTES, readUint, writeUint } from "./framing.ts";
import type { Pipe } from "./pipe.ts";
import { cancelPatient, runPatiently, writeSoon } from "./write_turns.ts";

/** A quiet peer is pinged at each check, so it has several chances to answer. */
const CHECKS_PER_TIMEOUT = 4;
/** Of more pings than this in one turn, only the last are answered. */
const MAX_UNSENT_CONTROLS = 16;
/** A message is copied out of a buffer that is this many times its size, so that its frames do not keep that alive. */
const MAX_WASTE = 8;

/** The connection port over a pipe. */
export class StreamConnection<Sink extends ChannelSink = ChannelSink> extends BufferedConnection<Sink> {
  readonly remoteAddress: string;
  readonly remotePort: number;
  override readonly isEncrypted: boolean;
  override readonly request: UpgradeRequest | undefined;

  protected readonly released: Promise<void>;
  readonly #pipe: Pipe;
  readonly #readers: LineReader[] = [];
  readonly #arena = new Arena();
  /** Whether the peer has opened channels. */
  #readsChannels = false;
  /** Framed pings and answers that wait for the next write. */
  readonly #controls: Uint8Array[] = [];
  /** What the peer has yet to be told, and was told last, of how far this end has read. */
  readonly #ack = { marks: 0, wasBehind: false };
  #unreadLossyFrames = 0;
  /** Whether a write is under way, or arranged for the end of this turn. */
  #isBusy = false;
  #timer: ReturnType<typeof setTimeout>;
  /** Counted in checks rather than read from a clock, so that a pause of this process is not blamed on the peer. */
  readonly #quiet = { progress: 0, bytesSent: 0, bytesReceived: 0, blockedMs: 0, silentMs: 0 };

  constructor(pipe: Pipe, limits: Limits, sink: Sink = new ChannelSink(pipe.framing, limits.maxQueuedBytes) as Sink) {
    super(limits, sink);
    ({ remoteAddress: this.remoteAddress, remotePort: this.remotePort } = pipe.peer);
    ({ isEncrypted: this.isEncrypted, request: this.request } = pipe.peer);
    this.#pipe = pipe;
    const checkMs = Math.ceil(Math.min(limits.idleTimeoutMs, limits.stallTimeoutMs) / CHECKS_PER_TIMEOUT);
    this.#timer = setInterval(() => this.#check(checkMs), checkMs);
    this.released = pipe.closed.then(() => {
      this.end(lost("the socket closed"));
      clearTimeout(this.#timer);
    });
    this.#ping(EMPTY);
    pipe.open({
      onBytes: (count) => void (this.bytesReceived += count),
      onFrame: (payload) => {
        if (this.ending) return;
        if (this.#readsChannels) this.readMessage(payload);
        else this.deliver({ channel: "schema", payload });
      },
      onMarker: () => {
        this.#readsChannels = true;
        this.openChannels();
      },
      onAnswer: (bytes) => this.#queueControl(bytes),
      onPong: (payload) => this.receivePong(payload),
      onEnd: (ending) => this.end(ending),
    });
  }

  override get hasChannels(): boolean {
    return this.sink.hasChannels;
  }

  override openChannels(): void {
    if (this.hasChannels || this.ending) return;
    this.sink.openChannels(this.#pipe.framing.marker?.() ?? EMPTY);
    this.onQueued();
  }

  /** Ends at once, to give the place to another peer. */
  evict(): void {
    this.fail(new TransportError("rejected", "The listener is full, and this connection had carried no frame"));
    this.abandon();
  }

  protected override get arrivingBytes(): number {
    const { framing, heldBytes = 0 } = this.#pipe;
    return this.ending
      ? 0
      : this.#readers.reduce((sum, line) => sum + line.framing.heldBytes, framing.heldBytes + heldBytes);
  }

  protected override checkChannel(channel: string): void {
    if (channel === "schema") return;
    if (this.hasChannels) return void (lineOf(channel) === NAMED && encodeName(channel));
    const remedy = "use rudp:// or quic://, or call openChannels if the peer is Cultwire";
    const message = `Cannot send on ${quoted(channel)}: plain TCP and WebSocket carry only "schema"; ${remedy}`;
    throw new TransportError("unsupported_channel", message);
  }

  protected sendPing(payload: Uint8Array): void {
    if (this.#ping(payload)) return;
    throw new TransportError(
      "unsupported_channel",
      "Cannot ping: this stream has no ping that the peer is known to answer",
    );
  }

  protected onQueued(): void {
    if (this.#isBusy) return;
    this.#isBusy = true;
    writeSoon(this.#write);
  }

  protected override deliver(frame: Frame): void {
    super.deliver(frame);
    if (this.isFull) this.#pipe.setPaused(true);
  }

  protected override takeFrame(): Frame | undefined {
    const frame = super.takeFrame();
    if (this.#unreadLossyFrames > 0 && frame && lineOf(frame.channel) >= LATEST) {
      if (--this.#unreadLossyFrames === 0 && this.#ack.wasBehind) this.onQueued();
    }
    return frame;
  }

  protected onRoom(): void {
    if (!this.ending) this.#pipe.setPaused(false);
  }

  protected onEnd(ending: ConnectionEnd): void {
    const { sink } = this, { isCut } = sink.out, farewell = this.takeControls();
    if (sink.isMarkerUnsent) farewell.unshift(this.#pipe.framing.marker?.() ?? EMPTY);
    if (this.hasChannels && !ending.byPeer) {
      const [code, reason] = closeFrameOf(ending, MAX_REASON_BYTES);
      farewell.push(this.frameOf(prefixed([END, code >> 8, code], reason)));
    }
    sink.release(true);
    this.#readers.length = 0;
    clearInterval(this.#timer);
    // A peer that has gone silent will not answer the goodbye either.
    this.#timer = setTimeout(() => this.abandon(), ending.error?.code === "timeout" ? 0 : this.limits.closeTimeoutMs);
    this.#pipe.finish(ending, isCut ? undefined : joined(farewell));
  }

  protected override abandon(): void {
    this.#pipe.destroy();
  }

  /** Takes a message of a stream with channels. It throws a `TransportError` if the message breaks the rules. */
  protected readMessage(message: Uint8Array): void {
    const kind = message[0], body = message.subarray(1);
    if (kind < LINES) this.readSlice(kind, body);
    else if (kind === MARK) {
      this.#ack.marks++;
      if (body.length > 0) runPatiently(this.#wake);
      else this.onQueued();
    } else if (kind === ACK && body.length === 5) {
      this.sink.window.acknowledge(readUint(body, 0, 4), body[4] !== 0, performance.now());
      this.sends.advance();
      if (this.sink.isWaiting) this.onQueued();
    } else if (kind === PING && body.length <= MAX_CONTROL_BYTES) {
      this.#queueControl(this.frameOf(prefixed([PONG], body)));
    } else if (kind === PONG) this.receivePong(body);
    else if (kind === END && body.length >= 2) {
      this.end(endOfClose(readUint(body, 0, 2), new TextDecoder().decode(body.subarray(2))));
    } else throw violation(`a message that is malformed, or of an unknown kind (${kind})`);
  }

  protected readSlice(kind: number, slice: Uint8Array): void {
    const reader = this.#readers[kind] ??= new LineReader(kind, this.maxFrameBytes, (channel, payload) => {
      if (kind >= LATEST) this.#unreadLossyFrames++;
      this.deliver({ channel, payload });
    });
    reader.read(slice.length * MAX_WASTE < slice.buffer.byteLength ? this.#arena.copy(slice) : slice);
  }

  protected frameOf(message: Uint8Array): Uint8Array {
    return encodeFrame(this.#pipe.framing, message);
  }

  protected get hasControls(): boolean {
    return this.#controls.length > 0;
  }

  /** The protocol's own frames, which go ahead of the lines. */
  protected takeControls(): Uint8Array[] {
    return this.#controls.splice(0);
  }

  #queueControl(bytes: Uint8Array): void {
    if (this.#controls.push(bytes) > MAX_UNSENT_CONTROLS) this.#controls.shift();
    this.onQueued();
  }

  /** Says whether the stream has a ping. */
  #ping(payload: Uint8Array): boolean {
    const bytes = this.hasChannels ? this.frameOf(prefixed([PING], payload)) : this.#pipe.framing.ping?.(payload);
    if (bytes) this.#queueControl(bytes);
    return bytes !== undefined;
  }

  readonly #wake = (): void => this.onQueued();

  readonly #write = (): void => {
    if (this.ending) return;
    const { sink } = this, { out } = sink;
    if (!out.isDraining) {
      // Only the marker may not be overtaken.
      if (this.hasControls) out.insert(joined(this.takeControls()), !this.hasChannels);
      this.#acknowledge();
      sink.fill(this.isFull);
    }
    if (out.queuedBytes === 0) return this.#afterWrite(false);
    const bytes = out.peek();
    this.#pipe.write(bytes, () => {
      if (this.ending) return;
      out.settle(bytes.length);
      this.#afterWrite(true);
    });
  };

  #afterWrite(hasWritten: boolean): void {
    const { sink } = this, ack = this.#ack;
    this.#isBusy = false;
    sink.settle();
    const isAckDue = ack.marks > 0 || (ack.wasBehind && this.#unreadLossyFrames === 0);
    if (hasWritten && (sink.queuedBytes > 0 || this.hasControls || isAckDue)) this.onQueued();
    this.sends.advance();
  }

  #acknowledge(): void {
    const ack = this.#ack, isBehind = this.#unreadLossyFrames > 0;
    if (ack.marks === 0 && (isBehind || !ack.wasBehind)) return;
    const message = Uint8Array.of(ACK, 0, 0, 0, 0, Number(isBehind));
    writeUint(message, 1, 4, ack.marks);
    this.sink.out.add(message);
    cancelPatient(this.#wake);
    ack.marks = 0;
    ack.wasBehind = isBehind;
  }

  #check(elapsedMs: number): void {
    const quiet = this.#quiet, { sink, limits, bytesReceived } = this, { progress, bytesSent } = sink;
    const hasSent = bytesSent > quiet.bytesSent, hasHeard = bytesReceived > quiet.bytesReceived;
    const isBlocked = sink.out.isDraining ? !hasSent : sink.isWaiting && progress === quiet.progress;
    Object.assign(quiet, { progress, bytesSent, bytesReceived });
    quiet.blockedMs = isBlocked ? quiet.blockedMs + elapsedMs : 0;
    // While this end does not read, or its pings cannot leave, silence says nothing about the peer.
    quiet.silentMs = hasHeard || this.isFull || sink.out.isDraining ? 0 : quiet.silentMs + elapsedMs;

    const isMidFrame = this.#pipe.framing.isMidFrame || this.#readers.some(({ framing }) => framing.isMidFrame);
    if (Math.max(quiet.blockedMs, isMidFrame ? quiet.silentMs : 0) > limits.stallTimeoutMs) {
      return this.fail(stalled(limits));
    }
    sink.release(false);
    const isWatched = (!hasSent || !hasHeard) && this.#ping(EMPTY);
    if (isWatched && quiet.silentMs >= limits.idleTimeoutMs) this.fail(silent(limits));
  }
}

function joined(parts: readonly Uint8Array[]): Uint8Array {
  return parts.reduce((all, next) => prefixed(all, next), EMPTY);
}
