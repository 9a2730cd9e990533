/**
 * CultLib has shipped three kinds of RUDP under one version byte, and comments in this folder name them so:
 *
 * - A *current* peer, from after September 2026, starts from a random sequence and keeps to a window. So do we.
 * - An *older* peer starts from 1 or 100, has no window, and loses frames that overlap in certain ways.
 * - The *oldest* of those also take a reliable sequence for every packet, and acknowledge only whole frames.
 */

import { TransportError } from "../../error/transport.ts";
import { checkOptions, checkValue, is, type Rules } from "../../internal/options.ts";
import { EMPTY } from "../arena.ts";
import type { ConnectionStats, Frame } from "../connection.ts";
import { type ConnectionEnd, silent, stalled } from "../connection_end.ts";
import { type Limits, LINK_RULES, type LinkOptions, resolveLimits } from "../options.ts";
import { endingOfDisconnect, endingOfFailure } from "./disconnect.ts";
import { ATTEMPT_STEP, createOpening, initialSequenceFrom, randomUint32, RudpHandshake } from "./handshake.ts";
import { PACKETS_PER_ACK, type ReceiveWindow } from "./receive_window.ts";
import { Parcel } from "./lane.ts";
import { Liveness } from "./liveness.ts";
import {
  acknowledges,
  createPacket,
  encodeRudpPacket,
  headerBytesOf,
  MAX_SEQUENCE,
  type RudpPacket,
} from "./packet.ts";
import { isSlice, PathCheck, pathTooNarrow, SAFE_DATAGRAM_BYTES, Slicer } from "./narrow_path.ts";
import { Receiver } from "./receiver.ts";
import { ANY_PEER_RULES, CURRENT_PEER_RULES, FAST_PEER_RULES, Sender, type SendRules } from "./sender.ts";

/** Options of a {@linkcode RudpSession}. */
export interface RudpSessionOptions extends Omit<LinkOptions, "closeTimeoutMs"> {
  /** The sequence of the Connect or Accept. Fix it only to replay a run: the random default proves the peer's address. */
  initialSequence?: number;
  /** The largest payload in one packet, in bytes. By default, whatever `maxDatagramBytes` leaves after the header. */
  maxFragmentBytes?: number;
  /**
   * Drops the waits that older upstream receivers need. It is faster under loss, and loses frames if the peer is older.
   *
   * @default {false}
   */
  assumeCurrentPeer?: boolean;
  /** Called with each Pong's payload, which is valid only during the call. */
  onPong?: (payload: Uint8Array) => void;
}

const { closeTimeoutMs: _, ...SHARED_RULES } = LINK_RULES;
const SESSION_RULES: Rules<RudpSessionOptions> = {
  ...SHARED_RULES,
  initialSequence: is.whole(1, MAX_SEQUENCE),
  maxFragmentBytes: is.count,
  assumeCurrentPeer: is.boolean,
  onPong: is.function,
};

const CONTROL_HEADER_BYTES = headerBytesOf("control");
const MAX_QUEUED_CONTROL_PACKETS = 16;
/** Disconnect is never acknowledged, and a peer that misses it waits out its whole idle timeout. */
const DISCONNECT_COPIES = 3;
/** Asking has a risk (see `#askForAnswer`), so a plain resend gets the first try. */
const TIMEOUTS_BEFORE_ASKING = 2;
/** An older server that has ignored this many timeouts' worth of asking answers only a Ping. */
const TIMEOUTS_BEFORE_RISKING_PING = 4;
/** Older clients always start from the same sequence, so only persistence tells a restart from a late copy. */
const REPEATS_THAT_MEAN_RESTART = 3;
const MAX_HALF_OPEN_MS = 10_000;
/** Transmissions of one packet after which its size comes under suspicion. */
const TRANSMISSIONS_BEFORE_CHECK = 4;
/** After a pause of this process, how long the peer has to be heard before it counts as gone. */
const GRACE_MS = 1000;

/**
 * One end of an RUDP session, with no socket and no clock. Give it packets and frames; then call `takeDatagram` until
 * it returns undefined, and again at `wakeAt`. Times are milliseconds on any clock that never goes back.
 *
 * @example
 * ```ts
 * import { decodeRudpPacket, RudpSession } from "@cultwire/core/transport";
 *
 * function carry(from: RudpSession, to: RudpSession) {
 *   for (let datagram; (datagram = from.takeDatagram(0));) to.receive(decodeRudpPacket(datagram)!, 0);
 * }
 *
 * const client = RudpSession.connect(new Uint8Array(), 0);
 * const server = RudpSession.accept(decodeRudpPacket(client.takeDatagram(0)!)!, 0);
 * carry(server, client);
 * client.send("schema", Uint8Array.of(42));
 * carry(client, server);
 * console.log(server.takeFrame()?.payload[0]); // 42
 * ```
 */
export class RudpSession {
  /** How many datagrams this end's socket holds, which a fast peer is told so that it can send more at once; 0 if unknown. */
  socketRoom = 0;
  /** Called with each Pong's payload, which is valid only during the call. */
  onPong: RudpSessionOptions["onPong"];
  readonly #limits: Limits;
  readonly #maxFragmentBytes: number;
  /** The rules toward a peer that does not agree to the fast mode. */
  readonly #plainRules: SendRules;
  /** A client's is replaced when the Accept settles the mode, before which it takes no frames. */
  #sender: Sender;
  readonly #receiver: Receiver;
  readonly #liveness: Liveness;
  readonly #initialSequence: number;
  /** The Connect or Accept of this end. Each new attempt raises its sequence. */
  readonly #opening: RudpPacket;
  readonly #startedAt: number;
  /** The sequence of the Connect that a server session answers. */
  readonly #peerConnect: number | undefined;
  /** Undefined once the peer has named it. */
  #handshake: RudpHandshake | undefined;
  /** Pings, Pongs and repeated Accepts; after the end, the last Acks and the Disconnects. */
  #control: RudpPacket[] = [];
  readonly #pathCheck = new PathCheck();
  #slicer: Slicer | undefined;
  /** The slices of the last datagram that have yet to leave. */
  #slices: RudpPacket[] = [];
  #hasCheckedUnreliable = false;
  #excusedUntil = -Infinity;
  #connectRepeats = 0;
  /** The sequence of the peer's Connect or Accept, once that has come. */
  #peerOpening = 0;
  #ending: ConnectionEnd | undefined;

  /** Starts a client session whose Connect carries `payload`. It keeps trying until it is answered or closed. */
  static connect(payload: Uint8Array, now: number, options: RudpSessionOptions = {}): RudpSession {
    return new RudpSession(undefined, payload, now, options);
  }

  /** Starts the server session that answers `connect`. */
  static accept(connect: RudpPacket, now: number, options: RudpSessionOptions = {}): RudpSession {
    return new RudpSession(connect, EMPTY, now, options);
  }

  private constructor(connect: RudpPacket | undefined, payload: Uint8Array, now: number, options: RudpSessionOptions) {
    checkOptions(options, "start a session", SESSION_RULES);
    const limits = this.#limits = resolveLimits(options);
    const { initialSequence = initialSequenceFrom(randomUint32()), maxFragmentBytes = limits.maxDatagramBytes } =
      options;
    this.#initialSequence = initialSequence;
    this.#maxFragmentBytes = checkValue("maxFragmentBytes", maxFragmentBytes, is.whole(1, limits.maxDatagramBytes));
    this.#plainRules = options.assumeCurrentPeer ? CURRENT_PEER_RULES : ANY_PEER_RULES;
    this.#startedAt = now;
    this.#peerConnect = connect?.sequence;
    this.onPong = options.onPong;
    this.#receiver = new Receiver(limits);
    this.#liveness = new Liveness(limits.idleTimeoutMs, !connect, now);
    this.#opening = createOpening(connect ? "accept" : "connect", initialSequence, Uint8Array.from(payload));
    this.#opening.fastMode = limits.fastMode && (!connect || connect.fastMode);
    this.#handshake = new RudpHandshake(this.#opening, now);
    this.#sender = this.#agreeWith(connect);
  }

  /** Whether `send` may be called: from the start for a server, from the Accept for a client, and until the end. */
  get connected(): boolean {
    return this.#ending === undefined && this.#handshake?.packet.type !== "connect";
  }

  /** Whether the peer has named this end's first sequence, which shows that it owns its address. */
  get proven(): boolean {
    return this.#handshake === undefined;
  }

  /** How the session ended; undefined until it has. */
  get ending(): ConnectionEnd | undefined {
    return this.#ending;
  }

  /** The largest frame that `send` accepts on all four named channels. */
  get maxFrameBytes(): number {
    return Math.min(this.#sender.maxFrameBytes("realtime"), this.#sender.maxFrameBytes("schema"));
  }

  /** Frames that `send` has queued. */
  get framesSent(): number {
    return this.#sender.framesSent;
  }

  /** How many of those, counted from the first, have all left and, if reliable, been acknowledged. */
  get framesSettled(): number {
    return this.#sender.framesSettled;
  }

  /** Whether `takeDatagram` should be called now, and not after the rest of a burst, because the peer needs an Ack. */
  get isAckUrgent(): boolean {
    // A peer that knows of a large socket keeps half of it in flight, and needs only a few Acks for that.
    const roomy = this.#sender.rules.isFast ? this.socketRoom / 8 : 0;
    return this.#receiver.received.owedCount >= Math.max(PACKETS_PER_ACK, roomy);
  }

  /** Whether a packet that has just been received, or a frame just read, may have left something to send or to time. */
  get isStirred(): boolean {
    return this.#control.length > 0 || this.#receiver.received.ackAt < Infinity || !this.#sender.isReliableIdle;
  }

  /** The counters as they are now. */
  get stats(): Omit<ConnectionStats, "bytesSent" | "bytesReceived"> {
    const { framesSent, queuedBytes, rules, flight: { packetsResent, roundTrip } } = this.#sender;
    const { framesReceived, framesDropped, unreadBytes } = this.#receiver.unread;
    const arrivingBytes = this.#ending ? 0 : this.#receiver.arrivingBytes;
    return {
      framesSent,
      framesReceived,
      framesDropped,
      queuedBytes,
      unreadBytes,
      arrivingBytes,
      packetsResent,
      roundTripMs: roundTrip.smoothedMs,
      fastMode: rules.isFast,
    };
  }

  /** When to call `takeDatagram` again if nothing else happens first; undefined after the end. */
  get wakeAt(): number | undefined {
    if (this.#ending) return undefined;
    if (this.#handshake) return Math.min(this.#handshake.wakeAt, this.#halfOpenUntil);
    const { ackAt } = this.#receiver.received;
    return Math.min(this.#sender.wakeAt, ackAt, this.#liveness.pingAt, this.#pathCheck.wakeAt, this.#givesUpAt);
  }

  /** Says that this process was held up `lateMs` past `wakeAt`. What the peer sent meanwhile may still be unread. */
  excuse(lateMs: number, now: number): void {
    this.#excusedUntil = Math.min(this.#givesUpAt + lateMs, now + GRACE_MS);
  }

  /** Whether `packet` is a Connect from a client that has started again, and so needs a session of its own. */
  isRestart(packet: RudpPacket): boolean {
    if (packet.type !== "connect" || this.#peerConnect === undefined) return false;
    const behind = (this.#peerConnect - packet.sequence) >>> 0;
    return behind > ATTEMPT_STEP || (behind === 0 && this.#connectRepeats + 1 >= REPEATS_THAT_MEAN_RESTART);
  }

  /** Takes a packet from the peer's address. Its payload is copied if it is kept. */
  receive(packet: RudpPacket, now: number): void {
    if (this.#ending || packet.connectionId !== this.#limits.connectionId) return;
    if (packet.type === "connect") return this.#receiveConnect(packet, now);
    if (this.#handshake && !this.#finishHandshake(this.#handshake, packet, now)) return;
    // A packet that acknowledges what was never sent is left over from another session on the same address.
    if (packet.ack !== 0 && (packet.ack < this.#initialSequence || packet.ack >= this.#sender.nextSequence)) return;
    this.#liveness.heardAt = now;
    this.#connectRepeats = 0;
    const { flight, rules } = this.#sender;
    // Plain v0 gives these flags no meaning, and a peer may set them.
    if (!rules.isFast && (packet.bundled || packet.cumulative || packet.moreFollows)) {
      packet = { ...packet, bundled: false, cumulative: false, moreFollows: false };
    }
    if (packet.type === "ack" && flight.congestion) flight.congestion.peerRoom = packet.fragmentIndex;
    this.#sender.acknowledge(packet, now);
    if (packet.type === "disconnect") return this.#end(endingOfDisconnect(packet, false));
    if (packet.type === "pong" && !this.#pathCheck.receive(packet)) this.onPong?.(packet.payload);
    if (packet.type === "ping") {
      this.#queueControl({ ...this.#createEcho("pong", packet.payload), bundled: rules.isFast });
      this.#sender.rest();
      // The path is back, or the peer has room again: do not wait out the backoff.
      if (flight.timeouts > 0 || rules.isFast) flight.probe(now);
    }
    try {
      if (!rules.isFast || !isSlice(packet)) return this.#receiver.receive(packet, now);
      const whole = (this.#slicer ??= new Slicer()).join(packet, now);
      if (whole) this.receive(whole, now);
    } catch (error) {
      if (!(error instanceof TransportError)) throw error;
      this.fail(error);
    }
  }

  /** Throws the `TransportError` that `send` would throw for a frame of this channel and size. */
  checkFrame(channel: string, payload: Uint8Array): void {
    this.#sender.check(channel, payload);
  }

  /** Whether `send` would take this frame now, and keep within `maxPendingReliablePackets`. */
  fits(channel: string, payload: Uint8Array): boolean {
    return this.#sender.fits(channel, payload.length);
  }

  /** Whether a frame of `size` bytes fits, and its channel is within `maxQueuedBytes`. `send` does not enforce that. */
  hasRoom(channel: string, size: number): boolean {
    return this.#sender.hasRoom(channel, size);
  }

  /** Queues a copy of a frame, in the delivery mode that the channel's name selects. If it throws, nothing is queued. */
  send(channel: string, payload: Uint8Array): void {
    if (!this.connected) throw new TransportError("closed", "Cannot send: the session is not connected");
    this.#sender.check(channel, payload);
    this.#sender.enqueue(channel, payload);
  }

  /** Queues a Ping. The session sends its own when the link is idle or stalled. */
  ping(payload: Uint8Array = EMPTY): void {
    if (this.connected) this.#queueControl(this.#createEcho("ping", payload));
  }

  /** The next frame that has been delivered. Frames stay readable after the end. */
  takeFrame(): Frame | undefined {
    const frame = this.#receiver.unread.take();
    if (this.#receiver.takeReopened()) this.ping();
    return frame;
  }

  /** Runs the timers and returns the next datagram to send, or undefined if there is none for now. */
  takeDatagram(now: number): Uint8Array | undefined {
    if (!this.#ending) this.#runTimers(now);
    const packet = this.#ending ? this.#control.shift() : this.#slices.pop() ?? this.#takePacket(now);
    if (!packet) return undefined;
    this.#liveness.sentAt = now;
    packet.connectionId = this.#limits.connectionId;
    const datagram = packet instanceof Parcel ? packet.encode() : encodeRudpPacket(packet);
    if (!this.#sender.isNarrow || datagram.length <= SAFE_DATAGRAM_BYTES || this.#ending) return datagram;
    this.#slices = (this.#slicer ??= new Slicer()).cut(datagram);
    return this.takeDatagram(now);
  }

  /** Ends the session at once, discarding what is not yet delivered, and tells the peer `reason`. */
  close(reason: string = ""): void {
    if (this.#ending) return;
    const { received } = this.#receiver;
    const lastWords: RudpPacket[] = [];
    for (let ack; (ack = received.takeAck());) lastWords.push(ack);
    this.#end({ byPeer: false, reason, error: undefined }, [...lastWords, ...this.#disconnects(reason, received)]);
  }

  /** Ends the session with `error`. The peer is told, if the error is of a kind that it can still hear about. */
  fail(error: TransportError): void {
    if (this.#ending) return;
    const ending = endingOfFailure(error);
    // By a timeout the address may have a new session, which passes over a packet that names another's opening.
    const ack = error.code === "timeout" || error.code === "stalled" ? this.#peerOpening : 0;
    this.#end(ending, ending.reason ? this.#disconnects(ending.reason, undefined, ack) : []);
  }

  get #halfOpenUntil(): number {
    return this.#peerConnect === undefined ? Infinity : this.#startedAt + MAX_HALF_OPEN_MS;
  }

  get #givesUpAt(): number {
    return Math.max(Math.min(this.#liveness.expiresAt, this.#stalledAt), this.#excusedUntil);
  }

  get #stalledAt(): number {
    return Math.min(this.#sender.flight.waitingSince, this.#receiver.waitingSince) + this.#limits.stallTimeoutMs;
  }

  /** Once the Accept is acknowledged a repeat gets no answer, since an Ack would stop a restarted older client. */
  #receiveConnect(packet: RudpPacket, now: number): void {
    if (this.#peerConnect === undefined || this.isRestart(packet)) return;
    if (this.#handshake) this.#handshake.wakeAt = now;
    else if (packet.sequence === this.#peerConnect) this.#connectRepeats++;
  }

  /** Settles the mode from the peer's Connect or Accept, if that has come, and returns a sender for it. */
  #agreeWith(opening: RudpPacket | undefined): Sender {
    const isFast = Boolean(this.#opening.fastMode && opening?.fastMode);
    if (opening) this.#receiver.open(opening, isFast);
    this.#peerOpening = opening?.sequence ?? 0;
    const rules = isFast ? FAST_PEER_RULES : this.#plainRules;
    return new Sender(this.#limits, this.#maxFragmentBytes, rules, this.#opening.sequence + 1);
  }

  /** Returns whether `packet` opened the session. Until one does, nothing else is kept or answered. */
  #finishHandshake(handshake: RudpHandshake, packet: RudpPacket, now: number): boolean {
    const { type, sequence } = handshake.packet;
    if (!acknowledges(packet, sequence)) return false;
    if (type === "connect") {
      if (packet.type === "disconnect") this.#end(endingOfDisconnect(packet, true));
      if (packet.type !== "accept") return false;
      this.#sender = this.#agreeWith(packet);
    } else if (packet.ack !== sequence) return false; // A full mask would give a forger 33 guesses in one.
    const roundTripMs = handshake.roundTripMs(now);
    if (roundTripMs !== undefined) this.#sender.flight.roundTrip.sample(roundTripMs);
    this.#handshake = undefined;
    return true;
  }

  #runTimers(now: number): void {
    if (this.#handshake) {
      if (now >= this.#halfOpenUntil) this.fail(new TransportError("timeout", "The peer never finished connecting"));
    } else if (now >= this.#givesUpAt) {
      this.fail((now >= this.#liveness.expiresAt ? silent : stalled)(this.#limits));
    } else {
      const { flight } = this.#sender;
      if (flight.checkTimeout(now) && flight.timeouts >= TIMEOUTS_BEFORE_ASKING) {
        this.#askForAnswer(flight.timeouts >= TIMEOUTS_BEFORE_RISKING_PING && !this.#answersAccept);
      }
      if (this.#liveness.takePing(now)) {
        this.#askForAnswer(this.#liveness.isWorrying(now));
        this.#sender.rest();
      }
      this.#receiver.expire(now);
      if (this.#pathCheck.suspect) this.#checkPath(this.#pathCheck.suspect, now);
    }
  }

  /** Starts a check for a packet that keeps being lost, or for the first large one whose loss nothing would report. */
  #watch(parcel: Parcel): void {
    const { isPeerOlder, peerNumbersEverything } = this.#receiver, { rules, flight, isNarrow } = this.#sender;
    if (isNarrow || isPeerOlder || peerNumbersEverything) return;
    if (parcel.reliable) {
      if (parcel.transmissions >= TRANSMISSIONS_BEFORE_CHECK - 1 && parcel === flight.oldest) {
        this.#pathCheck.start(parcel);
      }
    } else if (rules.isFast && !this.#hasCheckedUnreliable && parcel.datagram.length > SAFE_DATAGRAM_BYTES) {
      this.#hasCheckedUnreliable = true;
      this.#pathCheck.start(parcel);
    }
  }

  #checkPath(suspect: Parcel, now: number): void {
    const check = this.#pathCheck, { isProven } = check;
    if (!isProven && !suspect.isAcknowledged) return check.takePings(now).forEach((ping) => this.#queueControl(ping));
    check.suspect = undefined;
    if (isProven && check.peerJoinsSlices) this.#sender.narrow(now);
    else if (isProven && suspect.reliable) {
      this.fail(pathTooNarrow(suspect.datagram.length, this.#limits.maxDatagramBytes));
    }
  }

  /** Whether the peer is known to take a repeated Accept in its stride: any client, and a server of the oldest kind. */
  get #answersAccept(): boolean {
    return this.#peerConnect !== undefined || this.#receiver.peerNumbersEverything;
  }

  /**
   * Draws an answer, with the peer's acknowledgements in it. A Ping does that, but the oldest peers spend a reliable
   * sequence on the Pong and never resend it, so one lost Pong stalls the session for good. An older peer is therefore
   * first sent this end's opening sequence again, which costs it nothing: some answer that as Data, some as an Accept.
   */
  #askForAnswer(isLastResort: boolean): void {
    const { isPeerOlder, peerNumbersEverything } = this.#receiver;
    if (isLastResort || !(isPeerOlder || peerNumbersEverything)) return this.ping();
    this.#sender.flight.hasAskedForAcks = true;
    const repeat = createOpening("accept", this.#opening.sequence);
    if (this.#answersAccept) this.#queueControl(repeat);
    if (this.#peerConnect === undefined) this.#queueControl({ ...repeat, type: "data" });
  }

  /** Data goes first, because the acknowledgements that it carries need no Ack of their own. */
  #takePacket(now: number): RudpPacket | Parcel | undefined {
    const { received } = this.#receiver;
    const data = this.#handshake ? this.#handshake.takePacket(now) : this.#sender.takePacket(now);
    if (data instanceof Parcel && (data.transmissions > 0 || !data.reliable)) this.#watch(data);
    if (data) return received.stamp(data);
    if (this.#handshake) return undefined;
    const ack = now >= received.ackAt ? received.takeAck() : undefined;
    if (ack && this.#sender.rules.isFast) ack.fragmentIndex = Math.min(this.socketRoom, 0xffff);
    if (ack) return ack;
    const control = this.#control.shift();
    return control && received.stamp(control);
  }

  #queueControl(packet: RudpPacket): void {
    if (this.#control.length < MAX_QUEUED_CONTROL_PACKETS) this.#control.push(packet);
  }

  #createEcho(type: "ping" | "pong", payload: Uint8Array): RudpPacket {
    const fitting = payload.subarray(0, this.#limits.maxDatagramBytes - CONTROL_HEADER_BYTES);
    return createPacket(type, fitting.length === 0 ? EMPTY : new Uint8Array(fitting));
  }

  /** Without `received` they acknowledge only `ack`, so the peer cannot take a refused packet for a delivered one. */
  #disconnects(reason: string, received?: ReceiveWindow, ack = 0): RudpPacket[] {
    if (this.#handshake) return [];
    const room = new Uint8Array(
      (this.#sender.isNarrow ? SAFE_DATAGRAM_BYTES : this.#limits.maxDatagramBytes) - CONTROL_HEADER_BYTES,
    );
    const packet = createPacket("disconnect", room.subarray(0, new TextEncoder().encodeInto(reason, room).written));
    packet.ack = ack;
    received?.stamp(packet);
    return Array(DISCONNECT_COPIES).fill(packet);
  }

  #end(ending: ConnectionEnd, lastWords: RudpPacket[] = []): void {
    this.#ending = ending;
    this.#control = lastWords;
    this.#sender.clear();
    this.#receiver.clear();
  }
}
