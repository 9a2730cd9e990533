/** A catalog that also learns entries from peers. */

import { Buffer } from "node:buffer";
import type { Codec } from "../../cache/codec/create.ts";
import { quoted } from "../../internal/printable.ts";
import { Catalog, WATCHABLE_RULES, type WatchableOptions } from "./catalog.ts";
import { checkOptions, is } from "../../internal/options.ts";
import { DirectoryError, encodeEntry } from "../../error/directory.ts";

/** Options of a catalog that learns from peers. */
export interface SharedCatalogOptions extends WatchableOptions {
  /**
   * How much it keeps of what peers send. Each entry counts as its encoded size plus 256. The host's own entries do
   * not count, so no peer can crowd them out.
   *
   * @default {4194304}
   */
  readonly maxLearnedBytes?: number;
}

/** What came of asking a peer for entries. */
export interface Pulled<T> {
  /** The entries that it sent which the catalog now holds. */
  readonly entries: T[];
  /** Why each of the others was left out. After 1000 of these, the rest of the answer is left unread. */
  readonly skipped: DirectoryError[];
}

const BYTES_PER_ENTRY = 256;
const MAX_SKIPPED = 1000;

/** A catalog that peers exchange. An entry that the host put is never replaced by a peer's. */
export abstract class SharedCatalog<T> extends Catalog<T> {
  readonly #codec: Codec<T>;
  readonly #idOf: (entry: T) => string;
  readonly #maxLearnedBytes: number;
  readonly #learnedSizes = new Map<string, number>();
  #learnedBytes = 0;

  /** Makes an empty catalog of what `codec` writes. */
  constructor(codec: Codec<T>, idOf: (entry: T) => string, options: SharedCatalogOptions) {
    checkOptions(options, "make the catalog", { ...WATCHABLE_RULES, maxLearnedBytes: is.count });
    super({ onError: options.onError });
    const { maxLearnedBytes = 4 * 1024 * 1024 } = options;
    this.#codec = codec;
    this.#idOf = idOf;
    this.#maxLearnedBytes = maxLearnedBytes;
  }

  /** Removes an entry, and says whether there was one. A later pull may bring it back. */
  override delete(id: string): boolean {
    this.#unlearn(id);
    return super.delete(id);
  }

  /** Whether the entry with this id came from a peer, and not from the host. */
  isLearned(id: string): boolean {
    return this.#learnedSizes.has(id);
  }

  /** Keeps one of the host's entries. */
  protected own(entry: T): T {
    const bytes = encodeEntry(this.#codec, entry);
    this.#unlearn(this.#idOf(entry));
    return this.#unchanged(this.#idOf(entry), bytes) ?? this.#store(bytes);
  }

  /** Keeps a peer's entries, but for those that `check` throws a `DirectoryError` about. */
  protected learn(sent: readonly T[], check: (entry: T) => void): Pulled<T> {
    const pulled: Pulled<T> = { entries: [], skipped: [] };
    for (const entry of sent) {
      try {
        check(entry);
        pulled.entries.push(this.#learn(entry));
      } catch (error) {
        if (!(error instanceof DirectoryError)) throw error;
        // Errors are large, and one frame can hold a great many bad entries.
        if (pulled.skipped.push(error) === MAX_SKIPPED) break;
      }
    }
    return pulled;
  }

  #learn(entry: T): T {
    const id = this.#idOf(entry);
    const bytes = encodeEntry(this.#codec, entry);
    const unchanged = this.#unchanged(id, bytes);
    if (unchanged) return unchanged;
    if (this.get(id) && !this.isLearned(id)) throw unwanted(id, "it differs from the host's own");
    const size = bytes.length + BYTES_PER_ENTRY;
    const total = this.#learnedBytes + size - (this.#learnedSizes.get(id) ?? 0);
    if (total > this.#maxLearnedBytes) {
      const message = `Cannot learn ${quoted(id)}: it would pass maxLearnedBytes (${this.#maxLearnedBytes})`;
      throw new DirectoryError("full", message, { field: "maxLearnedBytes" });
    }
    this.#learnedSizes.set(id, size);
    this.#learnedBytes = total;
    return this.#store(bytes);
  }

  #unlearn(id: string): void {
    this.#learnedBytes -= this.#learnedSizes.get(id) ?? 0;
    this.#learnedSizes.delete(id);
  }

  #unchanged(id: string, bytes: Uint8Array): T | undefined {
    const held = this.get(id);
    return held && Buffer.compare(this.#codec.encode(held), bytes) === 0 ? held : undefined;
  }

  #store(bytes: Uint8Array): T {
    const copy = this.#codec.decode(bytes).value;
    return this.store(this.#idOf(copy), copy);
  }
}

/** The error for an entry that a peer sent and the catalog does not want. */
export function unwanted(id: string, why: string): DirectoryError {
  return new DirectoryError("unwanted_entry", `Cannot learn ${quoted(id)}: ${why}`);
}
