import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  type AnyObject,
  c,
  DateTime,
  Entries,
  Extension,
  fromJson,
  Integer,
  toJson,
} from "../../../cache/codec/mod.ts";
import { fromHex, toHex } from "../../support/files.ts";

const read = (hex: string) => c.any.decode(fromHex(hex)).value;
const viaJson = (value: ReturnType<typeof read>) => fromJson(c.any, JSON.parse(JSON.stringify(toJson(c.any, value))));

test("what JavaScript has no value for keeps its bytes, and has a JSON form", () => {
  for (
    const [hex, value, json] of [
      ["d200000005", new Integer(5, "int32"), { $int32: 5 }],
      ["cc05", new Integer(5, "uint8"), { $uint8: 5 }],
      ["d37fffffffffffffff", new Integer(2n ** 63n - 1n, "int64"), { $int64: "9223372036854775807" }],
      ["d2ffff0000", -65_536, -65_536],
      ["d50701ff", new Extension(7, fromHex("01ff")), { $extension: [7, "Af8="] }],
      ["c700ff", new Extension(-1, fromHex("")), { $extension: [-1, ""] }],
      ["d7ff0000000400000000", new Extension(-1, fromHex("0000000400000000")), {
        $timestamp: "1970-01-01T00:00:00.000000001Z",
      }],
      ["c70cff00000000fffffff1868b8400", new Extension(-1, fromHex("00000000fffffff1868b8400")), {
        $timestamp: "0000-01-01T00:00:00.000000000Z",
      }],
      ["d6ff00000001", new DateTime(1), { $dateTime: "1970-01-01T00:00:01.0000000Z" }],
      ["81c001", new Map([[null, 1]]), { $map: [[null, 1]] }],
      ["82a16101a16102", new Entries([["a", 1], ["a", 2]]), { $map: [["a", 1], ["a", 2]] }],
      ["82a16101a13102", { a: 1, 1: 2 }, { $map: [["a", 1], ["1", 2]] }],
    ] as const
  ) {
    assert.deepEqual([read(hex), toJson(c.any, read(hex))], [value, json], hex);
    assert.deepEqual([read(hex), viaJson(read(hex))].map((value) => toHex(c.any.encode(value))), [hex, hex]);
  }
});

test("an edit keeps the order of keys and the widths of the other integers", () => {
  const props = read("83 a132 d200000005 a178 c0 a131 d30000000000000046") as AnyObject;
  assert.deepEqual([Number(props[2]) + 1, `${props[1]}`, JSON.stringify(props[1])], [6, "70", "70"]);
  delete props.x;
  props[0] = new Integer(1, "int16");
  assert.deepEqual(c.any.encode(props), fromHex("83 a132 d200000005 a131 d30000000000000046 a130 d10001"));
});

test("a box that does not fit is refused", () => {
  for (
    const value of [
      new Integer(256, "uint8"),
      new Integer(0.5),
      new Integer(1, "int" as never),
      new Extension(200, fromHex("")),
    ]
  ) {
    assert.throws(() => c.any.encode(value), { name: "CodecError" });
    assert.throws(() => toJson(c.any, value), { name: "CodecError" });
  }
});

test("any valid MessagePack with shortest headers keeps its bytes, through JSON too", async () => {
  const sized = (tag: string, length: number) =>
    fc.oneof(
      fc.uint8Array({ minLength: length, maxLength: length }),
      fc.nat(255).map((last) => new Uint8Array(length).fill(last, -1)),
    )
      .map((bytes) => tag + toHex(bytes));
  const leaf = fc.oneof(
    fc.constantFrom(
      "c0",
      "c2",
      "00",
      "01",
      "ff",
      "a0",
      "a130",
      "a131",
      "a161",
      "a224 61",
      "a95f5f70726f746f5f5f",
      "c400",
    ),
    fc.constantFrom("cb8000000000000000", "cb0000000000000000", "ca3dcccccd", "cbfff8000000000000"),
    ...["cc", "cd", "ce", "cf", "d0", "d1", "d2", "d3"].map((tag, index) => sized(tag, 1 << index % 4)),
    sized("d4", 2),
    sized("c703", 4),
    sized("c70cffff", 11),
    sized("d7ff01", 7),
  );
  const { value } = fc.letrec<{ value: string }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc.array(tie("value"), { maxLength: 4 }).map((items) => `9${items.length}${items.join("")}`),
      fc.array(fc.tuple(tie("value"), tie("value")), { maxLength: 4 }).map((pairs) =>
        `8${pairs.length}${pairs.flat().join("")}`
      ),
    ),
  }));
  await fc.assert(
    fc.property(value, (hex) => {
      for (const value of [read(hex), viaJson(read(hex))]) assert.deepEqual(c.any.encode(value), fromHex(hex));
    }),
    { seed: 5, numRuns: 1000 },
  );
});
