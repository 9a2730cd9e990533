/** How long a call may wait. */

import { RequestTimeoutError } from "../error/request.ts";
import { abortable } from "../internal/wait.ts";

/** Options of a request. */
export interface RequestOptions {
  /** Gives up the wait. */
  readonly signal?: AbortSignal;
  /** How long the whole call may take, reconnecting included. By default it is the client's `timeoutMs`. */
  readonly timeoutMs?: number;
}

/** The end of a call's time, which all of its steps share. */
export interface Deadline {
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs: number;
  /** On the clock of `performance.now`. */
  readonly dueAt: number;
  /** Higher for a call that began later. */
  readonly order: number;
}

let started = 0;

/** Starts the clock. It throws if the timeout is unusable or the signal has aborted. */
export function startDeadline(timeoutMs: number, signal?: AbortSignal): Deadline {
  if (!(timeoutMs > 0)) throw new RangeError(`Cannot wait for timeoutMs (${timeoutMs}): it must be above 0`);
  signal?.throwIfAborted();
  return { signal, timeoutMs, dueAt: performance.now() + timeoutMs, order: ++started };
}

/** The delay to give a timer. One that is given more than this maximum fires at once. */
export function delayUntil(dueAt: number): number {
  return Math.min(Math.max(Math.ceil(dueAt - performance.now()), 0), 2 ** 31 - 1);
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
      if (dueAt < Infinity) timer = setTimeout(() => reject(timedOut()), delayUntil(dueAt));
    });
  } finally {
    clearTimeout(timer);
  }
}
