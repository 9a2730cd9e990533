import type { AnyDocument } from "../../cache/document.ts";
import { beforeDeadline, type Deadline, startDeadline } from "../deadline.ts";
import { requestIds } from "../wire_documents.ts";
import type { LinkKeeper } from "./link_keeper.ts";
import { eachKeyRequest, type KeyOutcomes, outcomesIn } from "./reads.ts";

/** Several requests of this size can be in flight, so that both ends work at once. */
const MAX_KEYS = 64;

/** Gets that follow each other and give up together. */
interface Group extends PromiseWithResolvers<KeyOutcomes> {
  readonly deadline: Deadline;
}

/** Joins the gets that are made in one turn into one request, in which each key is answered or refused by itself. */
export class GetBatcher {
  #batch: { readonly document: AnyDocument; readonly keys: string[]; readonly groups: Group[] } | undefined;

  constructor(readonly keeper: LinkKeeper) {}

  /** What became of each key of this get's batch. */
  add(document: AnyDocument, key: string, timeoutMs: number, signal?: AbortSignal): Promise<KeyOutcomes> {
    signal?.throwIfAborted();
    if (this.#batch?.document !== document || this.#batch.keys.length === MAX_KEYS) {
      this.flush();
      this.#batch = { document, keys: [], groups: [] };
      void Promise.resolve().then(() => this.flush());
    }
    const { keys, groups } = this.#batch;
    keys.push(key);
    let group = groups.at(-1);
    if (!group || group.deadline.signal !== signal || group.deadline.timeoutMs !== timeoutMs) {
      const { promise, resolve, reject } = Promise.withResolvers<KeyOutcomes>();
      groups.push(group = { deadline: startDeadline(timeoutMs, signal), promise, resolve, reject });
    }
    return group.promise;
  }

  /** Sends what has gathered. Every other request calls it first, so that they all leave in call order. */
  flush(): void {
    if (!this.#batch) return;
    const { document, keys, groups } = this.#batch;
    this.#batch = undefined;
    let [{ deadline: longest }] = groups;
    for (const { deadline } of groups) if (deadline.timeoutMs > longest.timeoutMs) longest = deadline;
    const shared = groups.length === 1 ? longest : { ...longest, signal: undefined };
    const outcomes = this.keeper.read(
      (id) => eachKeyRequest(this.keeper.current, requestIds(document), keys, id),
      shared,
    )
      .then((answer) => outcomesIn(answer, keys));
    // Those that have given up no longer hear of a failure.
    outcomes.catch(() => {});
    for (const { deadline, resolve, reject } of groups) {
      const own = deadline.timeoutMs < shared.timeoutMs ? deadline : { ...deadline, dueAt: Infinity };
      (deadline === shared ? outcomes : beforeDeadline(own, outcomes)).then(resolve, reject);
    }
  }
}
