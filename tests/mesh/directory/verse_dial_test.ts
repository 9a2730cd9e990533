import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import type { AuthorityRoute } from "../../../contracts/mod.ts";
import { verifyRoute, verifySession } from "../../../mesh/directory/route_proofs.ts";
import {
  certifyRoute,
  defineService,
  dialVerse,
  type DirectoryError,
  generateRouteKey,
  implementService,
  listen,
  memoryStore,
  openCache,
  serve,
  VerseCatalog,
} from "../../../mod.ts";
import { verse } from "../../support/directory.ts";
import { upstreamFile } from "../../support/files.ts";
import { startMesh } from "../../support/mesh.ts";
import { Counter } from "../../support/notes.ts";
import { TLS, TRUST } from "../../support/transports.ts";

const [root, key] = await Promise.all(["root", "provider"].map(generateRouteKey));
const Api = defineService("api", { add: { kind: "command", input: Counter.codec, output: Counter.codec } });
const certify = (endpoint: string, signer = root, providerKey = key) =>
  certifyRoute(signer, {
    verseId: "harbour",
    authorityRuntimeId: "h1",
    endpoint,
    providerKey,
    expiresAt: new Date(Date.now() + 3_600_000),
  });
const unsigned = (endpoint: string) => ({
  authorityRuntimeId: "h1",
  endpoint,
  protocolIds: [],
  priority: 0,
  generation: "g",
});

/** Each copy of a value in which one leaf differs. */
function* alterations<T>(value: T): Generator<T> {
  if (typeof value === "string") yield (value[0] === "A" ? "B" : "A") + value.slice(1) as T;
  else if (typeof value === "number") yield value + 1 as T;
  else if (typeof value === "boolean") yield !value as T;
  else {
    for (const [name, member] of Object.entries(value as object)) {
      for (const other of alterations(member)) {
        yield Object.assign(structuredClone(value) as object, { [name]: other }) as T;
      }
    }
  }
}

for (const name of ["authority-route-vectors.json", "authority-route-vectors.ts-signed.json"]) {
  const { path, skip } = upstreamFile(`vectors/upstream/${name}`);
  test(`${name} verifies, and not if anything is altered, expired, replayed or of another root`, { skip }, async () => {
    const { nowUnixMilliseconds: now, odinRoot, route: { verseId, ...given }, sessionProof: { request, ...proof } } =
      JSON.parse(readFileSync(path, "utf8"));
    const { providerKey: { keyId, x, y }, ...rest } = given.certificate;
    const route = {
      ...given,
      certificate: { providerKeyId: keyId, providerPublicKeyX: x, providerPublicKeyY: y, ...rest },
    };
    const trust = { roots: [odinRoot] }, untrusted = { code: "untrusted_route" };
    await verifyRoute(verseId, route, trust, now);
    for (const [id, other] of alterations([verseId, route])) {
      await assert.rejects(verifyRoute(id, other, trust, now), untrusted);
    }
    await verifyRoute(verseId, route, trust, rest.issuedAtUnixMilliseconds);
    await assert.rejects(verifyRoute(verseId, route, trust, rest.issuedAtUnixMilliseconds - 1), { field: "issuedAt" });
    await assert.rejects(verifyRoute(verseId, route, trust, rest.expiresAtUnixMilliseconds), { field: "expiresAt" });
    await assert.rejects(verifyRoute(verseId, route, { roots: [root], localDevelopment: true }, now), {
      field: "odinKeyId",
    });
    await assert.rejects(verifyRoute(verseId, route, { roots: [{ ...root, keyId: odinRoot.keyId }] }, now), {
      field: "signature",
    });

    const { schemaVersion: _, sourceRuntimeId: __, ...terms } = request,
      answer = { ...terms, accepted: true, ...proof };
    const unproven = { code: "unproven_authority" };
    await verifySession(route, request, answer);
    for (const other of alterations(answer)) await assert.rejects(verifySession(route, request, other), unproven);
    // A replay echoes the new request, with the old signature.
    for (const fresh of alterations(terms)) {
      await assert.rejects(verifySession(route, { ...request, ...fresh }, { ...answer, ...fresh }), unproven);
    }
    await assert.rejects(verifySession({ ...route, endpoint: "wss://relay.example" }, request, answer), unproven);
  });
}

test("an unsigned route is trusted only in local development, and only if its text says loopback", async () => {
  const isTrusted = (endpoint: string, localDevelopment = true) =>
    verifyRoute("harbour", unsigned(endpoint), { localDevelopment }).then(() => true, () => false);
  for (const host of ["localhost", "LOCALHOST", "127.9.0.1", "[::1]", "[::ffff:127.0.0.1]"]) {
    assert.deepEqual([await isTrusted(`cultnet+tcp://${host}:1`), await isTrusted(`ws://${host}`, false)], [
      true,
      false,
    ], host);
  }
  for (
    const rest of [
      "//0.0.0.0",
      "//localhost.",
      "//localhost.example",
      "//127.0.0.1@a.example",
      "//127.0.0.1\\@a.example",
      "127.0.0.1",
      "//ｌocalhost",
      "//loopback",
    ]
  ) {
    assert.equal(await isTrusted(`ws:${rest}`), false, rest);
  }
});

/** A rendezvous that is another server than the authority. */
async function startRendezvous(...routes: AuthorityRoute[]) {
  const catalog = new VerseCatalog();
  const list = (...authorityRoutes: AuthorityRoute[]) => catalog.put({ ...verse("harbour"), authorityRoutes });
  list(...routes);
  return { ...await startMesh({ services: [catalog.service()] }), list };
}

// deno-lint-ignore no-explicit-any
type Message = Record<string, any>;

/** An authority as C# makes one: it answers the handshake with no proof, subscriptions and operations, and not hello. */
async function startUpstream() {
  const listener = await listen("cultnet+tcp://127.0.0.1:0"), received: Message[] = [], state = { source: "h1" };
  function answer(message: Message) {
    const { schemaVersion, messageId } = message;
    if (schemaVersion === "cultmesh.session_open.v2") {
      return {
        ...message,
        schemaVersion: "cultmesh.session_accepted.v2",
        accepted: true,
        providerKeyId: "",
        providerSignature: "",
        error: null,
      };
    }
    if (schemaVersion === "cultnet.operation_request.v0") {
      return {
        ...message,
        schemaVersion: "cultnet.operation_response.v0",
        status: "accepted",
        payloadSchema: Api.add.responseSchema,
        sourceRuntimeId: state.source,
      };
    }
    const documents = [{
      schemaId: Counter.schemaId,
      recordKey: "c",
      storedAt: "2027-01-01T00:00:00Z",
      payloadEncoding: "messagepack",
      payload: encode([4]),
    }];
    return schemaVersion === "cultnet.database_subscribe.v0" &&
      { schemaVersion: "cultnet.snapshot_response_raw.v0", messageId, documents };
  }
  (async () => {
    for await (const connection of listener) {
      (async () => {
        for await (const { payload } of connection) {
          const reply = answer(received[received.length] = decode(payload) as Message);
          if (reply) await connection.send("schema", encode(reply));
        }
      })().catch(() => {});
    }
  })();
  return { url: listener.url, received, state, [Symbol.asyncDispose]: () => listener.close() };
}

async function reasons(dialling: Promise<unknown>) {
  const error: DirectoryError = await dialling.then(() => assert.fail("it was dialled"), (error) => error);
  assert.equal(error.code, "no_usable_peer");
  return (error.cause as AggregateError).errors.map(({ code, field }) => field ?? code);
}

test("a route is not dialled unless it is trusted, and a server is told nothing unless it proves itself", async () => {
  await using impostor = await startUpstream();
  await using rendezvous = await startRendezvous(
    unsigned(impostor.url),
    await certify(impostor.url),
    await certify(impostor.url, await generateRouteKey("root")),
  );
  const dialling = (more = {}) => reasons(dialVerse(rendezvous.url, { verseId: "harbour", ...more }));
  assert.deepEqual([await dialling({ roots: [root] }), impostor.received], [
    ["certificate", "endpoint", "endpoint"],
    [],
  ]);
  rendezvous.list(await certify(impostor.url), await certify(impostor.url, await generateRouteKey("root")));
  assert.deepEqual(await dialling({ roots: [root], localDevelopment: true }), ["providerKeyId", "signature"]);
  assert.deepEqual(impostor.received.map(({ schemaVersion }) => schemaVersion), ["cultmesh.session_open.v2"]);
  assert.deepEqual(await dialling({ authorityRuntimeId: "h2" }), ["no_authorised_peer"]);
  await assert.rejects(dialVerse(rendezvous.url, { verseId: "harbour", roots: [root, root] }), { option: "roots" });
});

test("an upstream authority is read by subscribing and called plainly, and no other may answer for it", async () => {
  await using silent = await listen("cultnet+tcp://127.0.0.1:0");
  await using upstream = await startUpstream();
  await using rendezvous = await startRendezvous({ ...unsigned(upstream.url), priority: 1 }, unsigned(silent.url));
  await using client = await dialVerse(rendezvous.url, {
    verseId: "harbour",
    localDevelopment: true,
    answerTimeoutMs: 1000,
  });
  assert.deepEqual([client.url, await client.get(Counter, "c"), await client.call(Api.add, { count: 2 })], [
    upstream.url,
    { count: 4 },
    { count: 2 },
  ]);
  const [subscribe, unsubscribe, call] = upstream.received.slice(-3);
  assert.deepEqual([unsubscribe.schemaVersion, unsubscribe.subscriptionId], [
    "cultnet.database_unsubscribe.v0",
    subscribe.subscriptionId,
  ]);
  assert.deepEqual([call.payloadSchema, call.targetRuntimeId], [Api.add.requestSchema, "h1"]);
  upstream.state.source = "h2";
  await assert.rejects(client.call(Api.add, { count: 2 }), { message: /not from the authority/, outcomeUnknown: true });
});

test(
  "over wss the client follows an authority that moves, by asking the rendezvous again",
  { timeout: 30_000 },
  async () => {
    await using cache = await openCache(memoryStore(), { documents: [Counter] });
    const headers: unknown[] = [];
    await using rendezvous = await startRendezvous();
    async function startAuthority() {
      const routes: AuthorityRoute[] = [];
      const server = await serve(cache, {
        listen: ["wss://127.0.0.1:0"],
        ...TLS,
        runtimeId: "h1",
        verse: { verseId: "harbour", key, routes: () => routes },
        canUpgrade: (request) => headers.push(request.headers.get("authorization")) > 0,
        services: [implementService(Api, { add: (input) => cache.update(Counter, "c", () => input) })],
      });
      routes.push(await certify(server.urls[0]));
      rendezvous.list(...routes);
      return server;
    }
    await using first = await startAuthority();
    const options = {
      verseId: "harbour",
      authorityRuntimeId: "h1",
      roots: [root],
      ...TRUST,
      headers: { authorization: "secret" },
    };
    await (await dialVerse(first.urls, options)).close();
    assert.deepEqual(headers, [null, "secret"]);

    await using client = await dialVerse(["cultnet+tcp://127.0.0.1:1", rendezvous.url], options);
    assert.equal(client.isUpstreamAuthority, false);
    await using changes = client.subscribe(Counter);
    const events = changes[Symbol.asyncIterator]();
    await events.next();
    await first.close();
    await using second = await startAuthority();
    assert.equal((await events.next()).value?.kind, "snapshot");
    await client.call(Api.add, { count: 3 });
    assert.deepEqual([client.url, (await events.next()).value?.kind], [second.urls[0], "added"]);
  },
);

test("a Verse is found and proved before authenticate, and only then is the token sent", async () => {
  await using cache = await openCache(memoryStore(), { documents: [Counter] });
  const tokens: unknown[] = [];
  await using server = await serve(cache, {
    listen: ["ws://127.0.0.1:0"],
    verse: { verseId: "harbour" },
    authenticate: ({ token, headers }) => (tokens.push(token), token === "good" || headers.has("cookie")),
  });
  const options = { verseId: "harbour", localDevelopment: true };
  for (const login of [{ token: "good" }, { headers: { cookie: "a=1" } }]) {
    await using client = await dialVerse(server.urls, { ...options, ...login });
    assert.deepEqual([client.isUpstreamAuthority, await client.get(Counter, "c")], [false, undefined]);
  }
  await assert.rejects(dialVerse(server.urls, { ...options, token: "bad" }), { code: "unauthenticated" });
  assert.deepEqual(tokens, ["good", undefined, "bad"]);
});
