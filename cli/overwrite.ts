/** What a put with no schema may do to a stored record: change its values, but not their types or their number. */

import type { JsonValue } from "../cache/codec/json_form.ts";
import { changedPlaces, pathText, tagOf } from "./changed_places.ts";
import { Failure } from "./failure.ts";
import { exactJson, isAsBytes, isSamePayload, payloadToJson } from "./payload.ts";

/** What each type is called, and how JSON spells one. */
const TYPES: Record<string, [name: string, spelling: string]> = {
  null: ["null", "null"],
  boolean: ["a bool", "true"],
  string: ["a string", '"text"'],
  array: ["an array", "[…]"],
  $map: ["a map", "{…}"],
  $int: ["an integer", "2"],
  $float32: ["a float32", '{"$float32": 2}'],
  $float64: ["a float64", "2.0"],
  $bytes: ["bytes", '{"$bytes": "base64"}'],
  $dateTime: ["a time", '{"$dateTime": "2030-01-31T12:00:00Z"}'],
};

function typeOf(value: JsonValue): string {
  if (typeof value === "number") return Number.isInteger(value) ? "$int" : "$float64";
  if (typeof value !== "object") return typeof value;
  return value === null
    ? "null"
    : Array.isArray(value)
    ? "array"
    : tagOf(value)?.replace("$timestamp", "$dateTime") ?? "$map";
}

function refusal(reason: string): Failure {
  return new Failure("refused", `Cannot put: ${reason}`);
}

/** Throws unless `given` may replace `stored`. A list cannot be told from a record's slots, so both must stay whole. */
export function checkOverwrite(stored: Uint8Array, given: Uint8Array, mayShrink: boolean): void {
  if (isSamePayload(stored, given)) return;
  const [old, now] = [exactJson(stored), payloadToJson(given)];
  if (isAsBytes(old)) throw refusal("JSON cannot repeat the stored payload byte for byte; pass --force to replace it");
  if (isAsBytes(now)) throw refusal("the new payload is not a MessagePack value; pass --force");
  for (const { path, before, after, mayHaveMoved } of changedPlaces(old, now)) {
    const place = `value${pathText(path)}`;
    if (after === undefined) {
      if (mayShrink) continue;
      throw refusal(`the stored ${place} would be dropped; pass --shrink if that is meant`);
    }
    // Any member may be nullable, but a nil in place of the record would drop every slot.
    if (before === undefined || before === null || (after === null && path.length > 0)) continue;
    const [[was, spelling], [is]] = [before, after].map(typeOf).map((type) => TYPES[type] ?? [type, `{"${type}": …}`]);
    if (was === is) continue;
    const advice = mayHaveMoved
      ? `if items have only moved, pass --force, and if not, write it like ${spelling}`
      : `write it like ${spelling}, or pass --force`;
    throw refusal(`${place} is stored as ${was}, not ${is}; ${advice}`);
  }
}
