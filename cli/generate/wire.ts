/** What the generator has worked out: the wire form of each type, ready to be written as TypeScript. */

import type { Place, Problem } from "./problems.ts";
import type { Type } from "./types.ts";
import type { Value } from "./values.ts";

/** How one use of a type is written. `parts` are the forms that it holds, or its type arguments'. */
export type Wire =
  & { readonly parts: readonly Wire[] }
  & (
    /** A codec of `c`. One that the config chose says nothing about what C#'s values look like in it. */
    | { readonly kind: "leaf"; readonly codec: string; readonly isChosen?: boolean }
    | { readonly kind: "nullable" | "list" | "set" | "map" | "tuple" }
    /** A `T[]` in a generic type, which would be a bin if `T` were `byte`. */
    | { readonly kind: "array" }
    | { readonly kind: "grid"; readonly rank: number }
    /** A first target of null says that the class is no document itself. */
    | { readonly kind: "ref"; readonly targets: readonly (string | null)[] }
    | { readonly kind: "declared"; readonly target: Declared }
    | { readonly kind: "imported"; readonly module: string; readonly name: string }
    | { readonly kind: "parameter"; readonly name: string }
  );

/** A member of a record. */
export interface Slot {
  /** C#'s name. */
  readonly name: string;
  /** The simple name of the class that declares it. */
  readonly owner: string;
  readonly key: number | string;
  readonly wire: Wire;
  readonly place: Place;
  /** What C# reads if the bytes lack it, where that is known. */
  readonly missing: Value | undefined;
  /** Whether C# has no one value for it that a reader would expect, so that having no default needs no remark. */
  readonly isRequired: boolean;
}

/** What a catalog says about one member of a document. */
export interface Catalogued {
  readonly slot: number;
  readonly type: string;
  /** The schema that it refers to, null if that is no single one, or false if C# takes it for no reference. */
  readonly target: string | null | false;
  readonly many: boolean;
  readonly isName: boolean;
  readonly index: string | undefined;
}

/** A `[CultDocument]`. */
export interface Document {
  readonly name: string;
  readonly version: string;
  readonly isGlobal: boolean;
  /** The class's own members. A union's are those that its arms inherit. */
  readonly slots: readonly Slot[];
  /** By C#'s name. A member that is written may be missing here. */
  readonly members: ReadonlyMap<string, Catalogued>;
}

/** A type's own declaration in the output. */
export type Body =
  | { readonly kind: "enum" | "flags"; readonly codec: string; readonly labels: ReadonlyMap<string, bigint> }
  | { readonly kind: "union"; readonly arms: readonly { readonly key: number; readonly target: Declared }[] }
  | {
    readonly kind: "slots" | "keyed";
    readonly slots: readonly Slot[];
    readonly retired: readonly (number | string)[];
  };

/** A type that gets a name in the output: one that is not generic, one instance of a generic one, or its definition. */
export interface Declared {
  readonly type: Type;
  readonly place: Place;
  /** The declarations that it names. */
  readonly uses: Set<Declared>;
  readonly problems: Problem[];
  /** Undefined if an error stopped it. */
  body?: Body;
  document?: Document;
}

/** Whether a type still has a parameter in it. */
export function isOpen(type: Type): boolean {
  return type.isParameter === true || type.args.some(isOpen);
}

/** A codec of `c`. */
export function leaf(codec: string): Wire {
  return { kind: "leaf", codec, parts: [] };
}

/** The same form, with nil among its values. */
export function orNil(wire: Wire): Wire {
  return admitsNil(wire) ? wire : { kind: "nullable", parts: [wire] };
}

/** Whether nil is one of a form's values. */
export function admitsNil(wire: Wire): boolean {
  return wire.kind === "nullable" || wire.kind === "ref" || (wire.kind === "leaf" && wire.codec === "any");
}

/** The TypeScript type of each leaf's values. */
export const LEAF_TYPES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    boolean: "bool",
    number: "int8 uint8 int16 uint16 int32 uint32 fixedInt32 safeInteger half float32 float64",
    bigint: "int64 uint64 int128 uint128 bigInteger timeSpan",
    string: "string char guid nativeGuid decimal nativeDecimal dateOnly timeOnly",
    Uint8Array: "bytes",
    DateTime: "dateTime nativeDateTime",
    DateTimeOffset: "dateTimeOffset",
    AnyValue: "any",
  }).flatMap(([type, codecs]) => codecs.split(" ").map((codec) => [codec, type] as const)),
);
