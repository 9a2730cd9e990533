import { ENTRY_OVERHEAD_BYTES } from "./arena.ts";
import { ACK_MASK_BITS, acknowledges, createPacket, type RudpPacket } from "./rudp_packet.ts";

/** The most that is stored beyond a gap. Upstream senders keep to the same figure. */
export const MAX_AHEAD_BYTES = 4 * 2 ** 20;
/** Older senders have no window and may emit a whole frame at once; anything further out is not from this session. */
const MAX_AHEAD_SEQUENCES = 65536;
/** Beyond this an acknowledgement is left out, which the peer treats as loss. */
const MAX_OWED = 1024;

/** Which reliable sequences have arrived, and which of them the peer has yet to be told about. */
export class History {
  /** Every sequence up to this one has arrived. */
  watermark = 0;

  #first = 0;
  #highest = 0;
  /** The bytes charged for each sequence that arrived beyond a gap. */
  readonly #ahead = new Map<number, number>();
  #aheadBytes = 0;
  #owed: number[] = [];

  /** Whether a sequence is missing below one that has arrived. */
  get hasGap(): boolean {
    return this.#highest > this.watermark;
  }

  /** How many arrivals await acknowledgement. */
  get acksOwed(): number {
    return this.#owed.length;
  }

  /** Starts from the sequence of the peer's Connect or Accept. */
  seed(sequence: number): void {
    this.#first = this.#highest = this.watermark = sequence;
  }

  /** Whether a packet with this sequence would be a repeat. */
  has(sequence: number): boolean {
    return sequence <= this.watermark || this.#ahead.has(sequence);
  }

  /** Whether a new packet fits. The one that fills the gap always does, or the gap could never close. */
  admits(sequence: number, payloadBytes: number): boolean {
    const distance = sequence - this.watermark;
    return distance === 1 ||
      (distance <= MAX_AHEAD_SEQUENCES && this.#aheadBytes + payloadBytes + ENTRY_OVERHEAD_BYTES <= MAX_AHEAD_BYTES);
  }

  /** Records a new packet and advances the watermark as far as it can go. */
  record(sequence: number, payloadBytes: number): void {
    this.#highest = Math.max(this.#highest, sequence);
    if (sequence !== this.watermark + 1) {
      this.#ahead.set(sequence, payloadBytes + ENTRY_OVERHEAD_BYTES);
      this.#aheadBytes += payloadBytes + ENTRY_OVERHEAD_BYTES;
      return;
    }
    this.watermark++;
    while (this.hasGap && this.#ahead.has(this.watermark + 1)) {
      this.#aheadBytes -= this.#ahead.get(++this.watermark)!;
      this.#ahead.delete(this.watermark);
    }
  }

  /** Notes that the peer has to be told about `sequence`. */
  owe(sequence: number): void {
    if (this.#owed.length < MAX_OWED) this.#owed.push(sequence);
  }

  /** Writes the newest acknowledgements into an outgoing packet, which saves an Ack for those that it names. */
  stamp(packet: RudpPacket): RudpPacket {
    return this.#name(packet, this.#highest);
  }

  /** An Ack for the newest sequences still owed. One too old for the usual mask becomes the Ack's own base. */
  takeAck(): RudpPacket | undefined {
    if (this.#owed.length === 0) return undefined;
    const newest = Math.max(...this.#owed);
    const isInMask = newest >= Math.max(this.#first, this.#highest - ACK_MASK_BITS);
    return this.#name(createPacket("ack"), isInMask ? this.#highest : newest);
  }

  #name(packet: RudpPacket, base: number): RudpPacket {
    packet.ack = base;
    packet.ackMask = this.#maskBelow(base);
    if (this.#owed.length > 0) this.#owed = this.#owed.filter((sequence) => !acknowledges(packet, sequence));
    return packet;
  }

  #maskBelow(base: number): number {
    const bits = Math.min(ACK_MASK_BITS, base - this.#first);
    if (bits === ACK_MASK_BITS && base <= this.watermark) return 0xffffffff;
    let mask = 0;
    for (let bit = 0; bit < bits; bit++) if (this.has(base - 1 - bit)) mask |= 1 << bit;
    return mask >>> 0;
  }
}
