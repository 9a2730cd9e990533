import { Fifo } from "../../internal/fifo.ts";
import { Congestion } from "./congestion.ts";
import type { Parcel } from "./lane.ts";
import { weightOf } from "./pacer.ts";
import { ACK_MASK_BITS, acknowledges, type RudpPacket } from "./packet.ts";
import { RoundTrip } from "./round_trip.ts";

/** Transmissions by which a packet is overtaken before it is resent without waiting to see if it was only reordered. */
const FAST_RESEND_AFTER = 3;
const MAX_PATIENCE = 256;
/** Timeouts in a row that mean an outage, and not a lost Ack or a pause in the peer. */
const TIMEOUTS_BEFORE_COLLAPSE = 3;
/** What a timeout allows for timers and for short pauses in the peer, which a steady round trip does not reveal. */
const MARGIN_MS = 10;
/** While a full congestion window holds data back, a needless probe costs far less than the wait. */
const HURRIED_MARGIN_MS = 2;

/** The reliable packets that have been sent and not acknowledged, and the decision to send one again. */
export class InFlight {
  /** The estimate that times resends. */
  readonly roundTrip: RoundTrip = new RoundTrip();
  /** The congestion window, in the fast mode. */
  readonly congestion: Congestion | undefined;
  /** How many packets are outstanding. */
  size = 0;
  /** What the packets from the oldest outstanding one onward count for against what a receiver stores beyond a gap. */
  bytes = 0;
  packetsResent = 0;
  /** Timeouts in a row with nothing acknowledged between them. */
  timeouts = 0;
  /** Since when packets have been outstanding with none acknowledged; Infinity while none is outstanding. */
  waitingSince = Infinity;
  /** Set by the owner when it asks for acknowledgements without a Ping; cleared when some come. */
  hasAskedForAcks = false;

  /** Every sequence from the lowest outstanding one onward. */
  readonly #bySequence = new Fifo<Parcel>();
  /** By `order`, less those found lost. */
  readonly #byOrder = new Fifo<Parcel>();
  readonly #lost = new Fifo<Parcel>();
  #probes: Parcel[] = [];
  #weight = 0;
  #nextOrder = 0;
  #newestAcknowledged = -1;
  /** How many times longer than at first an overtaken packet is waited for. Needless resends raise it. */
  #patience = 1;
  #timerStartedAt = Infinity;
  #lossAt = Infinity;
  /** Whether nothing is outstanding, and the queues have let go of what was. */
  #isSpent = true;

  constructor(controlsCongestion: boolean) {
    this.congestion = controlsCongestion ? new Congestion(this.roundTrip) : undefined;
  }

  /** The outstanding packet with the lowest sequence. */
  get oldest(): Parcel | undefined {
    return this.#bySequence.first;
  }

  /** Whether the congestion window is used up. */
  get isFull(): boolean {
    return this.congestion !== undefined && this.#weight >= this.congestion.window;
  }

  /** When the pace next lets a packet leave. */
  get readyAt(): number {
    return this.congestion?.pacer.readyAt ?? -Infinity;
  }

  /** When `checkTimeout` or `takeResend` next has work. */
  get wakeAt(): number {
    return Math.min(this.#timeoutAt, this.#lossAt, this.#lost.length > 0 ? this.readyAt : Infinity);
  }

  /** Records a packet's first transmission. */
  add(sent: Parcel, now: number): void {
    this.#isSpent = false;
    this.#bySequence.push(sent);
    this.#transmit(sent, now);
    this.#weight += weightOf(sent.payloadBytes);
    this.bytes += sent.charge;
    if (++this.size === 1) this.#restartTimeout(now);
  }

  /** Retires the packets that `carrier` names. */
  acknowledge(carrier: RudpPacket, now: number): void {
    if (this.size === 0) return;
    const { ack } = carrier, window = this.#bySequence, lowest = window.first!.sequence, before = this.#weight;
    const maskFrom = ack - ACK_MASK_BITS, last = Math.min(ack, lowest + window.length - 1);
    for (let sequence = carrier.cumulative ? lowest : Math.max(lowest, maskFrom); sequence <= last; sequence++) {
      const sent = window.at(sequence - lowest);
      if (sent.isAcknowledged || (sequence >= maskFrom && !acknowledges(carrier, sequence))) continue;
      this.#retire(sent, now);
      // A Ping or a Pong leaves when its own timer says, so it tells nothing about the path.
      const isPrompt = carrier.type === "ack" || carrier.type === "data";
      if (sequence === ack && isPrompt && sent.transmissions === 1) this.roundTrip.sample(now - sent.sentAt);
    }
    if (this.#weight === before) return;
    while (window.first?.isAcknowledged) this.bytes -= window.shift()!.charge;
    this.congestion?.acknowledge(before - this.#weight, before, now);
    if (this.size === 0) this.congestion?.pacer.refill();
    // The oldest peers acknowledge part of a frame only when asked, so no sample would ever undo the backoff.
    if (carrier.type === "pong" || this.hasAskedForAcks) this.roundTrip.resetBackoff();
    this.#restartTimeout(now);
  }

  /** Probes and backs off if acknowledgements are overdue, and returns whether they were. */
  checkTimeout(now: number): boolean {
    if (this.size === 0 || now < this.#timeoutAt) return false;
    if (++this.timeouts === TIMEOUTS_BEFORE_COLLAPSE) this.congestion?.collapse(this.#nextOrder, now);
    this.roundTrip.backOff();
    this.probe(now);
    return true;
  }

  /**
   * Resends two packets, not the window. The oldest is the one that a receiver short of room still takes, and an
   * acknowledgement of the newest shows which of the others are missing.
   */
  probe(now: number): void {
    const oldest = this.#bySequence.first;
    if (!oldest) return;
    let newest = oldest;
    for (let index = 1; index < this.#bySequence.length; index++) {
      const sent = this.#bySequence.at(index);
      if (!sent.isAcknowledged && sent.order > newest.order) newest = sent;
    }
    this.#probes = newest === oldest ? [oldest] : [newest, oldest];
    this.#timerStartedAt = now;
  }

  /** The next packet that is due to be sent again. */
  takeResend(now: number): Parcel | undefined {
    if (this.#isSpent) return undefined;
    this.#isSpent = this.size === 0;
    this.#findLosses(now);
    for (let probe; (probe = this.#probes.pop());) {
      if (probe.isAcknowledged) continue;
      this.packetsResent++;
      return probe;
    }
    while (this.#lost.first?.isAcknowledged) this.#lost.shift();
    if (this.#lost.length === 0 || now < this.readyAt) return undefined;
    const lost = this.#lost.shift()!;
    lost.wasLost = true;
    this.#transmit(lost, now);
    this.packetsResent++;
    return lost;
  }

  clear(): void {
    for (const queue of [this.#bySequence, this.#byOrder, this.#lost]) queue.clear();
    this.#probes = [];
    this.size = this.bytes = this.#weight = 0;
  }

  get #timeoutAt(): number {
    return this.#timerStartedAt + this.roundTrip.timeoutMs(this.isFull ? HURRIED_MARGIN_MS : MARGIN_MS);
  }

  #transmit(sent: Parcel, now: number): void {
    sent.sentAt = now;
    sent.order = this.#nextOrder++;
    this.#byOrder.push(sent);
    this.congestion?.pacer.spend(sent.payloadBytes, now);
  }

  #retire(sent: Parcel, now: number): void {
    sent.isAcknowledged = true;
    this.size--;
    this.#weight -= weightOf(sent.payloadBytes);
    // Too soon to answer the resend: the first copy did arrive, so the path reorders more than was allowed for.
    if (sent.wasLost && now - sent.sentAt < this.roundTrip.leastMs * 0.75) {
      this.#patience = Math.min(2 * this.#patience, MAX_PATIENCE);
      return;
    }
    if (sent.wasLost) this.#patience = Math.max(1, this.#patience * 0.9);
    this.#newestAcknowledged = Math.max(this.#newestAcknowledged, sent.order);
  }

  /** Loss is inferred only from later packets being acknowledged: peers send stale masks, so a zero means nothing. */
  #findLosses(now: number): void {
    this.#lossAt = Infinity;
    for (let sent; (sent = this.#byOrder.first); this.#byOrder.shift()) {
      if (sent.isAcknowledged) continue;
      const overtakenBy = this.#newestAcknowledged - sent.order;
      if (overtakenBy < 0) return;
      const lossAt = sent.sentAt + this.roundTrip.reorderingMs(this.#patience);
      if (overtakenBy < FAST_RESEND_AFTER * this.#patience && now < lossAt) return void (this.#lossAt = lossAt);
      this.#lost.push(sent);
      this.congestion?.lose(weightOf(sent.payloadBytes), sent.order, this.#nextOrder, now);
    }
  }

  #restartTimeout(now: number): void {
    this.timeouts = 0;
    this.hasAskedForAcks = false;
    this.#timerStartedAt = this.waitingSince = this.size > 0 ? now : Infinity;
  }
}
