/** The `storedAt` text of a record. */

const RFC_3339 =
  /^(?!0000)(\d{4}-\d\d-(\d\d))T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.(\d{1,9}))?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)$/;
const TICKS_PER_MS = 10_000;
const FIRST_MS = -62_135_596_800_000;
const LAST_MS = 253_402_300_799_999;

/** The milliseconds since 1970, and the 100 ns ticks past those. `Temporal` would cost more than the rest of a put. */
function parseStamp(text: string): { ms: number; ticks: number } | undefined {
  const [, date, day, fraction = ""] = RFC_3339.exec(text) ?? [];
  const ms = date ? Date.parse(text) : NaN;
  // `Date` takes February 30 for a day in March.
  const isReal = ms >= FIRST_MS && ms <= LAST_MS && (day <= "28" || new Date(date).getUTCDate() === Number(day));
  return isReal ? { ms, ticks: Number(fraction.slice(3, 7).padEnd(4, "0")) } : undefined;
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
  const last = previous ? parseStamp(previous) : undefined;
  const isPast = !last || last.ms === LAST_MS || (last.ms - now) * TICKS_PER_MS + last.ticks < latest.ticks;
  return isPast ? formatStamp(now, latest.ticks) : formatStamp(last.ms, last.ticks + 1);
}

/** `stamp` if it is later than `previous`, and else the stamp just after that. */
export function stampAfter(previous: string | undefined, stamp: string): string {
  const [last, given] = [previous && parseStamp(previous), parseStamp(stamp)];
  if (!last || last.ms === LAST_MS || given && (given.ms - last.ms || given.ticks - last.ticks) > 0) return stamp;
  return formatStamp(last.ms, last.ticks + 1);
}
