import type { StoreChange, StoreNews, StoreSession, StoreWrite } from "./stores/port.ts";
import { CacheError } from "./error.ts";
import { Draft } from "./draft.ts";
import type { Edit } from "./edits.ts";
import { joinMoves, type OnUnchanged, type Transition } from "./record_table.ts";
import type { Listeners } from "../internal/listeners.ts";
import type { RowChange, StoredView } from "./stored_view.ts";
import { inSlices, STEP_ITEMS, type Steps } from "../internal/slices.ts";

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
  #draft: Draft | undefined;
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
    if (this.#draft?.isEditing) {
      throw new CacheError(
        "nested_write",
        "Cannot write through the cache inside update or batch: it would be a commit of its own, made even if this one fails. Use a batch's own put",
      );
    }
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
      this.#tell(transitions, this.#rowChanges(transitions));
    }
    if (commits.length > 0) yield* table.hashKeys();
    yield* this.#publish(commits.values().map((changes) => table.withVariants(changes)));
  }

  /** Shows readers some commits, one after another. */
  *#publish(commits: Iterable<readonly StoreChange[]>, draft?: Draft): Steps {
    const { view, view: { table } } = this;
    let worked = 0;
    for (const changes of commits) {
      const [planned, rowChanges, { revision }] = [[] as Transition[], [] as RowChange[], view];
      for (let index = 0; index < changes.length; index++) {
        const transition = table.transitionOf(changes[index]);
        if (transition) planned.push(transition);
        if (++worked % STEP_ITEMS === 0) yield;
      }
      const transitions = joinMoves(planned);
      for (let index = 0; index < transitions.length && revision > 0; index++) {
        const change = view.changeOf(transitions[index], draft?.rows);
        if (change) rowChanges.push(change);
        if (++worked % STEP_ITEMS === 0) yield;
      }
      table.apply(transitions);
      this.#tell(transitions, revision === view.revision ? rowChanges : this.#rowChanges(transitions));
    }
  }

  #rowChanges(transitions: readonly Transition[]): RowChange[] {
    return transitions.flatMap((transition) => this.view.changeOf(transition) ?? []);
  }

  #tell(transitions: readonly Transition[], rowChanges: readonly RowChange[]): void {
    this.view.publish(rowChanges);
    if (transitions.length > 0) this.watchers.emit(transitions);
    if (transitions.length > STEP_ITEMS) this.#hasOutrunIndexes = true;
  }

  /** Moves the writes that wait into those of a commit. */
  #take(writes: Write[]): void {
    for (const write of this.#waiting) writes.push(write);
    this.#waiting.clear();
    this.#waitingBytes = 0;
  }

  *#judge(news: StoreNews, writes: Write[], draft: Draft): Steps<StoreWrite | undefined> {
    if (news.contents || news.commits.length > 0) yield* this.#absorb(news);
    if (!draft.table.isHashed) yield* draft.table.hashKeys();
    this.#take(writes);
    this.#draft = draft;
    for (const write of writes) {
      try {
        ({ changes: write.changes, result: write.outcome } = yield* draft.atomically(write.edits, write.isOwn));
      } catch (refusal) {
        write.outcome = refusal;
        if (draft.endsStep()) yield;
      }
    }
    this.#draft = undefined;
    const changes = writes.length === 1 && draft.table.variantKeys.size === 0
      ? writes[0].changes ?? []
      : yield* draft.netChanges();
    return changes.length > 0 ? { changes } : undefined;
  }

  async #commit(): Promise<void> {
    const [draft, writes, startedAt] = [new Draft(this.view, this.session), [] as Write[], performance.now()];
    try {
      await this.session.write((news) => inSlices(this.#judge(news, writes, draft)));
    } catch (error) {
      if (writes.length === 0) this.#take(writes);
      const mayHaveLanded = error instanceof CacheError && error.code === "not_durable";
      if (mayHaveLanded) await this.#catchUp().catch(this.watchers.onError);
      // A refusal is not reported either, since it may rest on a write that has now failed.
      for (const { reject } of writes) reject(error);
      return;
    }
    if (this.view.commitTimes.size > 0) this.view.commitTimes.emit(performance.now() - startedAt);
    const publishing = inSlices(this.#publish(writes.map(({ changes = [] }) => changes), draft));
    if (publishing) await publishing;
    for (const { changes, outcome, resolve, reject } of writes) (changes ? resolve : reject)(outcome as never);
  }
}
