import { Fifo } from "../../internal/fifo.ts";

/** A list that forgets its oldest items to stay within a size. Positions count from the first item ever added. */
export class RecentList<T> {
  readonly #items = new Fifo<T>();
  readonly #sizes = new Fifo<number>();
  #bytes = 0;
  /** The position of the oldest item that is kept. */
  start = 0;
  /** The position that the next item will have. */
  end = 0;

  constructor(readonly maxBytes: number) {}

  /** Adds an item of this size. */
  push(item: T, bytes: number): void {
    this.#items.push(item);
    this.#sizes.push(bytes);
    this.end++;
    for (this.#bytes += bytes; this.#bytes > this.maxBytes; this.start++) {
      this.#bytes -= this.#sizes.shift()!;
      this.#items.shift();
    }
  }

  /** Up to `limit` items from a position on, or undefined if it has been forgotten or not reached. */
  from(position: number, limit = Infinity): T[] | undefined {
    if (position < this.start || position > this.end) return undefined;
    const length = Math.min(limit, this.end - position);
    return Array.from({ length }, (_, index) => this.#items.at(position - this.start + index));
  }
}
