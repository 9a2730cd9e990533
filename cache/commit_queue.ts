import type { StoreChange, StoreNews, StoreSession, StoreWrite } from "./stores/port.ts";
import { CacheError } from "./error.ts";
import { Draft } from "./draft.ts";
import type { Edit } from "./edits.ts";
import type { OnUnchanged, Transition } from "./record_table.ts";
import type { Listeners } from "../internal/listeners.ts";
import type { StoredView } from "./stored_view.ts";
import { atOnce, eachInSteps, inSlices, STEP_ITEMS, type Steps } from "../internal/slices.ts";

/** About what a write costs besides its payload. */
const BYTES_PER_WRITE = 512;

interface Write {
  /** They are made as one, and the result is the last one's. */
  readonly edits: readonly Edit<unknown>[];
  /** False for changes that were committed elsewhere. */
  readonly isOwn: boolean;
  readonly resolve: (result: never) => void;
  readonly reject: (reason: unknown) => void;
  /** Set once the write has been accepted. */
  changes: StoreChange[] | undefined;
  /** What the edit returned or threw. */
  outcome: unknown;
}

/**
 * The only user of a session. It applies edits in order, and all that wait when the lock is won share one commit. A
 * large commit is judged and prepared in slices, and then appears to readers in one step.
 */
export class CommitQueue {
  #waiting = new Set<Write>();
  #waitingBytes = 0;
  #hasOutrunIndexes = false;
  #refresh: PromiseWithResolvers<void> | undefined;
  #draining: Promise<void> | undefined;

  constructor(
    readonly session: StoreSession,
    readonly view: StoredView,
    readonly watchers: Listeners<readonly Transition[]>,
    readonly maxWaitingBytes: number,
  ) {}

  /** Resolves once the edits are durable. The signal withdraws them until their commit begins. */
  add<Result>(edits: readonly Edit<Result>[], isOwn: boolean, signal?: AbortSignal): Promise<Result> {
    signal?.throwIfAborted();
    const bytes = edits.reduce((sum, { bytes = 0 }) => sum + bytes, BYTES_PER_WRITE);
    if (this.#waitingBytes > 0 && this.#waitingBytes + bytes > this.maxWaitingBytes) {
      const reason = `more than maxWaitingBytes (${this.maxWaitingBytes}) wait for a commit; await some writes first`;
      throw new CacheError("overloaded", `Cannot write: ${reason}`);
    }
    this.#waitingBytes += bytes;
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    const write = { edits, isOwn, resolve, reject, changes: undefined, outcome: undefined };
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
      const indexing = this.view.ready();
      // Large commits could otherwise come faster than they are indexed.
      if (this.#hasOutrunIndexes) await indexing;
      this.#hasOutrunIndexes = false;
    }
    this.#draining = undefined;
  }

  async #catchUp(): Promise<void> {
    await inSlices(this.#absorb(await this.session.read()));
  }

  *#absorb({ contents, commits }: StoreNews): Steps {
    const { view, view: { table } } = this;
    if (contents) {
      const rebind: OnUnchanged = (type, previous, record) => view.byType.get(type!)?.rebind(previous, record);
      const transitions = table.load(contents.records, view.byType.size + this.watchers.size > 0 ? rebind : undefined);
      this.#tell(transitions, atOnce(view.plan(transitions)));
    }
    if (commits.length > 0) yield* table.hashKeys();
    for (const changes of commits) yield* this.#publish(table.withVariants(changes));
  }

  *#publish(changes: readonly StoreChange[], draft?: Draft): Steps {
    const { view, view: { table } } = this;
    const transitions = yield* table.plan(changes);
    const tellView = yield* view.plan(transitions, draft?.rows);
    table.apply(transitions);
    this.#tell(transitions, tellView);
    yield;
  }

  #tell(transitions: readonly Transition[], tellView: () => void): void {
    tellView();
    if (transitions.length > 0) this.watchers.emit(transitions);
    if (transitions.length > STEP_ITEMS) this.#hasOutrunIndexes = true;
  }

  #take(): Set<Write> {
    const writes = this.#waiting;
    this.#waiting = new Set();
    this.#waitingBytes = 0;
    return writes;
  }

  *#judge(writes: Set<Write>, draft: Draft): Steps<StoreWrite | undefined> {
    const check = this.session.check?.bind(this.session);
    yield* draft.table.hashKeys();
    for (const write of writes) {
      try {
        const edits = eachInSteps(write.edits, (edit) => write.outcome = edit(draft));
        write.changes = yield* draft.atomically(edits, write.isOwn, check);
      } catch (refusal) {
        write.outcome = refusal;
      }
      yield;
    }
    const changes = yield* draft.netChanges();
    return changes.length > 0 ? { changes } : undefined;
  }

  *#settle(writes: Set<Write>, draft: Draft): Steps {
    for (const { changes, outcome, resolve, reject } of writes) {
      if (changes) yield* this.#publish(changes, draft);
      (changes ? resolve : reject)(outcome as never);
    }
  }

  async #commit(): Promise<void> {
    const [draft, startedAt] = [new Draft(this.view), performance.now()];
    let writes: Set<Write> | undefined;
    function* decide(this: CommitQueue, news: StoreNews): Steps<StoreWrite | undefined> {
      yield* this.#absorb(news);
      return yield* this.#judge(writes = this.#take(), draft);
    }
    try {
      await this.session.write((news) => inSlices(decide.call(this, news)));
    } catch (error) {
      writes ??= this.#take();
      const mayHaveLanded = error instanceof CacheError && error.code === "not_durable";
      if (mayHaveLanded) await this.#catchUp().catch(this.watchers.onError);
      // A refusal is not reported either, since it may rest on a write that has now failed.
      for (const { reject } of writes) reject(error);
      return;
    }
    this.view.commitTimes.emit(performance.now() - startedAt);
    await inSlices(this.#settle(writes!, draft));
  }
}
