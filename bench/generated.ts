/** Times the codec that is generated from GameItem.cs beside the same type declared by hand. */

import assert from "node:assert/strict";
import type { Codec } from "../mod.ts";
import { fromFolder, load } from "../tests/cli/generate/support.ts";
import { projectPath } from "../tests/support/files.ts";
import { GameItem, readCorpus } from "../tests/support/game_item.ts";
import { interleave, ratioText } from "./timing.ts";

const payloads = readCorpus("game-items");
const generated = (await load(fromFolder(projectPath("bench/GameItem.cs")))).GameItem;
const codecs: Codec<unknown>[] = [GameItem, generated];

function compare(direction: string, jobs: (() => void)[]): void {
  const [byHand, fromCSharp] = interleave(jobs, 31, 40);
  console.log(`${navigator.userAgent}, ${direction}: generated is ${ratioText(byHand, fromCSharp)} times as fast`);
}

// Decoding goes first. Once many values of one reader have been kept, V8 allocates its later ones in the old space.
compare("decode", codecs.map((codec) => () => payloads.forEach((payload) => codec.decode(payload))));
compare(
  "encode",
  codecs.map((codec) => {
    // A copy lies in memory in the same way for both.
    const values = structuredClone(payloads.map((payload) => codec.decode(payload).value));
    values.forEach((value, at) => assert.equal(codec.encode(value).toHex(), payloads[at].toHex()));
    return () => values.forEach((value) => codec.encode(value));
  }),
);
