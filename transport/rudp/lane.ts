import { Fifo } from "../../internal/fifo.ts";
import { Arena, EMPTY, ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import { BUNDLE_LENGTH_BYTES, encodeHeader, type RudpHeader, writeUint16 } from "./packet.ts";

/** Packets leave in the order that they were stored, so a large slab is never kept alive by one of them for long. */
const MAX_SLAB_BYTES = 65536;
/** Unreliable packets are gone within moments, so all sessions share a slab, which is collected while that is cheap. */
const fleeting = new Arena(MAX_SLAB_BYTES);
/** How many packets a lane sends in a row while another waits. */
const PACKETS_PER_TURN = 16;

/** A Data packet from when it is queued until it has left and, if reliable, been acknowledged. */
export class Parcel implements RudpHeader {
  readonly type = "data";
  readonly reliable: boolean;
  readonly ordered: boolean;
  readonly sequenced: boolean;
  connectionId = 0;
  sequence = 0;
  ack = 0;
  ackMask = 0;
  fragmentId = 0;
  fragmentIndex = 0;
  fragmentCount = 0;
  bundled = false;
  cumulative = false;
  moreFollows = false;

  /** The payload, after space for the header. */
  datagram = EMPTY;
  payloadBytes = 0;
  transmissions = 0;
  /** When it was first sent, or last resent as lost. A probe changes neither this nor `order`. */
  sentAt = NaN;
  /** That transmission's place among all transmissions; clocks are too coarse to tell. */
  order = 0;
  wasLost = false;
  isAcknowledged = false;

  /** `ticket` is how many frames were queued before its first. */
  constructor(readonly channel: string, readonly headerBytes: number, readonly ticket: number) {
    this.ordered = channel === "schema";
    this.reliable = this.ordered || channel === "media";
    this.sequenced = channel === "latest";
  }

  /** What it counts for against `maxQueuedBytes`. */
  get charge(): number {
    return this.payloadBytes + ENTRY_OVERHEAD_BYTES;
  }

  /** Its next transmission. A datagram that has left never changes, so a resend is a copy. */
  encode(): Uint8Array {
    return encodeHeader(this, this.transmissions++ === 0 ? this.datagram : this.datagram.slice());
  }
}

/** The packets of one delivery mode. The last may be a bundle, which takes more frames until it leaves. */
export class Lane {
  /** What its unsettled packets count for against `maxQueuedBytes`. */
  bytes = 0;

  readonly #waiting = new Fifo<Parcel>();
  readonly #sent = new Fifo<Parcel>();
  readonly #arena = new Arena(MAX_SLAB_BYTES);
  /** The last packet, while it takes more frames. They gather in `#scratch`. */
  #open: Parcel | undefined;
  #scratch = EMPTY;
  #capacity = 0;

  constructor(readonly maxBytes: number) {}

  /** The next to leave. */
  get first(): Parcel | undefined {
    return this.#waiting.first;
  }

  /** How many frames were queued before the oldest one here that has not settled. */
  get oldestTicket(): number {
    return (this.#sent.first ?? this.#waiting.first)?.ticket ?? Infinity;
  }

  /** Queues a packet with a copy of `payload`. */
  push(parcel: Parcel, payload: Uint8Array): void {
    this.seal();
    this.#waiting.push(parcel);
    this.#store(parcel, payload);
    this.bytes += parcel.charge;
  }

  /** Queues a packet that `join` then fills with up to `capacity` bytes. */
  pushBundle(parcel: Parcel, capacity: number): void {
    this.seal();
    this.#waiting.push(parcel);
    if (this.#scratch.length < capacity) this.#scratch = new Uint8Array(capacity);
    this.#open = parcel;
    this.#capacity = capacity;
    this.bytes += parcel.charge;
  }

  /** Whether the last packet can take a frame of `size` bytes on `channel`. */
  canJoin(channel: string, size: number): boolean {
    const open = this.#open;
    return open?.channel === channel && open.payloadBytes + BUNDLE_LENGTH_BYTES + size <= this.#capacity;
  }

  /** Copies a frame into the last packet. */
  join(payload: Uint8Array): void {
    const open = this.#open!, at = open.payloadBytes, size = payload.length;
    open.bundled = at > 0;
    writeUint16(this.#scratch, at, size);
    this.#scratch.set(payload, at + BUNDLE_LENGTH_BYTES);
    open.payloadBytes += BUNDLE_LENGTH_BYTES + size;
    this.bytes += BUNDLE_LENGTH_BYTES + size;
  }

  /** Lets no more frames join the last packet. A frame that nothing joined goes as a plain packet, without its length. */
  seal(): void {
    const open = this.#open;
    if (!open) return;
    const start = open.bundled ? 0 : BUNDLE_LENGTH_BYTES;
    this.#store(open, this.#scratch.subarray(start, open.payloadBytes));
    this.bytes -= start;
    this.#open = undefined;
  }

  /** Removes the next packet. There must be one. */
  shift(): Parcel {
    const parcel = this.#waiting.shift()!;
    if (parcel === this.#open) this.seal();
    if (parcel.reliable) this.#sent.push(parcel);
    else this.bytes -= parcel.charge;
    return parcel;
  }

  /** Forgets the packets that have been acknowledged, up to the first that has not. */
  settle(): void {
    while (this.#sent.first?.isAcknowledged) this.bytes -= this.#sent.shift()!.charge;
  }

  /** Lets go of the memory that is kept ready for more packets. */
  rest(): void {
    this.seal();
    this.#scratch = EMPTY;
    this.#arena.release();
  }

  clear(): void {
    this.rest();
    this.#waiting.clear();
    this.#sent.clear();
    this.bytes = 0;
  }

  #store(parcel: Parcel, payload: Uint8Array): void {
    parcel.payloadBytes = payload.length;
    parcel.datagram = (parcel.reliable ? this.#arena : fleeting).allocate(parcel.headerBytes + payload.length);
    parcel.datagram.set(payload, parcel.headerBytes);
  }
}

/** Two lanes that share a window or a pace. Packets leave in call order, until one lane has had a whole turn. */
export class LanePair {
  #last: Lane;
  /** How many packets `#last` has sent in a row. */
  #run = 0;
  /** Whether `#last` was given its turn, and so keeps it against older frames. */
  #wasGiven = false;

  /** Two fragmented frames overlap only if one of them has at most `maxOverlap` packets. */
  constructor(readonly left: Lane, readonly right: Lane, readonly maxOverlap: number) {
    this.#last = left;
  }

  /** The lane whose packet leaves next; an empty one if both are. */
  get next(): Lane {
    const last = this.#last, other = last === this.left ? this.right : this.left;
    const own = last.first, waiting = other.first;
    if (!own || !waiting) return own ? last : other;
    if (!this.#mayOverlap(waiting, own)) return last;
    if (!this.#mayOverlap(own, waiting) || this.#run >= PACKETS_PER_TURN) return other;
    return this.#wasGiven || own.ticket < waiting.ticket ? last : other;
  }

  /** Removes the next packet. There must be one. */
  shift(): Parcel {
    const lane = this.next, parcel = lane.shift();
    if (lane !== this.#last) {
      this.#wasGiven = this.#run >= PACKETS_PER_TURN;
      this.#last = lane;
      this.#run = 0;
    }
    this.#run = lane.first ? this.#run + 1 : 0;
    this.#wasGiven &&= this.#run > 0;
    return parcel;
  }

  #mayOverlap(next: Parcel, other: Parcel): boolean {
    const startsInside = next.fragmentIndex === 0 && other.fragmentIndex > 0;
    return !startsInside || Math.max(1, Math.min(next.fragmentCount, other.fragmentCount)) <= this.maxOverlap;
  }
}
