/** Checks a selection in upstream's order, and turns it into tests on rows. */

import type { AnyDocument } from "../../cache/document.ts";
import { numberNamed } from "../../cache/enum_names.ts";
import { quoted } from "../../internal/printable.ts";
import {
  type CitesPredicate,
  type FieldPredicate,
  MAX_PAGE,
  type Selection,
} from "../../contracts/messages/selection.ts";
import { selectionInvalid } from "../../error/refusals.ts";
import { isCanonicalDecimal } from "../../cache/exact_decimal.ts";
import { Refused } from "../../error/refused.ts";
import type { DocumentNames } from "../wire_documents.ts";
import { columnsOf, type Role, type ValueColumn } from "../../cache/columns.ts";
import { compareNumeric, type IndexKey, numericKey } from "../../cache/index_values.ts";
import { byValue, byWrite, type Row } from "../../cache/row.ts";

/** All that a selection asks of one index. */
export interface Condition {
  readonly column: ValueColumn;
  /** The keys that pass, if they are listed. */
  readonly values: ReadonlySet<IndexKey> | undefined;
  readonly isBelow: (key: IndexKey) => boolean;
  readonly isAbove: (key: IndexKey) => boolean;
}

/** A selection that has been checked. */
export interface Query {
  readonly selection: Selection;
  readonly limit: number;
  /** The index that it is ordered by, if any. Its type is then the only one of `documents`. */
  readonly order: ValueColumn | undefined;
  /** The order that it follows or reverses. */
  readonly ascending: typeof byWrite;
  /** The order of its records. */
  readonly compare: typeof byWrite;
  /** The types that pass `schemas` and have every index that is tested. */
  readonly documents: readonly AnyDocument[];
  readonly keys: ReadonlySet<string> | undefined;
  readonly conditions: ReadonlyMap<AnyDocument, readonly Condition[]>;
  /** Tests the values of a record of one of `documents`. It is unset if none is tested. */
  readonly test: ((row: Row) => boolean) | undefined;
  /** Tests any record's type, key and values. */
  readonly matches: (row: Row) => boolean;
  readonly cites: { roles: Role[]; targets: readonly AnyDocument[]; key: string } | undefined;
  readonly cited: { roles: Role[]; exists: boolean } | undefined;
  /** What keeping it costs. */
  readonly sizeInBytes: number;
}

const MAX_PREDICATES = 64;
/** The exact form of a float64 has at most 1076 characters. */
const MAX_NUMBER_LENGTH = 4096;
const MAX_ECHOED_LENGTH = 256;

/** The refusal of a selection for one of its fields. */
export function invalidSelection(field: string, given: string | null, text: string): Refused {
  const value = given?.slice(0, MAX_ECHOED_LENGTH) ?? null;
  return new Refused(
    `${text} (${field}${value === null ? "" : `: ${quoted(value)}`})`,
    selectionInvalid({ field, value }),
  );
}

/** What keeping these strings in a set costs. */
export function sizeOfTexts(texts: readonly string[] | null | undefined): number {
  return texts?.reduce((size, { length }) => size + 32 + length, 0) ?? 0;
}

function isBlank(text: string): boolean {
  return text.trim() === "";
}

function checkPredicate(
  { index, op, values, number }: FieldPredicate,
  at: string,
  reachable: readonly AnyDocument[],
): void {
  if (isBlank(index)) throw invalidSelection(`${at}.index`, index, "A predicate needs an index");
  if (op === "any_of") {
    if (!values?.length) throw invalidSelection(`${at}.values`, null, "any_of needs one or more values");
    if (number !== null) throw invalidSelection(`${at}.number`, number, "any_of takes no number");
  } else if (["lt", "le", "ge", "gt"].includes(op)) {
    if (values !== null) throw invalidSelection(`${at}.values`, null, "A comparison takes no values");
    if (number === null || number.length > MAX_NUMBER_LENGTH || !isCanonicalDecimal(number)) {
      throw invalidSelection(`${at}.number`, number, "A comparison needs a decimal with no exponent or spare zero");
    }
  } else throw invalidSelection(`${at}.op`, op, "The operator is not any_of, lt, le, ge or gt");
  const declared = reachable.flatMap((document) => columnsOf(document).indexes.get(index) ?? []);
  if (declared.length === 0) throw invalidSelection(`${at}.index`, index, "No selected schema has this index");
  if (op !== "any_of" && !declared.every(({ numeric }) => numeric)) {
    throw invalidSelection(`${at}.index`, index, "The index is not numeric, so it cannot be compared");
  }
}

/** Tests for the keys that lie beyond the tightest bound on one side of a range: -1 for below it, 1 for above. */
function beyond(predicates: readonly FieldPredicate[], side: number): (key: IndexKey) => boolean {
  const [tightest] = predicates.filter(({ op }) => op[0] === (side < 0 ? "g" : "l"))
    .map(({ op, number }) => ({ bound: numericKey(number!), isStrict: op[1] === "t" }))
    .sort((a, b) => side * compareNumeric(a.bound, b.bound) || Number(b.isStrict) - Number(a.isStrict));
  if (!tightest) return () => false;
  const { bound, isStrict } = tightest;
  return isStrict ? (key) => side * compareNumeric(key, bound) >= 0 : (key) => side * compareNumeric(key, bound) > 0;
}

function conditionOn(column: ValueColumn, predicates: readonly FieldPredicate[]): Condition {
  const { numeric, labels } = column;
  const [isBelow, isAbove] = [beyond(predicates, -1), beyond(predicates, 1)];
  const keyOf = (text: string): IndexKey => numeric ? numericKey(labels ? numberNamed(labels, text) : text) : text;
  const lists = predicates.flatMap(({ values }) =>
    values ? [new Set(values.map(keyOf).filter((key) => !isBelow(key) && !isAbove(key)))] : []
  );
  const values = lists.length > 0 ? lists.reduce((both, list) => both.intersection(list)) : undefined;
  return { column, values, isBelow, isAbove };
}

function passes(row: Row, conditions: readonly Condition[]): boolean {
  for (const { column, values, isBelow, isAbove } of conditions) {
    const key = row.keyIn(column);
    if (key === undefined || (values ? !values.has(key) : isBelow(key) || isAbove(key))) return false;
  }
  return true;
}

function declaredRoles(names: DocumentNames, name: string | null, field: string): Role[] {
  const roles = names.all.flatMap((document) => columnsOf(document).roles)
    .filter(({ alias }) => name === null || alias === name);
  if (name !== null && roles.length === 0) {
    throw invalidSelection(field, name, "No schema has a reference in this role");
  }
  return roles;
}

function compileCites({ target: { schemaId, recordKey }, role }: CitesPredicate, names: DocumentNames): Query["cites"] {
  if (isBlank(schemaId) || isBlank(recordKey)) {
    throw invalidSelection("cites.target", null, "A target needs a schemaId and a recordKey");
  }
  const targets = names.aliased([schemaId]);
  if (targets.length === 0) throw invalidSelection("cites.target.schemaId", schemaId, "The schema is unknown here");
  return { roles: declaredRoles(names, role, "cites.role"), targets, key: recordKey };
}

function orderColumn(alias: string, reachable: readonly AnyDocument[]): ValueColumn {
  const [column, other] = reachable.flatMap((document) => columnsOf(document).indexes.get(alias) ?? []);
  if (column && !other) return column;
  throw invalidSelection("orderBy", alias, `${column ? "More than one" : "No"} selected schema has this index`);
}

/** Throws `Refused`, naming the first field that is wrong. */
export function compileSelection(selection: Selection, names: DocumentNames): Query {
  const { schemas, projection, cites, cited } = selection;
  const fields = selection.fields ?? [];
  for (const field of ["schemas", "keys"] as const) {
    const list = selection[field];
    if (list?.length === 0 || list?.some(isBlank)) {
      throw invalidSelection(field, null, "The list is empty or has a blank");
    }
  }
  if (projection !== "header" && projection !== "document") {
    throw invalidSelection("projection", projection, "The projection is not header or document");
  }
  if (fields.length > MAX_PREDICATES) {
    throw invalidSelection("fields", null, `There are over ${MAX_PREDICATES} predicates`);
  }
  const reachable = names.among(schemas);
  fields.forEach((predicate, index) => checkPredicate(predicate, `fields[${index}]`, reachable));

  const order = selection.orderBy === undefined ? undefined : orderColumn(selection.orderBy, reachable);
  const ascending = order ? byValue(order) : byWrite;
  const grouped = Map.groupBy(fields, ({ index }) => index);
  // A record with no value in that index has no place in the order, and so does not match.
  if (order) grouped.getOrInsert(order.alias, []);
  const byAlias = [...grouped];
  const conditions = new Map<AnyDocument, Condition[]>();
  for (const document of reachable) {
    const { indexes } = columnsOf(document);
    if (!byAlias.every(([alias]) => indexes.has(alias))) continue;
    conditions.set(document, byAlias.map(([alias, predicates]) => conditionOn(indexes.get(alias)!, predicates)));
  }
  const keys = selection.keys ? new Set(selection.keys) : undefined;
  function test(row: Row): boolean {
    const own = conditions.get(row.document);
    return own !== undefined && passes(row, own);
  }
  return {
    selection,
    limit: Math.min(Math.max(selection.limit ?? MAX_PAGE, 1), MAX_PAGE),
    order,
    ascending,
    compare: selection.descending ? (a, b) => ascending(b, a) : ascending,
    documents: [...conditions.keys()],
    keys,
    conditions,
    test: byAlias.length > 0 ? test : undefined,
    matches: (row) => keys?.has(row.key) !== false && test(row),
    cites: cites ? compileCites(cites, names) : undefined,
    cited: cited ? { roles: declaredRoles(names, cited.role, "cited.role"), exists: cited.exists } : undefined,
    sizeInBytes: [schemas, selection.keys, ...fields.map(({ values, number }) => values ?? [number!])]
      .reduce((size, texts) => size + sizeOfTexts(texts), 0),
  };
}

/** The same for a subscription, which can neither follow references nor start from an earlier page. */
export function compileLiveSelection(selection: Selection, names: DocumentNames): Query {
  const query = compileSelection(selection, names);
  const unusable = (["cites", "cited", "cursor"] as const).find((field) => selection[field] !== null);
  if (unusable) throw invalidSelection(unusable, null, "A subscription cannot use this");
  return query;
}
