const MIN_SECONDS = -62_135_596_800;
const MAX_SECONDS = 253_402_300_799;
const MAX_OFFSET_MINUTES = 14 * 60;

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
 * A .NET `DateTime`: a UTC time from year 1 to 9999, exact to 100 ns. The wire carries no `Kind`.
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

  /** Throws a `RangeError` for a time that .NET cannot hold. */
  constructor(seconds: number, nanoseconds = 0) {
    if (!isDateTime(seconds, nanoseconds)) {
      throw new RangeError("Cannot make a DateTime: it needs a year from 1 to 9999 and whole 100 ns ticks");
    }
    this.seconds = seconds;
    this.nanoseconds = nanoseconds;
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
    return `${this.toDate().toISOString().slice(0, 20)}${String(this.nanoseconds / 100).padStart(7, "0")}Z`;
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
    return `${this.wallClock.toString().slice(0, -1)}${this.offsetMinutes < 0 ? "-" : "+"}${offset}`;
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
