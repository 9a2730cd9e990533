// Buys two copies from the shop. The one argument is either URL that the server printed.
import process from "node:process";
import { dial, operationClient } from "@cultwire/core";
import { Shop } from "./shop.ts";

const url = process.argv[2] ?? "http://127.0.0.1:8080";
await using mesh = url.startsWith("http") ? undefined : await dial(url);
const client = operationClient(mesh ?? url);

const { title } = await client.call(Shop.book, { bookId: "b1" });
const { data, error } = await client.attempt(Shop.buy, { bookId: "b1", qty: 2 });
if (!error) console.log(`Bought 2 of ${title}; ${data.left} left`);
else if (error.type === "OutOfStock") console.log(`Out of stock: ${error.data.available} available`);
else throw error;
