/** The datagrams by which peers find each other on a local network. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { port, Profile, type TransportProfile } from "./profile.ts";
import { defaulted, type Exchange, message, messageId, optional } from "./shared_slots.ts";
import { text, texts } from "../write_rules.ts";

/** Asks every peer in a multicast group to announce itself. */
export interface DiscoveryProbeMessage extends Exchange<"cultnet.discovery_probe.v0"> {
  /** Who asks. */
  requesterRuntimeId: string;
}

/** A peer's answer to a probe. Nothing in it is proven. */
export interface DiscoveryAnnounceMessage extends Exchange<"cultnet.discovery_announce.v0"> {
  /** The name that it goes by. */
  runtimeId: string;
  /** What it is built with, such as `deno` or `dotnet`. */
  runtimeKind: string;
  /** Its name for people. */
  displayName: string;
  /** The agent that it acts for. */
  agentId?: string;
  /** The host of its TCP listener. */
  tcpHost: string;
  /** The port of its TCP listener. */
  tcpPort: number;
  /** Its message encoding, usually `cultnet.schema.v0`. */
  wireContract: string;
  /** The names of the documents that it holds. */
  supportedDocumentTypes: string[];
  /** The ways to reach it. */
  transportProfiles?: TransportProfile[];
  /** Whether it answers schema catalog requests. */
  supportsSchemaCatalog: boolean;
}

/** The wire form of a probe. */
export const DiscoveryProbe: Codec<DiscoveryProbeMessage> = message("cultnet.discovery_probe.v0", {
  messageId,
  requesterRuntimeId: c.slot("requesterRuntimeId", text),
});

/** The wire form of an announcement. */
export const DiscoveryAnnounce: Codec<DiscoveryAnnounceMessage> = message("cultnet.discovery_announce.v0", {
  messageId,
  runtimeId: c.slot("runtimeId", text),
  runtimeKind: c.slot("runtimeKind", text),
  displayName: c.slot("displayName", text),
  agentId: optional("agentId", text),
  tcpHost: c.slot("tcpHost", text),
  tcpPort: c.slot("tcpPort", port),
  wireContract: c.slot("wireContract", text),
  supportedDocumentTypes: defaulted("supportedDocumentTypes", texts, []),
  transportProfiles: optional("transportProfiles", c.list(Profile)),
  supportsSchemaCatalog: defaulted("supportsSchemaCatalog", c.bool, false),
});
