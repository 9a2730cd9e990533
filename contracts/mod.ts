/**
 * The CultNet messages: their types, their bytes and their JSON Schemas.
 *
 * @module
 */

export type { LoginMessage, LoginSuccessMessage, RegisterMessage, VerifyMessage } from "./credentials.ts";
export { documentDescriptor, wireDescriptors } from "./descriptors.ts";
export type { DiscoveryAnnounceMessage, DiscoveryProbeMessage } from "./discovery.ts";
export type {
  DocumentDeleteMessage,
  DocumentPutMessage,
  RawDocumentHeader,
  RawDocumentRecord,
  RecordSource,
  SnapshotRequestMessage,
  SnapshotResponseMessage,
  TypedDocumentPutMessage,
  TypedDocumentRecord,
  TypedSnapshotResponseMessage,
  WriteAdmittedMessage,
} from "./documents.ts";
export type { CultNetErrorEnvelope, CultNetErrorMessage, NoRefusalCode } from "./error_message.ts";
export type { HelloMessage, MutationContract } from "./hello.ts";
export { type JsonSchema, type MessageSchema, messageSchemas, sharedSchemas } from "./json_schema.ts";
export { type CultNetMessage, CultNetMessageError, encodeCultNetMessage, parseCultNetMessage } from "./message.ts";
export type { OperationRequestMessage, OperationResponseMessage } from "./operation.ts";
export type { ReconnectPolicy, TransportChannel, TransportDescriptor, TransportProfile } from "./profile.ts";
export type {
  CultNetRefusal,
  KnownRefusal,
  OtherRefusal,
  ReceivedDetails,
  RefusalCode,
  RefusalDetails,
} from "./refusal.ts";
export type { RoutingHint, ShardDescriptor } from "./routing.ts";
export type {
  SchemaCatalogRequestMessage,
  SchemaCatalogResponseMessage,
  SchemaDescriptor,
  SchemaKind,
} from "./schema_catalog.ts";
export type {
  CitedPredicate,
  CitesPredicate,
  FieldPredicate,
  RecordRef,
  Selection,
  SelectionEdge,
  SelectionRequestMessage,
  SelectionResponseMessage,
} from "./selection.ts";
export type {
  ShardCatalogRequestMessage,
  ShardCatalogResponseMessage,
  ShardLogEntry,
  ShardLogRequestMessage,
  ShardLogResponseMessage,
} from "./shard.ts";
export type {
  ConsensusCandidate,
  ConsensusCandidateMessage,
  SimulationClaim,
  SimulationObservation,
  SimulationObservationMessage,
} from "./simulation.ts";
export type {
  ChangeKind,
  ChangeMessage,
  SelectionSubscribeMessage,
  SubscribeMessage,
  UnsubscribeMessage,
} from "./subscription.ts";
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
} from "./verse.ts";
export type { Unlisted } from "./write_rules.ts";
