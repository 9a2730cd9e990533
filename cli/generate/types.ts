/** C# types once their names are resolved. */

import type { Constructor, Member, Part } from "./declarations.ts";
import { isKnown, isKnownStruct, KEYWORDS } from "./known_types.ts";

/** A type that the source declares, with all of its parts. */
export interface Declaration {
  readonly parts: readonly Part[];
  readonly members: readonly Member[];
  readonly constructors: readonly Constructor[];
  /** Tells apart two projects' types of one name. */
  readonly id: number;
}

/** A type where it is used. */
export interface Type {
  /** The CLR's full name without its arity; `[]` or `[,]` for an array; as written for a type that nothing declares. */
  readonly name: string;
  /** The type arguments, or an array's item. */
  readonly args: readonly Type[];
  readonly declaration?: Declaration;
  readonly isParameter?: boolean;
  /** For a type that nothing declares, each full name that it may have. */
  readonly candidates?: readonly string[];
  /** What a reference's annotation says. Where annotations are off it says nothing. */
  readonly annotation?: "nullable" | "notNull";
}

/** Where a name is written: inside a part, for one instance of its type. */
export interface Scope {
  readonly part: Part;
  readonly owner: Type;
}

/** A type of the `System` namespace. */
export function system(name: string, ...args: Type[]): Type {
  return { name: `System.${name}`, args };
}

/** Whether a type is an array of any rank. */
export function isArray(type: Type): boolean {
  return type.name.startsWith("[");
}

/** What kind of declaration a type has, if the source has it. */
export function kindOf(type: Type): Part["kind"] | undefined {
  return type.declaration?.parts[0].kind;
}

/** Whether a type is a struct or an enum. It is undefined for a parameter, and for a type that nothing declares. */
export function isValueType(type: Type): boolean | undefined {
  if (type.declaration) return kindOf(type) === "struct" || kindOf(type) === "enum";
  return isArray(type) ? false : isKnown(type.name, type.args.length) ? isKnownStruct(type.name) : undefined;
}

/** `T` for a `Nullable<T>`, and otherwise the type itself. */
export function withoutNullable(type: Type): Type {
  return type.name === "System.Nullable" ? type.args[0] : type;
}

/** Text that is equal for two types only if they are the same type. */
export function identityOf({ name, args, declaration }: Type): string {
  return `${declaration?.id ?? name}<${args.map(identityOf)}>`;
}

/** A type's name without its namespace and the types around it. */
export function simpleName({ name }: Pick<Type, "name">): string {
  return name.split(/[.+]/).at(-1)!;
}

const KEYWORD_OF = new Map([...KEYWORDS].reverse().map(([keyword, name]) => [`System.${name}`, keyword]));

/** A type as a message shows it. */
export function displayName(type: Type): string {
  const args = type.args.map(displayName);
  if (isArray(type)) return args[0] + type.name;
  if (type.name === "System.Nullable") return `${args[0]}?`;
  return KEYWORD_OF.get(type.name) ?? simpleName(type) + (args.length > 0 ? `<${args.join(", ")}>` : "");
}
