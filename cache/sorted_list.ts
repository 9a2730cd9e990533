/** A longer chunk is halved, so that no change moves more items than this. */
const MAX_CHUNK = 512;

/** The first position in a sorted array at which `isPast` holds, or its length. */
function firstWhere<T>(items: readonly T[], isPast: (item: T) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Items that are kept in order as they come and go. No two may compare as equal. */
export class SortedList<T> {
  /** None is empty. */
  #chunks: T[][] = [];
  size = 0;

  constructor(readonly compare: (a: T, b: T) => number) {}

  add(item: T): this {
    const last = this.#chunks.at(-1);
    this.size++;
    if (!last) this.#chunks = [[item]];
    else if (this.compare(last[last.length - 1], item) < 0) {
      if (last.length < MAX_CHUNK) last.push(item);
      else this.#chunks.push([item]);
    } else {
      const [index, offset] = this.#find((other) => this.compare(other, item) >= 0);
      const chunk = this.#chunks[index];
      chunk.splice(offset, 0, item);
      if (chunk.length > MAX_CHUNK) this.#chunks.splice(index + 1, 0, chunk.splice(MAX_CHUNK / 2));
    }
    return this;
  }

  delete(item: T): void {
    const [index, offset] = this.#find((other) => this.compare(other, item) >= 0);
    const [chunk, next] = [this.#chunks[index], this.#chunks[index + 1]];
    if (chunk?.[offset] !== item) return;
    chunk.splice(offset, 1);
    this.size--;
    if (chunk.length === 0) this.#chunks.splice(index, 1);
    else if (next && chunk.length + next.length < MAX_CHUNK / 2) this.#chunks.splice(index, 2, chunk.concat(next));
  }

  /** How many items come before the first for which `isPast` holds. It must hold for all that follow that one. */
  rank(isPast: (item: T) => boolean): number {
    let [index, rank] = this.#find(isPast);
    while (index > 0) rank += this.#chunks[--index].length;
    return rank;
  }

  /** The items from one rank up to another. */
  slice(start = 0, end: number = this.size): T[] {
    const parts: T[][] = [];
    for (const chunk of this.#chunks) {
      if (end <= 0) break;
      if (start < chunk.length) parts.push(chunk.slice(Math.max(start, 0), end));
      start -= chunk.length;
      end -= chunk.length;
    }
    return parts.length === 1 ? parts[0] : ([] as T[]).concat(...parts);
  }

  #find(isPast: (item: T) => boolean): [chunk: number, offset: number] {
    const index = firstWhere(this.#chunks, (chunk) => isPast(chunk[chunk.length - 1]));
    return [index, firstWhere(this.#chunks[index] ?? [], isPast)];
  }
}
