import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import * as fc from "fast-check";
import type { Shape } from "../../cache/codec/shape.ts";
import { MESSAGE_CODECS } from "../../contracts/messages/union.ts";
import { documentDescriptor, messageSchemas, wireDescriptors } from "../../contracts/mod.ts";
import {
  CodecError,
  type CultNetMessage,
  encodeCultNetMessage,
  parseCultNetMessage,
  validateCultNetMessage,
} from "../../mod.ts";
import { upstreamFile } from "../support/files.ts";
import { Note } from "../support/notes.ts";

// deno-lint-ignore no-explicit-any
type Loose = any;

const SOURCE = "sourceRuntimeId sourceAgentId sourceRole tags";
const IDENTITY = "schemaId schemaName schemaVersion schemaContentHash recordKey storedAt";
const RAW = `${IDENTITY} payloadEncoding payload ${SOURCE}`;
const TYPED = `schemaId recordKey storedAt payload ${SOURCE}`;
const SHARD = "shardId shardEpoch";
const PUT = `messageId document(${RAW}) ${SHARD} terms(expiresAt ifVersion outline)`;
const DELETE = `messageId schemaId recordKey ${SHARD} terms(expiresAt ifVersion outline)`;
const SESSION = "verseId authorityRuntimeId protocolId routeGeneration clientNonce";
const REF = "schemaId recordKey";
const SELECTION = `selection(schemas keys fields(index op values number) cites(target(${REF}) role) cited(role exists)
  projection descending limit cursor orderBy)`;
const BODIES = "includeSnapshot consumerRuntimeId bodyIds supportedBodyTransports";
const CLAIM = `${SHARD} frame subjectId claimKind claimHash claimSummary`;
const PROFILES =
  `transportProfiles(schemaVersion runtimeId transports(transportId protocol host port path discoveryGroup
  wireContracts reconnectPolicy(schemaVersion policyId baseDelayMs maxDelayMs maxJitterMs maxAttempts)
  channels(channelId delivery ordering maxPayloadBytes maxFragmentBytes maxPendingReliablePackets)))`;

/** The keys that follow `schemaVersion`, in the order of C#'s classes. */
const KEYS = {
  "cultnet.hello.v0": `runtimeId runtimeKind agentId role displayName supportedDocumentTypes
    supportedMutationContracts(documentType payloadSchemaVersion operations authority intentDocumentTypes
    receiptDocumentTypes notes) supportedMessageVersions ${PROFILES} supportsSchemaCatalog`,
  "cultnet.discovery_probe.v0": "messageId requesterRuntimeId",
  "cultnet.discovery_announce.v0": `messageId runtimeId runtimeKind displayName agentId tcpHost tcpPort wireContract
    supportedDocumentTypes ${PROFILES} supportsSchemaCatalog`,
  "cultnet.login.v0": "nonce auth password",
  "cultnet.register.v0": "nonce email password name",
  "cultnet.verify.v0": "nonce session",
  "cultnet.login_success.v0": "nonce session",
  "cultnet.schema_catalog_request.v0": "messageId includeSchemaJson schemaIds kinds",
  "cultnet.schema_catalog_response.v0":
    "messageId schemas(schemaId kind schemaVersion documentType title wireContracts contentHash schemaJson)",
  "cultnet.document_put_raw.v0": PUT,
  "cultnet.document_put.v0": `messageId document(${TYPED})`,
  "cultnet.document_delete.v0": DELETE,
  "cultnet.write_admitted.v0": "messageId operation schemaId recordKey",
  "cultnet.snapshot_request.v0": `messageId schemaIds recordKeys ${SHARD} perKey`,
  "cultwire.outline.v0": "number outline",
  "cultwire.version_request.v0": "messageId schemaId schemaName recordKey",
  "cultwire.version_response.v0": `messageId version document(${RAW})`,
  "cultwire.token_request.v0": "",
  "cultwire.token.v0": "token",
  "cultwire.snapshot_part.v0": "messageId schemaId schemaName recordKeys stamps payloads removedKeys",
  "cultnet.snapshot_response_raw.v0": `messageId documents(${RAW}) ${SHARD} shardLogSequence`,
  "cultnet.snapshot_response.v0": `messageId documents(${TYPED})`,
  "cultnet.snapshot_request.v1": `messageId ${SELECTION} ${SHARD}`,
  "cultnet.snapshot_response_raw.v1": `messageId matched asOf next headers(${IDENTITY} ${SOURCE}) documents(${RAW})
    edges(from(${REF}) role to(${REF}) payloadEncoding payload) ${SHARD} shardLogSequence orderBy`,
  "cultnet.database_subscribe.v0": `messageId subscriptionId schemaIds recordKeys ${BODIES}`,
  "cultnet.database_subscribe.v1": `messageId subscriptionId ${SELECTION} ${BODIES}`,
  "cultnet.database_unsubscribe.v0": "messageId subscriptionId",
  "cultnet.database_change_raw.v0":
    `messageId subscriptionId changeKind document(${RAW}) recordKey schemaId commitId commitCount`,
  "cultnet.shard_catalog_request.v0": "messageId schemaIds recordKeys",
  "cultnet.shard_catalog_response.v0": `messageId shards(shardId ownerRuntimeId epoch isPrimary schemaIds keyPrefix
    primaryEndpoints replicaEndpoints readReplicaEndpoints region authorityLeaseId)`,
  "cultnet.shard_log_request.v0": `messageId ${SHARD} afterSequence limit`,
  "cultnet.shard_log_response.v0": `messageId ${SHARD} entries(sequence committedAt changeKind put(schemaVersion ${PUT})
    delete(schemaVersion ${DELETE})) resyncRequired reason compactedThrough`,
  "cultnet.simulation_observation.v0": `messageId observation(witnessRuntimeId ${CLAIM} weight observedAt)`,
  "cultnet.simulation_consensus_candidate.v0":
    `messageId ${CLAIM} witnessCount supportWeight totalWeight hasQuorum confidence`,
  "cultnet.operation_request.v0":
    "messageId serviceId operation payloadSchema payloadEncoding payload sourceRuntimeId targetRuntimeId",
  "cultnet.operation_response.v0":
    "messageId serviceId operation status payloadSchema payloadEncoding payload diagnostics sourceRuntimeId",
  "cultwire.operation_call.v1": "messageId serviceId operation shapes input targetRuntimeId",
  "cultwire.operation_result.v1": "messageId frame result",
  "cultmesh.session_open.v2": `messageId sourceRuntimeId ${SESSION}`,
  "cultmesh.session_accepted.v2": `messageId accepted ${SESSION} providerKeyId providerSignature error`,
  "cultmesh.verse_catalog_request.v0": "messageId verseIds transportVersion",
  "cultmesh.verse_catalog_response.v0": `messageId verses(verseId displayName authorityModel
    compatibility(transportVersion rulesHash compatibleVerseIds requiredPluginIds optionalPluginIds) discoveryEndpoints
    authorityRuntimeIds authorityRoutes(authorityRuntimeId endpoint protocolIds priority generation
    certificate(providerKeyId providerPublicKeyX providerPublicKeyY odinKeyId issuedAtUnixMilliseconds
    expiresAtUnixMilliseconds signature)) parentVerseId description)`,
  "cultmesh.peer_exchange_request.v0": "messageId verseId roles knownPeerIds limit",
  "cultmesh.peer_exchange_response.v0":
    "messageId peers(peerId verseId endpoints roles shardIds region authorityLeaseId expiresAt signature)",
};

const schemas = new Map(messageSchemas().map(({ schemaVersion, schema }) => [schemaVersion, schema as Loose]));

/** A value of a shape. Unless `full`, members are left out and leaves are now and then of the kind that readers refuse. */
function valueOf(shape: Shape, schema: Loose, full: boolean): fc.Arbitrary<Loose> {
  const mostly = <T>(usual: T, ...odd: T[]) =>
    full ? fc.constant(usual) : fc.integer({ min: 0, max: 11 * odd.length }).map((at) => odd[at] ?? usual);
  switch (shape.kind) {
    case "keyed": {
      const members = shape.members.map(({ name, shape }) => [name, valueOf(shape, schema.properties[name], full)]);
      const required = shape.members.filter((member) => full || !member.optional || member.encodedDefault);
      return fc.record(Object.fromEntries(members.reverse()), {
        requiredKeys: required.map(({ name }) => name as never),
      });
    }
    case "nullable": {
      const item = valueOf(shape.item, schema.oneOf?.[0] ?? schema, full);
      return full ? item : fc.option(item);
    }
    case "list":
      return fc.array(valueOf(shape.item, schema.items, full), { minLength: +full, maxLength: full ? 1 : 2 });
    case "literal":
      return fc.constantFrom(...shape.values);
    case "string":
      return mostly(schema.enum?.[0] ?? "text", "", " \t", "\x85", " é");
    case "bytes":
      return mostly(Uint8Array.of(0x90), new Uint8Array());
    case "bool":
      return fc.boolean();
    case "long":
      return mostly(7n, -(2n ** 63n));
    case "float64":
      return mostly(0.5, 1, NaN, Infinity);
    default:
      return mostly(7, 0, -1, 2 ** 40);
  }
}

function messages(version: string, full: boolean) {
  return valueOf(MESSAGE_CODECS.get(version)!.shape, schemas.get(version), full);
}

function outline(value: Loose): string {
  if (Array.isArray(value)) return outline(value[0]);
  if (value?.constructor !== Object) return "";
  return `(${Object.entries(value).map(([key, member]) => key + outline(member)).join(" ")})`;
}

/** Every leaf with the key that holds it. */
function leaves(value: Loose, key = ""): [string, unknown][] {
  if (Array.isArray(value)) return value.flatMap((item) => leaves(item, key));
  return value?.constructor === Object
    ? Object.entries(value).flatMap(([key, item]) => leaves(item, key))
    : [[key, value]];
}

function scrambled(value: Loose): Loose {
  if (Array.isArray(value)) return value.map(scrambled);
  if (value?.constructor !== Object) return value;
  return Object.fromEntries([["later", [{}]], ...Object.entries(value).reverse().map(([k, v]) => [k, scrambled(v)])]);
}

const read = (message: object): Loose => parseCultNetMessage(encode(message, { useBigInt64: true }));
const written = (message: object): Loose => decode(encodeCultNetMessage(message as CultNetMessage));

test("every message is written in C#'s key order, validates, and is read back in any order", async () => {
  assert.deepEqual([...schemas.keys()].sort(), ["cultnet.error.v0", ...Object.keys(KEYS)].sort());
  for (const [version, keys] of Object.entries(KEYS)) {
    const [message] = await fc.sample(messages(version, true), { seed: 1, numRuns: 1 });
    const frame = encodeCultNetMessage(message);
    assert.equal(outline(decode(frame)), `(${`schemaVersion ${keys}`.replace(/\s+/g, " ").trim()})`);
    assert.deepEqual(await validateCultNetMessage(frame), [], version);
    assert.deepEqual(parseCultNetMessage(frame), structuredClone(message));
    assert.deepEqual(read(scrambled(decode(frame))), structuredClone(message));
  }
});

test("whatever encodes would pass the strictest reader, and the rest is refused", { timeout: 30_000 }, async () => {
  // These are echoed from a request, are free text, or are the server's to judge.
  const mayBeBlank =
    /^(messageId|subscriptionId|serviceId|operation|shardId|payload|payloadEncoding|diagnostics|ifVersion|token)$/;
  const mayBeSpace = /^(recordKeys?|removedKeys|keyPrefix)$/;
  let refused = 0;
  for (const version of Object.keys(KEYS)) {
    let sent = 0;
    const check = async (message: CultNetMessage) => {
      const before = structuredClone(message);
      const frame = await Promise.try(encodeCultNetMessage, message).catch((error) => {
        assert.ok(error instanceof CodecError && error.path.length > 0, error);
        refused++;
      });
      assert.deepEqual(structuredClone(message), before);
      if (!frame) return;
      sent++;
      assert.deepEqual(await validateCultNetMessage(frame), []);
      assert.deepEqual(encodeCultNetMessage(parseCultNetMessage(frame)), frame);
      for (const [key, leaf] of version.endsWith(".v1") ? [] : leaves(decode(frame))) {
        assert.notEqual(leaf, null, key);
        // A handshake with a blank member is refused with a code, in an answer that echoes it.
        if (typeof leaf === "string" && !mayBeBlank.test(key) && !version.startsWith("cultmesh.session")) {
          assert.match(leaf, mayBeSpace.test(key) ? /./ : /[^\s\x85]/);
        }
      }
    };
    await fc.assert(fc.asyncProperty(messages(version, false), check), { seed: 6, numRuns: 80 });
    assert.ok(sent >= 5, `only ${sent} of ${version} were written`);
  }
  assert.ok(refused > 100);
});

test("a blank optional string is left out, and a blank required one is refused by path", () => {
  const hello = { schemaVersion: "cultnet.hello.v0", runtimeId: "r", runtimeKind: "k", supportsSchemaCatalog: true };
  assert.deepEqual(written({ ...hello, role: "", displayName: " " }), hello);
  assert.throws(() => written({ ...hello, supportedDocumentTypes: ["a", " "] }), {
    code: "invalid_value",
    path: ["supportedDocumentTypes", 1],
  });
  assert.throws(() => written({ ...hello, runtimeId: 5 }), { code: "type_mismatch", path: ["runtimeId"] });
});

test("a shard's unset keys are left out of a catalog, and a page's are nil", () => {
  const shard = { shardId: "s", ownerRuntimeId: "o", epoch: 1 };
  const catalog = read({
    schemaVersion: "cultnet.shard_catalog_response.v0",
    messageId: "",
    shards: [{ ...shard, keyPrefix: "" }],
  });
  assert.equal(catalog.shards[0].region, null);
  assert.equal(
    outline(written(catalog).shards),
    "(shardId ownerRuntimeId epoch isPrimary schemaIds primaryEndpoints replicaEndpoints readReplicaEndpoints)",
  );
  const header = { schemaId: "s", recordKey: "k", storedAt: "2026-01-01T00:00:00Z" };
  const documents = [{ ...header, payloadEncoding: "messagepack", payload: Uint8Array.of(1) }];
  const page = { schemaVersion: "cultnet.snapshot_response_raw.v1", messageId: "m", matched: 1, asOf: 2n ** 52n };
  const parsed = read({ ...page, headers: [{ ...header, tags: null }], documents });
  assert.deepEqual([parsed.asOf, parsed.next, parsed.headers], [2 ** 52, null, [header]]);
  assert.equal(
    outline(written(parsed)),
    `(schemaVersion messageId matched asOf next headers(${IDENTITY} ${SOURCE}) documents(${RAW}) edges ${SHARD} shardLogSequence)`,
  );
});

test("Python's departures and a newer peer's values are read, though we never write them", () => {
  const hello = read({
    schemaVersion: "cultnet.hello.v0",
    runtimeId: "py",
    runtimeKind: "python",
    supportedMutationContracts: [{ documentType: "d", operations: ["shardLog"], authority: "runtime", notes: null }],
    transportProfiles: [{
      schemaVersion: "cultnet.transport_profile.v0",
      runtimeId: "py",
      transports: [{ transportId: "q", protocol: "quic", port: 0, host: null, channels: [] }],
    }],
  });
  assert.deepEqual([hello.supportedMutationContracts[0].operations, hello.supportsSchemaCatalog], [
    ["shardLog"],
    false,
  ]);
  assert.throws(() => written(hello), { path: ["supportedMutationContracts", 0, "operations", 0] });
  const schemas = [{ schemaId: "s", kind: "wire_message", wireContracts: ["cultnet.hello.v0"], contentHash: "h" }];
  assert.deepEqual(
    read({ schemaVersion: "cultnet.schema_catalog_response.v0", messageId: "", schemas }).schemas,
    schemas,
  );
  assert.deepEqual(read({ schemaVersion: "cultnet.database_subscribe.v0", messageId: "m", schemaIds: null }), {
    schemaVersion: "cultnet.database_subscribe.v0",
    messageId: "m",
    subscriptionId: "",
    includeSnapshot: true,
  });
});

test("a selection that the server must refuse reaches it as it was", () => {
  const fields = [{ index: " ", op: "like", values: [], number: "" }];
  const selection = {
    schemas: [],
    keys: [""],
    fields,
    cites: { target: { schemaId: "" } },
    projection: "all",
    limit: 0,
  };
  const parsed = read({ schemaVersion: "cultnet.snapshot_request.v1", messageId: "m", selection });
  const cites = { target: { schemaId: "", recordKey: "" }, role: null };
  assert.deepEqual(written(parsed).selection, { ...selection, cites, cited: null, descending: false, cursor: null });
});

const vectors = upstreamFile("vectors/selection.json");

test("selections are read from and written as C#'s bytes", { skip: vectors.skip }, () => {
  const cases = JSON.parse(readFileSync(vectors.path, "utf8")).vectors;
  assert.ok(cases.length > 10);
  const request = {
    schemaVersion: "cultnet.snapshot_request.v1",
    messageId: "m",
    selection: "@",
    shardId: null,
    shardEpoch: null,
  };
  const [before, after] = Buffer.from(encode(request)).toString("latin1").split("\xa1@");
  for (const { name, selection, selectionMessagePackBase64 } of cases) {
    const frame = new Uint8Array(Buffer.from(before + atob(selectionMessagePackBase64) + after, "latin1"));
    assert.deepEqual(parseCultNetMessage(frame), { ...request, selection }, name);
    assert.deepEqual(encodeCultNetMessage({ ...request, selection } as CultNetMessage), frame, name);
  }
});

test("the catalog describes each message, shared shape and document under upstream's ids", async () => {
  const all = [...wireDescriptors(), documentDescriptor(Note), documentDescriptor(Note, { b: [{ d: 1, C: 2 }], a: 0 })];
  const frame = encodeCultNetMessage({
    schemaVersion: "cultnet.schema_catalog_response.v0",
    messageId: "m",
    schemas: all,
  });
  assert.deepEqual(await validateCultNetMessage(frame), []);
  for (const { schemaJson, contentHash } of all) {
    assert.equal(contentHash, createHash("sha256").update(schemaJson!).digest("hex"));
  }
  const { kind, schemaId, documentType, schemaJson } = all.at(-1)!;
  assert.deepEqual([kind, schemaId, documentType, schemaJson], [
    "document_payload",
    Note.schemaId,
    Note.name,
    '{"a":0,"b":[{"C":2,"d":1}]}',
  ]);
  const kinds = new Map(all.map(({ schemaId, kind }) => [schemaId.split("CultLib/contracts/cultnet/")[1], kind]));
  const kindsOf = (...stems: string[]) => [...new Set(stems.map((stem) => kinds.get(`${stem}.schema.json`)))];
  assert.deepEqual(kindsOf("cultnet.login-success", "cultnet.snapshot-request.v1", "interop/cultnet.write-admitted"), [
    "wire_message",
  ]);
  assert.deepEqual(kindsOf("cultnet.error"), [undefined]);
  const shapes =
    "raw-document-record raw-document-header document-record schema-descriptor document-mutation-contract transport-profile selection";
  assert.deepEqual(kindsOf(...shapes.split(" ").map((stem) => `cultnet.${stem}`)), ["shared_contract"]);
});
