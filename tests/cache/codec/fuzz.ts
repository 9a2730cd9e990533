/** `deno task fuzz [COUNT] [SEED]`: damaged payloads must give a value or a CodecError, quickly and in flat memory. */

import process from "node:process";
import * as fc from "fast-check";
import type { Decoder } from "../../../cache/codec/mod.ts";
import { c, CodecError } from "../../../mod.ts";
import { bind } from "../../support/csharp_types.ts";
import { fromHex, readVector, toHex } from "../../support/files.ts";
import { GameItem, readCorpus } from "../../support/game_item.ts";
import { mutations } from "../../support/mutations.ts";
import { codecsWithValues } from "../../support/random_codecs.ts";

const [count = 1_000_000, seed = 1] = process.argv.slice(2).map(Number);
const PER_SAMPLE = 100;

const samples: { codec: Decoder; bytes: Uint8Array }[] = [
  ...readVector("csharp/cases.json").filter(({ hex }: { hex: string }) => hex.length < 20_000)
    .map(({ type, hex }: Record<string, string>) => ({ codec: bind(type).codec, bytes: fromHex(hex) })),
  ...readCorpus("game-items").slice(0, 500).map((bytes) => ({ codec: GameItem, bytes })),
  ...readCorpus("game-items").slice(0, 500).map((plain, index) => {
    const codec = c.lz4(GameItem, index % 2 ? "block" : "blockArray");
    return { codec, bytes: codec.encode(GameItem.decode(plain).value) };
  }),
  ...readVector("csharp/formats.json").filter(({ plainHex }: { plainHex?: string }) => plainHex)
    .map(({ hex }: { hex: string }) => ({ codec: c.lz4(c.any), bytes: fromHex(hex) })),
  ...(await fc.sample(codecsWithValues, { seed, numRuns: 1000 })).map(({ codec, value }) => ({
    codec,
    bytes: codec.encode(value),
  })),
];

const outcomes: Record<string, number> = {};
let slowestMs = 0;
let peakBytes = 0;
for (let round = 0; round * PER_SAMPLE < count; round++) {
  const { codec, bytes } = samples[round % samples.length];
  for (const input of await fc.sample(mutations([bytes]), { seed: seed + round, numRuns: PER_SAMPLE })) {
    for (const decoder of [codec, c.any]) {
      const start = performance.now();
      let outcome = "value";
      try {
        decoder.decode(input);
      } catch (cause) {
        if (!(cause instanceof CodecError)) {
          throw new Error(`${decoder.shape.name} failed on ${toHex(input)}`, { cause });
        }
        outcome = cause.code;
      }
      slowestMs = Math.max(slowestMs, performance.now() - start);
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    }
  }
  peakBytes = Math.max(peakBytes, process.memoryUsage.rss());
}
console.log(`${navigator.userAgent}: ${count} payloads, each read typed and as c.any`, outcomes);
console.log(`slowest decode ${slowestMs.toFixed(1)} ms, peak memory ${Math.round(peakBytes / 2 ** 20)} MiB`);
