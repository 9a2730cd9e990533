import { frameTooLarge } from "../connection_end.ts";
import { type Framing, type FramingEvents, HeaderedFraming, readUint, writeUint } from "./framing.ts";

const PREFIX_BYTES = 4;
/** A length that no frame can have. */
const CHANNELS_MARKER = 0xc1_43_57_01;

/** `cultnet.transport.tcp_framed.v0`: each payload follows its length, as a big-endian 32-bit integer. */
export class TcpFraming extends HeaderedFraming implements Framing {
  #isMarker = false;

  measure(size: number): number {
    return PREFIX_BYTES + size;
  }

  write(payload: Uint8Array, target: Uint8Array, at: number): void {
    writeUint(target, at, PREFIX_BYTES, payload.length);
    target.set(payload, at + PREFIX_BYTES);
  }

  marker(): Uint8Array {
    const bytes = new Uint8Array(PREFIX_BYTES);
    writeUint(bytes, 0, PREFIX_BYTES, CHANNELS_MARKER);
    return bytes;
  }

  protected readHeader(chunk: Uint8Array, at: number): number | undefined {
    if (at + PREFIX_BYTES > chunk.length) return undefined;
    const size = readUint(chunk, at, PREFIX_BYTES);
    this.#isMarker = size === CHANNELS_MARKER && !this.hasChannels;
    this.bodyBytes = this.#isMarker ? 0 : size;
    if (this.bodyBytes > this.maxFrameBytes) throw frameTooLarge("receive", size, this.maxFrameBytes);
    return at + PREFIX_BYTES;
  }

  protected readBody(body: Uint8Array, events: FramingEvents): void {
    if (this.#isMarker) this.readMarker(events);
    else events.onFrame(body);
  }
}
