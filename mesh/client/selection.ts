/** A typed query, and the selection that it becomes. */

import type { IndexValue } from "../../cache/api.ts";
import { type AnyDocument, checkDocument, type DocumentRecord } from "../../cache/document.ts";
import { namesOfNumber } from "../../cache/enum_names.ts";
import { labelsOf, memberText } from "../../cache/index_values.ts";
import { checkOptions, checkValue, invalidOption, is, rule, type Rules } from "../../internal/options.ts";
import { quoted } from "../../internal/printable.ts";
import {
  type FieldPredicate,
  MAX_PAGE,
  type Selection,
  type SelectionEdge,
} from "../../contracts/messages/selection.ts";
import { REQUEST_RULES, type RequestOptions } from "../deadline.ts";
import { requestIds } from "../wire_documents.ts";
import { type Cell, cellsOf, columnsOf } from "../../cache/columns.ts";
import { byValue } from "../../cache/row.ts";
import type { CultNetMessage } from "../../contracts/message.ts";

/** Bounds on a numeric index. A string is a decimal number. */
export type NumberRange = { readonly [Op in "lt" | "le" | "ge" | "gt"]?: number | bigint | string };

/** Which records of a type are wanted. Every condition must hold. */
export interface RecordFilter {
  /** Only the records under these keys. */
  readonly keys?: readonly string[];
  /** For each index alias: the value that it must have, a list of which it must have one, or a range. */
  readonly where?: Readonly<Record<string, IndexValue | readonly IndexValue[] | NumberRange>>;
}

/** Options of `Client.select`. */
export interface SelectOptions extends RecordFilter, RequestOptions {
  /** Only the records that point at this one, in this role or in any. */
  readonly cites?: { readonly document: AnyDocument; readonly key: string; readonly role?: string };
  /** Only the records that something points at in this role; or with `exists: false`, that nothing does. */
  readonly cited?: { readonly role: string; readonly exists?: boolean };
  /**
   * Gives the latest write first, or under `orderBy` the greatest value.
   *
   * @default {false}
   */
  readonly descending?: boolean;
  /**
   * The most records in the page. More than 200 counts as 200.
   *
   * @default {200}
   */
  readonly limit?: number;
  /** The `next` of the page before, which was selected with the same conditions. */
  readonly cursor?: string;
}

/** Options of `Client.select` for pages in the order of an index. */
export interface OrderedSelectOptions extends SelectOptions {
  /** The alias of the index. Records with the same value go by key, and those with none are left out. */
  readonly orderBy: string;
}

/** A `Set`, a `Date` or any other instance has no entries of its own, so it would pass as no condition at all. */
const PLAIN = rule(
  "a plain object",
  (value) => is.object.accepts(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value)),
);
const RANGE_RULES: Rules<NumberRange> = { lt: is.anything, le: is.anything, ge: is.anything, gt: is.anything };

/** The rules of {@linkcode RecordFilter}. */
export const FILTER_RULES: Rules<RecordFilter> = { keys: is.list(is.string), where: PLAIN };

/** The rules of {@linkcode SelectOptions}. */
export const SELECT_RULES: Rules<OrderedSelectOptions> = {
  orderBy: is.text,
  ...FILTER_RULES,
  cites: PLAIN,
  cited: PLAIN,
  descending: is.boolean,
  limit: rule(is.count.must, (value) => value === Infinity || is.count.accepts(value)),
  cursor: is.string,
  ...REQUEST_RULES,
};

/** One page of a selection. */
export interface Page<T> {
  /** The records, in order. */
  readonly records: DocumentRecord<T>[];
  /** How many records match, on all pages. */
  readonly matched: number;
  /** The shard's log position, which all pages of one selection reflect. */
  readonly asOf: number;
  /** The cursor of the next page, or undefined on the last. */
  readonly next: string | undefined;
  /** The references that made these records match `cites` or `cited`. */
  readonly edges: SelectionEdge[];
}

/** One page of an ordered selection. Counting the matches would make its cost grow with the records. */
export type OrderedPage<T> = Omit<Page<T>, "matched">;

/** Refuses the answer of a server that has passed over `orderBy`, and so has other records than were asked for. */
export function checkOrdering({ orderBy }: Selection, answer: CultNetMessage): void {
  if (orderBy === undefined || "orderBy" in answer && answer.orderBy === orderBy) return;
  throw invalidOption("orderBy", "left out for this server, which cannot order by an index");
}

/** Puts records in the order of one of their type's indexes, as a server does. One that cannot be read comes last. */
export function sorterBy(
  document: AnyDocument,
  alias: string,
  descending: boolean,
): <R extends DocumentRecord<unknown>>(records: Iterable<R>) => R[] {
  const column = columnsOf(document).indexes.get(alias);
  if (!column) throw invalidOption("orderBy", `the alias of an index that ${document.name} declares`);
  const [compare, sign] = [byValue(column), descending ? -1 : 1];
  function cellsIn(record: DocumentRecord<unknown>): readonly Cell[] {
    try {
      return cellsOf(document, record.value);
    } catch {
      return [];
    }
  }
  return (records) => {
    const places = [...records].map((record) => ({
      record,
      key: record.key,
      schemaId: "",
      order: 0,
      cells: cellsIn(record),
    }));
    const { placed = [], others = [] } = Object.groupBy(
      places,
      ({ cells }) => cells[column.position] === undefined ? "others" : "placed",
    );
    return [...placed.sort((a, b) => sign * compare(a, b)), ...others].map(({ record }) => record);
  };
}

function predicates(document: AnyDocument, index: string, wanted: unknown): FieldPredicate[] {
  const member = document.indexes.find(({ alias }) => alias === index)?.member ?? index;
  const [textOf, labels] = [memberText(document, member), labelsOf(document, member)];
  const text = (value: unknown): string => {
    const found = textOf(value);
    if (found !== undefined) return found;
    throw invalidOption(
      "where",
      `another value for ${quoted(index)}: null, blank text, NaN and infinities are never indexed`,
    );
  };
  if (typeof wanted !== "object" || wanted === null || Array.isArray(wanted)) {
    // Which of an enum's two spellings the server has depends on its runtime and its build.
    const values = [wanted].flat().map(text).flatMap((each) => labels ? [each, ...namesOfNumber(labels, each)] : each);
    return [{ index, op: "any_of", values, number: null }];
  }
  checkOptions(
    checkValue("where", wanted, { ...PLAIN, must: `a value, an array or a range for ${quoted(index)}` }),
    "select a range",
    RANGE_RULES,
  );
  const bounds = Object.entries(wanted).filter(([, bound]) => bound !== undefined);
  // The server never hears of a range with no bound, so it could not say that the name is wrong.
  if (bounds.length === 0 && !document.indexes.some(({ alias, numeric }) => alias === index && numeric)) {
    throw invalidOption("where", `a value for ${quoted(index)}, or a range with a bound`);
  }
  return bounds.map(([op, bound]) => ({ index, op, values: null, number: text(bound) }));
}

/** The selection of whole records that the options describe, or undefined if an empty list leaves none. */
export function toSelection(document: AnyDocument, options: Partial<OrderedSelectOptions>): Selection | undefined {
  const { keys, where = {}, cites, cited, descending = false, limit = null, cursor = null, orderBy } = options;
  checkDocument(document);
  checkOptions(cites, "select by cites", { document: is.object, key: is.string, role: is.string });
  checkOptions(cited, "select by cited", { role: is.string, exists: is.boolean });
  if (cites) checkDocument(cites.document);
  const fields = Object.entries(where).flatMap(([index, wanted]) => predicates(document, index, wanted));
  if (keys?.length === 0 || fields.some(({ values }) => values?.length === 0)) return undefined;
  return {
    schemas: requestIds(document),
    keys: keys ? [...keys] : null,
    fields: fields.length > 0 ? fields : null,
    cites: cites ? { target: { schemaId: cites.document.name, recordKey: cites.key }, role: cites.role ?? null } : null,
    cited: cited ? { role: cited.role, exists: cited.exists ?? true } : null,
    projection: "document",
    descending,
    // Upstream's TypeScript refuses what the other servers clamp.
    limit: limit === null ? null : Math.min(limit, MAX_PAGE),
    cursor,
    orderBy,
  };
}
