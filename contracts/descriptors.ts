/** The entries of a schema catalog. */

import { type JsonSchema, type MessageSchema, messageSchemas, sharedSchemas } from "./json_schema.ts";
import type { SchemaDescriptor } from "./messages/schema_catalog.ts";
import { sha256 } from "../internal/sha256.ts";

/** Compact JSON with keys sorted by code unit, as C# hashes it. */
function canonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined).sort(([a], [b]) => a < b ? -1 : 1);
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${canonicalJson(item)}`).join(",")}}`;
}

function content(schema: JsonSchema): Pick<SchemaDescriptor, "wireContracts" | "contentHash" | "schemaJson"> {
  const schemaJson = canonicalJson(schema);
  return { wireContracts: ["cultnet.schema.v0"], contentHash: sha256(schemaJson), schemaJson };
}

/** The catalog entry of every message and shared shape, each with its `schemaJson`. Each call makes them anew. */
export function wireDescriptors(): SchemaDescriptor[] {
  const describe = ({ schemaVersion: title, schema }: MessageSchema) => ({
    schemaId: schema.$id as string,
    title,
    ...content(schema),
  });
  return [
    ...messageSchemas().map((of) => ({ ...describe(of), kind: "wire_message", schemaVersion: of.schemaVersion })),
    ...sharedSchemas().map((of) => ({ ...describe(of), kind: "shared_contract" })),
  ];
}

/** The catalog entry of a document type. Without `schema`, its `schemaJson` only names the type. */
export function documentDescriptor(
  { name, version, schemaId }: { readonly name: string; readonly version: string; readonly schemaId: string },
  schema?: JsonSchema,
): SchemaDescriptor {
  const described = content(schema ?? { $id: schemaId, title: name });
  return { schemaId, kind: "document_payload", schemaVersion: version, documentType: name, title: name, ...described };
}
