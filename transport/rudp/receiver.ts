import { Arena } from "../arena.ts";
import type { Limits } from "../options.ts";
import { MAX_AHEAD_BYTES, MAX_LEAD, ReceiveWindow } from "./receive_window.ts";
import { type Delivery, UnreadFrames } from "./unread_frames.ts";
import type { RudpPacket } from "./packet.ts";
import { Reassembly, violation } from "./reassembly.ts";

const MAX_SEQUENCED_CHANNELS = 64;
/** How long an Ack waits for the packet that was said to follow. */
const ACK_DELAY_MS = 1;
/** Older peers start from a fixed sequence, 1 or 100; current ones from a random one. */
const MAX_OLDER_INITIAL_SEQUENCE = 255;
/** How many Accepts, each with the next sequence, an older server can have sent for the repeats of one Connect. */
const MAX_EXTRA_ACCEPTS = 64;

/** A frame or a bundle whose every packet has arrived. */
interface Arrival extends Delivery {
  readonly firstSequence: number;
  readonly lastSequence: number;
}

/** The receiving half of a session: turns packets into frames, each released when its delivery mode allows. */
export class Receiver {
  /** What has arrived in the reliable space. */
  readonly received: ReceiveWindow = new ReceiveWindow();
  /** The frames that have been delivered and not read. */
  readonly unread: UnreadFrames;
  /** Since when ordered data has waited for a watermark that stands still; Infinity while none waits. */
  waitingSince = Infinity;
  /** Whether the peer's first sequence suggests an older peer. */
  isPeerOlder = false;
  /** Whether the peer has spent a reliable sequence on an Ack, a Ping or unreliable Data, as the oldest peers do. */
  peerNumbersEverything = false;

  readonly #arena = new Arena();
  readonly #maxUnreadBytes: number;
  /** Whole ordered frames behind a gap, by first sequence. */
  readonly #held = new Map<number, Arrival>();
  readonly #reliableFragments: Reassembly;
  readonly #lossyFragments: Reassembly;
  readonly #newestByChannel = new Map<string, number>();
  #openingSequence = 0;
  #hasRefused = false;

  /** Creates a receiver. Its owner calls `open` once the handshake has told it about the peer. */
  constructor({ maxFrameBytes, maxUnreadBytes }: Limits) {
    this.unread = new UnreadFrames(maxFrameBytes);
    this.#maxUnreadBytes = maxUnreadBytes;
    this.#reliableFragments = new Reassembly(maxFrameBytes);
    this.#lossyFragments = new Reassembly(maxFrameBytes);
  }

  /** About how much is held for frames that are not yet whole, or wait behind a gap. */
  get arrivingBytes(): number {
    return this.#reliableFragments.storedBytes + this.#lossyFragments.storedBytes + this.received.aheadBytes;
  }

  /** Starts from the peer's Connect or Accept. */
  open(opening: RudpPacket, isFast: boolean): void {
    this.received.seed(this.#openingSequence = opening.sequence);
    this.received.isCumulative = isFast;
    this.isPeerOlder = !isFast && opening.sequence <= MAX_OLDER_INITIAL_SEQUENCE;
  }

  /** Takes any packet of an open session. Throws a `TransportError` if the session has to end. */
  receive(packet: RudpPacket, now: number): void {
    const { type, sequence } = packet;
    if (type === "data" && packet.reliable) return this.#receiveReliable(packet, now);
    if (type === "data") this.#receiveLossy(packet, now);
    // Acknowledging the Accept of a restarted server would tell it that this session is its own.
    if (type === "accept" && Math.abs(sequence - this.#openingSequence) > MAX_EXTRA_ACCEPTS) return;
    if (sequence === 0 || (packet.sequenced && !this.peerNumbersEverything)) return;
    if (!this.received.has(sequence)) {
      if (!this.received.admits(packet)) return;
      this.peerNumbersEverything ||= type !== "accept";
      this.#record(packet, now);
    }
    // Older servers answer each repeated Connect with an Accept of its own, and resend it until it is acknowledged.
    if (type === "accept") this.received.owe(sequence, now);
  }

  /** True once after packets were refused, when enough has been read that the peer should send them again. */
  takeReopened(): boolean {
    if (!this.#hasRefused || this.unread.unreadBytes > this.#maxUnreadBytes / 2) return false;
    this.#hasRefused = false;
    return true;
  }

  /** Frees unreliable fragments whose frames are not going to complete. */
  expire(now: number): void {
    this.#lossyFragments.evict(now);
  }

  /** Frees what can no longer become a frame. Delivered frames stay readable. */
  clear(): void {
    for (const table of [this.#held, this.#reliableFragments, this.#lossyFragments]) table.clear();
  }

  get #isFull(): boolean {
    return this.unread.unreadBytes >= this.#maxUnreadBytes;
  }

  /** What cannot be stored goes unacknowledged, which is all the flow control that the protocol has. */
  #receiveReliable(packet: RudpPacket, now: number): void {
    const { received } = this, { sequence } = packet;
    if (packet.ordered && received.abandoned?.has(sequence)) {
      throw violation("an ordered packet that it had gone far past");
    }
    if (sequence < received.first) return;
    if (received.has(sequence)) return received.owe(sequence, now);
    if (this.#isFull) {
      this.#hasRefused = true;
      this.waitingSince = Infinity;
      return;
    }
    if (!received.admits(packet)) return;
    const whole = this.#take(packet, this.#reliableFragments, now);
    if (this.#reliableFragments.excessBytes > MAX_AHEAD_BYTES) throw violation("fragments that never complete");
    if (whole && packet.ordered && whole.firstSequence > received.watermark + 1) {
      this.#held.set(whole.firstSequence, whole);
    } else if (whole) this.unread.add(whole);
    const canAckWait = packet.moreFollows && !received.hasGap && sequence === received.watermark + 1;
    this.#record(packet, now);
    received.owe(sequence, canAckWait ? now + ACK_DELAY_MS : now);
  }

  #record(packet: RudpPacket, now: number): void {
    const { received } = this, before = received.watermark;
    received.record(packet);
    if (received.hasGap && this.#provesAbandonment(packet)) {
      // A little at a time, so that one packet cannot cause much work.
      received.abandon(Math.min(packet.sequence - MAX_LEAD - 1, before + MAX_LEAD));
    }
    const { watermark } = received;
    if (received.abandoned) this.#reliableFragments.abandon(watermark);
    if (!received.isHoldingBack) this.waitingSince = Infinity;
    else if (watermark > before || this.waitingSince === Infinity) this.waitingSince = now;
    for (let passed = before + 1; passed <= watermark && this.#held.size > 0; passed++) {
      const whole = this.#held.get(passed);
      if (whole === undefined) continue;
      this.#held.delete(passed);
      this.unread.add(whole);
    }
  }

  /** Rust gives up late `media` packets without a word. A current peer goes this far past a packet only once it has. */
  #provesAbandonment({ sequence, reliable, ordered }: RudpPacket): boolean {
    const isCurrentPeer = !this.isPeerOlder && !this.peerNumbersEverything && !this.received.isCumulative;
    return isCurrentPeer && reliable && !ordered && sequence > this.received.watermark + 1 + MAX_LEAD;
  }

  #receiveLossy(packet: RudpPacket, now: number): void {
    const { channel } = packet;
    if (packet.fragmentCount > 0) this.expire(now);
    const whole = this.#take(packet, this.#lossyFragments, now);
    if (!whole) return;
    const newest = this.#newestByChannel.get(channel);
    if (packet.sequenced && whole.lastSequence <= (newest ?? 0)) return;
    const needsCounter = packet.sequenced && newest === undefined;
    if (this.#isFull || (needsCounter && this.#newestByChannel.size >= MAX_SEQUENCED_CHANNELS)) {
      return this.unread.drop(whole);
    }
    if (packet.sequenced) this.#newestByChannel.set(channel, whole.lastSequence);
    this.unread.add(whole);
  }

  /** Copies the packet's payload, and returns what it completes. */
  #take(packet: RudpPacket, fragments: Reassembly, now: number): Arrival | undefined {
    const { channel, sequence, payload, bundled = false } = packet;
    if (packet.fragmentCount === 0) {
      if (!bundled) fragments.checkSize(payload.length);
      return { channel, payload: this.#arena.copy(payload), bundled, firstSequence: sequence, lastSequence: sequence };
    }
    if (bundled) throw violation("a bundle in fragments");
    const set = fragments.add(packet, now);
    return set &&
      { channel, payload: set.payload, bundled, firstSequence: set.firstSequence, lastSequence: set.lastSequence };
  }
}
