import assert from "node:assert/strict";
import { test } from "node:test";
import { CodecError } from "../../../mod.ts";
import { bind } from "../../support/csharp_types.ts";
import { fromHex, readVector, toHex } from "../../support/files.ts";
import { GameItem, NEWER_INDEXES, NewerGameItem, readCorpus } from "../../support/game_item.ts";

const cases = readVector("csharp/cases.json");

function checkCase(vector: typeof cases[0]) {
  const { codec, revive } = bind(vector.type);
  const bytes = fromHex(vector.hex);
  if (vector.outcome === "refused") {
    const expected = vector.mustName
      ? { code: "unknown_arm", arm: vector.mustName }
      : vector.depth
      ? { code: "too_deep" }
      : {};
    assert.throws(() => codec.decode(bytes), { name: "CodecError", ...expected });
    if (vector.kind === "write") assert.throws(() => codec.encode(revive(vector.value)), CodecError);
    return;
  }
  const { value, readOnly } = codec.decode(bytes);
  assert.deepEqual(value, revive(vector.value));
  // C# drops what it finds in a gap. Here that takes a `retired` slot.
  if (readOnly?.gap !== undefined) assert.match(vector.name, /gap/);
  else assert.deepEqual([readOnly?.type, readOnly !== undefined], [vector.extraSlotIn, vector.outcome === "read-only"]);
  if (vector.kind === "write") {
    assert.equal(toHex(codec.encode(revive(vector.value))), vector.hex);
    if (vector.inputUtf16) assert.equal(toHex(codec.encode(String.fromCharCode(...vector.inputUtf16))), vector.hex);
  } else if (vector.value !== "NaN") assert.equal(toHex(codec.encode(value)), vector.csharp.reencodedHex);
}

const groupOf = (name: string) => name.split("/", name.startsWith("read/") ? 2 : 1).join("/");
for (const [group, members] of Map.groupBy<string, typeof cases[0]>(cases, ({ name }) => groupOf(name))) {
  test(`the C# cases under ${group} give their outcomes and values`, () => {
    for (const vector of members) {
      try {
        checkCase(vector);
      } catch (cause) {
        throw new Error(`${vector.name}: ${cause}`, { cause });
      }
    }
  });
}

test("every game item decodes writable and encodes to C#'s bytes", () => {
  const payloads = readCorpus("game-items");
  assert.equal(payloads.length, 2036);
  for (const payload of payloads) {
    const { value, readOnly } = GameItem.decode(payload);
    assert.equal(readOnly, undefined);
    assert.deepEqual(GameItem.encode(value), payload);
  }
});

test("a newer build's slot inside an arm inside a list makes exactly those items read-only", () => {
  const older = readCorpus("game-items");
  const marked = readCorpus("game-items-newer").flatMap((payload, index) => {
    const { value, readOnly } = GameItem.decode(payload);
    assert.deepEqual(value, GameItem.decode(older[index]).value);
    assert.deepEqual(NewerGameItem.encode(NewerGameItem.decode(payload).value), payload);
    if (readOnly) assert.deepEqual([readOnly.type, readOnly.carried, readOnly.declared], ["RangedAttack", 14, 13]);
    return readOnly ? [index] : [];
  });
  assert.deepEqual(marked, NEWER_INDEXES);
});
