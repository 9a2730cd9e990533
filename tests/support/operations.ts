import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import {
  c,
  dial,
  type Handlers,
  implementService,
  memoryStore,
  openCache,
  type Operation,
  operationClient,
  serve,
  type ServiceOptions,
} from "../../mod.ts";

declare const Bun: { serve(options: object): { port: number; stop(force: boolean): Promise<void> } };

/** Serves a handler on loopback, with this runtime's own server. */
export function serveHttp(fetch: (request: Request) => Response | Promise<Response>) {
  const address = { hostname: "127.0.0.1", port: 0 };
  const served = (port: number, stop: () => Promise<void>) => ({
    url: `http://127.0.0.1:${port}`,
    [Symbol.asyncDispose]: stop,
  });
  if ("Deno" in globalThis) {
    const stopping = new AbortController();
    const server = Deno.serve({ ...address, signal: stopping.signal, onListen() {} }, fetch);
    return served(server.addr.port, () => (stopping.abort(), server.finished));
  }
  const server = Bun.serve({ ...address, fetch });
  return served(server.port, () => server.stop(true));
}

export const BINDINGS = ["http", "cultnet"] as const;

/** One service on both bindings, with a typed client for each. `logged` collects what `onError` hears. */
export async function startService<Operations extends Record<string, Operation>>(
  operations: Operations,
  handlers: NoInfer<Handlers<Operations>>,
  options: ServiceOptions = {},
  closeTimeoutMs?: number,
) {
  const stack = new AsyncDisposableStack();
  const logged: unknown[] = [];
  const service = implementService(operations, handlers, { onError: (error) => logged.push(error), ...options });
  const { url } = stack.use(serveHttp(service.httpHandler({ public: true })));
  const cache = stack.use(await openCache(memoryStore(), { documents: [] }));
  const server = stack.use(await serve(cache, { services: [service], maxFrameBytes: 4 * 1024 * 1024, closeTimeoutMs }));
  const mesh = stack.use(await dial(server.urls[0]));
  stack.defer(() => service.close(0));
  return {
    service,
    logged,
    url,
    server,
    mesh,
    http: operationClient(url),
    cultnet: operationClient(mesh),
    /** Posts JSON, or text as it is, the way curl would. */
    post: (path: string, body: unknown, headers: Record<string, string> = {}) =>
      fetch(url + path, {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body: typeof body === "string" || body instanceof Uint8Array ? body as BodyInit : JSON.stringify(body),
      }),
    /** Sends any JSON as a batch over CultNet, and gives the frames. */
    async sendBatch(serviceId: string, body: unknown) {
      const answer = await mesh.request((messageId) => ({
        schemaVersion: "cultnet.operation_request.v0",
        messageId,
        serviceId,
        operation: "batch",
        payloadSchema: "cultwire.operation_batch.v1",
        payloadEncoding: "messagepack-base64",
        payload: c.string.encode(typeof body === "string" ? body : JSON.stringify(body)).toBase64(),
      }));
      return JSON.parse(c.string.decode(Uint8Array.fromBase64((answer as { payload: string }).payload)).value);
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

/** The frames of a response that has one on each line. */
export async function framesOf(response: Response) {
  return (await response.text()).split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

/** Resolves to a signal's reason once it aborts. */
export function aborted(signal: AbortSignal): Promise<Error & { code: string }> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    else signal.addEventListener("abort", () => resolve(signal.reason));
  });
}

export const Count = c.keyed("Count", { n: c.slot("n", c.int32) });
export const KEY = "0123456789abcdef";

/** A TCP balancer on loopback. Each connection goes to the URL that `pick` gives, and can be cut. */
export async function openBalancer(pick: () => string) {
  const sockets = new Set<Socket>();
  const relay = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: Number(new URL(pick()).port), host: "127.0.0.1", noDelay: true });
    for (const [socket, other] of [[near, far], [far, near]]) {
      sockets.add(socket.on("error", () => other.destroy()).on("close", () => sockets.delete(socket)));
      socket.pipe(other);
    }
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  const { port } = relay.address() as AddressInfo;
  const cut = () => sockets.forEach((socket) => socket.destroy());
  const close = () => (relay.close(), cut());
  return { at: (scheme: string) => `${scheme}://127.0.0.1:${port}`, cut, close, [Symbol.dispose]: close };
}
