import type { Cache } from "../cache/cache.ts";
import { CacheError } from "../cache/cache_error.ts";
import type { AnyDocument } from "../cache/document.ts";
import type { DocumentPutMessage } from "../contracts/documents.ts";
import {
  type CultNetMessage,
  CultNetMessageError,
  encodeCultNetMessage,
  isErrorVersion,
  parseCultNetMessage,
} from "../contracts/message.ts";
import { createCultNetError, refusals, TransportError } from "../error/mod.ts";
import type { Connection } from "../transport/mod.ts";
import { DocumentService } from "./document_service.ts";
import type { ServiceSession } from "./message_service.ts";
import { Refused } from "./refused.ts";
import type { Peer, ServerSettings } from "./server_options.ts";

/** How much of one peer's writing may wait for a commit before it is read no further. */
const MAX_UNSETTLED_BYTES = 16 * 1024 * 1024;
const BYTES_PER_WRITE = 1024;

/**
 * One peer's connection to the server. Requests are taken in order. Puts overlap so that they share commits, and a
 * read waits for the puts before it.
 */
export class ServerSession implements ServiceSession {
  readonly #ended = new AbortController();
  readonly signal: AbortSignal = this.#ended.signal;
  readonly #connection: Connection;
  readonly #settings: ServerSettings;
  readonly #service: DocumentService;
  readonly #commits = new Set<Promise<void>>();
  #peer: Peer;
  #wantsReceipts = false;
  #unsettledBytes = 0;
  #lastSend: Promise<void> = Promise.resolve();
  #handling: Promise<void> = Promise.resolve();
  #phase: "serving" | "stopping" | "stopped" = "serving";

  constructor(connection: Connection, cache: Cache, settings: ServerSettings) {
    this.#connection = connection;
    this.#settings = settings;
    this.#service = new DocumentService(cache, settings, connection.maxFrameBytes);
    this.#peer = { address: connection.remoteAddress, port: connection.remotePort, runtimeId: undefined };
  }

  get peer(): Peer {
    return this.#peer;
  }

  send(message: CultNetMessage): void {
    const frame = encodeCultNetMessage(message);
    const [size, limit] = [frame.length, this.#connection.maxFrameBytes];
    if (size > limit) throw new TransportError("frame_too_large", `Cannot send ${size} bytes`, { size, limit });
    this.#send(frame);
  }

  /** Serves until the connection ends. */
  async run(): Promise<void> {
    try {
      for await (const { channel, payload } of this.#connection) {
        if (channel !== "schema" || this.#phase !== "serving") continue;
        await (this.#handling = this.#handle(payload));
        if (this.#unsettledBytes > MAX_UNSETTLED_BYTES) await this.#settleWrites();
        // A peer that does not read its answers gets no more made for it.
        await this.#lastSend;
      }
    } catch (error) {
      if (!(error instanceof TransportError)) throw error;
    }
    this.#ended.abort();
    await this.#settleWrites();
  }

  /**
   * Takes no more requests, and waits until the writes under way are committed and their answers queued. A request
   * that is still in one of the host's hooks after `graceMs` is dropped.
   */
  async stop(graceMs: number): Promise<void> {
    this.#phase = "stopping";
    this.#ended.abort();
    const grace = Promise.withResolvers<void>();
    const timer = setTimeout(grace.resolve, graceMs);
    await Promise.race([this.#handling, grace.promise]);
    clearTimeout(timer);
    this.#phase = "stopped";
    await this.#settleWrites();
  }

  async #settleWrites(): Promise<void> {
    await Promise.all(this.#commits);
  }

  async #handle(frame: Uint8Array): Promise<void> {
    let message: CultNetMessage | undefined;
    try {
      message = parseCultNetMessage(frame);
      await this.#answer(message);
    } catch (error) {
      if (!(error instanceof CultNetMessageError)) {
        this.#refuse(error, message && "messageId" in message ? message.messageId : null);
      } else if (!isErrorVersion(error.schemaVersion)) {
        this.#refuse(new Refused(error.message, error.refusal), error.messageId);
      }
    }
  }

  async #answer(message: CultNetMessage): Promise<void> {
    const service = this.#settings.services?.find((service) =>
      service.versions.includes(message.schemaVersion) && (service.accepts?.(message) ?? true)
    );
    if (service) {
      const messageId = "messageId" in message ? message.messageId : null;
      return void Promise.try(() => service.handle(message, this)).catch((error) => this.#refuse(error, messageId));
    }
    switch (message.schemaVersion) {
      case "cultnet.hello.v0":
        this.#peer = { ...this.#peer, runtimeId: message.runtimeId };
        this.#wantsReceipts = message.supportedMessageVersions?.includes("cultnet.write_admitted.v0") ?? false;
        return this.#send(encodeCultNetMessage(this.#service.hello()));
      case "cultnet.snapshot_request.v0":
        await this.#settleWrites();
        return this.#send(await this.#service.snapshot(this.#peer, message));
      case "cultnet.document_put_raw.v0":
        return this.#startCommit(await this.#service.admit(this.#peer, message), message);
      case "cultnet.error.v0":
        // Answering an error could bounce between two servers for ever.
        return;
      default: {
        const { schemaVersion } = message;
        throw new Refused(`${schemaVersion} is not served here`, refusals.unsupportedSchemaVersion({ schemaVersion }));
      }
    }
  }

  #startCommit(document: AnyDocument, { messageId, document: record }: DocumentPutMessage): void {
    if (this.#phase === "stopped") return;
    const { schemaId, recordKey } = record;
    const size = BYTES_PER_WRITE + record.payload.length + messageId.length + schemaId.length + recordKey.length;
    const receipt = { schemaVersion: "cultnet.write_admitted.v0", operation: "put" } as const;
    const commit = this.#service.commit(document, record).then(
      () => {
        if (this.#wantsReceipts) this.#send(encodeCultNetMessage({ ...receipt, messageId, schemaId, recordKey }));
      },
      (error) => {
        // The write may have landed, so neither answer would be true. Silence leaves it unconfirmed.
        if (error instanceof CacheError && error.code === "not_durable") this.#settings.onError(error);
        else this.#refuse(error, messageId);
      },
    ).finally(() => {
      this.#commits.delete(commit);
      this.#unsettledBytes -= size;
    });
    this.#commits.add(commit);
    this.#unsettledBytes += size;
  }

  #refuse(reason: unknown, messageId: string | null | undefined): void {
    const refused = reason instanceof Refused ? reason : new Refused("The server failed to handle the request");
    const response = createCultNetError(refused.message, { messageId, refusal: refused.refusal });
    this.#send(encodeCultNetMessage(response));
    if (refused !== reason) this.#settings.onError(reason);
    Promise.try(() => this.#settings.onRefusal?.({ peer: this.#peer, response })).catch(this.#settings.onError);
  }

  #send(frame: Uint8Array): void {
    // Any other failure means that the peer has gone, which ends `run`.
    this.#lastSend = this.#connection.send("schema", frame).catch((error) => {
      if (error instanceof TransportError && error.code === "frame_too_large") this.#settings.onError(error);
    });
  }
}
