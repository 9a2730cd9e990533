import { type CultNetMessage, encodeCultNetMessage } from "../../contracts/message.ts";
import { createCultNetError } from "../../error/create.ts";
import { Refused } from "../../error/refused.ts";
import type { Connection } from "../../transport/connection.ts";
import { frameTooLarge } from "../../transport/connection_end.ts";
import type { Peer } from "../peer.ts";
import type { Holder, Holding, MemoryBudget } from "./memory_budget.ts";
import type { Counters } from "./stats.ts";
import type { LimitReport, ServerSettings } from "./options.ts";
import { AskedIds } from "./csharp_ids.ts";

const FAULT = "The server failed to handle the request";
/** What a frame that waits costs besides its bytes. */
const BYTES_PER_FRAME = 256;
/** How long an answer that is larger than a peer's share waits for memory before it is refused. */
const MAX_ROOM_WAIT_MS = 10_000;

/** Thrown to end the work on an answer that nobody is left to read. */
export const UNWANTED: Error = new Error("The peer no longer waits for this answer");

/** Everything that a server sends to one peer, in order, and the account of the memory that it holds for that peer. */
export class PeerSender implements Holder {
  /** Resolves once the connection's queue has taken all that was sent so far, or with false if the peer has gone. */
  queued: Promise<boolean> = Promise.resolve(true);
  /** The size of the frames that the connection's queue has yet to take. */
  waitingBytes = 0;
  /** The size of the shared things that this peer keeps in memory, which the budget counts once. */
  sharedBytes = 0;
  /** Whether a send has failed, so that no answer is worth making. */
  isGone = false;
  /** Whether the peer has said that it reads snapshots in parts. */
  readsParts = false;
  /** Whether the peer reads codes from outside the registry. */
  readsAnyCode = false;
  readonly askedIds: AskedIds = new AskedIds();
  /** The ids of the requests that services have yet to answer. */
  readonly #unanswered = new Set<string>();
  #unaskedBytes = 0;
  #workBytes = 0;
  #takenBytes = 0;
  #isFlushing = false;
  #isDropped = false;
  #lastInLine: Promise<unknown> = this.queued;

  /** `signal` aborts when no more work is to be begun for the peer. */
  constructor(
    readonly connection: Connection,
    readonly peer: Peer,
    readonly settings: ServerSettings,
    readonly budget: MemoryBudget,
    readonly signal: AbortSignal,
    readonly counters: Counters,
  ) {}

  /** Sends a frame. It throws if that is too large, and not if the peer has gone, which the session finds by itself. */
  sendFrame(shared: Uint8Array): void {
    const frame = this.askedIds.relabel(shared);
    const [size, limit] = [frame.length, this.connection.maxFrameBytes];
    if (size > limit) throw frameTooLarge("send", size, limit);
    this.waitingBytes += size + BYTES_PER_FRAME;
    this.budget.add(size);
    const settle = (error?: unknown): boolean => {
      this.waitingBytes -= size + BYTES_PER_FRAME;
      this.#takenBytes += size;
      return !(this.isGone ||= error !== undefined);
    };
    this.queued = this.connection.send("schema", frame).then(settle, settle);
  }

  /** Sends a message. */
  send(message: CultNetMessage): void {
    this.sendFrame(encodeCultNetMessage(message));
  }

  /** Runs a service's handler. Its first answer is never held against the peer, which asked for it. */
  async answering(request: CultNetMessage, handle: () => void | Promise<void>): Promise<void> {
    if (!("messageId" in request)) return await handle();
    const id = request.messageId!;
    this.#unanswered.add(id);
    try {
      await handle();
    } finally {
      this.#unanswered.delete(id);
    }
  }

  /** Sends a service's message. */
  sendForService(message: CultNetMessage): Promise<boolean> {
    const frame = encodeCultNetMessage(message);
    if (!("messageId" in message && this.#unanswered.delete(message.messageId!))) return this.sendUnasked(frame);
    this.sendFrame(frame);
    return this.queued;
  }

  /** Sends a frame that answers nothing. Leaving one out would go unnoticed, so a peer too far behind is dropped. */
  sendUnasked(frame: Uint8Array): Promise<boolean> {
    if (this.#unaskedBytes > this.settings.maxSubscriberBytes) this.drop("maxSubscriberBytes");
    this.sendFrame(frame);
    const bytes = frame.length + BYTES_PER_FRAME;
    this.#unaskedBytes += bytes;
    return this.queued.then((isQueued) => (this.#unaskedBytes -= bytes, isQueued));
  }

  /** Sends a refusal. A reason that is not a `Refused` is the server's own fault, and only the host learns of it. */
  refuse(reason: unknown, messageId: string | null | undefined): void {
    if (reason === UNWANTED || (this.signal.aborted && reason === this.signal.reason)) return;
    const { onRefusal, onError } = this.settings;
    const { message, code, details = null, refusal, routingHint } = reason instanceof Refused
      ? reason
      : new Refused(FAULT);
    if (!(reason instanceof Refused)) onError(reason);
    try {
      const plain = createCultNetError(message || "Refused", { messageId, refusal, routingHint });
      const response = plain.known || code === "refused" ? plain : { ...plain, code, details } as typeof plain;
      this.send(this.readsAnyCode ? response : plain);
      this.counters.refused(code);
      if (onRefusal) Promise.try(onRefusal, { peer: this.peer, response }).catch(onError);
    } catch (error) {
      // A refusal that cannot be written is a fault too, and the peer still needs an answer.
      if (reason instanceof Refused) this.refuse(error, messageId);
      else onError(error);
    }
  }

  /** Counts the memory of work that is under way for the peer; or with a negative size, of work that is over. */
  count(bytes: number): void {
    this.#workBytes += bytes;
    if (bytes > 0) this.budget.add(bytes);
  }

  /** Whether the budget allows so many more bytes for this peer. */
  hasRoom(bytes: number): boolean {
    return this.budget.isFree(bytes) ||
      this.waitingBytes + this.connection.stats.queuedBytes + bytes <= this.budget.shareBytes;
  }

  /**
   * Starts `work` once the connection has taken what was sent, and the budget allows so many more bytes. Callers take
   * turns, so a peer's snapshots and subscriptions share its link.
   */
  withRoom<T>(bytes: number, work: () => T | Promise<T>): Promise<T> {
    const done = this.#lastInLine.then(async () => {
      if (!await this.queued) throw UNWANTED;
      // Others wake at the same sweep, so the room is looked at again in the turn that takes it.
      const giveUpAt = performance.now() + MAX_ROOM_WAIT_MS;
      while (!this.hasRoom(bytes)) await this.#waitForRoom(bytes, giveUpAt);
      this.count(bytes);
      return await Promise.try(work).finally(() => this.count(-bytes));
    });
    this.#lastInLine = done.catch(ignore);
    return done;
  }

  measure(): Holding {
    const { queuedBytes, unreadBytes, arrivingBytes = 0, framesSent } = this.connection.stats;
    const unsent = this.waitingBytes + queuedBytes;
    const progress = unsent > 0 ? framesSent + this.#takenBytes - queuedBytes : undefined;
    return {
      ownBytes: unsent + unreadBytes + arrivingBytes + this.#workBytes,
      sharedBytes: this.sharedBytes,
      progress,
    };
  }

  drop(limit: LimitReport["limit"] = "maxBufferedBytes"): void {
    if (this.#isDropped) return;
    this.#isDropped = true;
    this.report(limit, "disconnected");
    this.connection.abort(`Too much waits for this peer: the server is past its ${limit}`);
  }

  /** Tells the host what was done to this peer at a limit. */
  report(limit: LimitReport["limit"], action: LimitReport["action"]): void {
    const { peer, settings: { onLimit, onError } } = this;
    Promise.try(onLimit, { peer, limit, action }).catch(onError);
  }

  async #waitForRoom(bytes: number, giveUpAt: number): Promise<void> {
    const { budget, connection } = this;
    this.signal.throwIfAborted();
    if (bytes > budget.shareBytes && performance.now() > giveUpAt) {
      this.report("maxBufferedBytes", "refused");
      throw new Refused(
        `The server has no memory for this answer within maxBufferedBytes (${budget.maxBytes})`,
        "limit_reached",
      );
    }
    const { promise, resolve } = Promise.withResolvers();
    budget.wait().then(resolve);
    if (!this.#isFlushing && connection.stats.queuedBytes > 0) {
      this.#isFlushing = true;
      connection.flush().then(() => resolve(this.#isFlushing = false), ignore);
    }
    await promise;
  }
}

function ignore(): void {}
