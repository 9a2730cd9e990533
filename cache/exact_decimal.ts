/** Numbers as selections spell them, compared with no rounding. */

const CANONICAL = /^(?!-0$)-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?$/;

/** Whether text is a decimal with no exponent, no spare zero and no sign on zero. */
export function isCanonicalDecimal(text: string): boolean {
  return CANONICAL.test(text);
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
