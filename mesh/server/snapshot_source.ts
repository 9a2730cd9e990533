/** The records of one moment, and how large they would be on the wire. */

import { Buffer } from "node:buffer";
import type { AnyDocument, RawRecord } from "../../cache/document.ts";
import type { RowChange, StoredView } from "../../cache/stored_view.ts";
import { RawDocument } from "../../contracts/messages/documents.ts";
import { toWire } from "../wire_documents.ts";
import type { Share } from "./turns.ts";

/** Some records of one type. */
export interface Section {
  readonly document: AnyDocument;
  readonly records: readonly RawRecord[];
  /** Set if they amend earlier sections: the keys that are gone. */
  readonly removedKeys?: readonly string[];
}

/** How many records there are, and the bytes that they take in a `cultnet.snapshot_response_raw.v0`. */
export interface WireSize {
  count: number;
  bytes: number;
}

const fixedBytes = new WeakMap<AnyDocument, number>();

function textBytes(text: string): number {
  const length = Buffer.byteLength(text);
  return length + (length < 32 ? 1 : length < 0x100 ? 2 : length < 0x10000 ? 3 : 5);
}

/** The size of a record's wire form, without encoding it. */
export function wireBytes(document: AnyDocument, { key, storedAt, payload: { length } }: RawRecord): number {
  const fixed = fixedBytes.getOrInsertComputed(document, measureEmpty);
  return fixed + textBytes(key) + textBytes(storedAt) + length + (length < 0x100 ? 0 : length < 0x10000 ? 1 : 3);
}

function measureEmpty(document: AnyDocument): number {
  return RawDocument.encode(toWire(document, { key: "", storedAt: "", payload: new Uint8Array() })).length - 2;
}

/** How many records some sections hold. */
export function countRecords(sections: readonly Section[]): number {
  return sections.reduce((count, { records }) => count + records.length, 0);
}

/** Adds the size of some sections to `size`, in steps. */
export async function measure(
  sections: readonly Section[],
  share: Share,
  size: WireSize = { count: 0, bytes: 0 },
): Promise<WireSize> {
  for (const { document, records } of sections) {
    size.count += records.length;
    await share.inSteps(records, (some) => some.forEach((record) => size.bytes += wireBytes(document, record)));
  }
  return size;
}

/** Where a server's snapshots begin. What it works out about a type serves every peer. */
export class SnapshotSource {
  /** The lists made since the last commit. One keeps its file in memory, so only its readers keep it. */
  readonly #lists = new Map<AnyDocument, WeakRef<readonly RawRecord[]>>();
  readonly #lastCounts = new Map<AnyDocument, number>();
  /** Each type is measured when it is first asked for whole, and its size then follows the commits. */
  readonly #sizes = new Map<AnyDocument, { readonly size: WireSize; readonly measured: Promise<unknown> }>();

  constructor(readonly stored: StoredView, readonly share: Share) {}

  /** The records of some types as they are now: all of them, or those under `keys`. */
  capture(documents: readonly AnyDocument[], keys?: Iterable<string> | null): Section[] {
    this.stored.closed.throwIfAborted();
    const distinct = keys && new Set(keys);
    return documents.map((document) => {
      if (!distinct) return { document, records: this.#list(document) };
      const records: RawRecord[] = [];
      for (const key of distinct) {
        const record = this.stored.find(document, key);
        if (record) records.push(record);
      }
      return { document, records };
    });
  }

  /** About how many records a capture of these whole types would have to list anew. */
  unlisted(documents: readonly AnyDocument[]): number {
    return documents.reduce((sum, each) => sum + (this.#lists.has(each) ? 0 : this.#lastCounts.get(each) ?? 0), 0);
  }

  /** Resolves with a function that tells at no cost the present size of all the records of some types. */
  async sizer(documents: readonly AnyDocument[]): Promise<() => WireSize> {
    const entries = documents.map((document) =>
      this.#sizes.getOrInsertComputed(document, () => {
        const size = { count: 0, bytes: 0 };
        return { size, measured: measure(this.capture([document]), this.share, size) };
      })
    );
    for (const { measured } of entries) await measured;
    const sum = (part: keyof WireSize): number => entries.reduce((total, { size }) => total + size[part], 0);
    return () => ({ count: sum("count"), bytes: sum("bytes") });
  }

  /** Takes in a commit. */
  apply(changes: readonly RowChange[]): void {
    if (this.#lists.size > 0) this.#lists.clear();
    if (this.#sizes.size === 0) return;
    for (const { document, record, previous } of changes) {
      const size = this.#sizes.get(document)?.size;
      if (!size) continue;
      size.count += Number(record !== undefined) - Number(previous !== undefined);
      size.bytes += (record ? wireBytes(document, record) : 0) - (previous ? wireBytes(document, previous) : 0);
    }
  }

  #list(document: AnyDocument): readonly RawRecord[] {
    let list = this.#lists.get(document)?.deref();
    if (!list) this.#lists.set(document, new WeakRef(list = this.stored.list(document)));
    this.#lastCounts.set(document, list.length);
    return list;
  }
}
