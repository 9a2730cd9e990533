import { Fault } from "./error.ts";

/** The deepest nesting of arrays and maps that is read or written. The outermost counts as 1. */
export const MAX_DEPTH = 256;

/** Refuses a container that would sit at `depth`, if that is past the limit. */
export function checkDepth(depth: number, offset?: number): void {
  if (depth <= MAX_DEPTH) return;
  const expected = `at most ${MAX_DEPTH} nested arrays and maps`;
  throw new Fault({ code: "too_deep", expected, found: "deeper nesting", offset });
}
