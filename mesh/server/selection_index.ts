import type { Cache } from "../../cache/api.ts";
import type { AnyDocument, RawRecord } from "../../cache/document.ts";
import { rolesOf } from "../../cache/member_shapes.ts";
import { storedRecord, storedRecords } from "../../cache/stored_access.ts";
import { MAX_PAGE } from "../../contracts/messages/selection.ts";
import { RecentList } from "./recent_list.ts";
import type { Query } from "./selection_query.ts";
import { compareCodePoints, describeRecord, type Row, RowList } from "./selection_row.ts";
import { SelectionTable } from "./selection_table.ts";
import { type ServedChange, sizeOf } from "./shard_log.ts";

/** Lists that hold every match. If `isExact`, they hold nothing else. */
export interface Candidates {
  readonly lists: RowList[];
  readonly isExact: boolean;
}

/** More than a type can have records. */
const ORDERS_PER_TYPE = 2 ** 32;

/** How many live rows the lists hold. */
export function countRows(lists: readonly RowList[]): number {
  return lists.reduce((count, { size }) => count + size, 0);
}

/** A server's records in selection order. A type's table is built when it is first selected from. */
export class SelectionIndex {
  readonly #tables = new Map<AnyDocument, SelectionTable>();
  /** For types that have no table yet, the order of each record that has been written. */
  readonly #written = new Map<AnyDocument, Map<string, number>>();
  /** For each change, the row that it replaced. Later pages of a selection see those rows still. */
  readonly #replaced: RecentList<Row | undefined>;
  readonly #typesBySchemaId: readonly AnyDocument[];

  constructor(readonly cache: Cache, maxHistoryBytes: number) {
    this.#replaced = new RecentList(maxHistoryBytes);
    this.#typesBySchemaId = cache.documents.toSorted((a, b) => compareCodePoints(a.schemaId, b.schemaId));
  }

  /** How many changes there have been. It is the order of the latest row. */
  get now(): number {
    return this.#replaced.end;
  }

  /** Takes in a commit that the cache already shows. */
  apply(changes: readonly ServedChange[]): void {
    for (const { document, key, record } of changes) {
      const order = this.now + 1;
      const table = this.#tables.get(document);
      const replaced = table?.remove(key);
      this.#replaced.push(replaced, sizeOf(key, replaced?.record));
      if (table) {
        const row = record && toRow(document, storedRecord(this.cache, document, key)!, order);
        if (row) table.add(row);
        for (const each of [replaced, row]) if (each) this.#checkTargetsOf(each);
      } else if (record) this.#written.getOrInsertComputed(document, () => new Map()).set(key, order);
      else this.#written.get(document)?.delete(key);
      for (const [citer, { byTarget }] of this.#tables) {
        byTarget.forEach((_, role) => this.#checkTarget(citer, role, key));
      }
    }
  }

  /** The rows that were live at a past moment and are not now, or undefined if that has been forgotten. */
  replacedSince(moment: number): Row[] | undefined {
    return this.#replaced.from(moment)?.filter((row) => row !== undefined && row.order <= moment) as Row[] | undefined;
  }

  /** The table of a type. */
  table(document: AnyDocument): SelectionTable {
    return this.#tables.get(document) ?? this.#build(document);
  }

  /** Whether a record of this type has the key. */
  has(document: AnyDocument, key: string): boolean {
    return storedRecord(this.cache, document, key) !== undefined;
  }

  /** For each type, the smallest of the sets of lists that the query's conditions offer. */
  candidates(query: Query): Candidates {
    const { keys, cites, conditions } = query;
    const lists = query.documents.flatMap((document) => {
      const table = this.table(document);
      const offers = conditions.get(document)!.map(({ position, values, isBelow, isAbove }) => {
        const postings = table.byText[position];
        if (!values) return postings.listsWithin(isBelow, isAbove);
        return postings.listsOf([...values].filter((text) => !isBelow(text) && !isAbove(text)));
      });
      if (keys) offers.push([listOf([...keys].flatMap((key) => table.byKey.get(key) ?? []))]);
      if (cites) {
        const citing = cites.roles.filter((role) => role.document === document)
          .flatMap(({ position }) => table.byTarget[position].listsOf([cites.key]));
        offers.push(citing.length > 1 ? [listOf([...new Set(liveRows(citing))])] : citing);
      }
      return offers.sort((a, b) => countRows(a) - countRows(b))[0] ?? [table.all];
    });
    return { lists, isExact: query.conditionCount + Number(keys !== undefined) + Number(cites !== undefined) <= 1 };
  }

  /** Lists that hold the matches, for taking a few at a time when it is known that there are `matched`. */
  listsToPage(query: Query, matched: number): RowList[] {
    const whole = query.documents.map((document) => this.table(document).all);
    // A range or a list of keys is gathered anew for each page. If it holds many of the rows, scanning is cheaper.
    const isGathered = query.keys || [...query.conditions.values()].flat().some(({ values }) => !values);
    return isGathered && MAX_PAGE * countRows(whole) < matched ** 2 ? whole : this.candidates(query).lists;
  }

  /** The rows whose types, keys and values match, in no order. References are not looked at. */
  matching(query: Query): Row[] {
    return liveRows(this.candidates(query).lists).filter(query.matches);
  }

  #build(document: AnyDocument): SelectionTable {
    const written = this.#written.get(document);
    this.#written.delete(document);
    const types = this.#typesBySchemaId;
    let order = (types.indexOf(document) - types.length) * ORDERS_PER_TYPE;
    const byOrigin = Map.groupBy(storedRecords(this.cache, document), ({ key }) => written?.has(key) ?? false);
    const rows = [
      ...(byOrigin.get(false) ?? []).sort((a, b) => compareCodePoints(a.key, b.key))
        .map((record) => toRow(document, record, order++)),
      ...(byOrigin.get(true) ?? []).map((record) => toRow(document, record, written!.get(record.key)!))
        .sort((a, b) => a.order - b.order),
    ];
    const table = new SelectionTable(document);
    for (const row of rows) table.add(row);
    this.#tables.set(document, table);
    table.byTarget.forEach(({ lists }, role) => lists.forEach((_, key) => this.#checkTarget(document, role, key)));
    return table;
  }

  #checkTargetsOf({ document, references }: Row): void {
    references.forEach((held, role) => held!.forEach(({ key }) => this.#checkTarget(document, role, key)));
  }

  #checkTarget(citer: AnyDocument, role: number, key: string): void {
    const { byTarget, strays } = this.table(citer);
    const holders = byTarget[role].lists.has(key) ? this.cache.documents.filter((each) => this.has(each, key)) : [];
    const { targets } = rolesOf(citer)[role];
    if (holders.length > 0 && !holders.some((holder) => isTarget(holder, targets))) strays[role].add(key);
    else strays[role].delete(key);
  }
}

/** Whether a reference with these declared targets may point at a record of this type. */
export function isTarget({ name, schemaId }: AnyDocument, targets: readonly string[]): boolean {
  return targets.includes(name) || targets.includes(schemaId);
}

/** The live rows of some lists. */
export function liveRows(lists: readonly RowList[]): Row[] {
  const live: Row[] = [];
  for (const { rows } of lists) for (const row of rows) if (row.isLive) live.push(row);
  return live;
}

/** A list of rows that are in no order. */
export function listOf(rows: Row[]): RowList {
  return new RowList(rows.sort((a, b) => a.order - b.order));
}

function toRow(document: AnyDocument, stored: RawRecord, order: number): Row {
  const { key, record, texts, references } = describeRecord(document, stored);
  return { document, key, record, texts, references, order, isLive: true };
}
