/** Checks a payload against the C# types that its catalog entry lists, which needs no codec. */

import type { CatalogMember, SchemaDescription } from "../cache/catalog.ts";
import { type AnyValue, Entries, isAnyObject, numberIn } from "../cache/codec/any_values.ts";
import * as c from "../cache/codec/c.ts";
import type { Codec } from "../cache/codec/create.ts";
import { CodecError } from "../cache/codec/error.ts";
import { opaque } from "../cache/codec/opaque.ts";
import type { DocumentType } from "../cache/document.ts";
import { CONTAINERS, isKnownStruct, LEAVES } from "./generate/known_types.ts";

/** Whether C# could read a value as some type. */
type Holds = (value: AnyValue) => boolean;

/** C# reads a payload that is compressed, too. */
const PAYLOAD = c.lz4(c.any);
const ANYTHING: Holds = () => true;

/** Whether one of the codecs reads a value. A program may have chosen a native resolver, so some types have two. */
function readBy(...codecs: { decode(bytes: Uint8Array): unknown }[]): Holds {
  return (value) =>
    codecs.some((codec) => {
      try {
        return Boolean(codec.decode(c.any.encode(value)));
      } catch (error) {
        if (error instanceof CodecError) return false;
        throw error;
      }
    });
}

/** The commonest leaves are judged directly, since encoding each again would make `verify` several times slower. */
function leafCheck(name: string): Holds {
  const codecs = c as unknown as Record<string, Codec<unknown> | undefined>;
  const { shape } = codecs[name]!;
  if (shape.kind === "any") return ANYTHING;
  if (shape.kind === "string") return (value) => typeof value === "string";
  if (shape.kind === "bool") return (value) => typeof value === "boolean";
  if (shape.kind.startsWith("float")) return (value) => ["number", "bigint"].includes(typeof numberIn(value));
  const native = codecs[`native${name[0].toUpperCase()}${name.slice(1)}`];
  const slowly = readBy(codecs[name]!, ...native ? [native] : []);
  if (shape.kind !== "integer") return slowly;
  return (value) =>
    Number.isInteger(value) && !Object.is(value, -0)
      ? Number(value) >= shape.min && Number(value) <= shape.max
      : slowly(value);
}

function entriesIn(value: AnyValue): [AnyValue, AnyValue][] | undefined {
  return value instanceof Map
    ? [...value]
    : value instanceof Entries
    ? value.entries
    : isAnyObject(value)
    ? Object.entries(value)
    : undefined;
}

/** The parts of `A, B<C, D>`. */
function splitArguments(text: string): string[] {
  const parts = [""];
  let depth = 0;
  for (const character of text) {
    depth += character === "<" ? 1 : character === ">" ? -1 : 0;
    if (character === "," && depth === 0) parts.push("");
    else parts[parts.length - 1] += character;
  }
  return parts.map((part) => part.trim());
}

/** A name that is longer is not looked into, so that a catalog cannot make the check recurse without bound. */
const MAX_NAME_CHARS = 1000;

/** The check of a type. Of the program's own types a catalog has only the names, so they may hold anything. */
function checkOf(typeName: string): Holds {
  if (typeName.length > MAX_NAME_CHARS) return ANYTHING;
  const orNil = (holds: Holds): Holds => (value) => value === null || holds(value);
  const listOf = (item: Holds): Holds => (value) => Array.isArray(value) && value.every(item);
  if (typeName.endsWith("[]")) {
    const list = listOf(checkOf(typeName.slice(0, -2)));
    // A catalog does not show an array's rank, and `T[,]` is its lengths and then its items.
    const isGrid: Holds = (value) =>
      Array.isArray(value) && value.length > 2 && value.slice(0, -1).every(Number.isInteger) && list(value.at(-1)!);
    return orNil((value) => value instanceof Uint8Array ? typeName === "System.Byte[]" : list(value) || isGrid(value));
  }
  const [, name, inner] = /^([^<]*)(?:<(.*)>)?/s.exec(typeName)!;
  const [first = ANYTHING, ...others] = inner === undefined ? [] : splitArguments(inner).map(checkOf);
  const form = LEAVES.has(name) ? "leaf" : CONTAINERS.get(name);
  if (form === "item") return orNil(first);
  if (form === "ref") return orNil((value) => typeof value === "string");
  const holds = form === "leaf"
    ? leafCheck(LEAVES.get(name)!)
    : form === "list" || form === "set"
    ? (value: AnyValue) => listOf(first)(value) || (value instanceof Uint8Array && inner === "System.Byte")
    : form === "map"
    ? (value: AnyValue) =>
      entriesIn(value)?.every(([key, held]) => key !== null && first(key) && (others[0]?.(held) ?? true)) ?? false
    : form === "tuple"
    ? (value: AnyValue) =>
      Array.isArray(value) && value.length === others.length + 1 &&
      [first, ...others].every((item, at) => item(value[at]))
    : undefined;
  return !holds ? ANYTHING : isKnownStruct(name) && !name.endsWith("ImmutableArray") ? holds : orNil(holds);
}

const checks = new WeakMap<SchemaDescription, (CatalogMember & { holds: Holds })[]>();

/** Throws a `CodecError` if a member of the payload is something that its catalogued type cannot hold. */
export function checkCatalogued(description: SchemaDescription, payload: Uint8Array): void {
  const members = checks.getOrInsertComputed(
    description,
    () =>
      description.members.map((member) => ({ ...member, holds: checkOf(member.typeName) })).filter(({ holds }) =>
        holds !== ANYTHING
      ),
  );
  if (members.length === 0) return;
  const { value } = PAYLOAD.decode(payload);
  const firstMisfit = (record: AnyValue) =>
    members.find(({ slot, memberName, holds }) => {
      const held = Array.isArray(record)
        ? record[slot]
        : isAnyObject(record) && Object.hasOwn(record, memberName)
        ? record[memberName]
        : undefined;
      return held !== undefined && !holds(held);
    });
  if (!Array.isArray(value) && !entriesIn(value)) {
    throw new CodecError("decode", description.schemaName, {
      code: "type_mismatch",
      expected: "a record",
      found: "a single value",
    });
  }
  // The catalog does not say whether a type is a union, whose members are in the second of two items.
  const mayBeArm = Array.isArray(value) && value.length === 2 && Number.isInteger(value[0]) && Array.isArray(value[1]);
  const misfit = firstMisfit(value);
  if (!misfit || (mayBeArm && !firstMisfit(value[1]))) return;
  const facts = {
    code: "invalid_value",
    expected: `the catalog's ${misfit.typeName}`,
    found: "what that cannot hold",
  } as const;
  throw new CodecError("decode", description.schemaName, facts, [misfit.memberName]);
}

/** The same check's complaint, or undefined if it has none. */
export function misfitIn(description: SchemaDescription, payload: Uint8Array): string | undefined {
  try {
    checkCatalogued(description, payload);
  } catch (error) {
    if (error instanceof CodecError) return error.message;
    throw error;
  }
}

/** The same type of opaque payloads, which takes none that its catalog entry rules out. */
export function withCataloguedTypes(document: DocumentType<Uint8Array>): DocumentType<Uint8Array> {
  const decode = (payload: Uint8Array) => (checkCatalogued(document.description, payload), opaque.decode(payload));
  return { ...document, codec: { ...opaque, decode } };
}
