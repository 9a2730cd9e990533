import assert from "node:assert/strict";
import { test } from "node:test";
import { c, type Codec, type CodecError, type Decoder, fromJson, toJson } from "../../../cache/codec/mod.ts";
import { decoderOfOutline, outlineOf } from "../../../cache/codec/outline.ts";
import { fromHex, toHex } from "../../support/files.ts";

const members = { id: c.slot(0, c.int32), hull: c.slot(3, c.int32) };
const Ship = c.slots("Ship", members);

test("content in a gap makes a record read-only, at any depth, and nil does not", () => {
  assert.equal(Ship.decode(fromHex("94 01 c0 c0 02")).readOnly, undefined);
  assert.deepEqual(c.list(Ship).decode(fromHex("92 9401c0a16102 9401050602")), {
    value: [{ id: 1, hull: 2 }, { id: 1, hull: 2 }],
    readOnly: { type: "Ship", carried: 4, declared: 4, count: 2, gap: 2 },
  });
});

test("a retired slot is skipped and not written again, in a gap or past the last member", () => {
  const Retired = c.slots("Ship", members, { retired: [1, 5] });
  const { value, readOnly } = Retired.decode(fromHex("96 01 9105 c0 02 c0 a161"));
  assert.deepEqual([toHex(Retired.encode(value)), readOnly], ["9401c0c002", undefined]);
  assert.equal(Retired.decode(fromHex("94 01 05 05 02")).readOnly?.gap, 2);
  assert.equal(Retired.decode(fromHex("96 01 c0 c0 02 05 05")).readOnly?.gap, 4);
  assert.equal(Retired.decode(fromHex("97 01 c0 c0 02 c0 05 c0")).readOnly?.carried, 7);
});

test("a retired string key is skipped, and any other unknown key still marks", () => {
  const Named = c.keyed("Named", { id: c.slot("id", c.int32) }, { retired: ["old", "older"] });
  assert.deepEqual(Named.decode(fromHex("82 a36f6c64 9101 a26964 07")), { value: { id: 7 }, readOnly: undefined });
  assert.equal(Named.decode(fromHex("82 a36f6c65 01 a26964 07")).readOnly?.count, 1);
});

test("retiring a slot in use, or misspelling the option, is refused", () => {
  assert.throws(() => c.slots("Ship", members, { retired: [3] }), { code: "bad_declaration", message: /Ship\.hull/ });
  assert.throws(() => c.slots("Ship", members, { retire: [1] } as never), /did you mean retired/);
  assert.throws(() => c.slots("Ship", members, { retired: ["1"] } as never), { name: "OptionError" });
});

test("a read-only record can be shown as JSON, but not taken back", () => {
  const Fleet = c.slots("Fleet", { ships: c.slot(0, c.list(Ship)) });
  const { value } = Fleet.decode(fromHex("91 92 9401c0c002 9501c0c00209"));
  const ships = [{ id: 1, hull: 2 }, { id: 1, hull: 2, $readOnly: true }];
  assert.deepEqual(toJson(Fleet, value), { ships, $readOnly: true });
  assert.throws(() => fromJson(Fleet, toJson(Fleet, { ...value })), { code: "read_only", path: ["ships", 1] });
});

test("an outline marks or refuses what its own type would not read whole", () => {
  const Tag = c.keyed("Tag", { id: c.slot("id", c.list(c.uint8)) }, { retired: ["old"] });
  const Part: Codec<unknown> = c.union("Part", {
    ship: c.arm(0, Ship),
    tags: c.arm(1, c.slots("Tags", { tags: c.slot(0, c.map(c.nativeGuid, Tag)) })),
    grid: c.arm(2, c.slots("Cells", { cells: c.slot(0, c.grid(c.lazy(() => Part))) })),
  }) as Codec<unknown>;
  const Save = c.lz4(Part);
  const outlined = decoderOfOutline(outlineOf(Save)!);
  const outcome = ({ decode }: Decoder, bytes: Uint8Array) => {
    try {
      return decode(bytes).readOnly ? "read-only" : "whole";
    } catch (error) {
      return (error as CodecError).code;
    }
  };
  const tags = `9201 91 81 c410${"00".repeat(16)}`;
  for (
    const [hex, expected] of [
      ["9200 9401c0c002", "whole"],
      ["9200 9401c00502", "read-only"],
      ["9203 90", "unknown_arm"],
      [`${tags} 82 a26964 c40101 a36f6c64 01`, "whole"],
      [`${tags} 82 a26964 90 a36e6577 01`, "read-only"],
      [`9202 91 93 01 14 dc0014 ${"9200 9401c0c002".repeat(20)}`, "whole"],
      [`9202 91 93 01 14 dc0014 ${"9200 9501c0c00209".repeat(20)}`, "read-only"],
    ]
  ) {
    const bytes = c.lz4(c.any).encode(c.any.decode(fromHex(hex)).value);
    assert.deepEqual([outcome(Save, bytes), outcome(outlined, bytes)], [expected, expected], hex);
  }
  assert.equal(outlineOf(Ship), outlineOf(c.slots("Boat", { a: c.slot(0, c.list(c.string)), b: c.slot(3, c.bool) })));
  const Own = c.custom(c.int32, { read: () => 0, write() {} });
  assert.deepEqual([c.any, c.list(c.int32), c.tuple(Ship, Own)].map(outlineOf), [undefined, undefined, undefined]);
});

test("text that is no outline is refused", () => {
  for (
    const text of [
      "",
      "[]",
      "{}",
      '[["list",[1]]]',
      '[["list",["length"]]]',
      '[["lz4",[0]]]',
      '[["union",[0],[1],[]]]',
      '[["union",[1],[1],[]],["list",[0]]]',
      '[["slots",[null],["0);evil("],[]]]',
      '[["slots",[null,null],[0,0],[]]]',
      '[["other",[]]]',
      `[["list",[null]]]${" ".repeat(300_000)}`,
    ]
  ) assert.throws(() => decoderOfOutline(text), { name: "CodecError", code: "bad_declaration" }, text.slice(0, 50));
});
