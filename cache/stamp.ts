/** The `storedAt` text of a record. */

import { DateTime, DateTimeOffset } from "./date_time.ts";

const RFC_3339 = /^(?!0000)\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)$/;

function parseStamp(text: string): DateTime | undefined {
  try {
    return RFC_3339.test(text) ? DateTime.from(text) : undefined;
  } catch {
    return undefined;
  }
}

/** Whether upstream's servers accept this text as a stamp. */
export function isStamp(text: string): boolean {
  return parseStamp(text) !== undefined;
}

/** The time now as C# stamps it. It is later than `previous`, since older writers spot changes by the stamp. */
export function nextStamp(previous = ""): string {
  let time = DateTime.from(new Date());
  const last = parseStamp(previous);
  if (last && last.toDate() >= time.toDate() && !last.toString().startsWith("9999")) {
    time = DateTime.from(last.toInstant().add({ nanoseconds: 100 }));
  }
  return new DateTimeOffset(time, 0).toString();
}
