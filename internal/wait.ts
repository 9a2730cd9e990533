/** A promise that `start` settles, unless `signal` aborts first; then `onAbort` runs and it rejects with the reason. */
export function abortable<T>(
  signal: AbortSignal | undefined,
  start: (resolve: (value: T) => void, reject: (error: unknown) => void) => void,
  onAbort?: () => void,
): Promise<T> {
  if (!signal) return new Promise(start);
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => {
      reject(signal.reason);
      onAbort?.();
    };
    const unlistenAnd = <V>(settle: (outcome: V) => void) => (outcome: V): void => {
      signal.removeEventListener("abort", abort);
      settle(outcome);
    };
    signal.addEventListener("abort", abort, { once: true });
    start(unlistenAnd(resolve), unlistenAnd(reject));
  });
}

/** Lets any number of loops sleep until something may have changed. */
export class Wakeup {
  #next: PromiseWithResolvers<void> | undefined;

  /** Resolves at the next `notify`. */
  wait(): Promise<void> {
    return (this.#next ??= Promise.withResolvers()).promise;
  }

  /** Wakes every sleeper. */
  notify(): void {
    this.#next?.resolve();
    this.#next = undefined;
  }
}
