/** Dialling with the standard `WebSocket`, which is all that a web page has. */

import { TransportError } from "../../error/transport.ts";
import { invalidOption } from "../../internal/options.ts";
import { abortable } from "../../internal/wait.ts";
import { withConnectDeadline } from "../connect_deadline.ts";
import type { Connection } from "../connection.ts";
import { parseEndpoint } from "../endpoint.ts";
import { type ConnectOptions, resolveLimits } from "../options.ts";
import { StreamConnection } from "./connection.ts";
import { MessagePipe } from "./message_pipe.ts";

const ELSEWHERE = 'on Deno or Bun, use the dial of "@cultwire/core"';

/** Connects to a `ws://` or `wss://` URL. The peer's address is the URL's host, since the real one is hidden. */
export async function connectStandardWebSocket(url: string, options: ConnectOptions): Promise<Connection> {
  const { scheme, host, port = 0 } = parseEndpoint(url), limits = resolveLimits(options);
  if (scheme !== "ws" && scheme !== "wss") {
    const message = `Cannot use ${JSON.stringify(url)}: this client has only ws:// and wss://; ${ELSEWHERE}`;
    throw new TransportError("unsupported_scheme", message, { url });
  }
  for (const option of ["headers", "trustedCerts"] as const) {
    if (options[option]) {
      throw invalidOption(option, `left out, since a standard WebSocket cannot take it; ${ELSEWHERE}`);
    }
  }
  const peer = { remoteAddress: host, remotePort: port, isEncrypted: scheme === "wss", request: undefined };
  const failure = (why: string, cause?: unknown): TransportError =>
    new TransportError("connect_failed", `Cannot connect to ${url}: ${why}`, { url, cause });

  return await withConnectDeadline(url, limits.connectTimeoutMs, options.signal, (signal) => {
    let socket: WebSocket;
    return abortable<Connection>(signal, (resolve, reject) => {
      try {
        socket = new WebSocket(url);
      } catch (cause) {
        return reject(failure((cause as Error).message, cause));
      }
      // A page is never told why, lest it probe the network.
      socket.onerror = () =>
        reject(failure("nothing listens there, or it refused this page's origin or is not trusted"));
      socket.onopen = () => resolve(new StreamConnection(MessagePipe.over(socket, peer, limits.maxFrameBytes), limits));
    }, () => socket.close());
  });
}
