/**
 * What a web page needs: codecs, declarations, `dial` over the standard WebSocket, and `operationClient`. It loads no
 * module of Deno, Bun or Node, and runs on each of them too.
 *
 * @module
 */

import { connectStandardWebSocket } from "../../transport/stream/standard_websocket.ts";
import type { Client } from "./api.ts";
import { dialServers } from "./calls.ts";
import type { DialOptions } from "./options.ts";

export * from "../../cache/codec/mod.ts";
export { type AnyDocument, defineDocument, type DocumentRecord, type DocumentType } from "../../cache/document.ts";
export { CacheError } from "../../cache/error.ts";
export { CultNetMessageError } from "../../contracts/message.ts";
export { OperationError } from "../../error/operation.ts";
export { CultNetPeerError, RequestTimeoutError, UnconfirmedWriteError } from "../../error/request.ts";
export { TransportError } from "../../error/transport.ts";
export { OptionError } from "../../internal/options.ts";
export type { RequestOptions } from "../deadline.ts";
export { type CallOptions, type OperationClient, operationClient } from "../operations/client.ts";
export { defineService, type InputOf, type Operation, type OutputOf, partial } from "../operations/declaration.ts";
export type { ErrorOf, Outcome } from "../operations/outcome.ts";
export { defineMessage, type MessageType } from "../realtime.ts";
export type { Replica } from "./replica.ts";
export type { Page, RecordFilter, SelectOptions } from "./selection.ts";
export type { SubscribeOptions, Subscription, SubscriptionEvent } from "./subscription.ts";
export type { Client, DialOptions };

/**
 * Connects to a document server at a `ws://` or `wss://` URL, or to the first of several that accepts. A standard
 * WebSocket cannot take `headers` or `trustedCerts`, so log in with `token`.
 *
 * @example
 * ```ts
 * import { memoryStore, openCache, serve } from "@cultwire/core";
 * import { c, defineDocument, dial } from "@cultwire/core/client";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache(memoryStore(), { documents: [Score] });
 * await cache.put(Score, "ada", { points: 3 });
 * await using server = await serve(cache, { listen: ["ws://127.0.0.1:0"] });
 *
 * await using client = await dial(server.urls[0]);
 * console.log((await client.get(Score, "ada"))?.points); // 3
 * ```
 *
 * @throws {TransportError} If none accepts, or a URL has a scheme that needs Deno or Bun.
 */
export function dial(url: string | readonly string[], options: DialOptions = {}): Promise<Client> {
  return dialServers([url].flat(), options, connectStandardWebSocket);
}
