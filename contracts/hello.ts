import * as c from "../cache/c.ts";
import type { Codec } from "../cache/codec.ts";
import { defaulted, optional, strings, version } from "./shared_slots.ts";

/** How a peer introduces itself. Nothing in it is proven. */
export interface HelloMessage {
  schemaVersion: "cultnet.hello.v0";
  runtimeId: string;
  runtimeKind: string;
  agentId?: string;
  role?: string;
  displayName?: string;
  /** The names of the documents that it holds. */
  supportedDocumentTypes?: string[];
  /** The `schemaVersion`s that it handles. */
  supportedMessageVersions?: string[];
  supportsSchemaCatalog: boolean;
}

/** The wire form of hello. */
export const Hello: Codec<HelloMessage> = c.keyed("cultnet.hello.v0", {
  schemaVersion: version("cultnet.hello.v0"),
  runtimeId: c.slot("runtimeId", c.string),
  runtimeKind: c.slot("runtimeKind", c.string),
  agentId: optional("agentId", c.string),
  role: optional("role", c.string),
  displayName: optional("displayName", c.string),
  supportedDocumentTypes: optional("supportedDocumentTypes", strings),
  supportedMessageVersions: optional("supportedMessageVersions", strings),
  supportsSchemaCatalog: defaulted("supportsSchemaCatalog", c.bool, false),
});
