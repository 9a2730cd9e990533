import assert from "node:assert/strict";
import { test } from "node:test";
import { decode, decodeTimestampToTimeSpec, ExtensionCodec } from "@msgpack/msgpack";
import * as fc from "fast-check";
import { c, CodecError } from "../../../mod.ts";
import { mutations } from "../../support/mutations.ts";
import { codecsWithValues } from "../../support/random_codecs.ts";

const extensionCodec = new ExtensionCodec();
extensionCodec.register({ type: -1, encode: () => null, decode: decodeTimestampToTimeSpec });

test("random values of random codecs come back the same, and @msgpack/msgpack reads the same tree", async () => {
  await fc.assert(
    fc.property(codecsWithValues, ({ codec, value, untyped }) => {
      const bytes = codec.encode(value);
      assert.deepEqual(codec.decode(bytes), { value, readOnly: undefined });
      assert.deepEqual(decode(bytes, { useBigInt64: true, extensionCodec }), untyped(value));
    }),
    { seed: 1, numRuns: 1500 },
  );
});

test("whatever a codec wrote passes through c.any with its value unchanged", async () => {
  await fc.assert(
    fc.property(codecsWithValues, ({ codec, value }) => {
      const bytes = codec.encode(value);
      const rewritten = c.any.encode(c.any.decode(bytes).value);
      assert.equal(rewritten.length, bytes.length);
      assert.deepEqual(codec.decode(rewritten).value, value);
    }),
    { seed: 2, numRuns: 600 },
  );
});

test("an extra slot of any content is skipped exactly, and marks the value", async () => {
  const Known = c.tuple(c.slots("Known", {}), c.int32);
  await fc.assert(
    fc.property(codecsWithValues, ({ codec, value }) => {
      const bytes = c.tuple(c.tuple(codec), c.int32).encode([[value], 7]);
      assert.deepEqual(Known.decode(bytes), {
        value: [{}, 7],
        readOnly: { type: "Known", carried: 1, declared: 0, count: 1 },
      });
    }),
    { seed: 3, numRuns: 600 },
  );
});

test("damaged bytes give a CodecError or a value that can be written again", async () => {
  const damaged = codecsWithValues.chain(({ codec, value }) =>
    fc.tuple(fc.constant(codec), fc.array(mutations([codec.encode(value)]), { minLength: 8, maxLength: 8 }))
  );
  await fc.assert(
    fc.property(damaged, ([codec, inputs]) => {
      for (const input of inputs) {
        let value;
        try {
          value = codec.decode(input).value;
        } catch (error) {
          assert.ok(error instanceof CodecError && error.offset! <= input.length, error as Error);
          continue;
        }
        assert.deepEqual(codec.decode(codec.encode(value)).value, value);
      }
    }),
    { seed: 4, numRuns: 600 },
  );
});

test("strings that differ in one byte are never mistaken for each other", () => {
  for (let length = 1; length <= 20; length++) {
    for (let at = 0; at < length; at++) {
      for (const letter of ["a", "b", "é", "a"]) {
        const text = "a".repeat(at) + letter + "a".repeat(length - at - 1);
        assert.equal(c.string.decode(c.string.encode(text)).value, text);
      }
    }
  }
});
