/** The members of a document type that its records can be found by: its name, its indexes and its references. */

import { createCodec } from "./codec/create.ts";
import { type EnumLabels, type Member, withoutNil } from "./codec/shape.ts";
import type { AnyDocument } from "./document.ts";
import { type IndexKey, labelsOf, memberText, numericKey, shapeOfMember } from "./index_values.ts";
import { referenceIn, rootMembers } from "./member_shapes.ts";

/** What a record has in one column: a value's key, the keys of the records that it points at, or nothing. */
export type Cell = IndexKey | readonly string[] | undefined;

/** One member that records can be found by. */
export interface Column {
  readonly document: AnyDocument;
  readonly member: string;
  /** What lookups, selections and messages call it. */
  readonly alias: string;
  /** Its place among a record's cells. */
  readonly position: number;
  /** The cell for a value of the member. */
  cellOf(held: unknown): Cell;
}

/** A name or an index. Null, blank text, NaN and infinities have no key in it. */
export interface ValueColumn extends Column {
  readonly numeric: boolean;
  readonly unique: boolean;
  /** The names of its values, if it is an enum. */
  readonly labels: EnumLabels | undefined;
  cellOf(held: unknown): IndexKey | undefined;
}

/** A member that holds references. Its alias is its index's, or else its name, which is C#'s where one is declared. */
export interface Role extends Column {
  /** The names of the schemas that it may point at. */
  readonly targets: readonly (string | null)[];
  /** For a map keyed by references, encodes one of its values. */
  readonly encodeEntry: ((value: unknown) => Uint8Array) | undefined;
  cellOf(held: unknown): readonly string[] | undefined;
}

/** The columns of one type. */
export interface Columns {
  readonly all: readonly Column[];
  readonly name: ValueColumn | undefined;
  /** By alias. An alias on a collection of references only names a role, and is not among them. */
  readonly indexes: ReadonlyMap<string, ValueColumn>;
  readonly unique: readonly ValueColumn[];
  readonly roles: readonly Role[];
}

function keyReader(document: AnyDocument, member: string, numeric: boolean): ValueColumn["cellOf"] {
  const textOf = memberText(document, member);
  if (!numeric) return textOf;
  const isFloat32 = shapeOfMember(document, member)?.kind === "float32";
  return (given) => {
    const held = isFloat32 && typeof given === "number" ? Math.fround(given) : given;
    if (Number.isFinite(held)) return held as number;
    const text = textOf(held);
    return text && numericKey(text);
  };
}

/** The distinct keys in a reference, a collection of them or a map keyed by them. Unset ones are left out. */
function keysIn(held: unknown): string[] | undefined {
  if (!held) return undefined;
  if (typeof held === "string") return [held];
  return [...new Set(held instanceof Map ? held.keys() : held as Iterable<string>)].filter(Boolean);
}

function createColumns(document: AnyDocument): Columns {
  const all: Column[] = [];
  function addValue({ alias, member, numeric = false, unique = false }: Partial<ValueColumn> & { member: string }) {
    const [labels, cellOf] = [labelsOf(document, member), keyReader(document, member, numeric)];
    const column = { document, member, alias: alias ?? "name", position: all.length, numeric, unique, labels, cellOf };
    all.push(column);
    return column;
  }
  function addRole({ name: member, key, shape }: Member): Role {
    const alias = document.indexes.find((index) => index.member === member)?.alias ??
      document.description.members.find(({ slot }) => slot === key)?.memberName ?? member;
    const held = withoutNil(shape);
    const encodeEntry = held.kind === "map" ? createCodec(held.value).encode : undefined;
    const { targets } = referenceIn(shape)!;
    const role = { document, member, alias, position: all.length, targets, encodeEntry, cellOf: keysIn };
    all.push(role);
    return role;
  }
  const references = rootMembers(document.codec.shape).filter(({ shape }) => referenceIn(shape));
  const indexes = document.indexes
    .filter(({ member }) => !references.some(({ name, shape }) => name === member && referenceIn(shape)!.many))
    .map(addValue);
  return {
    all,
    name: document.nameMember === undefined ? undefined : addValue({ member: document.nameMember }),
    indexes: new Map(indexes.map((index) => [index.alias, index])),
    unique: indexes.filter(({ unique }) => unique),
    roles: references.map(addRole),
  };
}

const known = new WeakMap<AnyDocument, Columns>();

/** The columns of a type. */
export function columnsOf(document: AnyDocument): Columns {
  return known.getOrInsertComputed(document, createColumns);
}

/** What a value of a type has in each of its columns. */
export function cellsOf(document: AnyDocument, value: unknown): readonly Cell[] {
  return columnsOf(document).all.map(({ cellOf, member }) =>
    cellOf((value as Record<string, unknown> | null)?.[member])
  );
}
