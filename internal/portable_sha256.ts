/** SHA-256 for the short texts that name a schema. A browser has it only as a promise, and a declaration cannot wait. */

const PRIMES: number[] = [];
for (let number = 2; PRIMES.length < 64; number++) if (PRIMES.every((prime) => number % prime)) PRIMES.push(number);

/** FIPS 180-4 defines its constants as the first 32 bits of the fractions of roots. */
const fraction = (root: number): number => root % 1 * 2 ** 32 | 0;
const INITIAL = PRIMES.slice(0, 8).map((prime) => fraction(Math.sqrt(prime)));
const ROUNDS = PRIMES.map((prime) => fraction(Math.cbrt(prime)));

const turn = (word: number, bits: number): number => word >>> bits | word << 32 - bits;

/** The digest of a text's UTF-8, in lower-case hex. Secrets and large inputs belong with the runtime's own. */
export function portableSha256(text: string): string {
  const bytes = new TextEncoder().encode(text), padded = new Uint8Array(Math.ceil((bytes.length + 9) / 64) * 64);
  const view = new DataView(padded.buffer), words = new Int32Array(64), state = Int32Array.from(INITIAL);
  padded.set(bytes);
  padded[bytes.length] = 0x80;
  view.setBigUint64(padded.length - 8, BigInt(8 * bytes.length));
  for (let block = 0; block < padded.length; block += 64) {
    let [a, b, c, d, e, f, g, h] = state;
    for (let round = 0; round < 64; round++) {
      if (round < 16) words[round] = view.getInt32(block + 4 * round);
      else {
        const far = words[round - 15], near = words[round - 2];
        words[round] = words[round - 16] + (turn(far, 7) ^ turn(far, 18) ^ far >>> 3) + words[round - 7] +
          (turn(near, 17) ^ turn(near, 19) ^ near >>> 10);
      }
      const first = h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + (e & f ^ ~e & g) + ROUNDS[round] + words[round];
      const second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + (a & b ^ a & c ^ b & c);
      [a, b, c, d, e, f, g, h] = [first + second | 0, a, b, c, d + first | 0, e, f, g];
    }
    [a, b, c, d, e, f, g, h].forEach((word, index) => state[index] += word);
  }
  return Array.from(state, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}
