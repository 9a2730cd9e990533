import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import type { Selection } from "../../contracts/messages/selection.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { backoffMs, sleep } from "../../internal/timers.ts";
import { type Deadline, startDeadline } from "../deadline.ts";
import type { ClientLink } from "./link.ts";
import { eachKeyRequest, isTooLarge, type KeyOutcomes, outcomesIn, sendsParts } from "./reads.ts";

/** How many of the keys that a new snapshot lacks are asked about at first, and then again and again. */
const KEYS_ASKED = 64;
const KEYS_ASKED_AGAIN = 4;

/** Up to `count` items, from all over a list. */
function sample<T>(items: readonly T[], count: number): T[] {
  const length = Math.min(items.length, count);
  return Array.from({ length }, (_, index) => items[Math.floor(index * items.length / length)]);
}

/**
 * Tells records that were deleted while a link was down from records that the new link may not read, as happens when
 * a login was lost with the old one. A snapshot leaves out both alike, but a get of the second kind is refused.
 */
export class LostAccess {
  /** The server's refusal, while access is lost. */
  refusal: CultNetPeerError | undefined;
  #refusedKeys: string[] = [];
  #hasDoubted = false;

  constructor(readonly selection: Selection, readonly timeoutMs: number) {}

  /** Judges the first snapshot on a new link. It gives false if access seems to have returned since that was taken. */
  async judge(
    link: ClientLink,
    records: readonly RawDocumentRecord[],
    heldKeys: Iterable<string>,
    deadline: Deadline,
  ): Promise<boolean> {
    const missing = new Set(heldKeys);
    for (const key of this.#refusedKeys) missing.add(key);
    if (missing.size > 0) { for (const { recordKey } of records) missing.delete(recordKey); }
    const keys = sendsParts(link) ? sample([...missing], KEYS_ASKED) : [];
    const outcomes = keys.length > 0 ? await this.#ask(link, keys, deadline) : undefined;
    this.#refusedKeys = keys.filter((key) => isDenial(outcomes!.get(key)));
    this.refusal = outcomes?.get(this.#refusedKeys[0]) as CultNetPeerError | undefined;
    // Under `where` or `orderBy`, a record that is found may simply no longer match.
    const isSuspect = !this.refusal && keys.some((key) => outcomes!.has(key)) &&
      (!this.selection.fields && !this.selection.orderBy || records.length === 0);
    this.#hasDoubted = isSuspect && !this.#hasDoubted;
    return !this.#hasDoubted;
  }

  /** Resolves once one of the refused keys is no longer refused on this link. */
  async returned(link: ClientLink, signal: AbortSignal): Promise<void> {
    for (let attempt = 1; this.refusal; attempt++) {
      await sleep(backoffMs(attempt, 50, 1000), signal);
      this.#refusedKeys.push(...this.#refusedKeys.splice(0, KEYS_ASKED_AGAIN));
      const keys = this.#refusedKeys.slice(0, KEYS_ASKED_AGAIN);
      const outcomes = await this.#ask(link, keys, startDeadline(this.timeoutMs, signal)).catch(() => {});
      if (outcomes && !keys.every((key) => isDenial(outcomes.get(key)))) return;
    }
  }

  /** Takes a snapshot as the truth. */
  clear(): void {
    this.refusal = undefined;
    this.#refusedKeys = [];
  }

  async #ask(link: ClientLink, keys: string[], deadline: Deadline): Promise<KeyOutcomes> {
    try {
      return outcomesIn(
        await link.read((id) => eachKeyRequest(link, this.selection.schemas!, keys, id), deadline),
        keys,
      );
    } catch (error) {
      if (error instanceof CultNetPeerError) return new Map(keys.map((key) => [key, error]));
      throw error;
    }
  }
}

function isDenial(outcome: unknown): boolean {
  return outcome instanceof CultNetPeerError && !isTooLarge(outcome);
}
