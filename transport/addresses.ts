/** From a host's name to its addresses, and from those to one that answers. */

import { lookup } from "node:dns/promises";
import { TransportError } from "../error/transport.ts";
import { after } from "../internal/timers.ts";
import { abortable } from "../internal/wait.ts";
import { dialledAddress, type Endpoint } from "./endpoint.ts";
import { hasNetAccess } from "./permissions.ts";

/** RFC 8305's head start for each address. */
const STAGGER_MS = 250;

/**
 * The host's IP addresses, IPv4 first, so that a listener takes the one that every client can reach. Where Deno allows
 * the name and not its addresses, as under `--allow-net=hostname`, it is the name alone, for the runtime to resolve.
 */
export async function resolveAll({ url, host, port }: Endpoint, signal: AbortSignal | undefined): Promise<string[]> {
  signal?.throwIfAborted();
  if (!hasNetAccess({ address: host })) return [host];
  const found = await abortable<{ address: string; family: number }[]>(signal, (resolve, reject) => {
    lookup(host, { all: true }).then(resolve, (cause) => {
      reject(new TransportError("unresolved_host", `Cannot find the host of ${url}`, { url, cause }));
    });
  });
  const addresses = [...new Set(found.sort((a, b) => a.family - b.family).map(({ address }) => address))];
  return addresses.every((address) => hasNetAccess({ address, port })) ? addresses : [host];
}

/** The address on which to listen. */
export async function resolveHost(endpoint: Endpoint, signal: AbortSignal | undefined): Promise<string> {
  return (await resolveAll(endpoint, signal))[0];
}

/**
 * Dials each address once the one before has failed or had its head start, and gives the first that opens. The other
 * attempts' signal then aborts. If all fail, it throws the most telling error: a refusal, or else the first address's.
 */
export function firstToOpen<T extends { abort(): void }>(
  addresses: readonly string[],
  signal: AbortSignal,
  dial: (address: string, signal: AbortSignal) => Promise<T>,
  wait: typeof after = after,
): Promise<T> {
  const won = new AbortController(), either = AbortSignal.any([signal, won.signal]), errors: unknown[] = [];
  let started = 0, failed = 0, cancelNext = (): void => {};
  return new Promise((resolve, reject) => {
    function startNext(): void {
      cancelNext();
      if (either.aborted || started === addresses.length) return;
      const index = started++;
      if (started < addresses.length) cancelNext = wait(STAGGER_MS, startNext);
      dial(dialledAddress(addresses[index]), either).then((opened) => {
        if (won.signal.aborted) return opened.abort();
        cancelNext();
        won.abort();
        resolve(opened);
      }, (error) => {
        errors[index] = error;
        // A server that has said no would say it at its other addresses too.
        if (error instanceof TransportError && error.code === "rejected") {
          won.abort();
          reject(error);
        }
        startNext();
        if (++failed === started) reject(signal.aborted ? signal.reason : errors[0]);
      });
    }
    signal.throwIfAborted();
    startNext();
  });
}
