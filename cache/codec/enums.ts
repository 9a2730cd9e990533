/** C# enums, which travel as their underlying integers. */

import { type Codec, createCodec, encodeDeclared, shapeOf } from "./create.ts";
import { badDeclaration } from "./error.ts";

/** The codec of an enum. Like C#, it keeps values that have no name, such as those of a newer build. */
export interface EnumCodec<T, Values> extends Codec<T> {
  /** The named values. */
  readonly values: Readonly<Values>;
  /** The name of a value, or undefined if it has none. */
  readonly nameOf: (value: T) => keyof Values | undefined;
}

/** The codec of a `[Flags]` enum. Its helpers stay right where `|` and `&` would turn bit 31 negative. */
export interface FlagsCodec<T, Values> extends EnumCodec<T, Values> {
  /** The value with these flags set. */
  readonly of: (...flags: (keyof Values)[]) => T;
  /** Whether every bit of a flag is set in a value. */
  readonly has: (value: T, flag: keyof Values) => boolean;
}

/** A C# enum over the integer codec `underlying`. */
export function enumeration<T extends number | bigint, const Values extends Record<string, NoInfer<T>>>(
  name: string,
  underlying: Codec<T>,
  values: Values,
): EnumCodec<T, Values> {
  const shape = shapeOf(underlying, name);
  if (shape.kind !== "integer" && shape.kind !== "long") throw badDeclaration(name, "an integer codec", shape.name);
  const named = Object.entries(values);
  for (const [label, value] of named) encodeDeclared(underlying, value, `${name}.${label}`);
  const labels = Object.freeze({ ...values });
  return {
    ...createCodec<T>({ ...shape, name, labels }),
    values: labels,
    nameOf: (value) => named.find((entry) => entry[1] === value)?.[0],
  };
}

/**
 * A C# `[Flags]` enum over the integer codec `underlying`.
 *
 * @example
 * ```ts
 * import { c } from "@cultwire/core/codec";
 *
 * const Access = c.flags("Access", c.uint32, { read: 1, write: 2 });
 * console.log(Access.has(Access.of("read", "write"), "write")); // true
 * ```
 */
export function flags<T extends number | bigint, const Values extends Record<string, NoInfer<T>>>(
  name: string,
  underlying: Codec<T>,
  values: Values,
): FlagsCodec<T, Values> {
  const codec = enumeration(name, underlying, values);
  function bitsOf(flag: keyof Values): bigint {
    if (Object.hasOwn(codec.values, flag)) return BigInt(codec.values[flag]);
    throw new RangeError(`Cannot use the flag ${String(flag)}: ${name} has none of that name`);
  }
  const toValue = codec.shape.kind === "long" ? BigInt : Number;
  return {
    ...codec,
    of: (...set) => toValue(set.reduce((bits: bigint, flag) => bits | bitsOf(flag), 0n)) as T,
    has: (value, flag) => (BigInt(value) & bitsOf(flag)) === bitsOf(flag),
  };
}
