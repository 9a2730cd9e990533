/** Throws a `RangeError` for any of `options` that is not a whole number above 0. */
export function checkBounds(options: Record<string, number>): void {
  for (const [name, bound] of Object.entries(options)) {
    if (Number.isSafeInteger(bound) && bound > 0) continue;
    throw new RangeError(`Cannot use ${name} (${bound}): it must be a whole number above 0`);
  }
}
