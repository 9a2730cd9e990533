import { TransportError } from "../error/transport.ts";

/** A URL taken apart. */
export interface Endpoint {
  /** The URL as it was given. */
  readonly url: string;
  /** The scheme in lower case, without the colon. */
  readonly scheme: string;
  /** A name or an IP address, without brackets. */
  readonly host: string;
  /** The port, if the URL has one or its scheme implies one. */
  readonly port: number | undefined;
  /** The path, possibly empty. */
  readonly path: string;
}

const IMPLIED_PORTS = new Map([["ws", 80], ["wss", 443]]);
const LOOPBACK_OF_WILDCARD = new Map([["0.0.0.0", "127.0.0.1"], ["::", "::1"]]);

/** The error for a URL that cannot be used. */
export function invalidUrl(url: string, why: string): TransportError {
  return new TransportError("invalid_url", `Cannot use ${JSON.stringify(url)}: ${why}`, { url });
}

/** Takes a URL apart. One with no host is refused, so that leaving it out never opens every interface. */
export function parseEndpoint(url: string): Endpoint {
  const parsed = URL.parse(url);
  if (!parsed?.hostname) throw invalidUrl(url, "it must look like rudp://host:port");
  const host = parsed.hostname.replace(/^\[(.*)\]$/, "$1");
  const scheme = parsed.protocol.slice(0, -1);
  const port = parsed.port ? Number(parsed.port) : IMPLIED_PORTS.get(scheme);
  return { url, scheme, host, port, path: parsed.pathname };
}

/** Whether an IP address is of version 6. `node:net` could say, but takes longer to load than all of RUDP. */
export function isIPv6(address: string): boolean {
  return address.includes(":");
}

/** The URL of an IP address and port. */
export function formatUrl(scheme: string, address: string, port: number): string {
  return `${scheme}://${isIPv6(address) ? `[${address}]` : address}:${port}`;
}

/** A listener on every interface has a wildcard in its URL, and is reached on this machine by loopback. */
export function dialledAddress(address: string): string {
  return LOOPBACK_OF_WILDCARD.get(address) ?? address;
}

/** Whether the IP address stands for every interface. */
export function isWildcardAddress(address: string): boolean {
  return LOOPBACK_OF_WILDCARD.has(address);
}

/** The plain IPv4 form of an address that a dual-stack socket reports as `::ffff:a.b.c.d`; any other as it is. */
export function unmapAddress(address: string): string {
  return address.replace(/^::ffff:(?=\d+\.)/i, "");
}

/** Whether only this machine can reach the IP address, or the name `localhost`. */
export function isLoopbackAddress(address: string): boolean {
  return address === "::1" || address === "localhost" || /^127(\.\d+){3}$/.test(unmapAddress(address));
}

/** Where a UDP client binds. One whose server is on this machine opens no port to the network. */
export function localAddressFor(server: string): string {
  if (server === "localhost") return server;
  const wildcard = isIPv6(server) ? "::" : "0.0.0.0";
  return isLoopbackAddress(server) ? dialledAddress(wildcard) : wildcard;
}
