import { TransportError } from "../error/transport_error.ts";
import { Arena, ENTRY_OVERHEAD_BYTES } from "./arena.ts";
import { Fifo } from "./fifo.ts";
import { Flight } from "./rudp_flight.ts";
import {
  ACK_MASK_BITS,
  createPacket,
  encodeChannel,
  FIXED_HEADER_BYTES,
  MAX_FRAGMENTS,
  MAX_SEQUENCE,
  type RudpPacket,
} from "./rudp_packet.ts";

/** How far a sender may run ahead of its acknowledgements. */
export interface SendRules {
  /** The most unacknowledged packets. */
  readonly window: number;
  /** How far past the lowest unacknowledged sequence a new one may be. */
  readonly maxLead: number;
  /** Whether a fragmented ordered frame, or a change of reliable channel, waits for an empty flight. */
  readonly isolatesFrames: boolean;
}

/** What revision C does. */
export const CURRENT_PEER_RULES: SendRules = { window: 32, maxLead: 1023, isolatesFrames: false };

/**
 * What revisions A and B need as well. Some never acknowledge a packet that has fallen behind their mask, and all lose
 * a frame that is partial when a neighbour completes, or that waits on another channel's packet.
 */
export const ANY_PEER_RULES: SendRules = { window: 32, maxLead: ACK_MASK_BITS, isolatesFrames: true };

/** The sizes that frames are cut to. */
export interface SendSizes {
  /** The largest frame. */
  readonly maxFrameBytes: number;
  /** The largest datagram, header included. */
  readonly maxDatagramBytes: number;
  /** The largest payload in one packet. */
  readonly maxFragmentBytes: number;
}

interface QueuedFrame {
  /** How many frames were queued before it. */
  readonly ticket: number;
  readonly channel: string;
  readonly payload: Uint8Array;
  readonly reliable: boolean;
  readonly ordered: boolean;
  readonly sequenced: boolean;
  readonly firstSequence: number;
  readonly fragmentId: number;
  readonly pieceBytes: number;
  readonly pieces: number;
  piecesSent: number;
}

/** The sending half of a session: numbers frames, cuts them into packets, and lets those out as the window allows. */
export class Sender {
  /** The packets that await acknowledgement. */
  readonly flight: Flight = new Flight();
  /** The next unused number in the reliable space. */
  nextSequence = 0;
  /** Frames queued so far. */
  framesSent = 0;
  /** The memory held by frames that are not settled. */
  queuedBytes = 0;

  readonly #sizes: SendSizes;
  readonly #rules: SendRules;
  readonly #arena = new Arena();
  readonly #unreliable = new Fifo<QueuedFrame>();
  readonly #reliable = new Fifo<QueuedFrame>();
  /** Reliable frames whose every packet has left. */
  readonly #unacknowledged = new Fifo<QueuedFrame>();
  #previousReliable = { channel: "", isolated: false };
  #nextCounter = 1;
  #lastFragmentId = 0;
  #settledWhenCleared = Infinity;

  /** Creates a sender. Its owner sets `nextSequence` once the handshake has fixed it. */
  constructor(sizes: SendSizes, rules: SendRules) {
    this.#sizes = sizes;
    this.#rules = rules;
  }

  /** How many frames, counted from the first, have all left and, if reliable, been acknowledged. */
  get framesSettled(): number {
    const oldestReliable = this.#unacknowledged.first ?? this.#reliable.first;
    return Math.min(
      oldestReliable?.ticket ?? this.framesSent,
      this.#unreliable.first?.ticket ?? this.framesSent,
      this.#settledWhenCleared,
    );
  }

  /** The largest frame that `channel` can carry. */
  maxFrameBytes(channel: string): number {
    return Math.min(this.#sizes.maxFrameBytes, MAX_FRAGMENTS * this.#pieceBytes(channel));
  }

  /** Throws unless the frame is one that `enqueue` could take. */
  check(channel: string, payload: Uint8Array): void {
    if (typeof channel !== "string" || !(payload instanceof Uint8Array)) {
      throw new TransportError("invalid_argument", "Cannot send: a frame is a channel name and a Uint8Array");
    }
    const size = payload.length, limit = this.maxFrameBytes(channel);
    if (size <= limit) return;
    const message = `Cannot send a frame of ${size} bytes: it exceeds maxFrameBytes (${limit})`;
    throw new TransportError("frame_too_large", message, { option: "maxFrameBytes", size, limit });
  }

  /** Queues a copy of the frame, whole or not at all. */
  enqueue(channel: string, payload: Uint8Array): void {
    this.check(channel, payload);
    const ordered = channel === "schema", reliable = ordered || channel === "media", sequenced = channel === "latest";
    const pieceBytes = this.#pieceBytes(channel);
    const pieces = Math.max(1, Math.ceil(payload.length / pieceBytes));
    const firstSequence = reliable ? this.nextSequence : sequenced ? this.#nextCounter : 0;
    if (firstSequence + pieces - 1 > MAX_SEQUENCE) {
      throw new TransportError("sequence_exhausted", "Cannot send: the session has no sequence numbers left");
    }
    if (reliable) this.nextSequence += pieces;
    if (sequenced) this.#nextCounter += pieces;
    if (pieces > 1) this.#lastFragmentId = this.#lastFragmentId % MAX_FRAGMENTS + 1;
    (reliable ? this.#reliable : this.#unreliable).push({
      ticket: this.framesSent++,
      channel,
      payload: this.#arena.copy(payload),
      reliable,
      ordered,
      sequenced,
      firstSequence,
      fragmentId: pieces > 1 ? this.#lastFragmentId : 0,
      pieceBytes,
      pieces,
      piecesSent: 0,
    });
    this.queuedBytes += payload.length + ENTRY_OVERHEAD_BYTES;
  }

  /** Applies the acknowledgement fields of a received packet. */
  acknowledge(carrier: RudpPacket, now: number): void {
    if (!this.flight.acknowledge(carrier, now)) return;
    const lowest = this.flight.lowest ?? Infinity;
    for (let frame; (frame = this.#unacknowledged.first) && frame.firstSequence + frame.pieces <= lowest;) {
      this.#release(this.#unacknowledged.shift()!);
    }
  }

  /** The next Data packet. Frames leave in call order, except that unreliable ones never wait for the window. */
  takePacket(now: number): RudpPacket | undefined {
    const resend = this.flight.takeResend(now);
    if (resend) return resend;
    const reliable = this.#reliable.first, unreliable = this.#unreliable.first;
    if (reliable && reliable.ticket < (unreliable?.ticket ?? Infinity) && this.#windowAdmits(reliable)) {
      const packet = cutNextPiece(reliable);
      this.flight.add(packet, now);
      if (reliable.piecesSent === reliable.pieces) {
        this.#unacknowledged.push(this.#reliable.shift()!);
        this.#previousReliable = { channel: reliable.channel, isolated: needsIsolation(reliable) };
      }
      return packet;
    }
    if (!unreliable) return undefined;
    const packet = cutNextPiece(unreliable);
    if (unreliable.piecesSent === unreliable.pieces) this.#release(this.#unreliable.shift()!);
    return packet;
  }

  /** Discards every frame that is not settled. None of them counts as settled afterwards. */
  clear(): void {
    this.#settledWhenCleared = this.framesSettled;
    for (const queue of [this.#unreliable, this.#reliable, this.#unacknowledged, this.flight]) queue.clear();
    this.queuedBytes = 0;
  }

  #windowAdmits(frame: QueuedFrame): boolean {
    const { window, maxLead, isolatesFrames } = this.#rules;
    if (this.flight.size === 0) return true;
    if (this.flight.size >= window || frame.firstSequence + frame.piecesSent > this.flight.lowest! + maxLead) {
      return false;
    }
    if (!isolatesFrames || frame.piecesSent > 0) return true;
    const previous = this.#previousReliable;
    return !needsIsolation(frame) && !previous.isolated && frame.channel === previous.channel;
  }

  #pieceBytes(channel: string): number {
    const room = this.#sizes.maxDatagramBytes - FIXED_HEADER_BYTES - encodeChannel(channel).length;
    return Math.min(room, this.#sizes.maxFragmentBytes);
  }

  #release(frame: QueuedFrame): void {
    this.queuedBytes -= frame.payload.length + ENTRY_OVERHEAD_BYTES;
  }
}

function needsIsolation(frame: QueuedFrame): boolean {
  return frame.ordered && frame.pieces > 1;
}

function cutNextPiece(frame: QueuedFrame): RudpPacket {
  const index = frame.piecesSent++;
  const packet = createPacket("data", frame.payload);
  packet.channel = frame.channel;
  packet.reliable = frame.reliable;
  packet.ordered = frame.ordered;
  packet.sequenced = frame.sequenced;
  if (frame.reliable || frame.sequenced) packet.sequence = frame.firstSequence + index;
  if (frame.pieces > 1) {
    packet.payload = frame.payload.subarray(index * frame.pieceBytes, (index + 1) * frame.pieceBytes);
    packet.fragmentId = frame.fragmentId;
    packet.fragmentIndex = index;
    packet.fragmentCount = frame.pieces;
  }
  return packet;
}
