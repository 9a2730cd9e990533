/**
 * Encodes a message after checking it against the rules of `write_rules.ts`. A blank string in a member that may be
 * unset is written as unset; any other broken rule is a `CodecError`. The checks are compiled on first use.
 */

import type { Codec } from "../cache/codec/create.ts";
import { Fault } from "../cache/codec/error.ts";
import { writerFor } from "../cache/codec/compile_writer.ts";
import { FunctionSource, quote } from "../cache/codec/function_source.ts";
import type { Member, Shape } from "../cache/codec/shape.ts";
import { type Write, writeWhole } from "../cache/codec/writer.ts";
import { isAlwaysWritten, ruleOf, type WriteRule } from "./write_rules.ts";

/** Checks a value and returns it, or a copy with its blank members unset. The caller's value is never changed. */
type Tidy = (value: unknown) => unknown;

/** A rule is tried only on a value of the right type, since the codec's writer has a better error for the others. */
const TYPE_TESTS: Partial<Record<Shape["kind"], string>> = {
  string: 'typeof y==="string"',
  integer: 'typeof y==="number"',
  float64: 'typeof y==="number"',
  bytes: "y instanceof Uint8Array",
  list: "Array.isArray(y)",
};

function broken({ expected }: WriteRule): Fault {
  return new Fault({ code: "invalid_value", expected, found: "another value" });
}

/**
 * In the generated source `whole` is the record or list that was given, `x` is the same until a change forces a copy,
 * `y` is the member or item being checked, and `at` is its name or index, for an error's path.
 */
class TidySource extends FunctionSource {
  tidy(shape: Shape): Tidy {
    return this.build(
      `tidy ${shape.name}`,
      "x",
      `const whole=x;let at,y;${this.withPath(this.#body(shape), "at")}return x`,
    );
  }

  #body(shape: Shape): string {
    if (shape.kind === "keyed") {
      const copy = `{${shape.members.map(({ name }) => `${quote(name)}:x[${quote(name)}]`)}}`;
      const checks = shape.members.map((member) => this.#member(member, copy));
      return `if(typeof x!=="object"||x===null)return x;${checks.join("")}`;
    }
    if (shape.kind !== "list") return "";
    return `if(!Array.isArray(x))return x;for(at=0;at<x.length;at++){y=x[at];${this.#check(shape.item)}
      if(y!==x[at]){if(x===whole)x=x.slice();x[at]=y}}`;
  }

  #member(member: Member, copy: string): string {
    const { shape } = member;
    const nullable = shape.kind === "nullable";
    // How this member says "unset": left out, as nil, or not at all if it is required.
    const unset = !isAlwaysWritten(member) ? "undefined" : nullable ? "null" : undefined;
    const check = this.#check(nullable ? shape.item : shape, unset);
    const fill = nullable && member.optional ? `y??=${unset};` : "";
    const name = quote(member.name);
    if (fill + check === "") return "";
    return `{at=${name};const given=y=x[${name}];${fill}${check}if(y!==given){if(x===whole)x=${copy};x[${name}]=y}}`;
  }

  /** Statements that check `y` and all inside it. `unset` is the expression to put in place of a blank value. */
  #check(shape: Shape, unset?: string): string {
    const nested = shape.kind === "keyed" || shape.kind === "list";
    const inner = nested ? `y=${this.constant(new TidySource().tidy(shape))}(y);` : "";
    const rule = ruleOf(shape);
    if (!rule) return inner;
    const otherwise = rule.elseUnset && unset ? `y=${unset}` : `throw ${this.constant(broken)}(${this.constant(rule)})`;
    return `${inner}if(${TYPE_TESTS[shape.kind]}&&!${this.constant(rule.holds)}(y))${otherwise};`;
  }
}

const compiled = new WeakMap<Shape, Write>();

function compile(shape: Shape): Write {
  const [tidy, write] = [new TidySource().tidy(shape), writerFor(shape)];
  const strict: Write = (writer, value, depth) => write(writer, tidy(value), depth);
  compiled.set(shape, strict);
  return strict;
}

/** Writes a value that keeps the write rules, with blank optional strings as unset. Throws a `CodecError` if not. */
export function encodeStrictly<T>({ shape }: Codec<T>, value: T): Uint8Array {
  return writeWhole(shape.name, compiled.get(shape) ?? compile(shape), value);
}
