/** .NET's `DateTime` and `DateTimeOffset`, and their wire forms. */

import { checkValue, is } from "../../internal/options.ts";
import { misfit, otherText } from "./error.ts";
import type { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

/** The first second of year 1, from 1970. */
export const MIN_SECONDS = -62_135_596_800;
/** The last second of year 9999. */
export const MAX_SECONDS = 253_402_300_799;
const MAX_OFFSET_MINUTES = 14 * 60;
const ZONES = { utc: "Z", local: "+00:00", unspecified: "" };

/** Whether these are the parts of a .NET `DateTime`: years 1 to 9999, in whole 100 ns ticks. */
export function isDateTime(seconds: number, nanoseconds: number): boolean {
  return Number.isInteger(seconds) && seconds >= MIN_SECONDS && seconds <= MAX_SECONDS &&
    Number.isInteger(nanoseconds) && nanoseconds >= 0 && nanoseconds < 1e9 && nanoseconds % 100 === 0;
}

/** Whether .NET takes this offset on this wall-clock time. */
export function isOffsetOf(wallClock: DateTime, offsetMinutes: number): boolean {
  return Number.isInteger(offsetMinutes) && Math.abs(offsetMinutes) <= MAX_OFFSET_MINUTES &&
    isDateTime(wallClock.seconds - offsetMinutes * 60, 0);
}

/**
 * A .NET `DateTime`: a UTC time from year 1 to 9999, exact to 100 ns. Only `c.nativeDateTime` carries its `kind`.
 *
 * @example
 * ```ts
 * import { DateTime } from "@cultwire/core/codec";
 *
 * console.log(String(DateTime.from("2030-01-01T02:00:00+02:00"))); // 2030-01-01T00:00:00.0000000Z
 * ```
 */
export class DateTime {
  /** Whole seconds since 1970-01-01T00:00:00Z. */
  declare readonly seconds: number;
  /** Nanoseconds past `seconds`, a multiple of 100. */
  declare readonly nanoseconds: number;
  /** C#'s `Kind`. A local time is held in UTC too, and an unspecified one as if it were UTC. */
  declare readonly kind: "utc" | "local" | "unspecified";

  static {
    // Nearly every time is in UTC, and holds no property to say so.
    Object.defineProperty(this.prototype, "kind", { value: "utc", writable: true });
  }

  /** Throws a `RangeError` for a time that .NET cannot hold. */
  constructor(seconds: number, nanoseconds = 0, kind: DateTime["kind"] = "utc") {
    if (!isDateTime(seconds, nanoseconds)) {
      throw new RangeError("Cannot make a DateTime: it needs a year from 1 to 9999 and whole 100 ns ticks");
    }
    this.seconds = seconds;
    this.nanoseconds = nanoseconds;
    if (kind !== "utc") this.kind = checkValue("kind", kind, is.oneOf(...Object.keys(ZONES)));
  }

  /** Converts a `Date`, a `Temporal` instant or ISO 8601 text with an offset. Anything below 100 ns is cut. */
  static from(time: Date | string | { readonly epochNanoseconds: bigint }): DateTime {
    const total = time instanceof Date
      ? BigInt(time.getTime()) * 1_000_000n
      : (typeof time === "string" ? Temporal.Instant.from(time) : time).epochNanoseconds;
    if (typeof total !== "bigint") throw new TypeError("Cannot make a DateTime: it needs a Date, an instant or text");
    const fraction = (total % 1_000_000_000n + 1_000_000_000n) % 1_000_000_000n;
    return new DateTime(Number((total - fraction) / 1_000_000_000n), Number(fraction - fraction % 100n));
  }

  /** The same time, cut to milliseconds. */
  toDate(): Date {
    return new Date(this.seconds * 1000 + Math.floor(this.nanoseconds / 1e6));
  }

  /** The same time, exactly. */
  toInstant(): Temporal.Instant {
    return new Temporal.Instant(BigInt(this.seconds) * 1_000_000_000n + BigInt(this.nanoseconds));
  }

  /** ISO 8601 with seven fraction digits, as C#'s `"O"` format writes it. */
  toString(): string {
    const fraction = String(this.nanoseconds / 100).padStart(7, "0");
    return this.toDate().toISOString().slice(0, 20) + fraction + ZONES[this.kind];
  }

  /** The same as `toString`. */
  toJSON(): string {
    return this.toString();
  }
}

/** A .NET `DateTimeOffset`: what a clock showed, and how far that clock was ahead of UTC. */
export class DateTimeOffset {
  /** The time on the clock, held as if it were UTC. It is not the instant. */
  readonly wallClock: DateTime;
  /** Minutes ahead of UTC, within 14 hours either way. */
  readonly offsetMinutes: number;

  /** Throws a `RangeError` for a time that .NET cannot hold. */
  constructor(wallClock: DateTime, offsetMinutes: number) {
    if (!isOffsetOf(wallClock, offsetMinutes)) {
      throw new RangeError("Cannot make a DateTimeOffset: it needs whole minutes up to 14 hours, in years 1 to 9999");
    }
    this.wallClock = wallClock;
    this.offsetMinutes = offsetMinutes;
  }

  /** Converts ISO 8601 text or a `Temporal.ZonedDateTime`, keeping its offset. A `Date` or an instant gets none. */
  static from(
    time: Date | string | { readonly epochNanoseconds: bigint; readonly offsetNanoseconds?: number },
  ): DateTimeOffset {
    const zoned = typeof time === "string" ? Temporal.Instant.from(time).toZonedDateTimeISO(time) : time;
    const minutes = zoned instanceof Date ? 0 : (zoned.offsetNanoseconds ?? 0) / 60e9;
    const { seconds, nanoseconds } = DateTime.from(zoned);
    return new DateTimeOffset(new DateTime(seconds + minutes * 60, nanoseconds), minutes);
  }

  /** The instant, in UTC. */
  toDateTime(): DateTime {
    return new DateTime(this.wallClock.seconds - this.offsetMinutes * 60, this.wallClock.nanoseconds);
  }

  /** The instant, cut to milliseconds. */
  toDate(): Date {
    return this.toDateTime().toDate();
  }

  /** The same time and offset, exactly. */
  toZonedDateTime(): Temporal.ZonedDateTime {
    return this.toDateTime().toInstant().toZonedDateTimeISO(this.toString());
  }

  /** ISO 8601 with seven fraction digits and the offset, as C#'s `"O"` format writes it. */
  toString(): string {
    const offset = new Date(Math.abs(this.offsetMinutes) * 60_000).toISOString().slice(11, 16);
    return `${this.wallClock.toString().slice(0, 27)}${this.offsetMinutes < 0 ? "-" : "+"}${offset}`;
  }

  /** The same as `toString`. */
  toJSON(): string {
    return this.toString();
  }

  /** Lets `<` and `>` compare instants, as they do for a {@linkcode DateTime}, whose text sorts in order of time. */
  [Symbol.toPrimitive](hint: string): string {
    return (hint === "number" ? this.toDateTime() : this).toString();
  }
}

/** RFC 3339 in whole 100 ns ticks. `from` would cut finer text without a word. */
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d{1,7}0{0,2})?(Z|[+-]\d\d:\d\d)$/;

/** Reads the JSON form of either class. */
export function parseTimestamp<T>(text: string, type: { from(text: string): T }): T {
  try {
    if (TIMESTAMP.test(text)) return type.from(text);
  } catch { /* It is refused below. */ }
  throw otherText("a time (RFC 3339, in whole 100 ns ticks)");
}

/** The type of MessagePack's timestamp extension. */
export const TIMESTAMP_TYPE = -1;
const TWO_TO_32 = 2 ** 32;

/** The parts of a timestamp's data, unless it has none of the three sizes. */
export function timestampAt(
  view: DataView,
  at: number,
  length: number,
): { seconds: number; nanoseconds: number } | undefined {
  if (length !== 4 && length !== 8 && length !== 12) return undefined;
  const first = view.getUint32(at);
  const high = length === 4 ? 0 : length === 8 ? first & 3 : view.getInt32(at + 4);
  return {
    seconds: high * TWO_TO_32 + view.getUint32(at + length - 4),
    nanoseconds: length === 4 ? 0 : length === 8 ? first >>> 2 : first,
  };
}

/** Reads a timestamp extension of any of the three sizes. */
export function readDateTime(reader: Reader): DateTime {
  const { pos: start, view, bytes } = reader;
  if (bytes[start] === 0xd7 && start + 10 <= reader.end && bytes[start + 1] === 0xff) {
    // The usual form, whose every second is in range.
    const first = view.getUint32(start + 2), nanoseconds = first >>> 2;
    if (nanoseconds < 1e9 && (first & 3) === 0) {
      reader.pos = start + 10;
      return new DateTime(view.getUint32(start + 6), nanoseconds - nanoseconds % 100);
    }
  }
  const length = reader.extensionHeader("dateTime");
  const time = view.getInt8(reader.pos - 1) === TIMESTAMP_TYPE ? timestampAt(view, reader.pos, length) : undefined;
  if (!time) throw reader.fault("type_mismatch", "dateTime", "an extension that is not a timestamp", start);
  reader.pos += length;
  let { seconds, nanoseconds } = time;
  // C# carries a nanosecond field of a second or more, and cuts it to ticks.
  for (; nanoseconds >= 1e9; nanoseconds -= 1e9) seconds++;
  nanoseconds -= nanoseconds % 100;
  if (isDateTime(seconds, nanoseconds)) return new DateTime(seconds, nanoseconds);
  throw reader.fault("out_of_range", "dateTime", "a timestamp outside the years 1 to 9999", start);
}

/** Refuses anything but a time that .NET can hold. */
export function checkedDateTime(value: unknown): DateTime {
  const time = value as DateTime | null | undefined;
  if (time && isDateTime(time.seconds, time.nanoseconds)) return time;
  throw misfit("a DateTime (see DateTime.from)", value);
}

/** Writes a time. */
export function writeDateTime(writer: Writer, value: unknown): void {
  const { seconds, nanoseconds } = checkedDateTime(value);
  writeTimestamp(writer, seconds, nanoseconds);
}

/** Writes the shortest timestamp extension that holds these parts. */
export function writeTimestamp(writer: Writer, seconds: number, nanoseconds: number): void {
  const high = Math.floor(seconds / TWO_TO_32);
  let pos = writer.reserve();
  const view = writer.view;
  if (high === 0 && nanoseconds === 0) {
    view.setUint16(pos, 0xd6ff);
    pos += 2;
  } else if (high >= 0 && high < 4) {
    view.setUint16(pos, 0xd7ff);
    view.setUint32(pos + 2, nanoseconds << 2 | high);
    pos += 6;
  } else {
    view.setUint8(pos, 0xc7);
    view.setUint16(pos + 1, 0x0cff);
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
