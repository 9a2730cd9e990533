/** Realtime messages: their declaration and their frames. */

import { type Codec, shapeOf } from "../cache/codec/create.ts";
import { CodecError } from "../cache/codec/error.ts";
import { frameTooLarge } from "../transport/connection_end.ts";
import { checkOptions, checkValue, invalidOption, is } from "../internal/options.ts";

/** Options of {@linkcode defineMessage}. */
export interface MessageDelivery<T> {
  /**
   * `reliable` messages all arrive, in order with each other and with calls, unless the link is lost. `unreliable` ones
   * may be lost or reordered. Of `latest` ones, a peer gets the newest for each key, and never an older after a newer.
   *
   * @default {"reliable"}
   */
  readonly delivery?: "reliable" | "unreliable" | "latest";
  /** For `latest`, what a value is about, such as an entity's id. Without it, all values replace one another. */
  readonly key?: (value: T) => string | number | bigint;
}

/** A kind of message that either end of a connection can emit. It is never stored. */
export interface MessageType<T> extends Required<MessageDelivery<T>> {
  /** The name, which both ends use. */
  readonly name: string;
  /** What stands for the name on the wire. */
  readonly id: number;
  /** Reads and writes the values. */
  readonly codec: Codec<T>;
}

/** What both hellos list, and the `messageId` of a refusal of a realtime message. */
export const REALTIME = "cultwire.realtime.v0";

/** A byte that starts no MessagePack value, and so no CultNet message. */
const MARK = 0xc1;
const MAX_VALUE_BYTES = 256 * 1024;
/** Values share a frame up to a size that fits one datagram. */
const SHARED_FRAME_BYTES = 1090;
/** A frame this near to full is padded, since Linux sends a run of datagrams as one only if their sizes are equal. */
const MAX_PADDING_BYTES = 32;
const MAX_HEADER_BYTES = 16;

/**
 * Declares a realtime message, for `emit`, `on` and `broadcast`.
 *
 * @example
 * ```ts
 * import { c, defineMessage, dial, memoryStore, openCache, serve } from "@cultwire/core";
 *
 * const Chat = defineMessage("demo.chat", c.string);
 * await using cache = await openCache(memoryStore(), { documents: [] });
 * await using server = await serve(cache);
 * server.on(Chat, (text) => server.broadcast(Chat, text.toUpperCase()));
 *
 * await using client = await dial(server.urls[0]);
 * const heard = new Promise((resolve) => client.on(Chat, resolve));
 * await client.emit(Chat, "hello");
 * console.log(await heard); // HELLO
 * ```
 */
export function defineMessage<T>(name: string, codec: Codec<T>, options: MessageDelivery<T> = {}): MessageType<T> {
  shapeOf(codec, checkValue("name", name, is.text));
  checkOptions(options, "define a message", {
    delivery: is.oneOf("reliable", "unreliable", "latest"),
    key: is.function,
  });
  const { delivery = "reliable", key = () => 0 } = options;
  if (options.key && delivery !== "latest") throw invalidOption("key", 'left out unless delivery is "latest"');
  return { name, id: hashOf(name), codec, delivery, key };
}

/** Refuses anything that {@linkcode defineMessage} did not make. */
export function checkMessageType(type: { readonly delivery: string }): void {
  if (!type?.delivery) throw invalidOption("message", "a type made by defineMessage");
}

/** The 32-bit FNV-1a hash of some text's UTF-8. */
export function hashOf(text: string): number {
  return new TextEncoder().encode(text).reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5) >>> 0;
}

/** One encoded value. */
export interface Emitted {
  readonly id: number;
  /** The type and the key of a `latest` value. */
  readonly subject: string | undefined;
  /** Higher for a later `latest` value, and 0 for any other. */
  readonly round: number;
  readonly bytes: Uint8Array;
}

/** Encodes a value, once for all who will be sent it. */
export function encodeEmitted<T>(type: MessageType<T>, value: T, round: number): Emitted {
  checkMessageType(type);
  const { id, codec, delivery, key } = type, bytes = codec.encode(value);
  if (bytes.length > MAX_VALUE_BYTES) throw frameTooLarge("send", bytes.length, MAX_VALUE_BYTES);
  if (bytes.length === 0) throw invalidOption("codec", "one that writes at least one byte");
  if (delivery !== "latest") return { id, subject: undefined, round: 0, bytes };
  return { id, subject: `${id} ${checkValue("key", key(value), KEY)}`, round, bytes };
}

const KEY = {
  must: "a function that gives a string or a number",
  accepts: (key: unknown) => KEY_TYPES.has(typeof key),
};
const KEY_TYPES = new Set(["string", "number", "bigint"]);

/** Whether a frame holds realtime messages. */
export function isRealtimeFrame(frame: Uint8Array): boolean {
  return frame[0] === MARK;
}

/**
 * Frames of the mark, the id in four bytes and the round, then each value after its length. Numbers are LEB128, and a
 * length of 0 is padding.
 */
export function packFrames(values: readonly Emitted[]): Uint8Array[] {
  const frames: Uint8Array[] = [];
  for (let start = 0, end; start < values.length; start = end) {
    const { id, round } = values[start];
    let size = 5 + widthOf(round) + packedSize(values[start]);
    for (end = start + 1; end < values.length; end++) {
      const next = values[end], added = packedSize(next);
      if (next.id !== id || next.round !== round || size + added > SHARED_FRAME_BYTES) break;
      size += added;
    }
    const isPadded = end < values.length && size > SHARED_FRAME_BYTES - MAX_PADDING_BYTES;
    const frame = new Uint8Array(isPadded ? Math.max(size, SHARED_FRAME_BYTES) : size);
    frame.set([MARK, id >>> 24, id >>> 16, id >>> 8, id]);
    let at = writeNumber(frame, 5, round);
    for (let index = start; index < end; index++) {
      const { bytes } = values[index];
      frame.set(bytes, at = writeNumber(frame, at, bytes.length));
      at += bytes.length;
    }
    frames.push(frame);
  }
  return frames;
}

function packedSize({ bytes }: Emitted): number {
  return widthOf(bytes.length) + bytes.length;
}

function widthOf(number: number): number {
  return number > 127 ? 1 + widthOf(Math.floor(number / 128)) : 1;
}

function writeNumber(frame: Uint8Array, at: number, number: number): number {
  for (; number > 127; number = Math.floor(number / 128)) frame[at++] = number % 128 + 128;
  frame[at] = number;
  return at + 1;
}

/** Takes a frame apart. The values are views of it. */
export function unpackFrame(frame: Uint8Array): { id: number; round: number; values: Uint8Array[] } {
  let at = 5;
  function readNumber(): number {
    for (let number = 0, scale = 1; at < frame.length && scale < 2 ** 53; scale *= 128) {
      number += frame[at] % 128 * scale;
      if (frame[at++] < 128) return number;
    }
    throw malformed(at);
  }
  const round = readNumber(), values: Uint8Array[] = [];
  while (at < frame.length) {
    const length = readNumber(), limit = values.length === 0 ? MAX_VALUE_BYTES + MAX_HEADER_BYTES : SHARED_FRAME_BYTES;
    if (at + length > frame.length || frame.length > limit) throw malformed(at);
    if (length > 0) values.push(frame.subarray(at, at += length));
  }
  return { id: (frame[1] << 24 | frame[2] << 16 | frame[3] << 8 | frame[4]) >>> 0, round, values };
}

function malformed(offset: number): CodecError {
  const facts = { code: "invalid_value", expected: "lengths that fit the frame", found: "others", offset } as const;
  return new CodecError("decode", "a realtime frame", facts);
}
