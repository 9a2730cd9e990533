/** How long a call may wait. */

import { RequestTimeoutError } from "../error/request.ts";
import { is, type Rules } from "../internal/options.ts";
import { timerDelay } from "../internal/timers.ts";
import { abortable } from "../internal/wait.ts";

/** Options of a request. */
export interface RequestOptions {
  /** Gives up the wait. */
  readonly signal?: AbortSignal;
  /** How long the whole call may take, reconnecting included. By default it is the client's `timeoutMs`. */
  readonly timeoutMs?: number;
}

/** The rules of {@linkcode RequestOptions}. */
export const REQUEST_RULES: Rules<RequestOptions> = { signal: is.signal, timeoutMs: is.timeout };

/** The end of a call's time, which all of its steps share. */
export interface Deadline {
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs: number;
  /** On the clock of `performance.now`. */
  readonly dueAt: number;
  /** Higher for a call that began later. */
  readonly order: number;
  /** Set if it bounds silence: it moves on for as long as records arrive. */
  readonly isSliding?: boolean;
}

let started = 0;

/** Starts the clock. It throws if the signal has aborted. */
export function startDeadline(timeoutMs: number, signal?: AbortSignal): Deadline {
  signal?.throwIfAborted();
  return { signal, timeoutMs, dueAt: performance.now() + timeoutMs, order: ++started };
}

/** The deadline of a snapshot that may be of any size. */
export function slidingDeadline(timeoutMs: number, signal: AbortSignal): Deadline {
  return { ...startDeadline(timeoutMs, signal), isSliding: true };
}

/** Waits for `work`, but no longer than the deadline. */
export async function beforeDeadline<T>(
  { signal, timeoutMs, dueAt }: Deadline,
  work: Promise<T>,
  timedOut: () => unknown = () => new RequestTimeoutError(timeoutMs),
): Promise<T> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    return await abortable<T>(signal, (resolve, reject) => {
      work.then(resolve, reject);
      if (dueAt < Infinity) timer = setTimeout(() => reject(timedOut()), timerDelay(dueAt - performance.now()));
    });
  } finally {
    clearTimeout(timer);
  }
}
