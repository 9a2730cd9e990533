/** The types of .NET, Unity and CultLib that MessagePack-CSharp can write, and which no project's source declares. */

/** C#'s keywords for types, and what `System` calls them. */
export const KEYWORDS: ReadonlyMap<string, string> = new Map(Object.entries({
  bool: "Boolean",
  sbyte: "SByte",
  byte: "Byte",
  short: "Int16",
  ushort: "UInt16",
  int: "Int32",
  uint: "UInt32",
  long: "Int64",
  ulong: "UInt64",
  float: "Single",
  double: "Double",
  decimal: "Decimal",
  char: "Char",
  string: "String",
  object: "Object",
  dynamic: "Object",
}));

/** Each type that one codec of `c` writes whole, and that codec's name. */
export const LEAVES: ReadonlyMap<string, string> = new Map(Object.entries({
  "System.Boolean": "bool",
  "System.SByte": "int8",
  "System.Byte": "uint8",
  "System.Int16": "int16",
  "System.UInt16": "uint16",
  "System.Int32": "int32",
  "System.UInt32": "uint32",
  "System.Int64": "int64",
  "System.UInt64": "uint64",
  "System.Int128": "int128",
  "System.UInt128": "uint128",
  "System.Numerics.BigInteger": "bigInteger",
  "System.Half": "half",
  "System.Single": "float32",
  "System.Double": "float64",
  "System.Decimal": "decimal",
  "System.Char": "char",
  "System.Text.Rune": "int32",
  "System.Guid": "guid",
  "System.DateTime": "dateTime",
  "System.DateTimeOffset": "dateTimeOffset",
  "System.TimeSpan": "timeSpan",
  "System.DateOnly": "dateOnly",
  "System.TimeOnly": "timeOnly",
  "System.String": "string",
  "System.Text.StringBuilder": "string",
  "System.Type": "string",
  "System.Uri": "string",
  "System.Version": "string",
  "System.Object": "any",
}));

/** The formatters of MessagePack-CSharp's own that an attribute may name, and their codecs. */
export const FORMATTERS: ReadonlyMap<string, string> = new Map(Object.entries({
  NativeGuidFormatter: "nativeGuid",
  NativeDateTimeFormatter: "nativeDateTime",
  NativeDecimalFormatter: "nativeDecimal",
  ForceInt32BlockFormatter: "fixedInt32",
  StringInterningFormatter: "string",
  EnumAsStringFormatter: "string",
  PrimitiveObjectFormatter: "any",
}));

/** How a type that holds others is written. `bytes` is a list, but for bytes, which make a bin. */
export type Container = "list" | "bytes" | "set" | "map" | "tuple" | "item" | "ref" | "bits" | "objects" | "objectMap";

const CONTAINER_NAMES: Record<string, Partial<Record<Container, string>>> = {
  "System": { bytes: "ArraySegment Memory ReadOnlyMemory", tuple: "Tuple ValueTuple", item: "Lazy Nullable" },
  "System.Buffers": { bytes: "ReadOnlySequence" },
  "System.Collections": {
    bits: "BitArray",
    objects: "ArrayList IList ICollection IEnumerable",
    objectMap: "Hashtable IDictionary",
  },
  "System.Collections.Generic": {
    list: "List LinkedList Queue Stack IList ICollection IEnumerable IReadOnlyList IReadOnlyCollection",
    set: "HashSet SortedSet ISet IReadOnlySet",
    map: "Dictionary SortedDictionary SortedList OrderedDictionary IDictionary IReadOnlyDictionary",
    tuple: "KeyValuePair",
  },
  "System.Collections.ObjectModel": {
    list: "Collection ReadOnlyCollection ObservableCollection ReadOnlyObservableCollection",
    set: "ReadOnlySet",
    map: "ReadOnlyDictionary",
  },
  "System.Collections.Concurrent": {
    list: "ConcurrentBag ConcurrentQueue ConcurrentStack",
    map: "ConcurrentDictionary",
  },
  "System.Collections.Immutable": {
    list: "ImmutableArray ImmutableList ImmutableQueue ImmutableStack IImmutableList IImmutableQueue IImmutableStack",
    set: "ImmutableHashSet ImmutableSortedSet IImmutableSet",
    map: "ImmutableDictionary ImmutableSortedDictionary IImmutableDictionary",
  },
  "System.Collections.Frozen": { set: "FrozenSet", map: "FrozenDictionary" },
  "GameCult.Caching": { ref: "CultRecordRef" },
};

/** Each such type by its full name. */
export const CONTAINERS: ReadonlyMap<string, Container> = new Map(
  Object.entries(CONTAINER_NAMES).flatMap(([namespace, forms]) =>
    Object.entries(forms).flatMap(([form, names]) =>
      names.split(" ").map((name) => [`${namespace}.${name}`, form as Container] as const)
    )
  ),
);

/** Whether a type of this name and arity is one of the above. */
export function isKnown(name: string, arity: number): boolean {
  const form = CONTAINERS.get(name);
  if (!form || name.split(".").slice(0, -1).join(".") === "System.Collections") {
    return arity === 0 && (form !== undefined || LEAVES.has(name));
  }
  return form === "tuple" ? arity > 0 : arity === (form === "map" ? 2 : 1);
}

const CLASS_LEAVES = /\.(String|StringBuilder|Type|Uri|Version|Object)$/;
const STRUCT_CONTAINERS = /\.(ValueTuple|KeyValuePair|Nullable|ImmutableArray|CultRecordRef)$/;

/** Whether one of the above is a struct. */
export function isKnownStruct(name: string): boolean {
  if (LEAVES.has(name)) return !CLASS_LEAVES.test(name);
  return CONTAINERS.get(name) === "bytes" || STRUCT_CONTAINERS.test(name);
}

/** The namespaces that a project may import without saying so. They are searched last. */
export const IMPLICIT_USINGS: readonly string[] = ["System", "System.Collections.Generic"];

/**
 * Declares a type as its formatter writes it. `members` is like `float x y, int z`, in which `int32` is an `int` that
 * always takes five bytes. `statics` gives the arguments of each constant, and `extra` is further C#.
 */
function declare(head: string, members: string, statics: Record<string, string> = {}, extra = ""): string {
  const name = head.split(" ")[1];
  const slots = members.split(", ").flatMap((group) => {
    const [type, ...names] = group.split(" ");
    const formatter = type === "int32" ? ", MessagePackFormatter(typeof(ForceInt32BlockFormatter))" : "";
    return names.map((name) => ({ name, formatter, declared: `${formatter ? "int" : type} ${name}` }));
  });
  const body = [
    ...slots.map(({ formatter, declared }, key) => `[Key(${key})${formatter}] public ${declared};`),
    `[SerializationConstructor] public ${name}(${slots.map(({ declared }) => declared)})`,
    `{ ${slots.map(({ name }) => `this.${name} = ${name};`).join(" ")} }`,
    ...Object.entries(statics).map(([constant, args]) => `public static readonly ${name} ${constant} = new(${args});`),
  ];
  return `[MessagePackObject] public ${head} { ${body.join(" ")} ${extra} }`;
}

const AXES = ["x", "y", "z", "w"];
const filled = (size: number, value: number): string => Array(size).fill(value).join();
const matrix = (rows: number[], columns: number[], cell: (outer: number, inner: number) => string): string =>
  `float ${rows.flatMap((outer) => columns.map((inner) => cell(outer, inner))).join(" ")}`;
const IDENTITY = "1,0,0,0, 0,1,0,0, 0,0,1,0, 0,0,0,1";

function unityVector(name: string, type: string, size: number): string {
  const statics: Record<string, string> = { zero: filled(size, 0), one: filled(size, 1) };
  const directions = size === 4 ? [] : [["right", "left"], ["up", "down"], ["forward", "back"]].slice(0, size);
  for (const [axis, [ahead, behind]] of directions.entries()) {
    const unit = (sign: number): string => AXES.slice(0, size).map((_, at) => at === axis ? sign : 0).join();
    Object.assign(statics, { [ahead]: unit(1), [behind]: unit(-1) });
  }
  const flat = name === "Vector3" ? "public Vector3(float x, float y) : this(x, y, 0) {}" : "";
  return declare(`struct ${name}`, `${type} ${AXES.slice(0, size).join(" ")}`, statics, flat);
}

/** A vector with a constructor that gives every axis one value. */
function vector(name: string, type: string, axes: string[], statics: Record<string, string>): string {
  const uniform = `public ${name}(${type} v) : this(${axes.map(() => "v")}) {}`;
  return declare(`struct ${name}`, `${type} ${axes.join(" ")}`, statics, uniform);
}

const COLORS = {
  white: "1,1,1,1",
  black: "0,0,0,1",
  clear: "0,0,0,0",
  red: "1,0,0,1",
  green: "0,1,0,1",
  blue: "0,0,1,1",
};

/** C# that declares the structs of Unity and of System.Numerics, so that they are generated like any other. */
export const PRELUDE: string = `
namespace UnityEngine {
${[2, 3, 4].map((size) => unityVector(`Vector${size}`, "float", size)).join("\n")}
${[2, 3].map((size) => unityVector(`Vector${size}Int`, "int32", size)).join("\n")}
${declare("struct Quaternion", "float x y z w", { identity: "0,0,0,1" })}
${declare("struct Color", "float r g b a", COLORS, "public Color(float r, float g, float b) : this(r, g, b, 1) {}")}
${declare("struct Color32", "byte r g b a")}
${declare("struct Bounds", "Vector3 center size")}
${declare("struct BoundsInt", "Vector3Int position size")}
${declare("struct Rect", "float x y width height", { zero: "0,0,0,0" })}
${declare("struct RectInt", "int32 x y width height")}
${declare("struct RangeInt", "int32 start length")}
${declare("class RectOffset", "int left right top bottom")}
${declare("struct LayerMask", "int value")}
${
  declare("struct Matrix4x4", matrix([0, 1, 2, 3], [0, 1, 2, 3], (column, row) => `m${row}${column}`), {
    identity: IDENTITY,
  })
}
${declare("struct Keyframe", "float time value inTangent outTangent")}
${declare("class AnimationCurve", "Keyframe[] keys, WrapMode postWrapMode preWrapMode")}
${declare("struct GradientColorKey", "Color color, float time")}
${declare("struct GradientAlphaKey", "float alpha time")}
${declare("class Gradient", "GradientColorKey[] colorKeys, GradientAlphaKey[] alphaKeys, GradientMode mode")}
public enum WrapMode { Default = 0, Once = 1, Clamp = 1, Loop = 2, PingPong = 4, ClampForever = 8 }
public enum GradientMode { Blend, Fixed, PerceptualBlend }
}
namespace Unity.Mathematics {
${
  ["bool", "int", "uint", "float", "double"].flatMap((type) =>
    [2, 3, 4].map((size) => vector(type + size, type, AXES.slice(0, size), type === "bool" ? {} : { zero: "0" }))
  ).join("\n")
}
}
namespace System {
public enum DayOfWeek { Sunday, Monday, Tuesday, Wednesday, Thursday, Friday, Saturday }
public enum DateTimeKind { Unspecified, Utc, Local }
}
namespace System.Numerics {
${
  [2, 3, 4].map((size) => vector(`Vector${size}`, "float", [..."XYZW"].slice(0, size), { Zero: "0", One: "1" })).join(
    "\n",
  )
}
${declare("struct Quaternion", "float X Y Z W", { Identity: "0,0,0,1" })}
${declare("struct Complex", "double Real Imaginary", { Zero: "0,0", One: "1,0" })}
${
  declare("struct Matrix3x2", matrix([1, 2, 3], [1, 2], (row, column) => `M${row}${column}`), {
    Identity: "1,0,0,1,0,0",
  })
}
${
  declare("struct Matrix4x4", matrix([1, 2, 3, 4], [1, 2, 3, 4], (row, column) => `M${row}${column}`), {
    Identity: IDENTITY,
  })
}
}`;
