import type { AnyDocument, RawRecord } from "./document.ts";
import { copyPayload } from "./codec/opaque.ts";
import type { Transition } from "./record_table.ts";

/** What became of one record. The payloads are the listener's own. */
export interface Change {
  /** Whether the record is new, replaced or gone. */
  readonly kind: "added" | "updated" | "removed";
  /** Its type, or undefined if it is foreign. */
  readonly document: AnyDocument | undefined;
  /** Its key. */
  readonly key: string;
  /** The record now, unless it was removed. */
  readonly record: RawRecord | undefined;
  /** The record before, unless it was added. */
  readonly previous: RawRecord | undefined;
}

/** One atomic write, or one commit of another process. */
export interface Commit {
  /** One change for each record that it touched. */
  readonly changes: readonly Change[];
}

/** A record that shares no memory with the store. */
export function copyRecord({ key, schemaId, storedAt, payload }: RawRecord): RawRecord {
  return { key, schemaId, storedAt, payload: copyPayload(payload) };
}

/** A record that is written under a new id of its type leaves the old id. To a listener that is one update. */
function joinMoves(transitions: readonly Transition[]): readonly Transition[] {
  const removals = transitions.filter(({ document, record }) => document && !record);
  if (removals.length === 0) return transitions;
  const removalsByKey = Map.groupBy(removals, ({ key }) => key);
  const joined = new Set<Transition>();
  return transitions.map((transition) => {
    const { document, key, previous } = transition;
    const removal = !previous && removalsByKey.get(key)?.find((removal) => removal.document === document);
    if (!removal) return transition;
    joined.add(removal);
    return { ...transition, previous: removal.previous };
  }).filter((transition) => !joined.has(transition));
}

function toChange({ document, key, record, previous }: Transition): Change {
  const kind = !record ? "removed" : previous ? "updated" : "added";
  return { kind, document, key, record: record && copyRecord(record), previous: previous && copyRecord(previous) };
}

/** The listeners of a cache. */
export class Watchers {
  readonly #watching = new Set<{ readonly listener: (commit: Commit) => unknown }>();

  constructor(readonly onError: (error: unknown) => void) {}

  /** Whether nobody is listening. */
  get isEmpty(): boolean {
    return this.#watching.size === 0;
  }

  /** Tells a listener of every commit, until the result is disposed. */
  add(listener: (commit: Commit) => unknown): Disposable {
    const watch = { listener };
    this.#watching.add(watch);
    return { [Symbol.dispose]: () => void this.#watching.delete(watch) };
  }

  /** Tells of a commit. A listener that is added meanwhile could already read it, and is not told. */
  tell(transitions: readonly Transition[]): void {
    if (this.isEmpty || transitions.length === 0) return;
    const joined = joinMoves(transitions);
    for (const watch of [...this.#watching]) {
      if (!this.#watching.has(watch)) continue;
      try {
        const result = watch.listener({ changes: joined.map(toChange) });
        if (result instanceof Promise) result.catch(this.onError);
      } catch (error) {
        this.onError(error);
      }
    }
  }
}
