import { Arena, EMPTY, ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import { Fifo } from "../../internal/fifo.ts";
import { BUNDLE_LENGTH_BYTES, headerBytesOf, type OutgoingPacket, writeUint16 } from "./packet.ts";

/** Packets leave in the order that they were stored, so a large slab is never kept alive by one of them for long. */
const MAX_SLAB_BYTES = 65536;

/** A Data packet on its way out. */
export interface Parcel {
  readonly packet: OutgoingPacket;
  /** How many frames were queued before its first. */
  readonly ticket: number;
}

/** What a packet counts for against `maxQueuedBytes`. */
export function chargeOf({ payload }: OutgoingPacket): number {
  return payload.length + ENTRY_OVERHEAD_BYTES;
}

/** Data packets that wait their turn. The last may be a bundle, which takes more frames until it leaves. */
export class Lane {
  readonly #parcels = new Fifo<Parcel>();
  readonly #arena = new Arena(MAX_SLAB_BYTES);
  #sealedBytes = 0;
  /** The last packet, while it takes more frames. They gather in `#scratch`. */
  #open: OutgoingPacket | undefined;
  #scratch = EMPTY;
  #used = 0;
  #capacity = 0;

  get length(): number {
    return this.#parcels.length;
  }

  /** The next to leave. */
  get first(): Parcel | undefined {
    return this.#parcels.first;
  }

  /** What the waiting packets count for against `maxQueuedBytes`. */
  get bytes(): number {
    return this.#open ? this.#sealedBytes + this.#used + ENTRY_OVERHEAD_BYTES : this.#sealedBytes;
  }

  /** Queues a packet with a copy of `payload`. */
  push(parcel: Parcel, payload: Uint8Array): void {
    this.#seal();
    this.#parcels.push(parcel);
    this.#store(parcel.packet, payload);
  }

  /** Queues a packet that `join` then fills with up to `capacity` bytes. */
  pushBundle(parcel: Parcel, capacity: number): void {
    this.#seal();
    this.#parcels.push(parcel);
    if (this.#scratch.length < capacity) this.#scratch = new Uint8Array(capacity);
    this.#open = parcel.packet;
    this.#capacity = capacity;
    this.#used = 0;
  }

  /** Whether the last packet can take a frame of `size` bytes on `channel`. */
  canJoin(channel: string, size: number): boolean {
    return this.#open?.channel === channel && this.#used + BUNDLE_LENGTH_BYTES + size <= this.#capacity;
  }

  /** Copies a frame into the last packet. */
  join(payload: Uint8Array): void {
    this.#open!.bundled = this.#used > 0;
    writeUint16(this.#scratch, this.#used, payload.length);
    this.#scratch.set(payload, this.#used + BUNDLE_LENGTH_BYTES);
    this.#used += BUNDLE_LENGTH_BYTES + payload.length;
  }

  /** Removes the next packet. There must be one. */
  shift(): Parcel {
    const parcel = this.#parcels.shift()!;
    if (parcel.packet === this.#open) this.#seal();
    this.#sealedBytes -= chargeOf(parcel.packet);
    return parcel;
  }

  /** Lets go of the memory that is kept ready for more packets. */
  rest(): void {
    this.#seal();
    this.#scratch = EMPTY;
    this.#arena.release();
  }

  clear(): void {
    this.rest();
    this.#parcels.clear();
    this.#sealedBytes = 0;
  }

  /** A frame that nothing joined goes as a plain packet, without its length. */
  #seal(): void {
    if (!this.#open) return;
    this.#store(this.#open, this.#scratch.subarray(this.#open.bundled ? 0 : BUNDLE_LENGTH_BYTES, this.#used));
    this.#open = undefined;
  }

  #store(packet: OutgoingPacket, payload: Uint8Array): void {
    const headerBytes = headerBytesOf(packet.channel);
    packet.room = this.#arena.allocate(headerBytes + payload.length);
    packet.payload = packet.room.subarray(headerBytes);
    packet.payload.set(payload);
    this.#sealedBytes += chargeOf(packet);
  }
}
