import type { ChangeMessage, RawDocumentRecord, Selection } from "../../contracts/mod.ts";
import { CultNetMessageError } from "../../contracts/message.ts";
import { messageInvalid } from "../../error/refusals.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { Fifo } from "../../internal/fifo.ts";
import type { Wakeup } from "../../internal/wait.ts";
import type { ClientLink, SubscriptionListener } from "./link.ts";
import { allPages, needsPages, recordsIn, selectionRequest } from "./reads.ts";
import { type Deadline, startDeadline } from "../deadline.ts";
import type { LinkKeeper } from "./link_keeper.ts";

/** What to subscribe to, and through what. */
export interface SubscriptionSource {
  readonly keeper: LinkKeeper;
  /** Undefined if nothing can match. */
  readonly selection: Selection | undefined;
  readonly timeoutMs: number;
  readonly maxUnreadBytes: number;
  readonly signal: AbortSignal | undefined;
}

/** Why a subscription on one link has stopped. */
export interface Gap {
  /** `behind` and `lost` are mended by subscribing again. */
  readonly kind: "behind" | "lost" | "failed";
  readonly cause: unknown;
}

const BYTES_PER_CHANGE = 256;

/** One subscription on one link: its snapshot, then whole commits, until the first gap. */
export class LinkSubscription implements SubscriptionListener {
  readonly #stopped = new AbortController();
  readonly #commits = new Fifo<{ changes: ChangeMessage[]; bytes: number }>();
  #arriving: { changes: ChangeMessage[]; bytes: number } | undefined;
  #unreadBytes = 0;
  #snapshot: RawDocumentRecord[] | undefined;
  #unsubscribe: (() => void) | undefined;
  /** Whether the whole snapshot has come. */
  hasSnapshot = false;
  /** Set once no more will arrive. What arrived before can still be taken. */
  gap: Gap | undefined;

  constructor(readonly source: SubscriptionSource, readonly wakeup: Wakeup) {
    source.keeper.use(startDeadline(Infinity, this.#stopped.signal), (link) => this.#subscribe(link))
      .catch((cause) => this.#break("failed", cause));
  }

  /** The snapshot, once, when it has come. */
  takeSnapshot(): RawDocumentRecord[] | undefined {
    const snapshot = this.#snapshot;
    this.#snapshot = undefined;
    return snapshot;
  }

  /** The oldest commit that has come whole. */
  takeCommit(): ChangeMessage[] | undefined {
    const commit = this.hasSnapshot ? this.#commits.shift() : undefined;
    this.#unreadBytes -= commit?.bytes ?? 0;
    return commit?.changes;
  }

  changed(change: ChangeMessage, frameBytes: number): void {
    if (!change.document && (change.changeKind !== "removed" || change.recordKey === undefined)) {
      const error = new CultNetMessageError(
        "Cannot use a change with no record",
        messageInvalid({ field: "document" }),
      );
      return this.broken(error);
    }
    if (this.#unreadBytes > this.source.maxUnreadBytes) {
      this.#commits.clear();
      const { maxUnreadBytes } = this.source;
      return this.#break("behind", new RangeError(`Cannot keep up: more than maxUnreadBytes (${maxUnreadBytes}) came`));
    }
    if (this.#arriving && this.#arriving.changes[0].commitId !== change.commitId) this.#completeCommit();
    const commit = this.#arriving ??= { changes: [], bytes: 0 };
    commit.bytes += frameBytes + BYTES_PER_CHANGE;
    this.#unreadBytes += frameBytes + BYTES_PER_CHANGE;
    if (commit.changes.push(change) >= (change.commitCount ?? 1)) this.#completeCommit();
  }

  broken(cause: unknown): void {
    if (cause instanceof CultNetMessageError) return this.#break("failed", cause);
    if (!(cause instanceof CultNetPeerError)) return this.#break("lost", cause);
    this.#break(cause.response.code === null ? "behind" : "failed", cause);
  }

  /** Unsubscribes. */
  stop(): void {
    this.#stopped.abort();
    this.#unsubscribe?.();
    this.#unsubscribe = undefined;
  }

  #completeCommit(): void {
    this.#commits.push(this.#arriving!);
    this.#arriving = undefined;
    this.wakeup.notify();
  }

  #break(kind: Gap["kind"], cause: unknown): void {
    this.gap ??= { kind, cause };
    this.stop();
    this.wakeup.notify();
  }

  async #subscribe(link: ClientLink): Promise<void> {
    const { selection, timeoutMs } = this.source;
    const { signal } = this.#stopped;
    signal.throwIfAborted();
    // Clients that number their subscriptions alike let the server encode each change once for all of them.
    const id = `s${++link.subscriptionCount}`;
    link.subscriptions.set(id, this);
    this.#unsubscribe = () => {
      link.subscriptions.delete(id);
      if (link.ending || !selection) return;
      const schemaVersion = "cultnet.database_unsubscribe.v0";
      link.send({ schemaVersion, messageId: `${id}-end`, subscriptionId: id }).catch(() => {});
    };
    try {
      this.#snapshot = selection ? await fetchSnapshot(link, id, selection, startDeadline(timeoutMs, signal)) : [];
    } catch (error) {
      if (await link.wasLostWith(error)) return;
      const isStale = error instanceof CultNetPeerError && error.response.code === "cursor_stale";
      return this.#break(isStale ? "behind" : "failed", error);
    }
    this.hasSnapshot = true;
    this.wakeup.notify();
  }
}

/** Subscribes, and gives every record that matched at that moment. More servers know v0, so it is used if it can be. */
async function fetchSnapshot(
  link: ClientLink,
  id: string,
  selection: Selection,
  deadline: Deadline,
): Promise<RawDocumentRecord[]> {
  const common = { messageId: id, subscriptionId: id, includeSnapshot: true };
  if (!selection.fields) {
    const filters = { schemaIds: selection.schemas!, recordKeys: selection.keys ?? undefined };
    const message = { schemaVersion: "cultnet.database_subscribe.v0", ...common, ...filters } as const;
    try {
      return recordsIn(await link.read(() => message, deadline, id));
    } catch (error) {
      if (!needsPages(link, error)) throw error;
    }
  }
  const unused = { consumerRuntimeId: null, bodyIds: null, supportedBodyTransports: null };
  const message = { schemaVersion: "cultnet.database_subscribe.v1", ...common, selection, ...unused } as const;
  const { documents } = await allPages((cursor) =>
    cursor === null
      ? link.read(() => message, deadline, id)
      : link.read(selectionRequest({ ...selection, cursor }), deadline)
  );
  return documents;
}
