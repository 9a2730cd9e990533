import { Arena, EMPTY } from "../arena.ts";
import { type ConnectionEnd, frameTooLarge, violation } from "../connection_end.ts";
import { closeFrameOf, endOfClose, INVALID_DATA, isSendableCode, NORMAL, UNSUPPORTED_DATA } from "./close_codes.ts";
import {
  CHANNELS_TEXT,
  type Framing,
  type FramingEvents,
  HeaderedFraming,
  MAX_CONTROL_BYTES,
  readUint,
  writeUint,
} from "./framing.ts";
import { advanceMask, applyMask, copyMasked, randomMask } from "./websocket_mask.ts";

const CONTINUATION = 0, TEXT = 1, BINARY = 2, CLOSE = 8, PING = 9, PONG = 10;
const FINAL = 0x80, RESERVED = 0x70, MASKED = 0x80;
const MASK_BYTES = 4;
/** Past this, messages are copied out of their chunks: a tiny one must not keep a large chunk of other frames alive. */
const MAX_UNUSUAL_FRAMES = 256;

/** RFC 6455 frames: each payload is one binary message. */
export class WebSocketFraming extends HeaderedFraming implements Framing {
  readonly #isClient: boolean;
  readonly #arena = new Arena();
  /** The first byte and the mask of the header that was read last. */
  #flags = 0;
  #mask = 0;
  /** The start of a message that came in several frames. */
  #message: Uint8Array | undefined;
  #messageBytes = 0;
  /** The code to close with, where what the peer sent decides it. */
  #closeCode: number | undefined;
  /** CultLib's Kotlin client never answers a ping, and takes one for a missing reply. So a client has to ping first. */
  #mayPing: boolean;
  #unusualFrames = 0;

  /** `isBrowser` describes the client, when this end is the server. */
  constructor(role: "client" | "server", maxFrameBytes: number, isBrowser: boolean = false) {
    super(maxFrameBytes);
    this.#isClient = role === "client";
    this.#mayPing = this.#isClient || isBrowser;
  }

  override get heldBytes(): number {
    return super.heldBytes + (this.#message?.length ?? 0);
  }

  override get isMidFrame(): boolean {
    return super.isMidFrame || this.#message !== undefined;
  }

  measure(size: number): number {
    return 2 + lengthBytes(size) + (this.#isClient ? MASK_BYTES : 0) + size;
  }

  write(payload: Uint8Array, target: Uint8Array, at: number, opcode: number = BINARY): void {
    const size = payload.length, extra = lengthBytes(size);
    target[at++] = FINAL | opcode;
    target[at++] = (this.#isClient ? MASKED : 0) | (extra === 0 ? size : extra === 2 ? 126 : 127);
    writeUint(target, at, extra, size);
    at += extra;
    if (!this.#isClient) return target.set(payload, at);
    const mask = randomMask();
    writeUint(target, at, MASK_BYTES, mask);
    copyMasked(payload, target, at + MASK_BYTES, mask);
  }

  marker(): Uint8Array {
    return this.#control(TEXT, new TextEncoder().encode(CHANNELS_TEXT));
  }

  ping(payload: Uint8Array): Uint8Array | undefined {
    return this.#mayPing ? this.#control(PING, payload) : undefined;
  }

  goodbye(ending: ConnectionEnd): Uint8Array {
    const [own, reason] = closeFrameOf(ending, MAX_CONTROL_BYTES - 2), code = this.#closeCode ?? own;
    return this.#control(CLOSE, Uint8Array.of(code >> 8, code, ...reason));
  }

  protected readHeader(chunk: Uint8Array, at: number): number | undefined {
    if (at + 2 > chunk.length) return undefined;
    const flags = chunk[at], isMasked = chunk[at + 1] >= MASKED, short = chunk[at + 1] & ~MASKED;
    const extra = short < 126 ? 0 : short === 126 ? 2 : 8;
    const start = at + 2 + extra + (isMasked ? MASK_BYTES : 0);
    if (start > chunk.length) return undefined;
    const size = extra === 0 ? short : readUint(chunk, at + 2, extra);
    if (isMasked === this.#isClient) throw violation(isMasked ? "a masked frame" : "an unmasked frame");
    if (flags !== (FINAL | BINARY) || this.#message) this.#checkUnusual(flags, size);
    if (!(flags & (CLOSE | TEXT)) && this.#messageBytes + size > this.maxFrameBytes) {
      throw frameTooLarge("receive", this.#messageBytes + size, this.maxFrameBytes);
    }
    this.#flags = flags;
    this.#mask = isMasked ? readUint(chunk, start - MASK_BYTES, MASK_BYTES) | 0 : 0;
    this.bodyBytes = size;
    return start;
  }

  protected override decode(piece: Uint8Array, offset: number): void {
    if (this.#mask !== 0) applyMask(piece, 0, piece.length, advanceMask(this.#mask, offset));
  }

  protected readBody(body: Uint8Array, events: FramingEvents): void {
    switch (this.#flags) {
      case FINAL | BINARY:
        return events.onFrame(this.#unusualFrames > MAX_UNUSUAL_FRAMES ? this.#arena.copy(body) : body);
      case FINAL | PING:
        this.#mayPing = true;
        return events.onAnswer?.(this.#control(PONG, body));
      case FINAL | PONG:
        return events.onPong?.(body);
      case FINAL | TEXT:
        return new TextDecoder().decode(body) === CHANNELS_TEXT ? this.readMarker(events) : this.#refuseText();
      case FINAL | CLOSE:
        this.isFinished = true;
        return events.onEnd(this.#readClose(body));
      default:
        return this.#join(body, events);
    }
  }

  #checkUnusual(flags: number, size: number): void {
    const opcode = flags & ~FINAL;
    this.#unusualFrames++;
    if (flags & RESERVED) throw violation("a frame of an extension that was not agreed");
    if (opcode === TEXT) {
      if (flags !== (FINAL | TEXT) || size !== CHANNELS_TEXT.length || this.#message) this.#refuseText();
    } else if (opcode >= CLOSE && opcode <= PONG) {
      if (!(flags & FINAL) || size > MAX_CONTROL_BYTES) throw violation("a control frame that is split or too long");
    } else if (opcode !== (this.#message ? CONTINUATION : BINARY)) throw violation(`an unexpected opcode (${opcode})`);
  }

  #refuseText(): never {
    this.#closeCode = UNSUPPORTED_DATA;
    throw violation("a text message, and CultNet's are binary");
  }

  #readClose(body: Uint8Array): ConnectionEnd {
    const closeCode = body.length > 0 ? readUint(body, 0, 2) : NORMAL;
    if (body.length === 1 || !isSendableCode(closeCode)) throw violation("a close code that does not exist");
    try {
      const reason = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(body.subarray(2));
      return endOfClose(this.#closeCode = closeCode, reason);
    } catch {
      this.#closeCode = INVALID_DATA;
      throw violation("a close reason that is not UTF-8");
    }
  }

  #join(piece: Uint8Array, events: FramingEvents): void {
    let message = this.#message ?? EMPTY;
    const size = this.#messageBytes + piece.length, isLast = this.#flags >= FINAL;
    if (size > message.length) {
      const grown = new Uint8Array(isLast ? size : Math.min(2 * size, this.maxFrameBytes));
      grown.set(message);
      message = grown;
    }
    message.set(piece, this.#messageBytes);
    this.#message = isLast ? undefined : message;
    this.#messageBytes = isLast ? 0 : size;
    if (isLast) events.onFrame(message.subarray(0, size));
  }

  #control(opcode: number, body: Uint8Array): Uint8Array {
    const frame = new Uint8Array(this.measure(body.length));
    this.write(body, frame, 0, opcode);
    return frame;
  }
}

function lengthBytes(size: number): number {
  return size < 126 ? 0 : size < 2 ** 16 ? 2 : 8;
}
