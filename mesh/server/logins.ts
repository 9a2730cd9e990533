import { Refused } from "../../error/refused.ts";
import { abortable, Wakeup } from "../../internal/wait.ts";
import type { Connection } from "../../transport/connection.ts";
import type { ServerSettings } from "./options.ts";

const WINDOW_MS = 60_000;
const MAX_ADDRESSES = 65_536;
const MAX_ADDRESS_CHARS = 64;

/** One address's attempts in the current minute. */
interface Attempts {
  failures: number;
  since: number;
  underWay: number;
  readonly ended: Wakeup;
}

/** Runs `authenticate`, and limits how often it may refuse one address. */
export class Logins {
  /** Only addresses with a failure or an attempt under way, oldest first. */
  readonly #byAddress = new Map<string, Attempts>();

  constructor(readonly settings: ServerSettings) {}

  /** Gives the user of a connection, or throws `Refused`. */
  async authenticate(connection: Connection, token: string | undefined, signal: AbortSignal): Promise<unknown> {
    const { authenticate, maxFailedLogins } = this.settings, { remoteAddress: address, request } = connection;
    // Behind a proxy on this machine, one guesser would otherwise lock everyone out.
    const forwarded = connection.isLoopback && request?.headers.get("x-forwarded-for")?.split(",").at(-1)?.trim();
    const network = networkOf(forwarded ? forwarded.slice(0, MAX_ADDRESS_CHARS) : address);
    let attempts: Attempts;
    // Attempts under way count until they succeed, or a crowd of guesses would all be let in at once.
    while ((attempts = this.#attemptsOf(network)).failures + attempts.underWay >= maxFailedLogins) {
      if (attempts.underWay === 0) {
        throw new Refused(
          "Too many logins from this address have failed; try again in a minute",
          "login_limit_reached",
        );
      }
      await attempts.ended.wait();
      signal.throwIfAborted();
    }
    attempts.underWay++;
    try {
      const login = Promise.try(authenticate!, { token, address, headers: request?.headers ?? new Headers() });
      const user = await abortable(signal, (resolve, reject) => void login.then(resolve, reject));
      if (user) return user;
      throw new Refused(token === undefined ? "This server needs a token" : "The token was refused");
    } catch (error) {
      // One that hangs up before the verdict has still had its guess.
      if (!(error instanceof Refused) && !signal.aborted) throw error;
      if (attempts.failures++ === 0) attempts.since = performance.now();
      throw error instanceof Refused ? new Refused(error.message, "unauthenticated") : error;
    } finally {
      if (--attempts.underWay + attempts.failures === 0) this.#byAddress.delete(network);
      attempts.ended.notify();
    }
  }

  #attemptsOf(network: string): Attempts {
    const now = performance.now();
    for (const [oldest, { since, underWay }] of this.#byAddress) {
      if (underWay > 0 || (now - since < WINDOW_MS && this.#byAddress.size < MAX_ADDRESSES)) break;
      this.#byAddress.delete(oldest);
    }
    if (this.#byAddress.size > 2 * MAX_ADDRESSES) this.#byAddress.clear();
    const fresh = (): Attempts => ({ failures: 0, since: now, underWay: 0, ended: new Wakeup() });
    const attempts = this.#byAddress.getOrInsertComputed(network, fresh);
    if (now - attempts.since >= WINDOW_MS) Object.assign(attempts, { failures: 0, since: now });
    return attempts;
  }
}

/** An IPv6 host has a whole /64 to choose its address from. */
function networkOf(address: string): string {
  if (!address.includes(":") || address.includes(".")) return address;
  const [head, tail = []] = address.split("::").map((part) => part ? part.split(":") : []);
  return [...head, ...Array(Math.max(0, 8 - head.length - tail.length)).fill("0"), ...tail].slice(0, 4).join(":");
}
