/** What Deno permits. Bun permits everything. */

import { isIPv6 } from "./endpoint.ts";

/** Whether a permission is granted with no list and no exception. */
export function isWhollyGranted(name: "ffi" | "net"): boolean {
  if (!("Deno" in globalThis)) return true;
  const { state, partial } = Deno.permissions.querySync({ name });
  return state === "granted" && !partial;
}

/** Whether the runtime allows use of the address, or of any address if none is given. It never prompts. */
export function hasNetAccess(to?: { address: string; port?: number }): boolean {
  // Deno keeps its answer for each address for ever, so it is asked about one only when it has a list.
  return isWhollyGranted("net") || Deno.permissions.querySync({ name: "net", host: hostOf(to) }).state === "granted";
}

/** Throws unless the runtime grants access. Deno's `node:net` and `node:dgram` would throw where nothing can catch it. */
export function requireNetAccess(to?: { address: string; port: number }): void {
  const host = hostOf(to);
  if (hasNetAccess(to) || Deno.permissions.requestSync({ name: "net", host }).state === "granted") return;
  throw new Error(`it requires net access to ${host ?? "any address"}; run with --allow-net`);
}

function hostOf(to: { address: string; port?: number } | undefined): string | undefined {
  return to && (isIPv6(to.address) ? `[${to.address}]` : to.address) + (to.port === undefined ? "" : `:${to.port}`);
}
