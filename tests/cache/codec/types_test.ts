/** The compiler runs most of these: `deno test` checks this file, and each `@ts-expect-error` must be one. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { c, type Codec, type DateTime, type Infer } from "../../../mod.ts";

type Equal<A, B> = (<T>() => T extends A ? 1 : 2) extends (<T>() => T extends B ? 1 : 2) ? true : false;
type Holds<T extends true> = T;

const Stat = c.slots("Stat", { min: c.slot(0, c.float32), max: c.slot(2, c.float32, { default: 1 }) });
const Named = c.keyed("Named", { name: c.slot("name", c.string), id: c.slot("id", c.int64, { optional: true }) });
const Effect = c.union("Effect", { heal: c.arm(0, Stat), tag: c.arm(4, Named), none: c.arm(5) });
const Timed = c.slots("Timed", { ...Stat.members, at: c.slot(3, c.nullable(c.dateTime)) });
const Shapes = c.tuple(c.list(c.guid), c.set(c.uint64), c.map(c.int32, c.bytes), c.literal("a", "b"), c.ref("x"));

export type Inferred = [
  Holds<Equal<Infer<typeof Stat>, { min: number; max: number }>>,
  Holds<Equal<Infer<typeof Named>, { name: string; id?: bigint }>>,
  Holds<Equal<Infer<typeof Timed>, { min: number; max: number; at: DateTime | null }>>,
  Holds<Equal<Infer<typeof Shapes>, [string[], Set<bigint>, Map<number, Uint8Array>, "a" | "b", string | null]>>,
  Holds<
    Equal<
      Infer<typeof Effect>,
      { kind: "heal"; min: number; max: number } | { kind: "tag"; name: string; id?: bigint } | { kind: "none" }
    >
  >,
];

test("kind narrows a union, exhaustively", () => {
  function describe(effect: Infer<typeof Effect>): string {
    // @ts-expect-error An arm's members are reachable only after narrowing.
    void effect.min;
    switch (effect.kind) {
      case "heal":
        return `heals ${effect.max}`;
      case "tag":
        return effect.name;
      case "none":
        return "nothing";
      default:
        return effect satisfies never;
    }
  }
  assert.equal(describe(Effect.decode(Effect.encode({ kind: "heal", min: 0, max: 2 })).value), "heals 2");
});

test("what the compiler rejects, the writer refuses too", () => {
  // @ts-expect-error No such arm.
  assert.throws(() => Effect.encode({ kind: "harm" }));
  // @ts-expect-error A default is for reading; a value gives every member.
  assert.throws(() => Stat.encode({ min: 0 }));
  // @ts-expect-error A 64-bit integer is a bigint.
  assert.throws(() => Named.encode({ name: "a", id: 1 }));
  // @ts-expect-error The default has the wrong type.
  assert.throws(() => c.slot(0, c.int32, { default: "1" }));
  // @ts-expect-error Slots have integer keys.
  assert.throws(() => c.slots("Mixed", { name: c.slot("name", c.string) }));
});

test("a written interface can annotate a codec, and must agree with it both ways", () => {
  interface Range {
    min: number;
    max: number;
  }
  const Range: Codec<Range> = Stat;
  // @ts-expect-error The interface has a member that the codec lacks.
  const _wider: Codec<Range & { step: number }> = Stat;
  // @ts-expect-error The codec has a member that the interface lacks.
  const _narrower: Codec<{ min: number }> = Stat;
  assert.deepEqual(Range.decode(Range.encode({ min: 1, max: 2 })).value, { min: 1, max: 2 });
});
