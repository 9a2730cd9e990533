/** `deno task test:jsr`: which of our values `@std/msgpack` reads and writes alike. It needs JSR. */

import { assertEquals, assertNotEquals, assertThrows } from "@std/assert";
import { decode, encode, type ValueType } from "@std/msgpack";
import { describe, it } from "@std/testing/bdd";
import { c, type Codec, DateTime } from "../../../mod.ts";
import { GameItem, readCorpus } from "../../support/game_item.ts";

function alike<T>(codec: Codec<T>, value: NoInfer<T>, untyped = value as ValueType) {
  assertEquals(decode(codec.encode(value)), untyped);
  assertEquals(encode(untyped), codec.encode(value));
}

/** Each side reads what the other wrote, although the bytes differ. */
function readAlike<T>(codec: Codec<T>, value: NoInfer<T>, untyped = value as ValueType) {
  assertEquals(decode(codec.encode(value)), untyped);
  assertEquals(codec.decode(encode(untyped)).value, value);
  assertNotEquals(encode(untyped), codec.encode(value));
}

describe("@std/msgpack reads and writes alike", () => {
  it("nil, bools and 32-bit integers", () => {
    alike(c.nullable(c.bool), null);
    alike(c.bool, true);
    for (const value of [0, 127, 128, 65_536, 2 ** 31 - 1, -1, -33, -129, -(2 ** 31)]) alike(c.int32, value);
  });
  it("64-bit integers that need eight bytes", () => {
    for (const value of [2n ** 32n, 2n ** 63n - 1n, -(2n ** 63n)]) alike(c.int64, value);
  });
  it("float64s with a fraction", () => alike(c.float64, 0.1));
  it("strings, guids, decimals and bytes", () => {
    for (const text of ["", "größe 🙂", "x".repeat(70_000)]) alike(c.string, text);
    alike(c.guid, "0f8fad5b-d9cb-469f-a165-70867728950e");
    alike(c.decimal, "1.50");
    alike(c.bytes, Uint8Array.of(1, 2));
  });
  it("records, unions, lists and string-keyed maps", () => {
    const Point = c.slots("Point", { x: c.slot(0, c.int32), y: c.slot(2, c.int32) });
    alike(c.list(c.union("Shape", { point: c.arm(3, Point) })), [{ kind: "point", x: 1, y: 2 }], [[3, [1, null, 2]]]);
    alike(c.keyed("Named", { name: c.slot("n", c.string) }), { name: "a" }, { n: "a" });
    alike(c.map(c.string, c.int32), new Map([["a", 1]]), { a: 1 });
  });
});

describe("@std/msgpack reads alike but writes other bytes", () => {
  it("a float32, which it widens", () => readAlike(c.float32, 0.5));
  it("a whole float64, which it writes as an integer", () => readAlike(c.float64, 1));
  it("a small bigint, which it writes in eight bytes", () => {
    assertEquals(encode(5n).length, 9);
    assertEquals([c.int64.decode(encode(5n)).value, decode(c.int64.encode(5n))], [5n, 5]);
  });
  it("every game item", () => {
    for (const payload of readCorpus("game-items")) {
      const rewritten = encode(decode(payload));
      assertNotEquals(rewritten, payload);
      assertEquals(GameItem.encode(GameItem.decode(rewritten).value).length, payload.length);
    }
  });
});

describe("@std/msgpack cannot carry", () => {
  it("a DateTime", () => void assertThrows(() => decode(c.dateTime.encode(new DateTime(1)))));
  it("an integer map key, which it turns into text", () => {
    const Scores = c.map(c.int32, c.int32);
    assertThrows(() => Scores.decode(encode(decode(Scores.encode(new Map([[1, 2]]))))), Error, "found string");
  });
  it("a leading U+FEFF, which it drops", () => assertEquals(decode(c.string.encode("\ufeffa")), "a"));
});
