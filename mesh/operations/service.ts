import { checkOptions, checkValue, is } from "../../internal/options.ts";
import type { MessageService } from "../message_service.ts";
import { CultNetBinding, OPERATION_VERSIONS, type OperationMessage } from "./cultnet.ts";
import type { Operation } from "./declaration.ts";
import { shapeFacts } from "./shape_facts.ts";
import type { HandledOperation, Handlers, ServiceOptions, ServiceSettings } from "./handlers.ts";
import { createHttpHandler, type HttpHandlerOptions } from "./http.ts";
import { Runner } from "./runner.ts";

/** A service's handlers, ready for both bindings. Pass it in `serve`'s `services` to answer CultNet peers. */
export interface OperationService extends MessageService, AsyncDisposable {
  /** Whether it has an `authorize` hook. */
  readonly guarded: boolean;
  /** Makes a handler for `Deno.serve`, `Bun.serve` or a router. It answers `…/<service>` and `…/<service>/<name>`. */
  httpHandler(options?: HttpHandlerOptions): (request: Request) => Promise<Response>;
  /** Refuses new requests and ends streams, as `unavailable`. Other calls get `graceMs` (5 seconds) to finish. */
  close(graceMs?: number): Promise<void>;
}

const BOUNDS = { maxRequestBytes: 2 ** 20, maxBatchOperations: 50, maxConcurrent: 4096, maxReplayBytes: 64 * 2 ** 20 };
const DEFAULTS: Omit<ServiceSettings, "id" | "routes"> = {
  ...BOUNDS,
  onError: (error, { operation }) => console.error(`${operation.service}.${operation.name} failed:`, error),
};
const RULES = {
  authorize: is.function,
  onError: is.function,
  ...Object.fromEntries(Object.keys(BOUNDS).map((bound) => [bound, is.count])),
};

function resolveSettings(routes: HandledOperation[], options: ServiceOptions): ServiceSettings {
  const ids = [...new Set(routes.map(({ operation }) => operation.service))];
  if (ids.length !== 1) throw new TypeError("Cannot implement a service: it needs operations, all from one service");
  const unhandled = routes.find(({ handler }) => typeof handler !== "function");
  if (unhandled) throw new TypeError(`Cannot implement ${ids[0]}: ${unhandled.operation.name} has no handler`);
  checkOptions(options, `implement ${ids[0]}`, RULES);
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  return { ...DEFAULTS, ...given, id: ids[0], routes: new Map(routes.map((route) => [route.operation.name, route])) };
}

/**
 * Gives each operation of a service its handler.
 *
 * @example
 * ```ts
 * import { c, defineService, dial, implementService, memoryStore, openCache, serve } from "@cultwire/core";
 *
 * const Maths = defineService("maths", { double: { kind: "query", input: c.int32, output: c.int32 } });
 * const maths = implementService(Maths, { double: (n) => 2 * n });
 * await using server = await serve(await openCache(memoryStore(), { documents: [] }), { services: [maths] });
 * await using client = await dial(server.urls[0]);
 * console.log(await client.call(Maths.double, 21)); // 42
 * ```
 */
export function implementService<Operations extends Record<string, Operation>>(
  operations: Operations,
  handlers: NoInfer<Handlers<Operations>>,
  options: ServiceOptions = {},
): OperationService {
  const routes = Object.entries(operations).map(([name, operation]): HandledOperation => {
    const handler = handlers[name] as (HandledOperation["handler"] & Partial<HandledOperation>) | undefined;
    if (
      handler?.durable && (operation.kind !== "command" || !operation.idempotent || shapeFacts(operation).hasPartial)
    ) {
      throw new TypeError(`Cannot make ${name} durable: it must be a command with a key and no partial fields`);
    }
    return { operation, handler: handler?.bind?.(handlers)!, durable: handler?.durable };
  });
  const runner = new Runner(resolveSettings(routes, options));
  const cultNet = new CultNetBinding(runner);
  const close = (graceMs = 5000): Promise<void> => runner.close(checkValue("graceMs", graceMs, is.delay));
  return {
    versions: OPERATION_VERSIONS,
    answersWhileClosing: true,
    guarded: options.authorize !== undefined,
    accepts: (message) => (message as OperationMessage).serviceId === runner.settings.id,
    handle: (message, session) => cultNet.handle(message as OperationMessage, session),
    httpHandler: (options = {}) => createHttpHandler(runner, options),
    close,
    [Symbol.asyncDispose]: () => close(),
  };
}
