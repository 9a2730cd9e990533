// Run as a process of its own: it ends only if closing leaves no timer or socket behind.
import { connect, listen, TransportError } from "../../transport/mod.ts";
import { ANY_PORT, next } from "./rudp_sockets.ts";

const codeOf = (error: unknown): string => error instanceof TransportError ? error.code : String(error);
const patient = { idleTimeoutMs: 600_000, closeTimeoutMs: 600_000 };

const listener = await listen(ANY_PORT, { ...patient, maxUnreadBytes: 1 });
const client = await connect(listener.url, { ...patient, connectTimeoutMs: 600_000 });
await client.send("schema", new Uint8Array(300_000));
const { payload } = await next(await next(listener));
const secondBind = await listen(listener.url).catch(codeOf);

const abandoned = await connect(listener.url, { ...patient, maxQueuedBytes: 1 });
for (let count = 0; count < 10; count++) void abandoned.send("schema", new Uint8Array(10));
abandoned.abort();
void abandoned.send("schema", new Uint8Array(10));

await listener.close();
const framesAfterClose = (await Array.fromAsync(client)).length;
const nobodyThere = await connect(listener.url, { connectTimeoutMs: 30 }).catch(codeOf);
await (await listen(listener.url)).close();

const hasListenDatagram = "Deno" in globalThis && "listenDatagram" in Deno;
console.log(JSON.stringify({ bytes: payload.length, secondBind, framesAfterClose, nobodyThere, hasListenDatagram }));
