import type { Cache } from "../../cache/api.ts";
import { parseEndpoint } from "../../transport/endpoint.ts";
import { OptionError, pickOptions } from "../../internal/options.ts";
import { listen, type Listener } from "../../transport/mod.ts";
import { LISTEN_RULES, resolveLimits } from "../../transport/options.ts";
import { ServerCatalogs } from "./catalogs.ts";
import { resolveServeOptions, type ServeOptions, type ServerSettings } from "./options.ts";
import { ServerSession } from "./session.ts";
import { ServerState } from "./state.ts";
import { ShardFollower } from "./shard_follower.ts";

/** A running document server. */
export interface Server extends AsyncDisposable {
  /** The addresses that it serves on, with their real ports. */
  readonly urls: readonly string[];
  /** Finishes the writes under way, and for `closeTimeoutMs` the calls, then closes every connection. The cache stays open. */
  close(): Promise<void>;
}

/** The guard that a listener lacks if strangers can reach it. */
function missingGuard(url: string, settings: ServerSettings): string | undefined {
  const { scheme } = parseEndpoint(url);
  const gate = scheme === "rudp" ? settings.connectionKey : scheme.startsWith("ws") ? settings.canUpgrade : undefined;
  if (settings.public === true || gate !== undefined) return undefined;
  if ((settings.canRead ?? true) === true) return "a canRead hook";
  return settings.services.every(({ guarded }) => guarded) ? undefined : "an authorisation hook on each service";
}

async function listenSafely(url: string, settings: ServerSettings): Promise<Listener> {
  const listener = await listen(url, pickOptions(settings, LISTEN_RULES));
  const missing = listener.isLoopback ? undefined : missingGuard(url, settings);
  if (!missing) return listener;
  await listener.close();
  const remedy = `set ${missing}, connectionKey (for rudp://), canUpgrade (for WebSocket) or public`;
  const message = `Cannot serve on ${url}: other machines can reach it, so ${remedy}`;
  throw new OptionError("invalid_option", "listen", message);
}

/**
 * Serves a cache's documents to CultNet peers. By default it serves this machine only, and takes no writes.
 *
 * @example
 * ```ts
 * import { c, defineDocument, dial, memoryStore, openCache, serve } from "@cultwire/core";
 *
 * const Score = defineDocument("demo.score", c.slots("Score", { points: c.slot(0, c.int32) }));
 * await using cache = await openCache(memoryStore(), { documents: [Score] });
 * await using server = await serve(cache, { canWrite: ({ key }) => key.startsWith("player/") });
 *
 * await using client = await dial(server.urls[0]);
 * await client.put(Score, "player/ada", { points: 3 });
 * console.log(cache.get(Score, "player/ada")?.points); // 3
 * ```
 */
export async function serve(cache: Cache, options: ServeOptions = {}): Promise<Server> {
  if (!cache?.documents) throw new TypeError("Cannot serve: it needs an open cache, as `await openCache(…)` gives");
  const settings = resolveServeOptions(options);
  const { closeTimeoutMs } = resolveLimits(settings);
  const state = new ServerState(cache, settings);
  const listeners: Listener[] = [];
  const release = (): Promise<unknown> => Promise.all([state, ...listeners].map((held) => held.close()));
  let catalogs: ServerCatalogs;
  try {
    for (const url of settings.listen) listeners.push(await listenSafely(url, settings));
    await settings.verseHost?.start(settings.listen, listeners.map(({ url }) => url));
    catalogs = new ServerCatalogs(state, listeners.map(({ url }) => url));
  } catch (error) {
    await release();
    throw error;
  }

  const stopping = new AbortController();
  const sessions = new Set<ServerSession>();
  const accepting = listeners.map(async (listener) => {
    for await (const connection of listener) {
      if (stopping.signal.aborted) continue;
      const session = new ServerSession(connection, state, catalogs);
      sessions.add(session);
      session.run().catch(settings.onError).finally(() => {
        connection.abort();
        sessions.delete(session);
      });
    }
  });
  const following = [...state.primaries].filter(([shard]) => shard.options.follow)
    .map(([shard, primary]) => new ShardFollower(state, shard, primary, stopping.signal).run());

  async function shutDown(): Promise<void> {
    stopping.abort();
    // A write that waits for an absent primary must not hold up the rest.
    const grace = setTimeout(() => state.primaries.forEach((primary) => void primary.close()), closeTimeoutMs);
    await Promise.all([...following, ...[...sessions].map((session) => session.stop(closeTimeoutMs))]);
    clearTimeout(grace);
    state.subscribers.flush();
    await Promise.all([...sessions].map((session) => session.finish(closeTimeoutMs)));
    await release();
    await Promise.all(accepting);
  }

  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => closing ??= shutDown();
  return { urls: listeners.map(({ url }) => url), close, [Symbol.asyncDispose]: close };
}
