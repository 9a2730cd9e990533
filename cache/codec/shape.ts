/** The plain descriptions that codecs are made of. Readers, writers and JSON Schemas are generated from them. */

import type { Read } from "./reader.ts";
import type { Write } from "./writer.ts";

/** What every shape has. */
export interface ShapeOf<Kind extends string> {
  /** Which kind of shape it is. */
  readonly kind: Kind;
  /** What messages call it. */
  readonly name: string;
}

/** A leaf that needs no parameters. */
export type LeafShape = ShapeOf<
  "bool" | `float${32 | 64}` | "char" | "string" | "bytes" | "guid" | "decimal" | "dateTime" | "dateTimeOffset" | "any"
>;

/** The values of an enum, by name. */
export type EnumLabels = Readonly<Record<string, number | bigint>>;

/** An integer held in a `number`. */
export interface IntegerShape extends ShapeOf<"integer"> {
  /** The least value. */
  readonly min: number;
  /** The greatest value. */
  readonly max: number;
  /** The named values, if it is an enum. */
  readonly labels?: EnumLabels;
}

/** A 64-bit integer held in a `bigint`. */
export interface LongShape extends ShapeOf<"long"> {
  /** Whether it can be negative. */
  readonly signed: boolean;
  /** The named values, if it is an enum. */
  readonly labels?: EnumLabels;
}

/** One member of a record. */
export interface Member<Key extends number | string = number | string> {
  /** The property that holds the member in TypeScript. */
  readonly name: string;
  /** The slot number or string key on the wire. */
  readonly key: Key;
  /** The shape of its values. */
  readonly shape: Shape;
  /** Whether nil and absence mean the same. */
  readonly optional: boolean;
  /** Gives the default, which is kept encoded so that no two values share it. */
  readonly encodedDefault: (() => Uint8Array) | undefined;
}

/** A record written as an array. Its members are in slot order. */
export interface SlotsShape extends ShapeOf<"slots"> {
  /** The members. */
  readonly members: readonly Member<number>[];
  /** The highest slot number plus one. */
  readonly length: number;
  /** The slots whose content is dropped, in order. */
  readonly retired: readonly number[];
}

/** A record written as a map. Its members are in declaration order. */
export interface KeyedShape extends ShapeOf<"keyed"> {
  /** The members. */
  readonly members: readonly Member<string>[];
  /** The keys whose content is dropped. */
  readonly retired: readonly string[];
}

/** Either kind of record. `armKind` is set when it is the body of a union arm. */
export type RecordShape = (SlotsShape | KeyedShape) & { readonly armKind?: string };

/** A tagged union, written as `[key, body]`. */
export interface UnionShape extends ShapeOf<"union"> {
  /** The arms, each with its key on the wire. */
  readonly arms: readonly { readonly key: number; readonly body: RecordShape }[];
}

/** The description of any codec. */
export type Shape =
  | LeafShape
  | IntegerShape
  | LongShape
  | RecordShape
  | UnionShape
  | ShapeOf<"literal"> & { readonly values: readonly string[] }
  | ShapeOf<"ref"> & { readonly targets: readonly (string | null)[] }
  | ShapeOf<"nullable" | "list" | "set"> & { readonly item: Shape }
  | ShapeOf<"map"> & { readonly key: Shape; readonly value: Shape }
  | ShapeOf<"tuple"> & { readonly items: readonly Shape[] }
  | ShapeOf<"transform">
    & { readonly inner: Shape }
    & Readonly<Record<"decode" | "encode", (value: unknown) => unknown>>
  | ShapeOf<"lazy"> & { readonly resolve: () => Shape };

/** A reader and a writer that take the place of those that a shape would be compiled to. */
export interface Wire {
  readonly read: Read;
  readonly write: Write;
  /** The shape inside, if this is LZ4. */
  readonly compresses?: Shape;
  /** Whether they are a user's, and so may lay out bytes in any way. */
  readonly isCustom?: boolean;
}

/** The key of a shape's {@linkcode Wire}. The rest of such a shape still describes its values. */
export const WIRE: unique symbol = Symbol.for("cultwire.wire");

/** A shape's own reader and writer, if it has them. */
export function wireOf(shape: Shape): Wire | undefined {
  return (shape as { [WIRE]?: Wire })[WIRE];
}

/** Follows `lazy` to the shape that decides the bytes. */
export function resolveWire(shape: Shape): Shape {
  return shape.kind === "lazy" && !wireOf(shape) ? resolveWire(shape.resolve()) : shape;
}

/** The width of a plain float. Any other shape has none. */
export function floatBits(shape: Shape): 32 | 64 | undefined {
  return wireOf(shape) ? undefined : shape.kind === "float32" ? 32 : shape.kind === "float64" ? 64 : undefined;
}

/** Whether a record is a few floats alone, such as a position or a colour. Those are read and written without a call. */
export function isVector(shape: Shape): shape is SlotsShape {
  return shape.kind === "slots" && shape.length < 16 && shape.length === shape.members.length &&
    shape.members.every((member) => floatBits(member.shape));
}

/** The shape of a map's keys, which are never nil. */
export function keyShape(shape: Shape): Shape {
  return shape.kind === "nullable" && !wireOf(shape) ? keyShape(shape.item) : shape;
}

/** Follows `lazy` to the shape that it stands for. */
export function resolveShape(shape: Shape): Exclude<Shape, { kind: "lazy" }> {
  return shape.kind === "lazy" ? resolveShape(shape.resolve()) : shape;
}

/** The shape of the values that are not nil. */
export function withoutNil(given: Shape): Exclude<Shape, { kind: "lazy" }> {
  const shape = resolveShape(given);
  return shape.kind === "nullable" ? withoutNil(shape.item) : shape;
}

/** Whether a reference with these targets may point at a document of this name. Null alone allows any. */
export function mayTarget(targets: readonly (string | null)[], name: string): boolean {
  return targets.includes(name) || targets.every((target) => target === null);
}

/** The members of a record. Any other shape has none. */
export function membersOf(given: Shape): readonly Member[] {
  const shape = resolveShape(given);
  return "members" in shape ? shape.members : [];
}

/** Whether a `Map` tells keys of this shape apart exactly as the wire does. */
export function isPlainKey(shape: Shape): boolean {
  return !wireOf(shape) && ["string", "integer", "long", "bool", "char", "literal"].includes(shape.kind);
}
