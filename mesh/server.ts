import type { Cache } from "../cache/cache.ts";
import { listen, type Listener, TransportError } from "../transport/mod.ts";
import { resolveLimits } from "../transport/options.ts";
import { resolveServeOptions, type ServeOptions, type ServerSettings } from "./server_options.ts";
import { ServerSession } from "./server_session.ts";

/** A running document server. */
export interface Server extends AsyncDisposable {
  /** The addresses that it serves on, with their real ports. */
  readonly urls: readonly string[];
  /** Finishes and answers the writes under way, then closes every connection. The cache stays open. */
  close(): Promise<void>;
}

async function listenSafely(url: string, settings: ServerSettings): Promise<Listener> {
  const listener = await listen(url, settings);
  const guarded = (settings.canRead ?? true) !== true || settings.connectionKey !== undefined;
  if (listener.isLoopback || guarded || settings.public === true) return listener;
  await listener.close();
  const message = `Cannot serve on ${url}: other machines can reach it, so set a canRead hook, connectionKey or public`;
  throw new TransportError("invalid_argument", message, { url, option: "listen" });
}

/** Serves a cache's documents to CultNet peers. By default it serves this machine only, and takes no writes. */
export async function serve(cache: Cache, options: ServeOptions = {}): Promise<Server> {
  const settings = resolveServeOptions(options);
  const { closeTimeoutMs } = resolveLimits(settings);
  const listeners: Listener[] = [];
  const closeListeners = (): Promise<unknown> => Promise.all(listeners.map((listener) => listener.close()));
  try {
    for (const url of settings.listen) listeners.push(await listenSafely(url, settings));
  } catch (error) {
    await closeListeners();
    throw error;
  }

  const sessions = new Set<ServerSession>();
  let closing: Promise<void> | undefined;
  const accepting = listeners.map(async (listener) => {
    for await (const connection of listener) {
      if (closing) continue;
      const session = new ServerSession(connection, cache, settings);
      sessions.add(session);
      session.run().catch(settings.onError).finally(() => {
        connection.abort();
        sessions.delete(session);
      });
    }
  });

  async function shutDown(): Promise<void> {
    await Promise.all([...sessions].map((session) => session.stop(closeTimeoutMs)));
    await closeListeners();
    await Promise.all(accepting);
  }

  const close = (): Promise<void> => closing ??= shutDown();
  return { urls: listeners.map(({ url }) => url), close, [Symbol.asyncDispose]: close };
}
