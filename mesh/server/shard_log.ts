import type { RawRecord } from "../../cache/document.ts";
import { RecentList } from "./recent_list.ts";
import type { RowChange } from "../../cache/stored_view.ts";

/** A change in a shard's log. */
export interface LoggedChange extends Omit<RowChange, "previous"> {
  readonly committedAtMs: number;
}

/** The highest sequence that this process has given out. */
let highest = 0;

/** What keeping a record costs, with the objects around it. */
export function sizeOf(
  key: string,
  record: Pick<RawRecord, "payload"> & { payloadLength?: number } | undefined,
): number {
  return 512 + key.length + (record?.payloadLength ?? record?.payload.length ?? 0);
}

/**
 * The latest writes to one shard, numbered without gaps. A store keeps no sequences, so the numbers start from the
 * clock in microseconds, which runs faster than anything writes: they never repeat after a restart.
 */
export class ShardLog {
  readonly #changes: RecentList<LoggedChange>;
  readonly #start: number = highest = Math.max(Date.now() * 1000, highest + 1);

  constructor(maxBytes: number) {
    this.#changes = new RecentList(maxBytes);
  }

  /** The sequence of the latest write. */
  get latest(): number {
    return this.#start + this.#changes.end;
  }

  /** The last sequence that is no longer kept. */
  get compactedThrough(): number {
    return this.#start + this.#changes.start;
  }

  /** Adds a write. */
  append({ kind, document, key, record }: RowChange, committedAtMs: number): void {
    this.#changes.push({ kind, document, key, record, committedAtMs }, sizeOf(key, record));
    highest = Math.max(highest, this.latest);
  }

  /** Up to `limit` writes that follow a sequence, or undefined if that is no position in what is kept. */
  after(sequence: number, limit: number): LoggedChange[] | undefined {
    return this.#changes.from(sequence - this.#start, limit);
  }
}
