/** The one service that the benchmark calls, declared for Cultwire and for Connect. */

import { create, createFileRegistry } from "@bufbuild/protobuf";
import {
  FieldDescriptorProto_Label,
  FieldDescriptorProto_Type,
  FileDescriptorProtoSchema,
} from "@bufbuild/protobuf/wkt";
import { c, defineService } from "../mod.ts";

const Book = c.keyed("Book", {
  id: c.slot("id", c.string),
  title: c.slot("title", c.string),
  stock: c.slot("stock", c.int32),
  price: c.slot("price", c.float64),
  tags: c.slot("tags", c.list(c.string)),
});
const input = c.keyed("Search", { count: c.slot("count", c.int32) });
const output = c.keyed("Books", { books: c.slot("books", c.list(Book)) });

export const Shop = defineService("shop", {
  find: { kind: "query", input, output },
  buy: { kind: "command", input, output },
});

const BOOKS = Array.from({ length: 100 }, (_, index) => ({
  id: `book-${index}`,
  title: `A history of the salt road, volume ${index}`,
  stock: index * 37,
  price: 9.99 + index,
  tags: ["history", "travel"],
}));

/** The work that every contender's handler does. */
export function find({ count }: { count: number }): { books: typeof BOOKS } {
  return { books: BOOKS.slice(0, count) };
}

const { STRING, INT32, DOUBLE, MESSAGE } = FieldDescriptorProto_Type;
const { OPTIONAL, REPEATED } = FieldDescriptorProto_Label;

function message(name: string, ...fields: [name: string, type: number, label?: number, typeName?: string][]) {
  const field = fields.map(([name, type, label = OPTIONAL, typeName], index) => (
    { name, jsonName: name, number: index + 1, type, label, typeName }
  ));
  return { name, field };
}

const file = create(FileDescriptorProtoSchema, {
  name: "shop.proto",
  syntax: "proto3",
  messageType: [
    message("Book", ["id", STRING], ["title", STRING], ["stock", INT32], ["price", DOUBLE], ["tags", STRING, REPEATED]),
    message("Search", ["count", INT32]),
    message("Books", ["books", MESSAGE, REPEATED, ".Book"]),
  ],
  service: [{ name: "Shop", method: [{ name: "Find", inputType: ".Search", outputType: ".Books" }] }],
});

/** What protoc would generate. */
export const ConnectShop = createFileRegistry(file, () => undefined).getService("Shop")!;
