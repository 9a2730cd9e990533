import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { type AnyValue, c, type Codec, DateTime, DateTimeOffset, Float, fromJson, toJson } from "../../../mod.ts";
import { toHex } from "../../support/files.ts";
import { GameItem, readCorpus } from "../../support/game_item.ts";
import { codecsWithValues } from "../../support/random_codecs.ts";

// deno-lint-ignore no-explicit-any
type AnyCodec = Codec<any>;

const textOf = (codec: AnyCodec, value: unknown) => JSON.stringify(toJson(codec, value));
const read = (codec: AnyCodec, text: string) => fromJson(codec, JSON.parse(text));

function assertSurvives(codec: AnyCodec, value: unknown) {
  assert.equal(toHex(codec.encode(read(codec, textOf(codec, value)))), toHex(codec.encode(value)));
}

const Stat = c.slots("Stat", {
  min: c.slot(0, c.int32),
  max: c.slot(1, c.list(c.int32), { default: [1] }),
  note: c.slot(2, c.nullable(c.string)),
});
const Effect = c.union("Effect", { heal: c.arm(0, Stat), none: c.arm(1) });
const noon = DateTime.from("2026-03-01T12:00:00.1234567Z");

test("each kind of value has its documented form, and comes back equal", () => {
  const forms: [AnyCodec, unknown, string][] = [
    [c.int64, -(2n ** 63n), '"-9223372036854775808"'],
    [c.uint64, 1n, '"1"'],
    [c.list(c.float64), [1, NaN, -0, Infinity, -Infinity], '[1,"NaN","-0","Infinity","-Infinity"]'],
    [c.float32, 0.5, "0.5"],
    [c.bytes, new Uint8Array([255, 254]), '"//4="'],
    [c.decimal, "1.50", '"1.50"'],
    [c.dateTime, noon, '"2026-03-01T12:00:00.1234567Z"'],
    [c.dateTimeOffset, new DateTimeOffset(noon, -90), '"2026-03-01T12:00:00.1234567-01:30"'],
    [c.set(c.char), new Set("ab"), '["a","b"]'],
    [c.map(c.string, c.bool), new Map([["b", true], ["1", false]]), '[["b",true],["1",false]]'],
    [Effect, { kind: "heal", min: 0, max: [], note: null }, '{"kind":"heal","min":0,"max":[],"note":null}'],
    [c.any, [1, 1.5, "x", null, { a: true }], '[1,1.5,"x",null,{"a":true}]'],
    [c.any, [new Float(1), new Float(0.5, 32)], '[{"$float64":1},{"$float32":0.5}]'],
    [c.any, [NaN, -0, 1e300], '[{"$float64":"NaN"},{"$float64":"-0"},{"$float64":1e+300}]'],
    [c.any, 2n ** 64n - 1n, '{"$int":"18446744073709551615"}'],
    [c.any, [new Uint8Array([1]), noon], '[{"$bytes":"AQ=="},{"$dateTime":"2026-03-01T12:00:00.1234567Z"}]'],
    [c.any, new Map([[1, "a"]]), '{"$map":[[1,"a"]]}'],
    [c.any, { $int: "1" }, '{"$map":[["$int","1"]]}'],
  ];
  for (const [codec, value, text] of forms) {
    assert.equal(textOf(codec, value), text);
    assert.deepEqual(read(codec, text), value);
  }
});

test("any value of any codec keeps its bytes, with its codec or with c.any", { timeout: 60_000 }, async () => {
  await fc.assert(
    fc.property(codecsWithValues, ({ codec, value }) => {
      assertSurvives(codec, value);
      assertSurvives(c.any, c.any.decode(codec.encode(value)).value);
    }),
    { seed: 7, numRuns: 300 },
  );
});

test("items that C# wrote keep their bytes", () => {
  for (const bytes of readCorpus("game-items").slice(0, 200)) {
    for (const codec of [GameItem, c.any]) assertSurvives(codec, codec.decode(bytes).value);
  }
});

test("any JSON is either refused with a CodecError or read as a value that can be written", {
  timeout: 60_000,
}, async () => {
  const tagged = fc.dictionary(fc.constantFrom("$int", "$map", "$bytes", "$float32", "$dateTime"), fc.jsonValue());
  await fc.assert(
    fc.property(codecsWithValues, fc.oneof(fc.jsonValue(), tagged), (sample, json) => {
      for (const codec of [sample.codec, c.any]) {
        let value;
        try {
          value = fromJson(codec, json);
        } catch (error) {
          assert.equal((error as Error).name, "CodecError");
          continue;
        }
        assertSurvives(codec, value);
      }
    }),
    { seed: 7, numRuns: 300 },
  );
});

test("a float32 is written with the fewest digits that give it back", async () => {
  assert.equal(
    textOf(c.list(c.float32), [0.1, 1 / 3, 16_777_216, 1e-45, 3.4028235e38]),
    "[0.1,0.33333334,16777216,1e-45,3.4028235e+38]",
  );
  await fc.assert(
    fc.property(fc.float({ noNaN: true, noDefaultInfinity: true }).filter(Boolean), (value) => {
      const json = toJson(c.float32, value) as number;
      const digits = Math.abs(json).toExponential().replace(/\.|e.*/g, "").length;
      return Math.fround(json) === value && (digits === 1 || Math.fround(+value.toPrecision(digits - 1)) !== value);
    }),
    { seed: 3, numRuns: 5000 },
  );
});

test("a refusal names the arm that it is in", () => {
  assert.throws(() => read(Effect, '{"kind":"heal"}'), { message: /Effect\.min \(in arm heal of Effect\)/ });
});

test("a lone surrogate is read as U+FFFD, as on the wire", () => {
  assert.deepEqual(read(c.list(c.string), textOf(c.list(c.string), ["\ud83d"])), ["\ufffd"]);
});

test("a missing member takes a default of its own, or null, or stays out if it is optional", () => {
  const [first, second] = [read(Stat, '{"min":1}'), read(Stat, '{"min":1}')];
  assert.deepEqual(first, { min: 1, max: [1], note: null });
  assert.notEqual(first.max, second.max);
  const Named = c.keyed("Named", { name: c.slot("Name", c.string, { optional: true }) });
  assert.deepEqual([read(Named, "{}"), read(Named, '{"name":null}'), toJson(Named, {})], [{}, {}, {}]);
  assert.equal(read(c.int64, "12"), 12n);
});

test("JSON that does not fit is refused with its path", () => {
  const cases: [AnyCodec, string, string, (string | number)[]][] = [
    [c.list(Stat), '[{"min":1},{"min":1,"nope":2}]', "invalid_value", [1, "nope"]],
    [Stat, '{"min":1,"\\u001b":2}', "invalid_value", ["\\u001b"]],
    [Stat, "{}", "missing_member", ["min"]],
    [Stat, "[]", "type_mismatch", []],
    [Stat, '{"min":1,"max":[1.5]}', "out_of_range", ["max", 0]],
    [Stat, '{"min":null}', "type_mismatch", ["min"]],
    [Effect, '{"kind":"toString"}', "unknown_arm", []],
    [c.int64, "9007199254740993", "type_mismatch", []],
    [c.int64, '"0x10"', "invalid_value", []],
    [c.uint64, '"-1"', "out_of_range", []],
    [c.float32, "1e39", "out_of_range", []],
    [c.float64, "1e999", "out_of_range", []],
    [c.float64, '"1"', "type_mismatch", []],
    [c.bytes, '"*"', "invalid_value", []],
    [c.guid, '"nope"', "invalid_value", []],
    [c.dateTime, '"2026-02-30T00:00:00Z"', "invalid_value", []],
    [c.dateTime, '"2026-01-01T00:00:00.00000001Z"', "invalid_value", []],
    [c.tuple(c.bool, c.bool), "[true]", "type_mismatch", []],
    [c.map(c.int64, c.bool), '[["1",true],[1,false]]', "repeated_key", [1]],
    [c.any, '{"a":[9007199254740993]}', "out_of_range", ["a", 0]],
    [c.any, '{"$flaot32":1}', "invalid_value", ["$flaot32"]],
    [c.any, '{"$int":{"toString":1}}', "type_mismatch", ["$int"]],
    [c.any, '{"$map":[[1]]}', "type_mismatch", ["$map", 0]],
    [c.any, '{"$uint8":256}', "out_of_range", ["$uint8"]],
  ];
  for (const [codec, text, code, path] of cases) {
    assert.throws(() => read(codec, text), { name: "CodecError", code, path }, text);
  }
});

test("a value that does not fit is refused with its path", () => {
  const cases: [AnyCodec, unknown, (string | number)[]][] = [
    [c.list(Stat), [{ min: 2 ** 31, max: [], note: null }], [0, "min"]],
    [Stat, { min: 1, max: [] }, ["note"]],
    [c.map(c.string, c.int64), new Map([["a", 1]]), [0]],
    [c.any, { a: [undefined] }, ["a", 0]],
    [c.any, 2n ** 64n, []],
  ];
  for (const [codec, value, path] of cases) assert.throws(() => toJson(codec, value), { name: "CodecError", path });
});

test("nesting is bounded as it is on the wire", () => {
  const nested = (depth: number) => "[".repeat(depth) + "]".repeat(depth);
  const Tree: AnyCodec = c.list(c.lazy(() => Tree));
  const cycle: AnyValue[] = [];
  cycle.push(cycle);
  for (const codec of [Tree, c.any]) {
    assertSurvives(codec, read(codec, nested(256)));
    assert.throws(() => read(codec, nested(257)), { code: "too_deep" });
    assert.throws(() => toJson(codec, cycle), { code: "too_deep" });
  }
});

test("__proto__ is a key like any other", () => {
  const Odd = c.keyed("Odd", { ["__proto__"]: c.slot("p", c.nullable(c.any)) });
  const text = '{"__proto__":{"__proto__":1}}';
  for (const codec of [Odd, c.any]) {
    assert.equal(Object.getPrototypeOf(read(codec, text)), Object.prototype);
    assert.equal(textOf(codec, read(codec, text)), text);
  }
  assert.equal(textOf(Odd, read(Odd, "{}")), '{"__proto__":null}');
  assert.throws(() => read(Stat, '{"min":1,"__proto__":{}}'), { path: ["__proto__"] });
});
