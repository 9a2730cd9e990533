import assert from "node:assert/strict";
import { test } from "node:test";
import { c, fromJson, toJson } from "../../../cache/codec/mod.ts";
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
