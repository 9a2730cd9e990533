import { ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import { ACK_MASK_BITS, acknowledges, createPacket, type RudpHeader, type RudpPacket } from "./packet.ts";

/** The most that is stored beyond a gap. Upstream senders keep to the same figure. */
export const MAX_AHEAD_BYTES = 4 * 2 ** 20;
/** How far past its lowest unacknowledged sequence a current or fast-mode sender goes. */
export const MAX_LEAD = 1023;
/** Older senders have no window and may emit a whole frame at once; anything further out is not from this session. */
const MAX_AHEAD_SEQUENCES = 65536;
/** Beyond this an acknowledgement is left out, which the peer treats as loss. */
const MAX_OWED = 1024;
const MAX_ABANDONED = 4096;
/** Half of plain v0's window, so that the peer refills one half while the other is read, and half of the mask. */
export const PACKETS_PER_ACK = 16;

/** Which reliable sequences have arrived, and which of them the peer has yet to be told about. */
export class ReceiveWindow {
  /** Every sequence up to this one has arrived. */
  watermark = 0;
  /** Nothing below this is known to have arrived: it is from another session, or may have been given up. */
  first = 0;
  /** When an Ack has to leave; Infinity while none is owed. */
  ackAt = Infinity;
  /** Whether acknowledgements say so when nothing is missing below their mask, as they do in the fast mode. */
  isCumulative = false;
  /** What the packets beyond a gap count for. */
  aheadBytes = 0;
  /** The latest sequences that were given up, oldest first; undefined until one is. */
  abandoned: Set<number> | undefined;

  #highest = 0;
  #highestOrdered = 0;
  /** The bytes charged for each sequence that arrived beyond a gap. */
  readonly #ahead = new Map<number, number>();
  #owed: number[] = [];

  /** Whether a sequence is missing below one that has arrived. */
  get hasGap(): boolean {
    return this.#highest > this.watermark;
  }

  /** Whether ordered data waits behind a gap. */
  get isHoldingBack(): boolean {
    return this.#highestOrdered > this.watermark;
  }

  /** How many arrivals await acknowledgement. */
  get owedCount(): number {
    return this.#owed.length;
  }

  /** Starts from the sequence of the peer's Connect or Accept. */
  seed(sequence: number): void {
    this.first = this.#highest = this.watermark = sequence;
  }

  /** Whether a packet with this sequence would be a repeat. */
  has(sequence: number): boolean {
    return sequence <= this.watermark || this.#ahead.has(sequence);
  }

  /** Whether a new packet fits. The one that fills the gap always does, or the gap could never close. */
  admits(packet: RudpPacket): boolean {
    const distance = packet.sequence - this.watermark;
    return distance === 1 ||
      (distance <= MAX_AHEAD_SEQUENCES && this.aheadBytes + heldBytesOf(packet) <= MAX_AHEAD_BYTES);
  }

  /** Records a new packet and advances the watermark as far as it can go. */
  record(packet: RudpPacket): void {
    const { sequence } = packet;
    this.#highest = Math.max(this.#highest, sequence);
    if (sequence === this.watermark + 1) return this.#passNext();
    if (isOrderedData(packet)) this.#highestOrdered = Math.max(this.#highestOrdered, sequence);
    this.#ahead.set(sequence, heldBytesOf(packet));
    this.aheadBytes += heldBytesOf(packet);
  }

  /** Stops waiting for the sequences up to `last`. */
  abandon(last: number): void {
    while (this.watermark < last) {
      this.first = this.watermark + 2;
      const abandoned = this.abandoned ??= new Set();
      if (abandoned.add(this.watermark + 1).size > MAX_ABANDONED) abandoned.delete(abandoned.values().next().value!);
      this.#passNext();
    }
  }

  /** Notes that the peer has to be told about `sequence`, by `deadline` at the latest. */
  owe(sequence: number, deadline: number): void {
    if (this.#owed.length < MAX_OWED) this.#owed.push(sequence);
    this.ackAt = Math.min(this.ackAt, this.#owed.length >= PACKETS_PER_ACK ? -Infinity : deadline);
  }

  /** Writes the newest acknowledgements into an outgoing packet, which saves an Ack for those that it names. */
  stamp<Packet extends RudpHeader>(packet: Packet): Packet {
    return this.#name(packet, this.#highest);
  }

  /** An Ack for the newest sequences still owed. One too old for the usual mask becomes the Ack's own base. */
  takeAck(): RudpPacket | undefined {
    if (this.#owed.length === 0) return undefined;
    const newest = Math.max(...this.#owed);
    const isInMask = newest >= Math.max(this.first, this.#highest - ACK_MASK_BITS);
    return this.#name(createPacket("ack"), isInMask ? this.#highest : newest);
  }

  #passNext(): void {
    this.watermark++;
    while (this.hasGap && this.#ahead.has(this.watermark + 1)) {
      this.aheadBytes -= this.#ahead.get(++this.watermark)!;
      this.#ahead.delete(this.watermark);
    }
  }

  #name<Packet extends RudpHeader>(packet: Packet, base: number): Packet {
    packet.ack = base;
    packet.ackMask = this.#maskBelow(base);
    packet.cumulative = this.isCumulative && base - ACK_MASK_BITS - 1 <= this.watermark;
    if (this.#owed.length === 0) return packet;
    const namedBelow = packet.cumulative ? base - ACK_MASK_BITS : 0;
    this.#owed = this.#owed.filter((sequence) => sequence >= namedBelow && !acknowledges(packet, sequence));
    if (this.#owed.length === 0) this.ackAt = Infinity;
    return packet;
  }

  #maskBelow(base: number): number {
    const bits = Math.min(ACK_MASK_BITS, base - this.first);
    if (bits === ACK_MASK_BITS && base <= this.watermark) return 0xffffffff;
    let mask = 0;
    for (let bit = 0; bit < bits; bit++) if (this.has(base - 1 - bit)) mask |= 1 << bit;
    return mask >>> 0;
  }
}

function isOrderedData({ type, reliable, ordered }: RudpPacket): boolean {
  return type === "data" && reliable && ordered;
}

/** Only ordered data is kept until the gap closes. */
function heldBytesOf(packet: RudpPacket): number {
  return ENTRY_OVERHEAD_BYTES + (isOrderedData(packet) ? packet.payload.length : 0);
}
