/** How peers introduce themselves. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { Profile, type TransportProfile } from "./profile.ts";
import { defaulted, message, optional, type Versioned } from "./shared_slots.ts";
import { filled, listed, text, texts, type Unlisted } from "../write_rules.ts";

/** What a peer lets others do with one type of document. */
export interface MutationContract {
  /** The document's name. */
  documentType: string;
  /** The document's version. */
  payloadSchemaVersion?: string;
  /** What may be done; at least one. Python also lists `shardLog`. */
  operations: ("snapshot" | "documentPut" | "documentDelete" | "intentSubmit" | "receiptWatch" | Unlisted)[];
  /** Who decides on a change. */
  authority: "readOnly" | "localUser" | "coordinator" | "runtime" | "denied" | Unlisted;
  /** The documents that ask for a change. */
  intentDocumentTypes?: string[];
  /** The documents that report its outcome. */
  receiptDocumentTypes?: string[];
  /** Remarks for people. */
  notes?: string[];
}

/** How a peer introduces itself. Nothing in it is proven. */
export interface HelloMessage extends Versioned<"cultnet.hello.v0"> {
  /** The name that it goes by. */
  runtimeId: string;
  /** What it is built with, such as `deno` or `dotnet`. */
  runtimeKind: string;
  /** The agent that it acts for. */
  agentId?: string;
  /** The part that it says it plays. */
  role?: string;
  /** Its name for people. */
  displayName?: string;
  /** The names of the documents that it holds. */
  supportedDocumentTypes?: string[];
  /** What may be done with them. */
  supportedMutationContracts?: MutationContract[];
  /** The `schemaVersion`s that it handles. */
  supportedMessageVersions?: string[];
  /** The ways to reach it. */
  transportProfiles?: TransportProfile[];
  /** Whether it answers schema catalog requests. */
  supportsSchemaCatalog: boolean;
}

/** The wire form of a mutation contract. */
export const Contract: Codec<MutationContract> = c.keyed("MutationContract", {
  documentType: c.slot("documentType", text),
  payloadSchemaVersion: optional("payloadSchemaVersion", text),
  operations: c.slot(
    "operations",
    filled(c.list(listed("snapshot", "documentPut", "documentDelete", "intentSubmit", "receiptWatch"))),
  ),
  authority: c.slot("authority", listed("readOnly", "localUser", "coordinator", "runtime", "denied")),
  intentDocumentTypes: optional("intentDocumentTypes", texts),
  receiptDocumentTypes: optional("receiptDocumentTypes", texts),
  notes: optional("notes", texts),
});

/** The wire form of hello. */
export const Hello: Codec<HelloMessage> = message("cultnet.hello.v0", {
  runtimeId: c.slot("runtimeId", text),
  runtimeKind: c.slot("runtimeKind", text),
  agentId: optional("agentId", text),
  role: optional("role", text),
  displayName: optional("displayName", text),
  supportedDocumentTypes: optional("supportedDocumentTypes", texts),
  supportedMutationContracts: optional("supportedMutationContracts", c.list(Contract)),
  supportedMessageVersions: optional("supportedMessageVersions", texts),
  transportProfiles: optional("transportProfiles", c.list(Profile)),
  supportsSchemaCatalog: defaulted("supportsSchemaCatalog", c.bool, false),
});
