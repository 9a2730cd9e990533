/** What `c.any` holds: JavaScript's own values where they say enough, and a small class where they do not. */

import type { DateTime } from "./date_time.ts";

/** A number with its type on the wire. It acts as that number in arithmetic, text and JSON. */
export abstract class Boxed<Value extends number | bigint> {
  /** The number. */
  declare readonly value: Value;

  /** Holds a number. */
  constructor(value: Value) {
    this.value = value;
  }

  /** The number. */
  valueOf(): Value {
    return this.value;
  }

  /** The number's digits. */
  toString(): string {
    return String(this.value);
  }

  /** The number, or the digits of a `bigint`. */
  toJSON(): number | string {
    return typeof this.value === "number" ? this.value : String(this.value);
  }
}

/** A float that a bare `number` would not write back as it came: any float32, or a whole float64. */
export class Float extends Boxed<number> {
  /** Its width on the wire. */
  declare readonly bits: 32 | 64;

  /** Marks a number as a float of this width. */
  constructor(value: number, bits: 32 | 64 = 64) {
    super(value);
    this.bits = bits;
  }
}

/** The types of integer that MessagePack tells apart. */
export type IntegerType = `${"u" | ""}int${8 | 16 | 32 | 64}`;

/**
 * An integer that is written wider than its value needs. C# does so for an integer in an `object`, and takes the type
 * from the width: `(int)value` works only on an `int32`. A bare `number` is written as short as it can be.
 *
 * @example
 * ```ts
 * import { c, Integer } from "@cultwire/core/codec";
 *
 * console.log(c.any.encode([5, new Integer(5, "int32")]).toHex()); // 9205d200000005
 * ```
 */
export class Integer extends Boxed<number | bigint> {
  /** Its type on the wire. */
  declare readonly type: IntegerType;

  /** Marks a number as an integer of this type. One that does not fit is refused when it is written. */
  constructor(value: number | bigint, type: IntegerType = "int32") {
    super(narrowed(value));
    this.type = type;
  }
}

/** A MessagePack extension. A timestamp, of type -1, is one only if a `DateTime` cannot hold it exactly. */
export class Extension {
  /** Its type, from -128 to 127. */
  readonly type: number;
  /** Its content. */
  readonly data: Uint8Array;

  /** Holds an extension. */
  constructor(type: number, data: Uint8Array) {
    this.type = type;
    this.data = data;
  }
}

/** A map that has a key more than once, which neither an object nor a `Map` can hold. */
export class Entries {
  /** Each key with its value, in order. */
  readonly entries: [AnyValue, AnyValue][];

  /** Holds a map's entries. */
  constructor(entries: [AnyValue, AnyValue][]) {
    this.entries = entries;
  }
}

/** A map whose keys are all strings, as `c.any` reads it. */
export interface AnyObject {
  /** The value under each key. */
  [key: string]: AnyValue;
}

/** What `c.any` reads and writes. Integers past 2^53 are `bigint`s; a map with a key that is no string is a `Map`. */
export type AnyValue =
  | null
  | boolean
  | number
  | bigint
  | string
  | Float
  | Integer
  | DateTime
  | Uint8Array
  | Extension
  | AnyValue[]
  | Map<AnyValue, AnyValue>
  | Entries
  | AnyObject;

/** Whether a value is a plain object. */
export function isAnyObject(value: unknown): value is AnyObject {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Whether a number is written as an integer. */
export function writesAsInteger(value: number): boolean {
  return Number.isSafeInteger(value) && !Object.is(value, -0);
}

/** An integer as a `number`, if that is exact. */
export function narrowed(value: number | bigint): number | bigint {
  return typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** The number in a `Float` or an `Integer`. Any other value is itself. */
export function numberIn(value: unknown): unknown {
  return value instanceof Boxed ? value.value : value;
}

/** JavaScript moves an object's integer-like keys to the front, so the order that they came in is kept here. */
const keyOrders = new WeakMap<AnyObject, string[]>();

/** Whether an object's keys are written in another order than JavaScript lists them. */
export function hasOwnOrder(object: AnyObject): boolean {
  return keyOrders.has(object);
}

/** An object's keys in the order that they are written: as they were read, then those added since. */
export function keysOf(object: AnyObject): string[] {
  const keys = Object.keys(object);
  const order = keyOrders.get(object);
  return order ? [...new Set([...order.filter((key) => Object.hasOwn(object, key)), ...keys])] : keys;
}

/** The plainest value that holds these entries of a map, all of them and in order. */
export function mapOf(entries: [AnyValue, AnyValue][]): AnyObject | Map<AnyValue, AnyValue> | Entries {
  if (!entries.every(([key]) => typeof key === "string")) {
    // A `Map` would turn -0 into 0.
    const map = new Map(entries.map(([key, value]) => [Object.is(key, -0) ? new Float(-0) : key, value]));
    return map.size === entries.length ? map : new Entries(entries);
  }
  const object: AnyObject = Object.fromEntries(entries);
  const keys = Object.keys(object);
  if (keys.length < entries.length) return new Entries(entries);
  if (keys.some((key, index) => key !== entries[index][0])) {
    keyOrders.set(
      object,
      entries.map(([key]) => key as string),
    );
  }
  return object;
}
