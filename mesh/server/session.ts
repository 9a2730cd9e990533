import {
  type CultNetMessage,
  CultNetMessageError,
  isErrorVersion,
  parseCultNetMessage,
} from "../../contracts/message.ts";
import { unsupportedSchemaVersion } from "../../error/refusals.ts";
import { TransportError } from "../../error/transport.ts";
import type { Connection } from "../../transport/mod.ts";
import { subjectOf, type WriteMessage } from "../client/confirmed_write.ts";
import { beforeDeadline, startDeadline } from "../deadline.ts";
import { FORWARDER_ROLE, isCultwire } from "../identity.ts";
import type { ServiceSession } from "../message_service.ts";
import { RequestGate } from "./request_gate.ts";
import { Share } from "./turns.ts";
import { PeerSender } from "./peer_sender.ts";
import { ReadAccess } from "./read_access.ts";
import { Refused } from "../../error/refused.ts";
import { answerSelection } from "./selection_page.ts";
import type { ServerCatalogs } from "./catalogs.ts";
import { answerShardLog, answerSnapshot, type ReadContext } from "./reads.ts";
import type { ServerState } from "./state.ts";
import { PeerSubscriptions } from "./peer_subscriptions.ts";
import { admitWrite, isUnconfirmed } from "./writes.ts";
import { SnapshotBounds } from "./snapshot_bounds.ts";
import { fromInline } from "../wire_documents.ts";

/**
 * One peer's connection to the server. Requests are taken in order. Writes overlap so that they share commits, and a
 * read waits for the writes before it.
 */
export class ServerSession {
  readonly #peer: { address: string; port: number; runtimeId: string | undefined };
  readonly #sender: PeerSender;
  readonly #reading: ReadContext;
  readonly #subscriptions: PeerSubscriptions;
  readonly #forServices: ServiceSession;
  readonly #closing = new AbortController();
  readonly #ended = new AbortController();
  /** Aborts later than `#ended` when the server closes, since what is on its way is still sent. */
  readonly #finished = new AbortController();
  readonly #writes = new Set<Promise<void>>();
  readonly #serviceCalls = new Set<Promise<void>>();
  #wantsReceipts = false;
  #isForwarder = false;
  #handling: Promise<void> | undefined;
  #isStopped = false;

  constructor(readonly connection: Connection, readonly state: ServerState, readonly catalogs: ServerCatalogs) {
    const { settings } = state;
    const peer = this.#peer = { address: connection.remoteAddress, port: connection.remotePort, runtimeId: undefined };
    const { signal } = this.#finished;
    const sender = this.#sender = new PeerSender(connection, peer, settings, state.budget, signal);
    const maxBytes = Math.min(
      settings.maxSnapshotBytes,
      connection.maxFrameBytes,
      Math.ceil(settings.maxBufferedBytes / 8),
    );
    const bounds = new SnapshotBounds(maxBytes, settings.maxSnapshotDocuments);
    const share = new Share(state.turns, signal);
    const access = new ReadAccess(settings.canRead, peer, "read");
    this.#reading = { state, bounds, access, sender, share, gate: new RequestGate(sender, share) };
    this.#subscriptions = new PeerSubscriptions({ ...this.#reading, access: access.for("subscribe") });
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
    this.state.budget.open(this.#sender);
    try {
      for await (const { channel, payload } of this.connection) {
        if (channel !== "schema" || signal.aborted) continue;
        const turn = gate.admit();
        if (turn) await turn;
        if (signal.aborted) continue;
        this.#handling = share.timed(() => this.#handle(payload));
        if (this.#handling) await this.#handling;
        // A peer that does not read its answers gets no more made for it.
        await this.#sender.queued;
      }
    } catch (error) {
      if (!(error instanceof TransportError)) throw error;
    } finally {
      this.#closing.abort();
      this.#ended.abort();
      this.#finished.abort();
      this.#subscriptions.endAll();
      this.state.budget.close(this.#sender);
    }
    await Promise.all(this.#writes);
  }

  /**
   * Takes no more requests, and waits until the calls and writes under way are answered. Services that are still at
   * work after `graceMs` are told so, and a request that is still in one of the host's hooks is dropped.
   */
  async stop(graceMs: number): Promise<void> {
    const drained = (ms: number): Promise<unknown> =>
      beforeDeadline(startDeadline(ms || 1), Promise.all([this.#handling, ...this.#serviceCalls])).catch(() => {});
    this.#closing.abort();
    await drained(graceMs);
    this.#isStopped = true;
    this.#ended.abort();
    // This lets them say that they were cut short.
    await drained(1);
    await Promise.all(this.#writes);
  }

  /** Waits up to `graceMs` until the peer has been sent the changes that wait for it. */
  async finish(graceMs: number): Promise<void> {
    await beforeDeadline(startDeadline(graceMs || 1), this.#subscriptions.sent()).catch(() => {});
    this.#finished.abort();
  }

  /** It gives a promise only if the next request has to wait for this one. */
  #handle(frame: Uint8Array): Promise<void> | undefined {
    let message: CultNetMessage;
    try {
      message = parseCultNetMessage(frame);
    } catch (error) {
      if (!(error instanceof CultNetMessageError)) return void this.#sender.refuse(error, null);
      if (isErrorVersion(error.schemaVersion)) return;
      return void this.#sender.refuse(new Refused(error.message, error.refusal), error.messageId);
    }
    const refuse = (error: unknown): void =>
      this.#sender.refuse(error, "messageId" in message ? message.messageId : null);
    try {
      return this.#dispatch(message, frame.length, refuse)?.catch(refuse);
    } catch (error) {
      refuse(error);
    }
  }

  #dispatch(message: CultNetMessage, bytes: number, refuse: (error: unknown) => void): Promise<void> | void {
    for (const service of this.state.settings.services) {
      if (!service.versions.includes(message.schemaVersion) || service.accepts?.(message) === false) continue;
      if (this.#closing.signal.aborted && !service.answersWhileClosing) return;
      const call = this.#sender.answering(message, () => service.handle(message, this.#forServices));
      return this.#reading.gate.overlap(this.#serviceCalls, call.catch(refuse), bytes);
    }
    if (this.#closing.signal.aborted) return;
    switch (message.schemaVersion) {
      case "cultnet.hello.v0":
        this.#peer.runtimeId = message.runtimeId;
        this.#wantsReceipts = message.supportedMessageVersions?.includes("cultnet.write_admitted.v0") ?? false;
        this.#sender.readsAnyCode = isCultwire(message);
        this.#sender.readsParts = message.supportedMessageVersions?.includes("cultwire.snapshot_part.v0") ?? false;
        this.#isForwarder = message.role === FORWARDER_ROLE;
        return this.#sender.sendFrame(this.catalogs.hello);
      case "cultnet.schema_catalog_request.v0":
        return this.#sender.send(this.catalogs.schemas(message));
      case "cultnet.shard_catalog_request.v0":
        return this.#sender.send(this.catalogs.shards(message));
      case "cultnet.document_put_raw.v0":
      case "cultnet.document_delete.v0":
        return this.#write(message, bytes);
      case "cultnet.document_put.v0": {
        const document = fromInline(message.document);
        return this.#write({ ...message, schemaVersion: "cultnet.document_put_raw.v0", document }, bytes);
      }
      case "cultnet.database_unsubscribe.v0":
        return this.#subscriptions.end(message.subscriptionId.trim() ? message.subscriptionId : message.messageId);
      case "cultnet.error.v0":
        // Answering an error could bounce between two servers for ever.
        return;
      default:
        if (this.#writes.size === 0) return this.#read(message);
        return Promise.all(this.#writes).then(() => this.#reading.share.timed(() => this.#read(message)));
    }
  }

  #read(message: CultNetMessage): Promise<void> | void {
    switch (message.schemaVersion) {
      case "cultnet.snapshot_request.v0":
        return answerSnapshot(this.#reading, message);
      case "cultnet.snapshot_request.v1":
        return this.#answer(answerSelection(this.#reading, message));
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
    this.#sender.sendFrame(await frame);
  }

  async #write(write: WriteMessage, bytes: number): Promise<void> {
    const { state, bounds } = this.#reading;
    const commit = await admitWrite({ state, bounds, peer: this.#peer, isForwarder: this.#isForwarder }, write);
    if (this.#isStopped) return;
    const { messageId } = write;
    const receipt = { schemaVersion: "cultnet.write_admitted.v0", messageId, ...subjectOf(write) } as const;
    const answered = commit().then(
      () => this.#wantsReceipts ? this.#sender.send(receipt) : undefined,
      // Silence leaves such a write unconfirmed, which is all that is known.
      (error) => isUnconfirmed(error) ? state.settings.onError(error) : this.#sender.refuse(error, messageId),
    );
    this.#reading.gate.overlap(this.#writes, answered.catch(state.settings.onError), bytes);
  }
}
