import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import lz4js from "lz4js";
import { checkDecodedSize } from "../../../cache/codec/decoded_size.ts";
import { c, CodecError, Extension } from "../../../cache/codec/mod.ts";
import { fromHex } from "../../support/files.ts";
import { mutations } from "../../support/mutations.ts";

/** Runs of a few patterns, so that matches are near and far, short and long, and overlap themselves. */
const contents = fc.array(fc.uint8Array({ minLength: 1, maxLength: 300, size: "medium" }), {
  minLength: 1,
  maxLength: 4,
})
  .chain((patterns) => fc.array(fc.tuple(fc.constantFrom(...patterns), fc.nat(12), fc.nat(700)), { maxLength: 12 }))
  .map((runs) =>
    Uint8Array.from(
      runs.flatMap(([pattern, period, length]) =>
        Array.from({ length }, (_, at) => pattern[at % (period || pattern.length) % pattern.length])
      ),
    )
  );

const Block = c.lz4(c.bytes, "block");
const wrap = (length: number, block: Uint8Array) =>
  c.any.encode(new Extension(99, Uint8Array.from([...c.fixedInt32.encode(length), ...block])));

test("lz4js expands our blocks, and we expand its", async () => {
  await fc.assert(
    fc.property(contents.filter(({ length }) => length >= 64), (content) => {
      const plain = c.bytes.encode(content);
      const ours = (c.any.decode(Block.encode(content)).value as Extension).data.subarray(5);
      const expanded = new Uint8Array(plain.length);
      assert.equal(lz4js.decompressBlock(ours, expanded, 0, ours.length, 0), plain.length);
      assert.deepEqual([expanded, ours.subarray(-5)], [plain, plain.subarray(-5)]);

      const theirs = new Uint8Array(lz4js.compressBound(plain.length));
      const size = lz4js.compressBlock(plain, theirs, 0, plain.length, new Uint32Array(1 << 16));
      if (size > 0) assert.deepEqual(Block.decode(wrap(plain.length, theirs.subarray(0, size))).value, content);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("damaged blocks give a CodecError or a value", async () => {
  const damaged = fc.tuple(contents, fc.constantFrom(Block, c.lz4(c.bytes))).chain(([content, codec]) =>
    fc.array(mutations([codec.encode(content)]), { minLength: 20, maxLength: 20 })
  );
  await fc.assert(
    fc.property(damaged, (inputs) => {
      for (const input of inputs) {
        try {
          assert.ok(Block.decode(input).value.length <= input.length * 255);
        } catch (error) {
          assert.ok(error instanceof CodecError, error as Error);
        }
      }
    }),
    { seed: 2, numRuns: 100 },
  );
});

test("a block must fill exactly its stated length, from its own bytes", () => {
  const Text = c.lz4(c.string);
  assert.equal(Text.decode(wrap(7, fromHex("20a661 0100 1062"))).value, "aaaaab");
  for (
    const [length, hex] of [
      [6, "20a661 0100 1062"],
      [8, "20a661 0100 1062"],
      [7, "20a661 0300 1062"],
      [7, "20a661 0000 1062"],
      [7, "20a661 01"],
      [6, "20a561 0100"],
      [60_000_000, "f0ff"],
    ] as const
  ) {
    assert.throws(
      () => Text.decode(wrap(length, fromHex(hex))),
      { code: "invalid_value", found: "damaged bytes" },
      hex,
    );
  }
  // The second block reaches back into the first.
  assert.throws(() => Text.decode(fromHex("93 d562 0205 c403 20a661 c405 000100 1062")), { code: "invalid_value" });
  assert.throws(() => Text.decode(fromHex("92 d562 0205 c403 20a161")), { code: "invalid_value" });
});

test("the plain size is bounded both ways, over all blocks", () => {
  const Small = c.lz4(c.bytes, "blockArray", { maxBytes: 1000 });
  assert.throws(() => Small.encode(new Uint8Array(1000)), { code: "too_large", message: /maxBytes/ });
  assert.throws(() => Small.decode(Block.encode(new Uint8Array(1000))), { code: "too_large", offset: 0 });
  assert.throws(() => Small.decode(fromHex(`93 c70662 cd0258cd0258 ${"c404ffffffff".repeat(2)}`)), {
    code: "too_large",
  });
  assert.throws(() => Block.decode(wrap(2 ** 31 - 1, new Uint8Array(9))), { code: "too_large" });
  assert.throws(() => c.lz4(c.bytes, "frame" as never), { name: "OptionError" });
});

test("inside compression, refusals keep their paths and extra slots their mark", () => {
  const Newer = c.lz4(c.tuple(c.string, c.int32));
  const bytes = c.list(Newer).encode([["x".repeat(200_000), 1], ["y", 2]]);
  const { value, readOnly } = c.list(c.lz4(c.slots("Save", { text: c.slot(0, c.string) }))).decode(bytes);
  assert.deepEqual([value.map(({ text }) => text.length), readOnly?.count], [[200_000, 1], 2]);
  assert.throws(() => c.lz4(c.tuple(c.string, c.bool)).decode(Newer.encode(["x".repeat(99), 1])), {
    code: "type_mismatch",
    path: [1],
  });
});

test("a short value that looks compressed comes back as itself", () => {
  const Any = c.lz4(c.any), value = new Extension(99, Uint8Array.of(1));
  assert.deepEqual(Any.decode(Any.encode(value)).value, value);
});

test("the guard for a peer's bytes looks inside compression", () => {
  const swelling = c.lz4(c.list(c.list(c.bool))).encode(Array(1e6).fill([]));
  assert.throws(() => checkDecodedSize("a put", swelling), { code: "too_large" });
  checkDecodedSize("a put", Block.encode(new Uint8Array(1e6)));
});
