/** What a member's shape says about how it can be looked up. */

import { type Shape, withoutNil } from "./codec/shape.ts";

const NUMERIC: Shape["kind"][] = ["integer", "long", "float32", "float64", "decimal"];
const TEXTUAL: Shape["kind"][] = ["string", "char", "literal", "guid", "bool", "ref", "any"];

/** Whether a member of this shape can be looked up. */
export function isIndexable(shape: Shape): boolean {
  return [...NUMERIC, ...TEXTUAL].includes(withoutNil(shape).kind);
}

/** Whether a member of this shape can be compared with a number. */
export function isNumeric(shape: Shape): boolean {
  return NUMERIC.includes(withoutNil(shape).kind);
}

/** What a member of this shape refers to, if it is a reference, a collection of them, or a map keyed by them. */
export function referenceIn(given: Shape): { targets: readonly string[]; many: boolean } | undefined {
  const shape = withoutNil(given);
  const held = withoutNil("item" in shape ? shape.item : shape.kind === "map" ? shape.key : shape);
  return held.kind === "ref" ? { targets: held.targets, many: held !== shape } : undefined;
}
