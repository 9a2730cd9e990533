/**
 * A server that shares a cache's documents with CultNet peers, and its client.
 *
 * @module
 */

export { type Client, dial, type DialOptions, type SnapshotOptions } from "./client.ts";
export type { RequestOptions } from "./client_link.ts";
export { serve, type Server } from "./server.ts";
export type { Access, AccessHook, Peer, RefusalReport, ServeOptions } from "./server_options.ts";
export type { MessageService, ServiceSession } from "./message_service.ts";
export { Refused } from "./refused.ts";
export * from "./directory.ts";
export * from "./operations.ts";
