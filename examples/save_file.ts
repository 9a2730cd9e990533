/**
 * Edits a save file that a C# game shares. Run it with the file's path.
 *
 * ```csharp
 * [CultDocument("game.hero", "game.hero.v1"), MessagePackObject]
 * public class Hero {
 *   [Key(0)] public string Name;
 *   [Key(1)] public long Gold;
 *   [Key(2)] public float Health;
 *   [Key(3)] public DateTime SavedAt;
 * }
 * ```
 */

import process from "node:process";
import { c, CacheError, DateTime, defineDocument, openCache } from "@cultwire/core/cache";

const Hero = defineDocument(
  "game.hero",
  c.slots("Hero", {
    name: c.slot(0, c.string),
    gold: c.slot(1, c.int64),
    health: c.slot(2, c.float32),
    savedAt: c.slot(3, c.dateTime),
  }),
  { csharp: true }, // C#'s schema id and catalog entry, so that the game takes the records for its own
);

await using save = await openCache(process.argv[2] ?? "save.cc", { documents: [Hero] });
const savedAt = DateTime.from(new Date());
if (save.records(Hero).length === 0) await save.put(Hero, "hero/1", { name: "Ada", gold: 0n, health: 1, savedAt });

for (const { key } of save.records(Hero)) {
  try {
    // The edit is made under the lock that the game takes too. Records of other types stay byte for byte.
    const { name, gold } = await save.update(Hero, key, (hero) => ({ ...hero!, gold: hero!.gold + 100n, savedAt }));
    console.log(`${name} has ${gold} gold`);
  } catch (error) {
    if (!(error instanceof CacheError && error.code === "read_only")) throw error;
    console.log(`${key} is left alone: a newer build of the game saved it`);
  }
}
