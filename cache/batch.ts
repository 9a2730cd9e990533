import { CacheError } from "./error.ts";
import { type AnyDocument, decodeRecord, type DocumentType } from "./document.ts";
import type { Draft } from "./draft.ts";
import * as edits from "./edits.ts";
import { type Edit, RAW_CONDITION_RULES, type RawWriteCondition, type WriteCondition } from "./edits.ts";
import { checkOptions, checkValue, is } from "../internal/options.ts";

/** Reads and writes that are committed together or not at all. Reads see the latest store, and the batch's own writes. */
export interface Batch {
  /** The value under a key, or undefined. */
  get<T>(document: DocumentType<T>, key: string): T | undefined;
  /** The content version of a record, or null if there is none. */
  version(document: AnyDocument, key: string): string | null;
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
    function run<T>(document: AnyDocument, edit: () => Edit<T>, condition?: object, rules = edits.CONDITION_RULES): T {
      const draft = draftFor(document);
      checkOptions(condition, "write in a batch", rules);
      return edit()(draft);
    }
    const batch: Batch = {
      get(document, key) {
        const stored = draftFor(document).find(document, key);
        return stored && decodeRecord(document, stored).value;
      },
      version: (document, key) => edits.versionOf(draftFor(document).find(document, key)),
      put: (document, ...rest) => run(document, () => edits.put(document, ...rest), rest[2]),
      putRaw: (document, ...rest) => run(document, () => edits.putRaw(document, ...rest), rest[2], RAW_CONDITION_RULES),
      update: (document, ...rest) => run(document, () => edits.update(document, ...rest), rest[2]),
      delete: (document, ...rest) => run(document, () => edits.remove(document, ...rest), rest[1]),
    };
    try {
      return edits.checkSynchronous(work(batch), "run a batch");
    } finally {
      open = false;
    }
  };
}
