/** The wire forms of `DateTime` and `DateTimeOffset`. */

import { misfit } from "./error.ts";
import { DateTime, DateTimeOffset, isDateTime, isOffsetOf } from "./date_time.ts";
import type { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

const TIMESTAMP_TYPE = 0xff;
const TWO_TO_32 = 2 ** 32;

/** Reads a timestamp extension of any of the three sizes. */
export function readDateTime(reader: Reader): DateTime {
  const { pos: start, view, bytes } = reader;
  const usual = bytes[start] === 0xd7 && start + 10 <= reader.end;
  if (usual) reader.pos += 2;
  const length = usual ? 8 : reader.extensionHeader("dateTime");
  const at = reader.pos;
  if (bytes[at - 1] !== TIMESTAMP_TYPE || (length !== 4 && length !== 8 && length !== 12)) {
    throw reader.fault("type_mismatch", "dateTime", "an extension that is not a timestamp", start);
  }
  reader.pos = at + length;
  const first = view.getUint32(at);
  let nanoseconds = length === 4 ? 0 : length === 8 ? first >>> 2 : first;
  let seconds = view.getUint32(at + length - 4);
  if (length > 4) seconds += (length === 8 ? first & 3 : view.getInt32(at + 4)) * TWO_TO_32;
  // C# carries a nanosecond field of a second or more, and cuts it to ticks.
  for (; nanoseconds >= 1e9; nanoseconds -= 1e9) seconds++;
  nanoseconds -= nanoseconds % 100;
  if (isDateTime(seconds, nanoseconds)) return new DateTime(seconds, nanoseconds);
  throw reader.fault("out_of_range", "dateTime", "a timestamp outside the years 1 to 9999", start);
}

/** Writes the shortest timestamp extension that holds the value. */
export function writeDateTime(writer: Writer, value: unknown): void {
  const time = value as DateTime | null | undefined;
  if (!time || !isDateTime(time.seconds, time.nanoseconds)) throw misfit("a DateTime (see DateTime.from)", value);
  const { seconds, nanoseconds } = time;
  const high = Math.floor(seconds / TWO_TO_32);
  let pos = writer.reserve();
  const view = writer.view;
  if (high === 0 && nanoseconds === 0) {
    view.setUint16(pos, 0xd600 | TIMESTAMP_TYPE);
    pos += 2;
  } else if (high >= 0 && high < 4) {
    view.setUint16(pos, 0xd700 | TIMESTAMP_TYPE);
    view.setUint32(pos + 2, nanoseconds << 2 | high);
    pos += 6;
  } else {
    view.setUint8(pos, 0xc7);
    view.setUint16(pos + 1, 12 << 8 | TIMESTAMP_TYPE);
    view.setUint32(pos + 3, nanoseconds);
    view.setInt32(pos + 7, high);
    pos += 11;
  }
  view.setUint32(pos, seconds);
  writer.pos = pos + 4;
}

/** Reads `[wall-clock time, offset in minutes]`. */
export function readDateTimeOffset(reader: Reader, depth: number): DateTimeOffset {
  const start = reader.pos;
  reader.exactArrayHeader(2, depth, "dateTimeOffset");
  const wallClock = readDateTime(reader);
  const minutes = Number(reader.anyInteger("an offset in minutes"));
  if (isOffsetOf(wallClock, minutes)) return new DateTimeOffset(wallClock, minutes);
  throw reader.fault("out_of_range", "dateTimeOffset", "an offset that .NET does not allow", start);
}

/** Writes `[wall-clock time, offset in minutes]`. */
export function writeDateTimeOffset(writer: Writer, value: unknown, depth: number): void {
  const time = value as DateTimeOffset | null | undefined;
  if (!time?.wallClock || !isOffsetOf(time.wallClock, time.offsetMinutes)) {
    throw misfit("a DateTimeOffset (see DateTimeOffset.from)", value);
  }
  writer.arrayHeader(2, depth);
  writeDateTime(writer, time.wallClock);
  writer.safeInteger(time.offsetMinutes);
}
