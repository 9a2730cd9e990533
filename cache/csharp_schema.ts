/** The catalog entry that C# derives from a class, derived from a codec instead. */

import type { CatalogMember, SchemaDescription } from "./catalog.ts";
import { badDeclaration } from "./codec/error.ts";
import { capitalised } from "./enum_names.ts";
import { referenceIn, slotMembers } from "./member_shapes.ts";
import { is, type Rules } from "../internal/options.ts";
import { portableSha256 } from "../internal/portable_sha256.ts";
import { type Member, resolveShape, type Shape } from "./codec/shape.ts";

/** What a member is called in C#, where that cannot be told from its codec. */
export interface CSharpMember {
  /** Its name. By default it is the name here, with a capital first letter. */
  readonly name?: string;
  /** The full name of its type, such as `System.Int32[]` or `Game.Item+Rarity`. */
  readonly type?: string;
  /** Whether its `[CultReference]` says `many`. C# does not infer that from a collection. */
  readonly many?: boolean;
  /** The schema that C# says it refers to, `null` for no single one, or `false` if C# takes it for no reference. */
  readonly target?: string | null | false;
  /** The number that C# gives it, if it has a string key. */
  readonly slot?: number;
}

/** What each of those may hold. */
export const CSHARP_MEMBER_RULES: Rules<CSharpMember> = {
  name: is.text,
  type: is.text,
  many: is.boolean,
  target: is.either(is.text, is.oneOf(null, false)),
  slot: is.whole(0),
};

const SYSTEM_TYPES = new Map(Object.entries({
  bool: "Boolean",
  int8: "SByte",
  uint8: "Byte",
  int16: "Int16",
  uint16: "UInt16",
  int32: "Int32",
  uint32: "UInt32",
  int64: "Int64",
  uint64: "UInt64",
  safeInteger: "Int64",
  float32: "Single",
  float64: "Double",
  char: "Char",
  string: "String",
  literal: "String",
  bytes: "Byte[]",
  guid: "Guid",
  decimal: "Decimal",
  dateTime: "DateTime",
  dateTimeOffset: "DateTimeOffset",
  timeSpan: "TimeSpan",
  any: "Object",
  half: "Half",
  dateOnly: "DateOnly",
  timeOnly: "TimeOnly",
  bigInteger: "Numerics.BigInteger",
  int128: "Int128",
  uint128: "UInt128",
}));

const CLASSES: Shape["kind"][] = ["string", "literal", "bytes", "any", "list", "set", "map", "slots", "keyed", "union"];

function typeNameOf(given: Shape, owner: string): string {
  const shape = resolveShape(given);
  const generic = (name: string, ...items: readonly Shape[]): string =>
    `System.${name}<${items.map((item) => typeNameOf(item, owner)).join(", ")}>`;
  switch (shape.kind) {
    case "nullable":
      return CLASSES.includes(resolveShape(shape.item).kind) && !["dateOnly", "timeOnly"].includes(shape.item.name)
        ? typeNameOf(shape.item, owner)
        : generic("Nullable", shape.item);
    case "list":
      return generic("Collections.Generic.List", shape.item);
    case "set":
      return generic("Collections.Generic.HashSet", shape.item);
    case "map":
      return generic("Collections.Generic.Dictionary", shape.key, shape.value);
    case "tuple":
      return generic("ValueTuple", ...shape.items);
    case "ref":
      throw badDeclaration(owner, "a csharp type, since a reference's type names the target's class", "none");
    case "transform":
      if (shape.name.endsWith(",]")) throw badDeclaration(owner, "a csharp type for a grid", "none");
      return SYSTEM_TYPES.has(shape.name) ? `System.${SYSTEM_TYPES.get(shape.name)}` : typeNameOf(shape.inner, owner);
    case "slots":
    case "keyed":
    case "union":
      return shape.name;
    default:
      return SYSTEM_TYPES.has(shape.name) ? `System.${SYSTEM_TYPES.get(shape.name)}` : shape.name;
  }
}

/** Unlike `JSON.stringify`, C# leaves other control characters as they are. */
function toJson(value: string | number | boolean | null): string {
  if (typeof value !== "string") return String(value);
  return `"${value.replace(/[\\"\r\n\t]/g, (special) => JSON.stringify(special).slice(1, -1))}"`;
}

function toJsonMembers(object: Record<string, string | number | boolean | null>): string {
  return Object.entries(object).map(([key, value]) => `"${key}":${toJson(value)}`).join();
}

/** Describes a class with these slots as C# does, with the same id and hash. */
export function describeAsCSharp(
  { name: schemaName, version: schemaVersion, nameMember, indexes }: {
    name: string;
    version: string;
    nameMember: string | undefined;
    indexes: readonly { alias: string; member: string }[];
  },
  given: Shape,
  overrides: Readonly<Record<string, CSharpMember | false | undefined>>,
): SchemaDescription {
  const shape = resolveShape(given);
  if (shape.kind !== "slots" && shape.kind !== "keyed" && shape.kind !== "union") {
    throw badDeclaration(schemaName, "a codec made by c.slots() or c.union() for csharp", shape.kind);
  }
  const declared: readonly Member[] = shape.kind === "keyed" ? shape.members : slotMembers(shape);
  const members = declared.flatMap(({ name, key, shape }): CatalogMember | [] => {
    const override = Object.hasOwn(overrides, name) ? overrides[name] : undefined;
    if (override === false) return [];
    const slot = typeof key === "number" ? key : override?.slot;
    if (slot === undefined) {
      throw badDeclaration(schemaName, "a codec made by c.slots() for csharp, or each slot", "keyed");
    }
    const targets = referenceIn(shape)?.targets;
    const { target = targets ? targets.length === 1 ? targets[0] : null : false } = override ?? {};
    return {
      slot,
      memberName: override?.name ?? capitalised(name),
      typeName: override?.type ?? typeNameOf(shape, `${schemaName}.${name}`),
      isReference: target !== false,
      isMany: override?.many ?? false,
      targetSchemaName: target || null,
      isName: name === nameMember,
      indexAlias: indexes.find(({ member }) => member === name)?.alias ?? null,
    };
  }).sort((a, b) => a.slot - b.slot);
  const identity = members.map(({ slot, memberName, typeName, isReference, targetSchemaName, isMany }) =>
    [slot, memberName, typeName, isReference ? "ref" : "value", targetSchemaName, isMany ? "many" : "one"].join(":")
  );
  const described = members.map((member) => {
    const { slot, memberName: name, typeName: type, isReference, isMany: many } = member;
    const { targetSchemaName, indexAlias, isName } = member;
    return `{${toJsonMembers({ slot, name, type, isReference, many, targetSchemaName, indexAlias, isName })}}`;
  });
  const canonicalSchemaJson = `{${toJsonMembers({ schemaName, schemaVersion })},"members":[${described.join()}]}`;
  const schemaId = `sha256:${portableSha256([schemaName, schemaVersion, ...identity].join("|"))}`;
  const contentHash = `sha256:${portableSha256(canonicalSchemaJson)}`;
  const compatibleSchemaIds = [schemaId];
  return { schemaId, schemaName, schemaVersion, contentHash, canonicalSchemaJson, compatibleSchemaIds, members };
}
