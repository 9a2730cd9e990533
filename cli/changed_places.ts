/** Where two values in the JSON form of `c.any` differ. */

import type { JsonValue } from "../cache/codec/json_form.ts";
import { shortened } from "./text.ts";

/** One place at which two values differ. A side that lacks the place is undefined. */
export interface ChangedPlace {
  /** Array positions, and the JSON of map keys, from the outside in. */
  readonly path: readonly (number | string)[];
  readonly before: JsonValue | undefined;
  readonly after: JsonValue | undefined;
  /** Whether an array around it changed its length, so that its items may only have moved. */
  readonly mayHaveMoved: boolean;
}

/** The tag of a value that JSON cannot say plainly, such as `$float32`. */
export function tagOf(value: JsonValue): string | undefined {
  const names = typeof value === "object" && value !== null && !Array.isArray(value) ? Object.keys(value) : [];
  return names.length === 1 && names[0].startsWith("$") ? names[0] : undefined;
}

/** What an array or a map holds, by position or by the JSON of its key. */
function partsOf(value: JsonValue | undefined): Map<number | string, JsonValue> | undefined {
  if (Array.isArray(value)) return new Map(value.entries());
  if (typeof value !== "object" || value === null || (tagOf(value) ?? "$map") !== "$map") return undefined;
  const entries = tagOf(value) ? value.$map as [JsonValue, JsonValue][] : Object.entries(value);
  return new Map(entries.map(([key, part]) => [JSON.stringify(key), part]));
}

/** The innermost places at which two values differ. */
export function* changedPlaces(
  before: JsonValue | undefined,
  after: JsonValue | undefined,
  path: ChangedPlace["path"] = [],
  mayHaveMoved = false,
): Generator<ChangedPlace> {
  const [old, now] = [partsOf(before), partsOf(after)];
  if (old && now && Array.isArray(before) === Array.isArray(after)) {
    const isResized = Array.isArray(before) && old.size !== now.size;
    for (const step of new Set([...old.keys(), ...now.keys()])) {
      yield* changedPlaces(old.get(step), now.get(step), [...path, step], mayHaveMoved || isResized);
    }
  } else if (JSON.stringify(before) !== JSON.stringify(after)) yield { path, before, after, mayHaveMoved };
}

/** A path as it is shown, such as `[2]["name"]`. */
export function pathText(path: ChangedPlace["path"]): string {
  return path.map((step) => `[${shortened(String(step))}]`).join("");
}
