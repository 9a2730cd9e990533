/** Finding and trusting peers: catalogs, leases, streams, consensus and credentials. */

export { type AuthorisedPeer, dialAuthorised, type DialAuthorisedOptions } from "./authority_dial.ts";
export { type AuthorityLease, type AuthorityNeed, LeaseCatalog } from "./authority_leases.ts";
export {
  Consensus,
  type ConsensusOptions,
  type ConsensusServiceOptions,
  type ObservationInit,
  reportObservation,
} from "./consensus.ts";
export { CredentialCipher, type CredentialMessage, type OpenCredentials } from "./credentials.ts";
export type { Catalog, CatalogChange, WatchableOptions } from "./catalog.ts";
export type { CatalogServiceOptions } from "./ask_and_answer.ts";
export type { Pulled, SharedCatalog, SharedCatalogOptions } from "./shared_catalog.ts";
export { type PeerCardInit, PeerCatalog, type PeerFilter } from "./peer_catalog.ts";
export { type SessionClaims, SessionTokens, type VerifyTokenOptions } from "./session_tokens.ts";
export { StreamCatalog } from "./stream_catalog.ts";
export type * from "./stream_types.ts";
export { acceptsTransfer, hashParts, VerseCatalog, type VerseFilter, type VerseInit } from "./verse_catalog.ts";
export { generateRouteKey, type PrivateRouteKey, type RouteKey } from "./route_keys.ts";
export { certifyRoute, type RouteTerms, type RouteTrust } from "./route_proofs.ts";
export { dialVerse, type DialVerseOptions } from "./verse_dial.ts";
export type { VerseOptions } from "./verse_host.ts";
