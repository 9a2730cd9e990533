import { CacheError } from "./error.ts";
import { describeByName, type SchemaDescription } from "./catalog.ts";
import { type Codec, type Decoded, type Decoder, shapeOf } from "./codec/create.ts";
import { badDeclaration, CodecError } from "./codec/error.ts";
import { CSHARP_MEMBER_RULES, type CSharpMember, describeAsCSharp } from "./csharp_schema.ts";
import { quoted } from "../internal/printable.ts";
import { isIndexable, isNumeric, referenceIn, rootMembers } from "./member_shapes.ts";
import { describeReadOnly, findReadOnly } from "./codec/read_only.ts";
import type { Shape } from "./codec/shape.ts";
import { checkOptions, is, type Rules } from "../internal/options.ts";

/** An index of a document type. */
export interface DocumentIndex {
  /** What lookups and selections call it. */
  readonly alias: string;
  /** The member whose values it holds. */
  readonly member: string;
  /** Whether a write that would share a value with another record is refused. */
  readonly unique: boolean;
  /** Whether the member is a number. */
  readonly numeric: boolean;
}

/**
 * Names of properties, by the path of the object that has them.
 *
 * @internal
 */
export type Unlisted = Map<string, string[]>;

/** A document type whose values are of no particular type. */
export interface AnyDocument {
  /** The schema name, which every runtime that shares the document uses. */
  readonly name: string;
  /** The schema version. */
  readonly version: string;
  /** The id that records are written under. */
  readonly schemaId: string;
  /** Other ids whose records are of this type. */
  readonly compatibleSchemaIds: readonly string[];
  /** For a type that has one record at most, the key that it is created under. */
  readonly globalKey: string | undefined;
  /** The member that holds a record's name. */
  readonly nameMember: string | undefined;
  /** The indexes. */
  readonly indexes: readonly DocumentIndex[];
  /** What a catalog says about it. */
  readonly description: SchemaDescription;
  /** Reads the payloads. */
  readonly codec: Decoder;
  /**
   * For a JSON Schema, the properties in a value that the schema does not list.
   *
   * @internal
   */
  readonly unlistedIn?: (value: unknown) => Unlisted;
}

/** A kind of record that can be stored and served. */
export interface DocumentType<T> extends AnyDocument {
  /** Reads and writes the payloads. */
  readonly codec: Codec<T>;
}

/** Options of {@linkcode defineDocument}. The defaults are the ones that upstream's Rust and Python use. */
export interface DocumentOptions<Member extends string = string> {
  /**
   * The schema version.
   *
   * @default {`${name}.v1`}
   */
  readonly version?: string;
  /** The id that records are written under. By default it is the name, or C#'s hash if `csharp` is set. */
  readonly schemaId?: string;
  /** Ids that this type was stored under before, such as an earlier name. */
  readonly compatibleSchemaIds?: readonly string[];
  /** Allows one record at most. It is found under any key, and created under `key` or C#'s `global:<schemaId>`. */
  readonly global?: boolean | { readonly key: string };
  /** The member that `getByName` looks at. */
  readonly nameMember?: Member;
  /** The member of each index, by alias. Records may share a value unless the index is `unique`. */
  readonly indexes?: Readonly<Record<string, Member | { readonly member: Member; readonly unique?: boolean }>>;
  /**
   * Describes the type as C# describes its class, with C#'s id and hash. List the members that need a name or type,
   * and as `false` those that C# writes but does not list, such as a property with no setter.
   */
  readonly csharp?: boolean | { readonly [Name in Member]?: CSharpMember | false };
}

/** The names of a type's members, or for a union those of all its arms. */
export type MemberName<T> = T extends unknown ? keyof T & string : never;

/** A record with its payload undecoded. */
export interface RawRecord {
  /** The key. */
  readonly key: string;
  /** The id of the schema that it was written under. */
  readonly schemaId: string;
  /** When it was written, as its writer spelled it. */
  readonly storedAt: string;
  /** The document's bytes. */
  readonly payload: Uint8Array;
}

/** A decoded record. If it could not be decoded, reading `value` or `readOnly` throws a `CacheError` that says why. */
export interface DocumentRecord<T> extends Decoded<T> {
  /** The key. */
  readonly key: string;
  /** When it was written, as its writer spelled it. */
  readonly storedAt: string;
}

/** What the options of a document may hold, but for `csharp`, which only a codec can have. */
export const DOCUMENT_RULES: Rules<Omit<DocumentOptions, "csharp">> = {
  version: is.string,
  schemaId: is.string,
  compatibleSchemaIds: is.list(is.string),
  global: is.either(is.boolean, is.object),
  nameMember: is.string,
  indexes: is.object,
};

/**
 * Names a codec as a kind of document.
 *
 * @example
 * ```ts
 * import { c, defineDocument, memoryStore, openCache } from "@cultwire/core";
 *
 * const Item = defineDocument("demo.item", c.slots("Item", { sku: c.slot(0, c.string), mass: c.slot(1, c.float32) }), {
 *   indexes: { sku: { member: "sku", unique: true } },
 * });
 * await using cache = await openCache(memoryStore(), { documents: [Item] });
 * await cache.put(Item, "axe", { sku: "A-1", mass: 4 });
 * console.log(cache.getByIndex(Item, "sku", "A-1")?.mass); // 4
 * ```
 */
export function defineDocument<T>(
  name: string,
  codec: Codec<T>,
  options: DocumentOptions<NoInfer<MemberName<T>>> = {},
): DocumentType<T> {
  checkOptions(options, "define a document", { ...DOCUMENT_RULES, csharp: is.either(is.boolean, is.object) });
  shapeOf(codec, name);
  const { shape } = codec;
  if (shape.kind === "nullable") throw badDeclaration(name, "a codec that is never nil", "nullable");
  const shapeOfMember = (member: string) => rootMembers(shape).find(({ name }) => name === member)?.shape;
  return createDocument(name, codec, options, shapeOfMember);
}

/** Makes a document type whose members have the shapes that `shapeOfMember` gives. */
export function createDocument<T>(
  name: string,
  codec: Codec<T>,
  options: DocumentOptions,
  shapeOfMember: (member: string) => Shape | undefined,
): DocumentType<T> {
  const { version = `${name}.v1`, compatibleSchemaIds = [], global, nameMember, csharp } = options;
  const texts = [
    name,
    version,
    options.schemaId ?? name,
    ...compatibleSchemaIds,
    ...Object.keys(options.indexes ?? {}),
  ];
  if (texts.some((text) => typeof text !== "string" || !text.trim() || !text.isWellFormed())) {
    throw badDeclaration("a document", "text for its name, version, ids and index aliases", "a blank");
  }
  function memberShape(member: string, fits: (shape: Shape) => unknown): Shape {
    const shape = shapeOfMember(member);
    if (!shape) throw badDeclaration(name, "the name of one of its members", quoted(String(member)));
    if (fits(shape)) return shape;
    throw badDeclaration(`${name}.${member}`, "text, a number, a bool or a reference to look up", shape.name);
  }
  if (nameMember !== undefined) memberShape(nameMember, isIndexable);
  const indexes = Object.entries(options.indexes ?? {}).map(([alias, index]) => {
    const declared = typeof index === "string" ? { member: index } : index;
    checkOptions(declared, `declare the index ${quoted(alias)}`, { member: is.string, unique: is.boolean });
    const { member, unique = false } = declared;
    const shape = memberShape(member, (shape) => isIndexable(shape) || !unique && referenceIn(shape));
    return { alias, member, unique, numeric: isNumeric(shape) };
  });
  const overrides = typeof csharp === "object" ? csharp : {};
  for (const [member, override] of Object.entries(overrides)) {
    memberShape(member, () => true);
    checkOptions(override || undefined, `describe ${quoted(member)} for C#`, CSHARP_MEMBER_RULES);
  }
  if (typeof global === "object") checkOptions(global, "declare a global", { key: is.string });

  const declared = { name, version, nameMember, indexes };
  const derived = csharp ? describeAsCSharp(declared, codec.shape, overrides) : describeByName(name, version);
  const schemaId = options.schemaId ?? derived.schemaId;
  const description = {
    ...derived,
    schemaId,
    contentHash: csharp ? derived.contentHash : schemaId,
    compatibleSchemaIds: [...new Set([schemaId, ...compatibleSchemaIds])],
  };
  const globalKey = typeof global === "object" ? global.key : global ? `global:${schemaId}` : undefined;
  if (global) checkKey(globalKey!);
  return { ...declared, schemaId, compatibleSchemaIds: [...compatibleSchemaIds], globalKey, description, codec };
}

/** Decodes one record, so that a failure is that record's alone and cannot go unnoticed. */
export function decodeRecord<T>(
  { name, codec }: { name: string; codec: Decoder<T> },
  record: RawRecord & { readonly problem?: string },
): DocumentRecord<T> {
  const { key, storedAt, payload } = record;
  try {
    if (record.problem) {
      throw new CodecError("decode", name, {
        code: "invalid_value",
        expected: "a variant that resolves",
        found: `that ${record.problem}`,
      });
    }
    const { value, readOnly } = codec.decode(payload);
    return { key, storedAt, value, readOnly };
  } catch (cause) {
    if (!(cause instanceof CodecError)) throw cause;
    const get = (): never => {
      throw new CacheError("unreadable", `Cannot read ${name} ${quoted(key)}: ${cause.message}`, { key, cause });
    };
    const failing = { get, enumerable: true };
    return Object.defineProperties({ key, storedAt }, { value: failing, readOnly: failing }) as DocumentRecord<T>;
  }
}

/** The refusal that any write to this record earns, if this build cannot read all of it. */
export function readOnlyError(document: AnyDocument, record: DocumentRecord<unknown>): CacheError | undefined {
  const { key } = record;
  const refusal = (): string => `Cannot change ${document.name} ${quoted(key)}: it is read-only for this build`;
  try {
    const { readOnly } = record;
    if (!readOnly) return undefined;
    const reason = describeReadOnly(readOnly);
    return new CacheError("read_only", `${refusal()}, since ${reason}`, { key, readOnly });
  } catch (unreadable) {
    const cause = (unreadable as CacheError).cause as CodecError;
    return new CacheError("read_only", `${refusal()}, which cannot decode it (${cause.message})`, { key, cause });
  }
}

/** Encodes a value, unless part of it was read, perhaps under another key, from a record that held more. */
export function encodeWhole<T>({ name, codec }: DocumentType<T>, key: string, value: T): Uint8Array {
  const readOnly = findReadOnly(value);
  if (!readOnly) return codec.encode(value);
  const reason = `the value was read from a record that is read-only, since ${describeReadOnly(readOnly)}`;
  throw new CacheError("read_only", `Cannot store ${name} ${quoted(key)}: ${reason}`, { key, readOnly });
}

/** Refuses anything that {@linkcode defineDocument} did not make, such as a bare codec. */
export function checkDocument(document: AnyDocument): void {
  if (document?.description) return;
  throw new CacheError("unknown_document", "Cannot use this as a document type: make one with defineDocument");
}

/** Refuses a key that would not come back unchanged in every runtime. */
export function checkKey(key: string): void {
  if (typeof key === "string" && key !== "" && key.isWellFormed()) return;
  throw new CacheError("invalid_key", "Cannot use this key: it must be a non-empty string with no lone surrogate");
}
