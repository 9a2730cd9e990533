/** The copy of some records that a peer is building or keeping, and what it lacks. */

import type { AnyDocument, RawRecord } from "../../cache/document.ts";
import type { Row } from "../../cache/row.ts";
import type { RowChange } from "../../cache/stored_view.ts";
import type { RecordName } from "./read_access.ts";
import type { ReadContext } from "./reads.ts";
import { sizeOf } from "./shard_log.ts";
import type { Section } from "./snapshot_source.ts";

/** Hooks are asked this many at a time. */
const HOOKS_PER_STEP = 64;
/** What a key costs in a set or a map. */
const BYTES_PER_KEY = 32;
/** A peer that is still behind after so many rounds of amendments reads more slowly than the records change. */
export const MAX_AMENDMENTS = 8;

/** Asks in steps whether the peer may read each of some items, and tells `take` in order. */
export function judge<T>(
  { access, share }: ReadContext,
  items: readonly T[],
  nameOf: (item: T) => RecordName,
  take: (item: T, isReadable: boolean) => void,
): Promise<void> {
  return share.inSteps(items, async (some) => {
    const verdicts = access.seesAll || await access.verdicts(some.map(nameOf));
    some.forEach((item, index) => take(item, verdicts === true || verdicts[index]));
  }, HOOKS_PER_STEP);
}

/** Those of some records that the peer may read. */
export async function readableAmong(context: ReadContext, sections: Section[]): Promise<Section[]> {
  if (context.access.seesAll) return sections;
  const readable: Section[] = [];
  for (const { document, records: all } of sections) {
    const records: RawRecord[] = [];
    await judge(context, all, ({ key }) => ({ document, key }), (record, mayRead) => mayRead && records.push(record));
    readable.push({ document, records });
  }
  return readable;
}

/** Under a hook, the keys that a peer has been sent. It is told of no other removal, which would give a key away. */
export class DeliveredKeys implements Disposable {
  #byDocument: Map<AnyDocument, Set<string>> | undefined = new Map();

  constructor(readonly context: ReadContext) {}

  /** Notes whether the peer has a record from now on, and says whether it had it. */
  update({ document, key }: RecordName, has: boolean): boolean {
    const keys = this.#byDocument?.getOrInsertComputed(document, () => new Set());
    if (!keys) return false;
    const before = keys.size;
    if (has) keys.add(key);
    else keys.delete(key);
    this.context.sender.count(BYTES_PER_KEY * (keys.size - before));
    return has === (keys.size === before);
  }

  /** Those of some records that the peer may read, which it is then taken to have. */
  async admit(sections: Section[]): Promise<Section[]> {
    const readable = await readableAmong(this.context, sections);
    for (const { document, records } of this.context.access.seesAll ? [] : readable) {
      await this.context.share.inSteps(
        records,
        (some) => some.forEach(({ key }) => this.update({ document, key }, true)),
      );
    }
    return readable;
  }

  /** The sections that bring the peer's copy up to some changes. It keeps only the records that pass `test`. */
  async amend(changes: readonly RowChange[], test?: (row: Row) => boolean): Promise<Section[]> {
    const sections = new Map<AnyDocument, { document: AnyDocument; records: Row[]; removedKeys: string[] }>();
    await judge(this.context, changes, (change) => change, (change, mayRead) => {
      const { document, key, record } = change;
      const section = sections.getOrInsertComputed(document, () => ({ document, records: [], removedKeys: [] }));
      const keeps = mayRead && record !== undefined && (test?.(record) ?? true);
      const mayHave = this.context.access.seesAll || this.update(change, keeps);
      if (keeps) section.records.push(record);
      else if (mayHave) section.removedKeys.push(key);
    });
    return [...sections.values()];
  }

  [Symbol.dispose](): void {
    for (const { size } of this.#byDocument?.values() ?? []) this.context.sender.count(-BYTES_PER_KEY * size);
    this.#byDocument = undefined;
  }
}

/** The latest change to each record that is written while a snapshot is on its way. */
export class MissedChanges implements Disposable {
  readonly #latest = new Map<AnyDocument, Map<string, RowChange>>();
  readonly #watch: Disposable;
  #count = 0;
  /** What all the changes since the last `take` would cost in a log. */
  bytes = 0;

  constructor(readonly context: ReadContext, selects: (change: RowChange) => boolean) {
    this.#watch = context.state.stored.watch((changes) => {
      const before = this.#count;
      for (const change of changes) {
        if (!selects(change)) continue;
        const latest = this.#latest.getOrInsertComputed(change.document, () => new Map());
        this.#count -= latest.size - latest.set(change.key, change).size;
        this.bytes += sizeOf(change.key, change.record);
      }
      context.sender.count(BYTES_PER_KEY * (this.#count - before));
    });
  }

  /** Gives the changes, and starts again. */
  take(): RowChange[] {
    const changes = [...this.#latest.values()].flatMap((latest) => [...latest.values()]);
    this.#latest.clear();
    this.context.sender.count(-BYTES_PER_KEY * this.#count);
    this.#count = this.bytes = 0;
    return changes;
  }

  [Symbol.dispose](): void {
    this.#watch[Symbol.dispose]();
    this.context.sender.count(-BYTES_PER_KEY * this.#count);
  }
}
