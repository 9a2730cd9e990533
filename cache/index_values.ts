/** The text that C# files a value under in an index, and how such values are ordered. */

import { Boxed } from "./codec/any.ts";
import { type EnumLabels, type Shape, withoutNil } from "./codec/shape.ts";
import type { AnyDocument } from "./document.ts";
import { numberNamed } from "./enum_names.ts";
import { compareDecimals, exactDecimal, isCanonicalDecimal } from "./exact_decimal.ts";
import { rootMembers } from "./member_shapes.ts";

/** What an index files a record under: its text, or in a numeric index the `number` that is exactly that text. */
export type IndexKey = string | number;

/** .NET's white space, which has U+0085 and lacks U+FEFF. */
const BLANK = /^\p{White_Space}*$/u;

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
      return held instanceof Boxed ? plainText(held.value) : undefined;
  }
}

/** The shape of a member's values that are not nil. */
export function shapeOfMember(document: AnyDocument, member: string): Shape | undefined {
  const declared = rootMembers(document.codec.shape).find(({ name }) => name === member);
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

/** The key of a text in a numeric index. */
export function numericKey(text: string): IndexKey {
  return isCanonicalDecimal(text) && exactDecimal(Number(text)) === text ? Number(text) : text;
}

/** Orders the keys of a numeric index exactly. Rounding keeps order, so digits are compared only after a tie. */
export function compareNumeric(a: IndexKey, b: IndexKey): number {
  if (typeof a === "number" && typeof b === "number") return a - b;
  return Number(a) - Number(b) || compareDecimals(plainText(a)!, plainText(b)!);
}

/** Orders text by code point. JavaScript's own order puts U+E000 to U+FFFF after the surrogate pairs. */
export function compareCodePoints(a: string, b: string): number {
  const length = Math.min(a.length, b.length);
  for (let index = 0; index < length; index++) {
    if (a.charCodeAt(index) !== b.charCodeAt(index)) return a.codePointAt(index)! - b.codePointAt(index)!;
  }
  return a.length - b.length;
}
