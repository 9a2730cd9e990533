import type { Cache } from "../../cache/api.ts";
import type { AnyDocument, RawRecord } from "../../cache/document.ts";
import { resolveDialOptions } from "../client/options.ts";
import { FanOut } from "./fan_out.ts";
import { FORWARDER_ROLE } from "../identity.ts";
import { LinkKeeper } from "../client/link_keeper.ts";
import { Cursors } from "./selection_cursor.ts";
import { SelectionIndex } from "./selection_index.ts";
import type { ServerSettings } from "./options.ts";
import { type Shard, Shards } from "./shards.ts";
import { DocumentNames } from "../wire_documents.ts";
import type { RowChange, StoredView } from "../../cache/stored_view.ts";
import { CSharpIds } from "./csharp_ids.ts";

/** A stored record with its type. */
export interface ServedRecord {
  readonly document: AnyDocument;
  readonly key: string;
  readonly record: RawRecord;
}

/** What a server's connections share. It follows the cache, so a write counts whoever made it. */
export class ServerState {
  readonly stored: StoredView;
  readonly names: DocumentNames;
  readonly shards: Shards;
  readonly index: SelectionIndex;
  readonly cursors = new Cursors();
  readonly subscribers = new FanOut();
  /** The links to the primaries of the shards that are followed or forwarded to. */
  readonly primaries = new Map<Shard, LinkKeeper>();
  readonly #watch: Disposable;

  constructor(readonly cache: Cache, readonly settings: ServerSettings) {
    const { shards = [{ shardId: "primary" }], runtimeId, maxHistoryBytes, onError } = settings;
    this.names = new DocumentNames(cache.documents, new CSharpIds(cache, onError));
    this.shards = new Shards(shards, this.names, runtimeId, maxHistoryBytes);
    this.stored = cache.stored();
    this.index = new SelectionIndex(this.stored, cache.documents, maxHistoryBytes);
    for (const shard of this.shards.all) {
      const { follow, forward, dial } = shard.options;
      if (!follow && !forward) continue;
      // A forwarded write is refused, not held until the primary is back and its writer has moved on.
      const reconnect = { maxAttempts: 1 };
      const options = { runtimeId, onError, reconnect, ...dial, hello: { ...dial?.hello, role: FORWARDER_ROLE } };
      this.primaries.set(shard, new LinkKeeper(shard.descriptor.primaryEndpoints, resolveDialOptions(options)));
    }
    this.#watch = this.stored.watch((changes) => this.#committed(changes));
  }

  /** The records of some types as they are now: all of them, or those under `keys`. */
  find(documents: readonly AnyDocument[], keys: readonly string[] | null | undefined): ServedRecord[] {
    const found: ServedRecord[] = [];
    const distinctKeys = keys && keys.length > 1 ? new Set(keys) : keys;
    for (const document of documents) {
      if (!distinctKeys) {
        for (const record of this.stored.list(document)) found.push({ document, key: record.key, record });
        continue;
      }
      for (const key of distinctKeys) {
        const record = this.stored.find(document, key);
        if (record) found.push({ document, key, record });
      }
    }
    return found;
  }

  /** Stops following the cache, and closes the links to primaries. */
  async close(): Promise<void> {
    this.#watch[Symbol.dispose]();
    this.subscribers.flush();
    await Promise.all([...this.primaries.values()].map((keeper) => keeper.close()));
  }

  #committed(changes: readonly RowChange[]): void {
    const now = Date.now();
    for (const change of changes) this.shards.owner(change.document, change.key)?.log.append(change, now);
    this.index.apply(changes);
    this.subscribers.publish(changes);
  }
}
