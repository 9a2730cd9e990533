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
import * as session from "./session.ts";
import * as shard from "./shard.ts";
import * as simulation from "./simulation.ts";
import * as snapshotPart from "./snapshot_part.ts";
import * as subscription from "./subscription.ts";
import * as token from "./token.ts";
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
  | documents.OutlineMessage
  | documents.VersionRequestMessage
  | documents.VersionResponseMessage
  | documents.WriteAdmittedMessage
  | documents.SnapshotRequestMessage
  | documents.SnapshotResponseMessage
  | documents.TypedSnapshotResponseMessage
  | hello.HelloMessage
  | operation.OperationRequestMessage
  | operation.OperationResponseMessage
  | operation.OperationCallMessage
  | operation.OperationResultMessage
  | schemaCatalog.SchemaCatalogRequestMessage
  | schemaCatalog.SchemaCatalogResponseMessage
  | selection.SelectionRequestMessage
  | selection.SelectionResponseMessage
  | session.SessionOpenMessage
  | session.SessionAcceptedMessage
  | shard.ShardCatalogRequestMessage
  | shard.ShardCatalogResponseMessage
  | shard.ShardLogRequestMessage
  | shard.ShardLogResponseMessage
  | simulation.SimulationObservationMessage
  | simulation.ConsensusCandidateMessage
  | snapshotPart.SnapshotPartMessage
  | subscription.SubscribeMessage
  | subscription.SelectionSubscribeMessage
  | subscription.UnsubscribeMessage
  | subscription.ChangeMessage
  | token.TokenRequestMessage
  | token.TokenMessage
  | verse.VerseCatalogRequestMessage
  | verse.VerseCatalogResponseMessage
  | verse.PeerExchangeRequestMessage
  | verse.PeerExchangeResponseMessage
  | CultNetErrorMessage;

/** The codec of every message but the error, by `schemaVersion`: each `message()` that the files above export. */
export const MESSAGE_CODECS: ReadonlyMap<string, Codec<CultNetMessage>> = new Map(
  [
    credentials,
    discovery,
    documents,
    hello,
    operation,
    schemaCatalog,
    selection,
    session,
    shard,
    simulation,
    snapshotPart,
    subscription,
    token,
    verse,
  ]
    .flatMap((file) => Object.values(file) as Codec<CultNetMessage>[])
    .filter(({ shape }) =>
      shape?.kind === "keyed" && shape.members[0].shape.kind === "literal" && shape.members[0].key === "schemaVersion"
    )
    .map((codec) => [codec.shape.name, codec]),
);
