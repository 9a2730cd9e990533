import assert from "node:assert/strict";
import { test } from "node:test";
import type { ProtocolCode } from "../../../error/mod.ts";
import {
  type AnyValue,
  c,
  type Codec,
  type DateTime,
  defineService,
  type ErrorOf,
  type Handlers,
  type OperationClient,
  type OutputOf,
  partial,
} from "../../../mod.ts";
import { Count, startService } from "../../support/operations.ts";

type Equal<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const same = <A, B>(..._: Equal<A, B> extends true ? [] : [never]) => {};

interface Tree {
  children: Tree[];
}
const Tree: Codec<Tree> = c.keyed("Tree", { children: c.slot("children", c.list(c.lazy(() => Tree))) });
const Page = c.keyed("Page", {
  note: c.slot("note", c.nullable(c.string)),
  prices: c.slot("prices", c.list(partial(c.int32))),
  pair: c.slot("pair", c.tuple(c.dateTime, partial(Count))),
  extra: c.slot("extra", c.any),
});
const Shop = defineService("shop", {
  buy: { kind: "command", input: Count, output: Count, throws: { OutOfStock: Count, Closed: c.string } },
  edit: { kind: "command", input: Count, output: Count, conditional: true },
  page: { kind: "query", output: Page },
  tree: { kind: "query", input: Tree, output: Tree },
  watch: { kind: "stream", output: Count },
});

same<OutputOf<typeof Shop.page>, {
  note: string | null;
  prices: (number | null)[];
  pair: [DateTime, { n: number } | null];
  extra: AnyValue;
}>();
same<ErrorOf<typeof Shop.buy>["type"], "OutOfStock" | "Closed" | undefined>();
same<ErrorOf<typeof Shop.edit>["type"], "VersionConflict" | undefined>();
same<ErrorOf<typeof Shop.page>["code"], ProtocolCode>();

const _handlers: Handlers<typeof Shop> = {
  buy(_, { error, ifVersion }) {
    same<typeof ifVersion, undefined>();
    // @ts-expect-error The error is not declared.
    error("Stolen", { n: 1 });
    // @ts-expect-error The data is another error's.
    throw error("OutOfStock", "shut");
  },
  // @ts-expect-error It must give its output.
  edit() {},
  // @ts-expect-error Only a partial field may be a function.
  page: () => ({ note: () => "", prices: [() => 1], pair: [null as never, null], extra: 1 }),
  tree(tree, { error }) {
    // @ts-expect-error It declares no errors.
    error("OutOfStock", { n: 1 });
    return tree;
  },
  // @ts-expect-error A stream gives an iterable.
  watch: () => ({ n: 1 }),
};

async function _calls({ call, attempt, batch, stream }: OperationClient) {
  // @ts-expect-error The input does not fit.
  await call(Shop.buy, { n: "1" });
  // @ts-expect-error It is not conditional.
  await call(Shop.buy, { n: 1 }, { ifVersion: "v" });
  // @ts-expect-error It is a stream.
  await call(Shop.watch, {});
  // @ts-expect-error It is not a stream.
  stream(Shop.page, {});
  // @ts-expect-error The result is reachable only after checking the error.
  (await attempt(Shop.buy, { n: 1 })).data.n;
  const { error } = await attempt(Shop.edit, { n: 1 }, { ifVersion: null });
  if (error?.type) same<typeof error.data.current, { n: number } | null>();
  const [bought, , tree] = await batch((add) => {
    const [bought, page] = [add(Shop.buy, { n: 1 }), add(Shop.page, {})];
    // @ts-expect-error The reference is to a string.
    add(Shop.buy, { n: page.result.note });
    // @ts-expect-error The reference may be to null.
    add(Shop.buy, { n: page.result.prices[0] });
    // @ts-expect-error There is no such member.
    add(Shop.buy, { n: bought.result.nope });
    const tree = add(Shop.tree, { children: [] });
    return [bought, page, add(Shop.tree, { children: [tree.result.children[0]] })];
  });
  same<typeof bought.data, { n: number } | undefined>();
  same<NonNullable<typeof tree.error>["type"], "DependencyFailed" | undefined>();
}

function explain(error: ErrorOf<typeof Shop.buy>): string {
  switch (error.type) {
    case "OutOfStock":
      return `${error.data.n} left`;
    case "Closed":
      return error.data.toUpperCase();
    case undefined:
      return error.code satisfies ProtocolCode;
    default:
      return error satisfies never;
  }
}

test("a caller narrows an exhaustive union on type", async () => {
  await using shop = await startService({ buy: Shop.buy }, {
    buy({ n }, { error }) {
      throw n > 0 ? error("OutOfStock", { n }) : error("Closed", "shut");
    },
  });
  const outcomes = await Promise.all([1, 0, 0.5].map((n) => shop.http.attempt(Shop.buy, { n })));
  assert.deepEqual(outcomes.map(({ error }) => explain(error!)), ["1 left", "SHUT", "invalid_argument"]);
});
