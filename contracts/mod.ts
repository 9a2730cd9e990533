/**
 * The CultNet messages: their types, their bytes and their JSON Schemas.
 *
 * @module
 */

export type { LoginMessage, LoginSuccessMessage, RegisterMessage, VerifyMessage } from "./messages/credentials.ts";
export { documentDescriptor, wireDescriptors } from "./descriptors.ts";
export type { DiscoveryAnnounceMessage, DiscoveryProbeMessage } from "./messages/discovery.ts";
export type {
  DocumentDeleteMessage,
  DocumentPutMessage,
  OutlineMessage,
  RawDocumentHeader,
  RawDocumentRecord,
  RecordSource,
  SnapshotRequestMessage,
  SnapshotResponseMessage,
  TypedDocumentPutMessage,
  TypedDocumentRecord,
  TypedSnapshotResponseMessage,
  VersionRequestMessage,
  VersionResponseMessage,
  WriteAdmittedMessage,
  WriteTerms,
} from "./messages/documents.ts";
export type { CultNetErrorEnvelope, CultNetErrorMessage, NoRefusalCode } from "./messages/error.ts";
export type { HelloMessage, MutationContract } from "./messages/hello.ts";
export { type JsonSchema, type MessageSchema, messageSchemas, sharedSchemas } from "./json_schema.ts";
export { type CultNetMessage, CultNetMessageError, encodeCultNetMessage, parseCultNetMessage } from "./message.ts";
export type { SnapshotPartMessage } from "./messages/snapshot_part.ts";
export type {
  OperationCallMessage,
  OperationRequestMessage,
  OperationResponseMessage,
  OperationResultMessage,
} from "./messages/operation.ts";
export type { ReconnectPolicy, TransportChannel, TransportDescriptor, TransportProfile } from "./messages/profile.ts";
export type {
  CultNetRefusal,
  KnownRefusal,
  OtherRefusal,
  ReceivedDetails,
  RefusalCode,
  RefusalDetails,
} from "./messages/refusal.ts";
export type { SessionAcceptedMessage, SessionOpenMessage, SessionTerms } from "./messages/session.ts";
export type { Exchange, Versioned } from "./messages/shared_slots.ts";
export type { RoutingHint, ShardDescriptor } from "./messages/routing.ts";
export type {
  SchemaCatalogRequestMessage,
  SchemaCatalogResponseMessage,
  SchemaDescriptor,
  SchemaKind,
} from "./messages/schema_catalog.ts";
export type {
  CitedPredicate,
  CitesPredicate,
  FieldPredicate,
  RecordRef,
  Selection,
  SelectionEdge,
  SelectionRequestMessage,
  SelectionResponseMessage,
} from "./messages/selection.ts";
export type {
  ShardCatalogRequestMessage,
  ShardCatalogResponseMessage,
  ShardLogEntry,
  ShardLogRequestMessage,
  ShardLogResponseMessage,
} from "./messages/shard.ts";
export type {
  ConsensusCandidate,
  ConsensusCandidateMessage,
  SimulationClaim,
  SimulationObservation,
  SimulationObservationMessage,
} from "./messages/simulation.ts";
export type {
  ChangeKind,
  ChangeMessage,
  SelectionSubscribeMessage,
  SubscribeMessage,
  UnsubscribeMessage,
} from "./messages/subscription.ts";
export { validateCultNetMessage } from "./validate.ts";
export type {
  AuthorityRoute,
  PeerCard,
  PeerExchangeRequestMessage,
  PeerExchangeResponseMessage,
  RouteCertificate,
  VerseCatalogRequestMessage,
  VerseCatalogResponseMessage,
  VerseCompatibility,
  VerseDescriptor,
} from "./messages/verse.ts";
export type { Unlisted } from "./write_rules.ts";
export type { TokenMessage, TokenRequestMessage } from "./messages/token.ts";
