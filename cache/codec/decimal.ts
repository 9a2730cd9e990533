/** .NET's `decimal`, held as the text that C# writes. */

import { Fault, misfit } from "./error.ts";
import type { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

/** The most places that a decimal has. */
export const MAX_SCALE = 28;
const MAX_DIGITS = 29;
const MAX_UNITS = 2n ** 96n - 1n;
const SHORT_CANONICAL = /^(?:-(?=.*[1-9]))?(?:0|[1-9]\d{0,15})(?:\.\d{1,12})?$/;
const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,9}))?$/;

/** Parses as .NET does: to 96 bits and at most 28 places, with ties going to even. */
function parse(text: string): { text: string; exact: boolean } | undefined {
  const match = NUMBER.exec(text);
  if (!match) return undefined;
  const [, sign, whole, fraction = "", exponent = "0"] = match;
  const digits = (whole + fraction).replace(/^0+/, "");
  const givenScale = fraction.length - Number(exponent);
  const wholeDigits = digits === "" ? -1 : digits.length - givenScale;
  for (let scale = Math.min(Math.max(givenScale, 0), MAX_SCALE, MAX_DIGITS - wholeDigits); scale >= 0; scale--) {
    const kept = Math.max(wholeDigits + scale, 0);
    const rest = (wholeDigits + scale < 0 ? "0" : "") + digits.slice(kept);
    let units = BigInt(digits.slice(0, kept).padEnd(kept, "0"));
    if (/^50*$/.test(rest) ? units % 2n === 1n : rest >= "5") units++;
    if (units > MAX_UNITS) continue;
    return { text: decimalText(sign === "-", units, scale), exact: !/[1-9]/.test(rest) };
  }
  return undefined;
}

/** The text of so many units of the last of `scale` places. */
export function decimalText(negative: boolean, units: bigint, scale: number): string {
  const padded = String(units).padStart(scale + 1, "0");
  const unsigned = scale === 0 ? padded : `${padded.slice(0, -scale)}.${padded.slice(-scale)}`;
  return negative && units > 0n ? `-${unsigned}` : unsigned;
}

/** Reads a decimal into its canonical text. */
export function readDecimal(reader: Reader): string {
  const start = reader.pos;
  const text = reader.string("decimal");
  const canonical = SHORT_CANONICAL.test(text) ? text : parse(text)?.text;
  if (canonical !== undefined) return canonical;
  throw reader.fault("invalid_value", "decimal", "text that is not a number in its range", start);
}

/** Writes a decimal. */
export function writeDecimal(writer: Writer, value: unknown): void {
  writer.string(checkedDecimal(value));
}

/** The canonical text of a decimal. One that .NET would have to round is refused. */
export function checkedDecimal(value: unknown): string {
  if (typeof value !== "string") throw misfit("decimal (a string)", value);
  if (SHORT_CANONICAL.test(value)) return value;
  const parsed = parse(value);
  if (parsed?.exact) return parsed.text;
  throw new Fault({ code: "invalid_value", expected: "decimal", found: "text that it cannot hold exactly" });
}
