/** Makes each shape's converter to or from JSON. In the generated source `x` is the value and `d` the depth. */

import { checkDepth, CodecError, Fault, misfit, nameArm, prependPath, unknownKind } from "./error.ts";
import { absentValue } from "./compile_reader.ts";
import { FunctionSource, quote } from "./function_source.ts";
import { anyFromJson, anyToJson, pathStep } from "./json_any.ts";
import { type Convert, convertItems, convertPairs, type Direction, leafConverter, viaWire } from "./json_leaves.ts";
import { readOnlyMarkOf, rememberReadOnly } from "./read_only.ts";
import { type IntegerShape, type Member, type RecordShape, type Shape, type UnionShape, wireOf } from "./shape.ts";
import { repeatedKey } from "./writer.ts";

/** Gives a shape's converter. */
export type JsonCompiler = (shape: Shape) => Convert;

/** Variations on the JSON form. */
export interface JsonCompilerOptions {
  /** Gives the converter to use for a shape in place of the usual one. */
  readonly wrap?: (usual: Convert, shape: Shape) => Convert;
  /** Hears of each member that its record does not declare, which is then passed over and not refused. */
  readonly onUnknown?: (record: string, member: string) => void;
}

const HOLDERS: Shape["kind"][] = ["any", "lazy", "nullable", "list", "set", "map", "tuple", "union", "slots", "keyed"];

/** The member that a read-only record gains in JSON, so that it cannot be taken back as if it were whole. */
const READ_ONLY = "$readOnly";

/** Converts a whole value, and turns any refusal into a {@linkcode CodecError}. */
export function convertWhole(direction: Direction, compile: JsonCompiler, shape: Shape, value: unknown): unknown {
  try {
    return compile(shape)(value, 1);
  } catch (thrown) {
    throw thrown instanceof Fault ? new CodecError(direction, shape.name, thrown.facts, thrown.path) : thrown;
  }
}

/** Makes a function that gives each shape's converter, compiling it once. */
export function createJsonCompiler(direction: Direction, options: JsonCompilerOptions = {}): JsonCompiler {
  const compiled = new WeakMap<Shape, Convert>();
  const encoding = direction === "encode";

  function compile(shape: Shape): Convert {
    let convert = compiled.get(shape);
    if (!convert) {
      convert = checkedByWire(shape, usualConverter(shape));
      compiled.set(shape, convert = options.wrap?.(convert, shape) ?? convert);
    }
    return convert;
  }

  /** A leaf with bytes of its own may hold fewer values than its kind does. */
  function checkedByWire(shape: Shape, usual: Convert): Convert {
    const isLeaf = !HOLDERS.includes((shape.kind === "transform" ? shape.inner : shape).kind);
    if (!wireOf(shape) || !isLeaf) return usual;
    const checked = viaWire(shape);
    return (value, depth) => encoding ? usual(checked(value), depth) : checked(usual(value, depth));
  }

  function usualConverter(shape: Shape): Convert {
    switch (shape.kind) {
      case "any":
        return encoding ? anyToJson : anyFromJson;
      case "lazy":
        return (value, depth) => compile(shape.resolve())(value, depth);
      case "transform": {
        const inner = compile(shape.inner);
        if (!encoding) return (json, depth) => shape.decode(inner(json, depth));
        return (value, depth) => {
          const stored = shape.encode(value);
          const mark = readOnlyMarkOf(value);
          if (mark) rememberReadOnly(stored, mark);
          return inner(stored, depth);
        };
      }
      case "nullable": {
        const item = compile(shape.item);
        return (value, depth) => value === null ? null : item(value, depth);
      }
      case "list":
        return new ConverterSource(compile, !encoding).list(shape.name, shape.item);
      case "set": {
        const item = compile(shape.item);
        return (items, depth) => {
          if (!encoding) return new Set(convertItems(items, depth, item));
          if (!(items instanceof Set)) throw misfit("a Set", items);
          return convertItems([...items], depth, item);
        };
      }
      case "map": {
        const writeKey = (encoding ? compile : createJsonCompiler("encode"))(shape.key);
        return mapConverter(direction, compile(shape.key), compile(shape.value), writeKey);
      }
      case "tuple":
        return tupleConverter(shape.items.map(compile));
      case "union":
        return unionConverter(shape, compile);
      case "slots":
      case "keyed":
        return new ConverterSource(compile, !encoding).record(shape, options.onUnknown ?? refuseUnknown);
      default:
        return leafConverter(shape, direction);
    }
  }

  return compile;
}

/** `writeKey` gives a key's JSON form, by which repeats are told. */
function mapConverter(direction: Direction, key: Convert, value: Convert, writeKey: Convert): Convert {
  const encoding = direction === "encode";
  return (given, depth) => {
    if (encoding && !(given instanceof Map)) throw misfit("a Map", given);
    const seen = new Set<string>();
    const distinctKey: Convert = (given, depth) => {
      const converted = key(given, depth);
      if (converted === null) throw misfit("a map key", null);
      const identity = JSON.stringify(encoding ? converted : writeKey(converted, depth));
      if (seen.size === seen.add(identity).size) throw repeatedKey();
      return converted;
    };
    const pairs = convertPairs(encoding ? [...given as Iterable<unknown>] : given, depth, distinctKey, value);
    return encoding ? pairs : new Map(pairs as [unknown, unknown][]);
  };
}

function tupleConverter(items: readonly Convert[]): Convert {
  return (tuple, depth) => {
    if (!Array.isArray(tuple) || tuple.length !== items.length) throw misfit(`an array of ${items.length}`, tuple);
    let index = 0;
    return convertItems(tuple, depth, (item, depth) => items[index++](item, depth));
  };
}

function unionConverter(shape: UnionShape, compile: JsonCompiler): Convert {
  const { name, arms } = shape;
  const bodies = new Map<unknown, Convert>(arms.map(({ body }) => [body.armKind, compile(body)]));
  return (value, depth) => {
    if (typeof value !== "object" || value === null) throw misfit(`${name} (an object)`, value);
    const { kind } = value as { kind: string };
    const body = bodies.get(kind);
    if (!body) throw unknownKind(shape);
    try {
      return body(value, depth + 1);
    } catch (thrown) {
      throw nameArm(thrown, name, kind);
    }
  };
}

function refuseUnknown(record: string, member: string): never {
  if (member === READ_ONLY) {
    throw new Fault({
      code: "read_only",
      expected: `a whole ${record}`,
      found: "one that lacks members which its reader did not know",
    });
  }
  const fault = new Fault({ code: "invalid_value", expected: `a member of ${record}`, found: "an unknown name" });
  throw prependPath(fault, pathStep(member));
}

/** A test that the variable `x` is a common value of this shape, which is the same in JSON. */
function isOwnForm(shape: Shape, x: string, decoding: boolean): string {
  switch (wireOf(shape) ? undefined : shape.kind) {
    case "bool":
      return `typeof ${x}==="boolean"`;
    case "string":
      // A lone surrogate can wait to be mended until it is read, and looking for one is most of the cost of writing.
      return `typeof ${x}==="string"${decoding ? `&&${x}.isWellFormed()` : ""}`;
    case "integer":
      return `Number.isInteger(${x})&&${x}>0&&${x}<=${(shape as IntegerShape).max}`;
    case "float64":
      return `Number.isFinite(${x})&&${x}!==0`;
    default:
      return "false";
  }
}

class ConverterSource extends FunctionSource {
  constructor(readonly compile: JsonCompiler, readonly decoding: boolean) {
    super();
  }

  list(name: string, item: Shape): Convert {
    const loop = `for(;i<n;i++){const item=x[i];y[i]=${this.#value(item, "item")}}`;
    return this.build(
      `json ${name}`,
      "x,d",
      `if(!Array.isArray(x))throw ${this.constant(misfit)}("an array",x);${this.constant(checkDepth)}(d);
      const n=x.length,y=new Array(n);let i=0;${this.withPath(loop, "i")}return y`,
    );
  }

  record({ name, members, armKind }: RecordShape, onUnknown: (record: string, member: string) => void): Convert {
    const properties = armKind === undefined ? [] : [`kind:${quote(armKind)}`];
    const known = [...members.map(({ name }) => name), ...armKind === undefined ? [] : ["kind"]];
    const findUnknown = `for(const key in x)switch(key){${known.map((name) => `case ${quote(name)}:continue;`).join("")}
      default:${this.constant(onUnknown)}(${quote(name)},key)}`;
    let steps = "", additions = "";
    members.forEach((member, index) => {
      const key = quote(member.name), x = `x${index}`;
      const load = this.decoding && member.name in Object.prototype
        ? `Object.hasOwn(x,${key})?x[${key}]:undefined`
        : `x[${key}]`;
      steps += `at=${key};let ${x}=${load};${x}=${this.#member(member, x)};`;
      if (member.optional) additions += `if(${x}!==undefined)y[${key}]=${x};`;
      // Only a computed "__proto__" makes an ordinary property.
      else properties.push(`${member.name === "__proto__" ? `[${key}]` : key}:${x}`);
    });
    if (!this.decoding) additions += `if(${this.constant(readOnlyMarkOf)}(x))y[${quote(READ_ONLY)}]??=true;`;
    return this.build(
      `json ${name}`,
      "x,d",
      `if(typeof x!=="object"||x===null||Array.isArray(x))
        throw ${this.constant(misfit)}(${quote(`${name} (an object)`)},x);
      ${this.constant(checkDepth)}(d);${this.decoding ? findUnknown : ""}
      let at;${this.withPath(`${steps}const y={${properties}};${additions}return y`, "at")}`,
    );
  }

  #value(shape: Shape, x: string): string {
    return `(${isOwnForm(shape, x, this.decoding)}?${x}:${this.constant(this.compile(shape))}(${x},d+1))`;
  }

  #member(member: Member, x: string): string {
    const converted = this.#value(member.shape, x);
    const isAbsent = `${x}${member.optional ? "==null" : "===undefined"}`;
    if (this.decoding) return `${isAbsent}?${this.#absent(member)}:${converted}`;
    return member.optional ? `${x}===undefined?undefined:${converted}` : converted;
  }

  #absent(member: Member): string {
    if (!member.encodedDefault && member.optional) return "undefined";
    const refuse = (): never => {
      throw new Fault({ code: "missing_member", expected: member.shape.name, found: "nothing" });
    };
    return `${this.constant(absentValue(member) ?? refuse)}()`;
  }
}
