import { OperationError, toErrorObject } from "../../error/operation.ts";
import type { Operation } from "./declaration.ts";
import { type AnswerFrame, errorFrame, type Form, INCONCLUSIVE, OUTCOME_UNKNOWN } from "./wire.ts";
import type { Call, CallOrigin, ServiceSettings } from "./handlers.ts";
import type { Step } from "./plan.ts";
import type { Peer } from "../peer.ts";

/** A binding's side of one request. */
export interface Caller {
  /** The form in which it takes results. */
  readonly form: Form;
  readonly peer?: Peer;
  readonly request?: Request;
  /** Narrows who shares its idempotency keys, beyond the viewer. */
  readonly keyScope?: string;
  /** Takes each frame. A stream's next item waits for the promise that it may return. */
  emit?(frame: AnswerFrame): void | Promise<void>;
  /** Asks the binding to cut the calls short if the caller leaves. Watching costs too much to do for every request. */
  watch?(): void;
}

/** One step on its way to its last frame. It is also the handler's {@linkcode Call}. */
export class RunningCall implements Call {
  readonly operation: Operation;
  readonly peer: Peer | undefined;
  readonly request: Request | undefined;
  viewer: string | undefined;
  /** Stands for a user who has no name to be the viewer. */
  userScope: string | undefined;
  /** Its last frame, once that has been emitted. The handler may still be running. */
  last: AnswerFrame | undefined;
  /** Why it was cut short. */
  reason: OperationError | undefined;
  hasCommitted = false;
  /** Whether it is a command whose effect may have happened, or may yet. */
  mayHaveEffect = false;
  /** Whether its handler has returned, or will never be called. */
  hasReturned = false;
  readCurrent: (() => unknown) | undefined;
  readonly #settings: ServiceSettings;
  readonly #expiresAt: number;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #controller: AbortController | undefined;
  #ended: PromiseWithResolvers<AnswerFrame> | undefined;

  constructor(
    readonly step: Step,
    readonly caller: Caller,
    settings: ServiceSettings,
    readonly slots: number,
    startedAt: number,
  ) {
    this.operation = step.route.operation;
    this.peer = caller.peer;
    this.request = caller.request;
    this.#settings = settings;
    this.#expiresAt = startedAt + step.deadline;
  }

  get key(): string | undefined {
    return this.step.key;
  }

  get ifVersion(): string | null | undefined {
    const { ifVersion } = this.step;
    return typeof ifVersion === "number" ? String(ifVersion) : ifVersion;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.reason) this.#controller.abort(this.reason);
      else if (!this.last) this.caller.watch?.();
    }
    return this.#controller.signal;
  }

  // These three are getters so that a handler can destructure them.
  get error(): Call["error"] {
    return (type, data, message = type, options) => new OperationError("domain", message, { ...options, type, data });
  }

  get onConflict(): Call["onConflict"] {
    return (current) => void (this.readCurrent = current);
  }

  get committed(): Call["committed"] {
    return () => void (this.hasCommitted = true);
  }

  /** What the host's hooks are told. */
  get origin(): CallOrigin {
    return { operation: this.operation, peer: this.peer, request: this.request };
  }

  /** Waits for its last frame. */
  ended(): AnswerFrame | Promise<AnswerFrame> {
    return this.last ?? (this.#ended ??= Promise.withResolvers()).promise;
  }

  /** Sets the timer for its deadline. A call that ends without waiting for anything needs none. */
  startTimer(): void {
    if (this.last || this.#expiresAt === Infinity) return;
    // A timer may fire a little early, and the calls of a batch must agree on when their deadline has passed.
    this.#timer = setTimeout(
      () => this.isOver() || this.startTimer(),
      Math.max(this.#expiresAt - performance.now(), 1),
    );
  }

  /** Whether it has ended. This reads the clock, since a timer cannot fire while handlers keep the thread. */
  isOver(): boolean {
    if (this.#expiresAt !== Infinity && performance.now() >= this.#expiresAt) {
      this.cutShort(new OperationError("deadline_exceeded", `The deadline of ${this.step.deadline} ms passed`));
    }
    return this.last !== undefined;
  }

  /** Emits its last frame, unless it already has. */
  end(frame: AnswerFrame): void {
    if (this.last) return;
    const { error } = frame;
    if (error && this.operation.kind === "command" && INCONCLUSIVE.includes(error.code)) {
      // Callers that know nothing of `effect` go by `retryable`.
      if (this.mayHaveEffect) frame = { ...frame, error: toErrorObject({ ...error, retryable: false }) };
      else frame = { ...frame, meta: { effect: "none" } };
    }
    this.last = frame;
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.caller.emit?.(frame);
    this.#ended?.resolve(frame);
  }

  /** Ends it with an error now, and tells the handler. */
  cutShort(reason: OperationError): void {
    if (this.last) return;
    this.reason = reason;
    const message = reason.message + (this.mayHaveEffect ? OUTCOME_UNKNOWN : "");
    this.end(errorFrame(this.step.id, { code: reason.code, message }));
    this.#controller?.abort(reason);
  }

  /** Whether this is what a handler throws because its signal aborted. */
  wasCutShortBy(thrown: unknown): boolean {
    if (!this.reason || !(thrown instanceof Error)) return false;
    return thrown === this.reason || thrown.cause === this.reason || thrown.name === "AbortError";
  }

  /** Tells the host of a fault. */
  report(fault: unknown): void {
    Promise.try(this.#settings.onError, fault, this.origin).catch(console.error);
  }
}
