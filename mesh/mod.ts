/**
 * A server that shares a cache's documents with CultNet peers, its client, operations, and the catalogs of a mesh.
 *
 * @module
 */

export type { Client, MessageOptions, RawSnapshotOptions, SnapshotOptions } from "./client.ts";
export type { DialOptions } from "./client_options.ts";
export type { NumberRange, Page, RecordFilter, SelectOptions } from "./client_selection.ts";
export type { RequestOptions } from "./deadline.ts";
export { dial } from "./dial.ts";
export type { IdentityOptions } from "./identity.ts";
export type { MessageService, ServiceSession } from "./message_service.ts";
export { Refused } from "./refused.ts";
export type { Replica } from "./replica.ts";
export { serve, type Server } from "./server.ts";
export type { Access, AccessHook, Peer, RefusalReport, ServeOptions } from "./server_options.ts";
export type { ShardOptions } from "./shards.ts";
export type {
  PutEvent,
  RemovedEvent,
  SnapshotEvent,
  SubscribeOptions,
  Subscription,
  SubscriptionEvent,
} from "./subscription.ts";
export * from "./directory.ts";
export * from "./operations.ts";
