import type { AnyDocument } from "../../cache/document.ts";
import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import { CultNetPeerError } from "../../error/request.ts";

/** Several requests of this size can be in flight, so that both ends work at once. */
const MAX_KEYS = 64;

type Found = Map<string, RawDocumentRecord>;
type Fetch = (document: AnyDocument, keys: string[]) => Promise<RawDocumentRecord[]>;

interface Batch {
  readonly document: AnyDocument;
  readonly keys: string[];
  readonly found: PromiseWithResolvers<Found | undefined>;
}

/** Joins the gets that are made in one turn into one snapshot request for their keys. */
export class GetBatcher {
  #batch: Batch | undefined;

  constructor(readonly fetch: Fetch) {}

  /** The records of this get's batch by key; or undefined if the batch was refused, and each must ask alone. */
  add(document: AnyDocument, key: string): Promise<Found | undefined> {
    if (this.#batch?.document !== document || this.#batch.keys.length === MAX_KEYS) {
      this.flush();
      this.#batch = { document, keys: [], found: Promise.withResolvers() };
      void Promise.resolve().then(() => this.flush());
    }
    this.#batch.keys.push(key);
    return this.#batch.found.promise;
  }

  /** Sends what has gathered. Every other request calls it first, so that they all leave in call order. */
  flush(): void {
    if (!this.#batch) return;
    const { document, keys, found } = this.#batch;
    this.#batch = undefined;
    this.fetch(document, keys).then(
      (records) => found.resolve(records.reduce((byKey: Found, each) => byKey.set(each.recordKey, each), new Map())),
      (error) => keys.length > 1 && error instanceof CultNetPeerError ? found.resolve(undefined) : found.reject(error),
    );
  }
}
