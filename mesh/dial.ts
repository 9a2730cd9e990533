import { connect } from "../transport/open.ts";
import type { Client } from "./client/api.ts";
import { dialServers } from "./client/calls.ts";
import type { DialOptions } from "./client/options.ts";

/**
 * Connects to a document server and says hello. Given several servers that share their documents, it takes the first
 * that accepts, and the next when that one is lost.
 *
 * @example
 * ```ts
 * import { c, defineDocument, dial, memoryStore, openCache, serve } from "@cultwire/core";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache(memoryStore(), { documents: [Score] });
 * await using server = await serve(cache, { canWrite: true });
 *
 * await using client = await dial(server.urls[0], { timeoutMs: 5000 });
 * await client.put(Score, "ada", { points: 3 });
 * console.log((await client.get(Score, "ada"))?.points); // 3
 * ```
 *
 * @throws {TransportError} If none accepts.
 */
export function dial(url: string | readonly string[], options: DialOptions = {}): Promise<Client> {
  return dialServers([url].flat(), options, connect);
}
