import assert from "node:assert/strict";
import { decode, encode } from "@msgpack/msgpack";
import {
  type AnyDocument,
  connect,
  dial,
  listen,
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

/** A store, a server on it that takes writes, and a client. */
export async function startMesh(options: ServeOptions = {}, documents: AnyDocument[] = [Note, Counter]) {
  const stack = new AsyncDisposableStack();
  const path = stack.use(temporaryFolder()).file();
  const cache = stack.use(await openCache(path, { documents }));
  const server = stack.use(await serve(cache, { canWrite: true, ...options }));
  const client = stack.use(await dial(server.urls[0], { runtimeId: "tester", connectionKey: options.connectionKey }));
  return { path, cache, server, client, url: server.urls[0], [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

/** A client that sends any map, as another runtime would. */
export async function dialRaw(url: string) {
  const connection = await connect(url);
  const frames = connection[Symbol.asyncIterator]();
  const send = (message: Message | Uint8Array) =>
    connection.send("schema", message instanceof Uint8Array ? message : encode(message));
  return {
    send,
    async ask(message: Message | Uint8Array) {
      await send(message);
      const { payload } = (await frames.next()).value;
      return Object.assign(await checked(payload), { frameBytes: payload.length });
    },
    [Symbol.asyncDispose]: () => connection.close(),
  };
}

/** A client of a server that answers each message with whatever `script` returns for it. */
export async function dialScripted(script: (message: Message) => Message[] | "close", timeoutMs = 2000) {
  const listener = await listen("rudp://127.0.0.1:0");
  const received: Message[] = [];
  const serving = (async () => {
    for await (const connection of listener) {
      for await (const { payload } of connection) {
        received.push(await checked(payload));
        const answers = script(received.at(-1)!);
        if (answers === "close") await connection.close("going away");
        // The client may leave while an answer is on its way.
        else for (const answer of answers) await connection.send("schema", encode(answer)).catch(() => {});
      }
    }
  })();
  const client = await dial(listener.url, { timeoutMs, reconnect: false });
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
