/** Attributes, and their arguments. */

import { attributesOf, type Member, type Part } from "./declarations.ts";
import { field, identifier, partOf, partsOf, type Syntax } from "./grammar.ts";
import type { Program } from "./program.ts";
import { Unresolved } from "./problems.ts";
import type { Scope, Type } from "./types.ts";

/** An attribute where it is written. */
export interface Attribute {
  readonly node: Syntax;
  readonly scope: Scope;
}

/** Other libraries have attributes of these names, which take no arguments. */
const NEED_ARGUMENTS = ["Key", "Union"];

/** Those of some attributes that have a name. */
export function named(program: Program, nodes: readonly Syntax[], scope: Scope, name: string): Attribute[] {
  return nodes.filter((node) => program.attributeName(node, scope.part) === name)
    .filter((node) => !NEED_ARGUMENTS.includes(name) || partsOf(partOf(node, "attribute_argument_list")).length > 0)
    .map((node) => ({ node, scope }));
}

/** The attributes of a name on any part of a type. */
export function ofType(program: Program, owner: Type, name: string): Attribute[] {
  const parts: readonly Part[] = owner.declaration?.parts ?? [];
  return parts.flatMap((part) => named(program, attributesOf(part.node), { part, owner }, name));
}

/** The attribute of a name on a member of `owner`. */
export function ofMember(program: Program, member: Member, owner: Type, name: string): Attribute | undefined {
  return named(program, member.attributes, { part: member.part, owner }, name)[0];
}

/** An argument, by its name or else by its position. */
export function argument({ node }: Attribute, name: string, position = -1): Syntax | undefined {
  const args = partsOf(partOf(node, "attribute_argument_list"));
  const labelOf = (arg: Syntax): string | undefined =>
    partsOf(arg).length > 1 ? identifier(partsOf(arg)[0]) : undefined;
  const found = args.find((arg) => labelOf(arg) === name) ?? args.find((arg, at) => at === position && !labelOf(arg));
  return partsOf(found).at(-1);
}

/** The type in an argument's `typeof`. */
export function typeArgument(program: Program, { scope }: Attribute, node: Syntax): Type {
  if (node.type === "typeof_expression") return program.resolve(field(node, "type"), scope);
  throw new Unresolved(`Cannot tell which type ${node.text} is; write typeof(…)`);
}
