/** The records that the mesh benchmark serves. */

import { c, defineDocument, type Infer } from "../mod.ts";
import { GameItem } from "../tests/support/game_item.ts";

const PlayerState = c.slots("Player", {
  name: c.slot(0, c.string),
  guild: c.slot(1, c.string),
  level: c.slot(2, c.int32),
  score: c.slot(3, c.float64),
  position: c.slot(4, c.list(c.float32)),
  online: c.slot(5, c.bool),
});

/** A record of about 60 bytes. */
export const Player = defineDocument("bench.player", PlayerState);

/** The same record as one type for each transport. */
export const FOLLOWED = [0, 1, 2].map((index) => defineDocument(`bench.player${index}`, PlayerState));

/** A record of about 700 bytes, written by C#. */
export const Item = defineDocument("bench.item", GameItem);

/** The same indexed type at two sizes. */
export const RANKINGS = [10_000, 100_000].map((count) => ({
  count,
  document: defineDocument(`bench.ranking${count}`, PlayerState, { indexes: { guild: "guild", level: "level" } }),
}));

/** How many players there are. */
export const PLAYERS = 2000;

/** Enough items for a snapshot of 12 MB. */
export const ITEMS = 14_500;

/** The player with this number. A tenth of them share each guild, and a hundred each level. */
export function player(number: number): Infer<typeof PlayerState> {
  return {
    name: `Player ${number}`,
    guild: `guild ${number % 10}`,
    level: Math.floor(number / 100),
    score: number * 1.37,
    position: [Math.sin(number), Math.cos(number), number % 97].map((axis) => Math.fround(axis * 100)),
    online: number % 3 === 0,
  };
}
