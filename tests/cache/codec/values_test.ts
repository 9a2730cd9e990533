import assert from "node:assert/strict";
import { test } from "node:test";
import { c, type Codec, type CodecError, DateTime, DateTimeOffset, Float } from "../../../mod.ts";
import { fromHex, toHex } from "../../support/files.ts";

const Stat = c.slots("Stat", { min: c.slot(0, c.float32), max: c.slot(2, c.float32, { default: 1 }) });
const Named = c.keyed("Named", { name: c.slot("name", c.string), note: c.slot("note", c.string, { optional: true }) });
const Effect = c.union("Effect", { heal: c.arm(0, Stat), tag: c.arm(4, Named), none: c.arm(9) });
const Item = c.slots("Item", { effects: c.slot(0, c.list(Effect)) });
const read = <T>(codec: Codec<T>, hex: string) => codec.decode(fromHex(hex)).value;

test("a union is [key, body], with gaps as nil and whole floats as floats", () => {
  assert.equal(toHex(Effect.encode({ kind: "heal", min: 0, max: 2 })), "920093ca00000000c0ca40000000");
  assert.equal(toHex(Effect.encode({ kind: "none" })), "920990");
  assert.deepEqual(read(Effect, "92 00 91 01"), { kind: "heal", min: 1, max: 1 });
});

test("a refusal on read gives the path, the offset, and what was expected and found, but no content", () => {
  assert.throws(() => read(Item, "91 92 920990 9200 91 a6736563726574"), {
    name: "CodecError",
    message: "Cannot decode Item.effects[1].min (in arm heal of Effect) at byte 8: expected float32, found string",
    code: "type_mismatch",
    path: ["effects", 1, "min"],
    inArm: { union: "Effect", kind: "heal" },
    offset: 8,
    expected: "float32",
    found: "string",
  });
  assert.throws(() => read(Item, "91 91 9200 90"), { code: "missing_member", path: ["effects", 0, "min"] });
  assert.throws(() => read(Item, "91 91 9207 90"), {
    code: "unknown_arm",
    offset: 2,
    arm: { union: "Effect", key: 7 },
  });
  assert.throws(() => read(Item, "91 90 c0c0"), { code: "trailing_bytes", offset: 2, found: "2 more bytes" });
  assert.throws(() => read(c.map(c.string, c.guid), "81 a6736563726574 a6736563726574"), (error: CodecError) => {
    assert.deepEqual([error.path, error.offset, error.message.includes("secret")], [[0], 8, false]);
    return true;
  });
  const long = c.tuple(c.string, c.nullable(c.bool)).encode(["x".repeat(5000), null]);
  assert.throws(() => c.tuple(c.string, c.bool).decode(long), { offset: 5004, path: [1] });
});

test("a value that does not fit its type is refused on write, with its path", () => {
  type Writable = Pick<Codec<never>, "shape" | "encode">;
  const refused = (codec: Writable, value: unknown, code: string, path: unknown[] = []) =>
    assert.throws(
      () => codec.encode(value as never),
      { name: "CodecError", code, path },
      `${codec.shape.name} ${code}`,
    );
  for (
    const [codec, value, code, path] of [
      [Item, { effects: [{ kind: "heal", min: 0 }] }, "type_mismatch", ["effects", 0, "max"]],
      [Item, { effects: [{ kind: "other" }] }, "unknown_arm", ["effects", 0]],
      [Item, { effects: [null] }, "type_mismatch", ["effects", 0]],
      [c.nullable(c.string), undefined, "type_mismatch"],
      [c.int32, 2 ** 31, "out_of_range"],
      [c.int32, 1.5, "out_of_range"],
      [c.int32, NaN, "out_of_range"],
      [c.int32, "1", "type_mismatch"],
      [c.uint8, -1, "out_of_range"],
      [c.uint8, 2 ** 32 + 1, "out_of_range"],
      [c.int64, 86699530287996692, "type_mismatch"],
      [c.int64, 2n ** 63n, "out_of_range"],
      [c.uint64, -1n, "out_of_range"],
      [c.safeInteger, 2 ** 53, "out_of_range"],
      [c.float32, 1e39, "out_of_range"],
      [c.bool, 1, "type_mismatch"],
      [c.char, "🙂", "type_mismatch"],
      [c.bytes, [1], "type_mismatch"],
      [c.guid, "0f8fad5b-d9cb-469f-a165-70867728950š", "invalid_value"],
      [c.guid, "0f8fad5b-d9cb-469f-a165-70867728950e0", "invalid_value"],
      [c.decimal, "0.12345678901234567890123456789", "invalid_value"],
      [c.decimal, "1,5", "invalid_value"],
      [c.dateTime, new Date(), "type_mismatch"],
      [c.literal("a", "b"), "c", "invalid_value"],
      [c.map(c.string, c.int32), { a: 1 }, "type_mismatch"],
      [c.map(c.nullable(c.int32), c.int32), new Map([[null, 1]]), "type_mismatch", [0]],
      [c.map(c.float32, c.int32), new Map([[0.1, 1], [Math.fround(0.1), 2]]), "repeated_key", [1]],
      [c.map(c.string, c.int32), new Map([["\ud800", 1], ["\ud801", 2]]), "repeated_key", [0]],
      [c.tuple(c.int32), [1, 2], "type_mismatch"],
      [c.any, { a: [undefined] }, "type_mismatch", [0, 0]],
      [c.any, new Set(), "type_mismatch"],
    ] as [Writable, unknown, string, unknown[]?][]
  ) refused(codec, value, code, path);
});

test("a bad declaration is refused when it is made", () => {
  const zero = c.slot(0, c.int32);
  for (
    const [declare, message] of [
      [() => c.slots("R", { a: zero, b: zero }), /0 on both a and b/],
      [() => c.keyed("R", { a: c.slot("k", c.int32), b: c.slot("k", c.int32) }), /"k" on both a and b/],
      [() => c.slots("R", { a: c.slot(-1, c.int32) }), /R\.a/],
      [() => c.slots("R", { a: c.slot("0);evil(" as never, c.int32) as never }), /R\.a/],
      [() => c.slots("R", { a: c.int32 as never }), /R\.a/],
      [() => c.keyed("R", { toString: c.slot("s", c.int32, { optional: true }) }), /every object has/],
      [() => c.union("U", { a: c.arm(1), b: c.arm(1) }), /1 on both a and b/],
      [() => c.union("U", { a: c.arm(1, c.slots("R", { kind: zero })) }), /no member named kind/],
      [() => c.union("U", { a: Stat as never }), /c\.arm/],
      [() => c.arm(2 ** 31), /int32/],
      [() => c.arm(1, c.int32), /c\.slots/],
      [() => c.arm(1, undefined), /c\.lazy/],
      [() => c.slot(0, c.uint8, { default: 256 }), /default of slot 0/],
      [() => c.enum("E", c.uint8, { big: 256 }), /E\.big/],
      [() => c.enum("E", c.float32, {}), /integer codec/],
    ] as const
  ) assert.throws(declare, { name: "CodecError", code: "bad_declaration", message });
});

test("a default is copied for each value, and does not follow the object that it was declared with", () => {
  const tags = ["a"];
  const Tagged = c.slots("Tagged", {
    tags: c.slot(0, c.list(c.string), { default: tags }),
    next: c.slot(1, c.nullable(c.int32)),
  });
  tags.push("late");
  const [first, second] = read(c.list(Tagged), "92 90 90");
  first.tags.push("mine");
  assert.deepEqual([second, read(Tagged, "90")], [{ tags: ["a"], next: null }, { tags: ["a"], next: null }]);
});

test("an optional key is left out when unset, and nil reads as unset", () => {
  assert.equal(toHex(Named.encode({ name: "a", note: undefined })), "81a46e616d65a161");
  assert.deepEqual(read(Named, "82 a46e6f7465c0 a46e616d65a161"), { name: "a" });
  assert.deepEqual(Named.decode(Named.encode({ name: "a", note: "b" })).value, { name: "a", note: "b" });
});

test("a member named __proto__ is an ordinary property", () => {
  const Odd = c.slots("Odd", { ["__proto__"]: c.slot(0, Stat) });
  for (const value of [read(Odd, "91 9101"), read(c.any, "81 a95f5f70726f746f5f5f 81a16101")]) {
    assert.deepEqual([Object.getPrototypeOf(value), Object.keys(value!)], [Object.prototype, ["__proto__"]]);
  }
  assert.equal(toHex(Odd.encode(read(Odd, "91 9101"))), "9193ca3f800000c0ca3f800000");
});

test("the mark names the first type with extras and counts the records that have any", () => {
  const { readOnly } = Item.decode(fromHex("92 92 9200 9401c00102 9204 83a46e616d65a0a17801a17902 c0"));
  assert.deepEqual(readOnly, { type: "Item", carried: 2, declared: 1, count: 3 });
  assert.equal(Item.decode(fromHex("9190")).readOnly, undefined);
});

test("a recursive type may default to an empty list of itself, and a cyclic value is refused", () => {
  type Tree = { children: Tree[] };
  const Tree: Codec<Tree> = c.slots("Tree", { children: c.slot(0, c.list(c.lazy(() => Tree)), { default: [] }) });
  assert.deepEqual(read(Tree, "91 91 90"), { children: [{ children: [] }] });
  const cycle: Tree = { children: [] };
  cycle.children.push(cycle);
  assert.throws(() => Tree.encode(cycle), { code: "too_deep" });
  assert.throws(() => c.any.encode(cycle as never), { code: "too_deep" });
});

test("a default may hold a value of a type that is declared later, or of its own", () => {
  type Node = { next: Node[] };
  const Node: Codec<Node> = c.slots("Node", {
    next: c.slot(0, c.list(c.lazy(() => Node)), { default: [{ next: [] }] }),
  });
  assert.deepEqual(read(Node, "90"), { next: [{ next: [] }] });
});

test("claimed lengths and deep nesting are refused before they cost memory or stack", () => {
  type Nest = Nest[];
  const Nest: Codec<Nest> = c.list(c.lazy(() => Nest));
  for (const codec of [Nest, c.any, c.slots("Skips", {})]) {
    assert.throws(() => codec.decode(fromHex("dcffff".repeat(24_000))), { code: "too_deep" });
    assert.throws(() => codec.decode(fromHex("91".repeat(100_000) + "90")), { code: "too_deep", offset: 256 });
    assert.throws(() => codec.decode(fromHex("ddffffffff00")), { code: "truncated", offset: 0 });
    assert.doesNotThrow(() => codec.decode(fromHex("91".repeat(255) + "90")));
  }
  for (const hex of ["dbffffffff00", "c6ffffffff00", "c9ffffffff00", "dfffffffff00"]) {
    assert.throws(() => read(c.any, hex), { code: "truncated" });
  }
  assert.throws(() => c.decimal.decode(c.string.encode("9".repeat(1e6))), { code: "invalid_value" });
  assert.throws(() => c.decimal.decode(c.string.encode("1e999999999")), { code: "invalid_value" });
  assert.equal(c.decimal.decode(c.string.encode("1e-999999999")).value, `0.${"0".repeat(28)}`);
});

test("LZ4 and binary guids are refused by name", () => {
  for (const hex of ["c70663 d200000010 aa", "92 d46210 c401aa"]) {
    for (const codec of [Item, Named, Effect]) {
      assert.throws(() => codec.decode(fromHex(hex)), { code: "compressed", message: /LZ4/ });
    }
  }
  assert.throws(() => read(c.guid, `c410${"00".repeat(16)}`), /binary layout/);
});

test("a key that repeats by value is refused even when keys are objects", () => {
  assert.throws(() => read(c.map(Stat, c.int32), "82 9101 01 9301c001 02"), { code: "repeated_key", path: [1] });
  assert.throws(() => read(c.map(c.nullable(c.string), c.bool), "82 a161 c2 a161 c3"), { code: "repeated_key" });
  const Cells = c.map(c.unity.Vector2Int, c.bool);
  assert.equal(read(Cells, "82 92010b c2 920b01 c3").size, 2);
  assert.throws(() => read(Cells, "82 920102 c2 9201cc02 c3"), { code: "repeated_key" });
  assert.throws(() => Cells.encode(new Map([[{ x: 0, y: 1 }, true], [{ x: -0, y: 1 }, true]])), {
    code: "repeated_key",
  });
  const guids = new Map(["a", "A"].map((digit) => [`${digit}0112233-4455-6677-8899-aabbccddeeff`, true]));
  for (const key of [c.guid, c.nativeGuid]) {
    assert.throws(() => c.map(key, c.bool).encode(guids), { code: "repeated_key" });
  }
  assert.throws(() => c.map(c.ref("a"), c.bool).encode(new Map([[null, true]])), { code: "type_mismatch" });
});

test("any keeps floats as floats and 64-bit integers exact", () => {
  const hex =
    "98 ca3f800000 cb3ff0000000000000 cb3fe8000000000000 01 cf0000000100000000 cfffffffffffffffff 810102 d6ff00000001";
  const value = [new Float(1, 32), new Float(1), 0.75, 1, 2 ** 32, 2n ** 64n - 1n, new Map([[1, 2]]), new DateTime(1)];
  assert.deepEqual(read(c.any, hex), value);
  assert.deepEqual(c.any.encode(value), fromHex(hex));
});

test("results never change, whatever is called next or done to the input", () => {
  const Blob = c.tuple(c.bytes, c.string, c.any);
  const kept = [1, 40, 3000, 9000, 200_000].map((size) => {
    const value: [Uint8Array, string, Uint8Array] = [
      new Uint8Array(size).fill(7),
      "é".repeat(size),
      new Uint8Array(size).fill(9),
    ];
    const bytes = Blob.encode(value);
    const input = bytes.slice();
    const decoded = Blob.decode(input).value;
    input.fill(0);
    return { value, bytes, copy: bytes.slice(), decoded };
  });
  for (let round = 0; round < 200; round++) {
    const other = Blob.encode([new Uint8Array(round * 50), "other", null]);
    Blob.decode(other);
    try {
      (other.buffer as ArrayBuffer).transfer();
    } catch { /* A shared buffer refuses. */ }
  }
  for (const { value, bytes, copy, decoded } of kept) assert.deepEqual([bytes, decoded], [copy, value]);
});

test("every leaf is written whole wherever the buffer has to grow", () => {
  const Tail = c.keyed("Tail", {
    a: c.slot("a key longer than the headroom is", c.tuple(c.guid, c.dateTime, c.int64, Effect)),
  });
  const tail = {
    a: ["0F8FAD5B-D9CB-469F-A165-70867728950E", new DateTime(-1, 100), 2n ** 40n, { kind: "heal", min: 1, max: 2 }],
  };
  const expected = Tail.encode(tail as never);
  for (let size = 65_400; size < 65_540; size++) {
    const bytes = c.tuple(c.bytes, Tail).encode([new Uint8Array(size), tail as never]);
    assert.deepEqual(bytes.subarray(-expected.length), expected);
  }
  const huge = `\ufeff${"é".repeat(1_100_000)}`;
  assert.ok(c.string.decode(c.string.encode(huge)).value === huge);
});

test("a getter may use a codec while its object is being written", () => {
  const value = {
    min: 1,
    get max() {
      return Stat.decode(Stat.encode({ min: 5, max: 6 })).value.max;
    },
  };
  assert.deepEqual(c.list(Stat).decode(c.list(Stat).encode([value])).value, [{ min: 1, max: 6 }]);
});

test("dates keep 100 ns, and convert to and from Date and Temporal", () => {
  const time = DateTime.from("1969-12-31T23:59:59.99999999Z");
  assert.equal(JSON.stringify(time), '"1969-12-31T23:59:59.9999999Z"');
  assert.deepEqual([time.toDate(), time.toInstant().epochNanoseconds], [new Date(-1), -100n]);
  assert.deepEqual([DateTime.from(time.toInstant()), DateTime.from(new Date(-1))], [time, new DateTime(-1, 999e6)]);
  const local = DateTimeOffset.from("2026-01-01T12:00:00.1234567-03:30");
  assert.deepEqual([String(local), local.toDate()], [
    "2026-01-01T12:00:00.1234567-03:30",
    new Date("2026-01-01T15:30:00.123Z"),
  ]);
  assert.deepEqual(DateTimeOffset.from(local.toZonedDateTime()), local);
  assert.throws(() => DateTime.from("+010000-01-01T00:00:00Z"), RangeError);
  assert.throws(() => DateTime.from("2026-01-01T00:00:00"), RangeError);
});

test("enums keep unnamed values, and flags stay unsigned", () => {
  const Color = c.enum("Color", c.uint8, { red: 0, green: 1 });
  assert.deepEqual([Color.nameOf(read(Color, "01")), Color.nameOf(9), read(Color, "09")], ["green", undefined, 9]);
  const Access = c.flags("Access", c.uint32, { read: 1, write: 2, admin: 2 ** 31 });
  const value = Access.of("read", "admin");
  assert.deepEqual([toHex(Access.encode(value)), Access.has(value, "admin"), Access.has(value, "write")], [
    "ce80000001",
    true,
    false,
  ]);
  assert.equal(c.flags("Wide", c.uint64, { top: 2n ** 63n }).of("top"), 2n ** 63n);
});

test("a reference is its key, and unset is written as the empty string", () => {
  const Parent = c.list(c.ref("demo.note"));
  assert.equal(toHex(Parent.encode(["k", null])), "92a16ba0");
  assert.deepEqual(read(Parent, "93 a16b a0 c0"), ["k", null, null]);
});
