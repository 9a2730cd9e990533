// What the server, the page and the bot share.
import { c, defineMessage, defineService } from "@cultwire/core/client";
import { Player, Position, Purchase, Steering } from "./model.ts";

export const FIELD = { width: 640, height: 400 };
export const TICK_MS = 1000 / 30;

export const Steer = defineMessage("arena.steer", Steering, { delivery: "latest" });
export const Moved = defineMessage("arena.moved", Position, { delivery: "latest", key: ({ name }) => name });

const Nothing = c.keyed("Nothing", {});

export const Market = defineService("market", {
  offer: { kind: "command", input: c.uint16, output: Player, throws: { NoGems: Nothing } },
  buy: { kind: "command", input: Purchase, output: Player, throws: { NotForSale: Nothing, TooPoor: Nothing } },
});
