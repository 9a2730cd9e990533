import * as fc from "fast-check";

/** Tags that start a length, a container or nothing at all, which find more than random bytes do. */
const TELLING_BYTES = [
  0x80,
  0x8f,
  0x90,
  0x9f,
  0xbf,
  0xc0,
  0xc1,
  0xc6,
  0xc7,
  0xc9,
  0xcb,
  0xcf,
  0xd3,
  0xd7,
  0xdb,
  0xdd,
  0xdf,
  0xff,
];

/** One of the samples with up to four bytes replaced, inserted or removed, or with its end cut off. */
export function mutations(samples: Uint8Array[]) {
  const edit = fc.record({
    action: fc.constantFrom("replace", "insert", "remove", "cut"),
    at: fc.noBias(fc.nat()),
    byte: fc.oneof(fc.nat(255), fc.constantFrom(...TELLING_BYTES)),
  });
  return fc.tuple(fc.nat(samples.length - 1), fc.array(edit, { minLength: 1, maxLength: 4 })).map(([sample, edits]) => {
    const bytes = [...samples[sample]];
    for (const { action, at, byte } of edits) {
      const removed = action === "cut" ? Infinity : action === "insert" ? 0 : 1;
      bytes.splice(at % (bytes.length + 1), removed, ...action === "replace" || action === "insert" ? [byte] : []);
    }
    return new Uint8Array(bytes);
  });
}
