/** What CultLib's catalog says about a `[CultDocument]`. Its schema id is a hash of this. */

import { argument, ofType, typeArgument } from "./attributes.ts";
import { constantIn, type Context, fieldsOf } from "./contract.ts";
import { Unresolved } from "./problems.ts";
import { displayName, isArray, type Type } from "./types.ts";
import type { Catalogued, Document, Slot } from "./wire.ts";

/** The schema name of a class, if it is a document. */
export function schemaNameOf({ interpreter }: Pick<Context, "interpreter">, type: Type): string | undefined {
  const [marker] = ofType(interpreter.program, type, "CultDocument");
  return marker && constantIn(interpreter, marker, argument(marker, "schemaName", 0)) as string;
}

/** A type's name in a catalog, which does not show an array's rank. */
function catalogName(type: Type): string {
  if (type.candidates) {
    throw new Unresolved(
      `A schema id needs the full name of ${displayName(type)}; write it with its namespace, or add its source`,
    );
  }
  const args = type.args.map(catalogName);
  if (isArray(type)) return `${args[0]}[]`;
  // The name ends at the first generic type in it, even if the type is nested in that one.
  const name = type.declaration ? type.name.slice(0, `${type.declaration.parts[0].key}\``.indexOf("`")) : type.name;
  return args.length > 0 ? `${name}<${args.join(", ")}>` : name;
}

/** A type that nothing declares has a known name only if it is written in full. */
function spelledOut(type: Type): Type {
  return {
    ...type,
    args: type.args.map(spelledOut),
    candidates: type.name.includes(".") ? undefined : type.candidates,
  };
}

/** Describes a class, if it is a document. */
export function documentOf(context: Context, type: Type, slots: readonly Slot[]): Document | undefined {
  const { interpreter } = context;
  const { program } = interpreter;
  const [marker] = ofType(program, type, "CultDocument");
  if (!marker) return undefined;
  const [name, version] = [
    schemaNameOf(context, type),
    constantIn(interpreter, marker, argument(marker, "schemaVersion", 1)),
  ];
  if (!name?.trim() || typeof version !== "string" || !version.trim()) {
    throw new Unresolved(`[CultDocument] needs a schema name and a version; give ${displayName(type)} both`);
  }
  const keyOf = (name: string) => slots.find((slot) => slot.name === name)?.key;
  // CultLib lists public fields, and public properties that have a setter. It numbers those with string keys itself.
  const latest = new Map(fieldsOf(context, type).map((field) => [field.member.name, field]));
  const listed = [...latest.values()].filter(({ member }) =>
    keyOf(member.name) !== undefined && member.modifiers.includes("public") && member.setter
  ).sort((a, b) => Number(a.member.isProperty) - Number(b.member.isProperty));
  const members = listed.map(({ member, owner, attribute }, position): [string, Catalogued] => {
    const held = program.resolve(member.type!, { part: member.part, owner });
    const [reference, index] = [attribute("CultReference"), attribute("CultIndex")];
    const written = reference && argument(reference, "targetType", 0);
    const target = written && written.text !== "null"
      ? typeArgument(program, reference, written)
      : held.name === "GameCult.Caching.CultRecordRef"
      ? held.args[0]
      : undefined;
    const alias = index && constantIn(interpreter, index, argument(index, "alias", 0)) as string | null | undefined;
    const key = keyOf(member.name);
    return [member.name, {
      slot: typeof key === "number" ? key : position,
      type: catalogName(spelledOut(held)),
      target: target ? schemaNameOf(context, target) ?? null : reference ? null : false,
      many: reference !== undefined && constantIn(interpreter, reference, argument(reference, "many", 1)) === true,
      isName: attribute("CultName") !== undefined,
      index: index && (alias?.trim() ? alias : member.name),
    }];
  });
  return { name, version, slots, isGlobal: ofType(program, type, "CultGlobal").length > 0, members: new Map(members) };
}
