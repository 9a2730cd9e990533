import type { FileStore } from "./file_store.ts";
import type { StoreImage } from "./store_format.ts";

/** Changes a draft of the store and says whether it did. To refuse, it throws before changing anything. */
export type Edit = (draft: StoreImage) => boolean;

interface Waiting {
  readonly edit: Edit;
  readonly resolve: (changed: boolean) => void;
  readonly reject: (reason: unknown) => void;
}

/** Applies edits in order. All that are waiting when the lock is won share one write of the file. */
export class CommitQueue {
  readonly #waiting = new Set<Waiting>();
  #draining: Promise<void> | undefined;

  constructor(readonly store: FileStore) {}

  /** Resolves once the edit is durable. The signal withdraws it until its commit begins. */
  async add(edit: Edit, signal?: AbortSignal): Promise<boolean> {
    signal?.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<boolean>();
    const waiting = { edit, resolve, reject };
    const withdraw = (): unknown => this.#waiting.delete(waiting) && reject(signal!.reason);
    signal?.addEventListener("abort", withdraw);
    this.#waiting.add(waiting);
    this.#draining ??= this.#drain();
    try {
      return await promise;
    } finally {
      signal?.removeEventListener("abort", withdraw);
    }
  }

  /** Resolves when nothing is waiting. */
  async settled(): Promise<void> {
    await this.#draining;
  }

  #take(): Waiting[] {
    const batch = [...this.#waiting];
    this.#waiting.clear();
    return batch;
  }

  async #drain(): Promise<void> {
    while (this.#waiting.size > 0) {
      let batch: Waiting[] | undefined;
      const changes: boolean[] = [];
      try {
        await this.store.update((draft) => {
          batch = this.#take();
          for (const [index, { edit, reject }] of batch.entries()) {
            try {
              changes[index] = edit(draft);
            } catch (refusal) {
              reject(refusal);
            }
          }
          return changes.includes(true);
        });
        batch!.forEach(({ resolve }, index) => resolve(changes[index]));
      } catch (error) {
        for (const { reject } of batch ?? this.#take()) reject(error);
      }
    }
    this.#draining = undefined;
  }
}
