/** .NET's less common leaves, and the layouts of MessagePack-CSharp's native resolvers. */

import { type Codec, withWire } from "./create.ts";
import { transform } from "./custom.ts";
import { checkedDateTime, DateTime, MAX_SECONDS, MIN_SECONDS, parseTimestamp } from "./date_time.ts";
import { checkedDecimal, decimalText, MAX_SCALE } from "./decimal.ts";
import { misfit, otherText, outOfRange } from "./error.ts";
import { readNativeGuid, writeNativeGuid } from "./guid.ts";
import * as leaves from "./leaves.ts";
import type { Reader } from "./reader.ts";
import type { IntegerShape, LongShape } from "./shape.ts";

const INT32 = leaves.int32.shape as IntegerShape;
const INT64 = leaves.int64.shape as LongShape;
const TICKS_PER_SECOND = 10_000_000;
const SECONDS_PER_DAY = 86_400;

/** Passes a byte string that must have 16 bytes, and returns where they start. */
function sixteenBytes(reader: Reader, name: string): number {
  const start = reader.pos;
  const length = reader.binaryHeader(`${name} (16 bytes)`);
  if (length !== 16) throw reader.fault("type_mismatch", `${name} (16 bytes)`, `${length} bytes`, start);
  return (reader.pos += 16) - 16;
}

/** C# `int` that is always written in five bytes, as `WriteInt32` and `ForceInt32BlockFormatter` do. */
export const fixedInt32: Codec<number> = withWire(INT32, {
  read: (reader) => reader.integer(INT32),
  write(writer, value): void {
    if (typeof value !== "number") throw misfit("int32", value);
    if ((value | 0) !== value) throw outOfRange("int32");
    writer.tagged(0xd2, 4, value);
  },
});

/** C# `Half`. Values are rounded to 16 bits; a finite one that would become infinite is refused. */
export const half: Codec<number> = withWire({ kind: "float32", name: "half" }, {
  read: (reader) => Math.f16round(reader.float32()),
  write(writer, value): void {
    if (typeof value !== "number") throw misfit("half", value);
    if (Number.isFinite(value) && !Number.isFinite(Math.f16round(value))) {
      throw outOfRange("half");
    }
    writer.float32(Math.f16round(value));
  },
});

/** C# `Guid` under `NativeGuidResolver`: the 16 bytes of `ToByteArray()`. Its values are those of `c.guid`. */
export const nativeGuid: Codec<string> = withWire(leaves.guid.shape, {
  read: (reader) => readNativeGuid(reader.bytes, sixteenBytes(reader, "nativeGuid")),
  write: writeNativeGuid,
});

/** C# `decimal` under `NativeDecimalResolver`: its 16 bytes in memory. Its values are those of `c.decimal`. */
export const nativeDecimal: Codec<string> = withWire(leaves.decimal.shape, {
  read(reader): string {
    const { pos: start, view } = reader;
    const at = sixteenBytes(reader, "nativeDecimal");
    const flags = view.getInt32(at, true);
    const scale = flags >> 16 & 0xff;
    if (flags & 0x7f00ffff || scale > MAX_SCALE) {
      throw reader.fault("invalid_value", "nativeDecimal", "other bytes", start);
    }
    return decimalText(flags < 0, BigInt(view.getUint32(at + 4, true)) << 64n | view.getBigUint64(at + 8, true), scale);
  },
  write(writer, value): void {
    const text = checkedDecimal(value);
    const [whole, fraction = ""] = text.replace("-", "").split(".");
    const units = BigInt(whole + fraction);
    writer.binaryHeader(16);
    const at = writer.reserve();
    writer.view.setInt32(at, (text[0] === "-" ? 1 << 31 : 0) | fraction.length << 16, true);
    writer.view.setUint32(at + 4, Number(units >> 64n), true);
    writer.view.setBigUint64(at + 8, units, true);
    writer.pos = at + 16;
  },
});

const BINARY_TIME: LongShape = { ...INT64, name: "nativeDateTime (an integer)" };
const KINDS = ["unspecified", "utc", "local", "local"] as const;

/** As C#'s `"O"` format has it, the end of the text tells the kind: `Z`, an offset, or nothing. */
const dateTimeWithKind = transform(leaves.string, {
  decode(text): DateTime {
    const kind = text.endsWith("Z") ? "utc" : /[+-]\d\d:\d\d$/.test(text) ? "local" : "unspecified";
    const { seconds, nanoseconds } = parseTimestamp(kind === "unspecified" ? `${text}Z` : text, DateTime);
    return new DateTime(seconds, nanoseconds, kind);
  },
  encode: (time) => String(checkedDateTime(time)),
});

/** C# `DateTime` under `NativeDateTimeResolver`: the integer of `ToBinary()`, which keeps the `kind`. */
export const nativeDateTime: Codec<DateTime> = withWire({ ...dateTimeWithKind.shape, name: "dateTime" }, {
  read(reader): DateTime {
    const start = reader.pos;
    const bits = reader.long(BINARY_TIME);
    const ticks = BigInt.asUintN(62, bits);
    const seconds = Number(ticks / BigInt(TICKS_PER_SECOND)) + MIN_SECONDS;
    if (seconds > MAX_SECONDS) {
      throw reader.fault("out_of_range", "nativeDateTime", "a time outside the years 1 to 9999", start);
    }
    return new DateTime(seconds, Number(ticks % BigInt(TICKS_PER_SECOND)) * 100, KINDS[Number(bits >> 62n & 3n)]);
  },
  write(writer, value): void {
    const { seconds, nanoseconds, kind = "utc" } = checkedDateTime(value);
    const ticks = BigInt(seconds - MIN_SECONDS) * BigInt(TICKS_PER_SECOND) + BigInt(nanoseconds / 100);
    writer.long(BigInt.asIntN(64, BigInt(KINDS.indexOf(kind)) << 62n | ticks), INT64);
  },
});

const DAYS: IntegerShape = {
  kind: "integer",
  name: "dateOnly",
  min: 0,
  max: (MAX_SECONDS + 1 - MIN_SECONDS) / SECONDS_PER_DAY - 1,
};

function dayText(days: number): string {
  const date = new Date((days * SECONDS_PER_DAY + MIN_SECONDS) * 1000);
  const digits = String(1e8 + date.getUTCFullYear() * 1e4 + (date.getUTCMonth() + 1) * 100 + date.getUTCDate());
  return `${digits.slice(1, 5)}-${digits.slice(5, 7)}-${digits.slice(7)}`;
}

/** C# `DateOnly`, as text such as `"2024-02-29"`. */
export const dateOnly: Codec<string> = withWire({ kind: "string", name: "dateOnly" }, {
  read: (reader) => dayText(reader.integer(DAYS)),
  write(writer, value): void {
    if (typeof value !== "string") throw misfit("dateOnly (a string)", value);
    const days = (Date.parse(value) / 1000 - MIN_SECONDS) / SECONDS_PER_DAY;
    if (!/^\d{4}-\d\d-\d\d$/.test(value) || !(days >= 0) || dayText(days) !== value) {
      throw otherText("dateOnly (YYYY-MM-DD)");
    }
    writer.safeInteger(days);
  },
});

const TICKS: IntegerShape = { kind: "integer", name: "timeOnly", min: 0, max: SECONDS_PER_DAY * TICKS_PER_SECOND - 1 };

/** C# `TimeOnly`, as text such as `"23:59:59.9999999"`. The fraction and the seconds may be left out when writing. */
export const timeOnly: Codec<string> = withWire({ kind: "string", name: "timeOnly" }, {
  read(reader): string {
    const ticks = reader.integer(TICKS);
    return String(new DateTime(Math.floor(ticks / TICKS_PER_SECOND), ticks % TICKS_PER_SECOND * 100)).slice(11, -1);
  },
  write(writer, value): void {
    if (typeof value !== "string") throw misfit("timeOnly (a string)", value);
    const match = /^([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,7}))?)?$/.exec(value);
    if (!match) throw otherText("timeOnly (HH:MM:SS.FFFFFFF)");
    const [, hours, minutes, seconds = "0", fraction = ""] = match;
    writer.safeInteger(((+hours * 60 + +minutes) * 60 + +seconds) * TICKS_PER_SECOND + +fraction.padEnd(7, "0"));
  },
});

/** Printing an integer takes more than linear time, and JavaScriptCore has none above 2^20 bits. */
const MAX_INTEGER_BYTES = 65_536;

const digits = transform(leaves.string, {
  decode(text): bigint {
    if (text.length <= MAX_INTEGER_BYTES * 2.5 && /^-?\d+$/.test(text)) return BigInt(text);
    throw otherText("an integer (digits in a string)");
  },
  encode(value): string {
    if (typeof value === "bigint") return String(value);
    throw misfit("a bigint", value);
  },
});

/** An integer in a byte string, little-endian: `width` bytes, or else as few as it needs. */
function wideInteger(name: string, signed: boolean, width?: 16): Codec<bigint> {
  const wrap = signed ? BigInt.asIntN : BigInt.asUintN;
  return withWire({ ...digits.shape, name }, {
    read(reader): bigint {
      const start = reader.pos;
      const length = width ?? reader.binaryHeader(name);
      if (width) reader.pos = sixteenBytes(reader, name);
      if (length > MAX_INTEGER_BYTES) {
        throw reader.fault("too_large", `at most ${MAX_INTEGER_BYTES} bytes`, `${length}`, start);
      }
      return wrap(length * 8, BigInt(`0x0${reader.bytes.slice(reader.pos, reader.pos += length).reverse().toHex()}`));
    },
    write(writer, value): void {
      if (typeof value !== "bigint") throw misfit(`${name} (a bigint)`, value);
      const length = width ?? Math.min(((value < 0n ? ~value : value).toString(2).length >> 3) + 1, MAX_INTEGER_BYTES);
      if (wrap(length * 8, value) !== value) {
        throw outOfRange(name);
      }
      writer.binary(
        Uint8Array.fromHex(BigInt.asUintN(length * 8, value).toString(16).padStart(length * 2, "0")).reverse(),
      );
    },
  });
}

/** C# `BigInteger`, of up to 64 KiB. */
export const bigInteger: Codec<bigint> = wideInteger("bigInteger", true);
/** C# `Int128`. */
export const int128: Codec<bigint> = wideInteger("int128", true, 16);
/** C# `UInt128`. */
export const uint128: Codec<bigint> = wideInteger("uint128", false, 16);
