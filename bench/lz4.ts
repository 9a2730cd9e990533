/** LZ4 beside `lz4js`. Both sides turn bytes into a block and back, into a buffer of their own. */

import { readFileSync } from "node:fs";
import lz4js from "lz4js";
import { c, type Extension } from "../cache/codec/mod.ts";
import { sink } from "./contenders.ts";
import { interleave, median, ratioText } from "./timing.ts";
import { gameItems, mixedRecords, smallMessages, type Workload } from "./workloads.ts";

const Packed = c.lz4(c.bytes, "block");
const table = new Uint32Array(1 << 16);

function compressWithPeer(plain: Uint8Array): Uint8Array {
  const block = new Uint8Array(lz4js.compressBound(plain.length));
  return block.subarray(0, lz4js.compressBlock(plain, block, 0, plain.length, table.fill(0)));
}

function expandWithPeer(block: Uint8Array, length: number): Uint8Array {
  const plain = new Uint8Array(length);
  lz4js.decompressBlock(block, plain, 0, block.length, 0);
  return plain;
}

/** Prints a table for each workload's payloads, joined and cut into pieces of a small and a large size. */
function printLz4Table(workloads: Workload[]): void {
  const rows: Record<string, unknown> = {};
  for (const { name, payloads } of workloads) {
    const all = Uint8Array.from(payloads.flatMap((payload) => [...payload])).subarray(0, 1 << 19);
    for (const size of [1 << 13, all.length]) {
      const pieces = Array.from(
        { length: all.length / size },
        (_, index) => all.slice(index * size, (index + 1) * size),
      );
      const packed = pieces.map(Packed.encode);
      const blocks = packed.map((bytes) => (c.any.decode(bytes).value as Extension).data.subarray(5));
      const lengths = pieces.map((piece) => c.bytes.encode(piece).length);
      const total = (list: Uint8Array[]): number => list.reduce((sum, { length }) => sum + length, 0);
      const jobs = {
        compress: [() => sink.last = pieces.map(Packed.encode), () => sink.last = pieces.map(compressWithPeer)],
        expand: [
          () => sink.last = packed.map(Packed.decode),
          () => sink.last = blocks.map((block, index) => expandWithPeer(block, lengths[index])),
        ],
      };
      for (const [direction, pair] of Object.entries(jobs)) {
        const [ours, theirs] = interleave(pair, 11, 20);
        rows[`${name}, ${size >> 10} KiB: ${direction}`] = {
          "Cultwire": Math.round(total(pieces) / median(ours) / 1000),
          "lz4js": Math.round(total(pieces) / median(theirs) / 1000),
          "× lz4js": ratioText(theirs, ours),
          "size / lz4js's": (total(blocks) / total(pieces.map(compressWithPeer))).toFixed(2),
        };
      }
    }
  }
  console.log(`LZ4 on ${navigator.userAgent}, in MB/s of plain bytes`);
  console.table(rows);
}

const corpus = readFileSync(new URL("../vectors/csharp/game-items.msgpack", import.meta.url));
printLz4Table([gameItems(corpus), smallMessages(), mixedRecords()]);
