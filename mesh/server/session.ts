import {
  type CultNetMessage,
  CultNetMessageError,
  isErrorVersion,
  parseCultNetMessage,
} from "../../contracts/message.ts";
import { unsupportedSchemaVersion } from "../../error/refusals.ts";
import { TransportError } from "../../error/transport.ts";
import type { Connection } from "../../transport/mod.ts";
import { CHANNELS_TEXT } from "../../transport/stream/framing.ts";
import { beforeDeadline, startDeadline } from "../deadline.ts";
import { FORWARDER_ROLE, isCultwire, lists } from "../identity.ts";
import type { ServiceSession } from "../message_service.ts";
import { CodecError } from "../../cache/codec/error.ts";
import type { Peer } from "../peer.ts";
import { isRealtimeFrame, REALTIME } from "../realtime.ts";
import { Rounds } from "../realtime_inbox.ts";
import { Admission } from "./admission.ts";
import { RequestGate } from "./request_gate.ts";
import { Share } from "./turns.ts";
import { PeerSender } from "./peer_sender.ts";
import { ReadAccess } from "./read_access.ts";
import { invalidField, Refused } from "../../error/refused.ts";
import { answerSelection } from "./selection_page.ts";
import type { ServerCatalogs } from "./catalogs.ts";
import { answerShardLog, answerSnapshot, type ReadContext } from "./reads.ts";
import type { ServerState } from "./state.ts";
import { PeerSubscriptions } from "./peer_subscriptions.ts";
import { PeerWrites } from "./writes.ts";
import { SnapshotBounds } from "./snapshot_bounds.ts";
import { fromInline } from "../wire_documents.ts";

const MAX_SUBJECTS = 1024;
/** A peer that keeps emitting what the server cannot take is told so this many times. */
const MAX_REALTIME_REFUSALS = 8;
/** Small answers are made in runs of about this size, between which the peer must have taken them. */
const MAX_WAITING_BYTES = 16 * 1024;

/**
 * One peer's connection to the server. Requests are taken in order. Writes overlap so that they share commits, and a
 * read waits for the writes before it.
 */
export class ServerSession {
  readonly #admission: Admission;
  readonly #rounds = new Rounds(MAX_SUBJECTS);
  #realtimeRefusals = 0;
  #isShutdown = false;
  readonly sender: PeerSender;
  readonly #reading: ReadContext;
  readonly #subscriptions: PeerSubscriptions;
  readonly #forServices: ServiceSession;
  readonly #closing = new AbortController();
  readonly #ended = new AbortController();
  /** Aborts later than `#ended` when the server closes, since what is on its way is still sent. */
  readonly #finished = new AbortController();
  readonly #writes: PeerWrites;
  readonly #serviceCalls = new Set<Promise<void>>();
  #handling: Promise<void> | undefined;

  constructor(readonly connection: Connection, readonly state: ServerState, readonly catalogs: ServerCatalogs) {
    const { settings } = state;
    const peer: Peer = {
      address: connection.remoteAddress,
      port: connection.remotePort,
      runtimeId: undefined,
      user: undefined,
      emit: (message, value) => state.roster.broadcast(message, value, [peer]),
      recheck: () => this.#subscriptions.judgeAgain(),
      close: (reason = "") => this.#admission.dismiss(String(reason)),
    };
    const { signal } = this.#finished;
    const sender = this.sender = new PeerSender(connection, peer, settings, state.budget, signal, state.counters);
    const maxBytes = Math.min(
      settings.maxSnapshotBytes,
      connection.maxFrameBytes,
      Math.ceil(settings.maxBufferedBytes / 8),
    );
    const bounds = new SnapshotBounds(maxBytes, settings.maxSnapshotDocuments);
    const share = new Share(state.turns, signal);
    const access = new ReadAccess(settings.canRead, peer, "read");
    this.#reading = { state, bounds, access, sender, share, gate: new RequestGate(sender, share) };
    this.#writes = new PeerWrites(this.#reading);
    this.#subscriptions = new PeerSubscriptions({ ...this.#reading, access: access.for("subscribe") });
    const halt = (): void => {
      this.#writes.isStopped = true;
      this.#halt();
    };
    this.#admission = new Admission({ state, sender, greet: () => this.#greet(), halt });
    this.#forServices = {
      peer,
      runtimeId: settings.runtimeId,
      signal: this.#closing.signal,
      ended: this.#ended.signal,
      send: (message) => sender.sendForService(message),
    };
  }

  /** Serves until the connection ends. */
  async run(): Promise<void> {
    const { signal } = this.#ended;
    const { gate, share } = this.#reading;
    let failure: TransportError | undefined;
    this.state.budget.open(this.sender);
    try {
      for await (const { channel, payload } of this.connection) {
        const isRealtime = isRealtimeFrame(payload);
        if ((channel !== "schema" && !isRealtime) || signal.aborted) continue;
        const turn = gate.admit();
        if (turn) await turn;
        if (signal.aborted) continue;
        if (isRealtime) {
          share.timed(() => this.#hear(payload));
          continue;
        }
        this.state.counters.requests++;
        this.#handling = share.timed(() => this.#handle(payload));
        if (this.#handling) await this.#handling;
        // A peer that does not read its answers gets no more made for it.
        if (this.sender.waitingBytes > MAX_WAITING_BYTES) await this.sender.queued;
      }
    } catch (error) {
      if (!(error instanceof TransportError)) throw error;
      failure = error;
    } finally {
      this.#admission.leave();
      this.#halt();
      this.state.budget.close(this.sender);
      this.connection.abort();
      await Promise.all(this.#writes.underWay);
      await this.#admission.left(failure, this.#isShutdown);
    }
  }

  /**
   * Takes no more requests, and waits until the calls and writes under way are answered. Services that are still at
   * work after `graceMs` are told so, and a request that is still in one of the host's hooks is dropped.
   */
  async stop(graceMs: number): Promise<void> {
    const drained = (ms: number): Promise<unknown> =>
      beforeDeadline(startDeadline(ms || 1), Promise.all([this.#handling, ...this.#serviceCalls])).catch(() => {});
    this.#isShutdown = true;
    this.#closing.abort();
    await drained(graceMs);
    this.#writes.isStopped = true;
    this.#ended.abort();
    // This lets them say that they were cut short.
    await drained(1);
    await Promise.all(this.#writes.underWay);
  }

  /** Waits up to `graceMs` until the peer has been sent the changes that wait for it. */
  async finish(graceMs: number): Promise<void> {
    await beforeDeadline(startDeadline(graceMs || 1), this.#subscriptions.sent()).catch(() => {});
    this.#finished.abort();
    // A hook that never answers would keep `run` from doing so, and the budget's timer would keep the process alive.
    this.state.budget.close(this.sender);
  }

  /** It gives a promise only if the next request has to wait for this one. */
  #handle(frame: Uint8Array): Promise<void> | undefined {
    let message: CultNetMessage;
    try {
      message = parseCultNetMessage(frame);
    } catch (error) {
      if (!(error instanceof CultNetMessageError)) return void this.sender.refuse(error, null);
      if (isErrorVersion(error.schemaVersion)) return;
      return void this.sender.refuse(new Refused(error.message, error.refusal), error.messageId);
    }
    const refuse = (error: unknown): void =>
      this.sender.refuse(error, "messageId" in message ? message.messageId : null);
    try {
      return this.#dispatch(message, frame.length, refuse)?.catch(refuse);
    } catch (error) {
      refuse(error);
    }
  }

  #dispatch(message: CultNetMessage, bytes: number, refuse: (error: unknown) => void): Promise<void> | void {
    const admission = this.#admission, { schemaVersion } = message;
    if (schemaVersion === "cultwire.token.v0") return admission.admit(message.token);
    const isOpen = admission.isAdmitted || (schemaVersion === "cultnet.hello.v0" && !this.state.settings.authenticate);
    for (const service of this.state.settings.services) {
      if (!isOpen && !service.beforeAuthentication) continue;
      if (!service.versions.includes(schemaVersion) || service.accepts?.(message) === false) continue;
      if (this.#closing.signal.aborted && !service.answersWhileClosing) return;
      const call = this.sender.answering(message, () => service.handle(message, this.#forServices));
      return this.#reading.gate.overlap(this.#serviceCalls, call.catch(refuse), bytes);
    }
    if (this.#closing.signal.aborted) {
      // Other requests are left for the client to send again when the link ends.
      if ("terms" in message && message.terms) throw new Refused("The server is closing", "shutting_down");
      return;
    }
    if (!admission.isAdmitted && schemaVersion !== "cultnet.hello.v0") {
      return admission.admit().then(() => admission.isAdmitted ? this.#dispatch(message, bytes, refuse) : undefined);
    }
    switch (message.schemaVersion) {
      case "cultnet.hello.v0":
        if (lists(message, CHANNELS_TEXT)) this.connection.openChannels();
        Object.assign(this.sender.peer, { runtimeId: message.runtimeId });
        this.#writes.wantsReceipts = lists(message, "cultnet.write_admitted.v0");
        this.sender.readsAnyCode = isCultwire(message);
        this.sender.readsParts = lists(message, "cultwire.snapshot_part.v0");
        this.#writes.isForwarder = message.role === FORWARDER_ROLE;
        return admission.hello(message);
      case "cultwire.outline.v0":
        return this.#writes.terms.declare(message);
      case "cultnet.schema_catalog_request.v0":
        return this.sender.send(this.catalogs.schemas(message));
      case "cultnet.shard_catalog_request.v0":
        return this.sender.send(this.catalogs.shards(message));
      case "cultnet.document_put_raw.v0":
      case "cultnet.document_delete.v0":
        return this.#writes.take(message, bytes);
      case "cultnet.document_put.v0": {
        const document = fromInline(message.document);
        return this.#writes.take({ ...message, schemaVersion: "cultnet.document_put_raw.v0", document }, bytes);
      }
      case "cultnet.database_unsubscribe.v0":
        return this.#subscriptions.end(message.subscriptionId.trim() ? message.subscriptionId : message.messageId);
      case "cultnet.error.v0":
        // Answering an error could bounce between two servers for ever.
        return;
      default:
        if (this.#writes.underWay.size === 0) return this.#read(message);
        return Promise.all(this.#writes.underWay).then(() => this.#reading.share.timed(() => this.#read(message)));
    }
  }

  #read(message: CultNetMessage): Promise<void> | void {
    if (this.sender.isGone) return;
    if (!this.sender.readsAnyCode && "schemaIds" in message) {
      this.sender.askedIds.note(this.state.names, message.schemaIds);
    }
    switch (message.schemaVersion) {
      case "cultnet.snapshot_request.v0":
        return answerSnapshot(this.#reading, message);
      case "cultnet.snapshot_request.v1":
        return this.#answer(answerSelection(this.#reading, message));
      case "cultwire.version_request.v0":
        return this.#writes.answerVersion(message);
      case "cultnet.shard_log_request.v0":
        return this.#answer(answerShardLog(this.#reading, message));
      case "cultnet.database_subscribe.v0":
      case "cultnet.database_subscribe.v1":
        return this.#subscriptions.start(message);
      default: {
        const { schemaVersion } = message;
        throw new Refused(`${schemaVersion} is not served here`, unsupportedSchemaVersion({ schemaVersion }));
      }
    }
  }

  async #answer(frame: Promise<Uint8Array>): Promise<void> {
    this.sender.sendFrame(await frame);
  }

  #hear(frame: Uint8Array): void {
    const { roster, counters } = this.state;
    counters.realtimeFrames++;
    try {
      if (!this.#admission.isAdmitted) throw new Refused("A realtime message must follow the server's hello");
      if (roster.listeners.deliver(frame, this.#rounds, this.sender.peer)) return;
      throw new Refused("The server does not listen for a realtime message that it was sent");
    } catch (error) {
      const refusal = error instanceof CodecError ? invalidField("message", error.message) : error;
      if (this.#realtimeRefusals++ < MAX_REALTIME_REFUSALS) this.sender.refuse(refusal, REALTIME);
    }
  }

  #greet(): void {
    this.#writes.terms.startClock();
    this.sender.sendFrame(this.catalogs.hello);
  }

  #halt(): void {
    this.#closing.abort();
    this.#ended.abort();
    this.#finished.abort();
    this.#subscriptions.endAll();
  }
}
