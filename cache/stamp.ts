/** The `storedAt` text of a record. */

const RFC_3339 =
  /^(?!0000)\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)$/;
const TICKS_PER_MS = 10_000;
const FIRST_MS = -62_135_596_800_000;
const LAST_MS = 253_402_300_799_999;

/** The number that some digits of a text spell. Those from `limit` on count as 0. */
function digits(text: string, start: number, count: number, limit = text.length): number {
  let value = 0;
  for (let at = start; at < start + count; at++) value = value * 10 + (at < limit ? text.charCodeAt(at) - 48 : 0);
  return value;
}

/** The date that was read last, as `yyyymmdd`, and its first moment, which is NaN if there is no such day. */
let lastDay = { date: 0, ms: NaN };

/** The milliseconds since 1970, and the 100 ns ticks past those. A put reads several, so it makes no `Date` or string. */
function parseStamp(text: string): { ms: number; ticks: number } | undefined {
  if (!RFC_3339.test(text)) return undefined;
  const date = digits(text, 0, 4) * 10_000 + digits(text, 5, 2) * 100 + digits(text, 8, 2);
  if (date !== lastDay.date) {
    // `Date` takes February 30 for a day in March.
    const day = new Date(`${text.slice(0, 10)}T00:00:00Z`);
    lastDay = { date, ms: day.getUTCDate() === date % 100 ? day.getTime() : NaN };
  }
  const zone = text.length - (text.endsWith("Z") ? 1 : 6);
  const offset = (text[zone] === "-" ? -1 : 1) * (digits(text, zone + 1, 2) * 60 + digits(text, zone + 4, 2));
  const minutes = digits(text, 11, 2) * 60 + digits(text, 14, 2) - offset;
  const ms = lastDay.ms + (minutes * 60 + digits(text, 17, 2)) * 1000 + digits(text, 20, 3, zone);
  return ms >= FIRST_MS && ms <= LAST_MS ? { ms, ticks: digits(text, 23, 4, zone) } : undefined;
}

/** The Unix milliseconds of an RFC 3339 time, or NaN. `Date.parse` alone would guess at any other text. */
export function stampMs(text: string): number {
  return parseStamp(text)?.ms ?? NaN;
}

/** Whether upstream's servers accept this text as a stamp. */
export function isStamp(text: string): boolean {
  return typeof text === "string" && parseStamp(text) !== undefined;
}

/** Ten years ahead. Ticks that are counted back from it fit a `number` for any recent stamp. */
const HORIZON_MS = Date.now() + 10 * 365 * 86_400_000;

/** A number below 0 that sorts stamps by time. Text that is no stamp comes first. */
export function stampOrder(text: string): number {
  const { ms, ticks } = parseStamp(text) ?? { ms: FIRST_MS, ticks: 0 };
  return Math.min((ms - HORIZON_MS) * TICKS_PER_MS + ticks, -1);
}

function isInOwnForm(stamp: string): boolean {
  return stamp.length === 33 && stamp.endsWith("+00:00");
}

let formatted = { ms: NaN, text: "" };
const latest = { ms: NaN, ticks: 0 };

function formatStamp(ms: number, ticks: number): string {
  if (ticks >= TICKS_PER_MS) return formatStamp(ms + 1, ticks - TICKS_PER_MS);
  if (ms !== formatted.ms) formatted = { ms, text: new Date(ms).toISOString().slice(0, -1) };
  return `${formatted.text}${String(ticks).padStart(4, "0")}+00:00`;
}

/**
 * The time now as C# stamps it. Stamps within one millisecond count up, so that they keep the order of the writes. It
 * is later than `previous`, since older writers spot changes by the stamp.
 */
export function nextStamp(previous?: string): string {
  const now = Date.now();
  latest.ticks = now === latest.ms ? latest.ticks + 1 : 0;
  latest.ms = now;
  return stampAfter(previous, formatStamp(now, latest.ticks));
}

/** `stamp` if it is later than `previous`, and else the stamp just after that. */
export function stampAfter(previous: string | undefined, stamp: string): string {
  // Two stamps in C#'s own form sort as text, which saves parsing them.
  if (!previous || isInOwnForm(previous) && isInOwnForm(stamp) && previous < stamp) return stamp;
  const [last, given] = [parseStamp(previous), parseStamp(stamp)];
  if (!last || last.ms === LAST_MS || given && (given.ms - last.ms || given.ticks - last.ticks) > 0) return stamp;
  return formatStamp(last.ms, last.ticks + 1);
}
