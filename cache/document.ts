import { CacheError } from "./cache_error.ts";
import { type Codec, type Decoded, type Decoder, shapeOf } from "./codec.ts";
import { badDeclaration, CodecError } from "./codec_error.ts";
import { quoted } from "./printable.ts";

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
  /** Reads the payloads. */
  readonly codec: Decoder;
}

/** A kind of record that can be stored and served. */
export interface DocumentType<T> extends AnyDocument {
  /** Reads and writes the payloads. */
  readonly codec: Codec<T>;
}

/** Options of {@linkcode defineDocument}. The defaults are the ones that upstream's Rust and Python use. */
export interface DocumentOptions {
  /** @default {`${name}.v1`} */
  readonly version?: string;
  /** @default {name} */
  readonly schemaId?: string;
  /** Ids that this type was stored under before, such as an earlier name. */
  readonly compatibleSchemaIds?: readonly string[];
}

/** A record with its payload undecoded. */
export interface RawRecord {
  readonly key: string;
  readonly schemaId: string;
  /** When it was written, as its writer spelled it. */
  readonly storedAt: string;
  readonly payload: Uint8Array;
}

/** A decoded record. If it could not be decoded, reading `value` or `readOnly` throws a `CacheError` that says why. */
export interface DocumentRecord<T> extends Decoded<T> {
  readonly key: string;
  /** When it was written, as its writer spelled it. */
  readonly storedAt: string;
}

/** Names a codec as a kind of document. */
export function defineDocument<T>(name: string, codec: Codec<T>, options: DocumentOptions = {}): DocumentType<T> {
  const { version = `${name}.v1`, schemaId = name, compatibleSchemaIds = [] } = options;
  if ([name, version, schemaId, ...compatibleSchemaIds].some((text) => typeof text !== "string" || !text.trim())) {
    throw badDeclaration("a document", "text for its name, version and ids", "a blank");
  }
  const shape = shapeOf(codec, name);
  if (shape.kind === "nullable") throw badDeclaration(name, "a codec that is never nil", "nullable");
  return { name, version, schemaId, compatibleSchemaIds: [...compatibleSchemaIds], codec };
}

/** Decodes one record, so that a failure is that record's alone and cannot go unnoticed. */
export function decodeRecord<T>(
  { name, codec }: { name: string; codec: Decoder<T> },
  { key, storedAt, payload }: RawRecord,
): DocumentRecord<T> {
  try {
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
    const reason =
      `${readOnly.type} carries ${readOnly.carried} slots, not all among the ${readOnly.declared} declared`;
    return new CacheError("read_only", `${refusal()}, since ${reason}`, { key, readOnly });
  } catch (unreadable) {
    const cause = (unreadable as CacheError).cause as CodecError;
    return new CacheError("read_only", `${refusal()}, which cannot decode it (${cause.message})`, { key, cause });
  }
}

/** Refuses anything that {@linkcode defineDocument} did not make, such as a bare codec. */
export function checkDocument(document: AnyDocument): void {
  if (document?.codec) return;
  throw new CacheError("unknown_document", "Cannot use this as a document type: make one with defineDocument");
}

/** Refuses one key given in place of a list, which would otherwise be taken letter by letter. */
export function checkKeyList(keys: readonly string[] | undefined): void {
  if (keys === undefined || Array.isArray(keys)) return;
  throw new CacheError("invalid_key", "Cannot use these keys: they must be an array of strings");
}

/** Refuses a key that would not come back unchanged in every runtime. */
export function checkKey(key: string): void {
  if (typeof key === "string" && key !== "" && key.isWellFormed()) return;
  throw new CacheError("invalid_key", "Cannot use this key: it must be a non-empty string with no lone surrogate");
}
