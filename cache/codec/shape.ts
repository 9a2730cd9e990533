/** The plain descriptions that codecs are made of. Readers, writers and JSON Schemas are generated from them. */

/** A leaf that needs no parameters. */
export interface LeafShape {
  /** Which kind of shape it is. */
  readonly kind:
    | "bool"
    | "float32"
    | "float64"
    | "char"
    | "string"
    | "bytes"
    | "guid"
    | "decimal"
    | "dateTime"
    | "dateTimeOffset"
    | "any";
  /** What messages call it. */
  readonly name: string;
}

/** The values of an enum, by name. */
export type EnumLabels = Readonly<Record<string, number | bigint>>;

/** An integer held in a `number`. */
export interface IntegerShape {
  /** Which kind of shape it is. */
  readonly kind: "integer";
  /** What messages call it. */
  readonly name: string;
  /** The least value. */
  readonly min: number;
  /** The greatest value. */
  readonly max: number;
  /** The named values, if it is an enum. */
  readonly labels?: EnumLabels;
}

/** A 64-bit integer held in a `bigint`. */
export interface LongShape {
  /** Which kind of shape it is. */
  readonly kind: "long";
  /** What messages call it. */
  readonly name: string;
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
  /** The default, kept encoded so that no two values share it. */
  readonly encodedDefault: Uint8Array | undefined;
}

/** A record written as an array. Its members are in slot order. */
export interface SlotsShape {
  /** Which kind of shape it is. */
  readonly kind: "slots";
  /** What messages call it. */
  readonly name: string;
  /** The members. */
  readonly members: readonly Member<number>[];
  /** The highest slot number plus one. */
  readonly length: number;
}

/** A record written as a map. Its members are in declaration order. */
export interface KeyedShape {
  /** Which kind of shape it is. */
  readonly kind: "keyed";
  /** What messages call it. */
  readonly name: string;
  /** The members. */
  readonly members: readonly Member<string>[];
}

/** Either kind of record. `armKind` is set when it is the body of a union arm. */
export type RecordShape = (SlotsShape | KeyedShape) & { readonly armKind?: string };

/** A tagged union, written as `[key, body]`. */
export interface UnionShape {
  /** Which kind of shape it is. */
  readonly kind: "union";
  /** What messages call it. */
  readonly name: string;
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
  | { readonly kind: "literal"; readonly name: string; readonly values: readonly string[] }
  | { readonly kind: "ref"; readonly name: string; readonly targets: readonly string[] }
  | { readonly kind: "nullable" | "list" | "set"; readonly name: string; readonly item: Shape }
  | { readonly kind: "map"; readonly name: string; readonly key: Shape; readonly value: Shape }
  | { readonly kind: "tuple"; readonly name: string; readonly items: readonly Shape[] }
  | { readonly kind: "lazy"; readonly name: string; readonly resolve: () => Shape };

/** Follows `lazy` to the shape that it stands for. */
export function resolveShape(shape: Shape): Exclude<Shape, { kind: "lazy" }> {
  return shape.kind === "lazy" ? resolveShape(shape.resolve()) : shape;
}

/** The shape of the values that are not nil. */
export function withoutNil(given: Shape): Exclude<Shape, { kind: "lazy" }> {
  const shape = resolveShape(given);
  return shape.kind === "nullable" ? withoutNil(shape.item) : shape;
}

/** The members of a record. Any other shape has none. */
export function membersOf(given: Shape): readonly Member[] {
  const shape = resolveShape(given);
  return "members" in shape ? shape.members : [];
}

/** Whether nil is one of the shape's values. */
export function admitsNil(shape: Shape): boolean {
  return ["nullable", "any", "ref"].includes(resolveShape(shape).kind);
}

/** Whether a `Map` tells keys of this shape apart exactly as the wire does. */
export function isPlainKey(shape: Shape): boolean {
  return ["string", "integer", "bool", "char", "literal"].includes(shape.kind);
}
