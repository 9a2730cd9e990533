/** Verses, which are worlds with shared rules, and the peers in them. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { defaulted, type Exchange, message, messageId, optional } from "./shared_slots.ts";
import { between, listed, text, texts, unique, type Unlisted } from "../write_rules.ts";

/** What must match for something to move between Verses. */
export interface VerseCompatibility {
  /** The version of the Verse's protocol. */
  transportVersion: string;
  /** Equal for Verses with the same rules. */
  rulesHash: string;
  /** Verses with other rules from which it accepts transfers. */
  compatibleVerseIds: string[];
  /** Plugins that a peer must have. */
  requiredPluginIds: string[];
  /** Plugins that a peer may have. */
  optionalPluginIds: string[];
}

/** A signed statement of the key that answers on a route. */
export interface RouteCertificate {
  /** The name of the provider's key. */
  providerKeyId: string;
  /** The key's P-256 x coordinate, in base64. */
  providerPublicKeyX: string;
  /** The key's P-256 y coordinate, in base64. */
  providerPublicKeyY: string;
  /** The name of the key that signed this. */
  odinKeyId: string;
  /** When it begins to hold. */
  issuedAtUnixMilliseconds: number;
  /** When it ends. */
  expiresAtUnixMilliseconds: number;
  /** ECDSA P-256, in base64. */
  signature: string;
}

/** Where one of a Verse's authorities is reached. */
export interface AuthorityRoute {
  /** The authority. */
  authorityRuntimeId: string;
  /** The URL to dial. */
  endpoint: string;
  /** The protocols served there; empty means all. */
  protocolIds: string[];
  /** The lowest is tried first. */
  priority: number;
  /** Changes when the route is replaced. */
  generation: string;
  /** Without one, only a client in local development dials the route. */
  certificate?: RouteCertificate;
}

/** A world with shared rules, and who runs it. */
export interface VerseDescriptor {
  /** Its id. */
  verseId: string;
  /** Its name for people. */
  displayName: string;
  /** How it is governed. */
  authorityModel: "OperatorCluster" | "FederatedCluster" | "PeerToPeer" | "SubscribedOverlay" | Unlisted;
  /** Its protocol and rules. */
  compatibility: VerseCompatibility;
  /** Where to ask for its catalogs. */
  discoveryEndpoints: string[];
  /** The runtimes that decide its state. */
  authorityRuntimeIds: string[];
  /** Where they are reached. */
  authorityRoutes: AuthorityRoute[];
  /** The Verse that it branches from or overlays. */
  parentVerseId?: string;
  /** What it is, for people. */
  description?: string;
}

/** What a peer says of itself. A card alone grants nothing. */
export interface PeerCard {
  /** The peer's id. */
  peerId: string;
  /** The Verse that it is in. */
  verseId: string;
  /** The URLs to dial, best first. */
  endpoints: string[];
  /** What it offers to do. */
  roles: string[];
  /** The shards that it serves. */
  shardIds: string[];
  /** Where it is. */
  region?: string;
  /** The lease that it says backs its roles. */
  authorityLeaseId?: string;
  /** When the card goes stale, in RFC 3339. */
  expiresAt?: string;
  /** Carried as it is; runtimes share no algorithm for it. */
  signature?: string;
}

/** Asks for the Verses that pass both filters. */
export interface VerseCatalogRequestMessage extends Exchange<"cultmesh.verse_catalog_request.v0"> {
  /** The ids to pass; empty passes all. */
  verseIds?: string[];
  /** The exact version to pass. */
  transportVersion?: string;
}

/** The Verses that a request matched. */
export interface VerseCatalogResponseMessage extends Exchange<"cultmesh.verse_catalog_response.v0"> {
  /** The Verses. */
  verses: VerseDescriptor[];
}

/** Asks for the cards of a Verse's peers. */
export interface PeerExchangeRequestMessage extends Exchange<"cultmesh.peer_exchange_request.v0"> {
  /** The Verse. */
  verseId: string;
  /** Passes peers with any of these roles; empty passes all. */
  roles?: string[];
  /** The peers to leave out. */
  knownPeerIds?: string[];
  /** The most cards wanted. */
  limit?: number;
}

/** The cards that a request matched. */
export interface PeerExchangeResponseMessage extends Exchange<"cultmesh.peer_exchange_response.v0"> {
  /** The cards. */
  peers: PeerCard[];
}

const distinct = unique(texts);

const Compatibility: Codec<VerseCompatibility> = c.keyed("VerseCompatibility", {
  transportVersion: c.slot("transportVersion", text),
  rulesHash: c.slot("rulesHash", text),
  compatibleVerseIds: defaulted("compatibleVerseIds", distinct, []),
  requiredPluginIds: defaulted("requiredPluginIds", distinct, []),
  optionalPluginIds: defaulted("optionalPluginIds", distinct, []),
});

const Certificate: Codec<RouteCertificate> = c.keyed("RouteCertificate", {
  providerKeyId: c.slot("providerKeyId", text),
  providerPublicKeyX: c.slot("providerPublicKeyX", text),
  providerPublicKeyY: c.slot("providerPublicKeyY", text),
  odinKeyId: c.slot("odinKeyId", text),
  issuedAtUnixMilliseconds: c.slot("issuedAtUnixMilliseconds", between(0)),
  expiresAtUnixMilliseconds: c.slot("expiresAtUnixMilliseconds", between(1)),
  signature: c.slot("signature", text),
});

const Route: Codec<AuthorityRoute> = c.keyed("AuthorityRoute", {
  authorityRuntimeId: c.slot("authorityRuntimeId", text),
  endpoint: c.slot("endpoint", text),
  protocolIds: defaulted("protocolIds", distinct, []),
  priority: defaulted("priority", between(0, 0x7fffffff), 0),
  generation: c.slot("generation", text),
  certificate: optional("certificate", Certificate),
});

/** The wire form of a Verse. */
export const Verse: Codec<VerseDescriptor> = c.keyed("VerseDescriptor", {
  verseId: c.slot("verseId", text),
  displayName: c.slot("displayName", text),
  authorityModel: c.slot(
    "authorityModel",
    listed("OperatorCluster", "FederatedCluster", "PeerToPeer", "SubscribedOverlay"),
  ),
  compatibility: c.slot("compatibility", Compatibility),
  discoveryEndpoints: defaulted("discoveryEndpoints", distinct, []),
  authorityRuntimeIds: defaulted("authorityRuntimeIds", distinct, []),
  authorityRoutes: defaulted("authorityRoutes", c.list(Route), []),
  parentVerseId: optional("parentVerseId", text),
  description: optional("description", text),
});

/** The wire form of a peer card. */
export const Card: Codec<PeerCard> = c.keyed("PeerCard", {
  peerId: c.slot("peerId", text),
  verseId: c.slot("verseId", text),
  endpoints: defaulted("endpoints", texts, []),
  roles: defaulted("roles", texts, []),
  shardIds: defaulted("shardIds", texts, []),
  region: optional("region", text),
  authorityLeaseId: optional("authorityLeaseId", text),
  expiresAt: optional("expiresAt", text),
  signature: optional("signature", text),
});

/** The wire form of a Verse catalog request. */
export const VerseCatalogRequest: Codec<VerseCatalogRequestMessage> = message("cultmesh.verse_catalog_request.v0", {
  messageId,
  verseIds: optional("verseIds", texts),
  transportVersion: optional("transportVersion", text),
});

/** The wire form of a Verse catalog. */
export const VerseCatalogResponse: Codec<VerseCatalogResponseMessage> = message("cultmesh.verse_catalog_response.v0", {
  messageId,
  verses: c.slot("verses", c.list(Verse)),
});

/** The wire form of a peer exchange request. */
export const PeerExchangeRequest: Codec<PeerExchangeRequestMessage> = message("cultmesh.peer_exchange_request.v0", {
  messageId,
  verseId: c.slot("verseId", text),
  roles: optional("roles", texts),
  knownPeerIds: optional("knownPeerIds", texts),
  limit: optional("limit", c.int32),
});

/** The wire form of a peer exchange response. */
export const PeerExchangeResponse: Codec<PeerExchangeResponseMessage> = message("cultmesh.peer_exchange_response.v0", {
  messageId,
  peers: c.slot("peers", c.list(Card)),
});
