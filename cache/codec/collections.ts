/** The codecs that wrap or repeat other codecs. */

import { type Codec, createCodec, type Decoder, type Infer, shapeOf } from "./create.ts";
import { checkValue, is } from "../../internal/options.ts";
import { Fault, misfit } from "./error.ts";
import { transform } from "./custom.ts";
import { int32 } from "./leaves.ts";
import type { Shape } from "./shape.ts";

function holding<T>(kind: "nullable" | "list" | "set", codec: Decoder): Codec<T> {
  const item = shapeOf(codec, kind);
  return createCodec({ kind, name: kind === "nullable" ? item.name : `${kind}(${item.name})`, item });
}

/** C# `Nullable<T>`, or a string, collection, class or union that may be null. */
export function nullable<T>(codec: Codec<T>): Codec<T | null> {
  return holding("nullable", codec);
}

/** C# `List<T>` or `T[]`. */
export function list<T>(item: Codec<T>): Codec<T[]> {
  return holding("list", item);
}

/** C# `HashSet<T>`, in insertion order. */
export function set<T>(item: Codec<T>): Codec<Set<T>> {
  return holding("set", item);
}

/** C# `Dictionary<K, V>`, in insertion order. A nil or repeated key is refused. */
export function map<K, V>(key: Codec<K>, value: Codec<V>): Codec<Map<K, V>> {
  return createCodec({ kind: "map", name: "map", key: shapeOf(key, "map"), value: shapeOf(value, "map") });
}

/** C# `ValueTuple`, `Tuple` or `KeyValuePair`: an array of exactly these items. */
export function tuple<Items extends Decoder[]>(...items: Items): Codec<{ [I in keyof Items]: Infer<Items[I]> }> {
  return createCodec({ kind: "tuple", name: "tuple", items: items.map((item) => shapeOf(item, "tuple")) });
}

/** A C# `T[,]`, or one with more dimensions. */
export interface Grid<T> {
  /** The length of each dimension: for two, the rows and the columns. */
  lengths: number[];
  /** The items, row by row. There are as many as the product of `lengths`. */
  items: T[];
}

/** C# `T[,]`, or with a `rank` of 3 or 4, `T[,,]` or `T[,,,]`. Lengths that do not match the items are refused. */
export function grid<T>(item: Codec<T>, rank: 2 | 3 | 4 = 2): Codec<Grid<T>> {
  checkValue("rank", rank, is.oneOf(2, 3, 4));
  function checked(value: Grid<T>): Grid<T> {
    const { lengths, items } = value ?? {};
    if (!Array.isArray(items) || lengths?.length !== rank) {
      throw misfit(`{ lengths, items } with ${rank} lengths`, value);
    }
    if (lengths.every((length) => length >= 0) && lengths.reduce((a, b) => a * b) === items.length) return value;
    throw new Fault({
      code: "invalid_value",
      expected: "as many items as the lengths multiply to",
      found: `${items.length}`,
    });
  }
  const name = `${shapeOf(item, "grid").name}[${",".repeat(rank - 1)}]`;
  const parts = createCodec<unknown[]>({ ...tuple(...Array(rank).fill(int32), list(item)).shape, name });
  return transform(parts, {
    decode: (read) => checked({ lengths: read.slice(0, rank) as number[], items: read[rank] as T[] }),
    encode: (value) => [...checked(value).lengths, value.items],
  });
}

/** Stands for a codec that is declared later, so that a type can contain itself. */
export function lazy<T>(get: () => Codec<T>): Codec<T> {
  let shape: Shape | undefined;
  return createCodec({ kind: "lazy", name: "value", resolve: () => shape ??= shapeOf(get(), "lazy") });
}
