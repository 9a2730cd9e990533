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

/** Whether a record is new, replaced or gone. */
export function kindOf({ record, previous }: Transition): Change["kind"] {
  return !record ? "removed" : previous ? "updated" : "added";
}

/** A commit as one listener gets it. */
export function toCommit(transitions: readonly Transition[]): Commit {
  const changes = transitions.map((transition) => {
    const { document, key, record, previous } = transition;
    const kind = kindOf(transition);
    return { kind, document, key, record: record && copyRecord(record), previous: previous && copyRecord(previous) };
  });
  return { changes };
}
