import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import process from "node:process";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import { dialInterop } from "../../../cli/interop/dial.ts";
import { identityOf } from "../../../cli/interop/flags.ts";
import shippedSchema from "../../../cli/interop_note.schema.json" with { type: "json" };
import { runInteropPeer } from "../../../cli/interop/peer.ts";
import { serveInterop } from "../../../cli/interop/serve.ts";
import { connect, CultNetPeerError, dial, listen, validateCultNetMessage } from "../../../mod.ts";
import { assertFlow, assertHas, type Line } from "./flow.ts";
import { runMode, startMode } from "./peer_process.ts";
import { projectPath, runtimeCommand, temporaryFolder } from "../../support/files.ts";
import { dialRaw, startMesh } from "../../support/mesh.ts";

const OLDER = "https://github.com/GameCult/cultnet-ts/integration/contracts/";
const CURRENT = "https://github.com/GameCult/CultLib/contracts/cultnet/interop/";
const PEER = runtimeCommand(projectPath("cli/interop/peer.ts")).flat();
const SLOW = { timeout: 60_000 };

const ISOLATE = ["--user", "--map-root-user", "--net"];
const canIsolate = spawnSync("unshare", [...ISOLATE, "ip", "link", "set", "lo", "up"]).status === 0;
const ISOLATED = { ...SLOW, skip: !canIsolate && "unshare and ip made no network namespace" };
const isolated = (command: string[]) => spawnSync("unshare", [...ISOLATE, ...command], { encoding: "utf8", ...SLOW });

const serveOurs = () => serveInterop(identityOf({ "runtime-id": "S" }), {});
const dialOurs = (url: string, options = {}) =>
  dialInterop(identityOf({ "runtime-id": "D" }), url, { timeoutMs: 4000, ...options });

function record(schemaId: string, slots: unknown[]) {
  const storedAt = "2026-07-16T19:29:46.123456789+00:00";
  return { schemaId, recordKey: slots[1], storedAt, payloadEncoding: "messagepack", payload: encode(slots) };
}

/** A raw put of `cultnet.interop-<type>`, written by another library. */
function put(messageId: string, base: string, type: string, ...slots: unknown[]) {
  const version = `cultnet.interop_${type.replaceAll("-", "_")}.v0`;
  const document = record(`${base}cultnet.interop-${type}.schema.json`, [version, ...slots]);
  return { schemaVersion: "cultnet.document_put_raw.v0", messageId, document };
}

/**
 * A server like upstream's Rust one: it ignores intents under another base, and its receipts have no `error` slot.
 * `onIntent` may replace its answers to the first intent.
 */
async function scriptedServer(base: string, onIntent = (answers: Line[]): Line[] | "close" => answers) {
  const note = (body: string, ...tags: string[]) =>
    put("S-mutated-note", CURRENT, "note", "note:S", "S", "Title", body, ["S", "interop", "cultnet", ...tags]);
  const described = (schemaId: string, more: Line) => ({ schemaId, wireContracts: [], contentHash: "0", ...more });
  const helloId = `${base.replace(/integration\/|interop\//, "")}cultnet.hello.schema.json`;
  const schemas = [
    described(helloId, { kind: "wire_message" }),
    described(shippedSchema.$id, { kind: "document_payload", documentType: "cultnet.interop-note" }),
  ];

  function answer({ schemaVersion, messageId, document }: Line) {
    if (schemaVersion === "cultnet.hello.v0") return [{ schemaVersion, runtimeId: "S", runtimeKind: "rust" }];
    if (schemaVersion === "cultnet.schema_catalog_request.v0") {
      return [{ schemaVersion: "cultnet.schema_catalog_response.v0", messageId, schemas }];
    }
    if (schemaVersion === "cultnet.snapshot_request.v0") {
      return [{ schemaVersion: "cultnet.snapshot_response_raw.v0", messageId, documents: [note("Body.").document] }];
    }
    if (!document?.schemaId.startsWith(base)) return [];
    const [, id, target, second, third] = decode(document.payload) as string[];
    if (third === undefined) {
      return [put("S-fire-receipt", base, "fire-weapon-receipt", id, true, target, second, 1, 29)];
    }
    const [body, tags] = [`Body.${second}`, ["S", "interop", "cultnet", third]];
    return onIntent([
      put("S-mutation-receipt", base, "note-mutation-receipt", id, true, target, body, tags),
      note(body, third),
    ]);
  }

  const listener = await listen("rudp://127.0.0.1:0", { fastMode: false });
  const received: Line[] = [];
  const serving = (async () => {
    for await (const connection of listener) {
      for await (const { payload } of connection) {
        assert.deepEqual(await validateCultNetMessage(payload), []);
        received.push(decode(payload) as Line);
        const answers = answer(received.at(-1)!);
        if (answers === "close") await connection.close();
        else for (const message of answers) void connection.send("schema", encode(message));
      }
    }
  })();
  return { url: listener.url, received, [Symbol.asyncDispose]: () => listener.close().then(() => serving) };
}

/** Runs the command in this process. */
async function run(...args: string[]) {
  const printed = { out: "", err: "" };
  using patches = new DisposableStack();
  for (const [name, stream] of [["out", process.stdout], ["err", process.stderr]] as const) {
    patches.adopt(stream.write, (write) => stream.write = write);
    Object.assign(stream, { write: (text: string, done?: () => void) => (printed[name] += text, done?.()) });
  }
  return { code: await runInteropPeer(args), ...printed };
}

test("serve and dial print upstream's lines over TCP and RUDP, and SIGTERM ends serve cleanly", SLOW, async () => {
  await using server = startMode(PEER, "serve", { "runtime-id": "S", "runtime-kind": "test" });
  const { tcpPort, rudpPort, ...ready } = await server.line;
  assert.deepEqual(ready, { status: "ready", mode: "serve", runtimeId: "S", runtimeKind: "test" });
  const targets = [["tcp_framed", tcpPort, {}], ["rudp", rudpPort, { "target-rudp-port": rudpPort }]];
  for (const [transport, targetPort, flags] of targets) {
    const line = await runMode(PEER, "dial", { "runtime-id": "D", "target-port": tcpPort, ...flags });
    assertFlow(line, "S", "D");
    assertHas(line, { mode: "dial", runtimeId: "D", targetHost: "127.0.0.1", targetPort, transport });
    assert.equal(line.mutationReceipt.accepted, true);
    assert.deepEqual(
      line.remoteHello.transportProfiles[0].transports.map((
        shown: Line,
      ) => [shown.transportId, shown.host, shown.port]),
      [["interop-tcp", "127.0.0.1", tcpPort], ["interop-rudp", "127.0.0.1", rudpPort]],
    );
  }
  process.kill(server.pid, "SIGTERM");
  assert.equal(await server.ended, 0);
});

for (const [name, base] of [["older", OLDER], ["current", CURRENT]]) {
  test(`dial takes the ${name} ids from the catalog, and sends only the flow's five messages`, SLOW, async () => {
    await using server = await scriptedServer(base);
    assertFlow(await dialOurs(server.url), "S", "D");
    // Any message that the Rust peer does not know ends its RUDP server.
    assert.deepEqual(server.received.map(({ messageId }) => messageId), [
      undefined,
      "D-catalog",
      "D-snapshot",
      "D-decorate-put",
      "D-fire-put",
    ]);
  });

  test(`serve answers intents under the ${name} ids in kind, with nothing in between`, SLOW, async () => {
    await using server = await serveOurs();
    await using connection = await connect(server.urls[0], { fastMode: false });
    const frames = connection[Symbol.asyncIterator]();
    // Rust's dialer takes the next message for its answer, whatever that is.
    async function ask(message: Line, count = 1) {
      await connection.send("schema", encode(message));
      const answers: Line[] = [];
      while (answers.length < count) {
        const { payload } = (await frames.next()).value;
        assert.deepEqual(await validateCultNetMessage(payload), []);
        answers.push(decode(payload) as Line);
      }
      return answers;
    }
    const gist = ({ messageId, document }: Line) => [messageId, document.schemaId, decode(document.payload)];

    const [hello] = await ask({ schemaVersion: "cultnet.hello.v0", runtimeId: "D", runtimeKind: "rust" });
    assert.deepEqual(hello.supportedDocumentTypes, ["cultnet.interop-note"]);
    const [body, tags] = ["S serves this note with Cultwire.!", ["S", "interop", "cultnet", "tag"]];
    const answers = [
      ...await ask(put("1", base, "note-mutation-intent", "i", "note:S", "!", "tag"), 2),
      ...await ask(put("2", base, "fire-weapon-command", "c", "S", "bow")),
    ];
    assert.deepEqual(
      answers.map(gist),
      [
        put("S-mutation-receipt", base, "note-mutation-receipt", "i", true, "note:S", body, tags, null),
        put("S-mutated-note", CURRENT, "note", "note:S", "S", "A note from S", body, tags),
        put("S-fire-receipt", base, "fire-weapon-receipt", "c", true, "S", "bow", 1, 29, null),
      ].map(gist),
    );
    const [all] = await ask({ schemaVersion: "cultnet.snapshot_request.v0", messageId: "3" });
    assert.deepEqual(all.documents.map(({ recordKey }: Line) => recordKey), ["note:S"]);
  });
}

test("dial takes answers in either order, under its put's id, or after a write receipt", SLOW, async () => {
  const messageId = "D-decorate-put";
  const admitted = { schemaVersion: "cultnet.write_admitted.v0", operation: "put", schemaId: "s", recordKey: "k" };
  for (
    const rewrite of [
      (answers: Line[]) => answers.toReversed(),
      (answers: Line[]) => answers.map((answer) => ({ ...answer, messageId })),
      (answers: Line[]) => [{ ...admitted, messageId }, ...answers],
    ]
  ) {
    await using server = await scriptedServer(CURRENT, rewrite);
    assertFlow(await dialOurs(server.url), "S", "D");
  }
});

test("dial says which step failed, and why", SLOW, async () => {
  const declined = put("r", OLDER, "note-mutation-receipt", "D-decorate", false, "note:S", "", [], "No\x1b");
  const cases: [Line[] | "close", RegExp][] = [
    [[{ schemaVersion: "cultnet.error.v0", error: "Busy" }], /receipt for .*intent.*: Busy/],
    [[declined], /did not accept the intent: "No\\u001b"/],
    [[put("r", OLDER, "note-mutation-receipt", "i", 7)], /receipt for .*accepted/],
    ["close", /receipt for .*: The connection closed/],
  ];
  for (const [answers, message] of cases) {
    await using server = await scriptedServer(OLDER, () => answers);
    await assert.rejects(dialOurs(server.url), { message });
  }
  await using server = await scriptedServer(OLDER);
  await assert.rejects(
    dialOurs(server.url, { idBase: "cultlib", timeoutMs: 1000 }),
    /receipt for .*CultLib.*timeoutMs/,
  );
});

test("ends with different schema files are told so", async () => {
  using folder = temporaryFolder();
  writeFileSync(folder.file("note.json"), `\uFEFF{"$id":"urn:another"}`);
  await using server = await serveOurs();
  const flags = ["--target-rudp-port", new URL(server.urls[0]).port, "--schema-path", folder.file("note.json")];
  const { code, out, err } = await run("dial", "--runtime-id", "D", ...flags);
  assert.deepEqual([code, out], [1, ""]);
  assert.match(err, /none under "urn:another"; give both ends one schema file/);
});

test("serve refuses an intent that it cannot apply, and keeps its note", SLOW, async () => {
  await using server = await serveOurs();
  await using raw = await dialRaw(server.urls[0]);
  const refusalOf = async (...slots: unknown[]) => {
    const { messageId, code, error } = await raw.ask(put("m", OLDER, "note-mutation-intent", "i", ...slots));
    return `${messageId} ${code} ${error}`;
  };
  assert.match(await refusalOf("note:X", "!", "tag"), /^m null There is no note "note:X"/);
  assert.match(await refusalOf("note:S", "!".repeat(65_536), "tag"), /^m null The note would grow past/);
  assert.match(await refusalOf("note:S", 7, "tag"), /^m message_invalid .*appendBody/);
  assert.deepEqual((await dialOurs(server.urls[0])).retrievedNote.tags, ["S", "interop", "cultnet"]);
});

test("serve takes puts of up to 64 notes, and no deletes, as its hello says", async () => {
  await using server = await serveOurs();
  await using client = await dial(server.urls[0]);
  const [note] = await client.rawSnapshot();
  const puts = Array.from({ length: 70 }, (_, index) => client.putRaw({ ...note, recordKey: `n${index}` }));
  assert.equal((await Promise.allSettled(puts)).filter(({ status }) => status === "fulfilled").length, 63);
  await client.putRaw(note);
  await assert.rejects(client.delete(note.schemaId, note.recordKey), CultNetPeerError);
});

test("the shipped schema describes the note that is served", SLOW, async () => {
  const { Ajv2020 } = await import("ajv/dist/2020.js");
  const isValid = new Ajv2020({ strict: true }).compile(shippedSchema);
  await using server = await serveOurs();
  const { mutatedNote } = await dialOurs(server.urls[0]);
  assert.deepEqual([isValid(mutatedNote), isValid({ ...mutatedNote, title: "" })], [true, false]);
  assert.deepEqual(Object.keys(mutatedNote), Object.keys(shippedSchema.properties));
});

test("a server can leave its profiles out of hello, for TypeScript peers that refuse the key", SLOW, async () => {
  await using mesh = await startMesh({ hello: { transportProfiles: undefined } });
  await using raw = await dialRaw(mesh.url);
  const hello = await raw.ask({ schemaVersion: "cultnet.hello.v0", runtimeId: "D", runtimeKind: "node" });
  assert.deepEqual([hello.schemaVersion, "transportProfiles" in hello], ["cultnet.hello.v0", false]);
});

test("a command line that cannot be used exits 2 and names the cause", async () => {
  const faults = {
    "": /Give one mode/,
    "serve dial": /Give one mode/,
    "serve": /--runtime-id is required/,
    "serve --runtime-id=": /--runtime-id must not be blank/,
    "serve --runtime-id S --colour red": /--colour/,
    "serve --runtime-id S --tcp-port 65536": /--tcp-port must be a whole number from 0 to 65535/,
    "serve --runtime-id S --discovery-port 4075": /--discovery-group is required/,
    "dial --runtime-id D": /--target-port or --target-rudp-port is required/,
    "dial --runtime-id D --id-base toString": /--id-base must be cultlib or cultnet-ts/,
    "probe --runtime-id P --timeout-ms 1e3": /--timeout-ms must be a whole number/,
  };
  for (const [line, message] of Object.entries(faults)) {
    const { code, out, err } = await run(...line.split(" ").filter(Boolean));
    assert.deepEqual([code, out], [2, ""], line);
    assert.match(err, message);
  }
  assert.match((await run("--help")).out, /^Usage/);
  assert.match((await run("serve", "--runtime-id", "S", "--schema-path", projectPath("deno.json"))).err, /has no \$id/);
});

test("serve on every interface needs --public, and a host to announce", ISOLATED, () => {
  const everywhere = [...PEER, "serve", "--runtime-id", "S", "--bind-host", "0.0.0.0"];
  const announcing = [...everywhere, "--public", "--discovery-group", "239.77.44.11", "--discovery-port", "4075"];
  for (const [command, message] of [[everywhere, /needs --public/], [announcing, /needs --advertise-host/]] as const) {
    const { status, stderr } = isolated(command);
    assert.equal(status, 2);
    assert.match(stderr, message);
  }
});

test("the run against another peer passes for one that conforms, and fails for one that does not", ISOLATED, () => {
  const runtimes = JSON.stringify({ here: PEER.slice(0, -1) });
  const against = (peer: string) =>
    isolated(runtimeCommand(projectPath("tests/cli/interop/other_peer.ts"), peer, runtimes).flat());
  const good = against(PEER.map((word) => `'${word}'`).join(" "));
  assert.match(good.stdout, /^6 checks passed, 0 failed/m, good.stderr);
  const bad = against("echo {}");
  assert.match(bad.stdout, /^0 checks passed, 6 failed/m);
  assert.deepEqual([good.status, bad.status], [0, 1]);
});
