/** `deno bench`: the codec beside msgpackr on the game items, and the cost of the slot guard. */

import corpus from "../vectors/csharp/game-items.msgpack" with { type: "bytes" };
import { contendersFor, peers } from "./contenders.ts";
import { printSlotGuard } from "./slot_guard.ts";
import { gameItems, tinyObjects } from "./workloads.ts";

const items = gameItems(corpus);
printSlotGuard([items, tinyObjects()]);

// A bare `deno bench` has no permissions, and without them msgpackr's main entry fails to load.
const mayLoadAddon = Deno.permissions.querySync({ name: "ffi" }).state === "granted";
const msgpackr = mayLoadAddon ? await import("msgpackr") : await import("msgpackr/pack");
const addonIsOn = "isNativeAccelerationEnabled" in msgpackr && msgpackr.isNativeAccelerationEnabled;
console.log(`msgpackr's native addon is ${addonIsOn ? "on" : "off; `deno bench -A` loads it"}.`);

const contenders = contendersFor(items, peers(msgpackr));
for (const direction of ["decode", "encode"] as const) {
  for (const [index, contender] of contenders.entries()) {
    Deno.bench(
      `${contender.name}, ${contender.job}`,
      { group: `${direction} 2,036 game items`, baseline: index === 0 },
      contender[direction],
    );
  }
}
