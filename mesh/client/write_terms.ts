/** What a write says besides, when the server is Cultwire too: when it expires, and which build made it. */

import type { WriteTerms } from "../../contracts/messages/documents.ts";
import type { ClientLink } from "./link.ts";

/** How long a write may take to reach the store. It is also how long the next may be held up after a link is lost. */
const LEASE_MS = 3000;
/** What the writes before it add to that, as on a slow link to a slow store. */
const [MS_PER_WRITE, BYTES_PER_MS] = [2, 50];
/** The server's clock may run this much slower than ours. */
const SLOWEST_RATE = 0.9999;
/** A server keeps twice this much of one link's outlines. */
const MAX_OUTLINE_CHARS = 2 ** 20;

/**
 * The terms of one link's writes. An expiry is in milliseconds since the server sent its hello. This end counts from
 * when that arrived, so a write expires at the server no later than it does here.
 */
export class LinkTerms {
  readonly #outlines = new Map<string, number>();
  #outlineChars = 0;
  #serverMs = 0;
  #heardAt = performance.now();
  #leaseMs = LEASE_MS;
  #backlogMs = 0;

  constructor(readonly link: ClientLink) {}

  /** Starts a write of this size, and gives the time, on our clock, by which it should have been stored. */
  begin(bytes: number): number {
    return performance.now() + this.#leaseMs + (this.#backlogMs += MS_PER_WRITE + bytes / BYTES_PER_MS);
  }

  /** Ends a write of this size, which took so long. */
  end(bytes: number, tookMs: number): void {
    this.#backlogMs -= MS_PER_WRITE + bytes / BYTES_PER_MS;
    this.#leaseMs = Math.max(LEASE_MS, 4 * tookMs, 0.9 * this.#leaseMs);
  }

  /** Takes the server's time from its refusal of an expired write, in case one of the two clocks has stood still. */
  setClock(serverMs: number): void {
    [this.#serverMs, this.#heardAt] = [serverMs, performance.now()];
  }

  /** The terms to send. An outline that the server lacks is sent first. */
  of(expiresAt: number, ifVersion: string | null | undefined, outline: string | undefined): WriteTerms {
    return {
      expiresAt: Math.floor(this.#serverMs + (expiresAt - this.#heardAt) * SLOWEST_RATE),
      ifVersion: ifVersion === null ? "" : ifVersion,
      outline: outline === undefined ? undefined : this.#outlines.get(outline) ?? this.#declare(outline),
    };
  }

  #declare(outline: string): number {
    if ((this.#outlineChars += outline.length) > MAX_OUTLINE_CHARS) {
      this.#outlines.clear();
      this.#outlineChars = outline.length;
    }
    const number = this.#outlines.size;
    this.#outlines.set(outline, number);
    this.link.send({ schemaVersion: "cultwire.outline.v0", number, outline }).catch(() => {});
    return number;
  }
}
