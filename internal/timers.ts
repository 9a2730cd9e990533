import { abortable } from "./wait.ts";

/** Timers fire at once when given more than this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** The nearest wait to `ms` that a timer can be given. */
export function timerDelay(ms: number): number {
  return Math.min(Math.max(Math.ceil(ms), 0), MAX_TIMER_MS);
}

/** Resolves after `ms`, unless `signal` aborts first; then it rejects with the signal's reason. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout>;
  return abortable(signal, (resolve) => timer = setTimeout(resolve, timerDelay(ms)), () => clearTimeout(timer));
}

/** The wait before retry number `attempt`, counted from 1: `firstMs`, doubling up to `maxMs`. Callers add jitter. */
export function backoffMs(attempt: number, firstMs: number, maxMs: number): number {
  return Math.min(firstMs * 2 ** Math.min(Math.max(attempt, 1) - 1, 31), maxMs);
}

/** Calls `task` once `ms` have passed, unless the function that it returns is called first. */
export function after(ms: number, task: () => void): () => void {
  const timer = setTimeout(task, timerDelay(ms));
  return () => clearTimeout(timer);
}
