/** What a member's shape says about how it can be looked up. */

import { type Member, membersOf, resolveShape, type Shape, withoutNil } from "./codec/shape.ts";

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
export function referenceIn(given: Shape): { targets: readonly (string | null)[]; many: boolean } | undefined {
  const shape = withoutNil(given);
  const held = withoutNil("item" in shape ? shape.item : shape.kind === "map" ? shape.key : shape);
  return held.kind === "ref" ? { targets: held.targets, many: held !== shape } : undefined;
}

/**
 * The members of a document. Those of a union are its `kind`, and each member that has the same type in all the arms
 * that have it.
 */
export function rootMembers(given: Shape): readonly Member[] {
  const shape = resolveShape(given);
  if (shape.kind !== "union") return membersOf(shape);
  const byName = Map.groupBy(shape.arms.flatMap(({ body }): readonly Member[] => body.members), ({ name }) => name);
  const typeOf = ({ shape }: Member): string => `${withoutNil(shape).name} ${JSON.stringify(referenceIn(shape))}`;
  const agreed = [...byName.values()].filter((same) => new Set(same.map(typeOf)).size === 1).map(([first]) => first);
  const kind = { name: "kind", key: "kind", optional: false, encodedDefault: undefined };
  return [...agreed, { ...kind, shape: { kind: "string", name: "string" } }];
}

/** The numbered members that a catalog lists. Those of a union are the ones that all its arms inherit. */
export function slotMembers(given: Shape): readonly Member<number>[] {
  const shape = resolveShape(given);
  if (shape.kind !== "union") return shape.kind === "slots" ? shape.members : [];
  const [first = [], ...others] = shape.arms.map(({ body }) => slotMembers(body));
  return first.filter(({ name, key, shape }) =>
    others.every((arm) => arm.some((each) => each.name === name && each.key === key && each.shape.name === shape.name))
  );
}
