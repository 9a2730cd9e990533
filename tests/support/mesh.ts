import assert from "node:assert/strict";
import { decode, encode } from "@msgpack/msgpack";
import {
  type AnyDocument,
  connect,
  type Connection,
  type ConnectOptions,
  CultNetPeerError,
  dial,
  type DialOptions,
  listen,
  memoryStore,
  openCache,
  serve,
  type ServeOptions,
  validateCultNetMessage,
} from "../../mod.ts";
import { temporaryFolder } from "./files.ts";
import { Counter, Note } from "./notes.ts";

// deno-lint-ignore no-explicit-any
type Message = Record<string, any>;

/** Decodes what we sent with another library, after checking it against its schema. */
async function checked(frame: Uint8Array) {
  assert.deepEqual(await validateCultNetMessage(frame), []);
  return decode(frame) as Message;
}

/** A relay that checks each frame, both ways, against its schema. Disposing of it throws if one has failed. */
export async function openChecker(url: string) {
  const listener = await listen("memory://checker-" + crypto.randomUUID());
  const versions = new Set<string>();
  const faults: unknown[] = [];
  async function relay(from: Connection, to: Connection) {
    try {
      for await (const { channel, payload } of from) {
        await checked(payload).then(({ schemaVersion }) => versions.add(schemaVersion), (fault) => faults.push(fault));
        await to.send(channel, payload);
      }
    } catch {
      // One end has gone, which the other learns next.
    }
    await to.close();
  }
  const serving = (async () => {
    for await (const near of listener) {
      connect(url, { connectTimeoutMs: 1000 }).then(
        (far) => Promise.all([relay(near, far), relay(far, near)]),
        () => near.abort(),
      );
    }
  })();
  return {
    url: listener.url,
    versions,
    async [Symbol.asyncDispose]() {
      await listener.close();
      await serving;
      assert.deepEqual(faults, []);
    },
  };
}

async function start(store: "file" | "memory", options: ServeOptions, documents: AnyDocument[]) {
  const stack = new AsyncDisposableStack();
  const path = stack.use(temporaryFolder()).file();
  const cache = stack.use(await openCache(store === "file" ? path : memoryStore(), { documents }));
  const server = stack.use(await serve(cache, { canWrite: true, ...options }));
  const [url] = server.urls;
  const checker = store === "memory" ? stack.use(await openChecker(url)) : undefined;
  const { connectionKey } = options;
  const client = stack.use(await dial(checker?.url ?? url, { runtimeId: "tester", connectionKey }));
  return { path, cache, server, client, url, checker, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

/** A file store, a server on it that takes writes, and a client. */
export function startMesh(options: ServeOptions = {}, documents: AnyDocument[] = [Note, Counter]) {
  return start("file", options, documents);
}

/** The same on a memory store, with all that passes between server and client checked by Ajv. */
export function startChecked(options: ServeOptions = {}, documents: AnyDocument[] = [Note, Counter]) {
  return start("memory", options, documents);
}

/** The typed refusal that a request ends in. */
export async function refusalOf(request: Promise<unknown>) {
  const error = await request.then(() => assert.fail("it was not refused"), (error) => error);
  assert.ok(error instanceof CultNetPeerError, error);
  return error.response;
}

/** A client that sends any map, as another runtime would. */
export async function dialRaw(url: string, options: ConnectOptions = {}) {
  const connection = await connect(url, options);
  const frames = connection[Symbol.asyncIterator]();
  const send = (message: Message | Uint8Array) =>
    connection.send("schema", message instanceof Uint8Array ? message : encode(message));
  async function receive() {
    const { payload } = (await frames.next()).value;
    return Object.assign(await checked(payload), { frameBytes: payload.length });
  }
  return {
    send,
    receive,
    ask: (message: Message | Uint8Array) => send(message).then(receive),
    [Symbol.asyncDispose]: () => connection.close(),
  };
}

/** A client of a server that answers each message with whatever `script` returns for it. */
export async function dialScripted(
  script: (message: Message) => Message[] | "close",
  timeoutMs = 2000,
  options: DialOptions = {},
) {
  const listener = await listen("rudp://127.0.0.1:0");
  const received: Message[] = [];
  async function answer(connection: Connection) {
    for await (const { payload } of connection) {
      const message = await checked(payload);
      received.push(message);
      const answers = script(message);
      if (answers === "close") await connection.close("going away");
      // The client may leave while an answer is on its way.
      else for (const answer of answers) await connection.send("schema", encode(answer)).catch(() => {});
    }
  }
  const serving = (async () => {
    const sessions = [];
    for await (const connection of listener) sessions.push(answer(connection));
    await Promise.all(sessions);
  })();
  const client = await dial(listener.url, { timeoutMs, reconnect: false, ...options });
  return {
    client,
    received,
    async [Symbol.asyncDispose]() {
      await client.close();
      await listener.close();
      await serving;
    },
  };
}
