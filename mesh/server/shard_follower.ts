import { Buffer } from "node:buffer";
import type { RawRecord } from "../../cache/document.ts";
import type { ReplicatedChange } from "../../cache/edits.ts";
import { quoted } from "../../internal/printable.ts";
import { sleep } from "../../internal/timers.ts";
import type { RawDocumentRecord, ShardLogEntry, SnapshotResponseMessage } from "../../contracts/mod.ts";
import { type ClientLink, expectAnswer } from "../client/link.ts";
import { allPages, EVERYTHING, needsPages, selectionRequest } from "../client/reads.ts";
import { type Deadline, slidingDeadline } from "../deadline.ts";
import type { LinkKeeper } from "../client/link_keeper.ts";
import type { ServerState } from "./state.ts";
import { sizeOf } from "./shard_log.ts";
import { Share } from "./turns.ts";
import { holdsKey, type Shard } from "./shards.ts";

const ENTRIES_PER_REQUEST = 4096;
const DEFAULT_POLL_MS = 250;
/** How much of the log may be fetched ahead of what the store has taken. */
const MAX_AHEAD_BYTES = 64 * 2 ** 20;

/** How far a primary's log has been fetched. */
interface Position {
  readonly url: string;
  sequence: number;
  /** The last entries, if more of their commit may follow. */
  unfinished: ShardLogEntry[];
}

type Content = Pick<RawRecord, "storedAt" | "payload">;

function isSame(held: Content | undefined, wanted: Content): boolean {
  return held?.storedAt === wanted.storedAt && Buffer.compare(held.payload, wanted.payload) === 0;
}

/** Keeps this node's records of a shard equal to its primary's: by one snapshot, and then by the log. */
export class ShardFollower {
  /** It is not saved, so each start begins with a snapshot. */
  #position: Position | undefined;
  /** The schemas that this build lacks and that the primary serves. No other foreign record is the primary's to delete. */
  readonly #foreignIds = new Set<string>();
  /** The log is fetched while the store writes, or a slow write would let it pass out of the primary's memory. */
  #ahead: ReplicatedChange[] = [];
  #aheadBytes = 0;
  #writing: Promise<void> | undefined;
  #reported: string | undefined;

  constructor(
    readonly state: ServerState,
    readonly shard: Shard,
    readonly primary: LinkKeeper,
    readonly signal: AbortSignal,
  ) {}

  /** Follows until the signal aborts. */
  async run(): Promise<void> {
    const { signal, shard: { options } } = this;
    while (!signal.aborted) {
      const hasMore = await this.#step().catch((cause) => this.#report(cause));
      if (!hasMore) await sleep(options.pollMs ?? DEFAULT_POLL_MS, signal).catch(() => {});
    }
    await this.#writing;
  }

  /** A failure is reported once, however often it repeats. */
  #report(cause: unknown): void {
    const message = `Cannot follow shard ${quoted(this.shard.descriptor.shardId)}: ${(cause as Error).message}`;
    if (!this.signal.aborted && message !== this.#reported) this.state.settings.onError(new Error(message, { cause }));
    this.#reported = message;
  }

  #deadline(): Deadline {
    return slidingDeadline(this.primary.settings.timeoutMs, this.signal);
  }

  /** Fetches what comes next, and says whether to ask again at once. */
  async #step(): Promise<boolean> {
    const link = await this.primary.link(this.#deadline());
    if (this.#aheadBytes > MAX_AHEAD_BYTES) await this.#writing;
    const position = this.#position;
    if (position?.url !== link.url) return await this.#resynchronise(link);
    const { shardId, epoch: shardEpoch } = this.shard.descriptor;
    const afterSequence = position.sequence;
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
    if (position !== this.#position) return false;
    // The entries of one commit share their time, so they are held until a later one comes, or no more do.
    const entries = position.unfinished.concat(fresh);
    const whole = entries.findLastIndex(({ committedAt }) => committedAt !== fresh.at(-1)?.committedAt) + 1;
    this.#write(entries.slice(0, whole).map((entry) => this.#changeIn(entry)));
    position.unfinished = entries.slice(whole);
    position.sequence += fresh.length;
    if (!this.#writing) this.#reported = undefined;
    return fresh.length > 0;
  }

  /** It goes straight on to the log, unless it has come from there: a primary may send it back again and again. */
  async #resynchronise(link: ClientLink): Promise<boolean> {
    const isFirst = this.#position === undefined;
    this.#position = undefined;
    await this.#writing;
    const snapshot = await this.#snapshot(link);
    this.#checkEpoch(snapshot.shardEpoch);
    this.#position = { url: link.url, sequence: snapshot.shardLogSequence ?? 0, unfinished: [] };
    this.#write([], this.#differences(link, snapshot.documents));
    return isFirst && this.#reported === undefined;
  }

  /** The changes that turn the records that are held into those of a snapshot. */
  async #differences(link: ClientLink, wanted: readonly RawDocumentRecord[]): Promise<ReplicatedChange[]> {
    const { state: { cache, stored, turns, shards, names }, shard } = this;
    const share = new Share(turns, this.signal);
    const kept = new Map<ReplicatedChange["document"], Set<string>>();
    const puts: ReplicatedChange[] = [];
    await share.inSteps(wanted, (some) => {
      for (const record of some) {
        const change = this.#put(record), { document, key } = change;
        kept.getOrInsertComputed(document, () => new Set()).add(key);
        if (typeof document === "string" || !isSame(stored.find(document, key), record)) puts.push(change);
      }
    });
    const changes: ReplicatedChange[] = [];
    const removeUnless = (document: ReplicatedChange["document"], key: string): void => {
      if (!kept.get(document)?.has(key)) changes.push({ document, key, record: undefined });
    };
    for (const document of shard.documents) {
      await share.inSteps(stored.list(document), (some) => some.forEach(({ key }) => removeUnless(document, key)));
    }
    // A type may have lost its last record on the primary while this node was down.
    const { schemaIds } = shard.descriptor;
    const listed = schemaIds.length > 0 || shards.all.length > 1 ? schemaIds : link.peerHello?.supportedDocumentTypes;
    for (const schemaId of listed ?? []) if (!names.of({ schemaId })) this.#foreignIds.add(schemaId);
    const foreign = new Map<string, Map<string, RawRecord>>();
    for (const record of this.#foreignIds.size > 0 ? cache.rawRecords() : []) {
      if (!this.#foreignIds.has(record.schemaId)) continue;
      removeUnless(record.schemaId, record.key);
      foreign.getOrInsertComputed(record.schemaId, () => new Map()).set(record.key, record);
    }
    return changes.concat(
      puts.filter(({ document, key, record }) => !isSame(foreign.get(document as string)?.get(key), record!)),
    );
  }

  /** Stores changes after those before them, in the background. If that fails, it starts again from a snapshot. */
  #write(changes: readonly ReplicatedChange[], first?: Promise<ReplicatedChange[]>): void {
    for (const change of changes) this.#aheadBytes += sizeOf(change.key, change.record);
    if (changes.length > 0) this.#ahead = this.#ahead.concat(changes);
    if (this.#writing || (!first && changes.length === 0)) return;
    const writeAll = async (): Promise<void> => {
      if (first) await this.#apply(await first);
      while (this.#ahead.length > 0) {
        this.#aheadBytes = 0;
        await this.#apply(this.#ahead.splice(0));
      }
      this.#writing = this.#reported = undefined;
    };
    this.#writing = writeAll().catch((cause) => {
      this.#position = this.#writing = undefined;
      this.#aheadBytes = this.#ahead.length = 0;
      this.#report(cause);
    });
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
