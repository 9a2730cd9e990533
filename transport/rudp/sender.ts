import { TransportError } from "../../error/transport.ts";
import { ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import type { Limits } from "../options.ts";
import { frameTooLarge } from "../connection_end.ts";
import { checkFrameTypes, laneOf, roomOf } from "../send_queue.ts";
import { InFlight } from "./in_flight.ts";
import { MAX_AHEAD_BYTES, MAX_LEAD } from "./receive_window.ts";
import { Lane, LanePair, Parcel } from "./lane.ts";
import { SAFE_DATAGRAM_BYTES } from "./narrow_path.ts";
import { MAX_BURST, Pacer } from "./pacer.ts";
import {
  ACK_MASK_BITS,
  BUNDLE_LENGTH_BYTES,
  headerBytesOf,
  MAX_FRAGMENTS,
  MAX_SEQUENCE,
  rudpChannelLimits,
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
/** An unreliable frame that fills more of a packet than this goes alone, which saves a copy for each peer it is sent to. */
const MOST_SHARED = 0.8;
/** The reliable pair, and then the unreliable one. */
const LANES = ["schema", "media", "latest", "realtime"];
/**
 * The most that one reliable frame sends from inside another. Receivers store 4 MiB more than their largest frame, and
 * that has to cover this, its overhead and the packets in flight.
 */
const MAX_OVERLAP_BYTES = 2 * 2 ** 20;

/** What follows from a channel's name. */
interface ChannelPlan {
  readonly channel: string;
  readonly lane: Lane;
  /** The lane that it shares a window or a pace with. */
  readonly sibling: Lane;
  readonly isReliable: boolean;
  readonly headerBytes: number;
  /** The payload that one packet holds. */
  readonly pieceBytes: number;
  /** What one holds where the path allows, and in a frame that would otherwise take more than `maxPieces`. */
  readonly fullBytes: number;
  readonly maxPieces: number;
  readonly maxFrameBytes: number;
}

/** The sending half of a session: cuts frames into packets, and numbers those and lets them out as the window allows. */
export class Sender {
  /** The packets that await acknowledgement. */
  readonly flight: InFlight;
  readonly rules: SendRules;
  /** The next unused number in the reliable space. */
  nextSequence: number;
  framesSent = 0;
  /** Whether the path has been found to lose large datagrams. */
  isNarrow = false;

  readonly #limits: Limits;
  readonly #maxFragmentBytes: number;
  readonly #lanes: Lane[];
  readonly #reliable: LanePair;
  readonly #unreliable: LanePair;
  readonly #unreliablePacer = new Pacer(UNRELIABLE_WEIGHT_PER_MS, MAX_BURST / 2);
  /** Reliable packets that have not left yet. They are numbered as they do, so that neither lane waits for the other. */
  #unnumbered = 0;
  /** Unreliable packets that have not. */
  #unpaced = 0;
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
    const [schema, media, latest, realtime] = this.#lanes = LANES.map((name) =>
      new Lane(roomOf(name, limits.maxQueuedBytes))
    );
    const maxOverlap = MAX_OVERLAP_BYTES / limits.maxDatagramBytes;
    this.#reliable = new LanePair(schema, media, rules.isFast ? maxOverlap : 0);
    this.#unreliable = new LanePair(latest, realtime, maxOverlap);
    this.#plan = this.#createPlan("schema");
  }

  /** The memory held by frames that are not settled. */
  get queuedBytes(): number {
    return this.#lanes.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** How many frames, counted from the first, have all left and, if reliable, been acknowledged. */
  get framesSettled(): number {
    let settled = Math.min(this.framesSent, this.#settledWhenCleared);
    for (const { oldestTicket } of this.#lanes) settled = Math.min(settled, oldestTicket);
    return settled;
  }

  /** Whether no reliable packet waits or is in flight. With many peers, each object that is not looked at saves time. */
  get isReliableIdle(): boolean {
    return this.#unnumbered + this.flight.size === 0;
  }

  /** When `takePacket` next has something, unless an acknowledgement or a frame comes first. */
  get wakeAt(): number {
    const unreliableAt = this.#unpaced > 0 ? this.#unreliablePacer.readyAt : Infinity;
    if (this.isReliableIdle) return unreliableAt;
    return Math.min(unreliableAt, this.flight.wakeAt, this.#admittedNext ? this.flight.readyAt : Infinity);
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

  /** Whether the channel's queue is short enough for another frame, and one of `size` bytes fits. */
  hasRoom(channel: string, size: number): boolean {
    const { lane } = this.#planOf(channel);
    return lane.bytes < lane.maxBytes && this.fits(channel, size);
  }

  /** Whether a frame of `size` bytes keeps within `maxPendingReliablePackets`. */
  fits(channel: string, size: number): boolean {
    const { lane, isReliable } = this.#planOf(channel);
    if (!isReliable || lane.canJoin(channel, size)) return true;
    const pending = this.#unnumbered + this.flight.size;
    return pending + this.#piecesOf(channel, size) <= this.#limits.maxPendingReliablePackets;
  }

  /** Queues a copy of a frame that has passed `check`, whole or not at all. */
  enqueue(channel: string, payload: Uint8Array): void {
    const plan = this.#planOf(channel);
    if (plan.lane.canJoin(channel, payload.length)) plan.lane.join(payload);
    else this.#cut(plan, payload);
    this.framesSent++;
  }

  /** Retires the packets that `carrier` names. */
  acknowledge(carrier: RudpPacket, now: number): void {
    if (this.flight.size === 0) return;
    this.flight.acknowledge(carrier, now);
    this.#reliable.left.settle();
    this.#reliable.right.settle();
  }

  /** The next Data packet. Packets leave in call order, except that no lane waits while another is held up or long. */
  takePacket(now: number): Parcel | undefined {
    const resend = this.flight.takeResend(now);
    if (resend) {
      resend.moreFollows = false;
      return resend;
    }
    const isPaced = this.#unpaced > 0 && now >= this.#unreliablePacer.readyAt;
    const unreliable = isPaced ? this.#unreliable.next.first : undefined;
    const reliable = this.#unnumbered > 0 && now >= this.flight.readyAt ? this.#admittedNext : undefined;
    if (reliable && !(unreliable && unreliable.ticket < reliable.ticket)) {
      this.#reliable.shift().sequence = this.nextSequence++;
      this.#unnumbered--;
      this.flight.add(reliable, now);
      this.#previousChannel = reliable.channel;
      this.#previousWasIsolated = needsIsolation(reliable);
      reliable.moreFollows = this.rules.isFast && now >= this.flight.readyAt && this.#admittedNext !== undefined;
      return reliable;
    }
    if (!unreliable) return undefined;
    this.#unpaced--;
    this.#unreliablePacer.spend(this.#unreliable.shift().payloadBytes, now);
    return unreliable;
  }

  /** Cuts frames to the safe size from now on, and tries again what was lost. */
  narrow(now: number): void {
    this.isNarrow = true;
    this.#plan = this.#createPlan("schema");
    this.flight.roundTrip.resetBackoff();
    this.flight.probe(now);
  }

  /** Lets go of the memory that is kept ready for more frames. */
  rest(): void {
    for (const lane of this.#lanes) lane.rest();
  }

  /** Discards every frame that is not settled. None of them counts as settled afterwards. */
  clear(): void {
    this.#settledWhenCleared = this.framesSettled;
    for (const queue of [...this.#lanes, this.flight]) queue.clear();
    this.#unnumbered = this.#unpaced = 0;
  }

  #cut({ channel, lane, sibling, isReliable, headerBytes }: ChannelPlan, payload: Uint8Array): void {
    const size = payload.length, pieces = this.#piecesOf(channel, size), pieceBytes = this.#pieceBytesOf(channel, size);
    if (!this.fits(channel, size)) throw this.#overPending(size);
    const next = isReliable ? this.nextSequence + this.#unnumbered : channel === "latest" ? this.#nextCounter : 0;
    if (next + pieces - 1 > MAX_SEQUENCE) {
      throw new TransportError("sequence_exhausted", "Cannot send: the session has no sequence numbers left");
    }
    // A later frame that joined the sibling's bundle would overtake this one.
    sibling.seal();
    if (isReliable) this.#unnumbered += pieces;
    else this.#unpaced += pieces;
    if (pieces > 1) this.#lastFragmentId = this.#lastFragmentId % MAX_FRAGMENTS + 1;
    for (let index = 0; index < pieces; index++) {
      const parcel = new Parcel(channel, headerBytes, this.framesSent);
      if (parcel.sequenced) parcel.sequence = this.#nextCounter++;
      if (pieces > 1) {
        parcel.fragmentId = this.#lastFragmentId;
        parcel.fragmentIndex = index;
        parcel.fragmentCount = pieces;
        lane.push(parcel, payload.subarray(index * pieceBytes, (index + 1) * pieceBytes));
      } else if (this.rules.isFast && size + 2 * BUNDLE_LENGTH_BYTES <= pieceBytes * (isReliable ? 1 : MOST_SHARED)) {
        lane.pushBundle(parcel, pieceBytes);
        lane.join(payload);
      } else lane.push(parcel, payload);
    }
  }

  /** The next reliable packet, if the window admits it. */
  get #admittedNext(): Parcel | undefined {
    const { flight } = this, next = this.#reliable.next.first, { oldest } = flight;
    if (!next || !oldest) return next;
    const { window, maxLead, isolatesFrames } = this.rules;
    if (flight.size >= window || flight.isFull || this.nextSequence > oldest.sequence + maxLead) return undefined;
    if (flight.bytes + this.#limits.maxDatagramBytes + ENTRY_OVERHEAD_BYTES > MAX_AHEAD_BYTES) return undefined;
    if (!isolatesFrames || next.fragmentIndex > 0) return next;
    const mustWait = needsIsolation(next) || this.#previousWasIsolated || next.channel !== this.#previousChannel;
    return mustWait ? undefined : next;
  }

  #planOf(channel: string): ChannelPlan {
    return this.#plan.channel === channel ? this.#plan : this.#plan = this.#createPlan(channel);
  }

  #createPlan(channel: string): ChannelPlan {
    const { maxFragmentBytes: fullBytes, maxFragments: maxPieces, maxPayloadBytes: maxFrameBytes } = rudpChannelLimits(
      channel,
      this.#limits,
      this.#maxFragmentBytes,
    );
    const index = LANES.indexOf(laneOf(channel)), isReliable = index < 2, headerBytes = headerBytesOf(channel);
    const pieceBytes = this.isNarrow ? Math.min(fullBytes, SAFE_DATAGRAM_BYTES - headerBytes) : fullBytes;
    const lane = this.#lanes[index], sibling = this.#lanes[index ^ 1];
    return { channel, lane, sibling, isReliable, headerBytes, pieceBytes, fullBytes, maxPieces, maxFrameBytes };
  }

  #piecesOf(channel: string, size: number): number {
    return Math.max(1, Math.ceil(size / this.#pieceBytesOf(channel, size)));
  }

  #pieceBytesOf(channel: string, size: number): number {
    const { pieceBytes, fullBytes, maxPieces } = this.#planOf(channel);
    return size > pieceBytes * maxPieces ? fullBytes : pieceBytes;
  }

  #overPending(size: number): TransportError {
    const option = "maxPendingReliablePackets", limit = this.#limits[option];
    const message = `Cannot send a frame of ${size} bytes: its packets would exceed ${option} (${limit})`;
    return new TransportError("frame_too_large", message, { option, size, limit });
  }
}

function needsIsolation({ ordered, fragmentCount }: Parcel): boolean {
  return ordered && fragmentCount > 0;
}
