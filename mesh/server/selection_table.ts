import type { AnyDocument } from "../../cache/document.ts";
import { indexesOf } from "../../cache/index_values.ts";
import { rolesOf } from "../../cache/member_shapes.ts";
import { compareDecimals } from "../../cache/exact_decimal.ts";
import { firstWhere, type Row, RowList } from "./selection_row.ts";

/** The rows that have each text of one index, or that point at each key in one role. */
export class Postings {
  readonly lists = new Map<string, RowList>();
  /** The texts in numeric order, once a range has been asked for. Some may have no rows any more. */
  #sorted: string[] | undefined;
  /** Texts that are new since then. They are merged in by the next range, so that a write never moves the array. */
  #unsorted: string[] = [];

  add(text: string, row: Row): void {
    const list = this.lists.get(text);
    if (list) return list.add(row);
    this.lists.set(text, new RowList([row]));
    if (this.#sorted && this.#unsorted.push(text) + this.#sorted.length > 2 * this.lists.size + 1024) {
      this.#sorted = undefined;
    }
  }

  noteDeath(text: string): void {
    const list = this.lists.get(text)!;
    list.noteDeath();
    if (list.size === 0) this.lists.delete(text);
  }

  /** The lists of these texts. */
  listsOf(texts: Iterable<string>): RowList[] {
    const lists: RowList[] = [];
    for (const text of texts) {
      const list = this.lists.get(text);
      if (list) lists.push(list);
    }
    return lists;
  }

  /** The lists of the numbers that are neither below a range nor above it. */
  listsWithin(isBelow: (text: string) => boolean, isAbove: (text: string) => boolean): RowList[] {
    const sorted = this.#sortedTexts();
    return this.listsOf(sorted.slice(firstWhere(sorted, (text) => !isBelow(text)), firstWhere(sorted, isAbove)));
  }

  #sortedTexts(): string[] {
    const unsorted = this.#unsorted;
    this.#unsorted = [];
    if (!this.#sorted || unsorted.length > 256) return this.#sorted = [...this.lists.keys()].sort(compareDecimals);
    for (const text of unsorted) {
      const position = firstWhere(this.#sorted, (other) => compareDecimals(other, text) >= 0);
      if (this.#sorted[position] !== text) this.#sorted.splice(position, 0, text);
    }
    return this.#sorted;
  }
}

/** The rows of one type, by key, by index text and by what they point at. */
export class SelectionTable {
  readonly byKey = new Map<string, Row>();
  readonly all = new RowList();
  /** One for each of `indexesOf(document)`. */
  readonly byText: readonly Postings[];
  /** One for each of `rolesOf(document)`. */
  readonly byTarget: readonly Postings[];
  /** For each role, the keys that it names and that only records outside its targets hold. */
  readonly strays: readonly Set<string>[];

  constructor(document: AnyDocument) {
    this.byText = indexesOf(document).map(() => new Postings());
    this.byTarget = rolesOf(document).map(() => new Postings());
    this.strays = rolesOf(document).map(() => new Set());
  }

  /** Adds a row that follows all the others. */
  add(row: Row): void {
    this.byKey.set(row.key, row);
    this.all.add(row);
    this.#eachPosting(row, (postings, text) => postings.add(text, row));
  }

  /** Removes the row under a key, and gives it. */
  remove(key: string): Row | undefined {
    const row = this.byKey.get(key);
    if (!row) return undefined;
    row.isLive = false;
    this.byKey.delete(key);
    this.all.noteDeath();
    this.#eachPosting(row, (postings, text) => postings.noteDeath(text));
    return row;
  }

  #eachPosting({ texts, references }: Row, visit: (postings: Postings, text: string) => void): void {
    texts.forEach((text, index) => text !== undefined && visit(this.byText[index], text));
    references.forEach((held, role) => {
      for (const key of new Set(held!.map(({ key }) => key))) visit(this.byTarget[role], key);
    });
  }
}
