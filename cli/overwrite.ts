/** What a put with no schema may do to a stored record: change its values, but not their types or their number. */

import { type AnyValue, Float, isAnyObject, writesAsInteger } from "../cache/codec/any.ts";
import { DateTime } from "../cache/codec/date_time.ts";
import { toJson } from "../cache/codec/json_form.ts";
import { any } from "../cache/codec/leaves.ts";
import { Failure } from "./failure.ts";
import { exactJson, isAsBytes, isSamePayload, payloadToJson } from "./payload.ts";
import { shortened } from "./text.ts";

/** Each type, and how JSON spells one. */
const SPELLINGS = {
  "a bool": "true",
  "a string": '"text"',
  "an integer": "2",
  "a float32": '{"$float32": 2}',
  "a float64": "2.0",
  "bytes": '{"$bytes": "base64"}',
  "a time": '{"$dateTime": "2030-01-31T12:00:00Z"}',
  "an array": "[…]",
  "a map": "{…}",
};

function typeOf(value: AnyValue): keyof typeof SPELLINGS {
  if (typeof value === "boolean") return "a bool";
  if (typeof value === "string") return "a string";
  if (typeof value === "bigint" || (typeof value === "number" && writesAsInteger(value))) return "an integer";
  if (typeof value === "number") return "a float64";
  if (value instanceof Float) return `a float${value.bits}`;
  if (value instanceof Uint8Array) return "bytes";
  if (value instanceof DateTime) return "a time";
  return Array.isArray(value) ? "an array" : "a map";
}

/** What a value holds, by position or by the JSON of its key. */
function partsOf(value: AnyValue): Map<string | number, AnyValue> | undefined {
  if (Array.isArray(value)) return new Map(value.entries());
  const entries = value instanceof Map ? [...value] : isAnyObject(value) ? Object.entries(value) : undefined;
  return entries && new Map(entries.map(([key, part]) => [JSON.stringify(toJson(any, key)), part]));
}

function refusal(reason: string): Failure {
  return new Failure("refused", `Cannot put: ${reason}`);
}

function checkValue(stored: AnyValue, given: AnyValue, path: string, mayShrink: boolean, mayHaveMoved = false): void {
  // Any member may be nullable, but a nil in place of the record would drop every slot.
  if (stored === null || (given === null && path !== "")) return;
  const [was, is] = [typeOf(stored), given === null ? "null" : typeOf(given)];
  if (was !== is) {
    const mend = `write it like ${SPELLINGS[was]}`;
    const advice = mayHaveMoved
      ? `if items have only moved, pass --force, and if not, ${mend}`
      : `${mend}, or pass --force`;
    throw refusal(`value${path} is stored as ${was}, not ${is}; ${advice}`);
  }
  const parts = partsOf(given);
  const isResized = Array.isArray(stored) && stored.length !== parts!.size;
  for (const [step, part] of partsOf(stored) ?? []) {
    const place = `${path}[${shortened(String(step))}]`;
    if (parts!.has(step)) checkValue(part, parts!.get(step)!, place, mayShrink, mayHaveMoved || isResized);
    else if (!mayShrink) throw refusal(`the stored value${place} would be dropped; pass --shrink if that is meant`);
  }
}

/** Throws unless `given` may replace `stored`. A list cannot be told from a record's slots, so both must stay whole. */
export function checkOverwrite(stored: Uint8Array, given: Uint8Array, mayShrink: boolean): void {
  if (isSamePayload(stored, given)) return;
  if (isAsBytes(exactJson(stored))) {
    throw refusal("JSON cannot repeat the stored payload byte for byte; pass --force to replace it");
  }
  if (isAsBytes(payloadToJson(given))) throw refusal("the new payload is not a MessagePack value; pass --force");
  checkValue(any.decode(stored).value, any.decode(given).value, "", mayShrink);
}
