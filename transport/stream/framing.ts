import { EMPTY } from "../arena.ts";
import type { ConnectionEnd } from "../connection_end.ts";

/** What a framing reports as it reads. */
export interface FramingEvents {
  /** A whole frame arrived. */
  onFrame(payload: Uint8Array): void;
  /** The peer has opened channels, so its later frames are messages of that format. */
  onMarker?(): void;
  /** The protocol itself has to answer with these bytes. A later answer may replace one that is still unsent. */
  onAnswer?(bytes: Uint8Array): void;
  /** The peer answered a ping. */
  onPong?(payload: Uint8Array): void;
  /** The peer said that it has finished. */
  onEnd(ending: ConnectionEnd): void;
}

/** How frames are laid end to end. */
export interface FrameLayout {
  /** How many bytes a payload of `size` takes in the stream. */
  measure(size: number): number;
  /** Writes a frame into `target` from `at`. */
  write(payload: Uint8Array, target: Uint8Array, at: number): void;
}

/** How one connection marks out frames in a stream of bytes. It has no socket and no clock. */
export interface Framing extends FrameLayout {
  /** Whether some of a frame has been read, and not all. */
  readonly isMidFrame: boolean;
  /** The memory that such a frame holds. */
  readonly heldBytes: number;
  /** Whether the peer's marker has been read. */
  readonly hasChannels: boolean;
  /** Takes the stream's next bytes, and may keep or change them. Throws a `TransportError` if they break the rules. */
  read(chunk: Uint8Array, events: FramingEvents): void;
  /** Bytes that open channels, and that no other peer ever sends. */
  marker?(): Uint8Array;
  /** Bytes that make the peer answer, where the protocol has any and the peer is known to understand them. */
  ping?(payload: Uint8Array): Uint8Array | undefined;
  /** Bytes that tell the peer how the connection ended, where the protocol has any. They are then required of it too. */
  goodbye?(ending: ConnectionEnd): Uint8Array;
}

/** The marker on a WebSocket is this text message. A hello lists it too. */
export const CHANNELS_TEXT = "cultwire.channels.v1";
/** The largest message of a stream with channels: a slice and its kind. */
export const MAX_MESSAGE_BYTES = 2 ** 16 + 1;
/** The largest body of a ping or of a WebSocket's close. */
export const MAX_CONTROL_BYTES = 125;

const FIRST_ALLOCATION_BYTES = 2 ** 14;
const GROWTH = 16;

const runtime = globalThis as { Buffer?: { allocUnsafeSlow(size: number): Uint8Array } };

/** Memory that the caller will overwrite, so it is not cleared first where the runtime allows that. */
export function allocateUncleared(size: number): Uint8Array {
  return runtime.Buffer ? new Uint8Array(runtime.Buffer.allocUnsafeSlow(size).buffer, 0, size) : new Uint8Array(size);
}

/** One frame, by itself. */
export function encodeFrame(layout: FrameLayout, payload: Uint8Array): Uint8Array {
  const bytes = new Uint8Array(layout.measure(payload.length));
  layout.write(payload, bytes, 0);
  return bytes;
}

/** Finds the headers and bodies in a stream, wherever its chunks happen to end. */
export abstract class HeaderedFraming {
  hasChannels = false;
  protected maxFrameBytes: number;
  /** The size of the body whose header was read last. */
  protected bodyBytes = 0;
  /** Set to ignore the rest of the stream. */
  protected isFinished = false;
  #partialHeader = EMPTY;
  #partialBody: Uint8Array | undefined;
  #filled = 0;

  constructor(maxFrameBytes: number) {
    this.maxFrameBytes = maxFrameBytes;
  }

  get heldBytes(): number {
    return this.#partialBody?.length ?? 0;
  }

  get isMidFrame(): boolean {
    return this.#partialHeader.length > 0 || this.#partialBody !== undefined;
  }

  read(chunk: Uint8Array, events: FramingEvents): void {
    if (this.#partialHeader.length > 0) {
      const joined = new Uint8Array(this.#partialHeader.length + chunk.length);
      joined.set(this.#partialHeader);
      joined.set(chunk, this.#partialHeader.length);
      chunk = joined;
      this.#partialHeader = EMPTY;
    }
    const { buffer, byteOffset, length } = chunk;
    let at = this.#partialBody ? this.#fill(chunk, events) : 0;
    while (at < length && !this.isFinished) {
      const start = this.readHeader(chunk, at);
      if (start === undefined) {
        this.#partialHeader = Uint8Array.from(chunk.subarray(at));
        return;
      }
      at = start + this.bodyBytes;
      if (at > length) return void this.#fill(chunk.subarray(start), events);
      const body = new Uint8Array(buffer, byteOffset + start, this.bodyBytes);
      this.decode?.(body, 0);
      this.readBody(body, events);
    }
  }

  protected readMarker(events: FramingEvents): void {
    this.hasChannels = true;
    this.maxFrameBytes = MAX_MESSAGE_BYTES;
    events.onMarker?.();
  }

  /** Sets `bodyBytes` and returns where the body starts; or returns undefined if `chunk` ends within the header. */
  protected abstract readHeader(chunk: Uint8Array, at: number): number | undefined;
  /** Changes in place a piece that lies `offset` bytes into the body, while it is still in the processor's cache. */
  protected decode?(piece: Uint8Array, offset: number): void;
  protected abstract readBody(body: Uint8Array, events: FramingEvents): void;

  /** Returns how many bytes belonged to the body. Memory follows the bytes that came, not those that were promised. */
  #fill(bytes: Uint8Array, events: FramingEvents): number {
    const count = Math.min(bytes.length, this.bodyBytes - this.#filled), needed = this.#filled + count;
    let body = this.#partialBody ?? EMPTY;
    if (needed > body.length) {
      let capacity = this.bodyBytes;
      while (capacity > Math.max(FIRST_ALLOCATION_BYTES, needed * GROWTH)) capacity = Math.ceil(capacity / GROWTH);
      const grown = allocateUncleared(capacity);
      grown.set(body.subarray(0, this.#filled));
      body = grown;
    }
    const piece = new Uint8Array(bytes.buffer, bytes.byteOffset, count);
    this.decode?.(piece, this.#filled);
    body.set(piece, this.#filled);
    const isWhole = needed === this.bodyBytes;
    this.#partialBody = isWhole ? undefined : body;
    this.#filled = isWhole ? 0 : needed;
    if (isWhole) this.readBody(body, events);
    return count;
  }
}

/** Reads a big-endian unsigned integer of `size` bytes. Past 2^53 it is only approximate. */
export function readUint(bytes: Uint8Array, at: number, size: number): number {
  let value = 0;
  for (const end = at + size; at < end; at++) value = value * 256 + bytes[at];
  return value;
}

/** Writes `value`, which is below 2^32, as a big-endian integer of `size` bytes. */
export function writeUint(bytes: Uint8Array, at: number, size: number, value: number): void {
  for (let index = at + size - 1; index >= at; index--, value >>>= 8) bytes[index] = value;
}
