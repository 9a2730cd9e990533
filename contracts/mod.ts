/**
 * The CultNet messages: their types, their bytes and their JSON Schemas.
 *
 * @module
 */

export type {
  DocumentPutMessage,
  RawDocumentRecord,
  SnapshotRequestMessage,
  SnapshotResponseMessage,
  WriteAdmittedMessage,
} from "./documents.ts";
export type { CultNetErrorEnvelope, CultNetErrorMessage, NoRefusalCode } from "./error_message.ts";
export type { HelloMessage } from "./hello.ts";
export { type JsonSchema, type MessageSchema, messageSchemas } from "./json_schema.ts";
export { type CultNetMessage, CultNetMessageError, encodeCultNetMessage, parseCultNetMessage } from "./message.ts";
export type {
  CultNetRefusal,
  KnownRefusal,
  OtherRefusal,
  ReceivedDetails,
  RefusalCode,
  RefusalDetails,
} from "./refusal.ts";
export type { RoutingHint, ShardDescriptor } from "./routing.ts";
export { validateCultNetMessage } from "./validate.ts";
