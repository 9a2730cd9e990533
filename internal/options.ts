/** The one rule for options: an unknown key or a bad value is refused at once. */

import { CultwireError, nameErrorClass } from "./errors.ts";
import { quoted } from "./printable.ts";
import { MAX_TIMER_MS } from "./timers.ts";

/** A call was given an option that it does not have, or a value that it cannot use. Nothing was done. */
export class OptionError extends CultwireError<"unknown_option" | "invalid_option"> {
  static {
    nameErrorClass(this, "OptionError");
  }

  /** Always `"OptionError"`. */
  declare readonly name: "OptionError";
  /** The option or argument at fault. */
  readonly option: string;

  /** Describes what is wrong with `option`. */
  constructor(code: OptionError["code"], option: string, message: string) {
    super(code, message);
    this.option = option;
  }
}

/** What one option may hold. */
export interface Rule {
  /** Completes "it must be". */
  readonly must: string;
  readonly accepts: (value: unknown) => boolean;
}

/** A rule for each of a call's options. The type checker refuses a table that misses one. */
export type Rules<Options> = { readonly [Key in keyof Required<Options>]: Rule };

/** A rule from its words and its test. */
export function rule(must: string, accepts: (value: unknown) => boolean): Rule {
  return { must, accepts };
}

function whole(min: number, max: number = Number.MAX_SAFE_INTEGER): Rule {
  return rule(
    `a whole number ${max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`}`,
    (value) => Number.isInteger(value) && (value as number) >= min && (value as number) <= max,
  );
}

/** The common rules. */
export const is = {
  whole,
  /** A limit of bytes or items. */
  count: whole(1),
  /** Milliseconds that a timer can wait. */
  delay: whole(0, MAX_TIMER_MS),
  /** Milliseconds above 0, which may be `Infinity`. */
  timeout: rule("a number above 0", (value) => typeof value === "number" && value > 0),
  boolean: rule("true or false", (value) => typeof value === "boolean"),
  string: rule("a string", (value) => typeof value === "string"),
  text: rule("a string that is not empty", (value) => typeof value === "string" && value !== ""),
  function: rule("a function", (value) => typeof value === "function"),
  object: rule("an object", (value) => typeof value === "object" && value !== null),
  bytes: rule("a Uint8Array", (value) => value instanceof Uint8Array),
  signal: rule("an AbortSignal", (value) => value instanceof AbortSignal),
  /** For a value that is checked where it is used. */
  anything: rule("anything", () => true),
  list: (item: Rule): Rule =>
    rule(`an array in which each item is ${item.must}`, (value) => Array.isArray(value) && value.every(item.accepts)),
  oneOf: (...choices: readonly unknown[]): Rule =>
    rule(choices.map((choice) => JSON.stringify(choice)).join(" or "), (value) => choices.includes(value)),
  either: (...rules: readonly Rule[]): Rule =>
    rule(rules.map(({ must }) => must).join(", or "), (value) => rules.some(({ accepts }) => accepts(value))),
} as const;

/** The error for an option or argument that is not as it `must` be. */
export function invalidOption(option: string, must: string, value?: unknown): OptionError {
  // Only a number is repeated, since any other value may be a secret.
  const shown = typeof value === "number" ? ` (${value})` : "";
  return new OptionError("invalid_option", option, `Cannot use ${option}${shown}: it must be ${must}`);
}

/** Returns `value` if it keeps the rule. Use it for an argument, or for an option that is required. */
export function checkValue<T>(option: string, value: T, { must, accepts }: Rule): T {
  if (accepts(value)) return value;
  throw invalidOption(option, must, value);
}

/** Refuses a key that `rules` lacks and a value that breaks its rule. An option that is undefined counts as absent. */
export function checkOptions<Options extends object>(
  options: Options | undefined,
  action: string,
  rules: Readonly<Record<string, Rule>>,
): void {
  if (options === undefined) return;
  if (!is.object.accepts(options) || Symbol.iterator in options || options instanceof AbortSignal) {
    throw new OptionError("invalid_option", "options", `Cannot ${action}: its options must be an object`);
  }
  for (const key of Object.keys(options) as (keyof Options & string)[]) {
    if (!Object.hasOwn(rules, key)) {
      const message = `Cannot ${action}: it has no option ${quoted(key)}${suggestion(key, Object.keys(rules))}`;
      throw new OptionError("unknown_option", key, message);
    }
    if (options[key] !== undefined) checkValue(key, options[key], rules[key]);
  }
}

/** Those of `options` that an inner call, with these rules, takes. */
export function pickOptions<Options extends object>(options: Partial<Options>, rules: Rules<Options>): Options {
  return Object.fromEntries(Object.entries(options).filter(([key]) => Object.hasOwn(rules, key))) as Options;
}

/** The end of a message about an unknown name: the likeliest of `known`, or else all of them. */
export function suggestion(name: string, known: readonly string[]): string {
  const plain = (text: string): string => text.slice(0, 64).toLowerCase().replace(/[_-]/g, "");
  const given = plain(name);
  const scores = known.map(plain).map((other) =>
    Math.min(editDistance(given, other), other.includes(given) || given.includes(other) ? 2 : Infinity)
  );
  const best = Math.min(...scores);
  if (best <= Math.max(2, given.length / 3)) return `; did you mean ${known[scores.indexOf(best)]}?`;
  return known.length > 0 ? `, only ${known.join(", ")}` : "";
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + Number(a[i] !== b[j])));
    row = next;
  }
  return row[b.length];
}
