/** What a server says about itself: hello, its schemas and its shards. */

import { documentDescriptor, wireDescriptors } from "../../contracts/descriptors.ts";
import type { HelloMessage, MutationContract } from "../../contracts/messages/hello.ts";
import { type CultNetMessage, encodeCultNetMessage } from "../../contracts/message.ts";
import type { SchemaCatalogRequestMessage, SchemaDescriptor } from "../../contracts/messages/schema_catalog.ts";
import type { ShardCatalogRequestMessage } from "../../contracts/messages/shard.ts";
import { createTransportProfile } from "../../transport/mod.ts";
import { createHello } from "../identity.ts";
import { REALTIME } from "../realtime.ts";
import type { ServerState } from "./state.ts";
import { holdsKey } from "./shards.ts";

const SERVED_VERSIONS: CultNetMessage["schemaVersion"][] = [
  "cultnet.hello.v0",
  "cultnet.schema_catalog_request.v0",
  "cultnet.snapshot_request.v0",
  "cultnet.snapshot_request.v1",
  "cultnet.document_put_raw.v0",
  "cultnet.document_put.v0",
  "cultnet.document_delete.v0",
  "cultnet.write_admitted.v0",
  "cultnet.database_subscribe.v0",
  "cultnet.database_subscribe.v1",
  "cultnet.database_unsubscribe.v0",
  "cultnet.shard_catalog_request.v0",
  "cultnet.shard_log_request.v0",
  "cultwire.outline.v0",
  "cultwire.version_request.v0",
  "cultwire.snapshot_part.v0",
];

function serverHello({ settings, names }: ServerState, urls: readonly string[]): HelloMessage {
  const { runtimeId, canWrite, services, maxFrameBytes, maxDatagramBytes, maxPendingReliablePackets } = settings;
  const limits = { maxFrameBytes, maxDatagramBytes, maxPendingReliablePackets };
  const profile = createTransportProfile(runtimeId, urls, { ...limits, ...settings.profile });
  const allowed: Pick<MutationContract, "operations" | "authority"> = canWrite
    ? { operations: ["snapshot", "documentPut", "documentDelete"], authority: "runtime" }
    : { operations: ["snapshot"], authority: "readOnly" };
  return createHello(settings, [...SERVED_VERSIONS, REALTIME, ...services.flatMap(({ versions }) => versions)], {
    supportedDocumentTypes: [...new Set(names.all.map(({ name }) => name))],
    supportedMutationContracts: names.all.map(({ name, version }) => (
      { documentType: name, payloadSchemaVersion: version, ...allowed }
    )),
    transportProfiles: profile.transports.length > 0 ? [profile] : undefined,
    supportsSchemaCatalog: true,
  });
}

/** The answers that do not depend on the records. */
export class ServerCatalogs {
  /** The encoded hello. */
  readonly hello: Uint8Array;
  #schemas: SchemaDescriptor[] | undefined;

  constructor(readonly state: ServerState, urls: readonly string[]) {
    this.hello = encodeCultNetMessage(serverHello(state, urls));
  }

  /** The descriptors that pass both filters. */
  schemas({ messageId, includeSchemaJson, schemaIds, kinds }: SchemaCatalogRequestMessage): CultNetMessage {
    const { names, settings } = this.state;
    this.#schemas ??= [
      ...new Map(
        [...wireDescriptors(), ...names.all.map((document) => documentDescriptor(document)), ...settings.schemas ?? []]
          .map((descriptor) => [descriptor.schemaId, descriptor]),
      ).values(),
    ];
    const ids = schemaIds && new Set([...schemaIds, ...names.aliased(schemaIds).map(({ schemaId }) => schemaId)]);
    const schemas = this.#schemas
      .filter(({ schemaId, kind }) => (ids?.has(schemaId) ?? true) && (kinds?.includes(kind) ?? true))
      .map((descriptor) => includeSchemaJson ? descriptor : { ...descriptor, schemaJson: undefined });
    return { schemaVersion: "cultnet.schema_catalog_response.v0", messageId, schemas };
  }

  /** The shards that could hold such records. Here an empty list is no filter. */
  shards({ messageId, schemaIds = [], recordKeys = [] }: ShardCatalogRequestMessage): CultNetMessage {
    const documents = this.state.names.aliased(schemaIds);
    const shards = this.state.shards.all.filter((shard) => {
      const owned = shard.descriptor.schemaIds;
      const holdsSchema = schemaIds.length === 0 || owned.length === 0 || schemaIds.some((id) => owned.includes(id)) ||
        documents.some((document) => shard.documents.has(document));
      return holdsSchema && (recordKeys.length === 0 || recordKeys.some((key) => holdsKey(shard, key)));
    });
    return { schemaVersion: "cultnet.shard_catalog_response.v0", messageId, shards: shards.map((s) => s.descriptor) };
  }
}
