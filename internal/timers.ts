import { abortable } from "./wait.ts";

/** Timers fire at once when given more than this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Resolves after `ms`, unless `signal` aborts first; then it rejects with the signal's reason. */
export function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout>;
  return abortable(
    signal,
    (resolve) => timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS)),
    () => clearTimeout(timer),
  );
}
