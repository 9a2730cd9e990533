import type { HelloMessage } from "../../contracts/messages/hello.ts";
import {
  type CultNetMessage,
  CultNetMessageError,
  encodeCultNetMessage,
  parseInPlace,
} from "../../contracts/message.ts";
import { messageInvalid } from "../../error/refusals.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { TransportError } from "../../error/transport.ts";
import type { Connection } from "../../transport/mod.ts";
import { lists, RUNTIME_KIND } from "../identity.ts";
import type { ServerFacts } from "./api.ts";
import type { Deadline } from "../deadline.ts";
import { isRealtimeFrame } from "../realtime.ts";
import { Rounds } from "../realtime_inbox.ts";
import { LinkTerms } from "./write_terms.ts";
import { PendingRequests, type Request } from "./pending_requests.ts";

const PARTING_CODES = new Set<string | null>(["unauthenticated", "dismissed", "login_limit_reached"]);
const MAX_SUBJECTS = 2 ** 18;

/** Makes a request for the id that it is given. */
export type BuildRequest = (messageId: string, server: ServerFacts) => CultNetMessage;

/** The message with this `schemaVersion`. */
export type MessageOf<Version> = Extract<CultNetMessage, { schemaVersion: Version }>;

/** Returns the answer, or throws if it is of another kind than the request calls for. */
export function expectAnswer<Version extends CultNetMessage["schemaVersion"]>(
  answer: CultNetMessage,
  version: Version,
): MessageOf<Version> {
  if (answer.schemaVersion === version) return answer as MessageOf<Version>;
  const text = `Cannot use the peer's answer: it is a ${answer.schemaVersion}`;
  throw new CultNetMessageError(text, messageInvalid({ field: "schemaVersion" }));
}

const MAX_SPARES = 256;

/** What hears about one subscription. */
export interface SubscriptionListener {
  /** A change has come, in a frame of this size. */
  changed(change: MessageOf<"cultnet.database_change_raw.v0">, frameBytes: number): void;
  /** No more will come, or one was lost: the server ended it, a change was unreadable, or the link is gone. */
  broken(reason: unknown): void;
}

/** The client's end of one connection: it hands each answer to its request, and each change to its subscription. */
export class ClientLink {
  readonly requests = new PendingRequests(() => this.connection.stats);
  /** By subscription id, which is also the id of the request that made it. */
  readonly subscriptions = new Map<string, SubscriptionListener>();
  readonly #hello = Promise.withResolvers<HelloMessage>();
  /** The peer's hello, which some never send. */
  readonly hello: Promise<HelloMessage> = this.#hello.promise;
  /** Resolves once the connection has ended. */
  readonly receiving: Promise<void>;
  readonly openedAt: number = performance.now();
  /** Making one costs more than the rest of a write, and few are ever aborted. */
  readonly #spareControllers: AbortController[] = [];
  subscriptionCount = 0;
  /** The peer's hello, once it has come. */
  peerHello: HelloMessage | undefined;
  /** What its writes say besides, once the peer's hello has shown that it understands. */
  terms: LinkTerms | undefined;
  /** The authority that the peer has shown itself to be. */
  authorityRuntimeId: string | undefined;
  /** The newest of the `latest` messages that it has brought. */
  readonly rounds = new Rounds(MAX_SUBJECTS);
  /** The refusal of the whole connection that the server sent before it closed, if it did. */
  parting: CultNetPeerError | undefined;
  /** Why the connection ended, once it has. */
  ending: Error | undefined;

  constructor(
    readonly url: string,
    readonly connection: Connection,
    readonly onMessage: (message: CultNetMessage) => void,
    readonly onRealtime: (frame: Uint8Array, link: ClientLink) => void = () => {},
  ) {
    this.#hello.promise.catch(() => {});
    this.receiving = this.#receive();
  }

  /** Whether the peer is a Verse's authority that is not Cultwire. */
  get isUpstreamAuthority(): boolean {
    return this.authorityRuntimeId !== undefined && this.peerHello?.runtimeKind !== RUNTIME_KIND;
  }

  /** Sends a request that changes nothing, and gives its answer. */
  read(build: BuildRequest, deadline: Deadline, messageId?: string): Promise<CultNetMessage> {
    const request = this.requests.open(deadline, messageId);
    this.#transmit(request, this.isUpstreamAuthority ? () => this.#bySubscribing(request, build) : build);
    return request.answer;
  }

  /**
   * Sends a request that is withdrawn if its wait ends while it is still queued. `onSent` runs once it has left the
   * queue; if it has not run, nothing was sent.
   */
  write(
    build: BuildRequest,
    deadline: Deadline,
    messageId?: string,
    onSent?: (request: Request) => void,
  ): Promise<CultNetMessage> {
    const request = this.requests.open(deadline, messageId);
    request.unsent = this.#spareControllers.pop() ?? new AbortController();
    // A failure is held back until it is known whether the frame left.
    const sending = this.#transmit(request, build, onSent);
    return request.answer.catch((reason) => sending.then(() => Promise.reject(reason)));
  }

  /** Sends a message that needs no answer. */
  send(message: CultNetMessage, signal?: AbortSignal): Promise<void> {
    const frame = encodeCultNetMessage(message);
    this.requests.sentUnwatched();
    return this.connection.send("schema", frame, { signal });
  }

  /** Whether an error means that the connection is gone. If so, it waits until `ending` is set. */
  async wasLostWith(error: unknown): Promise<boolean> {
    if (!(error instanceof TransportError) || (error.code === "frame_too_large" && !this.ending)) return false;
    await this.close();
    return true;
  }

  /** Closes the connection, which fails whatever still waits. */
  async close(): Promise<void> {
    await this.connection.close();
    await this.receiving;
  }

  /** C#'s hosts answer subscriptions and no snapshot requests, so a snapshot is a subscription that is ended at once. */
  #bySubscribing({ id, answer }: Request, build: BuildRequest): CultNetMessage {
    const message = build(id, this);
    if (message.schemaVersion !== "cultnet.snapshot_request.v0") return message;
    const { schemaIds, recordKeys } = message, subscriptionId = `read-${id}`;
    const end = (): Promise<void> =>
      this.send({ schemaVersion: "cultnet.database_unsubscribe.v0", messageId: `${id}-end`, subscriptionId });
    answer.then(end, end).catch(() => {});
    const subscription = { messageId: id, subscriptionId, schemaIds, recordKeys, includeSnapshot: true };
    return { schemaVersion: "cultnet.database_subscribe.v0", ...subscription };
  }

  async #transmit(request: Request, build: BuildRequest, onSent?: (request: Request) => void): Promise<void> {
    const { unsent } = request;
    try {
      request.deadline.signal?.throwIfAborted();
      await this.connection.send("schema", encodeCultNetMessage(build(request.id, this)), unsent);
    } catch (error) {
      if (this.ending) this.requests.abandonAll(this.ending);
      else this.requests.abandon(request, error);
      return;
    }
    request.unsent = undefined;
    if (unsent?.signal.aborted === false && this.#spareControllers.length < MAX_SPARES) {
      this.#spareControllers.push(unsent);
    }
    onSent?.(request);
  }

  async #receive(): Promise<void> {
    try {
      for await (const { channel, payload } of this.connection) {
        if (isRealtimeFrame(payload)) this.onRealtime(payload, this);
        else if (channel === "schema") this.#dispatch(payload);
      }
      const { peerReason } = this.connection;
      this.ending ??= new TransportError("closed", "The connection closed before the answer came", { peerReason });
    } catch (error) {
      this.ending = error as Error;
      this.connection.abort();
    }
    // A server that never admitted the link did nothing that it asked for.
    if (!this.peerHello) this.ending = this.parting ?? this.ending;
    this.#hello.reject(this.ending);
    this.requests.abandonAll(this.ending);
    this.#breakSubscriptions(this.ending);
  }

  #breakSubscriptions(reason: unknown): void {
    for (const listener of [...this.subscriptions.values()]) listener.broken(reason);
  }

  #dispatch(frame: Uint8Array): void {
    let message: CultNetMessage;
    try {
      message = parseInPlace(frame);
    } catch (error) {
      if (!(error instanceof CultNetMessageError)) throw error;
      if (error.schemaVersion === "cultnet.database_change_raw.v0") this.#breakSubscriptions(error);
      else if (error.refusal.code === "message_invalid") this.requests.settle(error.messageId ?? "", error);
      return;
    }
    if (!this.#deliver(message, frame.length)) this.onMessage(message);
  }

  /** Says whether anything was waiting for the message. */
  #deliver(message: CultNetMessage, frameBytes: number): boolean {
    switch (message.schemaVersion) {
      case "cultnet.database_change_raw.v0": {
        const listener = this.subscriptions.get(message.subscriptionId);
        listener?.changed(message, frameBytes);
        return listener !== undefined;
      }
      case "cultwire.snapshot_part.v0":
        this.requests.addPart(message);
        return true;
      case "cultnet.hello.v0":
        this.requests.helloAnswered();
        if (lists(message, "cultwire.outline.v0")) this.terms ??= new LinkTerms(this);
        this.#hello.resolve(this.peerHello ??= message);
        return true;
      case "cultnet.error.v0": {
        const id = message.messageId ??
          (message.known && message.code === "variant_unsupported" ? message.details.subscriptionId : null);
        if (id === null && PARTING_CODES.has(message.code)) {
          this.parting = new CultNetPeerError(message);
          return true;
        }
        if (id === null) {
          this.requests.unaddressed(message);
          return false;
        }
        const error = new CultNetPeerError(message);
        if (this.requests.settle(id, error) || this.requests.refuseKey(id, error)) return true;
        const listener = this.subscriptions.get(id);
        listener?.broken(error);
        return listener !== undefined;
      }
      default:
        return "messageId" in message && this.requests.settle(message.messageId, message);
    }
  }
}
