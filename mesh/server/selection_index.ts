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

/** The rows of a list from one rank up to another. It holds until the next commit. */
export interface Span {
  readonly list: SortedList<Row>;
  readonly start: number;
  readonly end: number;
}

/** Past this many, a role's suspects are dropped, and all its keys are looked at when it is next asked about. */
const MAX_SUSPECTS = 65_536;

/** All of a list. */
export function spanOf(list: SortedList<Row>): Span {
  return { list, start: 0, end: list.size };
}

/** How many rows some spans hold. */
export function countRows(spans: readonly Span[]): number {
  return spans.reduce((count, { start, end }) => count + end - start, 0);
}

/** The rows that some spans hold. */
export function rowsIn(spans: readonly Span[]): Row[] {
  const parts = spans.map(({ list, start, end }) => list.slice(start, end));
  return parts.length === 1 ? parts[0] : parts.flat();
}

function spanOfRows(rows: Iterable<Row>): Span {
  const list = new SortedList<Row>(byWrite);
  for (const row of [...new Set(rows)].sort(byWrite)) list.add(row);
  return spanOf(list);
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
  readonly #suspects = new Map<Role, Set<string>>();

  constructor(readonly stored: StoredView, readonly documents: readonly AnyDocument[], maxHistoryBytes: number) {
    this.#replaced = new RecentList(maxHistoryBytes);
  }

  /** The order of the latest change. */
  get now(): number {
    return this.stored.sequence;
  }

  /** Takes in a commit that the cache already shows. */
  apply(changes: readonly RowChange[]): void {
    for (const { document, key, record, previous } of changes) {
      const replaced = this.#selected.has(document) ? previous : undefined;
      this.#replaced.push(replaced, sizeOf(key, replaced));
      for (const [role, suspects] of this.#suspects) {
        if (record && role.document === document) { for (const target of record.targetsIn(role)) suspects.add(target); }
        if (suspects.add(key).size > MAX_SUSPECTS) this.#suspects.delete(role);
      }
    }
  }

  /** The rows that were live at a past moment and are not now, or undefined if that has been forgotten. */
  replacedSince(moment: number): Row[] | undefined {
    const replaced = this.#replaced.from(this.#replaced.end - (this.now - moment));
    return replaced?.filter((row): row is Row => row !== undefined && row.order <= moment);
  }

  /** Whether a reference in this role names a record of a type that the role does not declare. */
  hasStray(role: Role): boolean {
    const postings = this.stored.index(role.document).postings(role, true);
    const strays = [...this.#suspects.get(role) ?? postings.keys() as Iterable<string>].filter((key) => {
      const holders = postings.list(key) ? this.documents.filter((document) => this.stored.find(document, key)) : [];
      return holders.length > 0 && !holders.some((holder) => isTarget(holder, role));
    });
    this.#suspects.set(role, new Set(strays));
    return strays.length > 0;
  }

  /** The fewest rows of a type that hold all its matches. With one condition or none, they hold nothing else. */
  candidates({ keys, cites, conditions }: Query, document: AnyDocument): Span[] {
    this.stored.closed.throwIfAborted();
    const index = this.stored.index(document);
    this.#selected.add(document);
    const offers = conditions.get(document)!.map((condition) => this.#passing(condition));
    if (keys) offers.push([spanOfRows(keys.values().map((key) => index.find(key)!).filter(Boolean))]);
    if (cites) {
      const roles = cites.roles.filter((role) => role.document === document);
      offers.push([spanOfRows(roles.flatMap((role) => index.postings(role, true).get(cites.key)))]);
    }
    return offers.sort((a, b) => countRows(a) - countRows(b))[0] ?? [spanOf(index.sorted())];
  }

  /** The rows whose types, keys and values match, in no order. References are not looked at. */
  matching(query: Query): Row[] {
    return rowsIn(query.documents.flatMap((document) => this.candidates(query, document))).filter(query.matches);
  }

  /** How many those are. Under one condition or none, it looks at no row. */
  count(query: Query): number {
    const isSimple = query.conditions.values().every(({ length }) => length + Number(query.keys !== undefined) <= 1);
    return isSimple
      ? countRows(query.documents.flatMap((document) => this.candidates(query, document)))
      : this.matching(query).length;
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
