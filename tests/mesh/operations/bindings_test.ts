import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import { Hono } from "hono";
import {
  c,
  CacheError,
  defineService,
  dial,
  implementService,
  operationClient,
  OperationError,
  partial,
  type ServiceOptions,
} from "../../../mod.ts";
import { projectPath, runtimeCommand } from "../../support/files.ts";
import { dialRaw, dialScripted, openChecker, startMesh } from "../../support/mesh.ts";
import { Count, KEY, serveHttp, startService } from "../../support/operations.ts";

const Api = defineService("api", {
  add: { kind: "command", input: Count, output: Count, throws: { Negative: Count }, responseSchema: "total.v1" },
  set: { kind: "command", conditional: true },
  fill: { kind: "query", input: c.int32, output: c.list(partial(c.string)) },
});

async function start(options?: ServiceOptions) {
  const state = { total: 0, versions: [] as unknown[] };
  const api = await startService(Api, {
    add({ n }, { error }) {
      if (n === 0) throw new Error("secret");
      if (n < 0) throw error("Negative", { n }, "Too low");
      return { n: state.total += n };
    },
    set(_, { ifVersion: expected }) {
      state.versions.push(expected);
      throw new CacheError("version_conflict", "Stale", { key: "k", expected, actual: "v2" });
    },
    fill: (size) => ["x".repeat(size), () => Promise.reject(new OperationError("not_found", "Gone"))],
  }, options);
  return { ...api, state };
}

const keyed = { "idempotency-key": KEY };

test("a body that is malformed, too large, too deep or of the wrong type is a problem, and no handler runs", async () => {
  await using api = await start({ maxRequestBytes: 1000 });
  const invalid = [400, "invalid_argument", "invalid_argument"];
  const cases: [() => Promise<Response>, unknown[]][] = [
    [() => api.post("/api/add", '{"n":', keyed), invalid],
    [() => api.post("/api/add", new Uint8Array([0x81, 0xa1, 0x6e, 0x01]), keyed), invalid],
    [() => api.post("/api/fill", Uint8Array.of(0x22, 0xe9, 0x22)), invalid],
    [() => api.post("/api/add", "[".repeat(100) + "]".repeat(100), keyed), invalid],
    [() => api.post("/api/add", { n: 1 }), invalid],
    [() => api.post("/api/add", { n: 1 }, { ...keyed, "rayfold-deadline": "1e3" }), invalid],
    [() => api.post("/api/set", {}, { ...keyed, "if-match": 'W/"v1"' }), invalid],
    [() => api.post("/api", { ops: [{ id: 1, op: "set", key: KEY }] }, { "if-match": '"v1"' }), invalid],
    [() => api.post("/api/add", '{"n":1}'.padEnd(1001), keyed), [413, "payload_too_large", "resource_exhausted"]],
    [
      () => api.post("/api/add", { n: 1 }, { ...keyed, "content-type": "text/plain" }),
      [415, "unsupported_media_type", "invalid_argument"],
    ],
    [() => fetch(`${api.url}/api/add`), [405, "method_not_allowed", "invalid_argument"]],
    [() => api.post("/api/nope", {}), [404, "not_found", "unimplemented"]],
    [() => api.post("/myapi/add", { n: 1 }, keyed), [404, "not_found", "unimplemented"]],
  ];
  for (const [send, expected] of cases) {
    const response = await send();
    const { type, code } = await response.json();
    assert.deepEqual([response.status, type.split("/").at(-1), code], expected, String(send));
  }
  assert.deepEqual(api.state, { total: 0, versions: [] });
  const headers = { ...keyed, "content-type": "Application/JSON; charset=utf-8" };
  const fits = await api.post("/v1/api/add?a=/b", '{"n":1}'.padEnd(1000), headers);
  assert.deepEqual(await fits.json(), { id: 1, ok: { n: 1 }, fin: true });
});

test("a body with no end is read only up to the limit", async () => {
  await using api = await start({ maxRequestBytes: 1000 });
  let chunks = 0;
  const body = new ReadableStream({ pull: (output) => (chunks++, output.enqueue(new Uint8Array(100))) });
  const init = { method: "POST", headers: { "content-type": "application/json" }, body };
  const response = await api.service.httpHandler({ public: true })(new Request("http://127.0.0.1/api", init));
  assert.deepEqual([response.status, chunks < 20], [413, true]);
});

test("a body that is longer than it says is still too large", async () => {
  await using api = await start({ maxRequestBytes: 1000 });
  const headers = { ...keyed, "content-type": "application/json", "content-length": "7" };
  const request = new Request("http://127.0.0.1/api/add", { method: "POST", headers, body: '{"n":1}'.padEnd(1001) });
  assert.deepEqual([(await api.service.httpHandler({ public: true })(request)).status, api.state.total], [413, 0]);
});

test("If-Match is ifVersion, and VersionConflict is 412", async () => {
  await using api = await start();
  for (const [header, value] of [["if-match", '"v1"'], ["if-match", "v1"], ["if-none-match", "*"]]) {
    const response = await api.post("/api/set", "", { ...keyed, [header]: value });
    const data = { key: "k", expected: value === "*" ? null : "v1", actual: "v2", current: null };
    assert.deepEqual([response.status, (await response.json()).error.data], [412, data]);
  }
  const [{ error }] = await api.sendBatch("api", { ops: [{ id: 1, op: "set", key: KEY, ifVersion: 1 }] });
  assert.deepEqual([error.data.expected, api.state.versions], [1, ["v1", "v1", null, "1"]]);
});

test("a closed service answers 503 with Retry-After", async () => {
  await using api = await start();
  await api.service.close();
  const response = await api.post("/api/fill", 1);
  assert.deepEqual([response.status, response.headers.get("retry-after"), (await response.json()).code], [
    503,
    "1",
    "unavailable",
  ]);
});

test("HTTP needs a hook or a public choice, and refuses origins that are not named", async () => {
  await using api = await start();
  assert.throws(() => api.service.httpHandler(), /authorize hook, or pass public/);
  assert.throws(() => api.service.httpHandler({ public: true, origins: ["https://shop.example/"] }), /origins/);
  const origin = "https://shop.example";
  const handler = api.service.httpHandler({ public: true, origins: [origin] });
  const ask = async (method: string, origin: string, handle = handler) => {
    const headers = { ...keyed, origin, "content-type": "application/json" };
    const response = await handle(new Request("http://127.0.0.1/api/add", { method, headers, body: '{"n":1}' }));
    return [response.status, response.headers.get("access-control-allow-origin")];
  };
  assert.deepEqual(await ask("POST", origin, api.service.httpHandler({ public: true })), [403, null]);
  assert.deepEqual([await ask("POST", `${origin}.test`), await ask("POST", "null")], [[403, null], [403, null]]);
  assert.deepEqual([await ask("OPTIONS", origin), api.state.total], [[204, origin], 0]);
  assert.deepEqual([await ask("POST", origin), api.state.total], [[200, origin], 1]);
});

test("the handler mounts in Hono, and the client sends its headers", async () => {
  await using api = await start({ authorize: ({ request }) => request?.headers.get("authorization") === "a" && "ada" });
  const handler = api.service.httpHandler();
  await using server = serveHttp(new Hono().all("/v1/*", ({ req }) => handler(req.raw)).fetch);
  const client = (authorization: string) => operationClient(`${server.url}/v1`, { headers: { authorization } });
  assert.deepEqual(await client("a").call(Api.add, { n: 2 }), { n: 2 });
  await assert.rejects(client("b").call(Api.add, { n: 2 }), { code: "permission_denied" });
});

test("an HTTP answer that is not a service's gets a code too", async () => {
  const frames = { headers: { "content-type": "application/rayfold-frames+json" } };
  const answers: [Response, string][] = [
    [new Response("<html>", { status: 502 }), "unavailable"],
    [Response.json({ error: "Sign in" }, { status: 401 }), "unauthenticated"],
    [new Response(null, { status: 307, headers: { location: "/elsewhere" } }), "unknown"],
    [new Response("<html>"), "internal"],
    [Response.json({ id: 1, ok: { n: "x" }, fin: true }), "internal"],
    [Response.json({ id: 1, error: { code: "novel" }, fin: true }), "unknown"],
    [new Response('\n{"id":1,"ok":{"n":1}', frames), "unavailable"],
    [
      Response.json({ error: { code: "invalid_argument", message: "No" }, fin: true }, { status: 400 }),
      "invalid_argument",
    ],
  ];
  await using server = serveHttp(() => answers[0][0]);
  for (; answers.length > 0; answers.shift()) {
    await assert.rejects(operationClient(server.url, { retries: 0 }).call(Api.add, { n: 1 }), { code: answers[0][1] });
  }
});

/** A request as C# writes it. */
function plain(messageId: string, value: unknown, changes = {}) {
  return {
    schemaVersion: "cultnet.operation_request.v0",
    messageId,
    serviceId: "api",
    operation: "add",
    payloadSchema: "api.add_request.v1",
    payloadEncoding: "messagepack-base64",
    payload: encode(value).toBase64(),
    sourceRuntimeId: null,
    targetRuntimeId: null,
    ...changes,
  };
}

const payloadOf = (answer: Record<string, string>) =>
  decode(Uint8Array.fromBase64(answer.payload)) as Record<string, string>;

test("a plain upstream request is answered plainly, and its messageId is its key", async () => {
  await using api = await start();
  await using first = await dialRaw(api.server.urls[0]);
  await using second = await dialRaw(api.server.urls[0]);
  const answer = await first.ask(plain(KEY, { n: 1 }));
  assert.deepEqual(
    [answer.messageId, answer.serviceId, answer.operation, answer.status, answer.payloadSchema, payloadOf(answer)],
    [KEY, "api", "add", "accepted", "total.v1", { n: 1 }],
  );
  const named = plain("1", { n: 1 }, { sourceRuntimeId: "game" }), short = plain("1", { n: 1 });
  const totals = [payloadOf(await second.ask(plain(KEY, { n: 1 }))).n];
  for (const request of [short, named]) {
    for (const peer of [first, first, second]) totals.push(payloadOf(await peer.ask(request)).n);
  }
  assert.deepEqual(totals, [1, 2, 2, 3, 4, 4, 4]);
  const filled = await first.ask(plain("2", 1, { operation: "fill", payloadSchema: "api.fill_request.v1" }));
  assert.deepEqual([payloadOf(filled), filled.diagnostics], [["x", null], ["1: not_found: Gone"]]);
});

test("a plain request that fails gets upstream's status and code", async () => {
  await using api = await start();
  await using peer = await dialRaw(api.server.urls[0]);
  const cases: [ReturnType<typeof plain>, string, string][] = [
    [plain("1", { n: 1 }, { operation: "nope" }), "unsupported", "operation-not-registered"],
    [plain("1", { n: 1 }, { serviceId: "nope" }), "unsupported", "operation-not-registered"],
    [plain("1", { n: 1 }, { operation: " " }), "invalid", "invalid-route"],
    [plain("", { n: 1 }), "invalid", "missing-idempotency-key"],
    [plain("1", { n: 1 }, { payloadSchema: "other" }), "invalid", "request-schema-mismatch"],
    [plain("1", { n: 1 }, { payloadEncoding: "json" }), "invalid", "request-encoding-mismatch"],
    [plain("1", { n: 1 }, { payload: "*" }), "invalid", "request-payload-invalid"],
    [plain("1", { n: "1" }), "invalid", "request-payload-invalid"],
    [plain("1", { n: 1, newer: true }), "invalid", "request-payload-invalid"],
    [plain("1", null), "invalid", "request-payload-null"],
    [plain("1", { n: -1 }), "rejected", "Negative"],
    [plain("1", { n: 0 }), "error", "handler-failed"],
  ];
  for (const [request, status, code] of cases) {
    const answer = await peer.ask(request), failure = payloadOf(answer);
    assert.deepEqual(
      [answer.status, answer.payloadSchema, failure.code, answer.diagnostics],
      [status, "gamecult.cultnet.operation_failure.v1", code, [failure.message]],
    );
    assert.doesNotMatch(JSON.stringify(failure), /secret/);
  }
  assert.equal(api.state.total, 0);
  await assert.rejects(api.cultnet.call(Api.add, { n: -1 }, { plain: true }), { type: "Negative", data: { n: -1 } });
});

test("the typed client calls an upstream server with plain requests", async () => {
  const failure = { code: "operation-not-registered", message: "No" };
  const answers: [string, string, unknown][] = [
    ["accepted", "total.v1", { n: 5, newer: 1 }],
    ["rejected", "total.v1", { n: 6 }],
    ["unsupported", "gamecult.cultnet.operation_failure.v1", failure],
    ["accepted", "other.v1", { n: 5 }],
  ];
  await using peer = await dialScripted((request) => {
    if (!request.operation) return [];
    const [status, payloadSchema, value] = answers.shift()!;
    const payload = encode(value).toBase64();
    return [{ ...request, schemaVersion: "cultnet.operation_response.v0", status, payloadSchema, payload }];
  });
  const add = () =>
    operationClient(peer.client).attempt(Api.add, { n: 1 }, { plain: true, key: KEY, targetRuntimeId: "t" });
  assert.deepEqual(await add(), { data: { n: 5 }, errors: [], replayed: false, unread: ["Count.*"] });
  const { messageId, payloadSchema, targetRuntimeId } = peer.received.at(-1)!;
  assert.deepEqual([messageId, payloadSchema, targetRuntimeId, payloadOf(peer.received.at(-1)!)], [
    KEY,
    "api.add_request.v1",
    "t",
    {
      n: 1,
    },
  ]);
  const { error } = await add();
  assert.deepEqual([error?.code, error?.cause], ["failed_precondition", { n: 6 }]);
  assert.deepEqual([(await add()).error?.code, (await add()).error?.code], ["unimplemented", "internal"]);
});

test("an answer too large for a frame is resource_exhausted, and two services share a server", async () => {
  await using api = await start();
  const Other = defineService("other", { one: { kind: "query", output: c.int32 } });
  await using mesh = await startMesh({
    services: [api.service, implementService(Other, { one: () => 1 })],
    maxFrameBytes: 4096,
  });
  await assert.rejects(mesh.client.call(Api.fill, 5000), { code: "resource_exhausted", retryable: false });
  assert.equal(await mesh.client.call(Other.one, {}), 1);
});

test("the example shop works from the typed client and from curl", { timeout: 60_000 }, async () => {
  const options = { cwd: projectPath(), encoding: "utf8" } as const;
  const server = spawn(...runtimeCommand("examples/shop_server.ts", "0"), {
    ...options,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(server, "exit");
  try {
    const [http, rudp] = String(await Promise.race([once(server.stdout, "data"), exited])).trim().split(" ");
    const buy = (url: string) => execFileSync(...runtimeCommand("examples/shop_client.ts", url), options);
    assert.equal(buy(rudp), "Bought 2 of The Salt Road; 1 left\n");
    for (const url of [http, rudp]) assert.equal(buy(url), "Out of stock: 1 available\n");
    const curl = (qty: number) =>
      execFileSync("curl", [
        ...["-s", "--noproxy", "*", "-w", " %{http_code}", `${http}/shop/buy`, "-d", `{"bookId":"b1","qty":${qty}}`],
        ...["-H", "Content-Type: application/json", "-H", `Idempotency-Key: ${KEY}`],
      ], options);
    const error = '{"code":"domain","type":"OutOfStock","message":"Only 1 left","data":{"bookId":"b1","available":1}}';
    assert.equal(curl(2), `{"id":1,"error":${error},"fin":true} 422`);
    assert.equal(curl(1), '{"id":1,"ok":{"bookId":"b1","left":0},"fin":true} 200');
    assert.match(curl(1), /"replay":true.* 200$/);
  } finally {
    server.kill();
    await exited;
  }
});

test("a 401 says how to sign in, and a page may read that", async () => {
  await using api = await start({ authorize: () => Promise.reject(new OperationError("unauthenticated", "Who?")) });
  assert.equal(
    (await api.post("/api/fill", 1).then(async (got) => (await got.text(), got))).headers.get("www-authenticate"),
    "Bearer",
  );
  const origin = "https://shop.example", challenge = 'Basic realm="shop"';
  const init = {
    method: "POST",
    headers: { origin, "content-type": "application/json", accept: "application/problem+json" },
    body: "1",
  };
  const { status, headers } = await api.service.httpHandler({ origins: [origin], challenge })(
    new Request("http://127.0.0.1/api/fill", init),
  );
  assert.deepEqual([status, headers.get("www-authenticate")], [401, challenge]);
  assert.match(headers.get("access-control-expose-headers")!, /Retry-After, WWW-Authenticate/);
  assert.throws(() => api.service.httpHandler({ challenge: "a\r\nb: c" }), { option: "challenge" });
});

test(
  "the client waits as long as Retry-After says, or gives up if its deadline is sooner",
  { timeout: 20_000 },
  async () => {
    await using api = await start();
    const handler = api.service.httpHandler({ public: true }), times: number[] = [];
    let after = "1";
    await using gateway = serveHttp((request) =>
      times.push(performance.now()) % 2
        ? new Response("", { status: 429, headers: { "retry-after": after } })
        : handler(request)
    );
    assert.deepEqual(await operationClient(gateway.url).call(Api.add, { n: 1 }), { n: 1 });
    assert.ok(times[1] - times[0] >= 990);
    after = new Date(Date.now() + 120_000).toUTCString();
    await assert.rejects(operationClient(gateway.url).call(Api.add, { n: 1 }), {
      code: "resource_exhausted",
      outcomeUnknown: false,
    });
    assert.equal(times.length, 3);
  },
);

test("ends that declare an operation alike exchange bytes, and others JSON", async () => {
  await using api = await start();
  await using checker = await openChecker(api.server.urls[0]);
  await using client = await dial(checker.url);
  await client.hello();
  assert.deepEqual(await client.call(Api.add, { n: 1 }, { key: KEY }), { n: 1 });
  assert.deepEqual([
    checker.versions.has("cultwire.operation_result.v1"),
    checker.versions.has("cultnet.operation_request.v0"),
  ], [true, false]);
  assert.deepEqual(await api.http.call(Api.add, { n: 1 }, { key: KEY }), { n: 1 });
  const Older = defineService("api", { add: { kind: "command", input: Count, output: c.keyed("Count", {}) } });
  for (const _ of [1, 2]) {
    assert.deepEqual(await client.attempt(Older.add, { n: 1 }), {
      data: {},
      errors: [],
      replayed: false,
      unread: ["Count.n"],
    });
  }
  assert.equal(api.state.total, 3);
  await assert.rejects(client.call(Api.add, { n: 1 }, { targetRuntimeId: "another" }), { code: "permission_denied" });
  await assert.rejects(client.call(defineService("none", { a: { kind: "query" } }).a, {}), { code: "unimplemented" });
  assert.equal(api.state.total, 3);
});
