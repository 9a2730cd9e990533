// What the page and the server both declare.
import { c, defineDocument, defineMessage, defineService } from "../../mesh/client/mod.ts";

const Wallet = c.slots("Wallet", { gold: c.slot(0, c.int32), owner: c.slot(1, c.string) });

export const Purse = defineDocument("game.purse", Wallet, { csharp: true });
export const Bank = defineService("bank", { earn: { kind: "command", input: c.int32, output: c.int32 } });
export const Chat = defineMessage("game.chat", c.string);
export const Position = defineMessage(
  "game.position",
  c.slots("Position", { id: c.slot(0, c.int32), x: c.slot(1, c.float32) }),
  {
    delivery: "latest",
    key: ({ id }) => id,
  },
);
