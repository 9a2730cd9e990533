import { type Frame, type RudpPacket, RudpSession, type RudpSessionOptions } from "../../transport/mod.ts";
import { takePackets, utf8 } from "./rudp_packets.ts";

/** One end of a {@linkcode Simulation}. */
export interface End {
  readonly session: RudpSession;
  /** What it has read. */
  readonly frames: Frame[];
  /** Set to false for an application that reads nothing. */
  isReading: boolean;
}

/** Decides a packet's fate: one delay in milliseconds for each copy that arrives. It may edit the packet. */
export type Path = (packet: RudpPacket, from: "client" | "server", now: number) => number[];

/** Two sessions on a virtual clock. */
export class Simulation {
  now = 0;
  path: Path;
  readonly client: End;
  readonly server: End;
  /** In order of arrival. */
  readonly #travelling: { at: number; to: End; packet: RudpPacket }[] = [];

  /** Only the first Connect is sure to arrive; the rest of the handshake takes its chances on `path`. */
  constructor(path: Path, options: RudpSessionOptions = {}) {
    const client = RudpSession.connect(utf8(""), 0, { initialSequence: 2 ** 30, ...options });
    const server = RudpSession.accept(takePackets(client, 0)[0], 0, { initialSequence: 2 ** 31 - 5, ...options });
    this.path = path;
    this.client = { session: client, frames: [], isReading: true };
    this.server = { session: server, frames: [], isReading: true };
  }

  /** Runs until `isDone`, or for `durationMs` at most, and returns whether it is done. */
  run(durationMs: number, isDone: () => boolean = () => false): boolean {
    const deadline = this.now + durationMs;
    while (true) {
      this.#serve(this.client, this.server, "client");
      this.#serve(this.server, this.client, "server");
      if (isDone()) return true;
      const times = [this.client.session.wakeAt, this.server.session.wakeAt, this.#travelling[0]?.at];
      const next = Math.min(...times.map((time) => time ?? Infinity));
      if (next <= this.now) throw new Error(`A session asks to be woken at ${next}, and has nothing to do then`);
      this.now = Math.min(next, deadline);
      if (next > deadline) return false;
      while (this.#travelling[0]?.at <= this.now) {
        const { to, packet } = this.#travelling.shift()!;
        to.session.receive(packet, this.now);
      }
    }
  }

  /** Runs the handshake to its end. */
  open(): this {
    if (!this.run(2900, () => this.client.session.proven && this.server.session.proven)) {
      throw new Error("No handshake");
    }
    return this;
  }

  #serve(end: End, to: End, name: "client" | "server"): void {
    for (let frame; end.isReading && (frame = end.session.takeFrame());) end.frames.push(frame);
    for (const packet of takePackets(end.session, this.now)) {
      for (const delay of this.path(packet, name, this.now)) {
        const at = this.now + delay;
        this.#travelling.splice(this.#travelling.findLastIndex((other) => other.at <= at) + 1, 0, { at, to, packet });
      }
    }
  }
}
