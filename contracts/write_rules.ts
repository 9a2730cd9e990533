/**
 * Codecs for message members that upstream's readers hold to more than a type: "not blank", "at least 1" and the like.
 * We keep these rules when we write (`strict_encoder.ts`) and publish them (`json_schema.ts`), so that every peer takes
 * our messages. We do not apply them when we read, so that we take every peer's.
 */

import * as c from "../cache/codec/c.ts";
import { type Codec, createCodec } from "../cache/codec/create.ts";
import type { Member, Shape } from "../cache/codec/shape.ts";

/** Any other string, which a newer peer may send. Unlike `string`, it lets an editor suggest the known ones. */
export type Unlisted = string & Record<never, never>;

/** A limit on the values of one codec. */
export interface WriteRule<T = never> {
  /** What a refusal says was expected. */
  readonly expected: string;
  /** The same limit as JSON Schema keywords. */
  readonly schema: Record<string, unknown>;
  /** Whether a value keeps the rule. */
  readonly holds: (value: T) => boolean;
  /** If the member may be unset, a value that breaks the rule is written as unset instead of being refused. */
  readonly elseUnset?: boolean;
}

const rules = new WeakMap<Shape, WriteRule>();

/** A copy of a codec that carries a rule. It has a shape of its own, by which the rule is found. */
function ruled<T>({ shape }: Codec<T>, rule: WriteRule<T>): Codec<T> {
  const codec = createCodec<T>({ ...shape });
  rules.set(codec.shape, rule);
  return codec;
}

/** The rule on a shape, if it has one. */
export function ruleOf(shape: Shape): WriteRule | undefined {
  return rules.get(shape);
}

/** Whether a member's key is written even when it is unset. `messages/shared_slots.ts` has the kinds of member. */
export function isAlwaysWritten({ optional, encodedDefault, shape }: Member): boolean {
  if (!optional) return true;
  // Written: `nilIfUnset` (nullable, no default) and `defaulted`. Left out: `omittedIfNull` and `optional`.
  return shape.kind === "nullable" ? encodedDefault === undefined : encodedDefault !== undefined;
}

// V8 has so many kinds of string that looking this up on each one goes megamorphic.
const charCodeAt = String.prototype.charCodeAt;

/** Whether a string has more than white space. Rust and C# count U+0085 as that, though JavaScript does not. */
export function isText(value: string): boolean {
  const first = charCodeAt.call(value, 0);
  return (first > 0x20 && first < 0x80) || /[^\s\x85]/.test(value);
}

/** A string that is not blank. */
export const text: Codec<string> = ruled(c.string, {
  expected: "text that is not blank",
  schema: { pattern: "\\S" },
  holds: isText,
  elseUnset: true,
});

/** A record's key. A store may hold one that is all white space, and must still be able to serve it. */
export const key: Codec<string> = ruled(c.string, {
  expected: "a key that is not empty",
  schema: { minLength: 1 },
  holds: (value) => value !== "",
  elseUnset: true,
});

/** A list of {@linkcode text}. */
export const texts: Codec<string[]> = c.list(text);

/** A list of {@linkcode key}. */
export const keys: Codec<string[]> = c.list(key);

/** A float64 that JSON can hold. */
export const finite: Codec<number> = ruled(c.float64, {
  expected: "a finite number",
  schema: {},
  holds: Number.isFinite,
});

/** One of `values` when we write it, and any string when we read it. */
export function listed(...values: string[]): Codec<string> {
  const expected = values.map((value) => JSON.stringify(value)).join(" or ");
  return ruled(c.string, { expected, schema: { enum: values }, holds: (value) => values.includes(value) });
}

/** An integer from `minimum` up, and up to `maximum` if there is one. */
export function between(minimum: number, maximum?: number): Codec<number> {
  return ruled(c.safeInteger, {
    expected: maximum === undefined ? `at least ${minimum}` : `${minimum} to ${maximum}`,
    schema: { minimum, ...(maximum === undefined ? {} : { maximum }) },
    holds: (value) => value >= minimum && value <= (maximum ?? Infinity),
  });
}

/** A list or a byte string that is not empty. */
export function filled<T extends { length: number }>(codec: Codec<T>): Codec<T> {
  const schema = codec.shape.kind === "list" ? { minItems: 1 } : { minLength: 1 };
  return ruled(codec, { expected: "something that is not empty", schema, holds: (value) => value.length > 0 });
}

/** A list without repeats. */
export function unique(codec: Codec<string[]>): Codec<string[]> {
  const holds = (value: string[]): boolean => new Set(value).size === value.length;
  return ruled(codec, { expected: "a list without repeats", schema: { uniqueItems: true }, holds });
}
