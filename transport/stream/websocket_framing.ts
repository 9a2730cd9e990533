import { TransportError, type TransportErrorCode } from "../../error/transport.ts";
import { Arena, EMPTY } from "../arena.ts";
import { type Framing, type FramingEvents, HeaderedFraming, readUint, writeUint } from "./framing.ts";
import { type ConnectionEnd, frameTooLarge } from "../connection_end.ts";
import { advanceMask, applyMask, copyMasked, randomMask } from "./websocket_mask.ts";

const CONTINUATION = 0, TEXT = 1, BINARY = 2, CLOSE = 8, PING = 9, PONG = 10;
const FINAL = 0x80, RESERVED = 0x70, MASKED = 0x80;
const MAX_CONTROL_BYTES = 125;
const MASK_BYTES = 4;
/** Past this, messages are copied out of their chunks: a tiny one must not keep a large chunk of other frames alive. */
const MAX_UNUSUAL_FRAMES = 256;

const NORMAL = 1000, GOING_AWAY = 1001, UNSUPPORTED_DATA = 1003, INVALID_DATA = 1007, INTERNAL_ERROR = 1011;
/** RFC 6455 leaves the codes from 3000 to applications, and those from 4000 to private agreement. */
const FIRST_APPLICATION_CODE = 3000;
const FAILURES: readonly (readonly [closeCode: number, code: TransportErrorCode])[] = [
  [1002, "protocol_violation"],
  [UNSUPPORTED_DATA, "protocol_violation"],
  [INVALID_DATA, "protocol_violation"],
  [1008, "rejected"],
  [1009, "frame_too_large"],
];

/** RFC 6455 frames: each payload is one binary message. */
export class WebSocketFraming extends HeaderedFraming implements Framing {
  readonly #isClient: boolean;
  readonly #maxFrameBytes: number;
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
    super();
    this.#isClient = role === "client";
    this.#mayPing = this.#isClient || isBrowser;
    this.#maxFrameBytes = maxFrameBytes;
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

  ping(): Uint8Array | undefined {
    return this.#mayPing ? this.#control(PING, EMPTY) : undefined;
  }

  goodbye({ byPeer, reason, error }: ConnectionEnd): Uint8Array {
    const failure = error && (FAILURES.find(([, code]) => code === error.code)?.[0] ?? INTERNAL_ERROR);
    const body = new Uint8Array(MAX_CONTROL_BYTES);
    writeUint(body, 0, 2, this.#closeCode ?? failure ?? NORMAL);
    const { written } = new TextEncoder().encodeInto(byPeer ? "" : error?.code ?? reason, body.subarray(2));
    return this.#control(CLOSE, body.subarray(0, 2 + written));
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
    if (!(flags & CLOSE) && this.#messageBytes + size > this.#maxFrameBytes) {
      throw frameTooLarge("receive", this.#messageBytes + size, this.#maxFrameBytes);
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
        return events.onAnswer(this.#control(PONG, body));
      case FINAL | PONG:
        return;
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
      this.#closeCode = UNSUPPORTED_DATA;
      throw violation("a text message, and CultNet's are binary");
    }
    if (opcode >= CLOSE && opcode <= PONG) {
      if (!(flags & FINAL) || size > MAX_CONTROL_BYTES) throw violation("a control frame that is split or too long");
    } else if (opcode !== (this.#message ? CONTINUATION : BINARY)) throw violation(`an unexpected opcode (${opcode})`);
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
      const grown = new Uint8Array(isLast ? size : Math.min(2 * size, this.#maxFrameBytes));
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

function violation(what: string): TransportError {
  return new TransportError("protocol_violation", `Connection lost: the peer sent ${what}`);
}

/** 1004 is reserved, and 1005, 1006 and 1015 only report what did not come in a frame. */
function isSendableCode(code: number): boolean {
  return code >= NORMAL && code <= 1003 || code >= 1007 && code <= 1014 ||
    code >= FIRST_APPLICATION_CODE && code < 5000;
}

function endOfClose(closeCode: number, reason: string): ConnectionEnd {
  if (closeCode === NORMAL || closeCode === GOING_AWAY || closeCode >= FIRST_APPLICATION_CODE) {
    return { byPeer: true, reason };
  }
  const code = FAILURES.find(([known]) => known === closeCode)?.[1] ?? "connection_lost";
  const message = `The peer ended the connection with code ${closeCode}`;
  return { byPeer: true, reason, error: new TransportError(code, message, { peerReason: reason }) };
}
