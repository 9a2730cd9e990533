/**
 * Lets an untyped library do our job: turns its arrays into named objects and back. The conversions are generated per
 * type, so they cost what hand-written ones would. They check nothing, which favours the peers.
 */

import { resolveShape, type Shape } from "../cache/codec/shape.ts";

type Convert = (value: unknown) => unknown;

/** Compiles the conversion to `"named"` objects from arrays, or to `"arrays"` from named objects. */
export function compileNaming(root: Shape, to: "named" | "arrays"): Convert {
  const names = new Map<Shape, string>();
  const sources: string[] = [];

  function convert(given: Shape, value: string): string {
    const shape = resolveShape(given);
    if (shape.kind === "nullable") return `(${value}===null?null:${convert(shape.item, value)})`;
    if (shape.kind === "list") {
      if (convert(shape.item, "y") === "y") return value;
    } else if (shape.kind !== "slots" && shape.kind !== "union") return value;
    if (!names.has(shape)) {
      const name = `f${names.size}`;
      names.set(shape, name);
      sources.push(`function ${name}(x){${body(shape)}}`);
    }
    return `${names.get(shape)}(${value})`;
  }

  function body(shape: Shape): string {
    if (shape.kind === "list") {
      return `const out=new Array(x.length);for(let i=0;i<x.length;i++)out[i]=${
        convert(shape.item, "x[i]")
      };return out`;
    }
    if (shape.kind === "union") {
      const cases = shape.arms.map(({ key, body }) =>
        to === "named"
          ? `case ${key}:return ${convert(body, "x[1]")};`
          : `case "${body.armKind}":return [${key},${convert(body, "x")}];`
      );
      return `switch(${to === "named" ? "x[0]" : "x.kind"}){${cases.join("")}}`;
    }
    if (shape.kind !== "slots") throw new TypeError(`No conversion for ${shape.kind}`);
    if (to === "named") {
      const properties = shape.members.map((member) => `${member.name}:${convert(member.shape, `x[${member.key}]`)}`);
      return `return {${shape.armKind ? `kind:"${shape.armKind}",` : ""}${properties}}`;
    }
    const items = Array(shape.length).fill("null");
    for (const member of shape.members) items[member.key] = convert(member.shape, `x.${member.name}`);
    return `return [${items}]`;
  }

  const entry = convert(root, "x");
  return new Function(`${sources.join("\n")};return (x)=>${entry}`)();
}
