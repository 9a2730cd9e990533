import { quoted } from "./printable.ts";

/**
 * Refuses options that would silently lose a safeguard: a value in place of the object, or one of `guards` in another
 * case or with underscores. Other unknown keys pass, so that one object can serve several calls.
 */
export function checkOptions(options: unknown, action: string, guards: readonly string[] = []): void {
  if (options === undefined) return;
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`Cannot ${action}: its options must be an object`);
  }
  for (const key in options) {
    if (guards.includes(key)) continue;
    const meant = guards.find((guard) => guard.toLowerCase() === key.toLowerCase().replaceAll("_", ""));
    if (meant) throw new TypeError(`Cannot ${action}: it has no option ${quoted(key)}; did you mean ${meant}?`);
  }
}

/** Refuses every key but those in `known`, for a call whose result would be wrong if it ignored a condition. */
export function checkOnlyOptions(options: object | undefined, action: string, known: readonly string[]): void {
  checkOptions(options, action);
  for (const [key, value] of Object.entries(options ?? {})) {
    if (value === undefined || known.includes(key)) continue;
    throw new TypeError(`Cannot ${action}: it has no option ${quoted(key)}, only ${known.join(", ")}`);
  }
}
