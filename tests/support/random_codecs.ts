/** Random codecs, each with its values and with what an untyped library should make of their bytes. */

// deno-lint-ignore-file no-explicit-any
import * as fc from "fast-check";
import { c, type Codec, DateTime, DateTimeOffset } from "../../mod.ts";

/** A codec under test. `untyped` gives the tree that `@msgpack/msgpack` reads from a value's bytes. */
export interface Sample {
  codec: Codec<any>;
  values: fc.Arbitrary<any>;
  untyped(value: any): unknown;
}

const leaf = (codec: Codec<any>, values: fc.Arbitrary<any>, untyped = (value: any) => value) => ({
  codec,
  values,
  untyped,
});
const integer = (codec: Codec<number>, min: number, max: number) => leaf(codec, fc.integer({ min, max }));
const long = (codec: Codec<bigint>, min: bigint, max: bigint) =>
  leaf(codec, fc.bigInt({ min, max }), (value) => value >= -(2n ** 31n) && value < 2n ** 32n ? Number(value) : value);

// The other library drops a leading U+FEFF from long strings.
const text = fc.oneof(
  fc.string({ maxLength: 20 }),
  fc.string({ unit: "binary", maxLength: 12 }),
  fc.string({ minLength: 28, maxLength: 300, size: "max" }),
  fc.string({ unit: "binary", maxLength: 120, size: "max" }),
).filter((value) => !value.startsWith("\ufeff"));
const times = fc.tuple(
  fc.oneof(fc.integer({ min: -62e9, max: 253e9 }), fc.integer({ min: 0, max: 2 ** 34 })),
  fc.oneof(fc.constant(0), fc.nat(9_999_999)),
).map(([seconds, ticks]) => new DateTime(seconds, ticks * 100));
const timestamp = ({ seconds, nanoseconds }: DateTime) => ({ sec: seconds, nsec: nanoseconds });
const decimals = fc.tuple(fc.bigInt({ min: 1n - 2n ** 96n, max: 2n ** 96n - 1n }), fc.nat(28)).map(([units, scale]) => {
  const digits = String(units).replace("-", "").padStart(scale + 1, "0");
  return (units < 0n ? "-" : "") + (scale ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
});

const KEYS = [
  leaf(c.string, text.filter((key) => key !== "__proto__")),
  integer(c.int32, -(2 ** 31), 2 ** 31 - 1),
  leaf(c.guid, fc.uuid()),
];
const LEAVES: Sample[] = [
  ...KEYS,
  leaf(c.bool, fc.boolean()),
  integer(c.int8, -128, 127),
  integer(c.uint16, 0, 65_535),
  integer(c.uint32, 0, 2 ** 32 - 1),
  long(c.int64, -(2n ** 63n), 2n ** 63n - 1n),
  long(c.uint64, 0n, 2n ** 64n - 1n),
  long(c.timeSpan, -(2n ** 33n), 2n ** 33n),
  leaf(c.float32, fc.float()),
  leaf(c.float64, fc.double()),
  leaf(c.char, fc.nat(65_535).map((unit) => String.fromCharCode(unit)), (value) => value.charCodeAt(0)),
  leaf(c.bytes, fc.uint8Array({ maxLength: 300, size: "max" })),
  leaf(c.decimal, decimals),
  leaf(c.dateTime, times, timestamp),
  leaf(
    c.dateTimeOffset,
    fc.tuple(times, fc.integer({ min: -840, max: 840 })).map(([time, minutes]) => new DateTimeOffset(time, minutes)),
    (value) => [timestamp(value.wallClock), value.offsetMinutes],
  ),
  leaf(c.ref("demo.note"), fc.constantFrom(null, "key"), (value) => value ?? ""),
];

/** Names that would break or hijack generated source if they went into it as code. */
const names = fc.oneof(
  fc.constantFrom("a", "x", "10", "constructor", '"];throw 1;//', "${x}", "\\", "\u2028", "*/", "é`"),
  fc.string({ maxLength: 40 }).filter((name) => !["kind", "__proto__"].includes(name)),
);

function recordValues(members: [string, Sample][]) {
  return fc.tuple(...members.map(([, { values }]) => values))
    .map((values) => Object.fromEntries(values.map((value, index) => [members[index][0], value])));
}

function slotsOf(name: string, members: [string, Sample, number][]): Sample {
  return {
    codec: c.slots(name, Object.fromEntries(members.map(([name, { codec }, key]) => [name, c.slot(key, codec)]))),
    values: recordValues(members.map(([name, sample]) => [name, sample])),
    untyped(value) {
      const array = Array(Math.max(-1, ...members.map(([, , key]) => key)) + 1).fill(null);
      for (const [name, { untyped }, key] of members) array[key] = untyped(value[name]);
      return array;
    },
  };
}

function keyedOf(name: string, members: [string, Sample][]): Sample {
  return {
    codec: c.keyed(name, Object.fromEntries(members.map(([name, { codec }]) => [name, c.slot(`_${name}`, codec)]))),
    values: recordValues(members),
    untyped: (value) => Object.fromEntries(members.map(([name, { untyped }]) => [`_${name}`, untyped(value[name])])),
  };
}

function unionOf(name: string, arms: [string, Sample, number][]): Sample {
  return {
    codec: c.union(name, Object.fromEntries(arms.map(([kind, { codec }, key]) => [kind, c.arm(key, codec)]))),
    values: fc.oneof(...arms.map(([kind, { values }]) => values.map((value) => ({ kind, ...value })))),
    untyped(value) {
      const [, { untyped }, key] = arms.find(([kind]) => kind === value.kind)!;
      return [key, untyped(value)];
    },
  };
}

function numbered(samples: fc.Arbitrary<Sample>, keys: fc.Arbitrary<number>, minLength = 0) {
  const comparator = (a: unknown[], b: unknown[]) => a[0] === b[0] || a[2] === b[2];
  return fc.uniqueArray(fc.tuple(names, samples, keys), { minLength, maxLength: 4, comparator });
}

function samples(depth: number): fc.Arbitrary<Sample> {
  const leaves = fc.constantFrom(...LEAVES);
  if (depth === 0) return leaves;
  const inner = samples(depth - 1);
  const maxLength = depth === 1 ? 18 : 3;
  const records = fc.oneof(
    fc.tuple(names, numbered(inner, fc.nat(20))).map(([name, members]) => slotsOf(name, members)),
    fc.tuple(names, numbered(inner, fc.nat())).map(([name, members]) => keyedOf(name, members.map(([a, b]) => [a, b]))),
  );
  return fc.oneof(
    leaves,
    records,
    fc.tuple(names, numbered(records, fc.integer(), 1)).map(([name, arms]) => unionOf(name, arms)),
    inner.map(({ codec, values, untyped }) =>
      codec.shape.kind === "ref"
        ? { codec, values, untyped }
        : leaf(c.nullable(c.lazy(() => codec)), fc.option(values), (value) => value === null ? null : untyped(value))
    ),
    inner.map((item) =>
      leaf(c.list(item.codec), fc.array(item.values, { maxLength, size: "max" }), (list) => list.map(item.untyped))
    ),
    fc.constantFrom(...KEYS).map((item) =>
      leaf(c.set(item.codec), fc.array(item.values).map((list) => new Set(list)), (set) => [...set])
    ),
    fc.tuple(fc.constantFrom(...KEYS), inner).map(([key, item]) =>
      leaf(
        c.map(key.codec, item.codec),
        fc.array(fc.tuple(key.values, item.values), { maxLength, size: "max" }).map((entries) => new Map(entries)),
        (map) => Object.fromEntries([...map].map(([key, value]) => [key, item.untyped(value)])),
      )
    ),
    fc.array(inner, { maxLength: 3 }).map((items) =>
      leaf(
        c.tuple(...items.map(({ codec }) => codec)),
        fc.tuple(...items.map(({ values }) => values)),
        (tuple) => items.map(({ untyped }, index) => untyped(tuple[index])),
      )
    ),
  );
}

/** A random codec with one of its values. */
export const codecsWithValues = samples(3).chain((sample) => sample.values.map((value) => ({ ...sample, value })));
