import type { Cache } from "../../cache/api.ts";
import { MemoryBudget } from "./memory_budget.ts";
import { SnapshotSource } from "./snapshot_source.ts";
import { Share, Turns } from "./turns.ts";
import type { AnyDocument } from "../../cache/document.ts";
import { resolveDialOptions } from "../client/options.ts";
import { Refused } from "../../error/refused.ts";
import { FanOut } from "./fan_out.ts";
import { FORWARDER_ROLE } from "../identity.ts";
import { LinkKeeper } from "../client/link_keeper.ts";
import { WriteRouter } from "../client/write_router.ts";
import { CommandAnswer } from "../operations/durable.ts";
import { Logins } from "./logins.ts";
import { Roster } from "./roster.ts";
import { Counters } from "./stats.ts";
import { Cursors } from "./selection_cursor.ts";
import { SelectionIndex } from "./selection_index.ts";
import type { ServerSettings } from "./options.ts";
import { type Shard, Shards } from "./shards.ts";
import { DocumentNames } from "../wire_documents.ts";
import type { RowChange, StoredView } from "../../cache/stored_view.ts";
import { CSharpIds } from "./csharp_ids.ts";
import { connect } from "../../transport/open.ts";

/** The answers of durable commands are for their callers alone. */
function isShared({ name }: AnyDocument): boolean {
  return name !== CommandAnswer.name;
}

/** What a server's connections share. It follows the cache, so a write counts whoever made it. */
export class ServerState {
  readonly stored: StoredView;
  readonly names: DocumentNames;
  readonly shards: Shards;
  readonly index: SelectionIndex;
  readonly cursors = new Cursors();
  readonly counters = new Counters();
  readonly roster: Roster;
  readonly logins: Logins;
  readonly turns = new Turns();
  readonly budget: MemoryBudget;
  readonly snapshots: SnapshotSource;
  readonly subscribers = new FanOut(new Share(this.turns));
  /** The links to the primaries of the shards that are followed or forwarded to. */
  readonly primaries = new Map<Shard, LinkKeeper>();
  /** What sends forwarded writes over those links. */
  readonly forwarders = new Map<Shard, WriteRouter>();
  readonly #held = new DisposableStack();

  constructor(readonly cache: Cache, readonly settings: ServerSettings) {
    const { shards = [{ shardId: "primary" }], runtimeId, maxHistoryBytes, onError } = settings;
    const documents = cache.documents.filter(isShared);
    this.names = new DocumentNames(documents, new CSharpIds(cache, documents, onError));
    this.shards = new Shards(shards, this.names, runtimeId, maxHistoryBytes);
    this.stored = cache.stored();
    this.roster = new Roster(onError);
    this.logins = new Logins(settings);
    this.#held.use(this.stored.commitTimes.add((ms) => this.counters.committed(ms)));
    this.index = new SelectionIndex(this.stored, documents, maxHistoryBytes);
    this.budget = new MemoryBudget(settings.maxBufferedBytes);
    this.snapshots = new SnapshotSource(this.stored, new Share(this.turns));
    for (const shard of this.shards.all) {
      const { follow, forward, dial } = shard.options;
      if (!follow && !forward) continue;
      // A forwarded write is refused, not held until the primary is back and its writer has moved on.
      const reconnect = { maxAttempts: 1 };
      const options = { runtimeId, onError, reconnect, ...dial, hello: { ...dial?.hello, role: FORWARDER_ROLE } };
      const primary = new LinkKeeper(
        shard.descriptor.primaryEndpoints,
        resolveDialOptions({ ...options, followHints: false }, connect),
      );
      this.primaries.set(shard, primary);
      this.forwarders.set(shard, new WriteRouter(primary));
    }
    this.#held.use(
      this.stored.watch((changes) => this.#committed(changes)),
    );
    const { closed } = this.stored;
    const endSubscriptions = (): void => this.subscribers.failAll(new Refused("The server's cache has been closed"));
    closed.addEventListener("abort", endSubscriptions);
    this.#held.defer(() => closed.removeEventListener("abort", endSubscriptions));
    if (!this.shards.all.some(({ options }) => options.follow)) return;
    // The next snapshot would undo such a write in silence.
    this.#held.use(this.stored.reserve((document, key) => this.shards.owner(document, key)?.options.follow === true));
  }

  /** Stops following the cache, and closes the links to primaries. */
  async close(): Promise<void> {
    this.#held.dispose();
    this.subscribers.flush();
    await Promise.all([...this.primaries.values()].map((keeper) => keeper.close()));
  }

  #committed(all: readonly RowChange[]): void {
    // The index counts every change, as the cache does.
    this.index.apply(all);
    const changes = all.filter(({ document }) => isShared(document));
    const now = Date.now();
    for (const change of changes) this.shards.owner(change.document, change.key)?.log.append(change, now);
    this.snapshots.apply(changes);
    try {
      // Records that another build has migrated leave their type, but they are not gone.
      for (const { document, key, record } of changes) if (!record) this.stored.table.checkReadable(document, key);
    } catch (error) {
      return this.subscribers.failAll(new Refused((error as Error).message));
    }
    this.subscribers.publish(changes);
  }
}
