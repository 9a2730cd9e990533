/** Finding the records of a type by what they hold. */

import { CodecError } from "./codec/error.ts";
import type { AnyDocument } from "./document.ts";
import { indexesOf, memberText, textReader } from "./index_values.ts";
import { rolesOf } from "./member_shapes.ts";
import type { StoredRecord } from "./stored_record.ts";

/** Keys by the texts that their records are filed under. */
export class KeysByText {
  /** Most texts have one key, and a set for each would outweigh the records. */
  readonly #keys = new Map<string, string | Set<string>>();

  /** The keys under a text. */
  get(text: string): string[] {
    const keys = this.#keys.get(text);
    return typeof keys === "string" ? [keys] : [...keys ?? []];
  }

  /** Files a key under a text. */
  add(text: string, key: string): void {
    const keys = this.#keys.get(text);
    if (typeof keys === "object") keys.add(key);
    else this.#keys.set(text, keys === undefined ? key : new Set([keys, key]));
  }

  /** Takes a key from under a text. */
  delete(text: string, key: string): void {
    const keys = this.#keys.get(text);
    if (keys === key || typeof keys === "object" && keys.delete(key) && keys.size === 0) this.#keys.delete(text);
  }
}

/** One way to file the records of a type. */
export interface Lookup {
  readonly document: AnyDocument;
  /** The texts that a record is filed under. */
  textsOf(record: StoredRecord): readonly string[];
}

/** A lookup by the value of one member. */
export interface MemberLookup extends Lookup {
  /** What messages call it. */
  readonly label: string;
  /** The text that a value of the member is filed under. */
  textFor(held: unknown): string | undefined;
}

/** All the ways to file the records of a type. */
export interface Lookups {
  readonly name: MemberLookup | undefined;
  readonly indexes: ReadonlyMap<string, MemberLookup>;
  readonly unique: readonly MemberLookup[];
  /** By the keys that a record points at. */
  readonly references: Lookup;
}

/** A record that cannot be decoded is filed under nothing. */
function byValue(document: AnyDocument, textsIn: (value: unknown) => readonly string[]): Lookup {
  function textsOf(record: StoredRecord): readonly string[] {
    try {
      return textsIn(document.codec.decode(record.payload).value);
    } catch (error) {
      if (error instanceof CodecError) return [];
      throw error;
    }
  }
  return { document, textsOf };
}

function byMember(document: AnyDocument, member: string, label: string): MemberLookup {
  const textOf = textReader(document, member);
  const lookup = byValue(document, (value) => {
    const text = textOf(value);
    return text === undefined ? [] : [text];
  });
  return { ...lookup, label, textFor: memberText(document, member) };
}

const known = new WeakMap<AnyDocument, Lookups>();

function createLookups(document: AnyDocument): Lookups {
  const { nameMember } = document;
  const declared = document.indexes.filter(({ alias }) => indexesOf(document).some((index) => index.alias === alias));
  const indexes = new Map(declared.map(({ alias, member }) => [alias, byMember(document, member, alias)]));
  return {
    name: nameMember === undefined ? undefined : byMember(document, nameMember, "name"),
    indexes,
    unique: declared.filter(({ unique }) => unique).map(({ alias }) => indexes.get(alias)!),
    references: byValue(
      document,
      (value) => rolesOf(document).flatMap((role) => role.referencesIn(value).map(({ key }) => key)),
    ),
  };
}

/** The lookups of a type. */
export function lookupsOf(document: AnyDocument): Lookups {
  return known.getOrInsertComputed(document, createLookups);
}
