import { is, type Rule, rule, type Rules } from "../../internal/options.ts";

/** A datagram on its way through a {@linkcode SimulatedNetwork}. */
export interface SimulatedDatagram {
  /** Its bytes, which `decodeRudpPacket` can read. */
  readonly bytes: Uint8Array;
  /** Which end sent it. */
  readonly from: "client" | "listener";
}

/** How a {@linkcode SimulatedNetwork} treats datagrams. Each setting holds for each direction on its own. */
export interface NetworkConditions {
  /**
   * The share of datagrams that is lost, from 0 to 1. Set it to 1 for an outage.
   *
   * @default {0}
   */
  loss?: number;
  /**
   * Milliseconds that a datagram travels, one way.
   *
   * @default {10}
   */
  delayMs?: number;
  /**
   * The most that is added to each datagram's delay, at random. Datagrams sent closer together than this may swap.
   *
   * @default {0}
   */
  jitterMs?: number;
  /**
   * The share of datagrams that arrives twice, from 0 to 1.
   *
   * @default {0}
   */
  repeat?: number;
  /**
   * The share of datagrams, from 0 to 1, that is held back for up to one more `delayMs`, so that later ones pass it.
   *
   * @default {0}
   */
  reorder?: number;
  /**
   * The rate of the one link that all connections share. Each datagram counts 28 bytes of IP and UDP headers too.
   *
   * @default {Infinity}
   */
  bitsPerSecond?: number;
  /**
   * Bytes that may wait for that link. A datagram that finds more is lost.
   *
   * @default {65536}
   */
  queueBytes?: number;
  /** Sees each datagram as it is sent, and returns true to lose it. */
  drop?: (datagram: SimulatedDatagram) => boolean;
}

export const CLEAR_CONDITIONS: Required<NetworkConditions> = {
  loss: 0,
  delayMs: 10,
  jitterMs: 0,
  repeat: 0,
  reorder: 0,
  bitsPerSecond: Infinity,
  queueBytes: 65536,
  drop: () => false,
};

const HEADER_BYTES = 28;
const SHARE = between(0, 1), DELAY = between(0, 3_600_000);

export const CONDITION_RULES: Rules<NetworkConditions> = {
  loss: SHARE,
  delayMs: DELAY,
  jitterMs: DELAY,
  repeat: SHARE,
  reorder: SHARE,
  bitsPerSecond: between(1, Infinity),
  queueBytes: between(0, Infinity),
  drop: is.function,
};

function between(min: number, max: number): Rule {
  return rule(`a number from ${min} to ${max}`, (value) => typeof value === "number" && value >= min && value <= max);
}

/** One direction of a simulated network. */
export class SimulatedPath {
  /** When the link will have sent all that waits for it. */
  #freeAt = 0;

  constructor(readonly random: () => number) {}

  /** Decides the fate of a datagram sent at `now`: a delay for each copy that arrives. */
  delaysOf(datagram: SimulatedDatagram, conditions: Required<NetworkConditions>, now: number): number[] {
    const { loss, delayMs, jitterMs, repeat, reorder, bitsPerSecond, queueBytes, drop } = conditions;
    const random = this.random, bytesPerMs = bitsPerSecond / 8000;
    const waitMs = bitsPerSecond === Infinity ? 0 : Math.max(0, this.#freeAt - now);
    if (drop(datagram) || waitMs * bytesPerMs > queueBytes) return [];
    const linkMs = waitMs + (datagram.bytes.length + HEADER_BYTES) / bytesPerMs;
    this.#freeAt = now + linkMs;
    if (random() < loss) return [];
    const delay = (): number => linkMs + delayMs + random() * jitterMs + (random() < reorder ? random() * delayMs : 0);
    return random() < repeat ? [delay(), delay()] : [delay()];
  }
}
