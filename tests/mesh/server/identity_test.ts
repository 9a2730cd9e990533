import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  c,
  connect,
  defineMessage,
  dial,
  memoryStore,
  openCache,
  type Peer,
  Refused,
  serve,
  type ServeOptions,
} from "../../../mod.ts";
import { encodeEmitted, packFrames } from "../../../mesh/realtime.ts";
import { projectPath, runtimeCommand } from "../../support/files.ts";
import { openLossyLink } from "../../support/lossy_link.ts";
import { dialRaw, dialScripted } from "../../support/mesh.ts";
import { Counter } from "../../support/notes.ts";
import { TLS, TRUST } from "../../support/transports.ts";
import { until } from "../../support/until.ts";

const SLOW = { timeout: 30_000 };
const Chat = defineMessage("demo.chat", c.string);
const quiet = { onError() {} };
const snapshotRequest = { schemaVersion: "cultnet.snapshot_request.v0", messageId: "1" };

/** A server on which `token-ada` is the user ada, who may use the key ada alone. */
async function start(options: ServeOptions<{ id: string }> = {}, store = memoryStore()) {
  const cache = await openCache(store, { documents: [Counter] });
  for (const key of ["ada", "bob"]) await cache.update(Counter, key, (old) => old ?? { count: 1 });
  const server = await serve(cache, {
    authenticate: ({ token }) => token?.startsWith("token-") && { id: token.split("-")[1] },
    canRead: ({ peer, key }) => key === peer.user.id,
    canWrite: ({ peer, key }) => key === peer.user.id,
    ...options,
  });
  const stop = () => server.close().then(() => cache.close());
  return { cache, server, url: server.urls[0], stop, [Symbol.asyncDispose]: stop };
}

for (const scheme of ["rudp", "cultnet+tcp", "ws", "wss", "quic"]) {
  test(`over ${scheme}, a token gives a user its own records, and a dismissal is final`, SLOW, async () => {
    const events: unknown[] = [];
    await using host = await start({
      listen: [`${scheme}://127.0.0.1:0`],
      ...TLS,
      onConnect: (peer) => (events.push(peer.user.id), peer.emit(Chat, "welcome")),
      onDisconnect: (peer, departure) => events.push([peer.user.id, departure]),
    });
    await assert.rejects(dial(host.url, { ...TRUST, token: "guess" }), {
      name: "CultNetPeerError",
      code: "unauthenticated",
    });
    await using client = await dial(host.url, { ...TRUST, ...quiet, token: "token-ada", runtimeId: "bob" });
    const heard: string[] = [];
    client.on(Chat, (text) => heard.push(text));
    const replica = await client.replica(Counter);
    assert.deepEqual([...replica.records.keys()], ["ada"]);
    await assert.rejects(client.get(Counter, "bob"), { code: "read_not_authorized" });
    await assert.rejects(client.put(Counter, "bob", { count: 9 }), { code: "write_not_authorized" });

    const [peer] = host.server.peers;
    peer.close("banned");
    host.server.broadcast(Chat, "secret");
    peer.emit(Chat, "secret");
    const late = client.put(Counter, "ada", { count: 9 }).catch(({ code }) => code);
    await host.cache.put(Counter, "ada", { count: 2 });
    const dismissed = { code: "dismissed", message: "banned" };
    await assert.rejects(client.closed.then((error) => Promise.reject(error)), dismissed);
    await assert.rejects(client.get(Counter, "ada"), dismissed);
    assert.match(await late, /unconfirmed|dismissed/);
    await until(() => events.length === 2 && !replica.isLive);
    assert.deepEqual(events, ["ada", ["ada", { code: "dismissed", reason: "banned" }]]);
    assert.deepEqual([heard, replica.records.get("ada")!.value], [["welcome"], { count: 1 }]);
    assert.deepEqual([host.server.peers.size, host.cache.get(Counter, "ada")], [0, { count: 2 }]);
  });
}

test("before its login a peer is told nothing, hears nothing and is not heard", async () => {
  const verdict = Promise.withResolvers<undefined>(), heard: string[] = [];
  await using host = await start({ authenticate: () => verdict.promise, canRead: true, canWrite: true });
  host.server.on(Chat, (text) => heard.push(text));
  await using connection = await connect(host.url);
  await connection.send("schema", packFrames([encodeEmitted(Chat, "let me in", 0)])[0]);
  await using client = await dial(host.url, quiet);
  client.on(Chat, (text) => heard.push(text));
  const calls = [client.hello(), client.schemas(), client.snapshot(Counter), client.put(Counter, "x", { count: 1 })]
    .map((call) => assert.rejects(call, { code: "unauthenticated" }));
  await until(() => host.server.stats.requests >= 2 && host.server.stats.realtimeFrames === 1);
  host.server.broadcast(Chat, "secret");
  assert.deepEqual([host.server.peers.size, host.server.stats.connections], [0, 2]);
  verdict.resolve(undefined);
  await Promise.all(calls);
  assert.deepEqual([heard, host.cache.get(Counter, "x")], [[], undefined]);
});

test("a client that is not Cultwire is judged once, by its headers, and is sent no realtime message", async () => {
  const logins: unknown[] = [];
  await using host = await start({
    listen: ["ws://127.0.0.1:0"],
    authenticate: ({ token, address, headers }) => {
      logins.push([token, address]);
      return headers.get("cookie") === "id=ada" && { id: "ada" };
    },
  });
  await using known = await dialRaw(host.url, { headers: { cookie: "id=ada" } });
  assert.equal((await known.ask(snapshotRequest)).documents.length, 1);
  host.server.broadcast(Chat, "hello");
  await known.send({ schemaVersion: "cultwire.token.v0", token: "other" });
  assert.equal((await known.ask(snapshotRequest)).documents[0].recordKey, "ada");
  await using stranger = await dialRaw(host.url);
  assert.deepEqual(await stranger.ask(snapshotRequest).then(({ code, error }) => [code, error]), [
    null,
    "This server needs a token",
  ]);
  assert.deepEqual(logins, [[undefined, "127.0.0.1"], [undefined, "127.0.0.1"]]);
});

test("a fresh token is shown on each link before the replica is refilled, until one is refused", SLOW, async () => {
  const store = memoryStore();
  let [host, tokens] = [await start({}, store), ["token-ada-1", "token-ada-2", "expired"]];
  await using link = await openLossyLink(host.url, { loss: 0.05, reorder: 0.05, seed: 2, delayMs: 50 });
  await using client = await dial(link.url, { ...quiet, token: () => Promise.resolve(tokens.shift()!) });
  const replica = await client.replica(Counter), sizes: number[] = [];
  replica.watch(() => sizes.push(replica.records.size));
  const restart = async () => (await host.stop(), host = await start({ listen: [host.url] }, store));
  await restart();
  await host.cache.put(Counter, "ada", { count: 7 });
  await until(() => replica.isLive && replica.get("ada")?.count === 7);
  await restart();
  assert.equal((await client.closed as Refused).code, "unauthenticated");
  assert.deepEqual([tokens, new Set(sizes), host.server.stats.refusals], [[], new Set([1]), { unauthenticated: 1 }]);
  await host.stop();
});

test("rights that are judged again take records away and give others", async () => {
  await using host = await start();
  await using client = await dial(host.url, { token: "token-ada" });
  const replica = await client.replica(Counter), [peer] = host.server.peers;
  peer.user.id = "bob";
  await peer.recheck();
  await host.cache.put(Counter, "ada", { count: 2 });
  await assert.rejects(client.put(Counter, "ada", { count: 3 }), { code: "write_not_authorized" });
  await until(() => replica.records.has("bob"));
  assert.deepEqual([...replica.records.keys()], ["bob"]);
});

test("a crowd of guesses from one address is cut short, and a crowd of players is not", SLOW, async () => {
  let asked = 0;
  await using host = await start({
    listen: ["ws://127.0.0.1:0"],
    maxFailedLogins: 3,
    async authenticate({ token }) {
      asked++;
      await sleep(2);
      if (token === "good") return { id: "ada" };
      throw new Refused("No such player");
    },
  });
  const crowd = (token: string, length: number) =>
    Promise.all(
      Array.from({ length }, () => dial(host.url, { token }).then((client) => client.close(), (error) => error)),
    );
  assert.deepEqual(await crowd("good", 20), Array(20).fill(undefined));
  const refusals = Map.groupBy(await crowd("guess", 10), ({ code }) => code);
  assert.deepEqual([asked, refusals.get("login_limit_reached")!.length], [23, 7]);
  assert.equal(refusals.get("unauthenticated")![0].message, "No such player");

  const from = (address: string, token: string) =>
    dial(host.url, { token, headers: { "x-forwarded-for": `192.0.2.9, ${address}` } })
      .then((client) => client.close(), ({ code }) => code);
  for (const last of [1, 2, 3]) assert.equal(await from(`2001:db8::${last}`, "guess"), "unauthenticated");
  assert.equal(await from("2001:db8:0:0:5::1", "good"), "login_limit_reached");
  assert.equal(await from("2001:db8:0:1::1", "good"), undefined);
});

test("a silent connection loses its place, and a hook's fault is the host's to hear of", async () => {
  const faults: unknown[] = [], fault = new Error("the user database is down");
  await using host = await start({
    loginTimeoutMs: 1000,
    authenticate: () => Promise.reject(fault),
    onError: (error) => faults.push(error),
  });
  await using silent = await connect(host.url);
  await assert.rejects(dial(host.url, { token: "any" }), { code: "closed", message: /^(?!.*database)/ });
  await Array.fromAsync(silent);
  assert.match(silent.peerReason!, /loginTimeoutMs/);
  assert.deepEqual(faults, [fault]);
});

test("a token goes to no server that does not ask for it", async () => {
  const hello = { schemaVersion: "cultnet.hello.v0", runtimeId: "upstream", runtimeKind: "dotnet" };
  await using peer = await dialScripted(() => [hello], 2000, { token: "secret" });
  assert.doesNotMatch(JSON.stringify(peer.received), /secret/);
  await assert.rejects(dial("rudp://127.0.0.1:1", { token: 5 as never }), { name: "OptionError" });
});

test("the hooks hear of each peer once, with why it left, and close waits for them", async () => {
  const left: unknown[] = [], peers: Peer[] = [];
  await using host = await start({
    listen: ["ws://127.0.0.1:0"],
    onConnect: async (
      peer,
    ) => (await sleep(20), await host.cache.put(Counter, peer.user.id, { count: peers.push(peer) })),
    onDisconnect: async (peer, { code }) => (await sleep(20), left.push([peer.user.id, code])),
  });
  const first = await dial(host.url, { token: "token-cy" });
  assert.deepEqual(await first.get(Counter, "cy"), { count: 1 });
  await first.close();
  assert.equal(await first.closed, undefined);
  await until(() => left.length === 1);
  await using second = await dial(host.url, { token: "token-di", reconnect: false });
  await second.get(Counter, "di");
  const { peers: count, requests, commitSeconds } = host.server.stats;
  assert.deepEqual([count, requests, commitSeconds.count, commitSeconds.buckets.at(-1)!.count], [1, 6, 2, 2]);
  await host.server.close();
  assert.deepEqual(left, [["cy", "closed"], ["di", "shutdown"]]);
  assert.equal((await second.closed)!.name, "TransportError");
});

const ADDRESS = "ip link set lo up && ip address add 192.0.2.1/32 dev lo";
const skip = spawnSync("unshare", ["-rn", "sh", "-c", ADDRESS]).status !== 0 && "cannot make a network namespace";
test("a token goes beyond loopback in clear only if the caller insists", { ...SLOW, skip }, () => {
  const command = runtimeCommand(projectPath("tests/support/token_in_clear.ts")).flat();
  const { stdout, stderr } = spawnSync("unshare", ["-rn", "sh", "-c", `${ADDRESS} && exec "$@"`, "sh", ...command], {
    encoding: "utf8",
  });
  assert.deepEqual(JSON.parse(stdout || JSON.stringify(stderr)), [["invalid_option", "served", "served"], [
    "insisted",
    "encrypted",
  ]]);
});

test("a peer whose onConnect fails is not served", async () => {
  const faults: unknown[] = [], fault = new Error("no purse");
  await using host = await start({
    onConnect: ({ user }) => Promise.reject(user.id === "ada" ? new Refused("The server is full") : fault),
    onError: (error) => faults.push(error),
  });
  await using ada = await dial(host.url, { token: "token-ada" });
  await assert.rejects(ada.get(Counter, "ada"), { code: "dismissed", message: "The server is full" });
  await using bob = await dial(host.url, { token: "token-bob", reconnect: false });
  await assert.rejects(bob.get(Counter, "bob"));
  assert.deepEqual([faults, host.server.peers.size], [[fault], 0]);
});
