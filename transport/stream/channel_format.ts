/**
 * What two Cultwire ends send once a stream has channels. Each frame of the stream is then a message whose first byte
 * is its kind. A channel is a line of bytes that holds frames behind their lengths, and a message may carry any slice
 * of one, so that a large frame holds up no other channel.
 */

import { TransportError } from "../../error/transport.ts";
import { frameTooLarge, violation } from "../connection_end.ts";
import { type FrameLayout, type FramingEvents, HeaderedFraming, readUint, writeUint } from "./framing.ts";

/** The channels that have lines of their own, by kind. All others share the line `NAMED`. */
export const CHANNELS: readonly string[] = ["schema", "media", "latest", "realtime"];
export const SCHEMA = 0, MEDIA = 1, LATEST = 2, REALTIME = 3, NAMED = 4, LINES = 5;
export const MARK = 16, ACK = 17, PING = 18, PONG = 19, END = 20;

export const MAX_SLICE_BYTES = 2 ** 16;
export const MAX_REASON_BYTES = 1024;
/** As on RUDP. */
const MAX_NAME_BYTES = 219;

/** The line of a channel. */
export function lineOf(channel: string): number {
  const line = CHANNELS.indexOf(channel);
  return line < 0 ? NAMED : line;
}

/** `body` behind some bytes. */
export function prefixed(prefix: ArrayLike<number>, body: Uint8Array): Uint8Array {
  const bytes = new Uint8Array(prefix.length + body.length);
  bytes.set(prefix);
  bytes.set(body, prefix.length);
  return bytes;
}

/** What goes before a payload on the line `NAMED`. It throws if the name is too long. */
export function encodeName(channel: string): Uint8Array {
  const name = new TextEncoder().encode(channel);
  if (name.length <= MAX_NAME_BYTES) return prefixed([name.length], name);
  const facts = { option: "channel", size: name.length, limit: MAX_NAME_BYTES };
  throw new TransportError("invalid_argument", `Cannot send: a channel's name has at most ${facts.limit} bytes`, facts);
}

/** Frames behind QUIC's variable-length integers, whose top two bits say whether they take 1, 2, 4 or 8 bytes. */
export class VarintFraming extends HeaderedFraming implements FrameLayout {
  measure(size: number): number {
    return (1 << widthOf(size)) + size;
  }

  write(payload: Uint8Array, target: Uint8Array, at: number): void {
    const width = widthOf(payload.length);
    writeUint(target, at, 1 << width, payload.length);
    target[at] |= width << 6;
    target.set(payload, at + (1 << width));
  }

  /** Where the frame that starts at `at` ends. */
  static endOf(bytes: Uint8Array, at: number): number {
    const count = 1 << (bytes[at] >> 6);
    return at + count + (bytes[at] & 63) * 256 ** (count - 1) + readUint(bytes, at + 1, count - 1);
  }

  protected readHeader(chunk: Uint8Array, at: number): number | undefined {
    const first = chunk[at], start = at + (1 << (first >> 6));
    if (start > chunk.length) return undefined;
    const size = this.bodyBytes = first < 64 ? first : VarintFraming.endOf(chunk, at) - start;
    if (size > this.maxFrameBytes) throw frameTooLarge("receive", size, this.maxFrameBytes);
    return start;
  }

  protected readBody(body: Uint8Array, events: FramingEvents): void {
    events.onFrame(body);
  }
}

function widthOf(size: number): number {
  return size < 2 ** 6 ? 0 : size < 2 ** 14 ? 1 : size < 2 ** 30 ? 2 : 3;
}

/** Puts the frames of one line together from its slices. */
export class LineReader {
  readonly framing: VarintFraming;
  readonly #events: FramingEvents;

  constructor(line: number, maxFrameBytes: number, deliver: (channel: string, payload: Uint8Array) => void) {
    const channel = CHANNELS[line];
    const readNamed = (bytes: Uint8Array): void => {
      const start = 1 + bytes[0], size = bytes.length - start;
      if (!(size >= 0)) throw violation("half the name of a channel");
      if (size > maxFrameBytes) throw frameTooLarge("receive", size, maxFrameBytes);
      deliver(new TextDecoder().decode(bytes.subarray(1, start)), bytes.subarray(start));
    };
    this.framing = new VarintFraming(maxFrameBytes + (line === NAMED ? 1 + MAX_NAME_BYTES : 0));
    this.#events = { onFrame: line === NAMED ? readNamed : (payload) => deliver(channel, payload), onEnd(): void {} };
  }

  read(slice: Uint8Array): void {
    this.framing.read(slice, this.#events);
  }
}
