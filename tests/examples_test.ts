/** The shop has its own test, with the operations, and the arena with the browser's. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { c, DateTime, defineDocument, openCache, readStore } from "../mod.ts";
import { projectPath, runtimeCommand, temporaryFolder, toHex } from "./support/files.ts";
import { GameItem, readCorpus } from "./support/game_item.ts";

function run(example: string, ...args: string[]) {
  return execFileSync(...runtimeCommand(projectPath(`examples/${example}`), ...args), { encoding: "utf8" });
}

test(
  "the save file example edits what it can read whole, and keeps the rest byte for byte",
  { timeout: 30_000 },
  async () => {
    using folder = temporaryFolder();
    assert.equal(run("save_file.ts", folder.file()), "Ada has 100 gold\n");
    const { catalog: [entry], records: [hero] } = await readStore(folder.file());
    assert.deepEqual(entry.members.map(({ memberName, typeName }) => `${typeName} ${memberName}`), [
      "System.String Name",
      "System.Int64 Gold",
      "System.Single Health",
      "System.DateTime SavedAt",
    ]);
    assert.match(toHex(hero.payload), /^94a341646164ca3f800000d[67]ff/);

    const slots = [c.string, c.int64, c.float32, c.dateTime, c.int32] as const;
    const NewerHero = defineDocument("game.hero", c.tuple(...slots), { schemaId: entry.schemaId });
    const Item = defineDocument("game.item", GameItem);
    await using game = await openCache(folder.file(), { documents: [NewerHero, Item] });
    await game.put(NewerHero, "hero/2", ["Bo", 5n, 1, DateTime.from(new Date(0)), 7]);
    await game.putRaw(Item, "item/1", readCorpus("game-items")[0]);
    const others = () => game.rawRecords(undefined, ["hero/2", "item/1"]);
    const before = others();
    assert.equal(
      run("save_file.ts", folder.file()),
      "Ada has 200 gold\nhero/2 is left alone: a newer build of the game saved it\n",
    );
    await game.refresh();
    assert.deepEqual(others(), before);
  },
);
