import { ENTRY_OVERHEAD_BYTES } from "./arena.ts";
import type { Frame } from "./connection.ts";
import { Fifo } from "./fifo.ts";
import type { Limits } from "./options.ts";
import { History, MAX_AHEAD_BYTES } from "./rudp_history.ts";
import type { RudpPacket } from "./rudp_packet.ts";
import { Reassembly, violation } from "./rudp_reassembly.ts";

const MAX_SEQUENCED_CHANNELS = 64;

/** The receiving half of a session: turns packets into frames, each released when its delivery mode allows. */
export class Receiver {
  /** What has arrived in the reliable space. */
  readonly history: History = new History();
  /** Frames delivered so far. */
  framesReceived = 0;
  /** Unreliable and sequenced frames that there was no room for. */
  framesDropped = 0;
  /** The memory held by frames that wait for `takeFrame`. */
  unreadBytes = 0;
  /** Since when a gap has held the watermark still; Infinity while there is none. */
  waitingSince = Infinity;

  readonly #maxUnreadBytes: number;
  readonly #unread = new Fifo<Frame>();
  /** Whole ordered frames behind a gap, by first sequence. */
  readonly #held = new Map<number, Frame>();
  readonly #reliableFragments: Reassembly;
  readonly #lossyFragments: Reassembly;
  readonly #newestByChannel = new Map<string, number>();
  /** Revision A numbers every packet from the reliable space, and shows it with the first that C would not number. */
  #peerNumbersEverything = false;
  #hasRefused = false;

  /** Creates a receiver. Its owner seeds `history` from the handshake. */
  constructor({ maxFrameBytes, maxUnreadBytes }: Limits) {
    this.#maxUnreadBytes = maxUnreadBytes;
    this.#reliableFragments = new Reassembly(maxFrameBytes);
    this.#lossyFragments = new Reassembly(maxFrameBytes);
  }

  /** Takes any packet of an open session. Throws a `TransportError` if the session has to end. */
  receive(packet: RudpPacket, now: number): void {
    const { type, sequence } = packet;
    if (type === "data" && packet.reliable) return this.#receiveReliable(packet, now);
    if (type === "data") this.#receiveLossy(packet, now);
    if (sequence === 0 || (packet.sequenced && !this.#peerNumbersEverything)) return;
    if (!this.history.has(sequence)) {
      if (!this.history.admits(sequence, 0)) return;
      this.#peerNumbersEverything ||= type !== "accept";
      this.#record(sequence, 0, now);
    }
    // Older servers answer each repeated Connect with an Accept of its own, and resend it until it is acknowledged.
    if (type === "accept") this.history.owe(sequence);
  }

  /** The oldest frame that has been delivered and not read. */
  takeFrame(): Frame | undefined {
    const frame = this.#unread.shift();
    if (frame) this.unreadBytes -= frame.payload.length + ENTRY_OVERHEAD_BYTES;
    return frame;
  }

  /** True once after packets were refused, when enough has been read that the peer should send them again. */
  takeReopened(): boolean {
    if (!this.#hasRefused || this.unreadBytes > this.#maxUnreadBytes / 2) return false;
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
    return this.unreadBytes >= this.#maxUnreadBytes;
  }

  /** What cannot be stored goes unacknowledged, which is all the flow control that the protocol has. */
  #receiveReliable(packet: RudpPacket, now: number): void {
    const { sequence, channel } = packet;
    if (this.history.has(sequence)) return this.history.owe(sequence);
    if (this.#isFull) {
      this.#hasRefused = true;
      this.waitingSince = Infinity;
      return;
    }
    if (!this.history.admits(sequence, packet.payload.length)) return;
    const whole = this.#reliableFragments.add(packet, now);
    if (this.#reliableFragments.excessBytes > MAX_AHEAD_BYTES) throw violation("fragments that never complete");
    if (whole) {
      const frame = { channel, payload: whole.payload };
      if (packet.ordered && whole.firstSequence > this.history.watermark + 1) {
        this.#held.set(whole.firstSequence, frame);
      } else this.#deliver(frame);
    }
    this.#record(sequence, packet.payload.length, now);
    this.history.owe(sequence);
  }

  #record(sequence: number, payloadBytes: number, now: number): void {
    const before = this.history.watermark;
    this.history.record(sequence, payloadBytes);
    const { watermark, hasGap } = this.history;
    if (!hasGap) this.waitingSince = Infinity;
    else if (watermark > before || this.waitingSince === Infinity) this.waitingSince = now;
    for (let passed = before + 1; passed <= watermark && this.#held.size > 0; passed++) {
      const frame = this.#held.get(passed);
      if (frame === undefined) continue;
      this.#held.delete(passed);
      this.#deliver(frame);
    }
  }

  #receiveLossy(packet: RudpPacket, now: number): void {
    const { channel } = packet;
    if (packet.fragmentCount > 0) this.expire(now);
    const whole = this.#lossyFragments.add(packet, now);
    if (!whole) return;
    const newest = this.#newestByChannel.get(channel);
    if (packet.sequenced && whole.lastSequence <= (newest ?? 0)) return;
    const needsCounter = packet.sequenced && newest === undefined;
    if (this.#isFull || (needsCounter && this.#newestByChannel.size >= MAX_SEQUENCED_CHANNELS)) {
      this.framesDropped++;
      return;
    }
    if (packet.sequenced) this.#newestByChannel.set(channel, whole.lastSequence);
    this.#deliver({ channel, payload: whole.payload });
  }

  #deliver(frame: Frame): void {
    this.#unread.push(frame);
    this.unreadBytes += frame.payload.length + ENTRY_OVERHEAD_BYTES;
    this.framesReceived++;
  }
}
