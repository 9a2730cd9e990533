import assert from "node:assert/strict";
import { test } from "node:test";
import { c, type Codec, DateTime, fromJson, Integer, toJson } from "../../../cache/codec/mod.ts";
import { fromHex, readVector, toHex } from "../../support/files.ts";

// deno-lint-ignore no-explicit-any
type AnyCodec = Codec<any>;
type Case = { format: string; type: string; name: string; hex: string; plainHex: string; value: never };

const cases: Case[] = readVector("csharp/formats.json");
const CODECS: Record<string, AnyCodec> = {
  "string": c.string,
  "List<string>": c.list(c.string),
  "byte[]": c.bytes,
  "int[]": c.list(c.int32),
  "DateTime[]": c.list(c.dateTime),
  "Guid": c.nativeGuid,
  "Guid?": c.nullable(c.nativeGuid),
  "Dictionary<Guid, int>": c.map(c.nativeGuid, c.int32),
  "DateTime": c.nativeDateTime,
  "decimal": c.nativeDecimal,
  "object": c.any,
  "Uri": c.string,
  "Version": c.string,
  "BigInteger": c.bigInteger,
  "DateOnly": c.dateOnly,
  "TimeOnly": c.timeOnly,
  "Half": c.half,
  "Int128": c.int128,
  "UInt128": c.uint128,
  ...c.unity,
};
const read = (codec: AnyCodec, hex: string) => codec.decode(fromHex(hex)).value;

/** A value as the vectors project it. */
function project(value: unknown): unknown {
  if (value instanceof Integer && value.type.endsWith("64") || typeof value === "bigint") return String(value);
  if (value instanceof DateTime) return String(value);
  if (value instanceof Uint8Array) return toHex(value);
  if (value instanceof Map || Array.isArray(value)) return [...value].map(project);
  return value?.valueOf() ?? null;
}

test("each case that is not compressed reads as C# read it, and keeps its bytes, through JSON too", () => {
  const plain = cases.filter(({ format }) => !format.startsWith("Lz4"));
  assert.equal(plain.length, 58);
  for (const { type, name, hex, value: expected } of plain) {
    const codec = CODECS[type], value = read(codec, hex);
    if (name === "Local") {
      assert.deepEqual([value.kind, value.toInstant().toString()], [
        "local",
        DateTime.from(expected).toInstant().toString(),
      ]);
    } else assert.deepEqual(project(name.startsWith("Dictionary") ? Object.entries(value) : value), expected, name);
    assert.equal(toHex(codec.encode(value)), hex, name);
    assert.equal(toHex(codec.encode(fromJson(codec, JSON.parse(JSON.stringify(toJson(codec, value)))))), hex, name);
  }
});

test("each compressed case reads under either form, and is written in its form with the same value", () => {
  const compressed = cases.filter(({ format }) => format.startsWith("Lz4"));
  assert.equal(compressed.length, 13);
  for (const { format, type, name, hex, plainHex } of compressed) {
    const value = read(CODECS[type], plainHex);
    for (const form of ["block", "blockArray"] as const) {
      const codec = c.lz4(CODECS[type], form);
      const written = toHex(codec.encode(value));
      for (const input of [hex, plainHex, written]) assert.deepEqual(read(codec, input), value, name);
      if (format.toLowerCase() !== `lz4${form.toLowerCase()}`) continue;
      if (hex === plainHex) assert.equal(written, hex);
      else assert.ok(written !== plainHex && written.length < Math.max(hex.length * 1.2, plainHex.length / 5), name);
    }
  }
});

test("what a format cannot hold is refused, on the wire and in JSON", () => {
  for (
    const [codec, value] of [
      [c.half, 70_000],
      [c.fixedInt32, 2 ** 31],
      [c.fixedInt32, 1n],
      [c.int128, 2n ** 127n],
      [c.uint128, -1n],
      [c.bigInteger, 1],
      [c.bigInteger, 1n << 600_000n],
      [c.dateOnly, "2023-02-29"],
      [c.dateOnly, "0000-12-31"],
      [c.timeOnly, "24:00:00"],
      [c.nativeGuid, "00112233"],
      [c.nativeDecimal, "1e29"],
      [c.nativeDateTime, new Date()],
    ] as [AnyCodec, unknown][]
  ) {
    assert.throws(() => codec.encode(value), { name: "CodecError" }, codec.shape.name);
    assert.throws(() => toJson(codec, value), { name: "CodecError" }, codec.shape.name);
  }
  assert.throws(() => fromJson(c.uint128, "-1"), { code: "out_of_range" });
  for (
    const [codec, hex, code] of [
      [c.nativeGuid, "c40100", "type_mismatch"],
      [c.nativeGuid, "c41000", "truncated"],
      [c.nativeDecimal, `c410 00001d00 ${"00".repeat(12)}`, "invalid_value"],
      [c.nativeDateTime, "cf3fffffffffffffff", "out_of_range"],
      [c.dateOnly, "ce0037b9db", "out_of_range"],
      [c.bigInteger, `c600010001${"01".repeat(65_537)}`, "too_large"],
    ] as [AnyCodec, string, string][]
  ) assert.throws(() => read(codec, hex), { code, offset: 0 });
  assert.equal(read(c.dateOnly, "ce0037b9da"), "9999-12-31");
});

test("a BigInteger takes the fewest bytes that hold its sign", () => {
  for (
    const [value, hex] of [[127n, "7f"], [-128n, "80"], [-129n, "7fff"], [-1n, "ff"], [65_535n, "ffff00"]] as const
  ) {
    assert.equal(toHex(c.bytes.decode(c.bigInteger.encode(value)).value), hex);
    assert.equal(c.bigInteger.decode(c.bigInteger.encode(value)).value, value);
  }
});

test("a Unity struct reads missing slots as zero", () => {
  assert.deepEqual(read(c.unity.Bounds, "91 9101"), { center: { x: 1, y: 0, z: 0 }, size: { x: 0, y: 0, z: 0 } });
});

test("a grid's lengths must match its items", () => {
  const Tiles = c.grid(c.uint8);
  assert.deepEqual(read(Tiles, "93 02 01 920506"), { lengths: [2, 1], items: [5, 6] });
  assert.equal(toHex(c.grid(c.bool, 3).encode({ lengths: [0, 5, 2], items: [] })), "9400050290");
  for (const hex of ["93 02 02 920506", "93 ff fe 920506"]) {
    assert.throws(() => read(c.list(Tiles), `91 ${hex}`), { code: "invalid_value", offset: 1, path: [0] });
  }
  assert.throws(() => Tiles.encode({ lengths: [1, 1], items: [] }), { code: "invalid_value" });
  assert.throws(() => Tiles.encode({ lengths: [1], items: [1] }), { code: "type_mismatch" });
  assert.throws(() => fromJson(Tiles, [2, 2, [1]]), { code: "invalid_value" });
});
