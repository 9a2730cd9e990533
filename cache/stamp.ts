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

let formatted = { ms: NaN, text: "" };

function formatStamp(ms: number, ticks: number): string {
  if (ms !== formatted.ms) formatted = { ms, text: new Date(ms).toISOString().slice(0, -1) };
  return `${formatted.text}${String(ticks).padStart(4, "0")}+00:00`;
}

/** The time now as C# stamps it. It is later than `previous`, since older writers spot changes by the stamp. */
export function nextStamp(previous?: string): string {
  const now = Date.now();
  const last = previous ? parseStamp(previous) : undefined;
  if (!last || last.ms < now || last.ms === LAST_MS) return formatStamp(now, 0);
  return last.ticks + 1 < TICKS_PER_MS ? formatStamp(last.ms, last.ticks + 1) : formatStamp(last.ms + 1, 0);
}
