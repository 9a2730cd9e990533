import { Buffer } from "node:buffer";
import type { Socket } from "node:net";
import { TransportError } from "../../error/transport.ts";
import type { Connection, Listener } from "../connection.ts";
import { dialledAddress, type Endpoint, invalidUrl, unmapAddress } from "../endpoint.ts";
import { formatHead, type HttpHead, listsToken, readHead } from "./http_head.ts";
import type { ConnectOptions, ListenOptions, UpgradeRequest } from "../options.ts";
import { refusalOf } from "./admission.ts";
import { connectStream } from "./connect.ts";
import { listenStream } from "./listener.ts";
import { prepareServerTls, startClientTls } from "./tls.ts";
import { WebSocketFraming } from "./websocket_framing.ts";

// The runtimes' own WebSockets make a system call for each message, and Deno's cannot stop receiving. So the protocol
// is spoken here, over the same stream as framed TCP.

const ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const VERSION = "13";
const UPGRADE = { connection: "Upgrade", upgrade: "websocket" };
const REFUSAL = { ...UPGRADE, connection: "close", "sec-websocket-version": VERSION, "content-length": "0" };

/** Binds a WebSocket listener. One whose URL has no path serves every path. */
export async function listen(endpoint: Endpoint, options: ListenOptions): Promise<Listener> {
  const { path } = endpoint;
  const secure = endpoint.scheme === "wss" ? await prepareServerTls(options.tls) : undefined;

  return await listenStream(endpoint, options, path === "/" ? "" : path, async (tcp, maxFrameBytes) => {
    const socket = secure?.(tcp) ?? tcp;
    const head = await readHead(socket);
    const request = readRequest(head, path, tcp);
    const refusal = typeof request === "string" ? request : await refusalOf(request, options);
    if (refusal || typeof request === "string") {
      await new Promise((resolve) => socket.write(formatHead(`HTTP/1.1 ${refusal}`, REFUSAL), resolve));
      throw new Error(refusal);
    }
    const accept = await acceptOf(head.headers.get("sec-websocket-key")!);
    socket.write(formatHead("HTTP/1.1 101 Switching Protocols", { ...UPGRADE, "sec-websocket-accept": accept }));
    const framing = new WebSocketFraming("server", maxFrameBytes, head.headers.has("origin"));
    return { socket, framing, head: head.rest, request };
  });
}

/** Opens a WebSocket connection. */
export async function connect(endpoint: Endpoint, options: ConnectOptions): Promise<Connection> {
  const { url } = endpoint, { host, pathname, search, username, password } = new URL(url);
  if (username || password) throw invalidUrl(url.replace(/\/\/.*@/, "//…@"), "pass credentials in the headers option");
  const key = Buffer.from(crypto.getRandomValues(new Uint8Array(16))).toString("base64");
  const accept = await acceptOf(key);
  const sent = new Headers({ host }), own = { ...UPGRADE, "sec-websocket-version": VERSION, "sec-websocket-key": key };
  for (const entry of Object.entries({ ...options.headers, ...own })) sent.set(...entry);

  return await connectStream(endpoint, options, async (tcp, maxFrameBytes) => {
    const socket = endpoint.scheme === "wss"
      ? await startClientTls(tcp, dialledAddress(endpoint.host), options.trustedCerts)
      : tcp;
    socket.write(formatHead(`GET ${pathname}${search} HTTP/1.1`, sent));
    const { firstLine, headers, rest } = await readHead(socket);
    const status = /^HTTP\/1\.[01] (\d{3}.*)$/.exec(firstLine)?.[1];
    if (status && !status.startsWith("101")) {
      throw new TransportError("rejected", `Cannot connect to ${url}: the server refused`, { url, peerReason: status });
    }
    const fault = status && isUpgrade(headers) && headers.get("sec-websocket-accept") === accept
      ? unofferedIn(headers, sent)
      : "the answer is not a WebSocket's";
    if (fault) throw new TransportError("protocol_violation", `Cannot connect to ${url}: ${fault}`, { url });
    return { socket, framing: new WebSocketFraming("client", maxFrameBytes), head: rest };
  });
}

/** The request, or the status that refuses it if it is no upgrade to `path`. */
function readRequest({ firstLine, headers }: HttpHead, path: string, tcp: Socket): UpgradeRequest | string {
  const [, asked, query] = /^GET (\/[^ ?]*)(\?[^ ]*)? HTTP\/1\.1$/.exec(firstLine) ?? [];
  if (!asked) return "400 Bad Request";
  if (path !== "/" && asked !== path) return "404 Not Found";
  if (!isUpgrade(headers) || headers.get("sec-websocket-version") !== VERSION) return "426 Upgrade Required";
  if (!/^[\w+/]{22}==$/.test(headers.get("sec-websocket-key") ?? "")) return "400 Bad Request";
  return {
    remoteAddress: unmapAddress(tcp.remoteAddress ?? ""),
    path: asked,
    query: new URLSearchParams(query),
    headers,
  };
}

/** No extension is spoken here, and a subprotocol is offered only by the caller's own header. */
function unofferedIn(answer: Headers, request: Headers): string | undefined {
  if (answer.get("sec-websocket-extensions")) return "the server chose an extension that was not offered";
  const chosen = answer.get("sec-websocket-protocol"),
    offered = request.get("sec-websocket-protocol")?.split(/\s*,\s*/);
  return !chosen || offered?.includes(chosen) ? undefined : "the server chose a subprotocol that was not offered";
}

function isUpgrade(headers: Headers): boolean {
  return listsToken(headers, "upgrade", "websocket") && listsToken(headers, "connection", "upgrade");
}

async function acceptOf(key: string): Promise<string> {
  return Buffer.from(await crypto.subtle.digest("SHA-1", Buffer.from(key + ACCEPT_SUFFIX))).toString("base64");
}
