import { TransportError } from "../../error/transport.ts";
import type { Limits } from "../options.ts";
import { initialSequenceFrom } from "./handshake.ts";
import type { Host } from "./host.ts";
import { MAX_BURST } from "./pacer.ts";
import type { RudpPacket } from "./packet.ts";
import type { RudpSession, RudpSessionOptions } from "./session.ts";
import type { UdpAddress, UdpSocket } from "./udp_socket.ts";

/** A call that is later than this was held up by the process, and not by the grain of its timers. */
const PAUSE_MS = 20;
const DONE = Promise.resolve();

/** The options of a new session on `host`. */
export function sessionOptions(limits: Limits, host: Host): RudpSessionOptions {
  const { closeTimeoutMs: _close, connectTimeoutMs: _connect, maxPeers: _peers, ...options } = limits;
  return { ...options, initialSequence: initialSequenceFrom(host.random()) };
}

/** Gives a session its socket and its clock. */
export class RudpDriver {
  bytesSent = 0;
  bytesReceived = 0;
  /** What `onFinished` returned. */
  released: unknown;
  /** Called whenever the session may have changed. */
  onChange: (() => void) | undefined;

  #cancelTimer: (() => void) | undefined;
  #timerAt = Infinity;
  /** When the session last asked to be called. */
  #dueAt = Infinity;
  /** When the packets that are being read arrived. */
  #batchAt: number | undefined;
  #isScheduled = false;
  #isFinished = false;

  /** `onFinished` is called once, when the session has ended and its last datagram is with the socket. */
  constructor(
    readonly session: RudpSession,
    readonly host: Host,
    readonly socket: UdpSocket,
    public peer: UdpAddress,
    readonly onFinished: () => unknown,
  ) {
    session.socketRoom = socket.room ?? 0;
  }

  /** Takes a packet that came in a datagram of `datagramBytes`. */
  receive(packet: RudpPacket, datagramBytes: number): void {
    this.bytesReceived += datagramBytes;
    if (this.#batchAt === undefined) {
      this.#batchAt = this.host.now();
      DONE.then(this.#endBatch);
    }
    this.session.receive(packet, this.#batchAt);
    if (this.session.ending) this.transmit();
    else this.onChange?.();
  }

  /** Packets that were read in one call share one look at the clock, and one Ack. */
  readonly #endBatch = (): void => {
    this.#batchAt = undefined;
    if (this.session.isAckUrgent) this.transmit();
    else if (this.session.isStirred) this.schedule();
  };

  /** Transmits at the end of this turn of the event loop, so that frames share datagrams, and a reply carries the Ack. */
  schedule(): void {
    if (this.#isScheduled || this.#isFinished) return;
    this.#isScheduled = true;
    this.host.soon(() => {
      this.#isScheduled = false;
      return this.transmit();
    });
  }

  /** Sends what the session has ready, arranges to be called when it has more, and counts the datagrams. */
  transmit(): number {
    if (this.#isFinished) return 0;
    const now = this.host.now();
    if (now > this.#dueAt + PAUSE_MS) this.session.excuse(now - this.#dueAt, now);
    const datagrams: Uint8Array[] = [];
    for (let datagram; (datagram = this.session.takeDatagram(now));) {
      this.bytesSent += datagram.length;
      datagrams.push(datagram);
    }
    if (datagrams.length > 0) this.socket.send(datagrams, this.peer);
    const { wakeAt } = this.session;
    this.#dueAt = Math.max(wakeAt ?? Infinity, now);
    if (wakeAt === undefined) this.#finish();
    // Sending a burst can take long enough to earn the next, which a timer would hold back for a millisecond.
    else if (datagrams.length >= MAX_BURST / 2 && wakeAt <= this.host.now()) this.schedule();
    else if (wakeAt < this.#timerAt) this.#setTimer(wakeAt, now);
    this.onChange?.();
    return datagrams.length;
  }

  /** Ends the session at once and tells the peer `reason`. */
  abort(reason?: string): void {
    this.session.close(reason);
    this.transmit();
  }

  fail(error: TransportError): void {
    this.session.fail(error);
    this.transmit();
  }

  /** Ends the session because the socket cannot send to the peer. */
  failToSend(cause: unknown): void {
    const message = `Cannot send to ${this.peer.address} port ${this.peer.port}: ${(cause as Error).message}`;
    this.fail(new TransportError("socket_failed", message, { cause }));
  }

  /** A timer that turns out early is left alone: waking for nothing is cheaper than moving it for every packet. */
  #setTimer(wakeAt: number, now: number): void {
    this.#cancelTimer?.();
    this.#timerAt = wakeAt;
    this.#cancelTimer = this.host.after(wakeAt - now, () => {
      this.#timerAt = Infinity;
      // Not at once: after a pause, the answer that seems overdue may be waiting in the socket.
      this.schedule();
    });
  }

  #finish(): void {
    this.#isFinished = true;
    this.#cancelTimer?.();
    this.released = this.onFinished();
  }
}
