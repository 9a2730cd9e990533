import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { printable } from "../../internal/printable.ts";
import { parseUntypedJson, readJsonText } from "../../cli/json_input.ts";
import { checkOverwrite } from "../../cli/overwrite.ts";
import { exactJson, isAsBytes, payloadFromJson, payloadToJson } from "../../cli/payload.ts";
import { c } from "../../mod.ts";
import { SLOW } from "../support/cli.ts";
import { toHex } from "../support/files.ts";
import { readCorpus } from "../support/game_item.ts";
import { mutations } from "../support/mutations.ts";
import { codecsWithValues } from "../support/random_codecs.ts";

const items = readCorpus("game-items").slice(0, 100);
const typed = async (text: string) => payloadFromJson(parseUntypedJson(await readJsonText(text)));
const retyped = (json: unknown) => typed(printable(JSON.stringify(json)));

test("C#'s items print as values that can be edited, and come back as the same bytes", SLOW, async () => {
  for (const item of items) {
    assert.equal(isAsBytes(exactJson(item)), false);
    assert.equal(toHex(await retyped(exactJson(item))), toHex(item));
  }
});

test(
  "any bytes come back the same from what get prints, and from what inspect prints or are refused",
  SLOW,
  async () => {
    const encoded = codecsWithValues.map(({ codec, value }) => codec.encode(value));
    await fc.assert(
      fc.asyncProperty(fc.oneof(mutations(items), encoded, fc.uint8Array({ maxLength: 12 })), async (payload) => {
        assert.equal(toHex(await retyped(exactJson(payload))), toHex(payload));
        const viewed = await retyped(payloadToJson(payload));
        if (toHex(viewed) !== toHex(payload)) assert.throws(() => checkOverwrite(payload, viewed, true), /--force/);
      }),
      { seed: 9, numRuns: 600 },
    );
  },
);

test("a number's spelling decides its type, inside a tag too", async () => {
  const cases = {
    "1": "01",
    "1.0": "cb3ff0000000000000",
    "1E0": "cb3ff0000000000000",
    "-0.0": "cb8000000000000000",
    "-0": "00",
    "18446744073709551615": "cfffffffffffffffff",
    "-9223372036854775808": "d38000000000000000",
    '{"$int": 9007199254740993}': "cf0020000000000001",
    '{"$float32": 1.0}': "ca3f800000",
    '{"$float64": 100000000000000000000}': "cb4415af1d78b58c40",
    '{"$map": [[1.0, 1]]}': "81cb3ff000000000000001",
    '{"$a": 1.0, "b": 1}': "82a22461cb3ff0000000000000a16201",
  };
  for (const [text, hex] of Object.entries(cases)) assert.equal(toHex(await typed(` ${text}`)), hex, text);
});

test("only a name that is really repeated counts as one", SLOW, async () => {
  const text = fc.string({ unit: fc.constantFrom('"', "\\", ":", " ", "a") });
  await fc.assert(
    fc.asyncProperty(fc.dictionary(text, fc.array(text), { minKeys: 1 }), async (object) => {
      const json = JSON.stringify(object, null, 1);
      assert.deepEqual(c.any.decode(await typed(json)).value, { ...object });
      await assert.rejects(typed(`${json.slice(0, -1)},${json.slice(1)}`), /same name twice/);
    }),
    { seed: 9, numRuns: 200 },
  );
});

test("JSON that cannot be stored whole is refused", async () => {
  await assert.rejects(typed(" "), /it is empty/);
  await assert.rejects(typed("[1e999]"), /too large/);
  await assert.rejects(typed("[18446744073709551616]"), /outside its range/);
  await assert.rejects(typed('{"$float32": 1e39}'), /outside its range/);
});

test("a put may change values, but not types, and drops nothing unless it may shrink", async () => {
  const cases = [
    ['[{"$float32": 1}]', "[2.5]", /value\[0\] is stored as a float32, not a float64; write it like \{"\$float32"/],
    ["[1.5]", "[2]", /a float64, not an integer/],
    ["[-0.0]", "[0]", /a float64, not an integer/],
    ["[1]", "[1.5]", /an integer, not a float64/],
    ['[{"$bytes": ""}]', '[""]', /bytes, not a string/],
    ['{"$map": [[1, 1.5]]}', '{"$map": [[1, 2]]}', /value\[1\] is stored as a float64/],
    ["[1]", "null", /an array, not null/],
    ["[1]", '{"$payload": "wQ=="}', /not a MessagePack value/],
    ["[[1, 2]]", "[[1]]", /value\[0\]\[1\] would be dropped/],
    ['[{"a": 1}]', '[{"b": 1}]', /value\[0\]\["a"\] would be dropped/],
    ['[1, null, 1.5, {"a": 1}]', '[9007199254740993, "text", null, {"b": 1, "a": 2}, true]', undefined],
  ] as const;
  for (const [before, after, refusal] of cases) {
    const [stored, given] = [await typed(before), await typed(after)];
    for (const mayShrink of [false, true]) {
      const check = () => checkOverwrite(stored, given, mayShrink);
      if (!refusal || (mayShrink && refusal.source.includes("dropped"))) check();
      else assert.throws(check, refusal);
    }
  }
});
