import { TransportError } from "../../error/transport.ts";
import { Arena, EMPTY, ENTRY_OVERHEAD_BYTES } from "../arena.ts";
import { frameTooLarge } from "../connection_end.ts";
import { MAX_FRAGMENTS, type RudpPacket } from "./packet.ts";

/** A lossy set is given up after this many newer ones, long before its id can come round again. */
const MAX_NEWER_SETS = 64;
const SET_LIFETIME_MS = 5000;
/** A frame's buffer is at most this many times what has arrived, so that claiming a large count costs nothing. */
const GROWTH = 4;

/** The error that ends a session whose peer broke the rules. */
export function violation(what: string): TransportError {
  return new TransportError("protocol_violation", `Connection ended: the peer sent ${what}`);
}

/** The fragments of one frame. Those that come in order go straight to their place in it. */
export class FragmentSet {
  readonly channel: string;
  readonly id: number;
  readonly count: number;
  readonly ordered: boolean;
  firstSequence = Infinity;
  lastSequence = 0;
  /** How many fragments have arrived, and their bytes. */
  arrived = 0;
  payloadBytes = 0;
  /** When the last of them came. */
  touchedAt = 0;

  #buffer = EMPTY;
  #placed = 0;
  #placedBytes = 0;
  /** Fragments that came before their turn. */
  #early: { pieces: Map<number, Uint8Array>; arena: Arena } | undefined;

  /** Opens the set that `fragment` belongs to, after `serial` others. It may take `trustedBytes` at once. */
  constructor(fragment: RudpPacket, readonly serial: number, readonly trustedBytes: number) {
    this.channel = fragment.channel;
    this.id = fragment.fragmentId;
    this.count = fragment.fragmentCount;
    this.ordered = fragment.ordered;
  }

  /** The frame, once every fragment has arrived. */
  get payload(): Uint8Array {
    return this.#buffer.subarray(0, this.#placedBytes);
  }

  /** Whether the fragment at `index` has arrived. */
  has(index: number): boolean {
    return index < this.#placed || (this.#early?.pieces.has(index) ?? false);
  }

  /** Copies in a new fragment. */
  add({ fragmentIndex, sequence, payload }: RudpPacket, now: number): void {
    this.arrived++;
    this.payloadBytes += payload.length;
    this.firstSequence = Math.min(this.firstSequence, sequence);
    this.lastSequence = Math.max(this.lastSequence, sequence);
    this.touchedAt = now;
    if (fragmentIndex > this.#placed) {
      this.#early ??= { pieces: new Map(), arena: new Arena() };
      this.#early.pieces.set(fragmentIndex, this.#early.arena.copy(payload));
      return;
    }
    for (let piece: Uint8Array | undefined = payload; piece; piece = this.#early?.pieces.get(this.#placed)) {
      this.#early?.pieces.delete(this.#placed);
      if (this.#placedBytes + piece.length > this.#buffer.length) this.#grow(piece.length);
      this.#buffer.set(piece, this.#placedBytes);
      this.#placedBytes += piece.length;
      this.#placed++;
    }
  }

  /** Steps toward the size that equal fragments would give, and by at least a quarter, in case they are not equal. */
  #grow(pieceBytes: number): void {
    const needed = this.#placedBytes + pieceBytes;
    let capacity = this.#placedBytes + pieceBytes * (this.count - this.#placed);
    while (capacity > Math.max(needed * GROWTH, this.trustedBytes)) capacity = Math.ceil(capacity / GROWTH);
    const larger = new Uint8Array(Math.max(capacity, Math.ceil(this.#buffer.length * 1.25)));
    larger.set(this.payload);
    this.#buffer = larger;
  }
}

/** Joins fragments into frames. */
export class Reassembly {
  /** What the fragments of unfinished frames count for. */
  storedBytes = 0;

  /** Oldest first. */
  readonly #sets = new Map<string, FragmentSet>();
  /** The set that the last fragment was for, as the next nearly always is. */
  #recent: FragmentSet | undefined;
  #setsOpened = 0;
  /** A peer that has just sent this much is believed when its next frame claims about as much. */
  #lastFrameBytes = 0;

  constructor(readonly maxFrameBytes: number) {}

  /** How much more is stored than the largest frame could need on its own. */
  get excessBytes(): number {
    const maxPieces = Math.min(MAX_FRAGMENTS, this.maxFrameBytes);
    return this.storedBytes - this.maxFrameBytes - maxPieces * ENTRY_OVERHEAD_BYTES;
  }

  /** Copies a fragment in, and returns its set if that is now whole. Throws if the session has to end. */
  add(packet: RudpPacket, now: number): FragmentSet | undefined {
    const { payload, fragmentId, fragmentIndex, fragmentCount } = packet;
    if (fragmentId === 0 || fragmentIndex >= fragmentCount) throw violation("a fragment with an invalid id or index");
    const set = this.#recent = this.#setOf(packet);
    if (set.count !== fragmentCount || set.ordered !== packet.ordered) throw violation("fragments that disagree");
    if (set.has(fragmentIndex)) {
      if (packet.reliable) throw violation("one fragment under two sequences");
      return undefined;
    }
    this.checkSize(set.payloadBytes + payload.length);
    set.add(packet, now);
    this.storedBytes += payload.length + ENTRY_OVERHEAD_BYTES;
    if (set.arrived < set.count) return undefined;
    this.#remove(set);
    this.#lastFrameBytes = set.payloadBytes;
    return set;
  }

  /** Throws the error that ends the session if a frame of `size` bytes is too large. */
  checkSize(size: number): void {
    if (size > this.maxFrameBytes) throw frameTooLarge("receive", size, this.maxFrameBytes);
  }

  /** Gives up sets that are old or crowd out newer ones. Only for fragments that were never acknowledged. */
  evict(now: number): void {
    if (this.#sets.size === 0) return;
    for (const set of this.#sets.values()) {
      const isOld = this.#setsOpened - set.serial > MAX_NEWER_SETS || now - set.touchedAt > SET_LIFETIME_MS;
      if (!isOld && this.excessBytes <= 0) return;
      this.#remove(set);
    }
  }

  /** Gives up the unordered sets that cannot complete, because nothing up to `sequence` will come any more. */
  abandon(sequence: number): void {
    for (const set of this.#sets.values()) {
      if (set.firstSequence + set.count - 1 > sequence || set.ordered) return;
      this.#remove(set);
    }
  }

  clear(): void {
    for (const set of this.#sets.values()) this.#remove(set);
  }

  #setOf(packet: RudpPacket): FragmentSet {
    const { fragmentId, channel } = packet;
    if (this.#recent?.id === fragmentId && this.#recent.channel === channel) return this.#recent;
    return this.#sets.getOrInsertComputed(
      keyOf(fragmentId, channel),
      () => new FragmentSet(packet, this.#setsOpened++, this.#sets.size === 0 ? this.#lastFrameBytes * 1.25 : 0),
    );
  }

  #remove(set: FragmentSet): void {
    this.#sets.delete(keyOf(set.id, set.channel));
    this.#recent = undefined;
    this.storedBytes -= set.payloadBytes + set.arrived * ENTRY_OVERHEAD_BYTES;
  }
}

function keyOf(fragmentId: number, channel: string): string {
  return `${fragmentId}:${channel}`;
}
