/** The names that the output uses. */

import { isArray, simpleName, type Type } from "./types.ts";
import { type Declared, isOpen } from "./wire.ts";

/** What TypeScript does not allow as the name of both a constant and a type, and the name that the codecs come under. */
const RESERVED = new Set(
  `c any arguments as async await bigint boolean break case catch class const continue debugger default delete do else enum
  eval export extends false finally for function globalThis if implements import in infer Infinity instanceof interface
  keyof let NaN never new null number object package private protected public readonly return static string super switch
  symbol this throw true try type typeof undefined unique unknown var void while with yield`.split(/\s+/),
);

const IDENTIFIER = /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u;

/** Text as a string literal. Characters that cannot be seen are escaped. */
export function quote(text: string): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(
    /[\p{C}\p{Zl}\p{Zp}]|[^\S ]/gu,
    (hidden) => hidden.split("").map(escaped).join(""),
  );
}

/** A name before the colon of an object literal or a type. */
export function propertyKey(name: string): string {
  // Written plainly, or in quotes, this one would set the object's prototype.
  if (name === "__proto__") return `[${quote(name)}]`;
  return IDENTIFIER.test(name) ? name : quote(name);
}

/** Text with nothing in it but a name's characters, dots and brackets, which is safe in a comment. */
export function inert(text: string): string {
  return text.replace(/[^\p{ID_Continue}.+<>[\], ?]/gu, "_");
}

/** C#'s name with its first letter in lower case. */
export function lowered(name: string): string {
  return name.replace(/^./u, (first) => first.toLowerCase());
}

/** The name here of each of a type's members. One whose lowered name is taken keeps C#'s spelling. */
export function memberNames(names: readonly string[], reserved: readonly string[] = []): string[] {
  const taken = new Set(reserved);
  const exact = new Set(names);
  return names.map((name) => {
    let chosen = lowered(name);
    if (chosen !== name && (exact.has(chosen) || taken.has(chosen))) chosen = name;
    while (taken.has(chosen)) chosen += "_";
    taken.add(chosen);
    return chosen;
  });
}

function wordFor(type: Type): string {
  if (isArray(type)) return `${wordFor(type.args[0])}Array${type.name.length > 2 ? type.name.length - 1 : ""}`;
  return simpleName(type) + argumentsWord(type);
}

function argumentsWord(type: Type): string {
  return type.args.length === 0 || isOpen(type) ? "" : `Of${type.args.map(wordFor).join("And")}`;
}

/** The names at the top level of the output. */
export class Names {
  readonly #taken = new Set(RESERVED);
  readonly #declared = new Map<Declared, string>();

  /** Names the declarations. Those that share a name each take as much of their full names as tells them apart. */
  constructor(declarations: readonly Declared[], isBuiltIn: (type: Type) => boolean) {
    const spelling = ({ type }: Declared, steps: number): string =>
      type.name.split(/[.+]/).slice(-steps).join("") + argumentsWord(type);
    const rank = ({ type }: Declared): number => isBuiltIn(type) ? 2 : type.args.length > 0 ? 1 : 0;
    const groups = [...Map.groupBy(declarations, (declared) => spelling(declared, 1))];
    // The project's own type keeps its name beside one of Unity's, and beside a generic one.
    for (const [name, group] of groups) {
      const [first, second] = group.toSorted((a, b) => rank(a) - rank(b));
      if (!second || rank(first) < rank(second)) this.#declared.set(first, this.fresh(name));
    }
    for (const [, group] of groups) {
      let steps = 2;
      const isDistinct = (): boolean => new Set(group.map((each) => spelling(each, steps))).size === group.length;
      while (!isDistinct() && steps < 20) steps++;
      for (const each of group) {
        this.#declared.getOrInsertComputed(each, () => this.fresh(spelling(each, isDistinct() ? steps : 1)));
      }
    }
  }

  /** A declaration's name. */
  of(declared: Declared): string {
    return this.#declared.get(declared)!;
  }

  /** Takes a name, or the nearest that is free. */
  fresh(wanted: string): string {
    const base = wanted.replace(/[^\p{ID_Continue}$]/gu, "_").replace(/^(?![\p{ID_Start}_$])/u, "_");
    let name = base;
    for (let count = 2; this.#taken.has(name); count++) name = base + count;
    this.#taken.add(name);
    return name;
  }

  /** How to refer to a global that a declaration may hide. */
  global(name: string): string {
    return this.#taken.has(name) ? `globalThis.${name}` : name;
  }
}
