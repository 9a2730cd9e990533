/** What the catalogs of Verses, peers, leases and streams have in common. */

import { Listeners } from "../../internal/listeners.ts";
import { checkOptions, is, type Rules } from "../../internal/options.ts";

/** Options of everything that can be watched. */
export interface WatchableOptions {
  /**
   * Hears of a listener that throws or rejects. The change stands, and the other listeners still hear of it.
   *
   * @default {console.error}
   */
  readonly onError?: (error: unknown) => void;
}

/** One change to a catalog. */
export interface CatalogChange<T> {
  /** What happened. Only a lease is `expired`, and it stays in its catalog. */
  readonly kind: "added" | "updated" | "removed" | "expired";
  /** The entry as it is now, or as it was if it was removed. */
  readonly entry: T;
}

/** The rules for {@linkcode WatchableOptions}. */
export const WATCHABLE_RULES: Rules<WatchableOptions> = { onError: is.function };

function freeze<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}

/** Entries in memory, by id. They are frozen copies of what was put. */
export abstract class Catalog<T> {
  readonly #entries = new Map<string, T>();
  readonly #listeners: Listeners<CatalogChange<T>>;
  #sorted: T[] | undefined;

  /** Makes an empty catalog. */
  constructor(options: WatchableOptions = {}) {
    checkOptions(options, "make the catalog", WATCHABLE_RULES);
    this.#listeners = new Listeners(options.onError);
  }

  /** The entry with this id, or undefined. */
  get(id: string): T | undefined {
    return this.#entries.get(id);
  }

  /** Every entry, sorted by id. */
  list(): T[] {
    return [...this.#sorted ??= [...this.#entries.keys()].sort().map((id) => this.#entries.get(id)!)];
  }

  /** Removes an entry, and says whether there was one. */
  delete(id: string): boolean {
    const entry = this.#entries.get(id);
    if (entry === undefined) return false;
    this.#entries.delete(id);
    this.changed("removed", entry);
    return true;
  }

  /** Calls `listener` after each change, until the result is disposed. */
  watch(listener: (change: CatalogChange<T>) => unknown): Disposable {
    return this.#listeners.add(listener);
  }

  /** Keeps an entry that has been checked, and that nothing else refers to. */
  protected store(id: string, entry: T): T {
    const kind = this.#entries.has(id) ? "updated" : "added";
    this.#entries.set(id, freeze(entry));
    this.changed(kind, entry);
    return entry;
  }

  /** Tells the listeners. */
  protected changed(kind: CatalogChange<T>["kind"], entry: T): void {
    this.#sorted = undefined;
    this.#listeners.emit({ kind, entry });
  }
}
