import { isIPv6 } from "./endpoint.ts";

/**
 * Throws unless the runtime allows use of the address, or of any address if none is given. Deno's `node:net` and
 * `node:dgram` throw a missing permission where nothing can catch it.
 */
export function requireNetAccess(to?: { address: string; port: number }): void {
  const host = to && `${isIPv6(to.address) ? `[${to.address}]` : to.address}:${to.port}`;
  if (!("Deno" in globalThis) || Deno.permissions.requestSync({ name: "net", host }).state === "granted") return;
  throw new Error(`it requires net access to ${host ?? "any address"}; run with --allow-net`);
}
