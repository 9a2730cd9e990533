/** Tells a message by its first bytes, which makes no string. Every known writer puts `schemaVersion` first. */

import type { Codec } from "../cache/codec/create.ts";
import { encodeString } from "../cache/codec/writer.ts";
import { type CultNetMessage, MESSAGE_CODECS } from "./messages/union.ts";

const KEY = encodeString("schemaVersion");
/** Where the version's string header is, after a small map's header and the key. */
const HEADER_AT = 1 + KEY.length;

/** The codecs by the length of their version, each with the bytes that follow its map header. */
const byLength: { opening: Uint8Array; codec: Codec<CultNetMessage> }[][] = [];
for (const [version, codec] of MESSAGE_CODECS) {
  (byLength[version.length] ??= []).push({ opening: Uint8Array.of(...KEY, ...encodeString(version)), codec });
}

/** The codec of a frame that opens in the usual way with a known version. */
export function codecByOpening(frame: Uint8Array): Codec<CultNetMessage> | undefined {
  if (!(frame instanceof Uint8Array)) return undefined;
  const candidates = byLength[frame[HEADER_AT] === 0xd9 ? frame[HEADER_AT + 1] : frame[HEADER_AT] & 31];
  if (!candidates) return undefined;
  for (const { opening, codec } of candidates) {
    let left = opening.length;
    while (left > 0 && frame[left] === opening[left - 1]) left--;
    if (left === 0) return codec;
  }
}
