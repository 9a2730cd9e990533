/**
 * A server that shares a cache's documents with CultNet peers, its client, operations, and the catalogs of a mesh.
 *
 * @module
 */

export type {
  Client,
  MessageOptions,
  RawSnapshotOptions,
  SchemaFilter,
  ServerFacts,
  ShardFilter,
  SnapshotOptions,
} from "./client/api.ts";
export type { DialOptions } from "./client/options.ts";
export type {
  NumberRange,
  OrderedPage,
  OrderedSelectOptions,
  Page,
  RecordFilter,
  SelectOptions,
} from "./client/selection.ts";
export type { RequestOptions } from "./deadline.ts";
export { dial } from "./dial.ts";
export type { IdentityOptions } from "./identity.ts";
export type { MessageService, ServiceSession } from "./message_service.ts";
export type { Peer } from "./peer.ts";
export { Refused } from "../error/refused.ts";
export type { Replica } from "./client/replica.ts";
export { serve, type Server } from "./server/serve.ts";
export type {
  Access,
  AccessHook,
  Departure,
  LimitReport,
  Login,
  RefusalReport,
  ServeOptions,
  WriteAccess,
} from "./server/options.ts";
export type { ShardOptions } from "./server/shards.ts";
export type {
  PutEvent,
  RemovedEvent,
  SnapshotEvent,
  SubscribeOptions,
  Subscription,
  SubscriptionEvent,
} from "./client/subscription.ts";
export * from "./directory/mod.ts";
export * from "./operations/mod.ts";
export { defineMessage, type MessageDelivery, type MessageType } from "./realtime.ts";
export type { ServerStats } from "./server/stats.ts";
export type { ClientWriteOptions } from "./client/api.ts";
