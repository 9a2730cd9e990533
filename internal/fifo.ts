const MIN_SLOTS = 4;
/** A queue that has emptied keeps no more than this, so that a burst does not make an idle peer dear. */
const MAX_IDLE_SLOTS = 128;

/** A first-in, first-out queue. `Array#shift` copies the whole array once it is large; this is a ring, and does not. */
export class Fifo<T> {
  /** Its length is a power of two. */
  #slots: (T | undefined)[] = new Array(MIN_SLOTS);
  #head = 0;
  #length = 0;

  /** How many items wait. */
  get length(): number {
    return this.#length;
  }

  /** The oldest item, left in place. */
  get first(): T | undefined {
    return this.#slots[this.#head];
  }

  /** The item with `index` older ones before it. `index` must be below `length`. */
  at(index: number): T {
    return this.#slots[(this.#head + index) & (this.#slots.length - 1)]!;
  }

  /** Adds an item at the back. */
  push(item: T): void {
    if (this.#length === this.#slots.length) this.#grow();
    this.#slots[(this.#head + this.#length++) & (this.#slots.length - 1)] = item;
  }

  /** Removes and returns the oldest item. */
  shift(): T | undefined {
    if (this.#length === 0) return undefined;
    const item = this.#slots[this.#head];
    this.#slots[this.#head] = undefined;
    this.#head = (this.#head + 1) & (this.#slots.length - 1);
    if (--this.#length === 0 && this.#slots.length > MAX_IDLE_SLOTS) this.clear();
    return item;
  }

  /** Removes every item. */
  clear(): void {
    this.#slots = new Array(Math.min(this.#slots.length, MAX_IDLE_SLOTS));
    this.#head = this.#length = 0;
  }

  #grow(): void {
    const slots = new Array(2 * this.#length);
    for (let index = 0; index < this.#length; index++) slots[index] = this.at(index);
    this.#slots = slots;
    this.#head = 0;
  }
}
