// What the shop's server and its clients share.
import { c, defineService } from "@cultwire/core";

const bookId = c.slot("bookId", c.string);

export const Book = c.keyed("Book", { title: c.slot("title", c.string), stock: c.slot("stock", c.uint32) });

export const Shop = defineService("shop", {
  book: {
    kind: "query",
    input: c.keyed("BookId", { bookId }),
    output: Book,
  },
  buy: {
    kind: "command",
    input: c.keyed("Purchase", { bookId, qty: c.slot("qty", c.uint32) }),
    output: c.keyed("Receipt", { bookId, left: c.slot("left", c.uint32) }),
    throws: { OutOfStock: c.keyed("OutOfStock", { bookId, available: c.slot("available", c.uint32) }) },
  },
});
