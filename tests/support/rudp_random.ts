import { seededRandom } from "../../transport/rudp/seeded_random.ts";

/** Bytes that differ with `seed` and with position, so that a misplaced fragment shows. */
export function patternedBytes(length: number, seed: number = 0): Uint8Array {
  const random = seededRandom(seed);
  return new Uint8Array(length).map(() => random() * 256);
}
