import { TransportError } from "../../error/transport.ts";
import type { Parcel } from "./lane.ts";
import { createPacket, decodeRudpPacket, headerBytesOf, MAX_FRAGMENTS, type RudpPacket } from "./packet.ts";
import { Reassembly } from "./reassembly.ts";

/** Every IPv4 path carries a datagram of this size. */
export const SAFE_DATAGRAM_BYTES = 512;

const HEADER_BYTES = headerBytesOf("control");
const MAX_UDP_BYTES = 65535;
/** Starts a padded Ping, which is known by it even if the peer cuts its echo short. */
const MARK = new TextEncoder().encode("cultwire path check");
/** Rounds in which only the small Ping is answered. At 30% loss each way, chance does that once in 400,000 checks. */
const ROUNDS_OF_PROOF = 12;
const ANSWERED_ROUND_MS = 100, SILENT_ROUND_MS = 1000;

/** Finds out whether a packet vanishes because of its size, by sending a Ping of that size beside a small one. */
export class PathCheck {
  /** The packet in question, while a check runs. */
  suspect: Parcel | undefined;
  /** Whether the peer's Pongs say that it joins slices. */
  peerJoinsSlices = false;

  /** The last suspect. A receiver with no room may leave it unacknowledged for long. */
  #checked: WeakRef<Parcel> | undefined;
  #rounds = 0;
  #roundAt = -Infinity;
  #isAnswered = false;

  /** When `takePings` next has something. */
  get wakeAt(): number {
    if (!this.suspect || this.suspect.isAcknowledged) return Infinity;
    return this.#roundAt + (this.#isAnswered ? ANSWERED_ROUND_MS : SILENT_ROUND_MS);
  }

  /** Whether the suspect's size has been shown not to pass. */
  get isProven(): boolean {
    return this.suspect !== undefined && !this.suspect.isAcknowledged && this.#rounds >= ROUNDS_OF_PROOF;
  }

  /** Starts to check a large packet, unless it has been checked or another is being. */
  start(parcel: Parcel): void {
    if (parcel.datagram.length <= SAFE_DATAGRAM_BYTES || this.wakeAt < Infinity) return;
    if (this.#checked?.deref() === parcel) return;
    this.#checked = new WeakRef(this.suspect = parcel);
    this.#rounds = 0;
    this.#roundAt = -Infinity;
  }

  /** The Pings of the next round, if it is due. */
  takePings(now: number): RudpPacket[] {
    if (now < this.wakeAt) return [];
    this.#roundAt = now;
    this.#isAnswered = false;
    const padding = new Uint8Array(this.suspect!.datagram.length - HEADER_BYTES);
    padding.set(MARK);
    return [createPacket("ping", padding), createPacket("ping", MARK)];
  }

  /** Takes a Pong, and returns whether it answers a Ping of this check. */
  receive({ payload, bundled = false }: RudpPacket): boolean {
    if (!MARK.every((byte, index) => payload[index] === byte)) return false;
    this.peerJoinsSlices = bundled;
    if (payload.length > MARK.length) this.suspect = undefined;
    else if (!this.#isAnswered) this.#rounds++;
    this.#isAnswered = true;
    return true;
  }
}

/** The error for a path that loses large datagrams, toward a peer that can only be sent them whole. */
export function pathTooNarrow(size: number, limit: number): TransportError {
  const message = `Connection lost: the path carries small datagrams but none of ${size} bytes; ` +
    `lower maxDatagramBytes (${limit})`;
  return new TransportError("stalled", message, { option: "maxDatagramBytes", size, limit });
}

/** Whether a packet of a fast session is a slice. Plain v0 has no Data that is ordered and not reliable. */
export function isSlice({ type, ordered, reliable }: RudpPacket): boolean {
  return type === "data" && ordered && !reliable;
}

/** Carries datagrams in slices of a safe size. A packet that has a sequence can no longer be cut into smaller ones. */
export class Slicer {
  readonly #arriving = new Reassembly(MAX_UDP_BYTES);
  #lastId = 0;

  /** The slices of a datagram. */
  cut(datagram: Uint8Array): RudpPacket[] {
    const room = SAFE_DATAGRAM_BYTES - HEADER_BYTES, fragmentCount = Math.ceil(datagram.length / room);
    const fragmentId = this.#lastId = this.#lastId % MAX_FRAGMENTS + 1;
    return Array.from({ length: fragmentCount }, (_, fragmentIndex) => ({
      ...createPacket("data", datagram.subarray(fragmentIndex * room, (fragmentIndex + 1) * room)),
      ...{ ordered: true, fragmentId, fragmentIndex, fragmentCount },
    }));
  }

  /** The packet that a slice completes. Throws a `TransportError` if the session has to end. */
  join(slice: RudpPacket, now: number): RudpPacket | undefined {
    this.#arriving.evict(now);
    const whole = this.#arriving.add(slice, now), packet = whole && decodeRudpPacket(whole.payload);
    return packet && !isSlice(packet) ? packet : undefined;
  }
}
