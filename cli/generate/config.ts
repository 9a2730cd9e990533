/** The generator's config: what the C# source does not say. */

import { dirname, resolve } from "node:path";
import { checkOptions, is, rule, type Rules } from "../../internal/options.ts";
import { Failure } from "../failure.ts";
import { readText } from "../input.ts";
import type { Type } from "./types.ts";

/** The resolvers that change a wire form, under MessagePack-CSharp's names. */
const RESOLVERS = [
  "NativeGuidResolver",
  "NativeDateTimeResolver",
  "NativeDecimalResolver",
  "DynamicEnumAsStringResolver",
  "StandardResolverAllowPrivate",
  "ContractlessStandardResolver",
] as const;

/** The config file's keys. */
export interface Config {
  /** The symbols that `#if` finds defined. */
  readonly symbols?: readonly string[];
  /** The resolvers that the program serialises with, besides the standard one. */
  readonly resolvers?: readonly (typeof RESOLVERS)[number][];
  /** The codec of a type or a formatter, by its name: `c.NAME`, or `MODULE#EXPORT`. */
  readonly types?: Readonly<Record<string, string>>;
  /** Types and namespaces to pass over. A record that holds one is left out too, and a union loses that arm. */
  readonly exclude?: readonly string[];
  /** The types to generate, with all that they use. By default they are those that an attribute marks. */
  readonly roots?: readonly string[];
  /** The slots and keys of removed members, by type. */
  readonly retired?: Readonly<Record<string, readonly (number | string)[]>>;
  /** Whether to trust nullable annotations. If not, every reference may be null. */
  readonly annotations?: boolean;
}

const table = (must: string, accepts: (value: unknown) => boolean) =>
  rule(
    `an object in which each value is ${must}`,
    (value) => is.object.accepts(value) && !Array.isArray(value) && Object.values(value as object).every(accepts),
  );

const CODEC = /^(c\.\w+|[^#]+#[\p{ID_Start}_$][\p{ID_Continue}$]*)$/u;

const RULES: Rules<Config> = {
  symbols: is.list(is.text),
  resolvers: is.list(is.oneOf(...RESOLVERS)),
  types: table('like "c.string" or "./codecs.ts#Name"', (value) => typeof value === "string" && CODEC.test(value)),
  exclude: is.list(is.text),
  roots: is.list(is.text),
  retired: table("an array of slots or keys", is.list(is.either(is.whole(0), is.string)).accepts),
  annotations: is.boolean,
};

/** Reads a config file. The paths of its modules become absolute. */
export async function readConfig(path: string): Promise<Config> {
  const text = await readText(path);
  let config: Config;
  try {
    config = JSON.parse(text);
  } catch (error) {
    throw new Failure("usage", `Cannot read ${path}: ${(error as Error).message}`);
  }
  checkOptions(config, `use ${path}`, RULES);
  const types = Object.entries(config.types ?? {})
    .map(([name, codec]) => [name, codec.startsWith(".") ? resolve(dirname(path), codec) : codec]);
  return { ...config, types: Object.fromEntries(types) };
}

/** Whether a name in the config means this type. It may leave out the start of the full name. */
export function namesType(name: string, fullName: string): boolean {
  return `.${fullName.replaceAll("+", ".")}`.endsWith(`.${name.replaceAll("+", ".").replace(/<.*/, "")}`);
}

/** What a table of the config has for a type. The longest name wins. */
export function entryFor<T>(table: Readonly<Record<string, T>> | undefined, fullName: string): T | undefined {
  const names = Object.keys(table ?? {}).filter((name) => namesType(name, fullName));
  return table?.[names.sort((a, b) => b.length - a.length)[0]];
}

/** Whether the config passes over a type, by its own name or by its namespace's. */
export function isExcluded({ exclude = [] }: Config, type: Pick<Type, "name" | "candidates">): boolean {
  // A type that nothing declares may be in any imported namespace, so only its own name can exclude it.
  return exclude.some((name) =>
    type.name.replaceAll("+", ".").startsWith(`${name}.`) ||
    [type.name, ...type.candidates ?? []].some((fullName) => namesType(name, fullName))
  );
}
