import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, connect as connectSocket, createServer, type Socket } from "node:net";
import { connect, type ConnectOptions, listen, type ListenOptions } from "../../transport/mod.ts";
import { temporaryFolder } from "./files.ts";
import { next } from "./rudp_sockets.ts";

/** A new self-signed certificate for the given subject alternative names. */
export function makeIdentity(names = "DNS:localhost,IP:127.0.0.1") {
  using folder = temporaryFolder();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -days 1";
  const extensions = ["-addext", `subjectAltName=${names}`, "-addext", "basicConstraints=CA:FALSE"];
  execFileSync("openssl", [...request.split(" "), "-subj", "/CN=test", ...extensions], {
    cwd: folder.path,
    stdio: "pipe",
  });
  return { cert: readFileSync(folder.file("cert"), "utf8"), key: readFileSync(folder.file("key"), "utf8") };
}

const tls = makeIdentity();

/** What an encrypted listener needs, and what its clients do. Other schemes ignore them. */
export const TLS = { tls };
export const TRUST = { trustedCerts: [tls.cert] };

/** A listener of the scheme on any free loopback port. */
export function listenOn(scheme: string, options: ListenOptions = {}) {
  return listen(`${scheme}://127.0.0.1:0`, { ...TLS, ...options });
}

/** A listener and both ends of one connection to it. Disposing of it does not wait for undelivered frames. */
export async function pairOn(scheme: string, serverOptions: ListenOptions = {}, clientOptions: ConnectOptions = {}) {
  const listener = await listenOn(scheme, serverOptions);
  const client = await connect(listener.url, { ...TRUST, ...clientOptions });
  const server = await next(listener);
  return {
    listener,
    client,
    server,
    async [Symbol.asyncDispose]() {
      for (const connection of [client, server]) connection.abort();
      await Promise.all([client.close(), listener.close()]);
    },
  };
}

/** Everything until the loop ends. */
export function drain<T>(source: AsyncIterable<T>) {
  return Array.fromAsync(source);
}

function watch(socket: Socket) {
  const chunks: Uint8Array[] = [];
  const closed = new Promise((resolve) => socket.once("close", resolve));
  socket.on("error", () => {}).on("data", (chunk: Uint8Array) => chunks.push(chunk));
  return {
    socket,
    closed,
    received: () => Buffer.concat(chunks),
    async [Symbol.asyncDispose]() {
      socket.destroy();
      await closed;
    },
  };
}

/** A bare TCP socket to a loopback listener, through which a test plays a client byte by byte. */
export async function openRawClient(url: string) {
  const raw = watch(connectSocket(Number(new URL(url).port), "127.0.0.1").setNoDelay(true));
  await once(raw.socket, "connect");
  return raw;
}

/** A bare TCP listener on loopback, through which a test plays a server for one client. */
export async function openRawServer(scheme: string) {
  const server = createServer();
  const accepted = once(server, "connection").then(([socket]) => watch(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `${scheme}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    accepted,
    async [Symbol.asyncDispose]() {
      await (await accepted)[Symbol.asyncDispose]();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

/** RFC 6455's own example of a request, with some headers added or replaced. */
export function upgradeRequest(path = "/", changes: Record<string, string> = {}) {
  const headers = {
    Host: "127.0.0.1",
    Upgrade: "websocket",
    Connection: "Upgrade",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Version": "13",
    ...changes,
  };
  return `GET ${path} HTTP/1.1\r\n${Object.entries(headers).map((entry) => `${entry.join(": ")}\r\n`).join("")}\r\n`;
}

/** A bare socket that has sent `request` and read the `answer`. `received` gives what came after that. */
export async function openRawWebSocket(url: string, request: string | Uint8Array = upgradeRequest()) {
  const raw = await openRawClient(url);
  raw.socket.write(request);
  await Promise.race([new Promise((resolve) => raw.socket.once("data", resolve)), raw.closed]);
  const length = raw.received().indexOf("\r\n\r\n") + 4;
  return {
    ...raw,
    answer: raw.received().toString("latin1", 0, length),
    received: () => raw.received().subarray(length),
  };
}

/** As `pairOn`, once both ends have channels. */
export async function channelPairOn(...given: Parameters<typeof pairOn>) {
  const pair = await pairOn(...given);
  pair.server.openChannels();
  await pair.server.ping();
  return pair;
}
