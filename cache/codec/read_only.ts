/** The mark on a value whose bytes held more than its type declares. */

/** What a newer writer put in a value that this build did not read. Writing the value back would lose it. */
export interface ReadOnlyMark {
  /** The first record type that carried an undeclared slot or key. */
  readonly type: string;
  /** How many slots or keys that record carried. */
  readonly carried: number;
  /** How many its type declares. */
  readonly declared: number;
  /** How many records in the value carried something undeclared. */
  readonly count: number;
  /** The slot, if what that record carried lies in a gap between its members. */
  readonly gap?: number;
}

const marks = new WeakMap<object, ReadOnlyMark>();
let anyMarked = false;

/** Remembers that a decoded value lacks part of what it was read from. */
export function rememberReadOnly(value: unknown, mark: ReadOnlyMark): void {
  if (typeof value !== "object" || value === null) return;
  marks.set(value, mark);
  anyMarked = true;
}

/** The mark of a record that carried something undeclared, or of a whole decoded value that holds one. A copy of the record has none. */
export function readOnlyMarkOf(value: unknown): ReadOnlyMark | undefined {
  return anyMarked ? marks.get(value as object) : undefined;
}

/** The mark of any read-only record in a value that is about to be stored, perhaps under another key. */
export function findReadOnly(value: unknown): ReadOnlyMark | undefined {
  if (!anyMarked) return undefined;
  const objects = new Set([value]);
  for (const object of objects) {
    if (typeof object !== "object" || object === null || ArrayBuffer.isView(object)) continue;
    if (marks.has(object)) return marks.get(object);
    for (const part of object instanceof Map || object instanceof Set ? object : Object.values(object)) {
      if (typeof part === "object") objects.add(part);
    }
  }
}

/** Completes "it is read-only, since": what was left unread, and the remedy. */
export function describeReadOnly({ type, carried, declared, gap }: ReadOnlyMark): string {
  const cause = gap === undefined
    ? `${type} carries ${carried} slots, not all among the ${declared} declared`
    : `${type} has a value in slot ${gap}, which it does not declare`;
  return `${cause}. If a newer build added that, upgrade. If it was removed for good, declare ${type} with ` +
    `{ retired: [${gap ?? "its slot or key"}] }`;
}
