/** Where two values differ, for people. */

import type { JsonValue } from "../cache/codec/json_form.ts";
import { shortened } from "./text.ts";

const SHOWN_CHARS = 60;

/** The first position at which two texts or byte strings differ. */
export function firstDifference(a: ArrayLike<unknown>, b: ArrayLike<unknown>): number {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return at;
}

/** A map's values by the JSON of their keys. */
function entriesOf(value: JsonValue | undefined): Map<string, JsonValue> | undefined {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
  const members: [string, JsonValue][] = Object.entries(value);
  const tag = members.length === 1 && members[0][0].startsWith("$") ? members[0][0] : undefined;
  if (tag && tag !== "$map") return undefined;
  const entries = tag ? members[0][1] as [JsonValue, JsonValue][] : members;
  return new Map(entries.map(([key, part]) => [JSON.stringify(key), part]));
}

/** Each place where two values differ. `name` gives the name of one of their slots. */
export function* changedPlaces(
  before: JsonValue | undefined,
  after: JsonValue | undefined,
  path: string,
  name?: (slot: number) => string | undefined,
): Generator<string> {
  const [was, is] = [before, after].map((value) => JSON.stringify(value) ?? "nothing");
  if (was === is) return;
  const [old, now] = [before, after].map(entriesOf);
  if (Array.isArray(before) && Array.isArray(after)) {
    for (let at = 0; at < Math.max(before.length, after.length); at++) {
      yield* changedPlaces(before[at], after[at], name?.(at) ?? `${path}[${at}]`);
    }
  } else if (old && now) {
    for (const key of new Set([...old.keys(), ...now.keys()])) {
      yield* changedPlaces(old.get(key), now.get(key), `${path}[${shortened(key)}]`);
    }
  } else {
    const skipped = Math.max(firstDifference(was, is) - SHOWN_CHARS / 2, 0);
    const show = (text: string): string => shortened(skipped > 0 ? `…${text.slice(skipped)}` : text, SHOWN_CHARS);
    yield `${path}: ${show(was)} -> ${show(is)}`;
  }
}
