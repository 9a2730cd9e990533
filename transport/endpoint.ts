import { lookup } from "node:dns/promises";
import { isIP, isIPv6 } from "node:net";
import { TransportError } from "../error/transport_error.ts";
import { abortable } from "./wait.ts";

/** A URL taken apart. */
export interface Endpoint {
  /** The URL as it was given. */
  readonly url: string;
  /** The scheme in lower case, without the colon. */
  readonly scheme: string;
  /** A name or an IP address, without brackets. */
  readonly host: string;
  /** The port, if the URL has one. */
  readonly port: number | undefined;
}

/** The error for a URL that cannot be used. */
export function invalidUrl(url: string, why: string): TransportError {
  return new TransportError("invalid_url", `Cannot use ${JSON.stringify(url)}: ${why}`, { url });
}

/** Takes a URL apart. One with no host is refused, so that leaving it out never opens every interface. */
export function parseEndpoint(url: string): Endpoint {
  const parsed = URL.parse(url);
  if (!parsed?.hostname) throw invalidUrl(url, "it must look like rudp://host:port");
  const host = parsed.hostname.replace(/^\[(.*)\]$/, "$1");
  return { url, scheme: parsed.protocol.slice(0, -1), host, port: parsed.port ? Number(parsed.port) : undefined };
}

/** The URL of an IP address and port. */
export function formatUrl(scheme: string, address: string, port: number): string {
  return `${scheme}://${isIPv6(address) ? `[${address}]` : address}:${port}`;
}

/** The host's IP address. IPv4 is preferred, so that a listener and its clients agree on what `localhost` means. */
export async function resolveHost({ url, host }: Endpoint, signal: AbortSignal | undefined): Promise<string> {
  signal?.throwIfAborted();
  if (isIP(host)) return host;
  const found = await abortable<{ address: string; family: number }[]>(signal, (resolve, reject) => {
    lookup(host, { all: true }).then(resolve, (cause) => {
      reject(new TransportError("unresolved_host", `Cannot find the host of ${url}`, { url, cause }));
    });
  });
  return (found.find(({ family }) => family === 4) ?? found[0]).address;
}

/** The plain IPv4 form of an address that a dual-stack socket reports as `::ffff:a.b.c.d`; any other as it is. */
export function unmapAddress(address: string): string {
  return address.replace(/^::ffff:(?=\d+\.)/i, "");
}

/** Whether only this machine can reach the IP address. */
export function isLoopbackAddress(address: string): boolean {
  return address === "::1" || unmapAddress(address).startsWith("127.");
}
