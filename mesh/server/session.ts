import {
  type CultNetMessage,
  CultNetMessageError,
  isErrorVersion,
  parseCultNetMessage,
} from "../../contracts/message.ts";
import { unsupportedSchemaVersion } from "../../error/refusals.ts";
import { TransportError } from "../../error/transport.ts";
import type { Connection } from "../../transport/mod.ts";
import { Wakeup } from "../../internal/wait.ts";
import { subjectOf, type WriteMessage } from "../client/confirmed_write.ts";
import { beforeDeadline, startDeadline } from "../deadline.ts";
import { FORWARDER_ROLE, isCultwire } from "../identity.ts";
import type { ServiceSession } from "../message_service.ts";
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

/** How much of one peer's asking may be under way before it is read no further. */
const MAX_UNSETTLED_BYTES = 16 * 2 ** 20;
const BYTES_PER_REQUEST = 1024;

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
  readonly #ended = new AbortController();
  readonly #writes = new Set<Promise<void>>();
  readonly #serviceCalls = new Set<Promise<void>>();
  readonly #settled = new Wakeup();
  #unsettledBytes = 0;
  #wantsReceipts = false;
  #isForwarder = false;
  #handling: Promise<void> | undefined;
  #isStopped = false;

  constructor(readonly connection: Connection, readonly state: ServerState, readonly catalogs: ServerCatalogs) {
    const { settings } = state;
    const peer = this.#peer = { address: connection.remoteAddress, port: connection.remotePort, runtimeId: undefined };
    const sender = this.#sender = new PeerSender(connection, peer, settings);
    const maxBytes = Math.min(settings.maxSnapshotBytes, connection.maxFrameBytes);
    const bounds = new SnapshotBounds(maxBytes, settings.maxSnapshotDocuments);
    this.#reading = { state, bounds, access: new ReadAccess(settings.canRead, peer, "read") };
    const access = this.#reading.access.for("subscribe");
    this.#subscriptions = new PeerSubscriptions({ state, bounds, access }, sender);
    this.#forServices = { peer, signal: this.#ended.signal, send: (message) => sender.send(message) };
  }

  /** Serves until the connection ends. */
  async run(): Promise<void> {
    const { signal } = this.#ended;
    try {
      for await (const { channel, payload } of this.connection) {
        if (channel !== "schema" || signal.aborted) continue;
        this.#handling = this.#handle(payload);
        if (this.#handling) await this.#handling;
        while (this.#unsettledBytes > MAX_UNSETTLED_BYTES && !signal.aborted) await this.#settled.wait();
        // A peer that does not read its answers gets no more made for it.
        await this.#sender.queued;
      }
    } catch (error) {
      if (!(error instanceof TransportError)) throw error;
    } finally {
      this.#ended.abort();
      this.#subscriptions.endAll();
    }
    await Promise.all(this.#writes);
  }

  /**
   * Takes no more requests, and waits until the writes under way are committed and their answers queued. A request
   * that is still in one of the host's hooks or services after `graceMs` is dropped.
   */
  async stop(graceMs: number): Promise<void> {
    this.#ended.abort();
    this.#settled.notify();
    await beforeDeadline(startDeadline(graceMs || 1), Promise.all([this.#handling, ...this.#serviceCalls])).catch(
      () => {},
    );
    this.#isStopped = true;
    await Promise.all(this.#writes);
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
      const call = Promise.try(() => service.handle(message, this.#forServices));
      return this.#overlap(this.#serviceCalls, call.catch(refuse), bytes);
    }
    switch (message.schemaVersion) {
      case "cultnet.hello.v0":
        this.#peer.runtimeId = message.runtimeId;
        this.#wantsReceipts = message.supportedMessageVersions?.includes("cultnet.write_admitted.v0") ?? false;
        this.#sender.readsAnyCode = isCultwire(message);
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
        return this.#writes.size > 0 ? Promise.all(this.#writes).then(() => this.#read(message)) : this.#read(message);
    }
  }

  #read(message: CultNetMessage): Promise<void> | void {
    switch (message.schemaVersion) {
      case "cultnet.snapshot_request.v0":
        return this.#answer(answerSnapshot(this.#reading, message));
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

  #answer(frame: Uint8Array | Promise<Uint8Array>): Promise<void> | void {
    return frame instanceof Promise ? frame.then((ready) => this.#answer(ready)) : this.#sender.sendFrame(frame);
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
    this.#overlap(this.#writes, answered.catch(state.settings.onError), bytes);
  }

  /** Lets the next request begin while this work goes on. */
  #overlap(underWay: Set<Promise<void>>, work: Promise<void>, bytes: number): void {
    const tracked = work.then(() => {
      underWay.delete(tracked);
      this.#unsettledBytes -= bytes + BYTES_PER_REQUEST;
      this.#settled.notify();
    });
    underWay.add(tracked);
    this.#unsettledBytes += bytes + BYTES_PER_REQUEST;
  }
}
