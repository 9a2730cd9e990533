/** WebSockets that come through the user's own HTTP server. */

import { invalidOption } from "../../internal/options.ts";
import { BacklogListener } from "../backlog.ts";
import type { Connection } from "../connection.ts";
import { isLoopbackAddress, unmapAddress } from "../endpoint.ts";
import { type Limits, type ListenOptions, resolveLimits } from "../options.ts";
import { refusalOf } from "./admission.ts";
import { MAX_MESSAGE_BYTES } from "./framing.ts";
import type { MessagePipe } from "./message_pipe.ts";

/** Bun's `ServerWebSocket`, as far as it is used. */
interface BunSocket {
  readonly data: { open(socket: BunSocket): void; pipe?: MessagePipe };
  getBufferedAmount(): number;
  send(message: Uint8Array | string): unknown;
  close(code: number, reason: string): void;
}

/** The second argument of a handler: Deno's facts of the connection, or Bun's server. */
interface HandlerContext {
  readonly remoteAddr?: { hostname?: string; port?: number };
  /** Hono's `c.env` may hold Bun's server under this name. */
  readonly server?: HandlerContext;
  requestIP?(request: Request): { address: string; port: number } | null;
  upgrade?(request: Request, options: { data: BunSocket["data"] }): boolean;
}

/** The `websocket` option of `Bun.serve`. */
export interface BunWebSocketHandlers {
  /** The largest message that Bun lets in. */
  readonly maxPayloadLength: number;
  /** 0, so that Bun never drops a message; sending waits instead. */
  readonly backpressureLimit: number;
  /** A socket has opened. */
  open(socket: unknown): void;
  /** A message has come. */
  message(socket: unknown, message: string | Uint8Array): void;
  /** A socket has closed. */
  close(socket: unknown, code: number, reason: string): void;
}

/** A listener with no port of its own. */
export class HostedListener extends BacklogListener {
  readonly url = "";
  readonly isLoopback: boolean;
  readonly websocket: BunWebSocketHandlers;

  readonly #options: ListenOptions;
  readonly #limits: Limits;
  readonly #peers = new Set<Connection>();
  readonly #onStranger: (() => void) | undefined;
  #isClosed = false;

  /** Given `onStranger`, it refuses other machines, and calls that for each. */
  constructor(options: ListenOptions, onStranger?: () => void) {
    super();
    this.isLoopback = onStranger !== undefined;
    this.#options = options;
    this.#limits = resolveLimits(options);
    this.#onStranger = onStranger;
    this.websocket = {
      maxPayloadLength: Math.max(this.#limits.maxFrameBytes, MAX_MESSAGE_BYTES),
      backpressureLimit: 0,
      open: (socket: BunSocket) => socket.data.open(socket),
      message: ({ data }: BunSocket, message) =>
        data.pipe?.receive(
          typeof message === "string" ? message : new Uint8Array(message.buffer, message.byteOffset, message.length),
        ),
      close: ({ data }: BunSocket, code, reason) => data.pipe?.receiveClose(code, reason),
    };
  }

  /** Answers a request for a WebSocket, with the upgrade or a refusal. */
  async upgrade(http: Request, given: unknown): Promise<Response> {
    const context: HandlerContext = Object(given).server ?? Object(given), { remoteAddr } = context;
    if (!remoteAddr && !context.upgrade) {
      throw invalidOption("context", "the handler's second argument, or Hono's c.env");
    }
    const from = context.requestIP?.(http), url = new URL(http.url), headers = new Headers(http.headers);
    const remoteAddress = unmapAddress(from?.address ?? remoteAddr?.hostname ?? "");
    const request = { remoteAddress, path: url.pathname, query: url.searchParams, headers };
    if (headers.get("upgrade")?.toLowerCase() !== "websocket") return refuse("426 Upgrade Required");
    if (this.#onStranger && !isLoopbackAddress(remoteAddress)) {
      this.#onStranger();
      return refuse("403 Forbidden");
    }
    // Most servers never come here, and should not take the time to load these.
    const { StreamConnection } = await import("./connection.ts"), { MessagePipe } = await import("./message_pipe.ts");
    const refusal = await refusalOf(request, this.#options);
    if (refusal || !this.#hasRoom) return refuse(refusal ?? "503 Service Unavailable");

    const remotePort = from?.port ?? remoteAddr?.port ?? 0, { maxFrameBytes } = this.#limits;
    const peer = { remoteAddress, remotePort, isEncrypted: url.protocol === "https:", request };
    const accept = (pipe: MessagePipe): void => {
      const connection = new StreamConnection(pipe, this.#limits);
      if (!this.#hasRoom) return connection.evict();
      this.#peers.add(connection);
      void pipe.closed.then(() => this.#peers.delete(connection));
      this.offer(connection);
    };
    if (context.upgrade) {
      const open = (socket: BunSocket): void => {
        const adapted = {
          get bufferedAmount(): number {
            return socket.getBufferedAmount();
          },
          send: socket.send.bind(socket),
          close: socket.close.bind(socket),
        };
        accept(socket.data.pipe = new MessagePipe(adapted, peer, maxFrameBytes));
      };
      return context.upgrade(http, { data: { open } }) ? new Response(null) : refuse("400 Bad Request");
    }
    try {
      const { socket, response } = Deno.upgradeWebSocket(http);
      socket.onopen = () => accept(MessagePipe.over(socket, peer, maxFrameBytes));
      return response;
    } catch {
      return refuse("400 Bad Request");
    }
  }

  protected async closeAll(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#peers].map((connection) => connection.close()));
  }

  get #hasRoom(): boolean {
    return !this.#isClosed && Math.max(this.#peers.size, this.unclaimed.size) < this.#limits.maxPeers;
  }
}

function refuse(status: string): Response {
  return new Response(status, { status: parseInt(status) });
}
