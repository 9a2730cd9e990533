/** The list of all messages. */

import type { Codec } from "../../cache/codec/create.ts";
import * as credentials from "./credentials.ts";
import * as discovery from "./discovery.ts";
import * as documents from "./documents.ts";
import type { CultNetErrorMessage } from "./error.ts";
import * as hello from "./hello.ts";
import * as operation from "./operation.ts";
import * as schemaCatalog from "./schema_catalog.ts";
import * as selection from "./selection.ts";
import * as shard from "./shard.ts";
import * as simulation from "./simulation.ts";
import * as subscription from "./subscription.ts";
import * as verse from "./verse.ts";

/** A `cultnet.schema.v0` message. Switch on `schemaVersion`. */
export type CultNetMessage =
  | credentials.LoginMessage
  | credentials.RegisterMessage
  | credentials.VerifyMessage
  | credentials.LoginSuccessMessage
  | discovery.DiscoveryProbeMessage
  | discovery.DiscoveryAnnounceMessage
  | documents.DocumentPutMessage
  | documents.TypedDocumentPutMessage
  | documents.DocumentDeleteMessage
  | documents.WriteAdmittedMessage
  | documents.SnapshotRequestMessage
  | documents.SnapshotResponseMessage
  | documents.TypedSnapshotResponseMessage
  | hello.HelloMessage
  | operation.OperationRequestMessage
  | operation.OperationResponseMessage
  | schemaCatalog.SchemaCatalogRequestMessage
  | schemaCatalog.SchemaCatalogResponseMessage
  | selection.SelectionRequestMessage
  | selection.SelectionResponseMessage
  | shard.ShardCatalogRequestMessage
  | shard.ShardCatalogResponseMessage
  | shard.ShardLogRequestMessage
  | shard.ShardLogResponseMessage
  | simulation.SimulationObservationMessage
  | simulation.ConsensusCandidateMessage
  | subscription.SubscribeMessage
  | subscription.SelectionSubscribeMessage
  | subscription.UnsubscribeMessage
  | subscription.ChangeMessage
  | verse.VerseCatalogRequestMessage
  | verse.VerseCatalogResponseMessage
  | verse.PeerExchangeRequestMessage
  | verse.PeerExchangeResponseMessage
  | CultNetErrorMessage;

/** The codec of every message but the error, by `schemaVersion`. */
export const MESSAGE_CODECS: ReadonlyMap<string, Codec<CultNetMessage>> = new Map(
  [
    credentials.Login,
    credentials.Register,
    credentials.Verify,
    credentials.LoginSuccess,
    discovery.DiscoveryProbe,
    discovery.DiscoveryAnnounce,
    documents.DocumentPut,
    documents.TypedDocumentPut,
    documents.DocumentDelete,
    documents.WriteAdmitted,
    documents.SnapshotRequest,
    documents.SnapshotResponse,
    documents.TypedSnapshotResponse,
    hello.Hello,
    operation.OperationRequest,
    operation.OperationResponse,
    schemaCatalog.SchemaCatalogRequest,
    schemaCatalog.SchemaCatalogResponse,
    selection.SelectionRequest,
    selection.SelectionResponse,
    shard.ShardCatalogRequest,
    shard.ShardCatalogResponse,
    shard.ShardLogRequest,
    shard.ShardLogResponse,
    simulation.ObservationReport,
    simulation.CandidateReport,
    subscription.Subscribe,
    subscription.SelectionSubscribe,
    subscription.Unsubscribe,
    subscription.Change,
    verse.VerseCatalogRequest,
    verse.VerseCatalogResponse,
    verse.PeerExchangeRequest,
    verse.PeerExchangeResponse,
  ].map((codec) => [codec.shape.name, codec as unknown as Codec<CultNetMessage>]),
);
