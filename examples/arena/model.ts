// Generated from C# by `cultwire generate`. Do not edit it: change the C#, and generate it again.
// deno-fmt-ignore-file

import { c, type Codec } from "@cultwire/core/codec";
import { defineDocument, type DocumentType } from "@cultwire/core/client";

/** C#'s `Arena.Account`. */
export interface Account {
  salt: string;
  hash: string;
}
export const Account: Codec<Account> = c.slots("Account", {
  salt: c.slot(0, c.string, { default: "" }),
  hash: c.slot(1, c.string, { default: "" }),
});

/** C#'s `Arena.Player`. */
export interface Player {
  gold: number;
  gems: number;
  price: number;
}
export const Player: Codec<Player> = c.slots("Player", {
  gold: c.slot(0, c.int32, { default: 0 }),
  gems: c.slot(1, c.int32, { default: 0 }),
  price: c.slot(2, c.int32, { default: 0 }),
});

/** C#'s `Arena.Position`. */
export interface Position {
  name: string;
  x: number;
  y: number;
}
export const Position: Codec<Position> = c.slots("Position", {
  name: c.slot(0, c.string, { default: "" }),
  x: c.slot(1, c.float32, { default: 0 }),
  y: c.slot(2, c.float32, { default: 0 }),
});

/** C#'s `Arena.Purchase`. */
export interface Purchase {
  seller: string;
  price: number;
}
export const Purchase: Codec<Purchase> = c.slots("Purchase", {
  seller: c.slot(0, c.string, { default: "" }),
  price: c.slot(1, c.int32, { default: 0 }),
});

/** C#'s `Arena.Steering`. */
export interface Steering {
  x: number;
  y: number;
}
export const Steering: Codec<Steering> = c.slots("Steering", {
  x: c.slot(0, c.int8, { default: 0 }),
  y: c.slot(1, c.int8, { default: 0 }),
});

/** The `[CultDocument]` of {@linkcode Account}. */
export const AccountDocument: DocumentType<Account> = defineDocument("arena.account", Account, {
  version: "arena.account.v1",
  csharp: {
    salt: { type: "System.String" },
    hash: { type: "System.String" },
  },
});

/** The `[CultDocument]` of {@linkcode Player}. */
export const PlayerDocument: DocumentType<Player> = defineDocument("arena.player", Player, {
  version: "arena.player.v1",
  indexes: { gold: "gold" },
  csharp: {
    gold: { type: "System.Int32" },
    gems: { type: "System.Int32" },
    price: { type: "System.Int32" },
  },
});
