import { Buffer } from "node:buffer";
import type { ReplicatedChange } from "../../cache/edits.ts";
import { quoted } from "../../internal/printable.ts";
import { sleep } from "../../internal/timers.ts";
import type { RawDocumentRecord, ShardLogEntry, SnapshotResponseMessage } from "../../contracts/mod.ts";
import { type ClientLink, expectAnswer } from "../client/link.ts";
import { allPages, EVERYTHING, needsPages, selectionRequest } from "../client/reads.ts";
import { type Deadline, startDeadline } from "../deadline.ts";
import type { LinkKeeper } from "../client/link_keeper.ts";
import type { ServerState } from "./state.ts";
import { holdsKey, type Shard } from "./shards.ts";

const ENTRIES_PER_REQUEST = 4096;
const DEFAULT_POLL_MS = 250;

/** The changes that turn the records that are held into those that are wanted. */
function differences(held: readonly ReplicatedChange[], wanted: readonly ReplicatedChange[]): ReplicatedChange[] {
  const unmatched = Map.groupBy(held, ({ key }) => key);
  const puts = wanted.filter(({ document, key, record }) => {
    const sharing = unmatched.get(key) ?? [];
    const index = sharing.findIndex((each) => each.document === document);
    const old = index < 0 ? undefined : sharing.splice(index, 1)[0].record;
    return old?.storedAt !== record!.storedAt || Buffer.compare(old.payload, record!.payload) !== 0;
  });
  return [...[...unmatched.values()].flat().map((change) => ({ ...change, record: undefined })), ...puts];
}

/** Keeps this node's records of a shard equal to its primary's: by one snapshot, and then by the log. */
export class ShardFollower {
  /** How far the log has been applied, and whose it is. It is not saved, so each start begins with a snapshot. */
  #position: { url: string; sequence: number } | undefined;
  /** The schemas that this build lacks and that the primary serves. No other foreign record is the primary's to delete. */
  readonly #foreignIds = new Set<string>();

  constructor(
    readonly state: ServerState,
    readonly shard: Shard,
    readonly primary: LinkKeeper,
    readonly signal: AbortSignal,
  ) {}

  /** Follows until the signal aborts. A failure is reported once, however often it repeats. */
  async run(): Promise<void> {
    const { signal, shard: { descriptor, options } } = this;
    let reported: string | undefined;
    while (!signal.aborted) {
      try {
        const hasMore = await this.#step();
        reported = undefined;
        if (hasMore) continue;
      } catch (cause) {
        const message = `Cannot follow shard ${quoted(descriptor.shardId)}: ${(cause as Error).message}`;
        if (!signal.aborted && message !== reported) this.state.settings.onError(new Error(message, { cause }));
        reported = message;
      }
      await sleep(options.pollMs ?? DEFAULT_POLL_MS, signal).catch(() => {});
    }
  }

  #deadline(): Deadline {
    return startDeadline(this.primary.settings.timeoutMs, this.signal);
  }

  /** Applies what comes next, and says whether to ask again at once. */
  async #step(): Promise<boolean> {
    const link = await this.primary.link(this.#deadline());
    if (this.#position?.url !== link.url) return await this.#resynchronise(link);
    const { shardId, epoch: shardEpoch } = this.shard.descriptor;
    const afterSequence = this.#position.sequence;
    const request = { shardId, shardEpoch, afterSequence, limit: ENTRIES_PER_REQUEST };
    const schemaVersion = "cultnet.shard_log_request.v0";
    const answer = await link.read((messageId) => ({ schemaVersion, messageId, ...request }), this.#deadline());
    const log = expectAnswer(answer, "cultnet.shard_log_response.v0");
    if (log.resyncRequired && log.reason !== "compacted_history") {
      throw new Error(`the primary answers ${quoted(log.reason ?? "")} at epoch ${log.shardEpoch}`);
    }
    this.#checkEpoch(log.shardEpoch);
    const fresh = log.entries.filter(({ sequence }) => sequence > afterSequence);
    const hasGap = fresh.some(({ sequence }, index) => sequence !== afterSequence + index + 1);
    if (log.resyncRequired || hasGap) return await this.#resynchronise(link);
    await this.#apply(fresh.map((entry) => this.#changeIn(entry)));
    this.#position.sequence += fresh.length;
    return fresh.length > 0;
  }

  async #resynchronise(link: ClientLink): Promise<false> {
    const { state: { cache }, shard } = this;
    const snapshot = await this.#snapshot(link);
    this.#checkEpoch(snapshot.shardEpoch);
    const puts = snapshot.documents.map((record) => this.#put(record));
    const foreign = (this.#foreignIds.size > 0 ? cache.rawRecords() : []).filter(({ schemaId }) =>
      this.#foreignIds.has(schemaId)
    )
      .map((record) => ({ document: record.schemaId, key: record.key, record }));
    await this.#apply(differences([...this.state.find([...shard.documents], undefined), ...foreign], puts));
    this.#position = { url: link.url, sequence: snapshot.shardLogSequence ?? 0 };
    return false;
  }

  async #snapshot(link: ClientLink): Promise<SnapshotResponseMessage | Awaited<ReturnType<typeof allPages>>> {
    const { descriptor } = this.shard;
    const request = {
      schemaVersion: "cultnet.snapshot_request.v0",
      shardId: descriptor.shardId,
      shardEpoch: descriptor.epoch,
    } as const;
    try {
      const answer = await link.read((messageId) => ({ ...request, messageId }), this.#deadline());
      return expectAnswer(answer, "cultnet.snapshot_response_raw.v0");
    } catch (error) {
      if (!needsPages(link, error)) throw error;
      return await allPages((cursor) =>
        link.read(selectionRequest({ ...EVERYTHING, cursor }, descriptor), this.#deadline())
      );
    }
  }

  #checkEpoch(theirs: bigint | null | undefined): void {
    const { epoch } = this.shard.descriptor;
    if ((theirs ?? epoch) !== epoch) throw new Error(`the primary is at epoch ${theirs}, and this node at ${epoch}`);
  }

  /** A record of a type that this build lacks is kept under its id, for the build that will have it. */
  #put(record: RawDocumentRecord): ReplicatedChange {
    const document = this.state.names.of(record);
    if (!document) this.#foreignIds.add(record.schemaId);
    return { document: document ?? record.schemaId, key: record.recordKey, record };
  }

  #changeIn({ sequence, put, delete: removal }: ShardLogEntry): ReplicatedChange {
    if (put) return this.#put(put.document);
    if (!removal) throw new Error(`entry ${sequence} of its log holds no write`);
    return { document: this.state.names.of(removal) ?? removal.schemaId, key: removal.recordKey, record: undefined };
  }

  /** What the primary sends for another shard is not its to change. */
  async #apply(changes: readonly ReplicatedChange[]): Promise<void> {
    const { state: { cache, shards }, shard } = this;
    const own = changes.filter(({ document, key }) =>
      typeof document === "string" ? holdsKey(shard, key) : shards.owner(document, key) === shard
    );
    if (own.length > 0) await cache.replicate(own);
  }
}
