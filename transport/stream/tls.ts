import { once } from "node:events";
import { isIP, type Socket } from "node:net";
import { Duplex } from "node:stream";
import { invalidOption } from "../../internal/options.ts";
import { trustOptions } from "../../internal/server_trust.ts";
import { nodeCrypto } from "../../internal/sha256.ts";
import type { TlsIdentity } from "../options.ts";

/** Returns the identity if it can be used. Deno would accept any text, and fail each client instead. */
export function checkIdentity(identity: TlsIdentity | undefined): TlsIdentity {
  const { createPrivateKey, X509Certificate } = nodeCrypto();
  try {
    if (identity && new X509Certificate(identity.cert).checkPrivateKey(createPrivateKey(identity.key))) return identity;
  } catch {
    // The runtime's words could repeat some of the key.
  }
  throw invalidOption("tls", "a certificate and its own private key, as PEM text");
}

/** Returns what puts a listener's TLS over each TCP socket. It throws if the identity cannot be used. */
export async function prepareServerTls(identity: TlsIdentity | undefined): Promise<(tcp: Socket) => Socket> {
  const { createSecureContext, TLSSocket } = await import("node:tls");
  const secureContext = createSecureContext({ ...checkIdentity(identity) });
  return (tcp) => layer(tcp, (below) => new TLSSocket(below, { isServer: true, secureContext }));
}

/** Puts TLS over a TCP socket, and resolves once the server has proved that it is `host`. */
export async function startClientTls(
  tcp: Socket,
  host: string,
  trusted: readonly string[] | undefined,
): Promise<Socket> {
  const { connect } = await import("node:tls");
  const settings = { host, servername: isIP(host) ? undefined : host, ...trustOptions(trusted) };
  const socket = layer(tcp, (below) => connect({ ...settings, socket: below }));
  await once(socket, "secureConnect");
  return socket;
}

/**
 * Given the TCP socket itself, Deno's TLS goes on reading while paused, and buffers without limit. So it is given a
 * relay, and the TCP socket is paused from here. Bun's pauses properly, but not through a relay.
 */
function layer(tcp: Socket, secure: (below: Duplex) => Socket): Socket {
  if ("Bun" in globalThis) return secure(tcp).on("error", () => {});
  const relay = new Duplex({
    read() {},
    write: (chunk, _encoding, done) => void tcp.write(chunk, done),
    final: (done) => void tcp.end(done),
  });
  const socket = secure(relay).on("error", () => {});
  socket.on("pause", () => tcp.pause()).on("resume", () => tcp.resume()).on("close", () => tcp.destroy());
  tcp.on("data", (chunk) => relay.push(chunk)).on("end", () => relay.push(null));
  // After an orderly end, the TLS socket may still hold bytes to be read.
  tcp.on("close", (hadError) => {
    if (hadError || !tcp.readableEnded) socket.destroy();
  }).resume();
  relay.on("error", () => {});
  return socket;
}
