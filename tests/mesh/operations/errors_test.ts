import assert from "node:assert/strict";
import { test } from "node:test";
import type { ProtocolCode } from "../../../error/mod.ts";
import {
  c,
  createCultNetError,
  CultNetPeerError,
  defineService,
  httpStatusOf,
  implementService,
  operationClient,
  OperationError,
  partial,
  refusals,
  RequestTimeoutError,
  toOperationError,
  toProblemDetails,
  TransportError,
} from "../../../mod.ts";
import { BINDINGS, Count, framesOf, KEY, startService } from "../../support/operations.ts";

const STATUSES: Record<ProtocolCode, number> = {
  canceled: 499,
  unknown: 500,
  invalid_argument: 400,
  deadline_exceeded: 504,
  not_found: 404,
  already_exists: 409,
  permission_denied: 403,
  resource_exhausted: 429,
  failed_precondition: 400,
  aborted: 409,
  out_of_range: 400,
  unimplemented: 501,
  internal: 500,
  unavailable: 503,
  data_loss: 500,
  unauthenticated: 401,
};
const CODES = Object.keys(STATUSES) as ProtocolCode[];
const RETRYABLE = ["unavailable", "deadline_exceeded", "aborted"];

const Stock = c.keyed("Stock", { bookId: c.slot("bookId", c.string), available: c.slot("available", c.int64) });
const throws = { OutOfStock: Stock };
const Line = c.keyed("Line", { id: c.slot("id", c.int32), price: c.slot("price", partial(c.int32)) });
const Cart = c.keyed("Cart", { items: c.slot("items", c.list(Line)), best: c.slot("best", partial(Line)) });
const Api = defineService("api", {
  fail: { kind: "query", input: c.string, throws },
  buy: { kind: "command", throws },
  cart: { kind: "query", output: Cart, throws },
  count: { kind: "query", output: Count },
  watch: { kind: "stream", output: Line, throws },
});

const raise = (thrown: unknown): never => {
  throw thrown;
};
const stock = { bookId: "b1", available: 1n };

function start(fail: (what: string) => unknown = (code) => raise(new OperationError(code as ProtocolCode, "No"))) {
  return startService(Api, {
    fail,
    buy: (_, { error }) => raise(error("OutOfStock", stock, "Only 1 copy left", { path: "items.0" })),
    cart: (_, { error }) => ({
      items: [{ id: 1, price: () => Promise.reject(error("OutOfStock", stock)) }, { id: 2, price: () => 5 }],
      best: () => Promise.resolve({ id: 3, price: () => raise(new Error("secret")) }),
    }),
    count: () => ({ n: "secret" as never }),
    *watch(_, { error }) {
      yield { id: 1, price: 2 };
      yield { id: 2, price: () => raise(new OperationError("unavailable", "Later")) };
      throw error("OutOfStock", stock);
    },
  });
}

for (const binding of BINDINGS) {
  test(`${binding}: each of the sixteen codes arrives, with its default for retryable`, async () => {
    await using api = await start();
    for (const code of CODES) {
      const expected = { code, type: undefined, message: "No", retryable: RETRYABLE.includes(code) };
      await assert.rejects(api[binding].call(Api.fail, code, { retries: 0 }), expected);
    }
    assert.deepEqual(api.logged, []);
  });

  test(`${binding}: the server's hint overrides the default for retryable`, async () => {
    await using api = await start((code) =>
      raise(new OperationError(code as ProtocolCode, "No", { retryable: code === "not_found" }))
    );
    await assert.rejects(api[binding].call(Api.fail, "not_found", { retries: 0 }), { retryable: true });
    await assert.rejects(api[binding].call(Api.fail, "unavailable"), { retryable: false });
  });

  test(`${binding}: a declared error arrives with its type and typed data, and no result`, async () => {
    await using api = await start();
    const { data, error } = await api[binding].attempt(Api.buy, {});
    assert.ok(error instanceof OperationError);
    assert.deepEqual(
      [data, error.code, error.type, error.message, error.data, error.path, error.retryable],
      [undefined, "domain", "OutOfStock", "Only 1 copy left", stock, "items.0", false],
    );
  });

  test(`${binding}: an undeclared error or an unexpected throw is logged, and leaves as a bare internal`, async () => {
    const faults: Record<string, () => unknown> = {
      undeclared: () => raise(new OperationError("domain", "secret", { type: "Closed", data: {} })),
      inherited: () => raise(new OperationError("domain", "secret", { type: "constructor", data: {} })),
      untyped: () => raise(new OperationError("domain", "secret")),
      misfit: () => raise(new OperationError("domain", "secret", { type: "OutOfStock", data: {} })),
      thrown: () => raise(new Error("secret")),
      rejected: () => Promise.reject("secret"),
      nothing: () => raise(undefined),
      passedOn: () => api[binding].call(Api.fail, "denied"),
    };
    await using api = await start((name) =>
      name === "denied" ? raise(new OperationError("permission_denied", "secret")) : faults[name]()
    );
    const bare = { code: "internal", message: "The server failed to handle the call", data: undefined };
    for (const name of Object.keys(faults)) await assert.rejects(api[binding].call(Api.fail, name), bare, name);
    await assert.rejects(api[binding].call(Api.count, {}), bare);
    assert.equal(api.logged.length, 9);
    assert.match(String(api.logged[0]), /"Closed": the operation does not declare it/);
  });

  test(`${binding}: a partial field that fails is null, with its error and path, and the rest is whole`, async () => {
    await using api = await start();
    const outcome = await api[binding].attempt(Api.cart, {});
    assert.ok(!outcome.error);
    assert.deepEqual(outcome.data, {
      items: [{ id: 1, price: null }, { id: 2, price: 5 }],
      best: { id: 3, price: null },
    });
    assert.deepEqual(outcome.errors.map(({ code, path, data }) => [code, path, data]), [
      ["domain", "items.0.price", stock],
      ["internal", "best.price", undefined],
    ]);
    assert.equal(api.logged.length, 1);
  });

  test(`${binding}: a newer server's error is unknown, and its extra members are listed`, async () => {
    await using api = await start();
    const Older = defineService("api", {
      buy: { kind: "command" },
      cart: { kind: "query", output: c.keyed("Cart", { items: Cart.members.items }) },
    });
    const { error } = await api[binding].attempt(Older.buy, {});
    assert.deepEqual([error?.code, error?.type], ["unknown", undefined]);
    assert.equal((error?.cause as { type: string }).type, "OutOfStock");
    const outcome = await api[binding].attempt(Older.cart, {});
    assert.deepEqual(!outcome.error && outcome.unread, ["Cart.best"]);
  });
}

test("the error object has the same members on both bindings", async () => {
  await using api = await start();
  const batch = { ops: [{ id: 1, op: "buy", key: KEY }] };
  const error = {
    code: "domain",
    type: "OutOfStock",
    message: "Only 1 copy left",
    data: { bookId: "b1", available: "1" },
    path: "items.0",
  };
  assert.deepEqual(await framesOf(await api.post("/api", batch)), [{ id: 1, error, fin: true }]);
  assert.deepEqual(await api.sendBatch("api", batch), [{ id: 1, error, fin: true }]);
});

test("a single JSON frame has the status of its code, and a frame stream is always 200", async () => {
  await using api = await start();
  for (const code of CODES) {
    const frame = { id: 1, error: { code, message: "No" }, fin: true };
    const batch = { ops: [{ id: 1, op: "fail", args: code }] };
    for (
      const single of [api.post("/api/fail", `"${code}"`), api.post("/api", batch, { accept: "application/json" })]
    ) {
      const response = await single;
      assert.deepEqual([response.status, await response.json()], [STATUSES[code], frame]);
    }
    const stream = await api.post("/api", batch);
    assert.deepEqual(
      [stream.status, stream.headers.get("content-type"), await framesOf(stream)],
      [200, "application/rayfold-frames+json", [frame]],
    );
  }
  const domain = await api.post("/api/buy", {}, { "idempotency-key": KEY });
  assert.deepEqual([domain.status, (await domain.json()).error.type], [422, "OutOfStock"]);
  assert.equal(httpStatusOf({ code: "failed_precondition", type: "DependencyFailed" }), 400);
});

test("a stream's items may have partial fields, and it may end in a declared error", async () => {
  await using api = await start();
  const outcomes = await Array.fromAsync(api.http.stream(Api.watch, {}));
  assert.deepEqual(
    outcomes.map((outcome) => outcome.error ? outcome.error.data : [outcome.data.price, outcome.errors[0]?.path]),
    [[2, undefined], [null, "price"], stock],
  );
  const response = await api.post("/api/watch", {}, { accept: "application/json" });
  assert.deepEqual([response.status, (await framesOf(response)).map(({ fin }) => fin)], [200, [
    undefined,
    undefined,
    true,
  ]]);
});

test("a batch that fails whole is RFC 9457 Problem Details", async () => {
  await using api = await start();
  const response = await api.post("/api", { ops: [{ id: 1, op: "cart" }, { id: 2, op: "fail", args: 1 }] });
  assert.deepEqual(
    [response.status, response.headers.get("content-type"), response.headers.get("cache-control")],
    [400, "application/problem+json", "no-store"],
  );
  assert.deepEqual(await response.json(), {
    type: "https://eddyboutros.github.io/rayfold/errors/invalid_argument",
    title: "Invalid argument",
    status: 400,
    detail: "ops[1].args: expected string, found number",
    code: "invalid_argument",
  });
  assert.equal(toProblemDetails({ code: "deadline_exceeded", message: "" }).title, "Deadline exceeded");
});

test("a caller that asks for Problem Details gets a declared error as one", async () => {
  await using api = await start();
  const response = await api.post("/api/buy", {}, { "idempotency-key": KEY, accept: "application/problem+json" });
  const { type, title, status, data, path } = await response.json();
  assert.deepEqual([type, title, status, data.bookId, path], [
    "https://eddyboutros.github.io/rayfold/errors/OutOfStock",
    "OutOfStock",
    422,
    "b1",
    "items.0",
  ]);
});

test("refusals and transport failures map to protocol codes, and stay as the cause", () => {
  const refused = (options = {}) => new CultNetPeerError(createCultNetError("No", options));
  const cases: [unknown, ProtocolCode][] = [
    [refused({ refusal: refusals.cursorInvalid() }), "invalid_argument"],
    [refused({ refusal: refusals.cursorStale({ asOf: 1n, current: 2n }) }), "failed_precondition"],
    [refused({ refusal: refusals.unownedSchema({ schemaId: "x" }) }), "not_found"],
    [refused({ refusal: refusals.unsupportedSchemaVersion({ schemaVersion: "x" }) }), "unimplemented"],
    [
      refused({ refusal: refusals.documentUnservable({ responseBytes: 2, maxSnapshotBytes: 1 }) }),
      "resource_exhausted",
    ],
    [refused({ routingHint: { shard: null, reason: "not_primary" } }), "failed_precondition"],
    [refused(), "unknown"],
    [new TransportError("timeout", "Silent"), "unavailable"],
    [new TransportError("frame_too_large", "Large"), "resource_exhausted"],
    [new RequestTimeoutError(5), "deadline_exceeded"],
    [AbortSignal.abort().reason, "canceled"],
    ["text", "unknown"],
  ];
  for (const [cause, code] of cases) {
    const error = toOperationError(cause);
    assert.deepEqual([error.code, error.cause], [code, cause]);
  }
});

test("a declaration or an option that cannot work is refused at once", () => {
  const declarations = [
    { "a/b": { kind: "query" } },
    { a: { kind: "mutation" } },
    { a: { kind: "query", throw: {} } },
    { a: { kind: "query", conditional: true } },
    { a: { kind: "query", input: undefined } },
    { a: { kind: "command", throws: { VersionConflict: Count } } },
  ];
  for (const each of declarations) assert.throws(() => defineService("s", each as never), { code: "bad_declaration" });
  const One = defineService("s", { a: { kind: "query" } });
  assert.throws(() => implementService(One, {} as never), /a has no handler/);
  assert.throws(() => implementService(One, { a() {} }, { maxConcurrent: 0 }), /maxConcurrent/);
  assert.throws(() => implementService(One, { a() {} }, { authorize: true as never }), /authorize/);
  assert.throws(() => operationClient("rudp://127.0.0.1:1"), /dial it/);
  assert.throws(() => new OperationError("oops" as never, ""), RangeError);
});

test("a misspelt option is refused, so that no guard or condition is silently lost", async () => {
  const One = defineService("s", { a: { kind: "command", conditional: true } });
  const unknown = (meant: string) => ({ code: "unknown_option", message: new RegExp(`did you mean ${meant}\\?`) });
  assert.throws(() => implementService(One, { a() {} }, { authorise: () => false } as never), unknown("authorize"));
  await using api = await startService(One, { a: () => assert.fail() });
  assert.throws(() => api.service.httpHandler({ public: true, origin: [] } as never), unknown("origins"));
  assert.throws(() => operationClient(api.url, { headers: (() => ({})) as never }), { option: "headers" });
  assert.throws(() => operationClient(api.mesh, { headers: {} }), { option: "headers" });
  await assert.rejects(api.http.attempt(One.a, {}, { ifversion: "1" } as never), unknown("ifVersion"));
  await assert.rejects(api.mesh.batch((add) => [add(One.a, {}, { keys: KEY } as never)]), unknown("key"));
  assert.deepEqual(api.logged, []);
});
