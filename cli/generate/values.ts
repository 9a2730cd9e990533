/** C# values, and the literals, conversions and operators that make constants. */

import { NotConstant } from "./problems.ts";
import { system, type Type } from "./types.ts";

/**
 * A value. Its `data` is null; a bigint for an integer, a char, an enum, or the ticks of a time; a number for a float;
 * text for a string, a decimal or a Guid; the items of a collection or a tuple, where a map's are pairs and a `T[,]`
 * has its lengths and then a list; or an object's members, of which those that are not known are undefined.
 */
export interface Value {
  readonly type: Type;
  readonly data: null | boolean | bigint | number | string | readonly Value[] | Map<string, Value | undefined>;
}

/** The bits of each integer type, and whether it is signed. */
export const INTEGERS: ReadonlyMap<string, readonly [bits: number, isSigned: boolean]> = new Map(
  Object.entries(
    {
      SByte: [8, true],
      Byte: [8, false],
      Int16: [16, true],
      UInt16: [16, false],
      Char: [16, false],
      Int32: [32, true],
      UInt32: [32, false],
      Int64: [64, true],
      UInt64: [64, false],
    } as const,
  ).map(([name, form]) => [`System.${name}`, form]),
);

/** A value of a type of the `System` namespace. */
export function of(name: string, data: Value["data"]): Value {
  return { type: system(name), data };
}

/** Gives up on a value. */
export function unknown(): never {
  throw new NotConstant();
}

function wrapped(name: string, value: bigint): bigint {
  const [bits, isSigned] = INTEGERS.get(name) ?? unknown();
  return isSigned ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value);
}

/** Whether an integer type can hold a value. */
export function fits(name: string, value: bigint): boolean {
  return wrapped(name, value) === value;
}

/** Whether a type is a number or a char. */
export function isNumeric({ name }: Type): boolean {
  return INTEGERS.has(name) || ["System.Single", "System.Double", "System.Decimal"].includes(name);
}

/** A cast from one numeric type to another. */
export function castNumber({ data }: Value, type: Type): Value {
  if (type.name === "System.Decimal") return { type, data: typeof data === "number" ? unknown() : String(data) };
  if (type.name === "System.Single") return { type, data: Math.fround(Number(data)) };
  if (type.name === "System.Double") return { type, data: Number(data) };
  if (typeof data === "bigint") return { type, data: wrapped(type.name, data) };
  const whole = Number.isFinite(Number(data)) ? BigInt(Math.trunc(Number(data))) : unknown();
  return { type, data: fits(type.name, whole) ? whole : unknown() };
}

const ESCAPES: Record<string, string> = {
  0: "\0",
  a: "\x07",
  b: "\b",
  e: "\x1b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
};

/** The text that the inside of a string literal stands for. */
export function unescaped(text: string): string {
  return text.replace(
    /\\(?:u([\da-fA-F]{4})|U([\da-fA-F]{8})|x([\da-fA-F]{1,4})|(.))/g,
    (_, u, long, x, other) => other ? ESCAPES[other] ?? other : String.fromCodePoint(parseInt(u ?? long ?? x, 16)),
  );
}

function rawString(text: string): string {
  const quotes = /^"+/.exec(text)![0].length;
  const lines = text.slice(quotes, -quotes).split("\n");
  return lines.length === 1 ? lines[0] : lines.slice(1, -1).map((line) => line.slice(lines.at(-1)!.length)).join("\n");
}

function integerLiteral(text: string): Value {
  const [, digits, suffix] = /^(.*?)([ul]*)$/.exec(text)!;
  const data = BigInt(digits);
  const name = ["Int32", "UInt32", "Int64", "UInt64"]
    .filter((name) => (!suffix.includes("u") || name[0] === "U") && (!suffix.includes("l") || name.endsWith("64")))
    .find((name) => fits(`System.${name}`, data));
  return of(name ?? unknown(), data);
}

/** A decimal keeps the digits that it was written with, trailing zeros included. */
function decimalLiteral(text: string): string {
  const [, whole, fraction = "", exponent = "0"] = /^(\d*)(?:\.(\d+))?(?:e(.+))?m$/.exec(text) ?? unknown();
  const scale = fraction.length - Number(exponent);
  if (Math.abs(scale) > 28) unknown();
  const digits = BigInt(whole + fraction) * 10n ** BigInt(Math.max(-scale, 0));
  if (digits >> 96n) unknown();
  const padded = String(digits).padStart(scale + 1, "0");
  return scale > 0 ? `${padded.slice(0, -scale)}.${padded.slice(-scale)}` : padded;
}

/** The value of a literal, by the grammar's name for its kind. */
export function literalValue(kind: string, text: string): Value {
  const number = text.toLowerCase().replaceAll("_", "");
  // Bytes that were not UTF-8 have been replaced, and a `u8` literal is no string.
  if (text.includes("\ufffd") || number.endsWith('"u8')) unknown();
  switch (kind) {
    case "null_literal":
      return of("Object", null);
    case "boolean_literal":
      return of("Boolean", text === "true");
    case "integer_literal":
      return integerLiteral(number);
    case "real_literal":
      if (number.endsWith("m")) return of("Decimal", decimalLiteral(number));
      return number.endsWith("f") ? of("Single", Math.fround(parseFloat(number))) : of("Double", parseFloat(number));
    case "character_literal":
      return of("Char", BigInt(unescaped(text.slice(1, -1)).charCodeAt(0)));
    case "string_literal":
      return of("String", unescaped(text.slice(1, -1)));
    case "verbatim_string_literal":
      return of("String", text.slice(2, -1).replaceAll('""', '"'));
    case "raw_string_literal":
      return of("String", rawString(text));
    default:
      return unknown();
  }
}

/** The type in which C# works on two numbers. */
function promoted(...values: Value[]): Type {
  const has = (name: string): boolean => values.some(({ type }) => type.name === `System.${name}`);
  const isNegative = values.some(({ data }) => Number(data) < 0);
  const name = ["Decimal", "Double", "Single", "UInt64", "Int64", "UInt32"].find(has) ?? "Int32";
  return system(name === "UInt32" && isNegative ? "Int64" : name);
}

/** A prefix operator on a number or a bool. */
export function unary(operator: string, value: Value): Value {
  const { data } = value;
  if (operator === "!" && typeof data === "boolean") return of("Boolean", !data);
  if (!isNumeric(value.type)) unknown();
  const type = promoted(value);
  if (operator === "+") return castNumber(value, type);
  if (operator === "~" && typeof data === "bigint") return castNumber({ type, data: ~data }, type);
  if (operator !== "-") unknown();
  if (typeof data === "string") return { type, data: data.startsWith("-") ? data.slice(1) : `-${data}` };
  if (typeof data === "number") return { type, data: -data };
  const negated = -(data as bigint);
  return of(type.name.endsWith("32") && fits("System.Int32", negated) ? "Int32" : "Int64", negated);
}

/** Each operator works on two bigints or on two numbers alike. */
const OPERATORS: Record<string, (a: number, b: number) => number | bigint | boolean> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => Object.is(b, 0n) ? unknown() : a / b,
  "%": (a, b) => Object.is(b, 0n) ? unknown() : a % b,
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
};

/** A value as `+` joins it to a string. Other types' text depends on the culture. */
export function asText({ type, data }: Value): string {
  if (data === null || type.name === "System.String") return data as string | null ?? "";
  if (type.name === "System.Char") return String.fromCharCode(Number(data));
  return INTEGERS.has(type.name) && (data as bigint) >= 0n ? String(data) : unknown();
}

/** A binary operator on numbers, strings or bools. */
export function binary(operator: string, left: Value, right: Value): Value {
  const has = (name: string): boolean => [left, right].some(({ type }) => type.name === `System.${name}`);
  if (operator === "+" && has("String")) return of("String", asText(left) + asText(right));
  if (operator === "&&" && has("Boolean")) return of("Boolean", left.data && right.data);
  if (operator === "||" && has("Boolean")) return of("Boolean", left.data || right.data);
  if (!isNumeric(left.type) || !isNumeric(right.type) || has("Decimal")) unknown();
  if (["<<", ">>", ">>>"].includes(operator)) {
    const type = promoted(left);
    const [bits] = INTEGERS.get(type.name) ?? unknown();
    const [value, count] = [left.data as bigint, BigInt(Number(right.data) & (bits - 1))];
    const data = operator === "<<"
      ? value << count
      : (operator === ">>" ? value : BigInt.asUintN(bits, value)) >> count;
    return castNumber({ type, data }, type);
  }
  const type = promoted(left, right);
  const [a, b] = [left, right].map((value) => castNumber(value, type).data as number);
  const data = (OPERATORS[operator] ?? unknown())(a, b);
  return typeof data === "boolean" ? of("Boolean", data) : castNumber({ type, data }, type);
}

const TICKS = { Ticks: 1, Milliseconds: 1e4, Seconds: 1e7, Minutes: 6e8, Hours: 36e9, Days: 864e9 };
const MAX_TICKS = 3155378975999999999n;
/** The ticks of 1970, counted from the year 1. */
export const UNIX_EPOCH_TICKS = 621355968000000000n;
/** `Guid.Empty` */
export const EMPTY_GUID = "00000000-0000-0000-0000-000000000000";

function floatConstants(max: number, epsilon: number): Record<string, number> {
  return {
    MaxValue: max,
    MinValue: -max,
    Epsilon: epsilon,
    NaN,
    PositiveInfinity: Infinity,
    NegativeInfinity: -Infinity,
  };
}

const CONSTANTS: Record<string, Record<string, Value["data"]>> = {
  Single: floatConstants(3.4028234663852886e38, 2 ** -149),
  Double: floatConstants(Number.MAX_VALUE, Number.MIN_VALUE),
  Decimal: { Zero: "0", One: "1", MinusOne: "-1", MaxValue: `${2n ** 96n - 1n}`, MinValue: `-${2n ** 96n - 1n}` },
  String: { Empty: "" },
  Guid: { Empty: EMPTY_GUID },
  TimeSpan: { Zero: 0n, MinValue: -(2n ** 63n), MaxValue: 2n ** 63n - 1n },
  DateTime: { MinValue: 0n, MaxValue: MAX_TICKS, UnixEpoch: UNIX_EPOCH_TICKS },
  DateTimeOffset: { MinValue: 0n, MaxValue: MAX_TICKS, UnixEpoch: UNIX_EPOCH_TICKS },
  DateOnly: { MinValue: 0n },
  TimeOnly: { MinValue: 0n },
};

/** A static member of a type that the source does not declare, such as `int.MaxValue`. */
export function libraryConstant(type: Type, member: string): Value {
  const name = type.name.replace(/^System\./, "");
  if (INTEGERS.has(type.name) && /^M(in|ax)Value$/.test(member)) {
    const [bits, isSigned] = INTEGERS.get(type.name)!;
    const min = isSigned ? -(1n << BigInt(bits - 1)) : 0n;
    return { type, data: member === "MinValue" ? min : min + (1n << BigInt(bits)) - 1n };
  }
  if (/^(Math|MathF|Mathf)$/.test(name) && member === "PI") {
    return castNumber(of("Double", Math.PI), system(name === "Math" ? "Double" : "Single"));
  }
  if (name.startsWith("Collections.Immutable.") && member === "Empty") return { type, data: [] };
  const constants = Object.hasOwn(CONSTANTS, name) ? CONSTANTS[name] : {};
  return Object.hasOwn(constants, member) ? { type, data: constants[member] } : unknown();
}

function timeSpan(units: number[], args: readonly Value[]): Value {
  const ticks = args.map(({ data }, at) => {
    if (typeof data === "bigint") return data * BigInt(units[at]);
    // Runtimes differ in how they round a part of a millisecond.
    const exact = Number(data) * units[at];
    return Number.isSafeInteger(exact / TICKS.Milliseconds) ? BigInt(exact) : unknown();
  });
  return of("TimeSpan", ticks.reduce((sum, part) => sum + part));
}

/** What a static method or, for `new`, a constructor of such a type gives. */
export function libraryCall(type: Type, method: string, args: readonly Value[]): Value {
  const texts = args.map(({ type, data }) => type.name === "System.String" ? data as string | null : null);
  const areNumbers = args.length > 0 && args.every(({ type }) => isNumeric(type));
  const call = `${type.name.replace(/^System\./, "")}.${method}`;
  const unit = /^TimeSpan\.From(\w+)$/.exec(call)?.[1] as keyof typeof TICKS;
  if (unit in TICKS && areNumbers && args.length === 1) return timeSpan([TICKS[unit]], args);
  if (call === "TimeSpan.new" && areNumbers && args.length <= 5) {
    const units = [TICKS.Days, TICKS.Hours, TICKS.Minutes, TICKS.Seconds, TICKS.Milliseconds];
    return timeSpan(args.length === 1 ? [1] : units.slice(args.length === 3 ? 1 : 0), args);
  }
  if (call === "Version.new" && areNumbers) return { type, data: args.map(asText).join(".") };
  if (call === "DateTime.new" && areNumbers && [3, 6, 7].includes(args.length)) {
    const [year, month, day, ...time] = args.map(({ data }) => Number(data));
    const date = new Date(Date.UTC(2000, 0, 1, ...time)).setUTCFullYear(year, month - 1, day);
    return { type, data: BigInt(date) * 10_000n + UNIX_EPOCH_TICKS };
  }
  if (args.length !== 1 || texts[0] === null) unknown();
  if (/^(Uri\.new|Version\.(new|Parse)|Text\.StringBuilder\.new)$/.test(call)) return { type, data: texts[0] };
  const isGuid = /^Guid\.(new|Parse)$/.test(call) && /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(texts[0]!);
  return isGuid ? { type, data: texts[0]!.toLowerCase() } : unknown();
}
