/** Checks a selection in upstream's order, and turns it into tests on rows. */

import type { AnyDocument } from "../../cache/document.ts";
import { numberNamed } from "../../cache/enum_names.ts";
import { indexesOf } from "../../cache/index_values.ts";
import { quoted } from "../../internal/printable.ts";
import { rolesOf } from "../../cache/member_shapes.ts";
import type { CitesPredicate, FieldPredicate, Selection } from "../../contracts/messages/selection.ts";
import { selectionInvalid } from "../../error/refusals.ts";
import { compareDecimals, isCanonicalDecimal } from "../../cache/exact_decimal.ts";
import { Refused } from "../../error/refused.ts";
import type { RecordFacts } from "./selection_row.ts";
import type { DocumentNames } from "../wire_documents.ts";

/** All that a selection asks of one index. */
export interface Condition {
  /** The index's place in `indexesOf`. */
  readonly position: number;
  /** The texts that pass, if they are listed. */
  readonly values: ReadonlySet<string> | undefined;
  readonly isBelow: (text: string) => boolean;
  readonly isAbove: (text: string) => boolean;
}

/** One type's references in one role. */
export interface HeldRole {
  readonly document: AnyDocument;
  /** The role's place in `rolesOf`. */
  readonly position: number;
  readonly role: string;
  readonly targets: readonly string[];
}

/** A selection that has been checked. */
export interface Query {
  readonly selection: Selection;
  /** The types that pass `schemas` and have every index that is tested. */
  readonly documents: readonly AnyDocument[];
  readonly keys: ReadonlySet<string> | undefined;
  readonly conditions: ReadonlyMap<AnyDocument, readonly Condition[]>;
  /** How many indexes are tested. */
  readonly conditionCount: number;
  /** Tests the values of a record of one of `documents`. It is unset if none is tested. */
  readonly test: ((facts: RecordFacts) => boolean) | undefined;
  /** Tests any record's type, key and values. */
  readonly matches: (facts: RecordFacts) => boolean;
  readonly cites: { roles: HeldRole[]; targets: readonly AnyDocument[]; key: string } | undefined;
  readonly cited: { roles: HeldRole[]; exists: boolean } | undefined;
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
  const declared = reachable.flatMap(indexesOf).filter(({ alias }) => alias === index);
  if (declared.length === 0) throw invalidSelection(`${at}.index`, index, "No selected schema has this index");
  if (op !== "any_of" && !declared.every(({ numeric }) => numeric)) {
    throw invalidSelection(`${at}.index`, index, "The index is not numeric, so it cannot be compared");
  }
}

function combine(predicates: readonly FieldPredicate[]): Omit<Condition, "position"> {
  const lists = predicates.flatMap(({ values }) => values ? [new Set(values)] : []);
  const beyond = (strict: string, inclusive: string, side: number): (text: string) => boolean => {
    const bounds = predicates.filter(({ op }) => op === strict || op === inclusive);
    return (text) =>
      bounds.some(({ op, number }) => {
        const distance = side * compareDecimals(text, number!);
        return distance > 0 || (distance === 0 && op === strict);
      });
  };
  return {
    values: lists.length > 0 ? lists.reduce((both, list) => both.intersection(list)) : undefined,
    isBelow: beyond("gt", "ge", -1),
    isAbove: beyond("lt", "le", 1),
  };
}

/** A condition as it applies to one type. Its position is -1 if the type lacks the index. */
function conditionOn(document: AnyDocument, asked: Omit<Condition, "position"> & { alias: string }): Condition {
  const indexes = indexesOf(document);
  const position = indexes.findIndex(({ alias }) => alias === asked.alias);
  const labels = indexes[position]?.labels;
  const values = labels && asked.values && new Set([...asked.values].map((text) => numberNamed(labels, text)));
  return { ...asked, position, values: values ?? asked.values };
}

function declaredRoles(names: DocumentNames, name: string | null, field: string): HeldRole[] {
  const roles = names.all
    .flatMap((document) =>
      rolesOf(document).map(({ role, targets }, position) => ({ document, position, role, targets }))
    )
    .filter(({ role }) => name === null || role === name);
  if (name !== null && roles.length === 0) {
    throw invalidSelection(field, name, "No schema has a reference in this role");
  }
  return roles;
}

function compileCites({ target: { schemaId, recordKey }, role }: CitesPredicate, names: DocumentNames): Query["cites"] {
  if (isBlank(schemaId) || isBlank(recordKey)) {
    throw invalidSelection("cites.target", null, "A target needs a schemaId and a recordKey");
  }
  const targets = names.called(schemaId);
  if (targets.length === 0) throw invalidSelection("cites.target.schemaId", schemaId, "The schema is unknown here");
  return { roles: declaredRoles(names, role, "cites.role"), targets, key: recordKey };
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

  const byAlias = [...Map.groupBy(fields, ({ index }) => index)].map(([alias, all]) => ({ alias, ...combine(all) }));
  const conditions = new Map<AnyDocument, Condition[]>();
  for (const document of reachable) {
    const own = byAlias.map((condition) => conditionOn(document, condition));
    if (own.every(({ position }) => position >= 0)) conditions.set(document, own);
  }
  const keys = selection.keys ? new Set(selection.keys) : undefined;
  const test = ({ document, texts }: RecordFacts): boolean =>
    conditions.get(document)?.every(({ position, values, isBelow, isAbove }) => {
      const text = texts[position];
      return text !== undefined && values?.has(text) !== false && !isBelow(text) && !isAbove(text);
    }) ?? false;
  return {
    selection,
    documents: [...conditions.keys()],
    keys,
    conditions,
    conditionCount: byAlias.length,
    test: byAlias.length > 0 ? test : undefined,
    matches: (facts) => keys?.has(facts.key) !== false && test(facts),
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
