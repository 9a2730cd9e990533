import { createPacket, type RudpPacket } from "./packet.ts";

/** Some older servers start afresh on every Connect, so it is never repeated faster than this. */
const RESEND_MS = 250;
const ATTEMPT_MS = 3000;
/** How much higher each attempt's sequence is. A Connect up to this much lower belongs to an abandoned attempt. */
export const ATTEMPT_STEP = 4095;
/** Accepts sent unasked. The address may be forged, and whoever owns it should not be flooded. */
const MAX_UNASKED_ACCEPTS = 4;

/** An unguessable 32-bit number. */
export function randomUint32(): number {
  return crypto.getRandomValues(new Uint32Array(1))[0];
}

/** A first sequence in [2^30, 2^31): above the counters of `latest` frames, which older peers mistake for sequences. */
export function initialSequenceFrom(random: number): number {
  return 2 ** 30 + (random >>> 2);
}

/** A Connect or an Accept. */
export function createOpening(type: "connect" | "accept", sequence: number, payload?: Uint8Array): RudpPacket {
  return { ...createPacket(type, payload), reliable: true, ordered: true, sequence };
}

/** The Connect or Accept that opens a session, repeated until the peer names it. */
export class RudpHandshake {
  /** When `takePacket` next has something. */
  wakeAt: number;

  #attemptAt: number;
  #transmissions = 0;

  /** Starts a handshake whose first packet is due at once. */
  constructor(readonly packet: RudpPacket, now: number) {
    this.wakeAt = this.#attemptAt = now;
  }

  /** The packet, if it is due. */
  takePacket(now: number): RudpPacket | undefined {
    if (now < this.wakeAt) return undefined;
    if (this.packet.type === "accept") {
      this.wakeAt = this.#transmissions < MAX_UNASKED_ACCEPTS ? now + RESEND_MS * 2 ** this.#transmissions : Infinity;
    } else {
      this.wakeAt = now + RESEND_MS;
      if (now - this.#attemptAt >= ATTEMPT_MS) {
        this.packet.sequence += ATTEMPT_STEP;
        this.#attemptAt = now;
        this.#transmissions = 0;
      }
    }
    this.#transmissions++;
    return this.packet;
  }

  /** The round trip, if an answer now can only be to the first transmission. */
  roundTripMs(now: number): number | undefined {
    return this.#transmissions === 1 ? now - this.#attemptAt : undefined;
  }
}
