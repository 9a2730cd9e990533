/** The JSON Schemas of the messages, generated from their codecs and the code registry. */

import type { Shape } from "../cache/codec/shape.ts";
import { RawDocument, RawHeader, TypedDocument } from "./messages/documents.ts";
import { ERROR_SHAPE } from "./messages/error.ts";
import { Contract } from "./messages/hello.ts";
import { MESSAGE_CODECS } from "./messages/union.ts";
import { Profile } from "./messages/profile.ts";
import { REGISTRY } from "./messages/refusal.ts";
import { Descriptor } from "./messages/schema_catalog.ts";
import { SelectionCodec } from "./messages/selection.ts";
import { isAlwaysWritten, ruleOf } from "./write_rules.ts";

/** A JSON Schema, draft 2020-12. */
export type JsonSchema = Record<string, unknown>;

/** The published schema of one message, or of a shape that messages share. */
export interface MessageSchema {
  /** The message's `schemaVersion`, or the shape's name. */
  readonly schemaVersion: string;
  /** The name of its file in `contracts/`. */
  readonly fileName: string;
  /** The schema, with its `$id`. */
  readonly schema: JsonSchema;
}

const ID_BASE = "https://github.com/GameCult/CultLib/contracts/cultnet/";
/** For our own messages, and for the error, whose only schema under CultLib's id must be CultLib's own. */
const OWN_ID_BASE = "urn:cultwire:contracts:";
const CODE_PATTERN = "^[a-z][a-z0-9_]*$";

/** Describes what we write, so unknown keys are forbidden although our readers pass over them. */
function schemaOf(shape: Shape): JsonSchema {
  return { ...typeOf(shape), ...ruleOf(shape)?.schema };
}

function typeOf(shape: Shape): JsonSchema {
  switch (shape.kind) {
    case "any":
      return {};
    case "bool":
      return { type: "boolean" };
    case "string":
      return { type: "string" };
    case "bytes":
      return { type: "string", description: "MessagePack bin on the wire, and base64 in JSON." };
    case "float64":
      return { type: "number" };
    case "integer":
    case "long":
      return shape.kind === "long" && !shape.signed ? { type: "integer", minimum: 0 } : { type: "integer" };
    case "literal":
      return shape.values.length === 1 ? { const: shape.values[0] } : { enum: shape.values };
    case "nullable": {
      const item = schemaOf(shape.item);
      return typeof item.type === "string" && !item.enum
        ? { ...item, type: [item.type, "null"] }
        : { oneOf: [item, { type: "null" }] };
    }
    case "list":
      return { type: "array", items: schemaOf(shape.item) };
    case "keyed":
      return {
        type: "object",
        properties: Object.fromEntries(shape.members.map((member) => [member.key, schemaOf(member.shape)])),
        required: shape.members.filter(isAlwaysWritten).map(({ key }) => key),
        additionalProperties: false,
      };
    default:
      throw new TypeError(`Cannot describe ${shape.kind} in a message schema`);
  }
}

/** It keeps to `oneOf`, `not` and `const`, since C#'s validator has no `if` or `allOf`. */
function errorSchema(): JsonSchema {
  const envelope = schemaOf(ERROR_SHAPE);
  const branch = (code: JsonSchema, details: JsonSchema): JsonSchema => ({ properties: { code, details } });
  return {
    description: "A refusal. Emitters send only the codes in knownCode, or null; readers keep any other code with " +
      "its details. A code fixes its details for good.",
    ...envelope,
    properties: { ...envelope.properties as JsonSchema, code: { type: ["string", "null"], pattern: CODE_PATTERN } },
    oneOf: [
      ...Object.entries(REGISTRY).map(([code, details]) =>
        branch({ const: code }, details ? schemaOf(details.shape) : { type: "null" })
      ),
      branch({ type: "null" }, { type: "null" }),
      branch({ type: "string", not: { $ref: "#/$defs/knownCode" } }, { type: ["object", "null"] }),
    ],
    $defs: { knownCode: { enum: Object.keys(REGISTRY) } },
  };
}

function publish(schemaVersion: string, body: JsonSchema): MessageSchema {
  const fileName = `${schemaVersion.replace(/\.v[02]$/, "").replaceAll("_", "-")}.schema.json`;
  const folder = schemaVersion === "cultnet.write_admitted.v0" ? "interop/" : "";
  const base = /^(cultwire|cultnet\.error)\./.test(schemaVersion) ? OWN_ID_BASE : ID_BASE;
  const $schema = "https://json-schema.org/draft/2020-12/schema";
  return {
    schemaVersion,
    fileName,
    schema: { $schema, $id: base + folder + fileName, title: schemaVersion, ...body },
  };
}

/** The schema of every message that this package writes. The files in `contracts/` hold the same. */
export function messageSchemas(): MessageSchema[] {
  return [
    publish("cultnet.error.v0", errorSchema()),
    ...[...MESSAGE_CODECS].map(([schemaVersion, { shape }]) => publish(schemaVersion, schemaOf(shape))),
  ];
}

/** The schemas of the shapes that messages share, which upstream also publishes on their own. */
export function sharedSchemas(): MessageSchema[] {
  return Object.entries({
    "cultnet.raw_document_record": RawDocument,
    "cultnet.raw_document_header": RawHeader,
    "cultnet.document_record": TypedDocument,
    "cultnet.schema_descriptor": Descriptor,
    "cultnet.document_mutation_contract": Contract,
    "cultnet.transport_profile.v0": Profile,
    "cultnet.selection": SelectionCodec,
  }).map(([name, { shape }]) => publish(name, schemaOf(shape)));
}
