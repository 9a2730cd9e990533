// Serves the shop to this machine, over HTTP and RUDP. The arguments are the HTTP port and a store file.
import process from "node:process";
import {
  CommandAnswer,
  defineDocument,
  durable,
  implementService,
  memoryStore,
  openCache,
  OperationError,
  serve,
} from "@cultwire/core";
import { Book, Shop } from "./shop.ts";

const Books = defineDocument("shop.book", Book);
const cache = await openCache(process.argv[3] ?? memoryStore(), { documents: [Books, CommandAnswer] });
await cache.update(Books, "b1", (book) => book ?? { title: "The Salt Road", stock: 3 });

function found<T>(book: T | undefined): T {
  if (book === undefined) throw new OperationError("not_found", "There is no such book");
  return book;
}

const shop = implementService(Shop, {
  book: ({ bookId }) => found(cache.get(Books, bookId)),
  // The sale and its receipt are one commit, so a repeat gets that receipt from any server on the same store.
  buy: durable(cache, ({ bookId, qty }, batch, { error }) => {
    const { title, stock } = found(batch.get(Books, bookId));
    if (qty > stock) throw error("OutOfStock", { bookId, available: stock }, `Only ${stock} left`);
    batch.put(Books, bookId, { title, stock: stock - qty });
    return { bookId, left: stock - qty };
  }),
});

declare const Bun: { serve(options: object): { port: number } };
const address = { hostname: "127.0.0.1", port: Number(process.argv[2] ?? 8080) };
const fetch = shop.httpHandler({ public: true });
const { port } = "Deno" in globalThis
  ? Deno.serve({ ...address, onListen() {} }, fetch).addr
  : Bun.serve({ ...address, fetch });
const server = await serve(cache, { services: [shop] });
console.log(`http://127.0.0.1:${port} ${server.urls[0]}`);
