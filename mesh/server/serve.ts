import type { Cache } from "../../cache/api.ts";
import { parseEndpoint } from "../../transport/endpoint.ts";
import { OptionError, pickOptions } from "../../internal/options.ts";
import { listen, type Listener } from "../../transport/mod.ts";
import { LISTEN_RULES } from "../../transport/listen_rules.ts";
import { resolveLimits } from "../../transport/options.ts";
import { type BunWebSocketHandlers, HostedListener } from "../../transport/stream/hosted_listener.ts";
import { beforeDeadline, startDeadline } from "../deadline.ts";
import type { Peer } from "../peer.ts";
import type { MessageType } from "../realtime.ts";
import type { ServerStats } from "./stats.ts";
import { ServerCatalogs } from "./catalogs.ts";
import { resolveServeOptions, type ServeOptions, type ServerSettings } from "./options.ts";
import { ServerSession } from "./session.ts";
import { ServerState } from "./state.ts";
import { ShardFollower } from "./shard_follower.ts";

/** A running document server. */
export interface Server<User = unknown> extends AsyncDisposable {
  /** The addresses that it serves on, with their real ports. */
  readonly urls: readonly string[] & { readonly 0: string };
  /** The peers that it is serving now. One is here from its hello or first request, once it has authenticated. */
  readonly peers: ReadonlySet<Peer<User>>;
  /** Its counters as they are now. */
  readonly stats: ServerStats;
  /** Tells a listener of each realtime message of a type, and who sent it, until the result is disposed. */
  on<T>(message: MessageType<T>, listener: (value: T, peer: Peer<User>) => unknown): Disposable;
  /** Encodes a realtime message once, and sends it to these peers or to all. Only Cultwire clients are sent it. */
  broadcast<T>(message: MessageType<T>, value: NoInfer<T>, to?: Iterable<Peer<User>>): void;
  /**
   * Takes a WebSocket from your own `Deno.serve`, `Bun.serve` or Hono app, so that one port serves both. `context` is
   * the handler's second argument, or Hono's `c.env`. Return the response, which is the upgrade or a refusal. The
   * options of `serve` apply as to its own listeners.
   */
  upgrade(request: Request, context: unknown): Promise<Response>;
  /** What `Bun.serve` needs as its `websocket` option, for `upgrade` to work there. */
  readonly websocket: BunWebSocketHandlers;
  /** Finishes the writes under way, and for `closeTimeoutMs` the calls, then closes every connection. The cache stays open. */
  close(): Promise<void>;
}

/** The guard that a listener lacks if strangers can reach it. */
function missingGuard(scheme: string, settings: ServerSettings): string | undefined {
  const gate = scheme === "rudp" ? settings.connectionKey : scheme.startsWith("ws") ? settings.canUpgrade : undefined;
  if (settings.public === true || settings.authenticate || gate !== undefined) return undefined;
  if ((settings.canRead ?? true) === true) return "a canRead hook";
  return settings.services.every(({ guarded }) => guarded) ? undefined : "an authorisation hook on each service";
}

function unguarded(what: string, missing: string): OptionError {
  const remedy = `set authenticate, ${missing}, connectionKey (for rudp://), canUpgrade (for WebSocket) or public`;
  return new OptionError("invalid_option", "listen", `Cannot serve ${what}, so ${remedy}`);
}

async function listenSafely(url: string, settings: ServerSettings): Promise<Listener> {
  const listener = await listen(url, pickOptions(settings, LISTEN_RULES));
  const missing = listener.isLoopback ? undefined : missingGuard(parseEndpoint(url).scheme, settings);
  if (!missing) return listener;
  await listener.close();
  throw unguarded(`on ${url}: other machines can reach it`, missing);
}

/** Where the user's HTTP server is bound is not known, so without a guard each request from elsewhere is refused. */
function hostSafely(settings: ServerSettings): HostedListener {
  const missing = missingGuard("ws", settings);
  if (!missing) return new HostedListener(settings);
  return new HostedListener(
    settings,
    () => settings.onError(unguarded("a WebSocket: it is from another machine", missing)),
  );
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
export async function serve<User = unknown>(cache: Cache, options: ServeOptions<User> = {}): Promise<Server<User>> {
  if (!cache?.documents) throw new TypeError("Cannot serve: it needs an open cache, as `await openCache(…)` gives");
  const settings = resolveServeOptions(options as ServeOptions);
  const { closeTimeoutMs } = resolveLimits(settings);
  const state = new ServerState(cache, settings);
  const listeners: Listener[] = [], hosted = hostSafely(settings);
  const release = (): Promise<unknown> => Promise.all([state, hosted, ...listeners].map((held) => held.close()));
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
  const sessions = new Map<ServerSession, Promise<void>>();
  const accepting = [hosted, ...listeners].map(async (listener) => {
    for await (const connection of listener) {
      if (stopping.signal.aborted) continue;
      const session = new ServerSession(connection, state, catalogs);
      sessions.set(session, session.run().catch(settings.onError).finally(() => sessions.delete(session)));
    }
  });
  const following = [...state.primaries].filter(([shard]) => shard.options.follow)
    .map(([shard, primary]) => new ShardFollower(state, shard, primary, stopping.signal).run());

  async function shutDown(): Promise<void> {
    stopping.abort();
    // A write that waits for an absent primary must not hold up the rest.
    const grace = setTimeout(() => state.primaries.forEach((primary) => void primary.close()), closeTimeoutMs);
    await Promise.all([...following, ...[...sessions.keys()].map((session) => session.stop(closeTimeoutMs))]);
    clearTimeout(grace);
    state.subscribers.flush();
    await Promise.all([...sessions.keys()].map((session) => session.finish(closeTimeoutMs)));
    await release();
    await Promise.all(accepting);
    await beforeDeadline(startDeadline(closeTimeoutMs || 1), Promise.all(sessions.values())).catch(() => {});
  }

  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => closing ??= shutDown();
  const { roster, counters } = state;
  const server: Server = {
    urls: listeners.map(({ url }) => url) as never,
    peers: roster.peers,
    get stats(): ServerStats {
      const stats = { ...structuredClone(counters), peers: roster.peers.size, connections: sessions.size };
      let [queuedBytes, unreadBytes] = [0, 0];
      for (const { connection, sender } of sessions.keys()) {
        queuedBytes += connection.stats.queuedBytes + sender.waitingBytes;
        unreadBytes += connection.stats.unreadBytes;
      }
      return { ...stats, queuedBytes, unreadBytes };
    },
    on: (message, listener) => roster.listeners.add(message, listener),
    broadcast: (message, value, to) => roster.broadcast(message, value, to),
    upgrade: (request, context) => hosted.upgrade(request, context),
    websocket: hosted.websocket,
    close,
    [Symbol.asyncDispose]: close,
  };
  return server as Server<User>;
}
