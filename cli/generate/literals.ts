/** C# values as the TypeScript expressions that a codec takes, and their layout. */

import { LEAVES } from "./known_types.ts";
import { propertyKey, quote } from "./naming.ts";
import { identityOf, kindOf } from "./types.ts";
import { UNIX_EPOCH_TICKS, unknown, type Value } from "./values.ts";
import { admitsNil, type Declared, LEAF_TYPES, type Wire } from "./wire.ts";

/** An expression: text, or items between brackets, which get a line each if they do not fit on one. */
export type Code = string | { readonly open: string; readonly items: readonly Code[]; readonly close: string };

/** What the expressions refer to. */
export interface Vocabulary {
  /** A declaration's name. */
  name(declared: Declared): string;
  /** The names here of a record's members or an enum's values. */
  members(declared: Declared): readonly string[];
  /** The type of a form's values. */
  type(wire: Wire): string;
  /** The name under which something of the library's, or a global, can be used. */
  value(name: string): string;
}

const LINE_WIDTH = 120;

function flat(code: Code): string {
  if (typeof code === "string") return code;
  const space = code.open.endsWith("{") && code.items.length > 0 ? " " : "";
  return code.open + space + code.items.map(flat).join(", ") + space + code.close;
}

/** An expression's lines. `mustBreak` gives each of its own items a line even if they would fit on one. */
export function layOut(code: Code, indent = "", end = "", mustBreak = false): string[] {
  const line = indent + flat(code) + end;
  if (typeof code === "string" || code.items.length === 0 || (!mustBreak && line.length <= LINE_WIDTH)) return [line];
  return [
    indent + code.open,
    ...code.items.flatMap((item) => layOut(item, `${indent}  `, ",")),
    indent + code.close + end,
  ];
}

/** The same expression after a prefix, such as a property's name. */
export function after(prefix: string, code: Code): Code {
  return typeof code === "string" ? prefix + code : { ...code, open: prefix + code.open };
}

/** An object literal. */
export function object(entries: readonly (readonly [string, Code])[]): Exclude<Code, string> {
  return { open: "{", items: entries.map(([name, code]) => after(`${propertyKey(name)}: `, code)), close: "}" };
}

/** An array literal. */
export function array(items: readonly Code[]): Exclude<Code, string> {
  return { open: "[", items, close: "]" };
}

/** An integer as a codec of this name takes it. */
export function integer(value: bigint, codec: string): string {
  return LEAF_TYPES.get(codec) === "bigint" ? `${value}n` : String(value);
}

function float(value: number, codec: string): string {
  if (Object.is(value, -0)) return "-0";
  // A float32 is written with the fewest digits that round to it.
  for (let digits = 1; codec === "float32" && Number.isFinite(value) && digits <= 9; digits++) {
    const shorter = Number(value.toPrecision(digits));
    if (Math.fround(shorter) === value) return String(shorter);
  }
  return String(value);
}

/** A value in an `object`, where a number keeps its type's width. */
function boxed({ type, data }: Value, words: Vocabulary): string {
  const codec = LEAVES.get(type.name) ?? "";
  if (type.name === "System.String" || codec === "bool") return typeof data === "string" ? quote(data) : String(data);
  if (/^float/.test(codec)) return `new ${words.value("Float")}(${float(data as number, codec)}, ${codec.slice(-2)})`;
  return /^u?int(8|16|32)$/.test(codec) ? `new ${words.value("Integer")}(${data}, ${quote(codec)})` : unknown();
}

function leafLiteral({ type, data }: Value, codec: string, words: Vocabulary): Code {
  const time = (kind = ""): string => {
    const ticks = data as bigint;
    const [seconds, nanoseconds] = [ticks / 10_000_000n - UNIX_EPOCH_TICKS / 10_000_000n, ticks % 10_000_000n * 100n];
    return `new ${words.value("DateTime")}(${seconds}, ${nanoseconds}${kind})`;
  };
  if (kindOf(type) === "enum") unknown();
  switch (codec) {
    case "any":
      return boxed({ type, data }, words);
    case "bytes":
      return {
        open: `new ${words.value("Uint8Array")}([`,
        items: (data as Value[]).map(({ data }) => String(data)),
        close: "])",
      };
    case "char":
      return quote(String.fromCharCode(Number(data)));
    case "dateTime":
      return time();
    case "nativeDateTime":
      // Only for the zero is the kind known.
      return data === 0n ? time(', "unspecified"') : unknown();
    case "dateTimeOffset":
      return `new ${words.value("DateTimeOffset")}(${time()}, 0)`;
    case "dateOnly":
      return quote("0001-01-01");
    case "timeOnly":
      return quote("00:00:00");
  }
  if (typeof data === "bigint") return integer(data, codec);
  return typeof data === "number" ? float(data, codec) : typeof data === "string" ? quote(data) : String(data);
}

function declaredLiteral(value: Value, target: Declared, words: Vocabulary): Code {
  const body = target.body!;
  if ("labels" in body) {
    const label = words.members(target)[[...body.labels.values()].indexOf(value.data as bigint)];
    const isPlain = label !== undefined && propertyKey(label) === label;
    return isPlain ? `${words.name(target)}.values.${label}` : integer(value.data as bigint, body.codec);
  }
  if (body.kind === "union") {
    const arm = body.arms.find(({ target }) => identityOf(target.type) === identityOf(value.type))?.target ?? unknown();
    const members = declaredLiteral(value, arm, words) as Exclude<Code, string>;
    return { ...members, items: [`kind: ${quote(words.name(arm))}`, ...members.items] };
  }
  const state = value.data instanceof Map ? value.data : unknown();
  const names = words.members(target);
  return object(
    body.slots.map(({ name, wire }, at) => [names[at], literal(state.get(name) ?? unknown(), wire, words)]),
  );
}

/** A value in a wire form. It throws `NotConstant` if a part of it is not known, or the form cannot hold it. */
export function literal(value: Value, wire: Wire, words: Vocabulary): Code {
  if (value.data === null) return admitsNil(wire) ? "null" : unknown();
  const items = (): readonly Value[] => Array.isArray(value.data) ? value.data : unknown();
  const each = (values: readonly Value[]): Code[] => values.map((item) => literal(item, wire.parts[0], words));
  const inTurn = (values: readonly Value[]): Code =>
    array(values.map((item, at) => literal(item, wire.parts[at], words)));
  switch (wire.kind) {
    case "leaf":
      return wire.isChosen ? unknown() : leafLiteral(value, wire.codec, words);
    case "nullable":
      return literal(value, wire.parts[0], words);
    case "list":
    case "array":
      return array(each(items()));
    case "set":
    case "map": {
      const held = wire.kind === "set" ? each(items()) : items().map(({ data }) => inTurn(data as Value[]));
      const make = `new ${words.type(wire)}(`;
      return held.length === 0 ? `${make})` : { open: `${make}[`, items: held, close: "])" };
    }
    case "tuple":
      return inTurn(items());
    case "grid":
      return object([
        ["lengths", array(items().slice(0, -1).map(({ data }) => String(data)))],
        ["items", array(each(items().at(-1)!.data as Value[]))],
      ]);
    case "declared":
      return wire.parts.length > 0 ? unknown() : declaredLiteral(value, wire.target, words);
    default:
      return unknown();
  }
}
