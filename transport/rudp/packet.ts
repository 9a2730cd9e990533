import { TransportError } from "../../error/transport.ts";
import { Arena, EMPTY } from "../arena.ts";
import type { Limits } from "../options.ts";

/** What a packet is for. */
export type RudpPacketType = "connect" | "accept" | "data" | "ack" | "ping" | "pong" | "disconnect";

/** One `cultnet.transport.rudp.v0` packet. Numbers are unsigned: 16 bits for the fragment fields, otherwise 32. */
export interface RudpPacket {
  /** What the packet is for. */
  type: RudpPacketType;
  /** Whether it is resent until acknowledged. */
  reliable: boolean;
  /** Whether its frame waits for every earlier reliable packet. */
  ordered: boolean;
  /** Whether its frame is dropped once a newer one on the channel has been delivered. */
  sequenced: boolean;
  /** The service's id. */
  connectionId: number;
  /** Its number in the reliable space, or its channel's counter if sequenced, or else 0. */
  sequence: number;
  /** A reliable sequence that the sender has received, usually the highest; 0 if none. */
  ack: number;
  /** Bit `i` says that `ack - 1 - i` has been received too. */
  ackMask: number;
  /** The fragmented frame that it belongs to; 0 if it is a whole frame. */
  fragmentId: number;
  /** Its place in that frame, from 0. On an Ack of the fast mode, how many datagrams the sender's socket holds. */
  fragmentIndex: number;
  /** The number of fragments in that frame; 0 if it is a whole frame. */
  fragmentCount: number;
  /** The channel's name, at most 219 bytes of UTF-8. */
  channel: string;
  /** The bytes carried. */
  payload: Uint8Array;
  /** On a Connect, that the fast mode is offered; on an Accept, that it is agreed. */
  fastMode?: boolean;
  /** Fast mode only: the payload is several frames, each after its 16-bit length. On a Pong, that slices are joined. */
  bundled?: boolean;
  /** Fast mode only: every sequence below those that the mask covers has been received too. */
  cumulative?: boolean;
  /** Fast mode only: another reliable packet is right behind this one, so its acknowledgement may wait. */
  moreFollows?: boolean;
}

/** All of a packet but its payload. */
export type RudpHeader = Omit<RudpPacket, "payload">;

/** How many sequences below `ack` the mask covers. */
export const ACK_MASK_BITS = 32;
/** The most fragments in a frame, and the highest fragment id. */
export const MAX_FRAGMENTS = 0xffff;
/** The last sequence that may be sent; nothing wraps. */
export const MAX_SEQUENCE = 0xfffffffe;
/** The size of the length before each frame in a bundle. */
export const BUNDLE_LENGTH_BYTES = 2;

/** The size of the header before the channel name. */
const FIXED_HEADER_BYTES = 36;
const MAGIC = 0x434e5230; // "CNR0"
const VERSION = 0;
const TYPES: readonly RudpPacketType[] = ["connect", "accept", "data", "ack", "ping", "pong", "disconnect"];
const RELIABLE = 1, ORDERED = 2, SEQUENCED = 4, FRAGMENTED = 8;
const BUNDLED = 0x20, CUMULATIVE = 0x40, MORE_FOLLOWS = 0x80;
/** In the byte that v0 reserves, which upstream ignores and never echoes. */
const FAST_MODE_MARK = 0x46; // "F"
/** The whole header's length has to fit in one byte. */
const MAX_CHANNEL_BYTES = 0xff - FIXED_HEADER_BYTES;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
/** Nearly every packet names one of these, so they skip the text codec. */
const COMMON_CHANNELS = ["schema", "control", "media", "latest", "realtime"]
  .map((name) => ({ name, bytes: encoder.encode(name) }));
const datagrams = new Arena(65536);

/**
 * Encodes a packet as one datagram, which is a view into a buffer shared with others.
 *
 * @throws {TransportError} `invalid_argument` if the channel name is too long.
 */
export function encodeRudpPacket(packet: RudpPacket): Uint8Array {
  const headerBytes = headerBytesOf(packet.channel);
  const bytes = datagrams.allocate(headerBytes + packet.payload.length);
  bytes.set(packet.payload, headerBytes);
  return encodeHeader(packet, bytes);
}

/** Writes the header before a payload that is already in `bytes`, and returns those. */
export function encodeHeader(packet: RudpHeader, bytes: Uint8Array): Uint8Array {
  const channel = encodeChannel(packet.channel);
  writeUint32(bytes, 0, MAGIC);
  bytes[4] = VERSION;
  bytes[5] = TYPES.indexOf(packet.type) + 1;
  bytes[6] = (packet.reliable ? RELIABLE : 0) | (packet.ordered ? ORDERED : 0) | (packet.sequenced ? SEQUENCED : 0) |
    (packet.fragmentCount > 0 ? FRAGMENTED : 0) | (packet.bundled ? BUNDLED : 0) |
    (packet.cumulative ? CUMULATIVE : 0) | (packet.moreFollows ? MORE_FOLLOWS : 0);
  bytes[7] = FIXED_HEADER_BYTES + channel.length;
  writeUint32(bytes, 8, packet.connectionId);
  writeUint32(bytes, 12, packet.sequence);
  writeUint32(bytes, 16, packet.ack);
  writeUint32(bytes, 20, packet.ackMask);
  writeUint16(bytes, 24, packet.fragmentId);
  writeUint16(bytes, 26, packet.fragmentIndex);
  writeUint16(bytes, 28, packet.fragmentCount);
  writeUint32(bytes, 30, bytes.length - FIXED_HEADER_BYTES - channel.length);
  bytes[34] = channel.length;
  bytes[35] = packet.fastMode ? FAST_MODE_MARK : 0;
  for (let at = 0; at < channel.length; at++) bytes[FIXED_HEADER_BYTES + at] = channel[at];
  return bytes;
}

/** Decodes a datagram, or returns undefined if it is not exactly one packet. The payload is a view of `bytes`. */
export function decodeRudpPacket(bytes: Uint8Array): RudpPacket | undefined {
  if (bytes.length < FIXED_HEADER_BYTES || readUint32(bytes, 0) !== MAGIC || bytes[4] !== VERSION) return undefined;
  const type = TYPES[bytes[5] - 1];
  const headerBytes = bytes[7];
  if (type === undefined || headerBytes !== FIXED_HEADER_BYTES + bytes[34]) return undefined;
  if (bytes.length !== headerBytes + readUint32(bytes, 30)) return undefined;
  return {
    type,
    reliable: (bytes[6] & RELIABLE) !== 0,
    ordered: (bytes[6] & ORDERED) !== 0,
    sequenced: (bytes[6] & SEQUENCED) !== 0,
    connectionId: readUint32(bytes, 8),
    sequence: readUint32(bytes, 12),
    ack: readUint32(bytes, 16),
    ackMask: readUint32(bytes, 20),
    fragmentId: readUint16(bytes, 24),
    fragmentIndex: readUint16(bytes, 26),
    fragmentCount: readUint16(bytes, 28),
    channel: decodeChannel(bytes, bytes[34]),
    payload: bytes.subarray(headerBytes),
    fastMode: bytes[35] === FAST_MODE_MARK,
    bundled: (bytes[6] & BUNDLED) !== 0,
    cumulative: (bytes[6] & CUMULATIVE) !== 0,
    moreFollows: (bytes[6] & MORE_FOLLOWS) !== 0,
  };
}

/** The size that the packet at `at` states for itself; 0 if none starts there. */
export function packetBytesOf(bytes: Uint8Array, at: number): number {
  const isPacket = at + FIXED_HEADER_BYTES <= bytes.length && readUint32(bytes, at) === MAGIC;
  return isPacket && bytes[at + 7] >= FIXED_HEADER_BYTES ? bytes[at + 7] + readUint32(bytes, at + 30) : 0;
}

/** Whether a datagram, if it is a packet at all, is a Connect. */
export function isConnect(datagram: Uint8Array): boolean {
  return TYPES[datagram[5] - 1] === "connect";
}

/** A packet on the control channel with no flags, sequence or acknowledgement, for the caller to fill in. */
export function createPacket(type: RudpPacketType, payload: Uint8Array = EMPTY): RudpPacket {
  return {
    type,
    reliable: false,
    ordered: false,
    sequenced: false,
    connectionId: 0,
    sequence: 0,
    ack: 0,
    ackMask: 0,
    fragmentId: 0,
    fragmentIndex: 0,
    fragmentCount: 0,
    channel: "control",
    payload,
    fastMode: false,
    bundled: false,
    cumulative: false,
    moreFollows: false,
  };
}

/** Whether the packet's acknowledgement fields name `sequence`. */
export function acknowledges({ ack, ackMask }: RudpHeader, sequence: number): boolean {
  const distance = ack - sequence;
  return distance === 0 || (distance > 0 && distance <= ACK_MASK_BITS && ((ackMask >>> (distance - 1)) & 1) === 1);
}

/** The size of a header that names `channel`. Throws `invalid_argument` if none can. */
export function headerBytesOf(channel: string): number {
  return FIXED_HEADER_BYTES + encodeChannel(channel).length;
}

/** The most payload that one packet of `channel` holds, and that one frame does, within `limits`. */
export function rudpChannelLimits(
  channel: string,
  { maxDatagramBytes, maxFrameBytes, maxPendingReliablePackets }: Limits,
  maxFragmentBytes: number = Infinity,
): { maxFragmentBytes: number; maxFragments: number; maxPayloadBytes: number } {
  const isReliable = channel === "schema" || channel === "media";
  const maxFragments = Math.min(MAX_FRAGMENTS, isReliable ? maxPendingReliablePackets : Infinity);
  maxFragmentBytes = Math.min(maxFragmentBytes, maxDatagramBytes - headerBytesOf(channel));
  return { maxFragmentBytes, maxFragments, maxPayloadBytes: Math.min(maxFrameBytes, maxFragments * maxFragmentBytes) };
}

function encodeChannel(name: string): Uint8Array {
  for (const common of COMMON_CHANNELS) if (common.name === name) return common.bytes;
  const bytes = encoder.encode(name);
  if (bytes.length <= MAX_CHANNEL_BYTES) return bytes;
  const message = `Cannot use a channel name of ${bytes.length} bytes: the most is ${MAX_CHANNEL_BYTES}`;
  throw new TransportError("invalid_argument", message, {
    option: "channel",
    size: bytes.length,
    limit: MAX_CHANNEL_BYTES,
  });
}

function decodeChannel(datagram: Uint8Array, length: number): string {
  for (const { name, bytes } of COMMON_CHANNELS) {
    if (bytes.length !== length) continue;
    let matched = 0;
    while (matched < length && bytes[matched] === datagram[FIXED_HEADER_BYTES + matched]) matched++;
    if (matched === length) return name;
  }
  return decoder.decode(datagram.subarray(FIXED_HEADER_BYTES, FIXED_HEADER_BYTES + length));
}

/** Reads big-endian by hand, because a DataView for each datagram would cost more than the rest of the header. */
export function readUint16(bytes: Uint8Array, at: number): number {
  return (bytes[at] << 8) | bytes[at + 1];
}

function readUint32(bytes: Uint8Array, at: number): number {
  return ((readUint16(bytes, at) << 16) | readUint16(bytes, at + 2)) >>> 0;
}

/** Writes big-endian. */
export function writeUint16(bytes: Uint8Array, at: number, value: number): void {
  bytes[at] = value >>> 8;
  bytes[at + 1] = value;
}

function writeUint32(bytes: Uint8Array, at: number, value: number): void {
  writeUint16(bytes, at, value >>> 16);
  writeUint16(bytes, at + 2, value);
}
