import type { StoreChange, StoreNews, StoreSession } from "./stores/port.ts";
import { CacheError } from "./error.ts";
import { Draft } from "./draft.ts";
import type { Edit } from "./edits.ts";
import type { OnUnchanged, Transition } from "./record_table.ts";
import type { Listeners } from "../internal/listeners.ts";
import type { StoredView } from "./stored_view.ts";

/** About what a write costs besides its payload. */
const BYTES_PER_WRITE = 512;

interface Write {
  readonly edit: Edit<unknown>;
  readonly resolve: (result: never) => void;
  readonly reject: (reason: unknown) => void;
  /** Set once the edit has been accepted. */
  changes: StoreChange[] | undefined;
  /** What the edit returned or threw. */
  outcome: unknown;
}

/** The only user of a session. It applies edits in order, and all that wait when the lock is won share one commit. */
export class CommitQueue {
  #waiting = new Set<Write>();
  #waitingBytes = 0;
  #refresh: PromiseWithResolvers<void> | undefined;
  #draining: Promise<void> | undefined;

  constructor(
    readonly session: StoreSession,
    readonly view: StoredView,
    readonly watchers: Listeners<readonly Transition[]>,
    readonly maxWaitingBytes: number,
  ) {}

  /** Resolves once the edit is durable. The signal withdraws it until its commit begins. */
  add<Result>(edit: Edit<Result>, payloadBytes: number, signal?: AbortSignal): Promise<Result> {
    signal?.throwIfAborted();
    const bytes = payloadBytes + BYTES_PER_WRITE;
    if (this.#waitingBytes > 0 && this.#waitingBytes + bytes > this.maxWaitingBytes) {
      const reason = `more than maxWaitingBytes (${this.maxWaitingBytes}) wait for a commit; await some writes first`;
      throw new CacheError("overloaded", `Cannot write: ${reason}`);
    }
    this.#waitingBytes += bytes;
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    const write = { edit, resolve, reject, changes: undefined, outcome: undefined };
    this.#waiting.add(write);
    this.#draining ??= this.#drain();
    if (!signal) return promise;
    const withdraw = (): void => {
      if (!this.#waiting.delete(write)) return;
      this.#waitingBytes -= bytes;
      reject(signal.reason);
    };
    signal.addEventListener("abort", withdraw);
    return promise.finally(() => signal.removeEventListener("abort", withdraw));
  }

  /** Resolves once the table has all that was committed before the call. */
  refresh(): Promise<void> {
    this.#refresh ??= Promise.withResolvers();
    this.#draining ??= this.#drain();
    return this.#refresh.promise;
  }

  /** Resolves when nothing is waiting. */
  async settled(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    // The caller's other writes join this one, and no edit or listener runs inside the call that added it.
    await undefined;
    while (this.#refresh || this.#waiting.size > 0) {
      const refresh = this.#refresh;
      this.#refresh = undefined;
      if (refresh) await this.#catchUp().then(refresh.resolve, refresh.reject);
      if (this.#waiting.size > 0) await this.#commit();
    }
    this.#draining = undefined;
  }

  async #catchUp(): Promise<void> {
    this.#absorb(await this.session.read());
  }

  #absorb({ contents, commits }: StoreNews): void {
    const { view, view: { table } } = this;
    const rebind: OnUnchanged = (type, previous, record) => view.byType.get(type!)?.rebind(previous, record);
    if (contents) {
      this.#tell(table.load(contents.records, view.byType.size + this.watchers.size > 0 ? rebind : undefined));
    }
    for (const changes of commits) this.#tell(table.apply(changes));
  }

  #tell(transitions: readonly Transition[], draft?: Draft): void {
    this.view.apply(transitions, draft?.rows);
    if (transitions.length > 0) this.watchers.emit(transitions);
  }

  #take(): Set<Write> {
    const writes = this.#waiting;
    this.#waiting = new Set();
    this.#waitingBytes = 0;
    return writes;
  }

  #judge(writes: Set<Write>, draft: Draft): StoreChange[] {
    for (const write of writes) {
      try {
        write.changes = draft.atomically(() => void (write.outcome = write.edit(draft)), this.session);
      } catch (refusal) {
        write.outcome = refusal;
      }
    }
    return draft.netChanges();
  }

  async #commit(): Promise<void> {
    const draft = new Draft(this.view);
    let writes: Set<Write> | undefined;
    try {
      await this.session.write((news) => {
        this.#absorb(news);
        const changes = this.#judge(writes = this.#take(), draft);
        return changes.length > 0 ? { changes } : undefined;
      });
    } catch (error) {
      writes ??= this.#take();
      const mayHaveLanded = error instanceof CacheError && error.code === "not_durable";
      if (mayHaveLanded) await this.#catchUp().catch(this.watchers.onError);
      // A refusal is not reported either, since it may rest on a write that has now failed.
      for (const { reject } of writes) reject(error);
      return;
    }
    for (const { changes, outcome, resolve, reject } of writes!) {
      if (changes) this.#tell(draft.table.apply(changes), draft);
      (changes ? resolve : reject)(outcome as never);
    }
  }
}
