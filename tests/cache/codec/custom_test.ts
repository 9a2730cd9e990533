import assert from "node:assert/strict";
import { test } from "node:test";
import {
  c,
  type Codec,
  type CodecError,
  type CustomReader,
  decodeAt,
  fromJson,
  toJson,
} from "../../../cache/codec/mod.ts";
import { defineDocument, memoryStore, openCache } from "../../../cache/mod.ts";
import { fromHex, toHex } from "../../support/files.ts";

const Link = c.transform(c.string, { decode: (text) => new URL(text), encode: (url) => url.href });
const Point = c.slots("Point", { x: c.slot(0, c.int32) });
const Pairs = c.custom(c.list(c.tuple(c.int32, Point)), {
  read: (reader) =>
    Array.from(
      { length: reader.arrayHeader() },
      (): [number, { x: number }] => [reader.value(c.int32), reader.value(Point)],
    ),
  write(writer, pairs) {
    writer.arrayHeader(pairs.length);
    for (const [key, point] of pairs) {
      writer.value(c.int32, key);
      writer.value(Point, point);
    }
  },
});
const hexText: Codec<string> = {
  shape: c.bytes.shape,
  decode: (bytes) => ({ value: toHex(c.bytes.decode(bytes).value), readOnly: undefined }),
  encode: (text) => c.bytes.encode(fromHex(text)),
};

function assertForms<T>(codec: Codec<T>, value: T, hex: string, json: unknown) {
  assert.deepEqual([toHex(codec.encode(value)), toJson(codec, value)], [toHex(fromHex(hex)), json]);
  assert.deepEqual([codec.decode(fromHex(hex)).value, fromJson(codec, json)], [value, value]);
}

test("transforms, custom codecs and hand-written ones work as members and map keys, and in JSON", () => {
  const Row = c.slots("Row", { link: c.slot(0, Link), pairs: c.slot(1, Pairs), id: c.slot(2, hexText) });
  const json = { link: "a:b", pairs: [[1, { x: 2 }]], id: "qw==" };
  assertForms(Row, { link: new URL("a:b"), pairs: [[1, { x: 2 }]], id: "ab" }, "93 a3613a62 91019102 c401ab", json);
  assertForms(c.map(Link, c.bool), new Map([[new URL("a:b"), true]]), "81 a3613a62 c3", [["a:b", true]]);
  assertForms(c.map(c.nullable(Pairs), c.bool), new Map([[[], true]]), "81 90 c3", [[[], true]]);
  assertForms(c.map(hexText, c.bool), new Map([["ab", true]]), "81 c401ab c3", [["qw==", true]]);
  assertForms(hexText, "ab", "c401ab", "qw==");
  const repeated = new Map([[new URL("a:b"), true], [new URL("a:b"), false]]);
  assert.throws(() => c.map(Link, c.bool).encode(repeated), { code: "repeated_key" });
  assert.throws(() => c.map(Link, c.bool).decode(fromHex("82 a3613a62 c3 a3413a62 c2")), { code: "repeated_key" });
});

test("a codec with one function replaced is not bypassed, and must write exactly one value", () => {
  const doubled = { ...Point, encode: ({ x }: { x: number }) => Point.encode({ x: x * 2 }) };
  assert.equal(toHex(c.list(doubled).encode([{ x: 2 }])), "919104");
  assert.throws(() => c.list({ ...c.int32, encode: () => fromHex("0102") }).encode([1]), { code: "trailing_bytes" });
  assert.throws(() => c.arm(0, doubled), { code: "bad_declaration" });
  assert.throws(() => c.arm(0, c.lz4(Point)), { code: "bad_declaration" });
});

test("a missing member of a transform is what nil turns into", () => {
  const Name = c.transform(c.nullable(c.string), { decode: (text) => text ?? "", encode: (text) => text || null });
  const Row = c.slots("Row", { name: c.slot(0, Name), link: c.slot(1, Link, { default: new URL("a:b") }) });
  const expected = { name: "", link: new URL("a:b") };
  assert.deepEqual([Row.decode(fromHex("90")).value, fromJson(Row, {})], [expected, expected]);
});

test("what is unread inside any of them makes the whole read-only", () => {
  const Wrapped = c.transform(Point, { decode: ({ x }) => [x], encode: ([x]) => ({ x }) });
  const ByHand: typeof Point = { ...Point, decode: (bytes) => Point.decode(bytes) };
  const First = c.custom(c.int32, {
    read(reader) {
      const count = reader.arrayHeader(), first = reader.value(c.int32);
      for (let index = 1; index < count; index++) reader.skip();
      return first;
    },
    write: (writer, value) => (writer.arrayHeader(1), writer.value(c.int32, value)),
  });
  for (
    const [codec, hex] of [[Wrapped, "920102"], [ByHand, "920102"], [First, "93010203"], [Pairs, "9101920102"]] as const
  ) {
    assert.equal(c.tuple(codec).decode(fromHex(`91${hex}`)).readOnly?.count, 1);
  }
  assert.equal(First.decode(fromHex("9201c0")).readOnly, undefined);
  assert.deepEqual(toJson(Wrapped, Wrapped.decode(fromHex("920102")).value), { x: 1, $readOnly: true });
});

test("what a user's code throws is a CodecError with its place, and the cause", () => {
  assert.throws(() => c.list(Link).decode(fromHex("91 a6736563726574")), (error: CodecError) => {
    assert.deepEqual([error.code, error.path, error.offset], ["invalid_value", [0], 1]);
    return error.cause instanceof TypeError && !error.message.includes("secret");
  });
  assert.throws(() => c.list(Pairs).encode([null as never]), { code: "invalid_value", path: [0] });
  assert.throws(() => c.list(hexText).decode(fromHex("92 c400 c3")), { code: "type_mismatch", path: [1], offset: 3 });
  assert.throws(() => c.transform(c.int32, { decode: Number } as never), { name: "OptionError", option: "encode" });
});

test("a custom reader cannot leave its input, outlive its call or nest without end", () => {
  let kept: CustomReader;
  const Raw = c.custom(c.bytes, { read: (reader) => (kept = reader).raw(reader.value(c.int32)), write() {} });
  assert.equal(toHex(Raw.decode(fromHex("02abcd")).value), "abcd");
  assert.throws(() => kept.family(), TypeError);
  assert.throws(() => Raw.decode(fromHex("03abcd")), { code: "truncated" });
  assert.throws(() => Raw.decode(fromHex("ff")), { name: "CodecError" });
  assert.throws(() => Raw.encode(new Uint8Array()), { found: "no bytes" });
  assert.throws(() => Pairs.decode(fromHex("9101")), { code: "truncated" });
  const Nest: Codec<number> = c.custom(c.int32, {
    read: (reader) => reader.arrayHeader() && reader.value(Nest),
    write() {},
  });
  assert.throws(() => Nest.decode(fromHex("91".repeat(9000))), { code: "too_deep" });
});

test("a compressed document with a native guid is indexed as a plain one is", async () => {
  const id = "00112233-4455-6677-8899-aabbccddeeff";
  const codec = c.lz4(c.slots("Save", { id: c.slot(0, c.nativeGuid), text: c.slot(1, c.string) }));
  const Save = defineDocument("save", codec, { nameMember: "id" });
  await using cache = await openCache(memoryStore(), { documents: [Save] });
  await cache.put(Save, "a", { id, text: "x".repeat(9000) });
  assert.equal(cache.getByName(Save, id)?.text.length, 9000);
});

test("decodeAt reads one value among others", () => {
  for (const padding of [0, 5000]) {
    const bytes = fromHex(`${"c1".repeat(padding)} 920102 9103 c3`);
    const first = decodeAt(Point, bytes, padding);
    assert.deepEqual([first.value, first.readOnly?.type, first.end], [{ x: 1 }, "Point", padding + 3]);
    assert.deepEqual(decodeAt(Point, bytes, first.end), { value: { x: 3 }, readOnly: undefined, end: padding + 5 });
    assert.throws(() => decodeAt(Point, bytes, padding + 5), { code: "type_mismatch", offset: padding + 5 });
    assert.throws(() => decodeAt(Point, bytes, bytes.length), { code: "truncated" });
    for (const offset of [-1, 0.5, bytes.length + 1]) {
      assert.throws(() => decodeAt(Point, bytes, offset), { name: "OptionError" });
    }
  }
});

test("a reference to an abstract class has no target in the catalog, and may point at any document", async () => {
  const Page = defineDocument("page", Point);
  const Book = defineDocument("book", c.slots("Book", { first: c.slot(0, c.ref(null)) }), {
    csharp: { first: { type: "CultRecordRef<Entry>" } },
  });
  assert.deepEqual(Book.description.members.map((member) => [member.isReference, member.targetSchemaName]), [[
    true,
    null,
  ]]);
  await using cache = await openCache(memoryStore(), { documents: [Page, Book] });
  await cache.put(Page, "p", { x: 1 });
  await cache.put(Book, "b", { first: "p" });
  assert.deepEqual([cache.referencesFrom(Book, "b")[0].document, cache.referencesTo(Page, "p")[0].key], [Page, "b"]);
});
