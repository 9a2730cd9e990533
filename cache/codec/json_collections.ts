/** The JSON forms of lists and maps, whether their contents are declared or not. */

import { Fault, misfit, prependPath } from "./error.ts";
import { checkDepth } from "./depth.ts";
import type { Convert, Direction } from "./json_leaves.ts";
import { repeatedKey } from "./writer.ts";

/** Converts each item of an array. */
export function convertItems(items: unknown, depth: number, convert: Convert): unknown[] {
  if (!Array.isArray(items)) throw misfit("an array", items);
  checkDepth(depth);
  const converted: unknown[] = [];
  try {
    while (converted.length < items.length) converted.push(convert(items[converted.length], depth + 1));
  } catch (thrown) {
    throw prependPath(thrown, converted.length);
  }
  return converted;
}

/**
 * Converts between a `Map` and an array of `[key, value]`. An object would not do: it has only text for keys, and moves
 * those that look like numbers to the front. `writeKey` gives a key's JSON form, by which repeats are told.
 */
export function mapConverter(direction: Direction, key: Convert, value: Convert, writeKey: Convert): Convert {
  return (given, depth) => {
    const encoding = direction === "encode";
    if (encoding && !(given instanceof Map)) throw misfit("a Map", given);
    if (!encoding && !Array.isArray(given)) throw misfit("a map (an array of [key, value])", given);
    const seen = new Set<string>();
    const pairs = convertItems([...given as Iterable<unknown>], depth, (pair, depth) => {
      if (!Array.isArray(pair) || pair.length !== 2) throw misfit("[key, value]", pair);
      const converted = key(pair[0], depth);
      if (converted === null) throw new Fault({ code: "type_mismatch", expected: "a map key", found: "null" });
      const identity = JSON.stringify(encoding ? converted : writeKey(converted, depth));
      if (seen.has(identity)) throw repeatedKey();
      seen.add(identity);
      return [converted, value(pair[1], depth)];
    });
    return encoding ? pairs : new Map(pairs as [unknown, unknown][]);
  };
}
