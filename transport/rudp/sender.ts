import { TransportError } from "../../error/transport.ts";
import { ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import type { Limits } from "../options.ts";
import { frameTooLarge } from "../connection_end.ts";
import { checkFrameTypes } from "../send_queue.ts";
import { InFlight } from "./in_flight.ts";
import { MAX_AHEAD_BYTES, MAX_LEAD } from "./receive_window.ts";
import { Lane } from "./lane.ts";
import { MAX_BURST, Pacer } from "./pacer.ts";
import {
  ACK_MASK_BITS,
  BUNDLE_LENGTH_BYTES,
  createPacket,
  headerBytesOf,
  MAX_FRAGMENTS,
  MAX_SEQUENCE,
  type RudpPacket,
} from "./packet.ts";

/** What the peer can be sent. */
export interface SendRules {
  /** The most unacknowledged packets. */
  readonly window: number;
  /** How far past the lowest unacknowledged sequence a new one may be. */
  readonly maxLead: number;
  /** Whether a fragmented ordered frame, or a change of reliable channel, waits for an empty flight. */
  readonly isolatesFrames: boolean;
  /** Whether small frames share packets, and a congestion window limits the flight. */
  readonly isFast: boolean;
}

/** What a current upstream peer can be sent. */
export const CURRENT_PEER_RULES: SendRules = { window: 32, maxLead: MAX_LEAD, isolatesFrames: false, isFast: false };

/**
 * What older peers need as well. Some never acknowledge a packet that has fallen behind their mask, and all lose
 * a frame that is partial when a neighbour completes, or that waits on another channel's packet.
 */
export const ANY_PEER_RULES: SendRules = { ...CURRENT_PEER_RULES, maxLead: ACK_MASK_BITS, isolatesFrames: true };

/** What two ends that negotiated the fast mode do. */
export const FAST_PEER_RULES: SendRules = { ...CURRENT_PEER_RULES, window: MAX_LEAD + 1, isFast: true };

/** Nothing reports the loss of unreliable packets, so their pace is fixed: one that the slowest runtime can receive. */
const UNRELIABLE_WEIGHT_PER_MS = 16;

/** What follows from a channel's name. */
interface ChannelPlan {
  readonly channel: string;
  readonly lane: Lane;
  /** The payload that one packet holds. */
  readonly pieceBytes: number;
  readonly maxFrameBytes: number;
}

/** The sending half of a session: numbers frames, cuts them into packets, and lets those out as the window allows. */
export class Sender {
  /** The packets that await acknowledgement. */
  readonly flight: InFlight;
  readonly rules: SendRules;
  /** The next unused number in the reliable space. */
  nextSequence: number;
  framesSent = 0;

  readonly #limits: Limits;
  readonly #maxFragmentBytes: number;
  readonly #reliable = new Lane();
  readonly #unreliable = new Lane();
  readonly #unreliablePacer = new Pacer(UNRELIABLE_WEIGHT_PER_MS, MAX_BURST / 2);
  #previousChannel = "";
  #previousWasIsolated = false;
  #nextCounter = 1;
  #lastFragmentId = 0;
  #settledWhenCleared = Infinity;
  /** The channel that was last used, as the next frame's nearly always is. */
  #plan: ChannelPlan;

  constructor(limits: Limits, maxFragmentBytes: number, rules: SendRules, nextSequence: number) {
    this.#limits = limits;
    this.#maxFragmentBytes = maxFragmentBytes;
    this.rules = rules;
    this.nextSequence = nextSequence;
    this.flight = new InFlight(rules.isFast);
    this.#plan = this.#createPlan("schema");
  }

  /** The memory held by frames that are not settled. */
  get queuedBytes(): number {
    return this.#reliable.bytes + this.#unreliable.bytes + this.flight.bytes;
  }

  /** How many frames, counted from the first, have all left and, if reliable, been acknowledged. */
  get framesSettled(): number {
    return Math.min(
      (this.flight.oldest ?? this.#reliable.first)?.ticket ?? this.framesSent,
      this.#unreliable.first?.ticket ?? this.framesSent,
      this.#settledWhenCleared,
    );
  }

  /** When `takePacket` next has something, unless an acknowledgement or a frame comes first. */
  get wakeAt(): number {
    return Math.min(
      this.flight.wakeAt,
      this.#windowAdmitsNext ? this.flight.readyAt : Infinity,
      this.#unreliable.length > 0 ? this.#unreliablePacer.readyAt : Infinity,
    );
  }

  /** The largest frame that `channel` can carry. */
  maxFrameBytes(channel: string): number {
    return this.#planOf(channel).maxFrameBytes;
  }

  /** Throws unless the frame is one that an empty queue would take. */
  check(channel: string, payload: Uint8Array): void {
    checkFrameTypes(channel, payload);
    const size = payload.length, limit = this.maxFrameBytes(channel);
    if (size <= limit) return;
    if (size <= this.#limits.maxFrameBytes && this.#piecesOf(channel, size) <= MAX_FRAGMENTS) {
      throw this.#overPending(size);
    }
    throw frameTooLarge("send", size, limit);
  }

  /** Whether a frame of `size` bytes keeps within `maxPendingReliablePackets`. */
  fits(channel: string, size: number): boolean {
    const { lane } = this.#planOf(channel);
    if (lane.canJoin(channel, size) || lane === this.#unreliable) return true;
    const pending = this.#reliable.length + this.flight.size;
    return pending + this.#piecesOf(channel, size) <= this.#limits.maxPendingReliablePackets;
  }

  /** Queues a copy of a frame that has passed `check`, whole or not at all. */
  enqueue(channel: string, payload: Uint8Array): void {
    const { lane } = this.#planOf(channel);
    if (lane.canJoin(channel, payload.length)) lane.join(payload);
    else this.#cut(channel, payload, lane);
    this.framesSent++;
  }

  /** The next Data packet. Packets leave in call order, except that neither lane waits while the other is held up. */
  takePacket(now: number): RudpPacket | undefined {
    const resend = this.flight.takeResend(now);
    if (resend) {
      resend.moreFollows = false;
      return resend;
    }
    const unreliable = now >= this.#unreliablePacer.readyAt ? this.#unreliable.first : undefined;
    if (this.#canSendReliable(now) && this.#reliable.first!.ticket < (unreliable?.ticket ?? Infinity)) {
      const parcel = this.#reliable.shift(), { packet } = parcel;
      this.flight.add(parcel, now);
      this.#previousChannel = packet.channel;
      this.#previousWasIsolated = needsIsolation(packet);
      packet.moreFollows = this.rules.isFast && this.#canSendReliable(now);
      return packet;
    }
    if (!unreliable) return undefined;
    const { packet } = this.#unreliable.shift();
    this.#unreliablePacer.spend(packet, now);
    return packet;
  }

  /** Lets go of the memory that is kept ready for more frames. */
  rest(): void {
    this.#reliable.rest();
    this.#unreliable.rest();
  }

  /** Discards every frame that is not settled. None of them counts as settled afterwards. */
  clear(): void {
    this.#settledWhenCleared = this.framesSettled;
    for (const queue of [this.#unreliable, this.#reliable, this.flight]) queue.clear();
  }

  #cut(channel: string, payload: Uint8Array, lane: Lane): void {
    const size = payload.length, { pieceBytes } = this.#planOf(channel), pieces = this.#piecesOf(channel, size);
    const reliable = lane === this.#reliable, sequenced = channel === "latest";
    if (!this.fits(channel, size)) throw this.#overPending(size);
    if ((reliable || sequenced) && (reliable ? this.nextSequence : this.#nextCounter) + pieces - 1 > MAX_SEQUENCE) {
      throw new TransportError("sequence_exhausted", "Cannot send: the session has no sequence numbers left");
    }
    if (pieces > 1) this.#lastFragmentId = this.#lastFragmentId % MAX_FRAGMENTS + 1;
    for (let index = 0; index < pieces; index++) {
      const packet = createPacket("data"), parcel = { packet, ticket: this.framesSent };
      packet.channel = channel;
      packet.reliable = reliable;
      packet.ordered = channel === "schema";
      packet.sequenced = sequenced;
      packet.sequence = reliable ? this.nextSequence++ : sequenced ? this.#nextCounter++ : 0;
      if (pieces > 1) {
        packet.fragmentId = this.#lastFragmentId;
        packet.fragmentIndex = index;
        packet.fragmentCount = pieces;
        lane.push(parcel, payload.subarray(index * pieceBytes, (index + 1) * pieceBytes));
      } else if (this.rules.isFast && size + 2 * BUNDLE_LENGTH_BYTES <= pieceBytes) {
        lane.pushBundle(parcel, pieceBytes);
        lane.join(payload);
      } else lane.push(parcel, payload);
    }
  }

  #canSendReliable(now: number): boolean {
    return this.#windowAdmitsNext && now >= this.flight.readyAt;
  }

  get #windowAdmitsNext(): boolean {
    const { flight } = this, next = this.#reliable.first?.packet, oldest = flight.oldest?.packet;
    if (!next || !oldest) return next !== undefined;
    const { window, maxLead, isolatesFrames } = this.rules;
    if (flight.size >= window || flight.isFull || next.sequence > oldest.sequence + maxLead) return false;
    if (flight.bytes + this.#limits.maxDatagramBytes + ENTRY_OVERHEAD_BYTES > MAX_AHEAD_BYTES) return false;
    if (!isolatesFrames || next.fragmentIndex > 0) return true;
    return !needsIsolation(next) && !this.#previousWasIsolated && next.channel === this.#previousChannel;
  }

  #planOf(channel: string): ChannelPlan {
    return this.#plan.channel === channel ? this.#plan : this.#plan = this.#createPlan(channel);
  }

  #createPlan(channel: string): ChannelPlan {
    const { maxDatagramBytes, maxFrameBytes, maxPendingReliablePackets } = this.#limits;
    const isReliable = channel === "schema" || channel === "media",
      lane = isReliable ? this.#reliable : this.#unreliable;
    const pieceBytes = Math.min(maxDatagramBytes - headerBytesOf(channel), this.#maxFragmentBytes);
    const maxPieces = Math.min(MAX_FRAGMENTS, isReliable ? maxPendingReliablePackets : Infinity);
    return { channel, lane, pieceBytes, maxFrameBytes: Math.min(maxFrameBytes, maxPieces * pieceBytes) };
  }

  #piecesOf(channel: string, size: number): number {
    return Math.max(1, Math.ceil(size / this.#planOf(channel).pieceBytes));
  }

  #overPending(size: number): TransportError {
    const option = "maxPendingReliablePackets", limit = this.#limits[option];
    const message = `Cannot send a frame of ${size} bytes: its packets would exceed ${option} (${limit})`;
    return new TransportError("frame_too_large", message, { option, size, limit });
  }
}

function needsIsolation({ ordered, fragmentCount }: RudpPacket): boolean {
  return ordered && fragmentCount > 0;
}
