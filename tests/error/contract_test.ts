import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { encode } from "@msgpack/msgpack";
import { messageSchemas, sharedSchemas } from "../../contracts/mod.ts";
import {
  createCultNetError,
  type CultNetErrorMessage,
  CultNetPeerError,
  encodeCultNetMessage,
  parseCultNetMessage,
  refusals,
  validateCultNetMessage,
} from "../../mod.ts";
import { fromHex, projectPath, readVector, toHex, upstreamFile } from "../support/files.ts";

const V0 = "cultnet.error.v0";
const CONSTRUCTORS = {
  selection_invalid: refusals.selectionInvalid,
  cursor_stale: refusals.cursorStale,
  cursor_invalid: refusals.cursorInvalid,
  reference_outside_target: refusals.referenceOutsideTarget,
  variant_unsupported: refusals.variantUnsupported,
  unowned_schema: refusals.unownedSchema,
  unsupported_schema_version: refusals.unsupportedSchemaVersion,
  message_invalid: refusals.messageInvalid,
  snapshot_document_limit_exceeded: refusals.snapshotDocumentLimitExceeded,
  snapshot_byte_limit_exceeded: refusals.snapshotByteLimitExceeded,
  document_unservable: refusals.documentUnservable,
};

function parseError(sent: Uint8Array | object): CultNetErrorMessage {
  const message = parseCultNetMessage(sent instanceof Uint8Array ? sent : encode({ schemaVersion: V0, ...sent }));
  assert.ok(message.schemaVersion === V0);
  return message;
}

function typed(fields: object) {
  return { schemaVersion: V0, messageId: null, routingHint: null, known: false, code: null, details: null, ...fields };
}

const vectors = readVector("csharp/errors.json");
for (const vector of vectors) {
  const bytes = new Uint8Array(Buffer.from(vector.messagePackBase64, "base64"));
  const expected = JSON.parse(
    JSON.stringify(vector.expected),
    (key, value) => ["asOf", "current", "epoch"].includes(key) ? BigInt(value) : value,
  );
  const construct = CONSTRUCTORS[expected.code as keyof typeof CONSTRUCTORS];

  test(`C#'s ${vector.name} error decodes typed, validates and is written again the same`, async () => {
    const message = parseError(bytes);
    assert.deepEqual(message, typed({ ...expected, known: construct !== undefined }));
    assert.equal(toHex(encodeCultNetMessage(message)), toHex(bytes));
    assert.deepEqual(await validateCultNetMessage(bytes), []);
  });

  if (!construct && expected.code !== null) continue;
  test(`our constructors build C#'s ${vector.name} error byte for byte`, async () => {
    const { error, messageId, routingHint, details } = expected;
    const built = encodeCultNetMessage(
      createCultNetError(error, { messageId, routingHint, refusal: construct?.(details) }),
    );
    assert.equal(toHex(built), toHex(bytes));
    assert.deepEqual(await validateCultNetMessage(built), []);
  });
}

test("the registry, the constructors and C#'s vectors have the same eleven codes", () => {
  const schema = JSON.parse(readFileSync(projectPath("contracts/cultnet.error.schema.json"), "utf8"));
  assert.deepEqual(schema.$defs.knownCode.enum, Object.keys(CONSTRUCTORS));
  assert.equal(Object.keys(refusals).length, 11);
  const covered = new Set(vectors.map((vector: typeof vectors[0]) => vector.expected.code));
  assert.deepEqual(Object.keys(CONSTRUCTORS).filter((code) => !covered.has(code)), []);
});

test("the schema files are what the codecs generate (run `deno task schemas` if not)", () => {
  const files = readdirSync(projectPath("contracts")).filter((name) => name.endsWith(".schema.json"));
  assert.deepEqual(
    Object.fromEntries(files.map((name) => [name, JSON.parse(readFileSync(projectPath(`contracts/${name}`), "utf8"))])),
    Object.fromEntries([...messageSchemas(), ...sharedSchemas()].map(({ fileName, schema }) => [fileName, schema])),
  );
});

test("the error schema branches with oneOf, not and const, which C#'s validator implements", () => {
  const text = readFileSync(projectPath("contracts/cultnet.error.schema.json"), "utf8");
  assert.doesNotMatch(text, /"(if|then|else|allOf|anyOf)":/);
  const { oneOf, required } = JSON.parse(text);
  assert.deepEqual(required, ["schemaVersion", "error", "messageId", "routingHint", "code", "details"]);
  assert.deepEqual(
    oneOf.slice(0, 11).map((branch: typeof oneOf[0]) => branch.properties.code.const),
    Object.keys(CONSTRUCTORS),
  );
  assert.deepEqual(oneOf[12].properties.code.not, { $ref: "#/$defs/knownCode" });
});

test("the schema refuses details that are not exactly their code's", async () => {
  const base = { schemaVersion: V0, error: "no", messageId: null, routingHint: null };
  for (
    const wrong of [
      { code: "cursor_stale", details: { field: "limit" } },
      { code: "cursor_stale", details: { asOf: 1, current: 2, field: null } },
      { code: "cursor_stale", details: { asOf: -1, current: 2 } },
      { code: "selection_invalid", details: { field: "keys" } },
      { code: "cursor_invalid", details: {} },
      { code: "document_unservable", details: null },
      { code: null, details: {} },
      { code: "Not-A-Code", details: null },
      { code: null },
      { code: null, details: null, extra: 1 },
    ]
  ) assert.notDeepEqual(await validateCultNetMessage(encode({ ...base, ...wrong })), [], JSON.stringify(wrong));
});

test("the two byte-bound codes stay apart although their details are alike", () => {
  for (
    const details of [{ responseBytes: 70_001, maxSnapshotBytes: 65_535 }, { responseBytes: 9, maxSnapshotBytes: 8 }]
  ) {
    for (const code of ["snapshot_byte_limit_exceeded", "document_unservable"] as const) {
      const sent = encodeCultNetMessage(createCultNetError("big", { refusal: CONSTRUCTORS[code](details) }));
      assert.deepEqual(parseError(sent), typed({ error: "big", known: true, code, details }));
    }
  }
});

test("a code fixes its details, for the compiler and at run time", () => {
  // @ts-expect-error cursor_stale has no field.
  const mixed = refusals.cursorStale({ field: "limit" });
  assert.throws(() => createCultNetError("no", { refusal: mixed }), { name: "CodecError", path: ["asOf"] });
  // @ts-expect-error Only registry codes are sent.
  assert.throws(() => createCultNetError("no", { refusal: { known: true, code: "mine", details: null } }), /registry/);
  const response = createCultNetError("old", { refusal: refusals.cursorStale({ asOf: 1n, current: 3n }) });
  assert.ok(response.known && response.code === "cursor_stale");
  assert.equal(response.details.current - response.details.asOf, 2n);
  // @ts-expect-error Another code's key is out of reach.
  assert.equal(response.details.field, undefined);
});

const deployed = upstreamFile("vectors/error-deployed.json");
test("every five-key error that C# sends today decodes typed", { skip: deployed.skip }, () => {
  const expected: Record<string, object | null> = {
    selection_invalid_schemas_null: { field: "schemas", value: null },
    selection_invalid_field_value: { field: "keys", value: "   " },
    cursor_stale: { asOf: 1n, current: 2n },
    cursor_invalid: null,
    reference_outside_target: null,
    variant_unsupported_subscription_ended: { subscriptionId: "sub-1" },
    variant_unsupported_no_subscription: { subscriptionId: null },
    unowned_schema: { schemaId: "some.schema.v1" },
  };
  const { vectors } = JSON.parse(readFileSync(deployed.path, "utf8"));
  assert.equal(vectors.length, 9);
  for (const { name, hex, message: { error, code, details } } of vectors) {
    const known = name in expected;
    assert.deepEqual(
      parseError(fromHex(hex)),
      typed({ error, code, known, details: known ? expected[name] : details }),
    );
  }
});

test("the five-key shape's field and value become the key that they stand for", () => {
  const padding = { asOf: null, current: null };
  const details = { field: "schemaVersion", value: "x.v9", ...padding };
  assert.deepEqual(
    parseError({ error: "e", routingHint: null, code: "unsupported_schema_version", details }),
    typed({ error: "e", known: true, code: "unsupported_schema_version", details: { schemaVersion: "x.v9" } }),
  );
  const invalid = parseError({
    error: "e",
    code: "message_invalid",
    details: { field: "field", value: null, ...padding },
  });
  assert.deepEqual(invalid, typed({ error: "e", known: true, code: "message_invalid", details: { field: "field" } }));
});

test("the two-key shape and v1 decode into the same type", () => {
  assert.deepEqual(parseError({ error: "boom" }), typed({ error: "boom" }));
  const details = { field: null, value: null, asOf: null, current: null };
  const v1 = { error: "full", routingHint: null, code: "limit_reached", details, messageId: "9" };
  assert.deepEqual(parseError({ schemaVersion: "cultnet.error.v1", ...v1 }), typed(v1));
});

test("Python's shape decodes typed, with its id and its own codes", () => {
  const details = { responseBytes: 2000, maxSnapshotBytes: 1000 };
  const limit = { messageId: "s-1", error: "big", code: "snapshot_byte_limit_exceeded", details };
  assert.deepEqual(parseError(limit), typed({ ...limit, known: true }));
  const own = { messageId: "p-1", error: "bad", code: "malformed_document_put" };
  assert.deepEqual(parseError(own), typed(own));
  assert.deepEqual(parseError({ messageId: "", error: "x" }), typed({ error: "x" }));
});

test("Python's refusal of a document too large for RUDP is typed, and its added keys are kept", () => {
  const details = { responseBytes: 9e7, maxSnapshotBytes: null };
  const sent = { messageId: "p", error: "big", code: "document_unservable" };
  const whole = { ...sent, details: { ...details, fragmentCount: 87891, maxFragmentCount: 65535 } };
  assert.deepEqual(parseError(whole), typed({ ...sent, known: true, details, raw: { schemaVersion: V0, ...whole } }));
});

test("whatever the typed fields cannot hold stays in raw, and the refusal still arrives", () => {
  for (
    const sent of [
      { retryAfterMs: 5 },
      { details: { why: "no code" } },
      { code: "cursor_invalid", details: { position: 3 } },
      { code: "other", details: [1, 2] },
      { routingHint: { reason: 7 } },
      { routingHint: { shard: null, reason: "moved", to: "elsewhere" } },
    ]
  ) assert.deepEqual(parseError({ error: "e", ...sent }).raw, { schemaVersion: V0, error: "e", ...sent });
});

test("a registry code with details that are not its own is kept as other", () => {
  const sent = { error: "e", code: "cursor_stale", details: { asOf: "yesterday" } };
  assert.deepEqual(parseError(sent), typed(sent));
  assert.deepEqual(parseError({ error: "e", code: "constructor" }), typed({ error: "e", code: "constructor" }));
});

test("a peer error's message is the text, made safe to print, and its response is exact", () => {
  assert.equal(new CultNetPeerError(createCultNetError("échec 🚫")).message, "échec 🚫");
  const error = new CultNetPeerError(parseError({ error: "\x1b[2Jgone" }));
  assert.equal(error.message, "\\u001b[2Jgone");
  assert.equal(error.response.error, "\x1b[2Jgone");
});
