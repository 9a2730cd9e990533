/** How a peer asks which schemas another knows. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { defaulted, type Exchange, message, messageId, optional } from "./shared_slots.ts";
import { filled, listed, text, texts, type Unlisted } from "../write_rules.ts";

/** What a schema describes. */
export type SchemaKind = "wire_message" | "document_payload" | "shared_contract" | Unlisted;

/** One entry of a schema catalog. */
export interface SchemaDescriptor {
  /** The schema's id. */
  schemaId: string;
  /** What it describes. */
  kind: SchemaKind;
  /** The version string of the message or document. */
  schemaVersion?: string;
  /** The name of the document. */
  documentType?: string;
  /** Its name for people. */
  title?: string;
  /** The message encodings that carry it. Python lists message versions here too. */
  wireContracts: string[];
  /** Hex SHA-256 of the key-sorted schema. Runtimes sort differently, so a mismatch proves nothing. */
  contentHash: string;
  /** The JSON Schema, if it was asked for. */
  schemaJson?: string;
}

/** Asks for the descriptors that pass both filters. */
export interface SchemaCatalogRequestMessage extends Exchange<"cultnet.schema_catalog_request.v0"> {
  /** Whether the schemas themselves are wanted. */
  includeSchemaJson: boolean;
  /** The schemas to pass. */
  schemaIds?: string[];
  /** The kinds to pass. */
  kinds?: SchemaKind[];
}

/** The descriptors that a request matched. */
export interface SchemaCatalogResponseMessage extends Exchange<"cultnet.schema_catalog_response.v0"> {
  /** The descriptors. */
  schemas: SchemaDescriptor[];
}

const kind = listed("wire_message", "document_payload", "shared_contract");

/** The wire form of a catalog entry. */
export const Descriptor: Codec<SchemaDescriptor> = c.keyed("SchemaDescriptor", {
  schemaId: c.slot("schemaId", text),
  kind: c.slot("kind", kind),
  schemaVersion: optional("schemaVersion", text),
  documentType: optional("documentType", text),
  title: optional("title", text),
  wireContracts: c.slot("wireContracts", filled(c.list(listed("cultnet.schema.v0", "gamecult.networking.v0")))),
  contentHash: c.slot("contentHash", text),
  schemaJson: optional("schemaJson", text),
});

/** The wire form of a schema catalog request. */
export const SchemaCatalogRequest: Codec<SchemaCatalogRequestMessage> = message("cultnet.schema_catalog_request.v0", {
  messageId,
  includeSchemaJson: defaulted("includeSchemaJson", c.bool, false),
  schemaIds: optional("schemaIds", texts),
  kinds: optional("kinds", c.list(kind)),
});

/** The wire form of a schema catalog. */
export const SchemaCatalogResponse: Codec<SchemaCatalogResponseMessage> = message(
  "cultnet.schema_catalog_response.v0",
  {
    messageId,
    schemas: c.slot("schemas", c.list(Descriptor)),
  },
);
