/** The codecs that wrap or repeat other codecs. */

import { type Codec, createCodec, type Decoder, type Infer, shapeOf } from "./create.ts";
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

/** Stands for a codec that is declared later, so that a type can contain itself. */
export function lazy<T>(get: () => Codec<T>): Codec<T> {
  let shape: Shape | undefined;
  return createCodec({ kind: "lazy", name: "value", resolve: () => shape ??= shapeOf(get(), "lazy") });
}
