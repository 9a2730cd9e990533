/** The values that the codec is timed on. All but the game items come from a seeded generator. */

import { Buffer } from "node:buffer";
import { c, type Codec, DateTime } from "../cache/mod.ts";
import { declareGameItem, GameItem } from "../tests/support/game_item.ts";

/** Payloads of one type. */
export interface Workload {
  readonly name: string;
  readonly codec: Codec<unknown>;
  readonly payloads: Uint8Array[];
  /** Whether it has dates and 64-bit integers. */
  readonly needsExactness?: boolean;
}

let state = 1;
function random(below: number): number {
  state = Math.imul(state, 1664525) + 1013904223 >>> 0;
  return Math.floor(state / 2 ** 32 * below);
}

const ASCII_WORDS = "the of harbour lantern quartermaster and north signal a reply winter ledger to".split(" ");
const WORLD_WORDS = [...ASCII_WORDS, "größe", "déjà", "город", "港口", "🙂"];

/** Prose of about this length. One text in five is not ASCII. */
function prose(length: number): string {
  const words = random(5) === 0 ? WORLD_WORDS : ASCII_WORDS;
  let text = "";
  while (text.length < length) text += `${words[random(words.length)]} `;
  return text;
}

function workload<T>(name: string, codec: Codec<T>, count: number, make: () => T): Workload {
  return { name, codec: codec as Codec<unknown>, payloads: Array.from({ length: count }, () => codec.encode(make())) };
}

const { float32, int32, list, slot, slots, string } = c;
const Vector = slots("Vector", { x: slot(0, float32), y: slot(1, float32), z: slot(2, float32) });
const vector = (): { x: number; y: number; z: number } => ({
  x: random(1e6) / 7,
  y: random(1e4) / 7,
  z: random(1e6) / 7,
});

/** The 2,036 items that C# wrote. */
export function gameItems(corpus: Uint8Array): Workload {
  return { name: "game items", codec: GameItem as Codec<unknown>, payloads: list(c.bytes).decode(corpus).value };
}

/** The game items seven times over, as one value. */
export function largeDocument({ payloads }: Workload): Workload {
  const count = payloads.length * 7;
  const document = Buffer.concat([Uint8Array.of(0xdc, count >> 8, count), ...Array(7).fill(payloads).flat()]);
  return { name: "one 10 MB document", codec: list(declareGameItem()) as Codec<unknown>, payloads: [document] };
}

/** Movement updates of about 30 bytes. */
export function smallMessages(): Workload {
  const Move = slots("Move", {
    entity: slot(0, c.uint32),
    tick: slot(1, int32),
    position: slot(2, Vector),
    action: slot(3, string),
    grounded: slot(4, c.bool),
  });
  return workload("30-byte messages", Move, 20_000, () => ({
    entity: random(5000),
    tick: random(60_000),
    position: vector(),
    action: ["idle", "walk", "sprint", "jump"][random(4)],
    grounded: random(2) === 0,
  }));
}

/** Posts with long strings, 64-bit integers and dates. */
export function mixedRecords(): Workload {
  const Post = slots("Post", {
    id: slot(0, c.uint64),
    author: slot(1, c.int64),
    created: slot(2, c.dateTime),
    edits: slot(3, list(c.dateTime)),
    title: slot(4, string),
    body: slot(5, string),
    readers: slot(6, list(c.int64)),
  });
  const id = (): bigint => BigInt(random(2 ** 31)) << 32n | BigInt(random(2 ** 32));
  const time = (): DateTime => new DateTime(1.7e9 + random(1e8), random(1e7) * 100);
  const posts = workload("strings, int64s, dates", Post, 2000, () => ({
    id: id(),
    author: id(),
    created: time(),
    edits: Array.from({ length: random(6) }, time),
    title: prose(30 + random(60)),
    body: prose(200 + random(1500)),
    readers: Array.from({ length: random(12) }, id),
  }));
  return { ...posts, needsExactness: true };
}

/** Nothing but strings of 0.5 to 8 KB. */
export function longStrings(): Workload {
  return workload("long strings", list(string), 200, () => Array.from({ length: 4 }, () => prose(500 + random(7500))));
}

/** Records of about 24 tiny objects each: the worst case for a check that runs once per object. */
export function tinyObjects(): Workload {
  const Point = slots("Point", { x: slot(0, int32), y: slot(1, int32) });
  const Segment = slots("Segment", { from: slot(0, Point), to: slot(1, Point) });
  const Path = slots("Path", { id: slot(0, int32), segments: slot(1, list(Segment)) });
  const point = (): { x: number; y: number } => ({ x: random(120), y: random(120) });
  return workload("120,000 records of tiny objects", Path, 120_000, () => ({
    id: random(1e6),
    segments: Array.from({ length: 6 + random(4) }, () => ({ from: point(), to: point() })),
  }));
}
