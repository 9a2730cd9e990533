/** Matches a peer's answers to the requests that wait for them. */

import type { CultNetErrorMessage } from "../contracts/error_message.ts";
import type { CultNetMessage } from "../contracts/message.ts";
import { CultNetPeerError } from "../error/request_errors.ts";

/** A request that waits for its answer. */
export interface Request {
  /** Its `messageId`. Ids count upwards, and stay short so that they add little to a response's size. */
  readonly id: string;
  readonly answer: Promise<CultNetMessage>;
  /** An error without an id that may have been meant for it. */
  suspect: CultNetPeerError | undefined;
}

interface Waiting extends Request {
  readonly resolve: (message: CultNetMessage) => void;
  readonly reject: (reason: unknown) => void;
}

/** Hello is sent first and has no id. Some peers never answer it, and some answer it with an error. */
const HELLO = 1;
const MAX_UNCLAIMED = 16;

function couldRefuseHello({ code, routingHint }: CultNetErrorMessage): boolean {
  return !routingHint && (code === null || code === "unsupported_schema_version" || code === "message_invalid");
}

/**
 * The requests of one connection. Deployed peers send errors with no id. Such an error fails a request only when it
 * can belong to no other: at once, or when every other request that was outstanding has been answered.
 */
export class Outstanding {
  readonly #waiting = new Map<string, Waiting>();
  #unclaimed: { error: CultNetPeerError; candidates: Set<Waiting> }[] = [];
  #sent = HELLO;
  /** The latest message that nobody waits for, but that could still draw an error. */
  #unwatched = HELLO;
  #answered = 0;

  /** Starts a request. It must end in `settle` or `abandon`. */
  open(): Request {
    const { promise: answer, resolve, reject } = Promise.withResolvers<CultNetMessage>();
    // It can fail before its sender has begun to await it.
    answer.catch(() => {});
    const request = { id: String(++this.#sent), answer, resolve, reject, suspect: undefined };
    this.#waiting.set(request.id, request);
    return request;
  }

  /** Notes that hello was answered, so that no later error is taken to be about it. */
  helloAnswered(): void {
    this.#answered = Math.max(this.#answered, HELLO);
  }

  /** Delivers an answer, or the failure to read one, to the request with this id. */
  settle(id: string, outcome: CultNetMessage | Error): void {
    const request = this.#waiting.get(id);
    if (!request) return;
    this.#waiting.delete(id);
    this.#answered = Math.max(this.#answered, Number(id));
    if (outcome instanceof Error) request.reject(outcome);
    else request.resolve(outcome);
    for (const { candidates } of this.#unclaimed) candidates.delete(request);
    this.#claim();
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

  #claim(): void {
    const certain = this.#unclaimed.find(({ candidates }) => candidates.size === 1);
    this.#unclaimed = this.#unclaimed.filter((entry) => entry !== certain && entry.candidates.size > 0);
    if (certain) this.settle([...certain.candidates][0].id, certain.error);
  }

  /** Stops waiting for a request, which then rejects with `reason`. It does nothing to one that has ended. */
  abandon({ id }: Request, reason: unknown): void {
    const request = this.#waiting.get(id);
    if (!request) return;
    this.#waiting.delete(id);
    this.#unwatched = Math.max(this.#unwatched, Number(id));
    this.#unclaimed = this.#unclaimed.filter(({ candidates }) => !candidates.has(request));
    request.reject(reason);
  }

  /** Abandons every request. */
  abandonAll(reason: unknown): void {
    for (const request of this.#waiting.values()) this.abandon(request, reason);
  }

  /** Whether a request still waits. */
  has({ id }: Pick<Request, "id">): boolean {
    return this.#waiting.has(id);
  }
}
