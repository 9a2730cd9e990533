/** Applies the write rules before a value is encoded. Like the codecs, the checks are compiled on first use. */

import type { Codec } from "../cache/codec/create.ts";
import { Fault } from "../cache/codec/error.ts";
import { writerFor } from "../cache/codec/compile_writer.ts";
import { FunctionSource, quote } from "../cache/codec/function_source.ts";
import type { Member, Shape } from "../cache/codec/shape.ts";
import { type Write, writeWhole } from "../cache/codec/writer.ts";
import { isAlwaysWritten, ruleOf, type WriteRule } from "./write_rules.ts";

/** Gives the value to write: the same one, or a copy whose blanks are unset. A value of the wrong type passes. */
type Tidy = (value: unknown) => unknown;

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

/** In the generated source `x` is the record or list, and `y` is the member or item in hand. */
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
    const unset = !isAlwaysWritten(member) ? "undefined" : nullable ? "null" : undefined;
    const check = this.#check(nullable ? shape.item : shape, unset);
    const fill = nullable && member.optional ? `y??=${unset};` : "";
    const name = quote(member.name);
    return fill + check &&
      `{at=${name};const given=y=x[${name}];${fill}${check}if(y!==given){if(x===whole)x=${copy};x[${name}]=y}}`;
  }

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
