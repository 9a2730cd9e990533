/** Numbers as indexes and selections spell them, compared with no rounding. */

const CANONICAL = /^(?!-0$)-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?$/;

/** Whether text is a decimal with no exponent, no spare zero and no sign on zero. */
export function isCanonicalDecimal(text: string): boolean {
  return CANONICAL.test(text);
}

/** Every digit of a number. NaN and the infinities have none. */
export function exactDecimal(value: number): string | undefined {
  if (Number.isSafeInteger(value)) return String(value);
  if (!Number.isFinite(value)) return undefined;
  // Doubling is exact, and n / 2^k is n * 5^k / 10^k.
  let whole = Math.abs(value), places = 0;
  for (; !Number.isInteger(whole); places++) whole *= 2;
  const digits = String(BigInt(whole) * 5n ** BigInt(places)).padStart(places + 1, "0");
  return (value < 0 ? "-" : "") + (places === 0 ? digits : `${digits.slice(0, -places)}.${digits.slice(-places)}`);
}

function wholeDigits(text: string): number {
  const point = text.indexOf(".");
  return point < 0 ? text.length : point;
}

/** Orders two canonical decimals. */
export function compareDecimals(a: string, b: string): number {
  const sign = a[0] === "-" ? -1 : 1;
  if ((b[0] === "-" ? -1 : 1) !== sign) return sign;
  return sign * (wholeDigits(a) - wholeDigits(b) || (a < b ? -1 : a > b ? 1 : 0));
}
