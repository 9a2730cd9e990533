/** The text that C# files a value under in an index. */

import { Float } from "./codec/any.ts";
import type { AnyDocument } from "./document.ts";
import { numberNamed } from "./enum_names.ts";
import { referenceIn } from "./member_shapes.ts";
import { type EnumLabels, membersOf, type Shape, withoutNil } from "./codec/shape.ts";

/** An index over the values of one member. */
export interface ValueIndex {
  readonly alias: string;
  /** Whether its texts are canonical decimal numbers. */
  readonly numeric: boolean;
  readonly unique: boolean;
  /** The names of its values, if it is an enum. */
  readonly labels: EnumLabels | undefined;
  /** The text of this member of a document's value. Null, blank text, NaN and infinities have none. */
  textOf(value: unknown): string | undefined;
}

const NUMERIC: Shape["kind"][] = ["integer", "long", "float32", "float64", "decimal"];
const TEXTUAL: Shape["kind"][] = ["string", "char", "literal", "guid", "bool", "ref", "any"];

/** .NET's white space, which has U+0085 and lacks U+FEFF. */
const BLANK = /^\p{White_Space}*$/u;

/** Whether a member of this shape can be looked up. */
export function isIndexable(shape: Shape): boolean {
  return [...NUMERIC, ...TEXTUAL].includes(withoutNil(shape).kind);
}

/** Whether a member of this shape can be compared with a number. */
export function isNumeric(shape: Shape): boolean {
  return NUMERIC.includes(withoutNil(shape).kind);
}

function exactDecimal(value: number): string | undefined {
  if (Number.isSafeInteger(value)) return String(value);
  if (!Number.isFinite(value)) return undefined;
  // Doubling is exact, and n / 2^k is n * 5^k / 10^k.
  let whole = Math.abs(value), places = 0;
  for (; !Number.isInteger(whole); places++) whole *= 2;
  const digits = String(BigInt(whole) * 5n ** BigInt(places)).padStart(places + 1, "0");
  return (value < 0 ? "-" : "") + (places === 0 ? digits : `${digits.slice(0, -places)}.${digits.slice(-places)}`);
}

function plainText(held: unknown): string | undefined {
  switch (typeof held) {
    case "string":
      return BLANK.test(held) ? undefined : held;
    case "number":
      return exactDecimal(held);
    case "bigint":
      return String(held);
    case "boolean":
      return held ? "True" : "False";
    default:
      return held instanceof Float ? exactDecimal(held.value) : undefined;
  }
}

function shapeOfMember(document: AnyDocument, member: string): Shape | undefined {
  const declared = membersOf(document.codec.shape).find(({ name }) => name === member);
  return declared && withoutNil(declared.shape);
}

/** The names of a member's values, if it is an enum. */
export function labelsOf(document: AnyDocument, member: string): EnumLabels | undefined {
  const shape = shapeOfMember(document, member);
  return shape && "labels" in shape ? shape.labels : undefined;
}

/** Gives the text of a value of one member. Values that would be stored alike get the same text. */
export function memberText(document: AnyDocument, member: string): (held: unknown) => string | undefined {
  const labels = labelsOf(document, member);
  if (labels) return (held) => plainText(typeof held === "string" ? numberNamed(labels, held) : held);
  switch (shapeOfMember(document, member)?.kind) {
    case "float32":
      return (held) => plainText(typeof held === "number" ? Math.fround(held) : held);
    case "decimal":
      return (held) => plainText(held)?.replace(/(\.\d*[1-9])0+$|\.0+$/, "$1").replace(/^-0$/, "0");
    case "guid":
      return (held) => plainText(held)?.toLowerCase();
    default:
      return plainText;
  }
}

/** Gives the text of one member of a document's value. */
export function textReader(document: AnyDocument, member: string): ValueIndex["textOf"] {
  const text = memberText(document, member);
  return (value) => text((value as Record<string, unknown> | null)?.[member]);
}

const known = new WeakMap<AnyDocument, ValueIndex[]>();

/** A document's indexes. An alias on a collection of references only names a role, and is not among them. */
export function indexesOf(document: AnyDocument): readonly ValueIndex[] {
  return known.getOrInsertComputed(document, () =>
    document.indexes
      .filter(({ member }) =>
        !membersOf(document.codec.shape).some(({ name, shape }) => name === member && referenceIn(shape)?.many)
      )
      .map(({ alias, member, numeric, unique }) => ({
        alias,
        numeric,
        unique,
        labels: labelsOf(document, member),
        textOf: textReader(document, member),
      })));
}
