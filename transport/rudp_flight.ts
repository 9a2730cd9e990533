import { acknowledges, type RudpPacket } from "./rudp_packet.ts";
import { RoundTrip } from "./rudp_round_trip.ts";

/** Later packets acknowledged before a packet is resent without waiting to see whether it was only reordered. */
const FAST_RESEND_AFTER = 3;

interface SentPacket {
  readonly packet: RudpPacket;
  sentAt: number;
  /** Its latest transmission's place among all transmissions; clocks are too coarse to tell. */
  order: number;
  resent: boolean;
  overtakenBy: number;
  resendAt: number;
}

/** The reliable packets that have been sent and not acknowledged, and the decision to send one again. */
export class Flight {
  /** The estimate that times resends. */
  readonly roundTrip: RoundTrip = new RoundTrip();
  /** Packets sent again so far. */
  packetsResent = 0;
  /** Timeouts in a row with nothing acknowledged between them. */
  timeouts = 0;
  /** Since when packets have been outstanding with none acknowledged; Infinity while none is outstanding. */
  waitingSince = Infinity;
  /** Set by the owner when it asks for acknowledgements with a repeated Accept; cleared when some come. */
  hasAskedForAcks = false;

  /** In sequence order. */
  readonly #sent = new Map<number, SentPacket>();
  #transmissions = 0;
  #timeoutAt = Infinity;
  #resendAt = Infinity;

  /** How many packets are outstanding. */
  get size(): number {
    return this.#sent.size;
  }

  /** The lowest outstanding sequence. */
  get lowest(): number | undefined {
    return this.#sent.keys().next().value;
  }

  /** When `checkTimeout` or `takeResend` next has work. */
  get wakeAt(): number {
    return Math.min(this.#timeoutAt, this.#resendAt);
  }

  /** Records a packet's first transmission. */
  add(packet: RudpPacket, now: number): void {
    const order = this.#transmissions++;
    this.#sent.set(packet.sequence, { packet, sentAt: now, order, resent: false, overtakenBy: 0, resendAt: Infinity });
    if (this.#sent.size === 1) this.#restartTimeout(now);
  }

  /**
   * Retires the packets that `carrier` names, and returns whether there were any. Loss is inferred only from later
   * packets being acknowledged: a zero in the mask means nothing, since peers send stale and exact acknowledgements.
   */
  acknowledge(carrier: RudpPacket, now: number): boolean {
    const outstanding = this.#sent.size;
    if (outstanding === 0) return false;
    const passedOver: SentPacket[] = [];
    for (const sent of this.#sent.values()) {
      const { sequence } = sent.packet;
      if (sequence > carrier.ack) break;
      if (!acknowledges(carrier, sequence)) {
        passedOver.push(sent);
        continue;
      }
      this.#sent.delete(sequence);
      for (const earlier of passedOver) if (earlier.order < sent.order) this.#overtake(earlier, now);
      // A Ping or a Pong leaves when its own timer says, so it tells nothing about the path.
      const isPrompt = carrier.type === "ack" || carrier.type === "data";
      if (sequence === carrier.ack && isPrompt && !sent.resent) this.roundTrip.sample(now - sent.sentAt);
    }
    if (this.#sent.size === outstanding) return false;
    // A revision A peer acknowledges part of a frame only when asked, so no sample would ever undo the backoff.
    if (carrier.type === "pong" || this.hasAskedForAcks) this.roundTrip.resetBackoff();
    this.#restartTimeout(now);
    return true;
  }

  /** Probes and backs off if acknowledgements are overdue, and returns whether they were. */
  checkTimeout(now: number): boolean {
    if (now < this.#timeoutAt) return false;
    this.timeouts++;
    this.roundTrip.backOff();
    this.probe(now);
    return true;
  }

  /**
   * Resends two packets, not the window. The oldest is the one that a receiver short of room still takes, and an
   * acknowledgement of the newest shows which of the others are missing.
   */
  probe(now: number): void {
    const sent = [...this.#sent.values()];
    if (sent.length === 0) return;
    this.#resendBy(sent[0], now);
    this.#resendBy(sent[sent.length - 1], now);
    this.#timeoutAt = now + this.roundTrip.timeoutMs;
  }

  /** The next packet that is due to be sent again. */
  takeResend(now: number): RudpPacket | undefined {
    if (now < this.#resendAt) return undefined;
    this.#resendAt = Infinity;
    let due: SentPacket | undefined;
    for (const sent of this.#sent.values()) {
      if (due === undefined && sent.resendAt <= now) due = sent;
      else this.#resendAt = Math.min(this.#resendAt, sent.resendAt);
    }
    if (due === undefined) return undefined;
    due.sentAt = now;
    due.order = this.#transmissions++;
    due.resent = true;
    due.overtakenBy = 0;
    due.resendAt = Infinity;
    this.packetsResent++;
    return due.packet;
  }

  /** Forgets every outstanding packet. */
  clear(): void {
    this.#sent.clear();
  }

  #overtake(sent: SentPacket, now: number): void {
    this.#resendBy(sent, ++sent.overtakenBy >= FAST_RESEND_AFTER ? now : sent.sentAt + this.roundTrip.reorderingMs);
  }

  #resendBy(sent: SentPacket, time: number): void {
    sent.resendAt = Math.min(sent.resendAt, time);
    this.#resendAt = Math.min(this.#resendAt, time);
  }

  #restartTimeout(now: number): void {
    this.timeouts = 0;
    this.hasAskedForAcks = false;
    this.waitingSince = this.#sent.size > 0 ? now : Infinity;
    this.#timeoutAt = this.waitingSince + this.roundTrip.timeoutMs;
  }
}
