/** The stores that are timed: C#'s game items over and over, each with a key, an id and a stamp of its own. */

import { defineDocument, type DocumentType, type Infer, openCache } from "../cache/mod.ts";
import { GameItem, readCorpus } from "../tests/support/game_item.ts";

/** The game item as a document. */
export const Item: DocumentType<Infer<typeof GameItem>> = defineDocument("game.item", GameItem, {
  indexes: { id: "id" },
});

/** The types of the stores. */
export const documents = [Item];

/** The same document for cultcache-py, which leaves nested records as bare lists. */
export const PYTHON_ITEM = `define_database_entry_type("game.item", [${
  Object.entries(GameItem.members).map(([name, { key }]) => `("${name}", ${key})`)
}])`;

/** Thirty-two hex digits in no order, like the keys that C# mints. */
export function keyOf(index: number): string {
  const word = (odd: number): string => (Math.imul(index + 1, odd) >>> 0).toString(16).padStart(8, "0");
  return word(0x9e3779b1) + word(0x85ebca6b) + word(0xc2b2ae35) + word(0x27d4eb2f);
}

/** Writes a store of `count` items. */
export async function fillStore(path: string, count: number): Promise<void> {
  const items = readCorpus("game-items").map((payload) => GameItem.decode(payload).value);
  await using cache = await openCache(path, { documents });
  await cache.replicate(Array.from({ length: count }, (_, index) => {
    const key = keyOf(index);
    const item = items[index % items.length];
    const payload = GameItem.encode({ ...item, id: key.slice(0, 8) + item.id.slice(8) });
    const storedAt = new Date(1.8e12 + index * 1013).toISOString().replace("Z", "0000+00:00");
    return { document: Item, key, record: { payload, storedAt } };
  }));
}
