/** The members of a document that point at other records. */

import { createCodec } from "./codec/create.ts";
import type { AnyDocument } from "./document.ts";
import { membersOf, type Shape, withoutNil } from "./codec/shape.ts";

/** One key that a value points at. */
export interface HeldReference {
  readonly key: string;
  /** For a dictionary of references, the encoded value under the key. */
  readonly payload?: Uint8Array;
}

/** A member that holds references. */
export interface Role {
  /** Its index alias, or else its name, which is C#'s where the document declares one. */
  readonly role: string;
  /** The names of the schemas that it may point at. */
  readonly targets: readonly string[];
  /** What this member of a document's value points at. Unset references are left out. */
  referencesIn(value: unknown): HeldReference[];
}

/** What a member of this shape refers to, if it is a reference, a collection of them, or a map keyed by them. */
export function referenceIn(given: Shape): { targets: readonly string[]; many: boolean } | undefined {
  const shape = withoutNil(given);
  const held = withoutNil("item" in shape ? shape.item : shape.kind === "map" ? shape.key : shape);
  return held.kind === "ref" ? { targets: held.targets, many: held !== shape } : undefined;
}

function referencesReader(given: Shape): (held: unknown) => HeldReference[] {
  const shape = withoutNil(given);
  if (shape.kind === "ref") return (key) => [{ key: key as string }];
  if (shape.kind !== "map") return (keys) => [...keys as Iterable<string>].filter(Boolean).map((key) => ({ key }));
  const { encode } = createCodec(shape.value);
  return (entries) => [...entries as Map<string, unknown>].map(([key, value]) => ({ key, payload: encode(value) }));
}

const known = new WeakMap<AnyDocument, Role[]>();

/** The references among a document's own members. */
export function rolesOf(document: AnyDocument): readonly Role[] {
  return known.getOrInsertComputed(
    document,
    () =>
      membersOf(document.codec.shape).flatMap(({ name, key, shape }): Role[] => {
        const targets = referenceIn(shape)?.targets;
        if (!targets) return [];
        const role = document.indexes.find(({ member }) => member === name)?.alias ??
          document.description.members.find(({ slot }) => slot === key)?.memberName ?? name;
        const read = referencesReader(shape);
        const referencesIn = (value: unknown): HeldReference[] => {
          const held = (value as Record<string, unknown>)[name];
          return held ? read(held) : [];
        };
        return [{ role, targets, referencesIn }];
      }),
  );
}
