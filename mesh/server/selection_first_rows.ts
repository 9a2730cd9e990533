import { byWrite, type Place, type Row } from "../../cache/row.ts";
import { countRows, type SelectionIndex, type Span, spanOf } from "./selection_index.ts";
import type { Query } from "./selection_query.ts";

/** How many rows of a span are copied out at a time. */
const STRIDE = 256;

/** Keeps the first `count` matches of a query that follow a place, out of all the rows that it is shown. */
export class FirstRows {
  #kept: Row[] = [];
  /** The last of `count` rows. No row after it is wanted. */
  #limit: Row | undefined;
  readonly #compare: (a: Place, b: Place) => number;
  /** A page, and one row more to tell whether there is another. */
  readonly count: number;

  constructor(readonly query: Query, readonly after?: Place, readonly isMatch: (row: Row) => boolean = query.matches) {
    this.count = query.limit + 1;
    this.#compare = query.selection.descending ? (a, b) => byWrite(b, a) : byWrite;
  }

  /** What it has kept, in order. */
  get rows(): Row[] {
    this.#trim();
    return this.#kept;
  }

  /** Shows it rows that are in no order. */
  add(rows: readonly Row[]): this {
    for (const row of rows) {
      if (this.#isTooLate(row) || (this.after && this.#compare(row, this.after) <= 0) || !this.isMatch(row)) continue;
      if (this.#kept.push(row) >= 2 * this.count) this.#trim();
    }
    return this;
  }

  /** Shows it as few of the index's rows as it takes. */
  search(index: SelectionIndex): this {
    for (const document of this.query.documents) {
      const spans = index.candidates(this.query, document);
      if (spans.every(({ list }) => list.compare === byWrite)) {
        for (const span of spans) this.#walk(span, Infinity);
        continue;
      }
      // Where a range holds many of the rows, a walk through all of them is likely to meet enough matches sooner.
      const [whole, size] = [spanOf(index.stored.index(document).sorted()), countRows(spans)];
      if (this.count * countRows([whole]) < size ** 2 && this.#walk(whole, size)) continue;
      for (const { list, start, end } of spans) this.add(list.slice(start, end));
    }
    return this;
  }

  /** Reads a span that is in order until it has nothing more to offer. After `maxSteps` it gives up, keeping nothing. */
  #walk({ list, start, end }: Span, maxSteps: number): boolean {
    const { after, count, query: { selection: { descending } } } = this;
    if (after && descending) end = Math.min(end, list.rank((row) => this.#compare(row, after) <= 0));
    else if (after) start = Math.max(start, list.rank((row) => this.#compare(row, after) > 0));
    const found: Row[] = [];
    walking: for (let steps = 0; start + steps < end; steps += STRIDE) {
      if (steps > maxSteps) return false;
      const rows = descending
        ? list.slice(Math.max(start, end - steps - STRIDE), end - steps).reverse()
        : list.slice(start + steps, Math.min(end, start + steps + STRIDE));
      for (const row of rows) if (this.#isTooLate(row) || this.isMatch(row) && found.push(row) === count) break walking;
    }
    for (const row of found) this.#kept.push(row);
    if (this.#kept.length >= 2 * count) this.#trim();
    return true;
  }

  #isTooLate(row: Row): boolean {
    return this.#limit !== undefined && this.#compare(row, this.#limit) > 0;
  }

  #trim(): void {
    this.#kept = this.#kept.sort(this.#compare).slice(0, this.count);
    this.#limit = this.#kept[this.count - 1];
  }
}
