/** The listeners to one kind of event. One that throws or rejects is reported, and the others still hear. */
export class Listeners<Event> {
  readonly #entries = new Set<{ readonly listener: (event: Event) => unknown }>();
  readonly #pending: Event[] = [];

  constructor(readonly onError: (error: unknown) => void = console.error) {}

  /** How many are listening. */
  get size(): number {
    return this.#entries.size;
  }

  /** Tells a listener of every later event, until the result is disposed. */
  add(listener: (event: Event) => unknown): Disposable {
    const entry = { listener };
    this.#entries.add(entry);
    return { [Symbol.dispose]: () => void this.#entries.delete(entry) };
  }

  /** Tells every listener. An event that a listener causes waits its turn, so that all hear them in one order. */
  emit(event: Event): void {
    if (this.#entries.size === 0 || this.#pending.push(event) > 1) return;
    try {
      for (const next of this.#pending) {
        for (const entry of [...this.#entries]) if (this.#entries.has(entry)) this.#tell(entry.listener, next);
      }
    } finally {
      this.#pending.length = 0;
    }
  }

  #tell(listener: (event: Event) => unknown, event: Event): void {
    try {
      const result = listener(event);
      if (result instanceof Promise) result.catch(this.onError);
    } catch (error) {
      this.onError(error);
    }
  }
}
