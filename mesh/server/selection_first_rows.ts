import type { Place, Row } from "../../cache/row.ts";
import { judge } from "./peer_copy.ts";
import type { ReadContext } from "./reads.ts";
import { countRows, type SelectionIndex, type Span } from "./selection_index.ts";
import type { Query } from "./selection_query.ts";

/** How many rows of a span are copied out at a time. */
const STRIDE = 256;

/** Keeps the first `count` matches of a query that follow a place, out of all the rows that it is shown. */
export class FirstRows {
  #kept: Row[] = [];
  /** The last of `count` rows. No row after it is wanted. */
  #limit: Row | undefined;

  constructor(
    readonly query: Query,
    readonly count: number,
    readonly after?: Place,
    readonly isMatch: (row: Row) => boolean = query.matches,
  ) {}

  /** What it has kept, in order. */
  get rows(): Row[] {
    this.#trim();
    return this.#kept;
  }

  /** Shows it rows that are in no order. */
  add(rows: readonly Row[]): this {
    const { after, query: { compare } } = this;
    for (const row of rows) {
      if (this.#isTooLate(row) || !this.isMatch(row) || (after && compare(row, after) <= 0)) continue;
      if (this.#kept.push(row) >= 2 * this.count) this.#trim();
    }
    return this;
  }

  /** Shows it as few of the index's rows as it takes. */
  search(index: SelectionIndex): this {
    const { query } = this;
    for (const document of query.documents) {
      const spans = index.candidates(query, document);
      if (spans.every(({ list }) => list.compare === query.ascending)) {
        for (const span of spans) this.#walk(span, Infinity);
        continue;
      }
      // Where many of the rows are candidates, a walk through all of them is likely to meet enough matches sooner.
      const [whole, size] = [index.inOrder(query, document), countRows(spans)];
      if (this.count * countRows([whole]) < size ** 2 && this.#walk(whole, size)) continue;
      for (const { list, start, end } of spans) this.add(list.slice(start, end));
    }
    return this;
  }

  /** Reads a span that is in order until it has nothing more to offer. After `maxSteps` it gives up, keeping nothing. */
  #walk({ list, start, end }: Span, maxSteps: number): boolean {
    const { after, count, query: { ascending, selection: { descending } } } = this;
    if (after && descending) end = Math.min(end, list.rank((row) => ascending(row, after) >= 0));
    else if (after) start = Math.max(start, list.rank((row) => ascending(row, after) > 0));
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
    return this.#limit !== undefined && this.query.compare(row, this.#limit) > 0;
  }

  #trim(): void {
    this.#kept = this.#kept.sort(this.query.compare).slice(0, this.count);
    this.#limit = this.#kept[this.count - 1];
  }
}

/** Those of some rows that the peer may read. */
export async function readableRows(context: ReadContext, rows: Row[]): Promise<Row[]> {
  if (context.access.seesAll) return rows;
  const readable: Row[] = [];
  await judge(context, rows, (row) => row, (row, mayRead) => mayRead && readable.push(row));
  return readable;
}

/**
 * The first `count` matches after a place that the peer may read, as they were at a moment; or undefined if that moment
 * has been forgotten. It looks only at the rows near that place, and at those that the peer may not read.
 */
export async function readableAfter(
  context: ReadContext,
  query: Query,
  { moment, after, count }: { moment: number; after: Place | undefined; count: number },
  isWanted?: (row: Row) => boolean,
): Promise<Row[] | undefined> {
  const { state: { index }, share } = context;
  const isMatch = (row: Row): boolean => query.matches(row) && index.wasThere(row, moment) && (isWanted?.(row) ?? true);
  const rows: Row[] = [];
  for (let wanted = count;; wanted = Math.min(2 * wanted, STRIDE)) {
    await index.prepare(query);
    const next = await share.step(() => {
      const replaced = index.replacedSince(moment)?.filter(isMatch);
      return replaced && new FirstRows(query, wanted, after, isMatch).add(replaced).search(index).rows;
    });
    if (!next) return undefined;
    rows.push(...await readableRows(context, next));
    if (rows.length >= count || next.length < wanted) return rows.slice(0, count);
    after = next.at(-1);
  }
}
