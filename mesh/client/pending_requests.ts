/** Matches a peer's answers to the requests that wait for them. */

import { invalidOption } from "../../internal/options.ts";
import type { CultNetErrorMessage, CultNetMessage } from "../../contracts/mod.ts";
import { CultNetPeerError, RequestTimeoutError } from "../../error/request.ts";
import { timerDelay } from "../../internal/timers.ts";
import type { SnapshotPartMessage } from "../../contracts/messages/snapshot_part.ts";
import type { ConnectionStats } from "../../transport/connection.ts";
import { SnapshotParts } from "./snapshot_parts.ts";
import type { Deadline } from "../deadline.ts";

/** A request that waits for its answer. */
export interface Request {
  /** Its `messageId`. Our own count upwards, and stay short so that they add little to a response's size. */
  readonly id: string;
  readonly deadline: Deadline;
  readonly answer: Promise<CultNetMessage>;
  /** An error without an id that may have been meant for it. */
  suspect: CultNetPeerError | undefined;
  /** Set while its frame may still be withdrawn from the connection's queue, as it is if the wait ends. */
  unsent: AbortController | undefined;
}

interface Waiting extends Request {
  /** Its place among the messages sent. */
  readonly order: number;
  readonly resolve: (message: CultNetMessage) => void;
  readonly reject: (reason: unknown) => void;
  onAbort: (() => void) | undefined;
  parts: SnapshotParts | undefined;
}

/** Hello is sent first and has no id. Some peers never answer it, and some answer it with an error. */
const HELLO = 1;
const MAX_UNCLAIMED = 16;
/** More than pings and acknowledgements bring while a request waits. */
const PROGRESS_BYTES = 32 * 1024;

function couldRefuseHello({ code, routingHint }: CultNetErrorMessage): boolean {
  return !routingHint && (code === null || code === "unsupported_schema_version" || code === "message_invalid");
}

/**
 * The requests of one connection. Deployed peers send errors with no id. Such an error fails a request only when it
 * can belong to no other: at once, or when every other request that was outstanding has been answered.
 */
export class PendingRequests {
  readonly #waiting = new Map<string, Waiting>();
  #unclaimed: { error: CultNetPeerError; candidates: Set<Waiting> }[] = [];
  #sent = HELLO;
  /** The latest message that nobody waits for, but that could still draw an error. */
  #unwatched = HELLO;
  #answered = 0;
  #expired = 0;
  /** One timer serves every deadline, since setting one costs more than the rest of a request. */
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerDueAt = Infinity;
  #lastProgressAt = -Infinity;
  #receivedBefore = 0;

  constructor(readonly stats: () => ConnectionStats) {}

  /** Starts a request. It ends in `settle`, in `abandon` or at its deadline. */
  open(deadline: Deadline, givenId?: string): Request {
    const order = ++this.#sent;
    let id = givenId ?? String(order);
    while (this.#waiting.has(id)) {
      if (givenId !== undefined) throw invalidOption("messageId", "an id that no waiting request has");
      id += "+";
    }
    const { promise: answer, resolve, reject } = Promise.withResolvers<CultNetMessage>();
    const { signal, dueAt } = deadline;
    const request: Waiting = {
      id,
      order,
      deadline,
      answer,
      resolve,
      reject,
      suspect: undefined,
      unsent: undefined,
      onAbort: undefined,
      parts: undefined,
    };
    signal?.addEventListener("abort", request.onAbort = () => this.abandon(request, signal.reason));
    this.#waiting.set(id, request);
    if (dueAt < this.#timerDueAt) this.#wakeAt(dueAt);
    return request;
  }

  /** Notes a message that needs no answer, so that an error about it is not pinned on a request. */
  sentUnwatched(): void {
    this.#unwatched = ++this.#sent;
  }

  /** Notes that hello was answered, so that no later error is taken to be about it. */
  helloAnswered(): void {
    this.#answered = Math.max(this.#answered, HELLO);
  }

  /** Delivers an answer, or the failure to read one, and says whether a request with this id was waiting. */
  settle(id: string, outcome: CultNetMessage | Error): boolean {
    const request = this.#waiting.get(id);
    if (!request) return false;
    this.#remove(request);
    this.#answered = Math.max(this.#answered, request.order);
    if (outcome instanceof Error) request.unsent?.abort(outcome);
    if (outcome instanceof Error) request.reject(outcome);
    else if (outcome.schemaVersion !== "cultnet.snapshot_response_raw.v0") request.resolve(outcome);
    else request.resolve(request.parts?.join(outcome) ?? outcome);
    if (this.#unclaimed.length === 0) return true;
    for (const { candidates } of this.#unclaimed) candidates.delete(request);
    this.#claim();
    return true;
  }

  /** Keeps a part for the answer that it belongs to. */
  addPart(part: SnapshotPartMessage): void {
    const request = this.#waiting.get(part.messageId);
    this.#lastProgressAt = performance.now();
    try {
      if (request) (request.parts ??= new SnapshotParts()).add(part);
    } catch (error) {
      this.settle(part.messageId, error as Error);
    }
  }

  /** Keeps the refusal of one key of a request, and says whether the id names one. */
  refuseKey(id: string, error: CultNetPeerError): boolean {
    const [, requestId, index] = /^(.*)\/(\d{1,3})$/.exec(id) ?? [];
    const request = this.#waiting.get(requestId);
    if (request) ((request.parts ??= new SnapshotParts()).refusals ??= new Map()).set(Number(index), error);
    return request !== undefined;
  }

  /** Takes an error that names no request. */
  unaddressed(response: CultNetErrorMessage): void {
    const error = new CultNetPeerError(response);
    for (const request of this.#waiting.values()) request.suspect = error;
    if (this.#unwatched > this.#answered && (this.#unwatched > HELLO || couldRefuseHello(response))) {
      // Whichever request it was for, a peer that answers in order is past hello now.
      return this.helloAnswered();
    }
    this.#unclaimed = [...this.#unclaimed.slice(1 - MAX_UNCLAIMED), {
      error,
      candidates: new Set(this.#waiting.values()),
    }];
    this.#claim();
  }

  /** Stops waiting for a request, which then rejects with `reason`. It does nothing to one that has ended. */
  abandon(given: Request, reason: unknown): void {
    if (!this.has(given)) return;
    const request = given as Waiting;
    this.#remove(request);
    this.#unwatched = Math.max(this.#unwatched, request.order);
    this.#unclaimed = this.#unclaimed.filter(({ candidates }) => !candidates.has(request));
    if (reason instanceof RequestTimeoutError) this.#expired++;
    request.unsent?.abort(reason);
    request.reject(reason);
  }

  /** Abandons every request. */
  abandonAll(reason: unknown): void {
    clearTimeout(this.#timer);
    for (const request of this.#waiting.values()) this.abandon(request, reason);
  }

  /** How many messages have been sent, and how many requests have run out of time. */
  get counts(): { sent: number; expired: number } {
    return { sent: this.#sent, expired: this.#expired };
  }

  /** Whether one of the first `count` messages still waits for its answer. */
  waitsForAnyOf(count: number): boolean {
    return this.#waiting.values().some(({ order }) => order <= count);
  }

  /** Whether a request still waits. */
  has(request: Request): boolean {
    return this.#waiting.get(request.id) === request;
  }

  #remove(request: Waiting): void {
    this.#waiting.delete(request.id);
    request.deadline.signal?.removeEventListener("abort", request.onAbort!);
  }

  #claim(): void {
    const certain = this.#unclaimed.find(({ candidates }) => candidates.size === 1);
    this.#unclaimed = this.#unclaimed.filter((entry) => entry !== certain && entry.candidates.size > 0);
    if (certain) this.settle([...certain.candidates][0].id, certain.error);
  }

  #wakeAt(dueAt: number): void {
    clearTimeout(this.#timer);
    this.#timerDueAt = dueAt;
    if (dueAt === Infinity) return;
    this.#timer = setTimeout(() => this.#expire(), timerDelay(dueAt - performance.now()));
  }

  #expire(): void {
    const now = performance.now();
    // Other servers send a snapshot as one frame, which shows its progress only in the connection's counters.
    const { arrivingBytes = 0, bytesReceived } = this.stats();
    if (Math.min(arrivingBytes, bytesReceived - this.#receivedBefore) > PROGRESS_BYTES) this.#lastProgressAt = now;
    this.#receivedBefore = bytesReceived;
    let next = Infinity;
    for (const request of this.#waiting.values()) {
      const { deadline: { timeoutMs, isSliding }, suspect } = request;
      const dueAt = Math.max(request.deadline.dueAt, isSliding ? this.#lastProgressAt + timeoutMs : 0);
      if (dueAt > now) next = Math.min(next, dueAt);
      else this.abandon(request, new RequestTimeoutError(timeoutMs, suspect && { cause: suspect }));
    }
    this.#wakeAt(next);
  }
}
