/** Where in the cache's indexes the matches of a selection are, and what was there before. */

import { mayTarget } from "../../cache/codec/shape.ts";
import type { Role } from "../../cache/columns.ts";
import type { AnyDocument } from "../../cache/document.ts";
import { byWrite, type Row } from "../../cache/row.ts";
import { SortedList } from "../../cache/sorted_list.ts";
import type { RowChange, StoredView } from "../../cache/stored_view.ts";
import { RecentList } from "./recent_list.ts";
import type { Condition, Query } from "./selection_query.ts";
import { sizeOf } from "./shard_log.ts";
import type { Postings, TypeIndex } from "../../cache/type_index.ts";
import { atOnce, eachInSteps, inSlices, type Steps } from "../../internal/slices.ts";

/** The rows of a list from one rank up to another. It holds until the next commit. */
export interface Span {
  readonly list: SortedList<Row>;
  readonly start: number;
  readonly end: number;
}

/** After this many changes a role's suspects are dropped, and all its keys are looked at when it is next asked about. */
const MAX_UNVETTED = 65_536;

/** More keys or values than this are not looked up one by one, since a pass through all the rows costs no more. */
const MAX_LISTED = 2048;

function spanOf(list: SortedList<Row>): Span {
  return { list, start: 0, end: list.size };
}

/** How many rows some spans hold. */
export function countRows(spans: readonly Span[]): number {
  return spans.reduce((count, { start, end }) => count + end - start, 0);
}

function rowsIn(spans: readonly Span[]): Row[] {
  const parts = spans.map(({ list, start, end }) => list.slice(start, end));
  return parts.length === 1 ? parts[0] : ([] as Row[]).concat(...parts);
}

function spanOfRows(rows: Iterable<Row>): Span {
  const list = new SortedList<Row>(byWrite);
  for (const row of [...new Set(rows)].sort(byWrite)) list.add(row);
  return spanOf(list);
}

function isLookedUp({ values }: Condition): boolean {
  return (values?.size ?? 0) <= MAX_LISTED;
}

/** Whether a role may point at a record of this type. */
export function isTarget({ name, schemaId }: AnyDocument, { targets }: Role): boolean {
  return mayTarget(targets, name) || targets.includes(schemaId);
}

/** What one server's selections read. */
export class SelectionIndex {
  /** For each change, the row that it replaced. Later pages of a selection see those rows still. */
  readonly #replaced: RecentList<Row | undefined>;
  /** The types that have been selected from. No other has a cursor that could want its replaced rows. */
  readonly #selected = new Set<AnyDocument>();
  /** For each role that has been asked about, the keys that may name a record outside its targets. */
  readonly #suspects = new Map<Role, { readonly keys: Set<string>; vettedAt: number }>();

  constructor(readonly stored: StoredView, readonly documents: readonly AnyDocument[], maxHistoryBytes: number) {
    this.#replaced = new RecentList(maxHistoryBytes);
  }

  /** The order of the latest change. */
  get now(): number {
    return this.stored.sequence;
  }

  /** Takes in a commit that the cache already shows. */
  apply(changes: readonly RowChange[]): void {
    for (const [role, { vettedAt }] of this.#suspects) {
      if (changes.length > MAX_LISTED || this.now - vettedAt > MAX_UNVETTED) this.#suspects.delete(role);
    }
    for (const { document, key, record, previous } of changes) {
      const replaced = this.#selected.has(document) ? previous : undefined;
      this.#replaced.push(replaced, sizeOf(key, replaced));
      for (const [role, { keys }] of this.#suspects) {
        keys.add(key);
        if (record && role.document === document) { for (const target of record.targetsIn(role)) keys.add(target); }
      }
    }
  }

  /** Whether a row had been written by a moment. */
  wasThere(row: Row, moment: number): boolean {
    return moment === this.now || row.order <= moment;
  }

  /** The rows that were live at a past moment and are not now, or undefined if that has been forgotten. */
  replacedSince(moment: number): Row[] | undefined {
    const replaced = this.#replaced.from(this.#replaced.end - (this.now - moment));
    return replaced?.filter((row): row is Row => row !== undefined && row.order <= moment);
  }

  /** Whether a reference in this role names a record of a type that the role does not declare. */
  hasStray(role: Role): boolean {
    return atOnce(this.#vet(role));
  }

  /**
   * Builds in slices the indexes that a query reads, and waits until they have taken in every commit. Without it the
   * query gets the same answer, but may hold the event loop meanwhile.
   */
  prepare({ documents, conditions, order, cites, cited }: Query): Promise<unknown> | undefined {
    const [indexes, roles] = [new Set<TypeIndex>(), [...cites?.roles ?? [], ...cited?.roles ?? []]];
    const planned = (document: AnyDocument): TypeIndex => {
      const index = this.stored.index(document);
      indexes.add(index);
      return index;
    };
    for (const document of documents) {
      this.#selected.add(document);
      planned(document).planSorted(order);
      for (const { column, values } of conditions.get(document)!) {
        if (!values) planned(document).planSorted(column);
        else if (values.size <= MAX_LISTED) planned(document).planPostings(column, true);
      }
    }
    for (const role of roles) planned(role.document).planPostings(role, true);
    const working = [...indexes].flatMap((index) => index.ready() ?? []);
    if (working.length + roles.length === 0) return undefined;
    return Promise.all(working).then(() => Promise.all(roles.map((role) => inSlices(this.#vet(role)))));
  }

  /** The fewest rows of a type that hold all its matches. */
  candidates(query: Query, document: AnyDocument): Span[] {
    const { keys, cites, conditions } = query;
    this.stored.checkCurrent(document);
    const index = this.stored.index(document);
    const offers = conditions.get(document)!.filter(isLookedUp).map((condition) => this.#passing(condition));
    if (keys && keys.size <= MAX_LISTED) {
      offers.push([spanOfRows(keys.values().map((key) => index.find(key)!).filter(Boolean))]);
    }
    if (cites) {
      const roles = cites.roles.filter((role) => role.document === document);
      const lists = roles.flatMap((role) => index.postings(role, true).list(cites.key) ?? []);
      offers.push(lists.length > 1 ? [spanOfRows(rowsIn(lists.map(spanOf)))] : lists.map(spanOf));
    }
    return offers.sort((a, b) => countRows(a) - countRows(b))[0] ?? [this.inOrder(query, document)];
  }

  /** Rows that hold all the matches of a type, in the order that the query follows or reverses. */
  inOrder({ order, conditions }: Query, document: AnyDocument): Span {
    const range = conditions.get(document)!.find(({ column, values }) => column === order && !values);
    return range ? this.#passing(range)[0] : spanOf(this.stored.index(document).sorted(order));
  }

  /** The candidates of every type, in a list that later commits leave as it is. */
  allCandidates(query: Query): Row[] {
    return rowsIn(query.documents.flatMap((document) => this.candidates(query, document)));
  }

  /** The rows whose types, keys and values match, in no order. References are not looked at. */
  matching(query: Query): Row[] {
    return this.allCandidates(query).filter(query.matches);
  }

  /** How many those are, if that can be told without looking at a row: under one condition or none. */
  count(query: Query): number | undefined {
    const { keys, conditions, documents } = query;
    const isExact = (keys?.size ?? 0) <= MAX_LISTED &&
      conditions.values().every((own) => own.length + Number(keys !== undefined) <= 1 && own.every(isLookedUp));
    return isExact ? countRows(documents.flatMap((document) => this.candidates(query, document))) : undefined;
  }

  /** Clears those of a role's suspects that are no strays, and says whether any is left. */
  *#vet(role: Role): Steps<boolean> {
    const postings = (): Postings => this.stored.index(role.document).postings(role, true);
    const suspects = this.#suspects.getOrInsertComputed(
      role,
      () => ({ keys: new Set(postings().keys() as Iterable<string>), vettedAt: 0 }),
    );
    suspects.vettedAt = this.now;
    yield* eachInSteps([...suspects.keys], (key) => {
      const holders = postings().has(key) ? this.documents.filter((document) => this.stored.find(document, key)) : [];
      if (holders.length === 0 || holders.some((holder) => isTarget(holder, role))) suspects.keys.delete(key);
    });
    return suspects.keys.size > 0;
  }

  #passing({ column, values, isBelow, isAbove }: Condition): Span[] {
    const index = this.stored.index(column.document);
    if (values) {
      const postings = index.postings(column, true);
      return [...values].flatMap((key) => postings.list(key) ?? []).map(spanOf);
    }
    const list = index.sorted(column);
    const start = list.rank((row) => !isBelow(row.keyIn(column)!));
    return [{ list, start, end: Math.max(start, list.rank((row) => isAbove(row.keyIn(column)!))) }];
  }
}
