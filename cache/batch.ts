import { CacheError } from "./error.ts";
import { type AnyDocument, decodeRecord, type DocumentType } from "./document.ts";
import type { Draft } from "./draft.ts";
import * as edits from "./edits.ts";
import type { Edit, RawWriteCondition, WriteCondition } from "./edits.ts";
import { checkOptions, checkValue, is } from "../internal/options.ts";

/** Reads and writes that are committed together or not at all. Reads see the latest store, and the batch's own writes. */
export interface Batch {
  /** The value under a key, or undefined. */
  get<T>(document: DocumentType<T>, key: string): T | undefined;
  /** The content version of a record, or undefined. */
  version(document: AnyDocument, key: string): string | undefined;
  /** Stores a value. */
  put<T>(document: DocumentType<T>, key: string, value: NoInfer<T>, condition?: WriteCondition): void;
  /** Stores a payload byte for byte. */
  putRaw(document: AnyDocument, key: string, payload: Uint8Array, condition?: RawWriteCondition): void;
  /** Stores what `change` makes of the value, and gives it. */
  update<T>(
    document: DocumentType<T>,
    key: string,
    change: (current: T | undefined) => NoInfer<T>,
    condition?: WriteCondition,
  ): T;
  /** Removes a record, and says whether there was one. */
  delete(document: AnyDocument, key: string, condition?: WriteCondition): boolean;
}

/** The edit that lets `work` use a batch. `admit` refuses the types that the cache lacks. */
export function batchEdit<R>(work: (batch: Batch) => R, admit: (document: AnyDocument) => void): Edit<R> {
  checkValue("work", work, is.function);
  return (draft) => {
    let open = true;
    function draftFor(document: AnyDocument): Draft {
      if (!open) throw new CacheError("closed", "Cannot use the batch: its function has returned");
      admit(document);
      return draft;
    }
    function checked<Condition extends WriteCondition>(condition?: Condition, rules = edits.CONDITION_RULES) {
      checkOptions(condition, "write in a batch", rules);
      return condition;
    }
    function run<Result>(document: AnyDocument, prepare: () => Edit<Result>): Result {
      const draft = draftFor(document);
      return prepare()(draft);
    }
    const batch: Batch = {
      get(document, key) {
        const stored = draftFor(document).find(document, key);
        return stored && decodeRecord(document, stored).value;
      },
      version: (document, key) => edits.versionOf(draftFor(document).find(document, key)),
      put: (document, key, value, condition) =>
        run(document, () => edits.put(document, key, value, checked(condition))),
      putRaw: (document, key, payload, condition) =>
        run(document, () => edits.putRaw(document, key, payload, checked(condition, edits.RAW_CONDITION_RULES))),
      update: (document, key, change, condition) =>
        run(document, () => edits.update(document, key, change, checked(condition))),
      delete: (document, key, condition) => run(document, () => edits.remove(document, key, checked(condition))),
    };
    try {
      return edits.checkSynchronous(work(batch), "run a batch");
    } finally {
      open = false;
    }
  };
}
