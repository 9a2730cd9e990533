import { TransportError } from "../error/transport_error.ts";
import { Arena, ENTRY_OVERHEAD_BYTES } from "./arena.ts";
import { MAX_FRAGMENTS, type RudpPacket } from "./rudp_packet.ts";

/** A frame whose every packet has arrived. */
export interface WholeFrame {
  /** Its bytes, which nothing else refers to. */
  readonly payload: Uint8Array;
  /** The lowest sequence among its packets. */
  readonly firstSequence: number;
  /** The highest. */
  readonly lastSequence: number;
}

interface FragmentSet {
  /** How many sets were opened before it. */
  readonly serial: number;
  readonly count: number;
  readonly ordered: boolean;
  /** A map, so that claiming a large count costs nothing until the fragments come. */
  readonly pieces: Map<number, Uint8Array>;
  payloadBytes: number;
  firstSequence: number;
  lastSequence: number;
  touchedAt: number;
}

/** A lossy set is given up after this many newer ones, long before its id can come round again. */
const MAX_NEWER_SETS = 64;
const SET_LIFETIME_MS = 5000;

/** The error that ends a session whose peer broke the rules. */
export function violation(what: string): TransportError {
  return new TransportError("protocol_violation", `Connection ended: the peer sent ${what}`);
}

/** Joins fragments into frames. */
export class Reassembly {
  readonly #maxFrameBytes: number;
  readonly #arena = new Arena();
  /** Oldest first. */
  readonly #sets = new Map<string, FragmentSet>();
  #setsOpened = 0;
  #storedBytes = 0;

  /** Creates a table for frames of up to `maxFrameBytes`. */
  constructor(maxFrameBytes: number) {
    this.#maxFrameBytes = maxFrameBytes;
  }

  /** How much more is stored than the largest frame could need on its own. */
  get excessBytes(): number {
    const maxPieces = Math.min(MAX_FRAGMENTS, this.#maxFrameBytes);
    return this.#storedBytes - this.#maxFrameBytes - maxPieces * ENTRY_OVERHEAD_BYTES;
  }

  /** Copies a Data packet in, and returns its frame if that is now whole. Throws if the session has to end. */
  add(packet: RudpPacket, now: number): WholeFrame | undefined {
    const { sequence, payload, fragmentId, fragmentIndex, fragmentCount } = packet;
    if (fragmentCount === 0) {
      this.#checkSize(payload.length);
      return { payload: this.#arena.copy(payload), firstSequence: sequence, lastSequence: sequence };
    }
    if (fragmentId === 0 || fragmentIndex >= fragmentCount) throw violation("a fragment with an invalid id or index");
    const key = `${fragmentId}:${packet.channel}`;
    const set = this.#sets.get(key) ?? this.#open(key, packet);
    if (set.count !== fragmentCount || set.ordered !== packet.ordered) throw violation("fragments that disagree");
    if (set.pieces.has(fragmentIndex)) {
      if (packet.reliable) throw violation("one fragment under two sequences");
      return undefined;
    }
    this.#checkSize(set.payloadBytes + payload.length);
    set.pieces.set(fragmentIndex, this.#arena.copy(payload));
    set.payloadBytes += payload.length;
    set.firstSequence = Math.min(set.firstSequence, sequence);
    set.lastSequence = Math.max(set.lastSequence, sequence);
    set.touchedAt = now;
    this.#storedBytes += payload.length + ENTRY_OVERHEAD_BYTES;
    if (set.pieces.size < set.count) return undefined;
    this.#remove(key, set);
    return { payload: this.#join(set), firstSequence: set.firstSequence, lastSequence: set.lastSequence };
  }

  /** Gives up sets that are old or crowd out newer ones. Only for fragments that were never acknowledged. */
  evict(now: number): void {
    for (const [key, set] of this.#sets) {
      const isOld = this.#setsOpened - set.serial > MAX_NEWER_SETS || now - set.touchedAt > SET_LIFETIME_MS;
      if (!isOld && this.excessBytes <= 0) return;
      this.#remove(key, set);
    }
  }

  /** Gives up every set. */
  clear(): void {
    this.#sets.clear();
    this.#storedBytes = 0;
  }

  #open(key: string, { fragmentCount, ordered, sequence }: RudpPacket): FragmentSet {
    const set: FragmentSet = {
      serial: this.#setsOpened++,
      count: fragmentCount,
      ordered,
      pieces: new Map(),
      payloadBytes: 0,
      firstSequence: sequence,
      lastSequence: sequence,
      touchedAt: 0,
    };
    this.#sets.set(key, set);
    return set;
  }

  #remove(key: string, set: FragmentSet): void {
    this.#sets.delete(key);
    this.#storedBytes -= set.payloadBytes + set.pieces.size * ENTRY_OVERHEAD_BYTES;
  }

  #join(set: FragmentSet): Uint8Array {
    const whole = this.#arena.allocate(set.payloadBytes);
    for (let index = 0, offset = 0; index < set.count; index++) {
      const piece = set.pieces.get(index)!;
      whole.set(piece, offset);
      offset += piece.length;
    }
    return whole;
  }

  #checkSize(size: number): void {
    const limit = this.#maxFrameBytes;
    if (size <= limit) return;
    const message = `Connection ended: the peer sent a frame that exceeds maxFrameBytes (${limit})`;
    throw new TransportError("frame_too_large", message, { option: "maxFrameBytes", size, limit });
  }
}
